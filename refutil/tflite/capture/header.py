"""Fills in the capture header for a model."""

from dataclasses import dataclass, replace
from importlib import resources
from string import Template
from urllib.parse import quote

import numpy as np

from literal import dtypes
from refutil.tflite.capture.choice import choose
from refutil.tflite.checker.wording import listed
from refutil.tflite.dumps.captured_lines import BYTES_PER_LINE, fingerprint
from refutil.tflite.dumps.stimulus import Stimulus
from refutil.tflite.graph import Graph, Tensor
from refutil.tflite.reader import Model
from refutil.tflite.signatures import entry_point
from refutil.tflite.streams import runs_needed

_DUMP_LINE, _SUM_LINE = 80, 48  # about so many bytes


@dataclass(frozen=True)
class CaptureHeader:
    """`text` is the header, and `str()` says what to expect of it.

    Attributes:
        runs: how many runs of the model a check needs.
        sizes: the bytes of each tensor to dump, by its index.
        unproved: the ops that its test input leaves unchecked, or None if we cannot run the model.
    """

    text: str
    runs: int
    sizes: dict[int, int]
    unproved: tuple[int, ...] | None

    def __str__(self) -> str:
        count = len(self.sizes)
        full = sum(_SUM_LINE + -(-x // BYTES_PER_LINE) * _DUMP_LINE for x in self.sizes.values())
        lines = [
            f"A run prints {count} tensors: about {full / 1000:,.1f} kB, "
            f"or {count * _SUM_LINE / 1000:,.1f} kB as checksums."
        ]
        if self.runs > 1:
            lines.append(f"The model keeps state, so capture {self.runs} runs after a reset.")
        if self.unproved is None:
            lines.append("The test input was not tried, as the model does not run on it here.")
        elif self.unproved:
            lines.append(f"The test input leaves {listed('op', self.unproved)} unchecked.")
        else:
            lines.append("The test input is enough to check every op.")
        return "\n".join(lines)


def capture_header(model: Model, *, signature: str | None = None) -> CaptureHeader:
    """A C99 header that prints this model's tensors for `check`, and computes a test input."""
    graph = entry_point(model, signature)
    if not graph.inputs:
        raise ValueError("the model takes no input")
    runs = runs_needed(graph)
    choice = choose(graph, runs)
    inputs = list(zip(graph.inputs, (each.tensor for each in choice.stimuli), strict=True))
    tensors = inputs + [
        (index, replace(each := graph.tensors[index], shape=choice.shapes.get(index, each.shape)))
        for index in _results(graph)
    ]
    template = resources.files(__package__).joinpath("capture.h.in").read_text("utf-8")
    text = Template(template).substitute(
        model=f"{fingerprint(graph):08x}",
        runs=runs,
        input_count=len(inputs),
        tensor_count=len(tensors),
        tensors="\n".join(_tensor_row(*each) for each in tensors),
        stimuli="\n".join(map(_stimulus_row, choice.stimuli)),
        has_floats=int(any(dtypes.is_float(each.dtype) for _, each in inputs)),
        line_bytes=BYTES_PER_LINE,
    )
    return CaptureHeader(text, runs, {index: x.nbytes for index, x in tensors}, choice.unproved)


def _results(graph: Graph) -> list[int]:
    """Those that a runtime can show."""
    shown = {*graph.observable, *graph.outputs}.difference(graph.inputs)
    indices = dict.fromkeys(graph.computed + graph.variables)
    return [i for i in indices if i in shown and not graph.tensors[i].unsupported]


def _tensor_row(index: int, tensor: Tensor) -> str:
    # Quoting keeps */, trigraphs and line breaks out of the comment.
    name = quote(tensor.name[:50], safe=" :;/")
    comment = f"{tensor} {name}".strip()
    return f"    {{{index}, {tensor.nbytes}}}, /* {comment} */"


def _stimulus_row(stimulus: Stimulus) -> str:
    tensor = stimulus.tensor
    step = f"{np.float32(stimulus.step):.9e}f" if dtypes.is_float(tensor.dtype) else "0"
    numbers = tensor.size, tensor.dtype.itemsize, *stimulus.grid, stimulus.coarse, stimulus.fine
    return f"        {{{', '.join(map(str, numbers))}, {stimulus.low}, {step}}},"

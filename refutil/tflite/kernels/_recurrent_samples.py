"""Sample cases of the ops with state. Each state is as if earlier steps had left it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import Quantization, Quantized
from refutil.tflite.kernel import Operand, Shape, Tensor
from refutil.tflite.kernels._hybrid_samples import one_sided_rows, parting_rows
from refutil.tflite.kernels._lstm import GATES
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples

_CELL = Quantization(2**-11)
_EVERY_PART = "peepholes", "norms", "projection"


@dataclass(frozen=True)
class Layer:
    """The sizes of a case. `parts` are those of `_EVERY_PART`, "coupled", "diagonal" and "aux"."""

    batch: int = 2
    steps: int = 3
    depth: int = 11
    cells: int = 9
    outputs: int = 9  # with a projection
    parts: Collection[str] = ()


def svdf_cases(draw: Draw) -> Samples:
    yield svdf_case(draw, "typical", Layer(batch=3, steps=5), rank=2)
    yield svdf_case(draw, "rank_1", Layer(batch=1, steps=8))
    yield svdf_case(draw, "no_memory", Layer(steps=1), rank=3)
    yield from _hybrid_cases(draw, svdf_case)
    if draw.quantized:

        def rounding(draw: Draw, rows: int) -> Sample:
            return svdf_case(draw, "rounding", Layer(batch=rows, steps=2))

        yield from rules_apart(draw, rounding, rows=7, pool=2000)
        return
    for activation in "NONE", "RELU6", "TANH":
        yield svdf_case(draw, activation.lower(), Layer(), rank=2, activation=activation)


def svdf_case(
    draw: Draw, name: str, layer: Layer, memory_type: str = "int16", rank: int = 1, **options: Any
) -> Sample:
    """`layer.steps` is the length of each filter's memory."""
    options.setdefault("activation", "RELU")
    layer = _batched(draw, layer)
    input, filters = _input(draw, (layer.batch, layer.depth)), layer.cells * rank
    feature = _weights(draw, (filters, layer.depth), 0.5)
    time = _weights(draw, (filters, layer.steps), 1, memory_type)
    shape, memories = (layer.batch, filters * layer.steps), None
    if draw.quantized:
        memories = Quantization(draw.scale_near(8 / dtypes.integer_range(np.dtype(memory_type))[1]))
        options["output"] = Quantization(draw.scale_near(6 / 255), -128)
    state = _state(draw, shape, 2, memory_type, memories)
    return draw.case(
        name,
        input,
        feature,
        time,
        _bias(draw, layer.cells, memories, _scale_of(time)),
        state,
        rank=rank,
        **options,
    )


def rnn_cases(draw: Draw) -> Samples:
    yield rnn_case(draw, "typical", Layer())
    yield rnn_case(draw, "one_row", Layer(batch=1, depth=35), activation="RELU")
    yield rnn_case(draw, "no_activation", Layer(), activation="NONE")
    is_two_hybrids = draw.weights and len(_ways(draw)) == 2
    for name, layer, options in _other_ways(draw):
        if not (is_two_hybrids and options.get("time_major")):  # no runtime gets that right
            yield rnn_case(draw, name, layer, **options)
    yield from _hybrid_cases(draw, rnn_case)


def rnn_case(draw: Draw, name: str, layer: Layer, **options: Any) -> Sample:
    layer = _batched(draw, layer)
    operands, cells = _sequences(draw, layer, options), layer.cells
    for way in _ways(draw):
        operands[f"{way}weights"] = _weights(draw, (cells, layer.depth), 0.4)
        operands[f"{way}recurrent_weights"] = _weights(draw, (cells, cells), cells**-0.5)
        operands[f"{way}bias"] = _bias(draw, cells)
        operands[f"{way}state"] = _state(draw, (layer.batch, cells), 1)
        if "aux" in layer.parts:
            operands[f"{way}aux_weights"] = _weights(draw, (cells, layer.depth), 0.4)
    return draw.case(name, *draw.kernel.in_order([], operands), **options)


def lstm_cases(draw: Draw) -> Samples:
    yield lstm_case(draw, "typical", Layer())
    if not draw.weights:
        yield lstm_case(draw, "one_row", Layer(batch=1, steps=8, depth=19, cells=20))
        yield lstm_case(draw, "cell_clip", Layer(), cell_clip=0.4)
    for name, layer, options in _other_ways(draw):
        yield lstm_case(draw, name, layer, **options)
    yield from _hybrid_cases(draw, lstm_case)
    if not draw.quantized:
        yield lstm_case(draw, "relu", Layer(steps=2), activation="RELU")
    roundings = (
        {"rounding": Layer(steps=8, cells=17)} if "time_major" in draw.kernel.options else {}
    )
    if draw.dtype != np.int16:
        parts = [part for part in _EVERY_PART if part != "norms" or _ways(draw) == [""]]
        for part in "coupled", *([] if draw.weights else parts):
            yield lstm_case(draw, part, Layer(outputs=6, parts=[part]))
        whole = Layer(steps=4, cells=17, outputs=17, parts=parts)
        yield lstm_case(draw, "every_part", whole, cell_clip=1.5, proj_clip=0.6)
        if not draw.has_one_batch():
            roundings["every_part_rounding"] = whole
    for name, layer in roundings.items() if draw.quantized else ():
        yield from _rounding_cases(draw, name, layer)


def _hybrid_cases(draw: Draw, make: Callable[..., Sample]) -> Samples:
    """One step, on rows that tell apart the ways to quantize them, and on one-sided rows."""
    for name in ("symmetric", "asymmetric") if draw.weights else ():
        layer, asymmetric = Layer(steps=1), name == "asymmetric"
        sample = make(draw, f"rounding_{name}", layer, asymmetric_quantize_inputs=asymmetric)
        yield _with_input(sample, parting_rows(draw.rng, layer.batch, layer.depth) / np.float32(4))
        rows = one_sided_rows(draw.rng, layer.depth)
        layer = replace(layer, batch=len(rows))
        sample = make(draw, f"one_sided_{name}", layer, asymmetric_quantize_inputs=asymmetric)
        for position, operand in enumerate(sample.operands):
            if isinstance(operand, np.ndarray) and draw.kernel.is_variable(position):
                operand[-1] = 0  # as in a first step
        yield _with_input(sample, rows)


def _with_input(sample: Sample, rows: NDArray[np.float32]) -> Sample:
    input = rows.reshape(np.asarray(sample.operands[0]).shape)
    return replace(sample, operands=(input, *sample.operands[1:]))


def _rounding_cases(draw: Draw, name: str, layer: Layer) -> Samples:
    def sampler(draw: Draw, rows: int) -> Sample:
        return lstm_case(draw, name, replace(layer, batch=rows))

    return rules_apart(draw, sampler, rows=4, pool=600)


def lstm_case(draw: Draw, name: str, layer: Layer, **options: Any) -> Sample:
    layer = _batched(draw, layer)
    operands = _sequences(draw, layer, options)
    hidden = draw.quantization(1.3) if draw.quantized else None
    projects = "projection" in layer.parts
    output = draw.quantization(1.3) if projects and hidden else hidden
    for way in _ways(draw):
        cell = _lstm_cell(draw, layer, _scale_of(operands["input"]), hidden)
        rows = layer.batch, layer.outputs if projects else layer.cells
        cell["output_state"] = _state(draw, rows, 1, draw.dtype.name, output)
        cell["cell_state"] = _state(draw, (layer.batch, layer.cells), 2, "int16", hidden and _CELL)
        operands |= {way + key: each for key, each in cell.items()}
    if hidden:
        sums = [Quantization(draw.scale_near(2**-11)) for _ in GATES]
        stated = [*(Tensor((0,), np.dtype(np.int16), each) for each in sums)]
        options["intermediates"] = [*stated, Tensor((0,), draw.dtype, hidden)]
    return draw.case(name, *draw.kernel.in_order([], operands), output=output, **options)


def _lstm_cell(
    draw: Draw, layer: Layer, input: Quantization | None, hidden: Quantization | None
) -> dict[str, Operand]:
    """Its weights and biases."""
    cells, parts, found = layer.cells, layer.parts, {}
    outputs = layer.outputs if "projection" in parts else cells
    for gate in GATES["coupled" in parts :]:
        weights = found[f"input_to_{gate}_weights"] = _weights(draw, (cells, layer.depth), 0.5)
        found[f"recurrent_to_{gate}_weights"] = (
            draw.values((cells,), within=1)
            if "diagonal" in parts
            else _weights(draw, (cells, outputs), 2 * outputs**-0.5)
        )
        found[f"{gate}_gate_bias"] = _bias(draw, cells, input, _scale_of(weights))
        if "peepholes" in parts and gate != "cell":
            found[f"cell_to_{gate}_weights"] = _weights(draw, (cells,), 1, "int16")
        if "norms" in parts:
            norm = _weights(replace(draw, weights=""), (cells,), 1.5, "int16")
            found[f"{gate}_layer_norm_coefficients"] = norm
            found[f"{gate}_gate_bias"] = _bias(draw, cells, Quantization(2**-10), _scale_of(norm))
        if "aux" in parts:
            found[f"aux_input_to_{gate}_weights"] = _weights(draw, (cells, layer.depth), 0.5)
    if "projection" in parts:
        weights = found["projection_weights"] = _weights(draw, (outputs, cells), 0.6)
        found["projection_bias"] = _bias(draw, outputs, hidden, _scale_of(weights), reach=0.3)
    return found


def _other_ways(draw: Draw) -> list[tuple[str, Layer, dict[str, Any]]]:
    """The cases that only an op on sequences has."""
    cases: list[tuple[str, Layer, dict[str, Any]]] = []
    if "time_major" in draw.kernel.options:
        cases.append(("time_major", Layer(batch=3), {"time_major": True}))
    if "merge_outputs" in draw.kernel.options:
        cases.append(("merged", Layer(), {"merge_outputs": True, "time_major": True}))
        cases.append(("aux_input", Layer(parts=["aux"]), {}))
        cases.append(("backward_input", Layer(parts=["backward_input"]), {"time_major": True}))
    return cases


def _batched(draw: Draw, layer: Layer) -> Layer:
    """Kernels of one batch are those of microcontrollers, which run one way and lack the parts."""
    is_plain = not layer.parts and _ways(draw) == [""]
    return replace(layer, batch=1) if draw.has_one_batch() and is_plain else layer


def _ways(draw: Draw) -> list[str]:
    return ["fw_", "bw_"] if "merge_outputs" in draw.kernel.options else [""]


def _sequences(draw: Draw, layer: Layer, options: dict[str, Any]) -> dict[str, Operand]:
    """The inputs. It states `time_major` in `options`, if the op has it."""
    shape: Shape = layer.batch, layer.depth
    if "time_major" in draw.kernel.options:
        rows = layer.batch, layer.steps
        shape = *rows[:: -1 if options.setdefault("time_major", False) else 1], layer.depth
    has_aux = "aux" in layer.parts or "backward_input" in layer.parts
    return {name: _input(draw, shape) for name in ["input", "aux_input"][: 1 + has_aux]}


def _input(draw: Draw, shape: Shape) -> Operand:
    return draw.operand(shape, draw.quantization(2)) if draw.quantized else draw.values(shape, 0, 2)


def _weights(draw: Draw, shape: Shape, reach: float, dtype: str = "int8") -> Operand:
    """Real values up to about `reach`. `dtype` is their type in an integer op."""
    if not (draw.quantized or draw.weights):
        return draw.values(shape, within=reach)
    dtype = dtype if draw.quantized else "int8"
    # Few bits in 16-bit weights keep sums within 32 bits, and leave ties in the products.
    most = 127 if dtype == "int8" else 15 if draw.ties else 511
    values = draw.rng.integers(-most, most, shape, dtype, endpoint=True)
    return Quantized(values, Quantization(draw.scale_near(reach / most)))


def _bias(draw: Draw, count: int, *factors: Quantization | None, reach: float = 1) -> Operand:
    """If the op is quantized, it is in the units of the product of `factors`."""
    real = draw.rng.uniform(-reach, reach, count).astype(np.float32)
    if not draw.quantized:
        return real
    scales = [each.scale for each in factors if each]
    unit, dtype = Quantization(np.prod(scales)), np.int64 if draw.dtype == np.int16 else np.int32
    return Quantized(quant.quantize(real, unit, np.int32).astype(dtype), unit)


def _scale_of(operand: Operand) -> Quantization | None:
    return operand.quantization if isinstance(operand, Quantized) else None


def _state(
    draw: Draw,
    shape: Shape,
    reach: float,
    dtype: str = "",
    quantization: Quantization | None = None,
) -> Operand:
    real = draw.rng.uniform(-reach, reach, shape).astype(np.float32)
    if quantization is None:
        return real
    return Quantized(quant.quantize(real, quantization, dtype), quantization)

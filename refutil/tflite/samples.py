"""A sample case, with no expected output yet, and the seeded draws that an op builds it from."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.errors import NotApplicableError
from refutil.quant import ACTIVATIONS, Quantization, Quantized, Rule
from refutil.tflite.graph import EIGHT_BIT, Shape
from refutil.tflite.kernel import Kernel, Operand
from refutil.tflite.plan import Plan

FUSED = [name for name in ACTIVATIONS if name != "NONE"]
int32s = partial(np.array, dtype=np.int32)
REACH = 8.0
"""About the largest real value in an input: past the limits of every activation."""


@dataclass(frozen=True)
class Sample:
    """The arguments of one call of a kernel. They are the same for every profile."""

    name: str
    kernel: Kernel
    operands: tuple[Operand, ...]
    options: Mapping[str, Any]
    dtype: DType
    output: Quantization | None = None

    def prepare(self, rule: Rule | None = None) -> tuple[Plan, list[NDArray[Any]]]:
        """The first result's plan, and the inputs to call it on."""
        tensors, inputs = self.kernel.split(self.operands)
        options = dict(self.options)
        how: dict[str, Any] = {"rule": rule, "intermediates": options.pop("intermediates", ())}
        plan, *_ = self.kernel.prepare(
            tensors, options, output=self.output, dtype=self.dtype, **how
        )
        return plan, inputs

    def result(self, rule: Rule | None = None) -> NDArray[Any]:
        plan, inputs = self.prepare(rule)
        return plan(*inputs)


Samples: TypeAlias = Iterator[Sample]


@dataclass(frozen=True)
class Draw:
    """Random operands of type `dtype`, for a kernel whose output has type `output_dtype`.

    `quantized` says whether operands get a scale. With `ties`, every scale is a power of two, so
    that results often lie just halfway between two integers. `weights` is one of the kernel's.
    `without` names features, such as "batches", that a case should avoid unless it is about them.
    """

    kernel: Kernel
    dtype: DType
    output_dtype: DType
    rng: np.random.Generator
    quantized: bool
    ties: bool = False
    weights: str = ""
    without: frozenset[str] = frozenset()

    def has_one_batch(self, case: str = "") -> bool:
        return "batches" in self.without and "batches" not in case

    @property
    def ends(self) -> tuple[int, int]:
        """The least and greatest input."""
        return _used_range(self.dtype) if self.quantized else dtypes.integer_range(self.dtype)

    @property
    def steps(self) -> int:
        return self.ends[1] - self.ends[0] + 1

    @property
    def has_zero_points(self) -> bool:
        return self.quantized and self.dtype in EIGHT_BIT

    def scale_near(self, scale: float) -> float:
        """Within a factor of two. It is a power of two with `ties`, and otherwise far from one."""
        power = 2.0 ** math.floor(math.log2(scale))
        return power if self.ties else power * self.rng.uniform(1.05, 1.95)

    def quantization(self, reach: float = REACH, zero_point: int | None = None) -> Quantization:
        """By default, an 8-bit zero point is near the middle of the range, and never on it."""
        if zero_point is None:
            offset = int(self.rng.choice([-1, 1]) * self.rng.integers(3, 25))
            zero_point = self.ends[0] + 128 + offset if self.has_zero_points else 0
        return Quantization(self.scale_near(2 * reach / self.steps), zero_point)

    def shared_quantization(self) -> Quantization | None:
        """For operands that must have the same one, if they have any."""
        return self.quantization() if self.quantized else None

    def extreme_zero_points(self, reach: float = REACH) -> Iterator[tuple[str, Quantization]]:
        """A quantization for each end of the range, with its name, if the type has zero points."""
        if self.has_zero_points:
            for end, zero_point in zip(("low", "high"), self.ends, strict=True):
                yield end, self.quantization(reach, zero_point)

    def values(self, shape: Shape, around: int = 0, within: float | None = None) -> NDArray[Any]:
        """Uniform values, at most `within` from `around`. About one in eight is at an end."""
        if dtypes.is_bool(self.dtype):
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtypes.is_complex(self.dtype):
            part = replace(self, dtype=dtypes.part_type(self.dtype))
            return np.asarray(
                part.values(shape, around, within) + 1j * part.values(shape, 0, within)
            )
        if dtypes.is_float(self.dtype):
            real = self.rng.uniform(-1, 1, shape) * (within or REACH)
            return dtypes.round_to(around + real, self.dtype)
        low, high = self.ends
        if within is not None:
            low, high = max(low, around - int(within)), min(high, around + int(within))
        wide = np.uint64 if self.dtype == np.uint64 else np.int64
        uniform = self.rng.integers(low, high, shape, wide, endpoint=True)
        place = self.rng.integers(16, size=shape)
        return np.where(place == 0, low, np.where(place == 1, high, uniform)).astype(self.dtype)

    def operand(
        self, shape: Shape, quantization: Quantization | None = None, within: float | None = None
    ) -> NDArray[Any] | Quantized:
        """`within` is the greatest distance from zero, in steps if the operand is quantized."""
        if not self.quantized:
            return self.values(shape, within=within)
        quantization = quantization or self.quantization()
        return Quantized(self.values(shape, quantization.zero_point, within), quantization)

    def saturated(self, shape: Shape) -> Quantized:
        """Two channels lie at each end of the range. In one of each, the last value does not."""
        values = self.values(shape)
        values[..., :4] = np.repeat(self.ends[::-1], 2)
        values[0, -1, -1, 1:3] = self.ends
        return Quantized(values, self.quantization())

    def case(
        self, name: str, *operands: Operand, output: Quantization | None = None, **options: Any
    ) -> Sample:
        """If the op leaves its output's quantization open, it is fitted to the results."""
        sample = Sample(name, self.kernel, operands, options, self.output_dtype, output)
        if output is not None or not _needs_output(sample):
            return sample
        if options.get("activation", "NONE") != "NONE":
            return replace(sample, output=self._showing_limits(options["activation"]))
        return replace(sample, output=self._fitted(sample))

    def _fitted(self, sample: Sample) -> Quantization:
        """As a converter calibrates it. With `ties` it is coarser, to leave fraction bits."""
        scales = [
            each.quantization.scales for each in sample.operands if isinstance(each, Quantized)
        ]
        fine = min(scales)[0] / 100 if scales else 1e-4
        real = _real_results(sample, Quantization(fine))
        least, greatest = min(real.min(), 0), max(real.max(), 100 * fine * (real.min() >= 0))
        if self.output_dtype not in EIGHT_BIT:
            least, greatest = min(least, -greatest), max(-least, greatest)
        low, high = _used_range(self.output_dtype)
        scale = (greatest - least) / (high - low)
        if self.ties:
            scale = self.scale_near(4 * scale)
        zero_point = low + round(-least / (greatest - least) * (high - low))
        return Quantization(scale, zero_point if self.output_dtype in EIGHT_BIT else 0)

    def _showing_limits(self, activation: str) -> Quantization:
        """Room beyond both limits, the upper of which moves if it is truncated and not rounded."""
        low, high = _used_range(self.output_dtype)
        top = min(ACTIVATIONS[activation][1], 6)
        scale = top / ((high - low) // int(self.rng.integers(4, 7)) + self.rng.uniform(0.6, 0.9))
        is_byte = self.output_dtype in EIGHT_BIT
        return Quantization(scale, low + int(self.rng.integers(80, 120)) if is_byte else 0)


def saturating(sample: Sample) -> Sample:
    """The sample with an output so fine that results pass both its ends, if the scale is open."""
    if sample.output is None:
        return sample
    real = _real_results(sample, sample.output)
    reach = min(each for each in (-real.min(), real.max()) if each > 0)
    low, high = _used_range(sample.dtype)
    zero_point = low + 125 if sample.dtype in EIGHT_BIT else 0
    return replace(sample, output=Quantization(reach * 0.77 / (high - low), zero_point))


def past_int16(sample: Sample) -> Sample:
    """The sample with results that, before the clamp, no longer fit 16 bits."""
    assert sample.output
    reach = np.abs(_real_results(sample, sample.output)).max()
    return replace(sample, output=Quantization(reach / 36_000, sample.output.zero_point))


def _real_results(sample: Sample, output: Quantization) -> NDArray[np.float64]:
    """Before any clamp, to within a step of `output`."""
    plan, inputs = replace(sample, output=output).prepare()
    return np.asarray((plan.unsaturated(*inputs) - output.zero_point) * output.scale)


def _needs_output(sample: Sample) -> bool:
    if not dtypes.is_integer(sample.dtype):
        return False
    try:
        sample.prepare()
    except NotApplicableError:
        return True  # if the cause is another, fitting the output raises it again
    return False


def _used_range(dtype: DType) -> tuple[int, int]:
    """A quantized int32 keeps to 21 bits, as runtimes overflow on the way to its ends."""
    low, high = dtypes.integer_range(dtype)
    return max(low, -(2**20)), min(high, 2**20 - 1)

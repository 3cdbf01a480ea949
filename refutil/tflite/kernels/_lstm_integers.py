"""The LSTM cell in integers: 8-bit weights, with gates and a cell state of 16 bits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    SINGLE_ROUNDING,
    SINGLE_ROUNDING_16,
    Quantization,
    Requantization,
    Rule,
    tables,
    transcendental,
)
from refutil.quant.fixed_point import Integers
from refutil.quant.rules import Rescale
from refutil.quant.transcendental import Fixed
from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Context, Plan, Rules
from refutil.tflite.kernels._arithmetic import is_power_of_two
from refutil.tflite.kernels._checks import per_tensor, require
from refutil.tflite.kernels._lstm import GATES, LstmCell
from refutil.tflite.kernels._recurrent import Operands, integers, multiplier_and_shift, symmetric
from refutil.tflite.kernels._sequences import Time
from refutil.tflite.kernels._simd import UP_BY_16_CHANNELS, UP_BY_16_ELEMENTS, in_vector_loop

_GATE_POWER = -12  # a gate's sum is in units of 2**-12, and its activation in units of 2**-15
_UNIT = 2.0**-15
_AWAY = DOUBLE_ROUNDING_AWAY
_HIDDEN = 4  # the intermediate after one for each gate


@dataclass(frozen=True)
class Arithmetic(Rule):
    """How an integer LSTM rounds.

    Attributes:
        composed: whether it is put together from FULLY_CONNECTED, MUL, LOGISTIC and TANH, as in
            TFLM, or else has LiteRT's shifts and fixed-point curves.
        sums: the rounding of the sums of products in a gate.
        products: that of the elementwise products.
        neon: whether projection and layer norm round ties up in their vector loops.
    """

    composed: bool = field(default=False, compare=False)
    sums: Requantization = field(default=_AWAY, compare=False)
    products: Requantization = field(default=_AWAY, compare=False)
    peepholes: Requantization = field(default=_AWAY, compare=False)
    neon: bool = field(default=False, compare=False)


def _composed(sums: Requantization, products: Requantization) -> Arithmetic:
    name = "/".join(["interpolated", *dict.fromkeys(map(str, (sums, products)))])
    description = f"interpolated curves, with {sums} for sums and {products} for products"
    return Arithmetic(name, description, True, sums, products)


_PORTABLE = Arithmetic("fixed-point", "gemmlowp's 16-bit curves, and double-rounding-away")
_SSE = Arithmetic(
    "fixed-point-sse",
    "fixed-point, with ties up in the vector loop of the peepholes",
    peepholes=UP_BY_16_CHANNELS,
)
_NEON = Arithmetic(
    "fixed-point-neon",
    "fixed-point, with ties up in the vector loops of peepholes, layer norm and projection",
    peepholes=UP_BY_16_CHANNELS,
    neon=True,
)
_PLAIN, _EXTENDED = "int8, of four plain gates", "int8"
STEP_RULES = {_EXTENDED: Rules(_SSE, litert_arm64=_NEON, others=[_PORTABLE])}
SEQUENCE_RULES = {
    _PLAIN: Rules(
        _PORTABLE,
        tflm=_composed(_AWAY, _AWAY),
        single_rounding=_composed(SINGLE_ROUNDING, SINGLE_ROUNDING),
    ),
    **STEP_RULES,
    "int16": Rules(
        _composed(SINGLE_ROUNDING_16, _AWAY),
        single_rounding=_composed(SINGLE_ROUNDING_16, SINGLE_ROUNDING),
    ),
}


def integer_plan(context: Context, operands: Operands, options: LstmCell, time: Time) -> Plan:
    """The plan of the output, whose `compute` also gives the two states."""
    shape = time.output_shape(options, operands)
    if options.activation != "TANH":
        raise UnsupportedError(f"an integer LSTM's activation is TANH, got {options.activation}")
    extras = "cell_to_output_weights", "projection_weights", "output_layer_norm_coefficients"
    is_plain = "input_to_input_weights" in operands and not operands.keys() & extras
    if context.dtype == np.int16 and not is_plain:
        raise UnsupportedError("an int16 LSTM has four gates, and no peephole, norm or projection")
    in_tflm = is_plain and time.axis is not None
    variant = "int16" if context.dtype == np.int16 else _PLAIN if in_tflm else _EXTENDED
    choice, batch = context.choose(variant), time.batch_size(operands)
    assert isinstance(choice.rule, Arithmetic)
    step = _IntegerCell(context, operands, options, choice.rule, rows_apart=time.axis == 1)

    def compute(input: NDArray[Any], *states: NDArray[Any]) -> list[NDArray[Any]]:
        hidden, cell = (dtypes.widen(each).reshape(batch, -1) for each in states)
        outputs = []
        for rows in [input] if time.axis is None else np.moveaxis(input, time.axis, 0):
            hidden, cell = step(dtypes.widen(rows), hidden, cell)
            outputs.append(hidden)
        output = np.stack(outputs, time.axis or 0).reshape(shape)
        return [output, hidden.reshape(states[0].shape), cell.reshape(states[1].shape)]

    fields: dict[str, Any] = {"quantization": step.output, "parameters": step.parameters}
    return Plan(shape, context.dtype, compute, choice=choice, **fields)


class _IntegerCell:
    """Called on an input and the two states, it gives the new states.

    With `rows_apart`, each row of the batch passes through a runtime's vector loops alone.
    `parameters` are the numbers that a kernel in C would take.
    """

    def __init__(
        self,
        context: Context,
        operands: Operands,
        options: LstmCell,
        rule: Arithmetic,
        rows_apart: bool,
    ) -> None:
        self._context, self._operands, self._rule = context, operands, rule
        self._input, self._state, cell = (
            per_tensor(name, operands[name], symmetric=name == "cell_state")
            for name in ("input", "output_state", "cell_state")
        )
        self.output = (
            per_tensor("output", context, symmetric=False) if context.quantization else self._state
        )
        self._power = round(math.log2(cell.scale))
        require(
            is_power_of_two(cell.scale) and (rule.composed or -15 <= self._power <= -9),
            f"the scale of cell_state must be 2**-15, 2**-14, ... or 2**-9, got {cell.scale}",
        )
        self.parameters: dict[str, Any] = {"cell_scale_power": self._power}
        self._logistic, self._tanh = _curves(rule.composed, _GATE_POWER)
        self._cell_tanh = _curves(rule.composed, self._power)[1]
        self._gates = {g: self._gate(g) for g in GATES if f"input_to_{g}_weights" in operands}

        has_projection = "projection_weights" in operands
        is_stated = has_projection or (context.intermediates and not rule.composed)
        hidden = self._intermediate(_HIDDEN) if is_stated else self._state
        if rule.composed:
            self._retained = self._rescale("retained", rule.products, _UNIT)
            self._admitted = self._rescale("admitted", rule.products, _UNIT, _UNIT, cell.scale)
            self._exposed = self._rescale("hidden", rule.products, _UNIT, _UNIT, hidden.scale)
        else:
            self._retained = partial(quant.rounding_divide_by_pot, exponent=15)
            self._admitted = partial(quant.rounding_divide_by_pot, exponent=30 + self._power)
            self._exposed = self._rescale(
                "hidden", _float32(rule.products), _UNIT, _UNIT, hidden.scale
            )
        precision = np.float64 if rule.composed else np.float32
        self._cell_clip = int(min(precision(options.cell_clip) / precision(cell.scale), 2**15 - 1))
        self._clips_cell = bool(options.cell_clip if rule.composed else self._cell_clip)
        self.parameters |= {
            "quantized_cell_clip": self._cell_clip,
            "hidden_offset": hidden.zero_point,
        }
        self._ends = dtypes.integer_range(context.dtype)
        self._finish: Rescale = lambda values: np.clip(values + hidden.zero_point, *self._ends)
        if has_projection:
            self._finish = self._projection(hidden, options.proj_clip, rows_apart)

    def __call__(self, input: Integers, hidden: Integers, cell: Integers) -> tuple[Integers, ...]:
        centred = input - self._input.zero_point, hidden - self._state.zero_point
        gates = {name: partial(gate, *centred) for name, gate in self._gates.items()}
        forget = self._logistic[gates["forget"](cell)]
        admit = self._logistic[gates["input"](cell)] if "input" in gates else 2**15 - 1 - forget
        admitted = _int16(self._admitted(admit * self._tanh[gates["cell"](cell)]))
        cell = _int16(self._retained(forget * cell) + admitted)
        if self._clips_cell:
            cell = cell.clip(-self._cell_clip, self._cell_clip)
        exposed = self._exposed(self._logistic[gates["output"](cell)] * self._cell_tanh[cell])
        return self._finish(exposed), cell

    def _gate(self, gate: str) -> Callable[[Integers, Integers, Integers], Integers]:
        """From the centred input and output state, and the cell state, to the gate's sum."""
        operands, rule, unit = self._operands, self._rule, 2.0**_GATE_POWER
        bias, normalized = integers(operands[f"{gate}_gate_bias"]), None
        if (name := f"{gate}_layer_norm_coefficients") in operands:
            coefficients, scale = symmetric(operands, name)
            rounding = UP_BY_16_CHANNELS if rule.neon else _AWAY
            to_gate = self._rescale(f"{gate}_layer_norm", rounding, scale, 1, unit)
            normalized = _layer_norm(coefficients, scale, bias, to_gate, rule.neon)
            bias, unit = np.zeros_like(bias), self._intermediate(GATES.index(gate)).scale

        def weighted(name: str, source_scale: float) -> Callable[..., Integers]:
            weights, scale = symmetric(operands, name)
            rounding = rule.sums if rule.composed else _float32(rule.sums)
            rescale = self._rescale(name, rounding, scale, source_scale, unit)
            matrix = weights.T.astype(np.float64)  # exact, and quicker
            return lambda rows, start=0: rescale((rows @ matrix).astype(np.int64) + start)

        from_input = weighted(f"input_to_{gate}_weights", self._input.scale)
        from_state = weighted(f"recurrent_to_{gate}_weights", self._state.scale)
        if has_peephole := (name := f"cell_to_{gate}_weights") in operands:
            peephole, scale = symmetric(operands, name)
            from_cell = self._rescale(name, _float32(rule.peepholes), 2.0**self._power, scale, unit)

        def total(input: Integers, hidden: Integers, cell: Integers) -> Integers:
            recurrent = _int16(from_state(hidden)) if rule.composed else from_state(hidden)
            values = _int16(_int16(from_input(input, bias)) + recurrent)
            if has_peephole:
                values = _int16(values + from_cell(peephole * cell))
            return normalized(values) if normalized else values

        return total

    def _projection(self, hidden: Quantization, clip: float, rows_apart: bool) -> Rescale:
        operands = self._operands
        weights, scale = symmetric(operands, "projection_weights")
        bias = integers(operands["projection_bias"]) if "projection_bias" in operands else 0
        in_vectors = UP_BY_16_CHANNELS if rows_apart else UP_BY_16_ELEMENTS
        rule = in_vectors if self._rule.neon else _AWAY
        rescale = self._rescale(
            "projection", _float32(rule), scale, hidden.scale, self._state.scale
        )
        # LiteRT, which alone defines this, clips about the integer 0 and not about the zero point,
        # and stores the hidden values with their zero point negated.
        steps = int(min(float(np.float32(clip) / np.float32(self.output.scale)), 127))
        self.parameters["quantized_proj_clip"] = steps
        limits = (-steps, steps) if steps else self._ends
        low, high = (end + hidden.zero_point for end in self._ends)

        def project(values: Integers) -> Integers:
            sums = values.clip(low, high) @ weights.T + bias
            return np.clip(rescale(sums) + self._state.zero_point, *limits)

        return project

    def _rescale(self, name: str, rule: Requantization, *scales: float) -> Rescale:
        self.parameters |= multiplier_and_shift(name.removesuffix("_weights"), rule, *scales)
        return rule.prepare(*scales)

    def _intermediate(self, index: int) -> Quantization:
        stated = self._context.intermediates
        require(len(stated) == _HIDDEN + 1, f"it needs 5 intermediates, got {len(stated)}")
        quantization = stated[index].quantization
        require(quantization, f"intermediate {index} needs a scale and a zero point")
        assert quantization
        return quantization


def _float32(rule: Requantization) -> Requantization:
    return rule.with_precision("float32")


def _int16(values: Integers) -> Integers:
    return np.minimum(np.maximum(values, -(2**15)), 2**15 - 1)


@cache
def _curves(interpolated: bool, power: int) -> tuple[Integers, Integers]:
    """logistic and tanh of each int16 in units of 2**power. The values themselves index them."""
    values = dtypes.widen(np.arange(2**16).astype(np.int16))
    if interpolated:
        shift = power - _GATE_POWER
        steps = quant.rounding_shift_right(3 * values << max(shift, 0), max(-shift, 0))
        return tables.interpolated_logistic(steps), tables.interpolated_tanh(steps)
    x = Fixed(values, integer_bits=15 + power, bits=16)
    return transcendental.logistic(x).raw, transcendental.tanh(x).raw


def _layer_norm(
    weights: Integers, scale: float, bias: Integers, to_gate: Rescale, neon: bool
) -> Rescale:
    """Each row less its mean, over its deviation, in units of 2**-10; then times `weights`."""
    count, least_variance = len(weights), max(1, int(np.float32(10000) * np.float32(scale)))
    ties_up = in_vector_loop(count, 16) & neon

    def shifted(values: Integers, bits: Integers | int) -> Integers:
        up, away = quant.rounding_shift_right, quant.rounding_divide_by_pot
        return np.where(ties_up, up(values, bits), away(values, bits))

    def normalized(values: Integers) -> Integers:
        total = values.sum(axis=1, keepdims=True) << 10
        mean = np.sign(total) * (np.abs(total) // count)
        squares = np.square(values).sum(axis=1, keepdims=True)
        variance = (squares * (2**20 // count) - mean * mean) >> 20
        variance = np.where(variance < 1, least_variance, variance)
        multiplier, shift = transcendental.inverse_square_root(variance)
        high = quant.saturating_rounding_doubling_high_mul((values << 10) - mean, multiplier)
        return _int16(to_gate(shifted(shifted(high, -shift) * weights + bias, 10)))

    return normalized

"""Whether a gross fault in an op would have shown in the dumps. If not, a match proves nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite.checker.input_starts import first_everywhere, is_broadcast, needs_only_start
from refutil.tflite.checker.mixes import ENOUGH_VALUES
from refutil.tflite.checker.segments import Segment, carried, with_changes
from refutil.tflite.checker.verdicts import Doubt, Place
from refutil.tflite.graph import Graph
from refutil.tflite.invocation import Invocation
from refutil.tflite.preparation import Values

Operands: TypeAlias = dict[int, NDArray[Any]]
Fault: TypeAlias = tuple[str, NDArray[Any]]
"""What a faulty op does, and the result that it then gives."""

TELLING_SIZE = 16
"""Fewer values could be zero, or equal, by chance."""

_NO_WEIGHTS, _NO_STATE = "lost every weight", "ignored its state"
_MORE_VARIED, _MORE_STEPS = "use an input that varies more", "check a further time step"
_FEWEST_CHANNELS = 4
_WORK_LIMIT = 2**20  # elements computed again for the channels of one op
_MATERIAL_SHARE = 0.25  # of the typical channel's effect


def doubts(
    segment: Segment, calls: Sequence[Invocation], passes: Callable[[NDArray[Any]], bool]
) -> list[Doubt]:
    """For each op of a segment that matched: why that proves nothing about it, or "".

    `passes` says whether the check would have passed some other dump.
    """
    origins = [segment.graph.origins[position] for position in segment.positions]
    layers: dict[Place, dict[int, NDArray[Any]]] = defaultdict(dict)
    for call, origin in zip(calls, origins, strict=True):
        if origin.inside and "filter" in call.named:
            index = call.op.inputs[call.kernel.operands.index("filter")]
            assert index is not None
            layers[origin.inside][index] = call.named["filter"].zeros()
    # A layer in a loop would lose its weights in every turn.
    lost = {inside: with_changes(calls, weights) for inside, weights in layers.items()}
    hidden = {inside for inside, dump in lost.items() if dump is not None and passes(dump)}
    return [
        _as_doubt(_NO_WEIGHTS) if origin.inside in hidden else _doubt(segment, calls, place, passes)
        for place, origin in enumerate(origins)
    ]


def _doubt(
    segment: Segment,
    calls: Sequence[Invocation],
    place: int,
    passes: Callable[[NDArray[Any]], bool],
) -> Doubt:
    call, graph = calls[place], segment.graph
    tensor, origin = call.tensor, graph.origins[segment.positions[place]]
    # An op on constants alone is part of the weights, and is proved with the op that reads them.
    if tensor in graph.invariant or origin.is_setup:
        return ""
    is_state = tensor in graph.state
    if origin.inside and not is_state:  # but for its layers, a subgraph is judged as a whole
        return ""
    if not call.output.size:
        is_by_design = is_state or not graph.model.tensors[graph.numbers[tensor]].size
        return "" if is_by_design else "its result is empty, which proves nothing"
    faults = list(_gross_faults(call, segment))
    is_dumped = place == len(calls) - 1
    if is_dumped:
        unseen = [fault for fault, wrong in faults if passes(wrong)]
        unseen += ["ignored its inputs"] * _passes_without_inputs(segment, calls, passes)
        return tuple(map(_as_doubt, unseen))
    for fault, wrong in faults:
        if np.array_equal(wrong, call.result, equal_nan=True):
            return _as_doubt(fault)

    def is_hidden(wrong: NDArray[Any]) -> bool:
        return (dump := carried(calls, place, wrong)) is not None and passes(dump)

    if segment.fused:  # with the tensor shown, the op has been proved in detail
        lost = dict(faults).get(_NO_WEIGHTS)
        remedy = "use an input that moves the model's output"
        is_proved = lost is None or not is_hidden(lost)
        return "" if is_proved else f"a fused op that {_NO_WEIGHTS} would pass too: {remedy}"
    hidden = (fault for fault, wrong in faults if is_hidden(wrong))
    if is_state:  # part of it may rightly never be read, as the oldest slot of a delay line
        return next((f"an op that {fault} would pass too: {_MORE_STEPS}" for fault in hidden), "")
    lost = dict(faults).get(_NO_WEIGHTS, call.output.zeros())
    thin = is_thin(segment.actual)
    affordable = _WORK_LIMIT // sum(later.output.size for later in calls[place:])
    tries = None if thin and "filter" in call.named else max(affordable, _FEWEST_CHANNELS)
    channels = (
        f"lost channel {channel}"
        for channel in _live_channels(call, lost, tries)
        if is_hidden(_with_channel(call, channel, lost))
        # Trained networks have channels that later ops ignore, whatever they hold.
        and (thin or not is_hidden(_with_channel(call, channel, _scrambled(call.result))))
    )
    for fault in chain(hidden, channels):
        return f"an op that {fault} would pass too: dump tensor {graph.numbers[tensor]}"
    return ""


def _as_doubt(fault: str) -> str:
    remedy = _MORE_STEPS if fault == _NO_STATE else _MORE_VARIED
    return f"an op that {fault} would pass too: {remedy}"


def _passes_without_inputs(
    segment: Segment, calls: Sequence[Invocation], passes: Callable[[NDArray[Any]], bool]
) -> bool:
    """Whether the subgraphs that the last op calls would give its result from zeros too."""
    graph = segment.graph
    origins = [graph.origins[position] for position in segment.positions]
    inner = [
        call
        for call, origin in zip(calls, origins, strict=True)
        if origin.inside and origin[:2] == origins[-1][:2]
    ]
    read = {index for call in inner for index in call.op.inputs if index is not None}
    read -= graph.invariant | {call.tensor for call in inner}
    if not read:
        return False
    dump = with_changes([*inner, calls[-1]], {i: graph.tensors[i].zeros() for i in read})
    return dump is not None and passes(dump)


def _gross_faults(call: Invocation, segment: Segment) -> Iterator[Fault]:
    for fault, operands in _misreadings(call, segment):
        with suppress(NotApplicableError):  # the op refuses such operands, which would show
            yield fault, call.result_for(operands)
    yield "wrote only its zero point", call.output.zeros()
    yield "wrote nothing", np.zeros_like(call.result)


def _misreadings(call: Invocation, segment: Segment) -> Iterator[tuple[str, Operands]]:
    """Each fault, with the values that it puts in place of the operands in some slots."""
    kernel, graph = call.kernel, segment.graph
    if 0 in call.dumps and call.tensor in graph.state:
        return  # the state goes on from the op's dumped output, which has to show these faults
    ignored: dict[str, Operands] = defaultdict(dict)
    firsts: Operands = {}
    for slot, (index, operand) in enumerate(zip(call.op.inputs, call.operands, strict=True)):
        if operand is None or operand.data is None or not operand.size:
            continue
        if kernel.operands[slot : slot + 1] == ("filter",):
            yield _NO_WEIGHTS, {slot: operand.zeros()}
        elif index in graph.state or index in graph.initial:
            # At the end of a long sequence the old state is forgotten. The op's output shows it.
            if call.plan.has_memory and not (call.part and call.tensor in graph.state):
                ignored[_NO_STATE][slot] = operand.zeros()
        elif index is not None and index not in graph.invariant and not kernel.is_constant(slot):
            what = f"tensor {graph.numbers[index]}" if index in graph.numbers else "its inputs"
            ignored[f"ignored {what}"][slot] = operand.zeros()
            is_harmless = operand.size >= TELLING_SIZE and (
                is_broadcast(segment, index, operand.data)
                or (call.output.size < operand.size and needs_only_start(call, slot))
            )
            if not is_harmless:
                firsts[slot] = first_everywhere(operand.data)
    yield from ignored.items()
    if any(values.size >= TELLING_SIZE for values in firsts.values()):
        yield "read only the start of its input", firsts


def _live_channels(call: Invocation, lost: NDArray[Any], tries: int | None) -> list[int]:
    """The channels that `lost` changes, the least changed first: those are likeliest to hide.

    With a number of `tries`, it gives no more, and leaves out those that are all but dead.
    """
    if call.output.ndim < 2:
        return []
    with np.errstate(invalid="ignore"):
        change = np.nan_to_num(np.abs(dtypes.widen(lost) - dtypes.widen(call.result)), posinf=0)
    effects = change.reshape(-1, change.shape[-1]).sum(axis=0)
    channels = np.argsort(effects)[np.count_nonzero(effects == 0) :]
    if tries and channels.size:
        material = effects[channels] >= _MATERIAL_SHARE * np.median(effects[channels])
        channels = channels[material][:tries]
    return list(channels.tolist())


def _with_channel(call: Invocation, channel: int, values: NDArray[Any]) -> NDArray[Any]:
    wrong = call.result.copy()
    wrong[..., channel] = values[..., channel]
    return wrong


def _scrambled(values: NDArray[Any]) -> NDArray[Any]:
    """Each element at one end or the other of their range."""
    ends = np.array([values.min(), values.max()])
    return np.random.default_rng(0).choice(ends, values.shape)


def is_thin(dump: NDArray[Any]) -> bool:
    """Whether it has few values, counting the commonest once, as a classifier's output has."""
    return dump.size - int(np.unique_counts(dump).counts.max(initial=0)) + 1 < ENOUGH_VALUES


def is_saturated(graph: Graph, position: int, values: Values) -> bool:
    """Whether a quantized op gave only the two ends of its type, as a step function would."""
    return any(
        dump.size and np.isin(dump, dtypes.integer_range(dump.dtype)).all()
        for dump in map(values.get, graph.ops[position].outputs)
        if dump is not None and dtypes.is_integer(dump.dtype)
    )

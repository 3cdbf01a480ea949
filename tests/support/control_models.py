"""Small models with subgraphs, state and open shapes, and a device that gets one op wrong."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from literal import dtypes
from refutil import tflite
from refutil.errors import NotApplicableError
from refutil.tflite import Graph, Op, Tensor
from refutil.tflite.machine import Handle
from refutil.tflite.runner import Runner
from tests.support.tflite_models import packed, unpacked

WIDTH = 24
_WEIGHTS = np.float32(np.random.default_rng(0).normal(0, 0.3, (WIDTH, WIDTH)))


def tensor(*shape, dtype="float32", name=""):
    """A size of -1 is open, and is declared as 1, as the converter does."""
    declared = tuple(map(abs, shape))
    return Tensor(declared, np.dtype(dtype), name=name, shape_signature=shape * (-1 in shape))


def constant(values):
    return Tensor(np.shape(values), values.dtype, data=np.asarray(values))


ROW, FLAG, COUNT = tensor(1, WIDTH), tensor(dtype="bool"), tensor(dtype="int32")


def _unary(opcode):
    return Graph([ROW, ROW], [Op(opcode, (0,), (1,))], (0,), (1,))


def branching(then=1, otherwise=2):
    """IF on the second input: FLOOR of the first, or else its TANH."""
    options = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    ops = [Op("IF", (1, 0), (2,), options)]
    tensors = [ROW, tensor(1, dtype="bool"), ROW]
    return Graph(tensors, ops, (0, 1), (2,), (_unary("FLOOR"), _unary("TANH")))


def branching_to(then):
    """The same IF, with another graph as its first branch."""
    graph = branching()
    return replace(graph, subgraphs=(then, graph.subgraphs[1]))


def residual():
    """x + FULLY_CONNECTED(RELU(x))."""
    ops = [
        Op("RELU", (0,), (2,)),
        Op("FULLY_CONNECTED", (2, 1, None), (3,)),
        Op("ADD", (0, 3), (4,)),
    ]
    return Graph([ROW, constant(_WEIGHTS), ROW, ROW, ROW], ops, (0,), (4,))


def _below(turns, carried):
    tensors = [COUNT, carried, constant(np.int32(turns)), FLAG]
    return Graph(tensors, [Op("LESS", (0, 2), (3,))], (0, 1), (3,))


def _loop(turns, carried, operands, ops):
    """The body's tensor 1 is carried, 4 is its next value, and `operands` start at 5."""
    tensors = [COUNT, carried, constant(np.int32(1)), COUNT, carried, *operands]
    body = Graph(tensors, [Op("ADD", (0, 2), (3,)), *ops], (0, 1), (3, 4))
    options = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    main = [ROW, constant(np.int32(0)), ROW, COUNT, carried, carried]
    ops = [Op("NEG", (0,), (2,)), Op("WHILE", (1, 2), (3, 4), options), Op("ABS", (4,), (5,))]
    return Graph(main, ops, (0,), (5,), (_below(turns, carried), body))


def looping(turns=4):
    """NEG, a WHILE that applies a dense layer and TANH again and again, and ABS."""
    ops = [Op("FULLY_CONNECTED", (1, 5, None), (6,)), Op("TANH", (6,), (4,))]
    return _loop(turns, ROW, [constant(_WEIGHTS), ROW], ops)


def growing(turns=3):
    """The same, with a WHILE that doubles the number of rows."""
    rows = tensor(-1, WIDTH)
    ops = [Op("SIN", (1,), (5,)), Op("CONCATENATION", (1, 5), (4,), {"axis": 0})]
    return _loop(turns, rows, [rows], ops)


def _with_handles(graph, *places):
    """Makes some tensors, each given by its subgraph and index, handles."""
    model = unpacked(graph)
    for number, index in places:
        model.subgraphs[number].tensors[index].type = schema.TensorType.RESOURCE
    return model


def _handle(index):
    return Op("VAR_HANDLE", (), (index,), {"container": b"", "shared_name": b"total"})


def _setting(values):
    ops = [_handle(0), Op("ASSIGN_VARIABLE", (0, 1), ())]
    return Graph([tensor(), constant(values)], ops, (), ())


def accumulating():
    """A running total that starts at 0.5: CALL_ONCE, VAR_HANDLE, READ, ADD, ASSIGN and NEG."""
    ops = [
        Op("CALL_ONCE", (), (), {"init_subgraph_index": 1}),
        _handle(1),
        Op("READ_VARIABLE", (1,), (2,)),
        Op("ADD", (0, 2), (3,)),
        Op("ASSIGN_VARIABLE", (1, 3), ()),
        Op("NEG", (3,), (4,)),
    ]
    setting = _setting(np.full(ROW.shape, 0.5, np.float32))
    graph = Graph([ROW, tensor(), ROW, ROW, ROW], ops, (0,), (4,), (setting,))
    return tflite.load(packed(_with_handles(graph, (0, 1), (1, 0))))


def accumulating_in_a_branch():
    """IF on the second input: adds the first to the total, or else gives its TANH."""
    total, graph = accumulating(), branching(2, 3)
    subgraphs = (
        total.subgraphs[0],
        replace(total, ops=total.ops[1:], subgraphs=()),
        graph.subgraphs[1],
    )
    return replace(graph, ops=(total.ops[0], *graph.ops), subgraphs=subgraphs)


def with_signatures():
    """ "add" is `accumulating`, and "scale" multiplies its input by the total."""
    ops = [
        Op("CALL_ONCE", (), (), {"init_subgraph_index": 1}),
        _handle(1),
        Op("READ_VARIABLE", (1,), (2,)),
        Op("MUL", (0, 2), (3,)),
    ]
    graph, scale = accumulating(), Graph([ROW, tensor(), ROW, ROW], ops, (0,), (3,))
    model = _with_handles(replace(graph, subgraphs=(*graph.subgraphs, scale)), (2, 1))
    model.signatureDefs = [_signature("add", 0, 4), _signature("scale", 2, 3)]
    return tflite.load(packed(model))


def _signature(key, number, output):
    signature, names = schema.SignatureDefT(), [schema.TensorMapT(), schema.TensorMapT()]
    for each, name, index in zip(names, "xy", (0, output), strict=True):
        each.name, each.tensorIndex = name, index
    signature.signatureKey, signature.subgraphIndex = key, number
    signature.inputs, signature.outputs = names[:1], names[1:]
    return signature


def batched():
    """FULLY_CONNECTED and TANH on any number of rows."""
    rows = tensor(-1, WIDTH)
    ops = [Op("FULLY_CONNECTED", (0, 1, None), (2,)), Op("TANH", (2,), (3,))]
    return Graph([rows, constant(_WEIGHTS), rows, rows], ops, (0,), (3,))


def nudged(values):
    """One element is off: by 3 steps, or by a tenth of the largest value."""
    wrong, place = values.copy(), values.size // 2
    if dtypes.is_float(values.dtype):
        wrong.flat[place] += np.abs(values).max() / 10 or 1
    elif dtypes.is_bool(values.dtype):
        wrong.flat[place] ^= True
    else:
        middle = sum(dtypes.integer_range(values.dtype)) // 2
        wrong.flat[place] = int(values.flat[place]) + (3 if values.flat[place] <= middle else -3)
    return wrong


class _FaultyRunner(Runner):
    def __init__(self, model, device):
        super().__init__(model, device.profile)
        self._device = device

    def constants(self, graph):
        values = super().constants(graph)
        if graph is self.graphs[0]:
            self.values = values
        return values

    def _is_faulty(self, site):
        return (site.number, site.position) == self._device.site

    def _spoil(self, site, values):
        if self._is_faulty(site):
            is_state = self._device.in_state
            for index in set(site.graph.variables) & set(site.op.inputs) if is_state else ():
                values[index] = self._device.fault(values[index])
            for index in () if is_state else site.op.outputs[-1:]:
                if not isinstance(values[index], Handle):
                    values[index] = self._device.fault(values[index])

    def apply(self, site, values):
        super().apply(site, values)
        self._spoil(site, values)

    def direct(self, control, site, values):
        super().direct(control, site, values)
        self._spoil(site, values)

    def stored(self, handle, value):
        return self._device.fault(value) if self._is_faulty(self.sites[-1]) else np.array(value)


class Device:
    """A backend in which op `position` of subgraph `number` has a fault, if there is one.

    The fault is in the op's last output, in what it assigns, or `in_state` in its variables.
    """

    def __init__(self, position=None, number=0, fault=nudged, in_state=False, profile="litert-ref"):
        self.site, self.fault = (number, position), fault
        self.in_state, self.profile = in_state, profile

    def __call__(self, model, inputs):
        return self.stream(model, [inputs])[0]

    def stream(self, model, steps):
        graph = tflite.load(model)
        return [[each[index] for index in graph.outputs] for each in self.dumps(graph, steps)]

    def dumps(self, graph, steps):
        """Every tensor that a runtime can show, at each time step.

        A fault in a shape stops the device at a later op, and the dumps end there.
        """
        runner, found = _FaultyRunner(graph, self), []
        runner.validate(0)
        shown = {*graph.inputs, *graph.observable, *graph.outputs}
        for inputs in steps:
            with suppress(NotApplicableError):
                runner.run(0, inputs)
            found.append({index: x for index, x in runner.values.items() if index in shown})
        return found

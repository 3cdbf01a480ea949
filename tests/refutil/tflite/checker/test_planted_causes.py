"""Every form that the benchmark plants, in a small network that real runtimes run."""

from functools import cache
from itertools import islice

import numpy as np
import pytest

from benchmarks import plain_layers
from benchmarks.check_causes import draws, outcome, right_runs
from benchmarks.planted_causes import FORMS, UNLISTED
from refutil import tflite
from tests.support.bring_up import network

TYPES = "int8", "uint8", "float32"


@cache
def runs():
    return list(right_runs(map(network, TYPES), seed=0))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("rounding", plain_layers.ROUNDINGS)
def test_the_plain_layers_are_right_without_a_fault(dtype, rounding):
    graph = network(dtype)
    (values,) = (clean for runtime, x, clean in runs() if (runtime, x) == ("litert-ref", graph))
    values = dict(values)
    for position, op in enumerate(graph.ops):
        layer = plain_layers.Layer.at(graph, position, values, rounding)
        values[op.outputs[0]] = layer.run() if layer else values[op.inputs[0]].reshape(1, -1)
    assert tflite.check(graph, values)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.label)
def test_a_planted_cause_is_named_and_no_other(form):
    wanted = "unnamed" if form.cause == UNLISTED else "named"
    for site, planted, is_bland in islice(draws(form, runs(), np.random.default_rng(0)), 30):
        if (found := outcome(site, planted)) != "unnamed" or found == wanted or not is_bland:
            break
    assert found == wanted

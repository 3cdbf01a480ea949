"""Sharded programs, which need eight devices and so a process of their own.

Run as a script, it prints each case's verdicts as JSON: on XLA's result, and on a wrong one.
"""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from refutil.jax import ground_truth
from refutil.jax.isolation import run_alone
from refutil.jax.translation import traced
from tests.support.jax_cases import with_gradient
from tests.support.judging import judged, on_device

X = np.random.default_rng(0).normal(size=(32, 16)).astype(np.float32)
GRID = P("a", "b")
RING = [(at, (at + 1) % 4) for at in range(4)]
HALVES = [[0, 3], [2, 1]]


def sharded(body, in_specs=GRID, out_specs=GRID, **options):
    def fn(x):
        mesh = jax.make_mesh((4, 2), ("a", "b"), (AxisType.Auto,) * 2)
        return jax.shard_map(body, mesh=mesh, in_specs=in_specs, out_specs=out_specs, **options)(x)

    return fn


def reductions(x):
    extremes = lax.pmax(x, "a"), lax.pmin(x, ("b", "a")), lax.pmean(x, "b")
    return *extremes, lax.psum(x, "a"), lax.psum((x * 9).astype(np.int32), ("a", "b"))


def exchanges(x, axis):
    count = lax.axis_size(axis)
    return (
        lax.all_gather(x, axis, axis=1, tiled=True),
        lax.all_gather(x, axis, axis=1),
        lax.psum_scatter(x, axis, scatter_dimension=1, tiled=True),
        lax.psum_scatter(jnp.stack([x * at for at in range(count)]), axis),
        lax.all_to_all(x, axis, 0, 1, tiled=True),
        lax.all_to_all(x.reshape(count, -1, 2), axis, 0, 2),
        lax.ppermute(x, axis, [(0, 1), (1, count - 1 if count > 2 else 0)]),
        x + lax.axis_index(axis),
    )


def in_halves(x):
    options = {"axis_name": "a", "axis_index_groups": HALVES}
    return (
        lax.psum(x, **options),
        lax.all_gather(x, tiled=True, **options),
        lax.psum_scatter(x, tiled=True, **options),
        lax.all_to_all(x, split_axis=0, concat_axis=1, tiled=True, **options),
    )


def ring(x):
    def step(carry, row):
        total, block = carry
        return (total + jnp.tanh(x @ block.T), lax.ppermute(block, "a", RING)), lax.psum(row, "b")

    (total, _), sums = lax.scan(step, (x * 0, x), x[:4])
    return total + sums.sum(0)


def loops(x):
    """Each line of devices takes its own number of trips, and its own branch."""
    line = lax.axis_index("b")
    passed = lax.fori_loop(0, line + 1, lambda _, y: y - lax.pmax(y, "a") / 4, x)
    alone = lax.fori_loop(0, lax.axis_index("a"), lambda _, y: y * 2, x)
    return passed, alone, lax.cond(line > 0, lambda: x * lax.psum(x, "a"), lambda: -x)


def layer(x):
    weights = lax.all_gather(x, "a", tiled=True)[:8]
    hidden = lax.psum(jnp.tanh(x) @ weights, "b")
    return lax.psum_scatter(hidden * x, "a", tiled=True)


def nested(x):
    inner = partial(jax.shard_map, in_specs=P(None, "b"), out_specs=P(None, "b"), axis_names={"b"})
    return inner(lambda y: y * lax.psum(y, ("a", "b")) + lax.all_gather(y, "a")[1])(x)


def dropped(x):
    keys = jax.random.split(jax.random.key(0), 4)
    body = lambda x, key: x * jax.random.bernoulli(key[0], 0.5, x.shape)  # noqa: E731
    return sharded(lambda pair: body(*pair), ((GRID, P("a")),))((x, keys))


def explicit(x):
    mesh = jax.make_mesh((4, 2), ("a", "b"), (AxisType.Explicit,) * 2)
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        x = jax.device_put(x, jax.NamedSharding(mesh, GRID))
        return jax.shard_map(lambda y: lax.psum(y, "b"), out_specs=P("a"))(x)


CASES = {
    "reductions": sharded(reductions),
    "bfloat16 sum": lambda x: sharded(partial(lax.psum, axis_name="a"))(x.astype(jnp.bfloat16)),
    "one axis": sharded(partial(exchanges, axis="a")),
    "two axes": sharded(partial(exchanges, axis=("a", "b"))),
    "two axes reversed": sharded(partial(exchanges, axis=("b", "a"))),
    "index groups": sharded(in_halves, check_vma=False),
    "specs": sharded(lambda x: x.cumsum(0), P(("b", "a")), P(None, ("a", "b"))),
    "replicated": with_gradient(sharded(lambda x: lax.psum(x * x, "a"), P("a"), P())),
    "cast": with_gradient(sharded(lambda x: lax.pcast(x, "b", to="varying"), P("a"))),
    "invariant gather": with_gradient(
        sharded(partial(lax.all_gather, axis_name="a", tiled=True, to="invarying"), P("a"), P())
    ),
    "gradient": with_gradient(sharded(layer)),
    "unchecked gradient": with_gradient(sharded(jax.checkpoint(layer), check_vma=False)),
    "scan": with_gradient(sharded(ring)),
    "while and cond": sharded(loops, check_vma=False),
    "nested": sharded(nested, P("a"), P("a"), axis_names={"a"}),
    "under vmap": lambda x: jax.vmap(sharded(layer))(jnp.stack([x, -x])),
    "over vmap": sharded(
        jax.vmap(lambda x: x / lax.psum(x * x, ("i", "a")), axis_name="i"), check_vma=False
    ),
    "in a scan": lambda x: lax.scan(lambda y, _: (sharded(ring)(y) / 4, None), x, length=2)[0],
    "keys": dropped,
    "pmap": lambda x: jax.pmap(lambda y: y - lax.pmean(y, "i"), "i")(x[:8]),
    "explicit": explicit,
}


def verdicts(fn):
    truth, run = ground_truth(fn, X), jax.jit(fn)
    return [judged(truth, on_device(run, each)).verdict for each in (X, X[::-1])]


def verdicts_alone():
    fn = CASES["reductions"]
    (node,) = traced(fn, [X])[0].body.nodes
    return [judged(ground_truth(fn, X), run_alone(node, [each])).verdict for each in (X, -X)]


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)
    if "jax_raise_on_ppermute_sort_diff" in jax.config.values:  # newer releases object
        jax.config.update("jax_raise_on_ppermute_sort_diff", False)
    print(
        json.dumps({name: verdicts(fn) for name, fn in CASES.items()} | {"alone": verdicts_alone()})
    )

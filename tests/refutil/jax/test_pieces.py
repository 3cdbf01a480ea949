"""Large programs are worked out in pieces. Here both are made small."""

import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from literal import dtypes
from refutil.jax.translation import traced
from refutil.numerics import compiled
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.interpreter import require_memory, true_values
from refutil.numerics.pieces import fusion, machine
from refutil.numerics.pieces.excerpt import excerpt
from refutil.numerics.pieces.schedule import Schedule, TooLargeError
from refutil.numerics.tolerance import bounded_results
from tests.support.jax_cases import CASES, Draw


def normals(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def program_of(fn, *args):
    return traced(fn, args)[0]


def attention(q, k, v):
    scores = jnp.einsum("hqd,hkd->hqk", q, k) / 8
    scores = jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, -jnp.inf)
    return jnp.einsum("hqk,hkd->hqd", jax.nn.softmax(scores), v)


def attention_gradient(q, k, v):
    return jax.vjp(attention, q, k, v)[1](q)


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / (x.var(1, keepdims=True) + 1e-5) ** 0.5


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def plus_its_sum(x):
    return x + x.sum(1, keepdims=True)


def in_one_row(row, others):
    return np.float32(np.where(np.arange(40)[:, None] == 29, row, others))


X, Y = normals((40, 48), (48, 40))
ODDITIES = [0, -0.0, 1e30, np.inf, -np.inf, np.nan] * 8
WHOLE = np.round(8 * X)
TENTHS = np.float32(np.arange(X.size).reshape(X.shape) % 50 / 10)
PROGRAMS = {
    "attention": (attention, *normals(*[(3, 24, 4)] * 3)),
    "its gradient": (attention_gradient, *normals(*[(2, 16, 4)] * 3)),
    "in bfloat16": (attention, *normals(*[(3, 24, 4)] * 3, dtype=jnp.bfloat16)),
    "layer norm": (layer_norm, X),
    "a value along both axes": (lambda x: jnp.sin(x) @ jnp.sin(x).T, X),
    "a result that is used again": (lambda x: (y := jnp.exp(x), y.sum(0), y), X),
    "a loop": (lambda x: jax.lax.scan(lambda c, _: (layer_norm(c), c[0]), x, length=2), X),
    "extremes": (lambda x: jnp.log(x * 0.3) / x, in_one_row([*ODDITIES[1:], 1e-38], X)),
    "a loss's gradient": (jax.grad(cross_entropy), X, np.arange(40)),
    "an embedding's gradient": (jax.grad(lambda x: jnp.sin(x[np.arange(64) % 7]).sum()), X),
    "remainders": (lambda x: jnp.where(x > 100, x / 3, x) % 0.7, in_one_row(102.9, X)),
    "arithmetic": (lambda x: (x / x[0] + 0.1 * x[:, :1]) * x - 1e-9, in_one_row(ODDITIES, X)),
    "subnormal products": (lambda x: x * 1e-37 + x * 1e-36, X),
    # In each of these, one row decides something for all.
    "one inexact product": (lambda x: x * x, in_one_row(X, WHOLE)),
    "one inexact sum": (plus_its_sum, in_one_row(X, WHOLE)),
    "one odd divisor": (jnp.divide, X, in_one_row(3, 2 + 0 * X)),
    "one row of equal terms": (jnp.matmul, in_one_row(0.1, X), Y),
    "one row of lost terms": (plus_its_sum, in_one_row([2**24] + [0.9] * 47, X)),
    "one row of near-ties": (lambda x: jnp.floor(x * 10) * 0.3, in_one_row(TENTHS, X)),
    "one row of noise": (lambda x: jnp.sin(x) > 0.1, in_one_row(1e9, X * 1.1)),
    "ties after a result": (lambda x: (x / 7, jnp.floor(x * 10)), TENTHS),
    "tied indices": (lambda x: jnp.argsort(x * 0.1 + 1000), X),
    "one overflow": (
        lambda x: jnp.where(jnp.isfinite(x * x).all(), x, 0 * x),
        in_one_row(300, X).astype(np.float16),
    ),
}


@pytest.fixture
def cut_into(monkeypatch):
    def cut(piece_bytes, cores=1):
        monkeypatch.setattr(fusion, "PIECE_BYTES", piece_bytes)
        monkeypatch.setattr(fusion, "HOLD_BYTES", 8 * piece_bytes)
        monkeypatch.setattr(machine, "cores", lambda: cores)

    return cut


def piece_count(program):
    schedule = Schedule.of(program, ErrorModel())
    steps = [step for each in (schedule, *schedule.inner.values()) for step in each.steps]
    return sum(step.piece_count for step in steps if isinstance(step, fusion.Fusion))


def assert_same(whole, parts, share):
    """BLAS adds in an order that depends on the shapes, so float64's last bits may differ."""
    for expected, actual in zip(whole, parts, strict=True):
        assert (expected.alternatives is None) == (actual.alternatives is None)
        for name in "value", "tolerance", "alternatives":
            if (first := getattr(expected, name)) is not None:
                second = getattr(actual, name)
                with np.errstate(invalid="ignore"):
                    near = np.abs(dtypes.widen(first) - dtypes.widen(second))
                    near = near <= share * expected.tolerance
                assert (near | (first == second) | (first != first) & (second != second)).all()
        assert actual.distinct_axis == expected.distinct_axis
        for name in "rms_limit", "bias_limit", "scale":
            assert getattr(actual, name) == pytest.approx(getattr(expected, name), share, 0)


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_do_not_depend_on_the_split(name, cut_into):
    program = program_of(*PROGRAMS[name])
    assert piece_count(program) == 0
    whole = bounded_results(program, ErrorModel())
    cut_into(2**14)
    assert piece_count(program) > 2
    assert_same(whole, bounded_results(program, ErrorModel()), 1e-6)


@pytest.mark.parametrize("option", ["precision", "accumulate", "intermediates"])
def test_nor_under_an_option(option, cut_into):
    program, model = program_of(*PROGRAMS["attention"]), ErrorModel(**{option: "bfloat16"})
    whole = bounded_results(program, model)
    cut_into(2**14)
    assert_same(whole, bounded_results(program, model), 1e-6)


@pytest.mark.parametrize("name", ["its gradient", "one row of equal terms", "ties after a result"])
def test_results_are_the_same_on_any_number_of_cores(name, cut_into):
    program = program_of(*PROGRAMS[name])
    cut_into(2**14, cores=1)
    alone = bounded_results(program, ErrorModel())
    cut_into(2**14, cores=5)
    assert_same(alone, bounded_results(program, ErrorModel()), 0)


@pytest.mark.parametrize("name", CASES)
def test_each_primitive_in_pieces_and_in_an_excerpt(name, cut_into):
    program = program_of(*CASES[name](Draw(np.random.default_rng(0), np.float32)))
    whole = bounded_results(program, ErrorModel())
    small, positions = excerpt(program, 5)
    for truth, part, places in zip(whole, true_values(small), positions, strict=True):
        np.testing.assert_allclose(part.ravel(), truth.value.ravel()[places], 1e-9, 1e-12)
    largest = max(np.prod(x.shape) for node in program.body.walk() for x in node.results)
    cut_into(max(8 * int(largest), 2**8))
    assert_same(whole, bounded_results(program, ErrorModel()), 1e-6)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "its gradient"])
def test_the_compiled_loops_give_what_numpy_gives(name, monkeypatch):
    program = program_of(*PROGRAMS[name])
    monkeypatch.setattr(compiled, "_loops", None)
    plain = bounded_results(program, ErrorModel())
    compiled.load.__wrapped__()
    assert compiled.loops_for(np.zeros(1))
    assert_same(plain, bounded_results(program, ErrorModel()), 0)


def test_numba_is_not_needed(monkeypatch):
    monkeypatch.setattr(compiled, "_loops", None)
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.delitem(sys.modules, "refutil.numerics.compiled_loops", raising=False)
    compiled.load.__wrapped__()
    assert compiled.loops_for(np.zeros(1)) is None


def test_the_clean_run_is_cut_too(cut_into):
    program = program_of(*PROGRAMS["its gradient"])
    whole = true_values(program)
    cut_into(2**9, cores=2)
    assert any(isinstance(step, fusion.Fusion) for step in Schedule.of(program, None).steps)
    np.testing.assert_allclose(true_values(program), whole, atol=1e-13)


@pytest.mark.parametrize("fn", [attention, attention_gradient, lambda q, k, _: q @ k.mT])
def test_no_large_value_is_held_in_every_run(fn, cut_into):
    program = program_of(fn, *normals(*[(2, 192, 2)] * 3))
    cut_into(2**18)
    tracemalloc.start()
    try:
        bounded_results(program, ErrorModel())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * 192 * 192 * 17 * 8 / 2


@pytest.mark.parametrize(("fn", "length"), [(attention, 4096), (attention_gradient, 4096)])
def test_real_attention_is_planned_to_fit(fn, length, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: (2**31, "the test"))
    program = program_of(fn, *[np.zeros((12, length, 64), np.float32)] * 3)
    require_memory(program, ErrorModel())
    monkeypatch.setattr(machine, "free_memory", lambda: (2**26, "the test"))
    with pytest.raises(TooLargeError):
        require_memory(program, ErrorModel())


def test_what_cannot_fit_is_refused_with_its_size_and_line():
    def reference(x):
        table = jnp.sin(x[:, None] * x)
        return jnp.sort(table.ravel())[0]

    program = program_of(reference, np.ones(2**18, np.float32))
    with pytest.raises(TooLargeError, match=r"needs about [\d,.]+ GiB.*test_pieces.py:\d+") as info:
        bounded_results(program, ErrorModel())
    assert info.value.needed > 2**36 * 17 * 8 > info.value.available
    with pytest.raises(TooLargeError):
        true_values(program)


def test_a_result_that_cannot_fit_is_refused_before_it_is_allocated():
    program = program_of(lambda x: x[:, None] * x, np.ones(2**20, np.float32))
    with pytest.raises(TooLargeError, match=r"float32\[1048576,1048576\]"):
        bounded_results(program, ErrorModel())


def test_an_observer_sees_each_node_whole(cut_into):
    cut_into(2**9)
    seen = []
    program = program_of(lambda x: jnp.sin(x) * 2, X)
    true_values(program, lambda node, _, results: seen.append((node, results[0].shape)))
    assert seen[:2] == [(node, (1, *X.shape)) for node in program.body.nodes]


def computed(program):
    return sum(np.prod(x.shape) for node in program.body.walk() for x in node.results)


@pytest.mark.parametrize(
    ("fn", "shapes", "shape"),
    [
        (layer_norm, [(256, 64)], (16, 64)),
        (jnp.matmul, [(128, 8), (8, 128)], (32, 32)),
        (attention, [(4, 256, 16)] * 3, None),
    ],
)
def test_an_excerpt_computes_only_what_it_needs(fn, shapes, shape):
    program = program_of(fn, *normals(*shapes))
    small, (positions,) = excerpt(program, 1024)
    (whole,), (part,) = true_values(program), true_values(small)
    assert part.size == len(set(positions)) == 1024
    assert part.shape == (shape or part.shape)
    assert computed(small) < computed(program) / 10
    np.testing.assert_allclose(part.ravel(), whole.ravel()[positions], atol=1e-13)


def test_an_excerpt_keeps_literals_and_sources():
    program = program_of(lambda x: jnp.tanh(x * 0.3), X)
    small, _ = excerpt(program, 100)
    for before, after in zip(program.body.nodes, small.body.nodes, strict=True):
        assert (after.origin, after.source) == (before.origin, before.source)
    assert small.body.nodes[0].operands[1] is program.body.nodes[0].operands[1]
    same, (positions,) = excerpt(program, X.size)
    assert same is program
    assert list(positions) == list(range(X.size))

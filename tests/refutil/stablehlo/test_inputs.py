"""Drawn arguments make a check strong: XLA's results on them are finite, varied and conclusive."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from literal import Literal, assert_equal, dtypes
from refutil.stablehlo import MakeFakeArguments, drawn_arguments
from refutil.stablehlo.element_types import DTYPES
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference


def f(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def i(*shape, dtype=np.int32):
    return f(*shape, dtype=dtype)


def exported(function, *types):
    """For a TPU, as JAX would call LAPACK on a CPU."""
    return read(jax.export.export(jax.jit(function), platforms=["tpu"])(*types))


def draws(function, *types, seeds=range(5)):
    module = exported(function, *types)
    return [drawn_arguments(module, seed) for seed in seeds]


def program(parameters, body):
    """`body` defines %r, and ends with its type."""
    result = body[body.rindex("tensor<") :]
    return f"func.func @main({parameters}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def layer_norm(x, gain):
    mean = x.mean(-1, keepdims=True)
    return (x - mean) * lax.rsqrt((x * x).mean(-1, keepdims=True) - mean * mean + 1e-5) * gain


def mlp(x, layers):
    for weights, bias in layers:
        x = jnp.tanh(x @ weights + bias)
    return x


def attention(q, k, v):
    scores = q @ k.T / q.shape[1] ** 0.5
    return jax.nn.softmax(jnp.where(np.tri(len(q), dtype=bool), scores, -1e9)) @ v


def transformer(tokens, table, blocks):
    x = table[tokens]
    for q, k, v, out, up, down, gain in blocks:
        h = layer_norm(x, gain)
        x += attention(h @ q, h @ k, h @ v) @ out
        x += jax.nn.gelu(layer_norm(x, gain) @ up) @ down
    return jax.nn.softmax(x @ table.T / 2)


def adam(weights, gradient, m, v, step, rate, b1=0.9, b2=0.999):
    m, v = b1 * m + (1 - b1) * gradient, b2 * v + (1 - b2) * gradient * gradient
    change = m / (1 - b1**step) / (jnp.sqrt(v / (1 - b2**step)) + 1e-8)
    return weights - rate * change, m, v


def training_step(x, labels, layers, m, v, step):
    def loss(layers):
        return -(jax.nn.one_hot(labels, 16) * jnp.log(jax.nn.softmax(mlp(x, layers)))).sum()

    gradient = jax.grad(loss)(layers)[0][0]
    return gradient, *adam(layers[0][0], gradient, m, v, step + 1, 0.1)


def conv_norm(x, kernel, mean, variance, gain):
    y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
    return jax.nn.sigmoid((y - mean) / jnp.sqrt(variance + 1e-5) * gain)


def recurrent(h, xs, w, u):
    return lax.scan(lambda h, x: (jnp.tanh(h @ w + x @ u),) * 2, h, xs)[1]


def int8_layer(x, w, scale):
    return jnp.tanh(lax.dot(x, w, preferred_element_type=np.int32) * scale)


def absmax_scaled(x, w):
    h = x @ w
    return h / jnp.abs(h).max()


def cosine(a, b):
    return jnp.arccos((a * b).sum(1) / jnp.linalg.norm(a, axis=1) / jnp.linalg.norm(b, axis=1))


def dense(n, dtype=np.float32):
    return f(n, n, dtype=dtype), f(n, dtype=dtype)


X, HALF = f(8, 32), np.float16
BLOCK = [*[f(64, 64)] * 4, f(64, 128), f(128, 64), f(64)]
MODELS = {
    "mlp": (mlp, f(8, 128), [dense(128)] * 6),
    "float16 mlp": (mlp, f(8, 128, dtype=HALF), [dense(128, HALF)] * 2),
    "transformer": (transformer, i(16), f(200, 64), [BLOCK] * 2),
    "attention": (attention, *[f(16, 128)] * 3),
    "adam": (adam, X, X, X, X, i(), f()),
    "adam with decays": (adam, X, X, X, X, i(), f(), f(), f()),
    "training step": (training_step, f(64, 16), i(64), [dense(16)] * 2, *[f(16, 16)] * 2, i()),
    "batch norm": (conv_norm, f(3, 4, 4, 32), f(3, 3, 32, 8), *[f(8)] * 3),
    "recurrent": (recurrent, f(2, 64), f(5, 2, 64), f(64, 64), f(64, 64)),
    "int8 layer": (int8_layer, i(4, 64, dtype=np.int8), i(64, 16, dtype=np.int8), f(16)),
    "int8 weights": (lambda x, w, s: jnp.tanh(x @ (w * s)), X, i(32, 8, dtype=np.int8), f(8)),
    "absmax": (absmax_scaled, X, f(32, 8)),
    "cosine": (cosine, f(32, 8), f(32, 8)),
}
USES = {
    "log of a difference": (lambda a, b: jnp.log(a - b), X, X),
    "log of a product": (lambda a, b: jnp.log(a @ b), X, f(32, 8)),
    "logit": (lambda p: jnp.log(p) - jnp.log1p(-p), X),
    "circle": (lambda x: jnp.sqrt(1 - x * x), X),
    "shifted": (lambda x: jnp.sqrt(-100 - 3 * x), X),
    "columns": (lambda x: jnp.log(x[:, 0]) + jnp.log(-x[:, 1]) + jnp.arccos(x[:, 2]), f(32, 3)),
    "inverse functions": (lambda a, b, c: jnp.arctanh(a + b) + jnp.arccosh(c), X, X, X),
    "erf_inv": (lambda x: lax.erf_inv(2 * x - 1), X),
    "asin of a quotient": (lambda a, b: jnp.arcsin(a / b), X, X),
    "acos of a product": (lambda a, b: jnp.arccos(a * b), X, X),
    "power": (jnp.power, X, X),
    "reciprocal root": (lambda x: jnp.log(1 / x), X),
    "normalized": (lambda x: x / x.sum(0), X),
    "log of an integer": (jnp.log, i(64)),
    "exp of an integer": (lambda n: jnp.exp(n / 16), i(64)),
    "quotient": (lambda a, b: (a // b, a % b * 100 + b), i(64), i(64)),
    "shift": (lambda a, n: (a << n, a >> n), i(64), i(64)),
    "to uint8": (lambda x: x.astype(np.uint8), X),
    "to int8": (lambda x: (x * 1000).astype(np.int8), X),
    "floor": (jnp.floor, X),
    "clamp": (lax.clamp, f(), X, f()),
    "product": (lambda x: x.prod(1), f(32, 500)),
    "integer product": (lambda x: x.prod(1, dtype=x.dtype), i(64, 200)),
    "guarded": (lambda x: jnp.where((x < 2) | ~(x <= 3), np.nan, x), X),
    "negative reciprocal": (lambda x: jnp.log(-2 / x), X),
    "ragged": (lax.ragged_dot, f(16, 32), f(3, 32, 4), i(3)),
    "branch": (lambda p, x: lax.cond(p, jnp.log, jnp.sqrt, x), f(dtype=bool), X),
    "fed back": (lambda x, y: lax.fori_loop(0, 3, lambda _, h: jnp.sqrt(h) * y, x), X, X),
    "loop": (lambda n, x: lax.fori_loop(0, n, lambda _, h: h * x + 1, x), i(), X),
    "take": (lambda x, at: jnp.take(x, at, axis=0), f(50, 2), i(40)),
    "take along": (lambda x, at: jnp.take_along_axis(x, at, 1), X, i(8, 8)),
    "set": (lambda x, at, new: x.at[at].set(new), f(40), i(40), f(40)),
    "set by pairs": (lambda x, a, b, new: x.at[a, b].set(new), f(6, 7), i(40), i(40), f(40)),
    "set by rows": (lambda x, a, y: x.at[np.arange(8)[:, None], a].set(y), X, i(8, 30), f(8, 30)),
    "set a grid": (lambda x, a, b, y: x.at[jnp.ix_(a, b)].set(y), X, i(6), i(20), f(6, 20)),
    "set batched": (jax.vmap(lambda x, at, new: x.at[at].set(new)), X, i(8, 30), f(8, 30)),
    "cholesky": (jnp.linalg.cholesky, f(2, 24, 24)),
    "complex cholesky": (jnp.linalg.cholesky, f(8, 8, dtype=np.complex64)),
    "solve": (lambda a, b: jax.scipy.linalg.solve_triangular(a, b), f(64, 64), f(64, 2)),
    "unit solve": (
        lambda a, b: lax.linalg.triangular_solve(a, b, unit_diagonal=True),
        f(64, 64),
        f(2, 64),
    ),
    "sort": (
        lambda k, v: lax.sort((k, v), is_stable=False)[1],
        f(2, 900, dtype=jnp.bfloat16),
        f(2, 900),
    ),
}


@pytest.mark.parametrize("name", [*MODELS, *USES])
def test_results_are_finite_varied_and_conclusive(name):
    function, *types = (MODELS | USES)[name]
    module, run = exported(function, *types), jax.jit(function)
    for seed in range(4):
        arguments = drawn_arguments(module, seed)
        actual = jax.tree.leaves(run(*jax.tree.unflatten(jax.tree.structure(types), arguments)))
        for result in map(np.asarray, actual):
            assert np.isfinite(result).all()
            assert len(np.unique(result)) >= min(result.size / 3, 20)
    reference = Reference(module, arguments)
    assert reference.compare(actual).ok, reference.compare(actual)
    assert reference.unspecified is None or "cholesky" in name
    wrong = [np.roll(each, 1) for each in actual]
    assert reference.compare(wrong).verdict == "mismatch"


@pytest.mark.parametrize("name", MODELS)
def test_models_are_neither_saturated_nor_flat(name):
    function, *types = MODELS[name]
    arguments = jax.tree.unflatten(jax.tree.structure(types), *draws(function, *types, seeds=[0]))
    result = np.asarray(jax.tree.leaves(jax.jit(function)(*arguments))[0], float)
    size = np.abs(result)
    assert np.mean(np.abs(size - 1) < 1e-3) < 0.05
    assert np.mean(size < 1e-4 * size.max()) < 0.05
    assert result.std(axis=0).mean() > 0.05 * size.mean()  # the rows differ
    for matrix in jax.tree.leaves(arguments[:3]):  # no root has made the weights positive
        assert matrix.ndim < 2 or (matrix < 0).any()


def test_indices_cover_the_range_of_each_axis():
    for _, pairs, tokens in draws(
        lambda x, pairs, tokens: (x[pairs[:, 0], pairs[:, 1]], x[tokens]),
        f(50_000, 3),
        i(300, 2),
        i(300),
    ):
        assert set(pairs[:, 1]) == {0, 1, 2}
        for rows in pairs[:, 0], tokens:
            assert 0 <= rows.min() < 5000 < 45_000 < rows.max() < 50_000


def test_indices_suit_every_use():
    def both(small, large, at):
        return large.at[at].set(small.at[at].get(indices_are_sorted=True))

    for *_, at in draws(both, f(12), f(1000), i(10)):
        assert (np.diff(at) > 0).all()
        assert 0 <= at[0] < at[-1] < 12


def test_scattered_windows_do_not_overlap():
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    for _, at, _ in draws(lambda *x: lax.scatter(*x, numbers), f(22), i(5, 1), f(5, 4)):
        starts = np.sort(at.ravel())
        assert np.diff(starts).min() >= 4
        assert 0 <= starts[0] < starts[-1] <= 18


def test_a_scatter_that_adds_gets_repeated_indices():
    ((_, at, _),) = draws(lambda x, at, new: x.at[at].add(new), f(30), i(30), f(30), seeds=[0])
    assert 10 < len(set(at)) < 30
    for _, at, _ in draws(lambda x, at, new: x.at[at].add(new), f(5000), i(8), f(8)):
        assert 4 < len(set(at)) < 8


def test_an_order_between_arguments_has_ties():
    for a, b in draws(lambda a, b: a <= b, i(200), i(200)):
        assert 0.05 < np.mean(a == b) < 0.25


def test_integers_fill_their_type_unless_they_could_overflow():
    def function(a, b, c):
        return jnp.maximum(a, 3).astype(np.float32), a < b, jnp.maximum(c, 3) * c

    for a, b, c in draws(function, *[i(200, dtype=np.uint32)] * 3):
        assert min(a.max(), b.max()) > 2**31
        assert c.max() < 2**16


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda n, x: lax.dynamic_slice(x, [n], [2]), {1, 2, 3}),
        (lambda n, x: lax.dynamic_update_slice(x, x[:3], [n + 10]), {-10, -9, -8}),
        (lambda n, x: lax.switch(n, [jnp.sin, jnp.cos, jnp.abs], x), {0, 1, 2}),
        (lambda n, x: jax.nn.one_hot(n, 5) * x, {0, 1, 2, 3, 4}),
        (lambda n, x: jnp.where(jnp.arange(5) < n, x, 0), {1, 2, 3, 4}),
        (lambda n, x: lax.fori_loop(20, n, lambda _, h: h * h, x), {23, 24, 25, 26}),
        (lambda n, x: lax.while_loop(lambda k: k > 0, lambda k: k - 1, n), {3, 4, 5, 6}),
    ],
)
def test_the_seeds_cover_what_a_scalar_may_be(function, expected):
    assert {int(n) for n, _ in draws(function, i(), f(5), seeds=range(40))} == expected


def test_group_sizes_add_up():
    for *_, sizes in draws(lax.ragged_dot, f(100, 4), f(5, 4, 4), i(5)):
        assert sizes.sum() == 100
        assert sizes.min() > 0


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda a, b: a == b, np.float32),
        (lambda a, b: a[:, None] != a, np.int32),
        (lambda a, b: a == 7, np.int64),
    ],
)
def test_an_equality_goes_both_ways(function, dtype):
    for arguments in draws(function, f(200, dtype=dtype), f(200, dtype=dtype)):
        assert 0.15 < np.mean(function(*arguments)) < 0.85


def test_half_of_the_results_of_all_are_true():
    ((mask,),) = draws(lambda mask: mask.all(1), f(200, 50, dtype=bool), seeds=[0])
    assert 70 < mask.all(1).sum() < 130


@pytest.mark.parametrize(
    ("op", "element", "identity"),
    [
        ("add", "complex<f32>", 0),
        ("multiply", "bf16", 1),
        ("maximum", "f32", -np.inf),
        ("maximum", "f8E4M3FN", -448),
        ("minimum", "i64", 2**63 - 1),
        ("and", "ui64", 2**64 - 1),
        ("and", "i4", -1),
        ("and", "i1", True),
        ("xor", "i32", 0),
    ],
)
def test_an_init_value_is_the_identity(op, element, identity):
    x, scalar = f"tensor<6x{element}>", f"tensor<{element}>"
    text = program(
        f"%x: {x}, %init: {scalar}",
        f"%r = stablehlo.reduce(%x init: %init) applies stablehlo.{op} across dimensions = [0]"
        f" : ({x}, {scalar}) -> {scalar}",
    )
    assert_equal(Literal(identity, DTYPES[element]), drawn_arguments(text)[1])


@pytest.mark.parametrize("element", DTYPES)
def test_every_element_type(element):
    dtype, x = DTYPES[element], f"tensor<500x{element}>"
    op = "or" if element == "i1" else "divide"
    text = program(f"%a: {x}, %b: {x}", f"%r = stablehlo.{op} %a, %b : {x}")
    dividend, divisor = drawn_arguments(text)
    assert (dividend.dtype, divisor.shape) == (dtype, (500,))
    assert np.isfinite(dtypes.widen(dividend)).all()
    assert len(np.unique(dtypes.widen(dividend))) > min(dtypes.bit_width(dtype), 5) - (op != "or")
    assert op == "or" or (np.abs(dtypes.widen(divisor)) > 0.1).all()
    if dtypes.is_float(dtype):
        (operand,) = drawn_arguments(program(f"%a: {x}", f"%r = chlo.atanh %a : {x} -> {x}"))
        assert (np.abs(dtypes.widen(operand)) < 1).all()
        assert len(np.unique(dtypes.widen(operand))) >= 3


def test_a_value_that_the_type_lacks_is_not_drawn():
    (matrix,) = draws(
        lambda x: jnp.linalg.cholesky(x.astype(np.float32)), f(8, 8, dtype=jnp.float8_e8m0fnu)
    )[0]
    assert np.isfinite(dtypes.widen(matrix)).all()


def test_a_need_that_the_type_cannot_meet_leaves_the_values_varied():
    ((x,),) = draws(lambda x: jnp.sqrt(x - 1000.0), i(64, dtype=np.int8), seeds=[0])
    assert len(set(x)) > 40


def test_bit_operations_get_every_bit():
    x = "tensor<64xui64>"
    (words,) = drawn_arguments(program(f"%a: {x}", f"%r = stablehlo.popcnt %a : {x}"))
    assert (np.bitwise_or.reduce(words), np.bitwise_and.reduce(words)) == (2**64 - 1, 0)


def test_a_quantized_argument_meets_a_need_in_real_terms():
    x = "tensor<2x400x!quant.uniform<i8<-100:100>:f32:0, {0.5:-20, 0.25:30}>>"
    real = "tensor<2x400xf32>"
    body = f"%0 = stablehlo.uniform_dequantize %a : ({x}) -> {real}\n%r = stablehlo.log %0 : {real}"
    (stored,) = drawn_arguments(program(f"%a: {x}", body))
    assert stored.dtype == np.int8
    assert (stored.min(1).tolist(), stored.max(1).tolist()) == ([-19, 31], [100, 100])


def test_a_quantized_product_stays_in_its_range():
    x, w, y = (f"tensor<32x32x!quant.uniform<i8:f32, {s}>>" for s in ("0.1:5", "0.01", "0.05:-3"))
    body = f"%r = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : ({x}, {w}) -> {y}"
    lhs, rhs = drawn_arguments(program(f"%x: {x}, %w: {w}", body))
    steps = (lhs - 5.0) * 0.1 @ (rhs * 0.01) / 0.05
    assert np.mean(np.abs(steps) > 124) < 0.05
    assert steps.std() > 10


TUPLES = """
func.func @main(%t: tuple<tensor<0xf32>, tuple<tensor<9xf32>, tensor<9xf32>>>,
                %token: !stablehlo.token, %unused: tensor<i32>) -> tensor<9xf32> {
  %0 = stablehlo.get_tuple_element %t[1]
      : (tuple<tensor<0xf32>, tuple<tensor<9xf32>, tensor<9xf32>>>)
      -> tuple<tensor<9xf32>, tensor<9xf32>>
  %1 = stablehlo.get_tuple_element %0[1] : (tuple<tensor<9xf32>, tensor<9xf32>>) -> tensor<9xf32>
  %2 = stablehlo.composite "my.root" %1 {decomposition = @root} : (tensor<9xf32>) -> tensor<9xf32>
  return %2 : tensor<9xf32>
}
func.func private @root(%x: tensor<9xf32>) -> tensor<9xf32> {
  %0 = "stablehlo.map"(%x) ({ ^bb0(%y: tensor<f32>):
    %1 = stablehlo.sqrt %y : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<9xf32>) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}
"""


def test_through_tuples_composites_and_maps():
    empty, plain, positive, unused = drawn_arguments(TUPLES)
    assert plain.min() < 0 < positive.min()
    assert MakeFakeArguments(TUPLES) == [Literal((empty, (plain, positive))), Literal(unused)]


def test_the_seed_decides():
    assert_equal(drawn_arguments(TUPLES, 1), drawn_arguments(TUPLES, seed=1))
    assert MakeFakeArguments(TUPLES, 1) != MakeFakeArguments(TUPLES)
    with pytest.raises(ValueError, match="seed must not be negative"):
        drawn_arguments(TUPLES, -1)


def test_a_dynamic_shape_is_refused():
    with pytest.raises(ValueError, match=r"tensor<\?xf32> is not a tensor with a static shape"):
        drawn_arguments(program("%a: tensor<?xf32>", "%r = stablehlo.abs %a : tensor<?xf32>"))

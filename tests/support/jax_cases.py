"""Small JAX functions that between them use every rule, each with its random arguments."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import checkify
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.xla_metadata import set_xla_metadata


class Draw(NamedTuple):
    rng: np.random.Generator
    dtype: type

    def normal(self, *shape, scale=1.0):
        return (scale * self.rng.normal(size=shape)).astype(self.dtype)

    def between(self, low, high, *shape):
        return self.rng.uniform(low, high, shape or 200).astype(self.dtype)

    def complex(self, *shape):
        parts = self.rng.normal(size=(2, *shape))
        wide = self.dtype == np.float64
        return (parts[0] + 1j * parts[1]).astype(np.complex128 if wide else np.complex64)

    def ints(self, low, high, *shape):
        return self.rng.integers(low, high, shape, np.int32)

    def sizes(self, count, low=1, high=4):
        return tuple(self.rng.integers(low, high, count).tolist())

    def order(self, count):
        return tuple(self.rng.permutation(count).tolist())

    def pairs(self, count, low=0):
        return tuple(self.sizes(2, low, 3) for _ in range(count))

    def edges(self):
        return np.array(
            [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan], self.dtype
        )


CASES = {}


def case(make):
    """Registers make(draw), which returns a function and its arguments."""
    CASES[make.__name__] = make
    return make


def applied(names):
    functions = {name: getattr(lax, name) for name in names.split()}
    return lambda *args: {name: function(*args) for name, function in functions.items()}


def with_gradient(fn):
    def both(*args):
        result, backward = jax.vjp(fn, *args)
        return result, backward(
            jnp.cos(jnp.arange(result.size)).reshape(result.shape).astype(result.dtype)
        )

    return both


_ANY_REAL = """abs asinh atan bessel_i0e bessel_i1e cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
    is_finite logistic neg round sign sin sinh square tan tanh"""


@case
def unary(draw):
    return applied(_ANY_REAL), np.concatenate([draw.normal(100, scale=s) for s in (0.01, 1, 3)])


@case
def unary_on_positives(draw):
    return applied("log log1p sqrt rsqrt lgamma digamma"), draw.between(0.01, 30)


@case
def unary_within_one(draw):
    return applied("acos asin atanh erf_inv log1p lgamma digamma"), draw.between(-0.99, 0.99)


@case
def gammas_and_acosh(draw):
    return lambda x: (lax.acosh(x), lax.lgamma(-x), lax.digamma(-x)), draw.between(1, 9)


@case
def unary_edges(draw):
    names = _ANY_REAL + " log log1p sqrt rsqrt acos asin atanh acosh erf_inv lgamma"
    # At zero, digamma is NaN in JAX 0.10. Later releases give an infinity, as SciPy and we do.
    return lambda x: (applied(names)(x), lax.digamma(x[2:])), draw.edges()


def if_present(names):
    return applied(" ".join(name for name in names.split() if hasattr(lax, name)))


@case
def newer_primitives(draw):
    def fn(x, y):
        fused = "fmuladd fma" if x.dtype.itemsize > 2 else "fmuladd"  # the CPU has no narrow fma
        return (
            if_present("sinpi cospi tanpi atanpi exp2m1 one_minus_square")(x),
            if_present("asinpi acospi log2p1")(y),
            if_present("atan2pi")(x, y),
            if_present(fused)(x, y, x),
            jnp.log2(abs(x)),
            jnp.polyval(y[:5], x),
            jnp.frexp(x),
            traced(x) if callable(traced := jax.jit(jnp.sin).trace(x)) else None,
        )

    return fn, draw.normal(200, scale=2), draw.between(-0.99, 0.99)


_BINARY = "add sub mul div rem max min atan2 eq ne lt le gt ge"


@case
def binary(draw):
    return applied(_BINARY + " nextafter"), draw.normal(9, 8), draw.normal(9, 8)


@case
def binary_edges(draw):
    return applied(_BINARY + " pow"), draw.edges()[:, None], draw.edges()[None]


@case
def scalars_and_selections(draw):
    def fn(x, y, which):
        powers = [x**n for n in (-3, 0, 1, 2, 5)]
        even = lax.round(x * 4, lax.RoundingMethod.TO_NEAREST_EVEN)
        chosen = lax.select_n(which, x, -x, x * y), lax.select(y > 0, x, -x)
        return powers, even, chosen, lax.clamp(-y * y, x, y * y), lax.pow(abs(x), y), x**which

    return fn, draw.normal(40), draw.normal(), draw.ints(0, 3, 40)


@case
def two_argument_special_functions(draw):
    def fn(a, x):
        results = applied("igamma igammac igamma_grad_a")(a, x)
        return (
            results,
            lax.zeta(a + 1, x),
            lax.polygamma(jnp.floor(a / 4), x),
            lax.betainc(a, x, x / 13),
        )

    return fn, draw.between(0.3, 12), draw.between(0.3, 12)


@case
def complex_functions(draw):
    unary = applied("""abs neg conj real imag sign exp expm1 log log1p sqrt rsqrt square sin cos tan
        tanh logistic sinh cosh asin acos atan asinh acosh atanh""")

    def fn(z, w):
        sums = z.sum(0), z.prod(1), z.cumsum(1), z @ w.T, jnp.sort(z)
        return unary(z), applied("add sub mul div pow eq")(z, w), sums, lax.complex(z.imag, w.real)

    return fn, draw.complex(6, 7), draw.complex(6, 7)


@case
def fourier_transforms(draw):
    def fn(z):
        return (
            jnp.fft.fft(z),
            jnp.fft.ifft2(z),
            jnp.fft.rfft(z.real),
            jnp.fft.irfft(jnp.fft.rfft(z.imag)),
        )

    return fn, draw.complex(6, 20)


@case
def conversions(draw):
    types = bool, jnp.int4, np.int8, np.uint8, np.int32, np.uint32, np.float32, np.complex64

    def fn(x, n):
        narrow = (
            x.astype(jnp.float8_e4m3fn),
            lax.reduce_precision(x, 4, 3),
            lax.reduce_precision(x, 8, 2),
        )
        bits = lax.bitcast_convert_type(x, np.uint8)
        return [(x.astype(t), n.astype(t)) for t in types], narrow, bits, bits.view(x.dtype)

    return (
        fn,
        np.concatenate([draw.normal(40, scale=100), draw.edges()[:-1]]),
        draw.ints(-999, 999, 40),
    )


@case
def integers(draw):
    binary = applied("""add sub mul div rem max min lt bitwise_and bitwise_or bitwise_xor mulhi
        shift_left shift_right_logical shift_right_arithmetic""")
    unary = applied("neg sign bitwise_not clz population_count")
    folds = applied("reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or reduce_xor")

    def each(x):
        pairs = jnp.broadcast_arrays(x[:, None], x)
        return (
            binary(*pairs),
            unary(x),
            folds(x, (0,)),
            abs(x),
            x**3,
            x @ x,
            lax.cumsum(x),
            x.sort(),
        )

    def values(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        chosen = np.array([low, high, 0, 1, 5, high.bit_length()], dtype)
        return np.concatenate([chosen, ~chosen[2:3], draw.rng.integers(low, high, 5, dtype)])

    types = {np.float64: (np.int64, np.uint64), np.float32: (np.int32, np.uint8)}
    return lambda *xs: list(map(each, xs)), *map(
        values, types.get(draw.dtype, (np.int8, np.uint32))
    )


@case
def booleans(draw):
    def fn(p, q):
        return p & q, p | q, p ^ q, ~p, p < q, p.all(0), p.any(1), p.sum(), p @ q.T, lax.max(p, q)

    return fn, draw.ints(0, 2, 4, 3) > 0, draw.ints(0, 2, 4, 3) > 0


@case
def shapes(draw):
    order, config = draw.order(3), [(*pair, draw.sizes(1, 0, 3)[0]) for pair in draw.pairs(3, -1)]

    def fn(x, start):
        x = x * 3  # so that there are members to move
        return (
            lax.transpose(x, order),
            lax.reshape(x, (5, 12), order),
            lax.rev(x, order[:2]),
            lax.pad(x, x[0, 0, 0], config),
            lax.slice(x, (1, 0, 1), (3, 4, 5), (1, 3, 2)),
            lax.broadcast_in_dim(x[:, :1], (3, 2, 6, 5), (0, 2, 3)),
            jnp.concatenate([x, jnp.ones_like(x)], order[0]),
            jnp.stack([x, -x], order[1]),
            jnp.unstack(x, axis=order[2]),
            jnp.split(x, [1, 3], 2),
            jnp.tile(x, (2, 1, 2)),
            jnp.diagonal(x[0, :, :4]),
            lax.dynamic_slice(x, start, (2, 2, 3)),
            lax.dynamic_update_slice(x, -x[:2, :3, :1], start),
            lax.broadcasted_iota(x.dtype, (3, 4), 1),
            (x[:0].sum(0), x[:, :0] * 2, jnp.empty(0), lax.empty((0,), x.dtype)),
        )

    return fn, draw.normal(3, 4, 5), draw.ints(-2, 7, 3)


@case
def annotations(draw):
    def fn(x):
        jax.debug.callback(lambda: None)
        jax.debug.print("")
        lax.dce_sink(x)
        mesh = jax.sharding.Mesh(jax.devices()[:1], "i")
        x = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P()))
        x = jax.device_put(checkpoint_name(jnp.copy(lax.stop_gradient(x)), "x"))
        explicit = jax.make_mesh((1,), ("i",), (jax.sharding.AxisType.Explicit,))
        return lax.optimization_barrier(
            jax.sharding.reshard(x, jax.NamedSharding(explicit, jax.P("i")))
        )

    return fn, draw.normal(3)


@case
def dot(draw):
    batch, summed, left, right = (draw.sizes(draw.sizes(1, 0, 3)[0], 1, 6) for _ in range(4))
    lhs, rhs = draw.normal(*batch, *summed, *left), draw.normal(*batch, *summed, *right)
    orders = draw.order(lhs.ndim), draw.order(rhs.ndim)
    places = [np.argsort(order).tolist() for order in orders]
    numbers = (
        tuple(each[len(batch) : len(batch + summed)] for each in places),
        tuple(each[: len(batch)] for each in places),
    )
    fn = with_gradient(partial(lax.dot_general, dimension_numbers=numbers))
    return fn, lhs.transpose(orders[0]), rhs.transpose(orders[1])


@case
def dot_types(draw):
    def fn(a, n):
        wide = jnp.promote_types(a.dtype, np.float32)
        small = n.astype(np.int8)
        return lax.dot(a, a, preferred_element_type=wide), lax.dot(
            small, small, preferred_element_type=np.int32
        )

    return fn, draw.normal(9, 9), draw.ints(-128, 128, 9, 9)


@case
def convolution(draw):
    rank = draw.sizes(1)[0]
    features, batches = [(1, 1), (2, 1), (1, 2)][draw.sizes(1, 0, 3)[0]]
    orders = [draw.order(rank + 2) for _ in range(3)]
    lhs = draw.normal(2 * batches, 3 * features, *draw.sizes(rank, 5, 8))
    rhs = draw.normal(4, 3, *draw.sizes(rank, 1, 3))
    fn = partial(
        lax.conv_general_dilated,
        window_strides=draw.sizes(rank, 1, 3),
        padding=draw.pairs(rank, -1),
        lhs_dilation=draw.sizes(rank, 1, 3),
        rhs_dilation=draw.sizes(rank, 1, 3),
        dimension_numbers=lax.ConvDimensionNumbers(*orders),
        feature_group_count=features,
        batch_group_count=batches,
    )
    return (
        with_gradient(fn),
        lhs.transpose(np.argsort(orders[0])),
        rhs.transpose(np.argsort(orders[1])),
    )


@case
def reductions(draw):
    axes = draw.order(3)[: draw.sizes(1)[0]]

    def fn(x):
        results = applied("reduce_sum reduce_max reduce_min")(x, axes)
        indices = applied("argmax argmin")(x, axes[0], np.int32)
        return results, indices, lax.reduce_prod(1 + x / 8, axes), jax.grad(jnp.max)(x)

    return fn, draw.normal(3, 4, 9)


@case
def cumulative(draw):
    axis, reverse = draw.sizes(2, 0, 2)
    each = applied("cumsum cummax cummin cumlogsumexp")

    def fn(x):
        product = lax.cumprod(1 + x / 8, axis, bool(reverse))
        return each(x, axis, bool(reverse)), product, with_gradient(jnp.cumsum)(x)

    return fn, draw.normal(5, 40)


@case
def windows(draw):
    options = draw.sizes(2), draw.sizes(2), draw.pairs(2), draw.sizes(2, 1, 3), draw.sizes(2, 1, 3)

    def fn(x):
        pools = [
            partial(lax.reduce_window, init_value=np.array(init, x.dtype), computation=op)
            for init, op in ((0, lax.add), (-np.inf, lax.max), (np.inf, lax.min))
        ]
        names = "window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation"
        dilated = [partial(pool, **dict(zip(names, options, strict=True))) for pool in pools]
        plain = [
            partial(pool, **dict(zip(names, (*options[:2], "SAME"), strict=False)))
            for pool in pools
        ]
        backward = [with_gradient(pool)(x) for pool in (dilated[0], *plain[1:])]
        return [pool(x) for pool in dilated], backward, jax.jvp(plain[1], (x,), (x[::-1],))

    return fn, draw.normal(7, 8)


@case
def custom_reductions(draw):
    def larger(a, b):
        return tuple(jnp.where(a[0] >= b[0], x, y) for x, y in zip(a, b, strict=True))

    def fn(x):
        places, inits = jnp.arange(x.size).reshape(x.shape), (np.array(-np.inf, x.dtype), 0)
        return (
            lax.reduce(x, np.array(0, x.dtype), lambda a, b: a + b, (1,)),
            lax.reduce((x, places), inits, larger, (1, 0))[0],
            lax.reduce_window((x, places), inits, larger, (2, 3), (1, 2), "SAME"),
        )

    return fn, draw.normal(3, 70)


@case
def gathers(draw):
    numbers = lax.GatherDimensionNumbers((0, 3), (1,), (2, 1))

    def fn(x, i, starts):
        x = x * 3
        general = [lax.gather(x, starts, numbers, (2, 1, 3), mode=m) for m in ("clip", "fill")]
        batched = jax.vmap(lambda a, j: a[j, 1:])(x, i), jnp.take_along_axis(x, i[:, None], 1)
        return general, batched, x[:, i, ::2], x.at[i].get(mode="fill", fill_value=7), x[i[0, 0]]

    return fn, draw.normal(4, 5, 5), draw.ints(-6, 7, 4, 5), draw.ints(-1, 6, 3, 2, 2)


@case
def scatters(draw):
    def fn(x, i, updates, distinct):
        combined = [
            getattr(x.at[:, i], name)(updates, mode=mode)
            for name, mode in zip(
                ("add", "subtract", "multiply", "min", "max"), ("drop", "clip") * 3, strict=False
            )
        ]
        batched = jax.vmap(lambda a, j: a.at[j].add(1.5))(x, i[:4])
        return (
            combined,
            batched,
            x.at[:, distinct].set(updates[:, :3]),
            with_gradient(lambda a: a[i])(x),
        )

    arguments = draw.normal(4, 5, 2), draw.ints(-7, 8, 9), draw.normal(4, 9, 2)
    return fn, *arguments, np.array(draw.order(7)[:3], np.int32)


@case
def orderings(draw):
    def fn(x, keys, edges):
        found = (
            jnp.searchsorted(jnp.sort(x[0]), x[1]),
            jnp.searchsorted(jnp.sort(x[0]), x[0], "right"),
        )
        ranked = lax.sort((keys, x, -x), 0, num_keys=2), lax.top_k(x, 3), lax.top_k(keys, 2, axis=0)
        same = jax.extend.core.primitives.eq_to_p.bind(edges, edges[::-1])
        return found, ranked, same, jnp.argsort(edges), lax.top_k(edges, 9), jnp.argmax(edges)

    return fn, draw.normal(6, 9), draw.ints(0, 3, 6, 9), draw.edges()


@case
def control_flow(draw):
    reverse = bool(draw.sizes(1, 0, 2)[0])

    def fn(x, index):
        def scanned(x):
            return lax.scan(lambda c, row: (jnp.tanh(c) + row, c * x[0]), x[1], x, reverse=reverse)[
                1
            ]

        def doubled(a):
            return lax.while_loop(lambda s: abs(s[0]) < 9, lambda s: (s[0] * 2, s[1] + 1), (a, 0))

        return (
            with_gradient(scanned)(x),
            with_gradient(jax.checkpoint(scanned, policy=jax.checkpoint_policies.dots_saveable))(x),
            jax.vmap(doubled)(x[0]),
            lax.fori_loop(0, index, lambda i, a: a + x[i], x[0]),
            with_gradient(partial(lax.switch, index - 1, [jnp.sin, jnp.cos, jnp.exp]))(x),
            lax.scan(lambda c, row: (c, row), x[0], x[:0]),
        )

    return fn, draw.normal(5, 4), draw.ints(0, 5)


@case
def calls(draw):
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))
    batched = jax.custom_batching.sequential_vmap(jnp.sin)

    def fn(x):
        inner = jax.checkpoint(lambda x: jax.nn.relu(clipped(x)) * jax.jit(jnp.sin)(x))
        return inner(x), with_gradient(inner)(x), lax.composite(jnp.cos, "my.cos")(x), batched(x)

    return fn, draw.normal(12)


@case
def neural_network_functions(draw):
    names = """celu elu gelu glu hard_silu hard_tanh leaky_relu log_sigmoid log_softmax logsumexp
        mish relu6 selu sigmoid silu soft_sign softmax softplus squareplus standardize"""
    functions = {name: with_gradient(getattr(jax.nn, name)) for name in names.split()}
    return lambda x: {name: fn(x) for name, fn in functions.items()}, draw.normal(4, 16)


@case
def random_keys(draw):
    def fn(seed, words):
        key = jax.random.fold_in(jax.random.clone(jax.random.key(seed)), 3)
        keys = jax.random.split(jax.random.wrap_key_data(words))
        with jax.threefry_partitionable(True):  # the generator's own steps, with no typed key
            direct = jax.extend.random.threefry_prng_impl.random_bits(words, 32, (2, 3))
        return jax.random.bits(key, (5,), np.uint16), jax.random.key_data(keys), direct

    return fn, draw.ints(0, 99), draw.ints(0, 99, 2).astype(np.uint32)


@case
def ragged_dot(draw):
    return lax.ragged_dot, draw.normal(9, 5), draw.normal(3, 5, 4), draw.ints(0, 4, 3)


@case
def factorizations(draw):
    def fn(a):
        a = a.astype(jnp.promote_types(a.dtype, np.float32))  # LAPACK has no narrower type
        packed, taus = jnp.linalg.qr(a, "raw")
        return (
            (jnp.linalg.cholesky(a @ a.T + np.eye(4)), jnp.linalg.inv(a), jnp.linalg.qr(a)),
            lax.linalg.householder_product(packed.T, taus),
            lax.linalg.lu_pivots_to_permutation(lax.linalg.lu(a)[1], 4),
        )

    return fn, draw.normal(4, 4)


@case
def triangular_solve(draw):
    matrix = draw.normal(6, 6) + 4 * np.eye(6, dtype=draw.dtype)
    return lax.linalg.triangular_solve, matrix, draw.normal(3, 6)


@case
def linear_call(draw):
    def fn(scale, x):
        return jax.custom_derivatives.linear_call(jnp.multiply, jnp.multiply, scale, x)

    return fn, draw.normal(4), draw.normal(4)


@case
def compiler_hints(draw):
    def fn(x):
        checkify.debug_check(x.sum() > 0, "a negative sum")
        return set_xla_metadata(-with_layout_constraint(x, Layout((0, 1))), group="first")

    return fn, draw.normal(3, 4)

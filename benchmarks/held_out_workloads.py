"""Ten held-out workloads for kernel checkers. The kernels and bugs are model-labelled.

`cases(seed)` yields (name, dtype name, reference, args, correct kernels, buggy kernels). A name
ends in "/narrow" (the reference works in the inputs' type) or "/upcast" (it works in float32 and
rounds once). A bug whose name starts with "~" is one of precision, and is planted only under an
upcast reference.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

DTYPES = {"float32": jnp.float32, "bfloat16": jnp.bfloat16, "float16": jnp.float16}
LOG2_E = math.log2(math.e)


def cast_floats(tree, dtype):
    def cast(x):
        return x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x

    return jax.tree.map(cast, tree)


def nearest(x, dtype):
    """Rounds float32 values to those of `dtype`, in a way that XLA cannot elide."""
    if dtype == jnp.float32:
        return x
    info = jnp.finfo(dtype)
    rounded = lax.reduce_precision(x, info.nexp, info.nmant)
    if dtype == jnp.bfloat16:
        return rounded
    step = float(info.smallest_subnormal)  # reduce_precision flushes subnormals, hardware does not
    return jnp.where(abs(x) < float(info.tiny), jnp.rint(x / step) * step, rounded)


def toward_zero(x, dtype):
    """Rounds float32 values to those of a 16-bit `dtype` as a truncating cast does."""
    rounded = nearest(x, dtype)
    bits = lax.bitcast_convert_type(rounded.astype(dtype), jnp.uint16)
    bits -= (abs(rounded) > abs(x)).astype(jnp.uint16)
    return lax.bitcast_convert_type(bits, dtype).astype(jnp.float32)


def accumulate(terms, axis, dtype=jnp.float32):
    """Adds the terms along `axis` one by one, in an accumulator of type `dtype`."""
    terms = jnp.moveaxis(terms, axis, 0)

    def add(i, total):
        return nearest(total + terms[i], dtype)

    return lax.fori_loop(0, len(terms), add, jnp.zeros_like(terms[0]))


class Workload:
    """A subclass defines `inputs(rng)`, `reference(*args)` and `kernel(variant, dtype, *args)`.

    The kernel is handed float32 copies of the inputs, and its results are cast back to `dtype`.
    """

    name: str
    correct: tuple[str, ...]
    buggy: tuple[str, ...]
    left_out: tuple[tuple[str, str], ...] = ()  # (variant, dtype name) where it is no clear bug


class GroupNormSilu(Workload):
    """A diffusion U-Net's group norm and SiLU: NCHW, eight groups of four channels."""

    name = "group_norm_silu"
    correct = ("two_pass", "folded_affine", "cast_before_silu")
    buggy = ("unbiased_variance", "eps_after_sqrt", "default_eps", "~narrow_sums", "~truncate")
    left_out = (("eps_after_sqrt", "bfloat16"),)

    @staticmethod
    def inputs(rng):
        spread = np.repeat(np.geomspace(0.02, 2.0, 8), 4)[:, None, None]
        x = spread * (rng.normal(size=(4, 32, 8, 8)) + rng.normal(0.3, 0.3, (32, 1, 1)))
        return x, rng.normal(1.0, 0.2, 32), rng.normal(0.0, 0.2, 32)

    @staticmethod
    def reference(x, gamma, beta):
        groups = x.reshape(x.shape[0], 8, -1)
        centred = groups - jnp.mean(groups, axis=2, keepdims=True)
        normed = centred * (jnp.mean(centred**2, axis=2, keepdims=True) + 1e-6) ** -0.5
        return jax.nn.silu(normed.reshape(x.shape) * gamma[:, None, None] + beta[:, None, None])

    @staticmethod
    def kernel(variant, dtype, x, gamma, beta):
        groups, count = x.reshape(4, 8, 4, 64), 256

        def total(terms):
            per_channel = accumulate(terms, 3, dtype if variant == "~narrow_sums" else jnp.float32)
            return per_channel.sum(2)[..., None, None]

        mean = total(groups) / count
        if variant == "folded_affine":
            variance = total(groups * groups) / count - mean * mean
        else:
            variance = total((groups - mean) ** 2) / (count - (variant == "unbiased_variance"))
        if variant == "eps_after_sqrt":
            rstd = 1 / (jnp.sqrt(variance) + 1e-6)
        else:
            rstd = lax.rsqrt(variance + (1e-5 if variant == "default_eps" else 1e-6))
        gain, shift = rstd * gamma.reshape(8, 4, 1), beta.reshape(8, 4, 1)
        if variant == "folded_affine":
            y = groups * gain + (shift - mean * gain)
        else:
            y = (groups - mean) * gain + shift
        if variant == "cast_before_silu":
            y = nearest(y, dtype)
        return (y / (1 + jnp.exp(-y))).reshape(x.shape)


class SinkAttention(Workload):
    """Causal attention with RMS-normed queries and keys, and a learned sink logit per head."""

    name = "qk_norm_sink_attention"
    correct = ("sink_starts_the_sum", "sink_by_lse", "narrow_operands")
    buggy = (
        "sink_dropped",
        "sink_scaled",
        "sink_in_every_block",
        "sink_not_in_base_2",
        "query_gain_on_keys",
    )

    @staticmethod
    def inputs(rng):
        q, k, v = rng.normal(size=(3, 4, 64, 32))
        return 2 * q, 0.5 * k, v, *rng.normal(1.0, 0.1, (2, 32)), rng.uniform(0.5, 2.5, 4)

    @staticmethod
    def reference(q, k, v, q_gain, k_gain, sinks):
        def norm(x, gain):
            return gain * (x / jnp.sqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6))

        heads, length, width = q.shape
        logits = jnp.einsum("hqd,hkd->hqk", norm(q, q_gain), norm(k, k_gain)) * width**-0.5
        logits += jnp.triu(jnp.full((length, length), -jnp.inf, logits.dtype), 1)
        column = jnp.broadcast_to(sinks[:, None, None], (heads, length, 1))
        weights = jax.nn.softmax(jnp.concatenate([logits, column], axis=-1))
        return jnp.einsum("hqk,hkd->hqd", weights[..., :-1], v)

    @staticmethod
    def kernel(variant, dtype, q, k, v, q_gain, k_gain, sinks):
        def operand(x):
            return nearest(x, dtype) if variant == "narrow_operands" else x

        def norm(x, gain):
            return operand(x * lax.rsqrt((x * x).sum(-1, keepdims=True) / 32 + 1e-6) * gain)

        q, k = norm(q, q_gain), norm(k, q_gain if variant == "query_gain_on_keys" else k_gain)
        scale = LOG2_E / math.sqrt(32)
        sink_factor = {"sink_scaled": scale, "sink_not_in_base_2": 1.0}.get(variant, LOG2_E)
        sink = sinks[:, None, None] * sink_factor
        if variant in ("sink_dropped", "sink_by_lse"):
            peak, mass = -jnp.inf, 0.0
        else:
            peak, mass = sink, 1.0
        out, position = 0.0, np.arange(64)[:, None]
        for start in range(0, 64, 16):
            block = slice(start, start + 16)
            scores = q @ k[:, block].mT * scale
            scores = jnp.where(position >= position[block].T, scores, -jnp.inf)
            previous, peak = peak, jnp.maximum(peak, scores.max(-1, keepdims=True))
            p, shrink = jnp.exp2(scores - peak), jnp.exp2(previous - peak)
            mass = mass * shrink + p.sum(-1, keepdims=True)
            out = out * shrink + operand(p) @ v[:, block]
            if variant == "sink_in_every_block" and start:
                mass += jnp.exp2(sink - peak) * (position >= start)
        if variant == "sink_by_lse":
            return out / mass / (1 + jnp.exp2(sink - peak - jnp.log2(mass)))
        return out / mass


class DecodeAttention(Workload):
    """One query per sequence against a multi-query cache, split four ways along the keys."""

    name = "decode_attention"
    correct = ("split_kv", "token_by_token", "narrow_weights", "narrow_partials")
    buggy = (
        "newest_token_missed",
        "length_rounded_to_page",
        "splits_merged_by_max",
        "~narrow_accumulator",
        "~narrow_split_lse",
    )

    @staticmethod
    def inputs(rng):
        lengths = rng.integers(70, 256, 6)
        return rng.normal(size=(6, 8, 64)), *rng.normal(size=(2, 6, 256, 64)), lengths

    @staticmethod
    def reference(q, keys, values, lengths):
        def one_sequence(q, keys, values, length):
            logits = jnp.dot(q / math.sqrt(q.shape[-1]), keys.T)
            logits = jnp.where(jnp.arange(len(keys)) < length, logits, jnp.finfo(q.dtype).min)
            weights = jnp.exp(logits - logits.max(axis=1, keepdims=True))
            return jnp.dot(weights / weights.sum(axis=1, keepdims=True), values)

        return jax.vmap(one_sequence)(q, keys, values, lengths)

    @staticmethod
    def kernel(variant, dtype, q, keys, values, lengths):
        if variant == "newest_token_missed":
            lengths = lengths - 1
        if variant == "length_rounded_to_page":
            lengths = (lengths + 15) // 16 * 16
        splits = 1 if variant in ("token_by_token", "~narrow_accumulator") else 4
        live = (jnp.arange(256) < lengths[:, None]).reshape(6, splits, 1, -1)
        keys, values = keys.reshape(6, splits, -1, 64), values.reshape(6, splits, -1, 64)
        scores = jnp.where(live, q[:, None] @ keys.mT * 0.125, -1e30)
        peak = scores.max(-1, keepdims=True)
        p = jnp.exp(scores - peak)  # an empty split gets no weight when the splits are merged
        mass = p.sum(-1, keepdims=True)
        if splits == 1:
            held_in = dtype if variant == "~narrow_accumulator" else jnp.float32
            partial = accumulate(p[..., None] * values[:, :, None], 3, held_in) / mass
        elif variant == "narrow_weights":
            partial = nearest(p, dtype) @ values / mass
        elif variant == "narrow_partials":
            partial = nearest(nearest(p / mass, dtype) @ values, dtype)
        else:
            partial = p @ values / mass
        lse = peak if variant == "splits_merged_by_max" else peak + jnp.log(mass)
        if variant == "~narrow_split_lse":
            lse = nearest(lse, dtype)
        share = jnp.exp(lse - lse.max(1, keepdims=True))
        return (share * partial).sum(1) / share.sum(1)


class Geglu(Workload):
    """The fused activation of a GeGLU block: tanh GELU of one half, times the other half."""

    name = "geglu"
    correct = ("tanh", "exp2_sigmoid", "cast_before_product")
    buggy = ("halves_swapped", "quick_gelu", "cubic_not_scaled", "root_is_0.8", "~truncate")
    left_out = (("root_is_0.8", "bfloat16"),)

    @staticmethod
    def inputs(rng):
        return (rng.normal(0.0, 1.4, (24, 1024)),)

    @staticmethod
    def reference(x):
        gate, linear = jnp.split(x, 2, axis=-1)
        inner = math.sqrt(2 / math.pi) * (gate + 0.044715 * jnp.power(gate, 3))
        return 0.5 * gate * (1.0 + jnp.tanh(inner)) * linear

    @staticmethod
    def kernel(variant, dtype, x):
        gate, linear = x[:, :512], x[:, 512:]
        if variant == "halves_swapped":
            gate, linear = linear, gate
        root = 0.8 if variant == "root_is_0.8" else math.sqrt(2 / math.pi)
        cubic = 0.044715 * (1.0 if variant == "cubic_not_scaled" else root)
        inner = gate * (root + cubic * gate * gate)
        if variant == "exp2_sigmoid":
            active = gate / (1 + jnp.exp2(-2 * LOG2_E * inner))
        elif variant == "quick_gelu":
            active = gate / (1 + jnp.exp(-1.702 * gate))
        else:
            active = gate * (0.5 + 0.5 * jnp.tanh(inner))
        return (nearest(active, dtype) if variant == "cast_before_product" else active) * linear


class CausalConv1d(Workload):
    """Mamba's depthwise causal convolution of width four, with a bias and SiLU."""

    name = "causal_conv1d"
    correct = ("bias_first", "bias_last", "cast_before_silu")
    buggy = ("taps_reversed", "centred_padding", "halo_too_short", "bias_after_silu", "~narrow_sum")

    @staticmethod
    def inputs(rng):
        weight, bias = rng.uniform(-0.5, 0.5, (48, 4)), rng.uniform(-0.5, 0.5, 48)
        return rng.normal(size=(2, 48, 96)), weight, bias

    @staticmethod
    def reference(x, weight, bias):
        y = lax.conv_general_dilated(
            x, weight[:, None, :], (1,), [(3, 0)], feature_group_count=x.shape[1]
        )
        y = y + bias[:, None]
        return y * jax.nn.sigmoid(y)

    @staticmethod
    def kernel(variant, dtype, x, weight, bias):
        if variant == "taps_reversed":
            weight = weight[:, ::-1]
        padded = jnp.pad(x, [(0, 0), (0, 0), (2, 1) if variant == "centred_padding" else (3, 0)])
        terms = [padded[..., tap : tap + 96] * weight[:, tap, None] for tap in range(4)]
        if variant == "halo_too_short":  # each tile of eight sees only two earlier steps
            terms[0] *= np.arange(96) % 8 > 0
        bias = jnp.broadcast_to(bias[:, None], x.shape)
        if variant != "bias_after_silu":
            terms.insert(4 if variant == "bias_last" else 0, bias)
        y = accumulate(jnp.stack(terms), 0, dtype if variant == "~narrow_sum" else jnp.float32)
        if variant == "cast_before_silu":
            y = nearest(y, dtype)
        y = y / (1 + jnp.exp(-y))
        return y + bias if variant == "bias_after_silu" else y


class LoraLinear(Workload):
    """A linear layer with a low-rank adapter: rank 16, alpha 32."""

    name = "lora_linear"
    correct = ("fused", "narrow_shrink", "added_in_place", "merged_weight")
    buggy = ("scale_dropped", "bias_scaled", "last_rank_missed", "~narrow_split_k", "~truncate")

    @staticmethod
    def inputs(rng):
        x, weight = rng.normal(size=(40, 512)), rng.normal(0.0, 0.04, (128, 512))
        down, up = rng.uniform(-0.044, 0.044, (16, 512)), rng.normal(0.0, 0.02, (128, 16))
        return x, weight, rng.normal(0.0, 0.05, 128), down, up

    @staticmethod
    def reference(x, weight, bias, down, up):
        return x @ weight.T + bias + (x @ down.T @ up.T) * (32 / down.shape[0])

    @staticmethod
    def kernel(variant, dtype, x, weight, bias, down, up):
        scale = 1.0 if variant == "scale_dropped" else 2.0
        if variant == "merged_weight":
            return x @ nearest(weight + scale * up @ down, dtype).T + bias
        if variant == "last_rank_missed":
            down, up = down[:-1], up[:, :-1]
        tiles = jnp.einsum("mtk,ntk->tmn", x.reshape(40, 16, 32), weight.reshape(128, 16, 32))
        base = accumulate(tiles, 0, dtype if variant == "~narrow_split_k" else jnp.float32)
        base += bias * (scale if variant == "bias_scaled" else 1.0)
        shrunk = scale * (x @ down.T)
        if variant in ("narrow_shrink", "added_in_place"):
            shrunk = nearest(shrunk, dtype)
        if variant == "added_in_place":
            base = nearest(base, dtype)
        return base + shrunk @ up.T


class EmbeddingBag(Workload):
    """The mean of each bag's rows of a table. Index 0 is padding."""

    name = "embedding_bag"
    correct = ("sum_then_divide", "scale_each_row", "cast_before_divide")
    buggy = ("padding_counted", "padding_row_added", "tail_missed", "~narrow_sum", "~truncate")

    @staticmethod
    def inputs(rng):
        ids = rng.integers(1, 600, (64, 48))
        ids[np.arange(48) >= rng.integers(20, 49, (64, 1))] = 0
        return rng.normal(0.02, 0.1, (600, 64)), ids

    @staticmethod
    def reference(table, ids):
        rows = jnp.take(table, ids, axis=0)
        return jnp.mean(rows, axis=1, where=(ids != 0)[..., None])

    @staticmethod
    def kernel(variant, dtype, table, ids):
        real = (ids > 0)[..., None]
        count = real.sum(1)
        if variant == "tail_missed":  # a loop unrolled by four that has no remainder loop
            real &= np.arange(48)[:, None] < count[:, None] // 4 * 4
        rows = jnp.asarray(table)[ids]
        if variant != "padding_row_added":
            rows = jnp.where(real, rows, 0.0)
        if variant == "scale_each_row":
            return accumulate(rows * (1 / count[:, None]), 1)
        total = accumulate(rows, 1, dtype if variant == "~narrow_sum" else jnp.float32)
        if variant == "cast_before_divide":
            total = nearest(total, dtype)
        return total / (48 if variant == "padding_counted" else count)


class DistillationLoss(Workload):
    """KL(teacher || student) for each row, at temperature 2 and scaled by its square."""

    name = "distillation_loss"
    correct = ("log_probabilities", "from_logits", "base_2_lanes")
    buggy = ("reverse_kl", "last_class_missed", "eps_in_log", "~narrow_log_probs", "~narrow_sum")
    left_out = (("eps_in_log", "bfloat16"),)

    @staticmethod
    def inputs(rng):
        teacher = rng.normal(0.0, 3.5, (2048, 100))
        return 0.8 * teacher + rng.normal(0.0, 1.5, teacher.shape), teacher

    @staticmethod
    def reference(student, teacher, temperature=2.0):
        log_q = jax.nn.log_softmax(student / temperature, axis=-1)
        log_p = jax.nn.log_softmax(teacher / temperature, axis=-1)
        return temperature**2 * jnp.sum(jnp.exp(log_p) * (log_p - log_q), axis=-1)

    @staticmethod
    def kernel(variant, dtype, student, teacher):
        logits = 0.5 * jnp.stack([teacher, student])
        if variant == "reverse_kl":
            logits = logits[::-1]
        if variant == "last_class_missed":
            logits = logits[..., :-1]
        logits -= logits.max(-1, keepdims=True)
        if variant == "base_2_lanes":
            logits *= LOG2_E
            log_p, log_q = logits - jnp.log2(jnp.exp2(logits).sum(-1, keepdims=True))
            lanes = accumulate((jnp.exp2(log_p) * (log_p - log_q)).reshape(-1, 25, 4), 1)
            return 4 / LOG2_E * lanes.sum(-1)
        weights = jnp.exp(logits)
        mass = weights.sum(-1)
        if variant == "from_logits":
            gap = (weights[0] * (logits[0] - logits[1])).sum(-1) / mass[0]
            return 4 * (gap + jnp.log(mass[1] / mass[0]))
        logs = logits - jnp.log(mass)[..., None]
        if variant == "~narrow_log_probs":
            logs = nearest(logs, dtype)
        p = jnp.exp(logs[0])
        if variant == "eps_in_log":
            logs = jnp.log(jnp.exp(logs) + 1e-5)
        held_in = dtype if variant == "~narrow_sum" else jnp.float32
        return 4 * accumulate(p * (logs[0] - logs[1]), 1, held_in)


class Gru(Workload):
    """Twelve steps of a GRU, with the reset gate applied after the recurrent product."""

    name = "gru"
    correct = ("wide_state", "narrow_dot_operand", "narrow_state_and_gates")
    buggy = (
        "reset_before_product",
        "bias_outside_reset",
        "update_gate_flipped",
        "hard_sigmoid",
        "~truncated_state",
    )

    @staticmethod
    def inputs(rng):
        xs, start = rng.normal(size=(12, 8, 64)), rng.uniform(-0.7, 0.7, (8, 64))
        weights, biases = rng.normal(0.0, 0.1, (2, 64, 192)), rng.normal(0.0, 0.1, (2, 192))
        return xs, start, *weights, *biases

    @staticmethod
    def reference(xs, start, w_x, w_h, b_x, b_h):
        def cell(h, x):
            x_r, x_z, x_n = jnp.split(jnp.dot(x, w_x) + b_x, 3, axis=-1)
            h_r, h_z, h_n = jnp.split(jnp.dot(h, w_h) + b_h, 3, axis=-1)
            r, z = jax.nn.sigmoid(x_r + h_r), jax.nn.sigmoid(x_z + h_z)
            h = (1 - z) * jnp.tanh(x_n + r * h_n) + z * h
            return h, h

        return lax.scan(cell, start, xs)[1]

    @staticmethod
    def kernel(variant, dtype, xs, start, w_x, w_h, b_x, b_h):
        def stored(x):
            return nearest(x, dtype) if variant == "narrow_state_and_gates" else x

        def step(h, from_x):
            from_h = stored((nearest(h, dtype) if variant == "narrow_dot_operand" else h) @ w_h)
            gates = (from_x + from_h + b_h)[:, :128]
            if variant == "hard_sigmoid":
                gates = jnp.clip(0.2 * gates + 0.5, 0.0, 1.0)
            else:
                gates = 1 / (1 + jnp.exp(-gates))
            reset, keep = gates[:, :64], gates[:, 64:]
            if variant == "reset_before_product":
                recurrent = (reset * h) @ w_h[:, 128:] + b_h[128:]
            elif variant == "bias_outside_reset":
                recurrent = reset * from_h[:, 128:] + b_h[128:]
            else:
                recurrent = reset * (from_h[:, 128:] + b_h[128:])
            if variant == "update_gate_flipped":
                keep = 1 - keep
            candidate = jnp.tanh(from_x[:, 128:] + recurrent)
            h = candidate + keep * (h - candidate)
            h = toward_zero(h, dtype) if variant == "~truncated_state" else stored(h)
            return h, h

        return lax.scan(step, start, stored(xs @ w_x) + b_x)[1]


class RmsProp(Workload):
    """A step of RMSProp with momentum and L2 weight decay. Returns the weights and both states."""

    name = "rmsprop"
    correct = ("divide", "lerp_and_reciprocal")
    buggy = ("eps_in_sqrt", "decoupled_decay", "stale_average", "~narrow_constants", "~truncate")

    @staticmethod
    def inputs(rng):
        size = np.geomspace(0.02, 0.5, 64)[:, None]
        param, grad, velocity = rng.normal(size=(3, 64, 96))
        return 0.1 * param, size * grad, size**2 * rng.uniform(0.5, 1.5, (64, 96)), 2 * velocity

    @staticmethod
    def reference(param, grad, average, velocity):
        rate, decay, momentum, eps, weight_decay = 1e-2, 0.99, 0.9, 1e-5, 0.05
        grad = grad + weight_decay * param
        average = decay * average + (1 - decay) * grad**2
        velocity = momentum * velocity + grad / (jnp.sqrt(average) + eps)
        return param - rate * velocity, average, velocity

    @staticmethod
    def kernel(variant, dtype, param, grad, average, velocity):
        decay, momentum = 0.99, 0.9
        if variant == "~narrow_constants":
            decay, momentum = nearest(jnp.array([decay, momentum], jnp.float32), dtype)
        if variant == "decoupled_decay":
            param = param * (1 - 1e-2 * 0.05)
        else:
            grad = grad + 0.05 * param
        if variant == "lerp_and_reciprocal":
            updated = average + (1 - decay) * (grad * grad - average)
            direction = grad * lax.reciprocal(jnp.sqrt(updated) + 1e-5)
        else:
            updated = average * decay + grad * grad * (1 - decay)
            used = average if variant == "stale_average" else updated
            root = jnp.sqrt(used + 1e-5) if variant == "eps_in_sqrt" else jnp.sqrt(used) + 1e-5
            direction = grad / root
        velocity = velocity * momentum + direction
        return param - 1e-2 * velocity, updated, velocity


WORKLOADS = (
    GroupNormSilu,
    SinkAttention,
    DecodeAttention,
    Geglu,
    CausalConv1d,
    LoraLinear,
    EmbeddingBag,
    DistillationLoss,
    Gru,
    RmsProp,
)


@functools.cache
def build_kernel(workload, variant, dtype):
    def kernel(*args):
        results = workload.kernel(variant, dtype, *cast_floats(args, jnp.float32))
        if variant == "~truncate":
            results = jax.tree.map(lambda y: toward_zero(y, dtype), results)
        return cast_floats(results, dtype)

    return kernel


@functools.cache
def build_reference(workload, style, dtype):
    def reference(*args):
        args = jax.tree.map(jnp.asarray, args)
        if style == "narrow":
            return workload.reference(*args)
        return cast_floats(workload.reference(*cast_floats(args, jnp.float32)), dtype)

    return reference


def cases(seed=0):
    for index, workload in enumerate(WORKLOADS):
        drawn = workload.inputs(np.random.default_rng([seed, index]))
        for dtype_name, dtype in DTYPES.items():
            args = tuple(x.astype(dtype if x.dtype.kind == "f" else np.int32) for x in drawn)
            for style in ("narrow",) if dtype_name == "float32" else ("narrow", "upcast"):
                correct = {v: build_kernel(workload, v, dtype) for v in workload.correct}
                buggy = {
                    v: build_kernel(workload, v, dtype)
                    for v in workload.buggy
                    if (v, dtype_name) not in workload.left_out
                    and (style == "upcast" or not v.startswith("~"))
                }
                reference = build_reference(workload, style, dtype)
                yield f"{workload.name}/{style}", dtype_name, reference, args, correct, buggy

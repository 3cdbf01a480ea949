"""Ten held-out workloads for kernel checkers. The kernels and bugs are model-labelled.

cases(seed) yields (name, dtype name, reference, args, correct kernels, buggy kernels). A name ends
in "/narrow" (the reference works in the inputs' type) or "/upcast" (it works in float32 and rounds
once). A bug whose name starts with "~" is one of precision, planted only under an upcast reference.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

F32 = jnp.float32
TYPES = {"float32": F32, "bfloat16": jnp.bfloat16, "float16": jnp.float16}
LOG2E = math.log2(math.e)


def widen(x):
    return x.astype(F32) if jnp.issubdtype(x.dtype, jnp.floating) else x


def rounded(x, dtype):
    """The nearest value of dtype, held in float32, in a way that XLA cannot elide."""
    if dtype == F32:
        return x
    info = jnp.finfo(dtype)
    near = lax.reduce_precision(x, info.nexp, info.nmant)
    if dtype == jnp.float16:  # reduce_precision flushes subnormals, and a cast does not
        step = float(info.smallest_subnormal)
        return jnp.where(abs(x) < float(info.tiny), jnp.rint(x / step) * step, near)
    return near


def truncated(x, dtype):
    """Drops the mantissa bits that dtype lacks."""
    lost = 23 - jnp.finfo(dtype).nmant
    return lax.bitcast_convert_type(x.view(jnp.int32) >> lost << lost, F32)


def accumulate(terms, dtype):
    """Sums over the first axis, one term at a time, in a register of dtype."""

    def add(i, total):
        return rounded(total + terms[i], dtype)

    return lax.fori_loop(0, len(terms), add, jnp.zeros(terms.shape[1:], F32))


def row_sum(x, threads, dtype):
    """Each thread keeps a strided running sum, and the threads are combined in float32."""
    strided = x.reshape(*x.shape[:-1], -1, threads)
    return accumulate(jnp.moveaxis(strided, -2, 0), dtype).sum(-1, keepdims=True)


class Workload:
    """`inputs` are cast to the type under test; `kernel` gets them, and answers, in float32."""

    right = ()
    bugs = ()
    only_in = ()  # pairs of a variant and the names of the only types in which it is used


class AdalnModulate(Workload):
    """DiT's layer norm without affine weights, then a scale and a shift for each sample."""

    right = ("two_pass", "moments", "cast_before_modulation")
    bugs = ("unbiased_variance", "eps_1e-5", "tile_straddles_samples", "~narrow_sums", "~truncate")

    def inputs(self, rng):
        size = np.exp(rng.uniform(-3.5, 1, (3, 20, 1)))
        x = size * rng.normal(0.3, 1, (3, 20, 288))
        return x, rng.normal(0, 0.3, (3, 288)), rng.normal(0, 0.3, (3, 288))

    def reference(self, x, shift, scale):
        centred = x - jnp.mean(x, axis=-1, keepdims=True)
        variance = jnp.mean(centred**2, axis=-1, keepdims=True)
        return centred * (variance + 1e-6) ** -0.5 * (1 + scale[:, None]) + shift[:, None]

    def kernel(self, how, dtype, x, shift, scale):
        batch, tokens, width = x.shape
        register = dtype if how == "~narrow_sums" else F32
        mean = row_sum(x, 4, register) / width
        if how == "moments":
            variance = (x * x).mean(-1, keepdims=True) - mean * mean
        else:
            count = width - 1 if how == "unbiased_variance" else width
            variance = row_sum((x - mean) ** 2, 4, register) / count
        y = (x - mean) * lax.rsqrt(variance + (1e-5 if how == "eps_1e-5" else 1e-6))
        if how == "cast_before_modulation":
            y = rounded(y, dtype)
        row = np.arange(batch * tokens).reshape(batch, tokens)
        sample = (row // 16 * 16 if how == "tile_straddles_samples" else row) // tokens
        return y * (1 + scale[sample]) + shift[sample]


class CosineLogits(Workload):
    """CLIP's logits: cosine similarities times a learned temperature."""

    right = ("scale_in_epilogue", "narrow_unit_vectors", "split_k")
    bugs = (
        "eps_1e-4_under_root",
        "norm_misses_tail",
        "exp2_of_log_scale",
        "~narrow_accumulator",
        "~truncate_unit_vectors",
    )
    only_in = (("eps_1e-4_under_root", ("float32", "float16")),)  # lost in bfloat16's rounding

    def inputs(self, rng):
        shared = rng.normal(0, 0.5, 320)
        image = 0.02 * (shared + rng.normal(size=(56, 320)))
        return image, 0.3 * (shared + rng.normal(size=(72, 320))), np.array(2.659)

    def reference(self, image, text, log_scale):
        image = image / jnp.linalg.norm(image, axis=1, keepdims=True)
        text = text / jnp.linalg.norm(text, axis=1, keepdims=True)
        return jnp.exp(log_scale) * jnp.dot(image, text.T)

    def kernel(self, how, dtype, image, text, log_scale):
        def inverse_norm(x):
            squares = jnp.square(x[:, :-4] if how == "norm_misses_tail" else x)
            eps = 1e-4 if how == "eps_1e-4_under_root" else 0
            return lax.rsqrt(squares.sum(1, keepdims=True) + eps)

        scale = jnp.exp2(log_scale) if how == "exp2_of_log_scale" else jnp.exp(log_scale)
        left, right = inverse_norm(image), inverse_norm(text)
        if how in ("narrow_unit_vectors", "~truncate_unit_vectors"):
            cast = rounded if how == "narrow_unit_vectors" else truncated
            return cast(image * left, dtype) @ cast(text * right, dtype).T * scale
        if how in ("split_k", "~narrow_accumulator"):
            tiles = jnp.einsum("itk,jtk->tij", image.reshape(-1, 20, 16), text.reshape(-1, 20, 16))
            dots = accumulate(tiles, F32 if how == "split_k" else dtype)
        else:
            dots = image @ text.T
        return dots * (scale * left) * right.T


class AveragePool(Workload):
    """A 5 x 5 window, stride 2, padding 2, with the padding left out of the count."""

    right = ("divide", "separable_reciprocal")
    bugs = (
        "padding_counted",
        "count_unclipped_at_far_edge",
        "padding_replicates_edge",
        "~narrow_sum",
        "~truncate",
    )

    def inputs(self, rng):
        return (np.maximum(rng.normal(0.4, 1, (2, 21, 21, 24)), 0),)

    def reference(self, x):
        def window_sum(y):
            padding = ((0, 0), (2, 2), (2, 2), (0, 0))
            return lax.reduce_window(y, 0.0, lax.add, (1, 5, 5, 1), (1, 2, 2, 1), padding)

        return window_sum(x) / window_sum(jnp.ones_like(x[:1, :, :, :1]))

    def kernel(self, how, dtype, x):
        size, replicate = x.shape[1], how == "padding_replicates_edge"
        x = jnp.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0)), "edge" if replicate else "constant")
        start = np.arange(0, size, 2) - 2
        stop = start + 5 if how == "count_unclipped_at_far_edge" else np.minimum(start + 5, size)
        span = (stop - np.maximum(start, 0)).astype(np.float32)
        count = 25 if replicate or how == "padding_counted" else np.outer(span, span)[..., None]
        if how == "separable_reciprocal":
            rows = sum(x[:, i : i + size : 2] for i in range(5))
            return sum(rows[:, :, j : j + size : 2] for j in range(5)) * (1 / count)
        taps = jnp.stack([x[:, i : i + size : 2, j : j + size : 2] for i, j in np.ndindex(5, 5)])
        return accumulate(taps, dtype if how == "~narrow_sum" else F32) / count


class SwinAttention(Workload):
    """Attention within 7 x 7 windows, with a learned table of relative-position biases."""

    right = ("normalize_last", "flash_exp2", "narrow_probabilities")
    bugs = (
        "bias_transposed",
        "bias_not_times_log2e",
        "table_stride_off_by_1",
        "padded_keys_unmasked",
        "~truncate",
    )

    def inputs(self, rng):
        return *rng.normal(size=(3, 2, 3, 49, 32)), rng.normal(0, 0.5, (169, 3))

    def relative_index(self, stride=13):
        y, x = np.divmod(np.arange(49), 7)
        return (y[:, None] - y + 6) * stride + x[:, None] - x + 6

    def reference(self, q, k, v, table):
        scores = jnp.einsum("whqd,whkd->whqk", q * 32**-0.5, k)
        scores += jnp.take(table, self.relative_index(), axis=0).transpose(2, 0, 1)
        return jnp.einsum("whqk,whkd->whqd", jax.nn.softmax(scores, axis=-1), v)

    def kernel(self, how, dtype, q, k, v, table):
        index = self.relative_index(12 if how == "table_stride_off_by_1" else 13)
        bias = table.T[:, index.T if how == "bias_transposed" else index]
        bias_unit = 1 if how == "bias_not_times_log2e" else LOG2E
        scores = q @ k.mT * (LOG2E / math.sqrt(32)) + bias * bias_unit
        if how == "flash_exp2":
            peak, total, out = -jnp.inf, 0, 0
            for start in range(0, 49, 16):
                tile = scores[..., start : start + 16]
                old, peak = peak, jnp.maximum(peak, tile.max(-1, keepdims=True))
                p, fade = jnp.exp2(tile - peak), jnp.exp2(old - peak)
                total = fade * total + p.sum(-1, keepdims=True)
                out = fade * out + rounded(p, dtype) @ v[..., start : start + 16, :]
            return out / total
        peak = scores.max(-1, keepdims=True)
        p = jnp.exp2(scores - peak)
        total = p.sum(-1, keepdims=True)
        if how == "padded_keys_unmasked":  # 49 keys in a tile of 64, the others loaded as zeros
            total += 15 * jnp.exp2(-peak)
        if how == "narrow_probabilities":
            return rounded(p / total, dtype) @ v
        return p @ v / total


class RmsNormBackward(Workload):
    """The gradients of an RMS norm's input and weight."""

    right = ("saved_rstd", "partial_dw_per_block", "llama_casts")
    bugs = (
        "projection_dropped",
        "projection_without_weight",
        "eps_forgotten",
        "dw_misses_last_row",
        "~narrow_dw_atomics",
    )

    def inputs(self, rng):
        x = np.exp(rng.uniform(-3, 1, (96, 1))) * rng.normal(size=(96, 192))
        return x, rng.normal(1, 0.2, 192), rng.normal(0, 0.1, (96, 192))

    def reference(self, x, weight, dy):
        def forward(x, weight):
            return weight * (x / jnp.sqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5))

        return jax.vjp(forward, x, weight)[1](dy)

    def kernel(self, how, dtype, x, weight, dy):
        eps = 0 if how == "eps_forgotten" else 1e-5
        rstd = lax.rsqrt((x * x).mean(-1, keepdims=True) + eps)
        unit, g = x * rstd, dy * weight
        if how == "llama_casts":  # Liger's mode that mirrors the casts of the forward pass
            g = rounded(g, dtype)
            dx = rstd * (g - rstd * rstd * (g * x).mean(-1, keepdims=True) * x)
            return dx, (dy * rounded(unit, dtype)).sum(0)
        along = (unit * (dy if how == "projection_without_weight" else g)).mean(-1, keepdims=True)
        dx = rstd * (g if how == "projection_dropped" else g - unit * along)
        terms = dy * unit
        if how == "partial_dw_per_block":
            return dx, accumulate(terms.reshape(12, 8, -1).sum(1), F32)
        if how == "~narrow_dw_atomics":
            return dx, accumulate(terms, dtype)
        return dx, (terms[:-1] if how == "dw_misses_last_row" else terms).sum(0)


class FocalLoss(Workload):
    """RetinaNet's sigmoid focal loss for each element, with alpha 0.25 and gamma 2."""

    right = ("signed_logit", "log_domain", "torchvision")
    bugs = ("alpha_swapped", "gamma_1", "eps_in_log", "~narrow_probability", "~truncate")

    def inputs(self, rng):
        return rng.normal(-1, 2, (128, 80)), (rng.random((128, 80)) < 0.1).astype(float)

    def reference(self, logits, targets):
        p = jax.nn.sigmoid(logits)
        positive = -0.25 * (1 - p) ** 2 * jax.nn.log_sigmoid(logits)
        negative = -0.75 * p**2 * jax.nn.log_sigmoid(-logits)
        return targets * positive + (1 - targets) * negative

    def kernel(self, how, dtype, logits, targets):
        alpha = 0.75 if how == "alpha_swapped" else 0.25
        weight = jnp.where(targets > 0, alpha, 1 - alpha)
        z = jnp.where(targets > 0, logits, -logits)
        entropy = jnp.maximum(-z, 0) + jnp.log1p(jnp.exp(-abs(z)))
        if how == "log_domain":
            return weight * entropy * jnp.exp(-2 * (z + entropy))
        miss = 1 / (1 + jnp.exp(z))
        if how in ("torchvision", "~narrow_probability"):
            p = jax.nn.sigmoid(logits)
            hit = p * targets + (1 - p) * (1 - targets)
            miss = 1 - (hit if how == "torchvision" else rounded(hit, dtype))
        if how == "eps_in_log":
            entropy = -jnp.log(jax.nn.sigmoid(z) + 1e-4)
        return weight * entropy * (miss if how == "gamma_1" else miss * miss)


class TokenLogprobs(Workload):
    """The log-probability of each sampled token at temperature 0.7, as RL trainers take it."""

    right = ("max_then_sum", "vocabulary_shards")
    bugs = (
        "target_not_tempered",
        "reciprocal_is_1.43",
        "vocabulary_tail_missed",
        "padding_loaded_as_zero",
        "~narrow_sum",
    )
    only_in = (("reciprocal_is_1.43", ("float32", "float16")),)  # lost in bfloat16's rounding

    def inputs(self, rng):
        logits = rng.normal(0, 1.2, (8, 256, 264))
        return logits, (logits / 0.7 + rng.gumbel(size=logits.shape)).argmax(-1)

    def reference(self, logits, tokens):
        logits = logits / 0.7
        chosen = jnp.take_along_axis(logits, tokens[..., None], axis=-1).squeeze(-1)
        return chosen - jax.scipy.special.logsumexp(logits, axis=-1)

    def kernel(self, how, dtype, logits, tokens):
        z = logits * (1.43 if how == "reciprocal_is_1.43" else 1 / 0.7)
        source = logits if how == "target_not_tempered" else z
        chosen = jnp.where(tokens[..., None] == jnp.arange(264), source, 0).sum(-1)
        if how == "vocabulary_shards":
            shards = z.reshape(*tokens.shape, 4, -1) * LOG2E
            peaks = shards.max(-1)
            sums, peak = jnp.exp2(shards - peaks[..., None]).sum(-1), peaks.max(-1)
            total = (sums * jnp.exp2(peaks - peak[..., None])).sum(-1)
            return chosen - (peak + jnp.log2(total)) / LOG2E
        if how == "vocabulary_tail_missed":
            z = z[..., :256]
        if how == "padding_loaded_as_zero":
            z = jnp.pad(z, ((0, 0), (0, 0), (0, 24)))
        peak = z.max(-1)
        total = row_sum(jnp.exp(z - peak[..., None]), 2, dtype if how == "~narrow_sum" else F32)
        return chosen - peak - jnp.log(total[..., 0])


class ClippedSgd(Workload):
    """Clipping by the global norm, weight decay, then a step of SGD with Nesterov momentum."""

    right = ("fused", "block_norms", "clipped_in_place")
    bugs = ("plain_momentum", "decay_clipped_too", "dampening", "norm_misses_tail", "~truncate")

    def inputs(self, rng):
        return tuple(rng.normal(0, size, (100, 125)) for size in (0.05, 0.03, 0.02))

    def reference(self, param, grad, velocity):
        grad = grad * jnp.minimum(1.0, 1.0 / (jnp.sqrt(jnp.sum(grad**2)) + 1e-6))
        grad = grad + 5e-3 * param
        velocity = 0.9 * velocity + grad
        return {"param": param - 0.1 * (grad + 0.9 * velocity), "velocity": velocity}

    def kernel(self, how, dtype, param, grad, velocity):
        flat = grad.ravel()[: grad.size // 512 * 512] if how == "norm_misses_tail" else grad.ravel()
        if how == "block_norms":
            norm = jnp.linalg.norm(jnp.linalg.norm(grad, axis=1))
        else:
            norm = jnp.sqrt((flat * flat).sum())
        clip = 1 / jnp.maximum(norm + 1e-6, 1)
        grad = rounded(grad * clip, dtype) if how == "clipped_in_place" else grad * clip
        grad += param * (5e-3 * clip if how == "decay_clipped_too" else 5e-3)
        velocity = velocity * 0.9 + (0.1 * grad if how == "dampening" else grad)
        step = velocity if how == "plain_momentum" else velocity * 0.9 + grad
        return {"param": param - step * 0.1, "velocity": velocity}


class GraphConvolution(Workload):
    """GCN message passing over a list of edges, with self-loops and symmetric normalization."""

    right = ("edge_atomics", "scale_nodes", "dense_narrow_adjacency")
    bugs = (
        "self_loop_dropped",
        "degree_without_self_loop",
        "mean_not_symmetric",
        "last_edges_missed",
        "~narrow_atomics",
    )

    def inputs(self, rng):
        pairs = np.argwhere(np.triu(np.ones((120, 120)), 1))
        a, b = rng.choice(pairs, 1500, replace=False).T
        return rng.normal(0.3, 1, (120, 48)), np.r_[a, b], np.r_[b, a]

    def reference(self, x, senders, receivers):
        nodes = x.shape[0]
        degree = 1 + jax.ops.segment_sum(jnp.ones(len(senders), x.dtype), receivers, nodes)
        messages = x[senders] / jnp.sqrt(degree[senders] * degree[receivers])[:, None]
        return jax.ops.segment_sum(messages, receivers, nodes) + x / degree[:, None]

    def kernel(self, how, dtype, x, senders, receivers):
        degree = jnp.zeros(len(x), F32).at[receivers].add(1)
        root = lax.rsqrt(degree if how == "degree_without_self_loop" else degree + 1)[:, None]
        if how == "scale_nodes":
            scaled = x * root
            return scaled.at[receivers].add(scaled[senders]) * root
        if how == "dense_narrow_adjacency":
            adjacency = jnp.eye(len(x), dtype=F32).at[receivers, senders].add(1)
            return rounded(root * adjacency * root.T, dtype) @ x
        if how == "last_edges_missed":
            whole = len(senders) // 128 * 128
            senders, receivers = senders[:whole], receivers[:whole]
        other = receivers if how == "mean_not_symmetric" else senders
        messages = x[senders] * (root[other] * root[receivers])
        own = jnp.zeros_like(x) if how == "self_loop_dropped" else x * root * root
        if how == "~narrow_atomics":

            def add(edge, out):
                node = receivers[edge]
                return out.at[node].set(rounded(out[node] + messages[edge], dtype))

            return lax.fori_loop(0, len(senders), add, rounded(own, dtype))
        return own.at[receivers].add(messages)


class TimestepEmbedding(Workload):
    """A diffusion model's sinusoids of the timestep, added to an embedding of the class."""

    right = ("exp2", "frequency_table", "cast_before_add")
    bugs = ("half_minus_1", "sine_first", "timestep_plus_1", "~narrow_timestep", "~narrow_angle")
    only_in = (("~narrow_timestep", ("bfloat16",)),)  # float16 holds every timestep exactly

    def inputs(self, rng):
        return rng.integers(1000, size=48), rng.normal(0, 0.5, (48, 256))

    def reference(self, timesteps, label):
        frequencies = jnp.exp(-math.log(10000) * jnp.arange(128) / 128)
        angles = jnp.outer(timesteps, frequencies)
        return jnp.hstack([jnp.cos(angles), jnp.sin(angles)]).astype(label.dtype) + label

    def kernel(self, how, dtype, timesteps, label):
        t = timesteps.astype(F32)[:, None] + (1 if how == "timestep_plus_1" else 0)
        if how == "frequency_table":
            frequencies = np.geomspace(1, 1e-4, 128, endpoint=False).astype(np.float32)
        else:
            slope = -math.log2(10000) / (127 if how == "half_minus_1" else 128)
            frequencies = jnp.exp2(slope * jnp.arange(128, dtype=F32))
        angles = (rounded(t, dtype) if how == "~narrow_timestep" else t) * frequencies
        if how == "~narrow_angle":
            angles = rounded(angles, dtype)
        halves = [jnp.cos(angles), jnp.sin(angles)]
        waves = jnp.concatenate(halves[::-1] if how == "sine_first" else halves, 1)
        return label + (rounded(waves, dtype) if how == "cast_before_add" else waves)


WORKLOADS = {
    "adaln_modulate": AdalnModulate(),
    "cosine_logits": CosineLogits(),
    "average_pool": AveragePool(),
    "swin_attention": SwinAttention(),
    "rms_norm_backward": RmsNormBackward(),
    "focal_loss": FocalLoss(),
    "token_logprobs": TokenLogprobs(),
    "clipped_sgd": ClippedSgd(),
    "graph_convolution": GraphConvolution(),
    "timestep_embedding": TimestepEmbedding(),
}


def in_float32(function, dtype, truncate=False):
    """Wraps a function so that it loads its arguments as float32 and stores dtype."""

    def store(y):
        return (truncated(y, dtype) if truncate else y).astype(dtype)

    def wrapped(*args):
        return jax.tree.map(store, function(*(widen(jnp.asarray(x)) for x in args)))

    return wrapped


@functools.cache
def functions(name, type_name):
    """The narrow and upcast references and the kernels, made once so that jit can cache them."""
    work, dtype = WORKLOADS[name], TYPES[type_name]

    def kernels(variants):
        return {
            how: in_float32(functools.partial(work.kernel, how, dtype), dtype, how == "~truncate")
            for how in variants
            if type_name in dict(work.only_in).get(how, TYPES)
        }

    upcast = in_float32(work.reference, dtype)
    return work.reference, upcast, kernels(work.right), kernels(work.bugs)


def cases(seed=0):
    for number, (name, work) in enumerate(WORKLOADS.items()):
        drawn = work.inputs(np.random.default_rng([seed, number]))
        for type_name, dtype in TYPES.items():
            args = tuple(x.astype(dtype if x.dtype.kind == "f" else np.int32) for x in drawn)
            narrow, upcast, right, bugs = functions(name, type_name)
            logical = {how: bug for how, bug in bugs.items() if not how.startswith("~")}
            yield f"{name}/narrow", type_name, narrow, args, dict(right), logical
            if dtype != F32:
                yield f"{name}/upcast", type_name, upcast, args, dict(right), dict(bugs)

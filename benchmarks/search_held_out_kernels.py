"""Model-labelled kernels, each with a bug that a usual input hides. They were written after the
search was frozen, and must not be used to tune it."""

import math

import torch
import torch.nn.functional as F

from benchmarks.search_case import collector
from benchmarks.search_kernels import attention, blocks, labels, padded, softmax

CASES = {}
case = collector(CASES)


def causal_attention(q, k, v):
    """The last query sees the last key, as when decoding with a cache. All see the first."""
    last = (torch.arange(len(q)) + len(k) - len(q)).clamp(min=0)
    hidden = torch.arange(len(k)) > last[:, None]
    return softmax((q @ k.T).masked_fill(hidden, -math.inf)) @ v


def quantized(x):
    scale = x.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127
    return torch.round(x / scale) * scale


def labels_or_ignored(draw):
    return labels(draw) * (keep := draw.values < 2.8) - 100 * ~keep


# Sizes


@case("m k, k n", torch.matmul)
def last_group(a, b, bug):
    """Tiles go in groups of 8 rows, and the last group is taken to be full"""
    rows, columns = -(-len(a) // 32), -(-b.shape[1] // 32)
    out, group = a.new_zeros(len(a), b.shape[1]), min(8, rows)
    for tile in range(rows * columns):
        first, within = tile // (group * columns) * group, tile % (group * columns)
        height = group if bug else min(group, rows - first)
        i, j = (slice(32 * x, 32 * x + 32) for x in (first + within % height, within // height))
        out[i, j] = a[i] @ b[:, j]
    return out


@case("m n", lambda x: x * 2 + 1)
def vector_remainder(x, bug):
    """After the vectors of four, it handles one element more, not all the rest"""
    flat, out = x.flatten(), x.new_zeros(x.numel())
    end = len(flat) // 4 * 4 + 1 if bug else len(flat)
    out[:end] = flat[:end] * 2 + 1
    return out.view(x.shape)


@case("s 16, t 16, t 16", causal_attention)
def causal_corner(q, k, v, bug):
    """The causal mask starts from the first key, not from the last"""
    last = (torch.arange(len(q)) + (0 if bug else len(k) - len(q))).clamp(min=0)
    return softmax(torch.where(torch.arange(len(k)) <= last[:, None], q @ k.T, -math.inf)) @ v


@case("s d, t d, t d", attention)
def stale_accumulator(q, k, v, bug):
    """A new maximum rescales the sum of the weights, but not the output"""
    peak, total, out = q.new_full((len(q), 1), -math.inf), 0, 0
    for keys, values in zip(k.split(128), v.split(128), strict=True):
        scores = q @ keys.T / math.sqrt(q.shape[1])
        new = torch.maximum(peak, scores.amax(1, keepdim=True))
        weights, shrink = torch.exp(scores - new), torch.exp(peak - new)
        peak, total = new, total * shrink + weights.sum(1, keepdim=True)
        out = out * (1 if bug else shrink) + weights @ values
    return out / total


@case("m n", lambda x: x.mean(1))
def mean_of_means(x, bug):
    """The means of blocks of 256 are averaged with equal weights"""
    parts = x.split(256, 1)
    weights = [1 / len(parts) if bug else each.shape[1] / x.shape[1] for each in parts]
    return sum(each.mean(1) * weight for each, weight in zip(parts, weights, strict=True))


@case("c n, c 3", lambda x, w: F.conv1d(F.pad(x, (2, 0)), w[:, None], groups=len(x)))
def lost_halo(x, weight, bug):
    """A tile of 512 does not load the two elements before it"""
    tiles = []
    for start in range(0, x.shape[1], 512):
        tile = F.pad(x[:, start : start + 512], (2, 0))
        if start and not bug:
            tile[:, :2] = x[:, start - 2 : start]
        tiles.append((tile.unfold(1, 3, 1) * weight[:, None]).sum(2))
    return torch.cat(tiles, 1)


@case("1 h w", lambda x: F.avg_pool2d(x, 2, ceil_mode=True))
def pool_edge(x, bug):
    """A window that hangs over the edge is still divided by 4"""

    def sums(image):
        image = F.pad(image, (0, image.shape[2] % 2, 0, image.shape[1] % 2))
        return image.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).sum((2, 4))

    return sums(x) / (4 if bug else sums(torch.ones_like(x)))


@case("m n", lambda x: (x > 0).sum(1))
def count_in_half(x, bug):
    """A count is kept in float16, which is exact up to 2,048"""
    count = torch.zeros(len(x), dtype=torch.float16 if bug else torch.float32)
    for block in (x > 0).split(64, 1):
        count += block.sum(1)
    return count.long()


@case("m n", lambda x: x.T.contiguous())
def short_offsets(x, bug):
    """The offset of an element is held in 16 signed bits"""
    offsets = torch.arange(x.shape[1])[:, None] + torch.arange(len(x)) * x.shape[1]
    return x.flatten()[offsets.short().long() if bug else offsets]


# Values


@case("n", torch.tanh)
def tanh_by_exp(x, bug):
    """It is (exp(2x) - 1) / (exp(2x) + 1), with no clamp"""
    grown = torch.expm1(2 * (x if bug else x.clamp(-20, 20)))
    return grown / (grown + 2)


@case("n", F.elu)
def blended_branches(x, bug):
    """The two branches are blended by multiplying, so an unused infinity gives NaN"""
    positive, curve = x > 0, torch.expm1(x)
    return positive * x + ~positive * curve if bug else torch.where(positive, x, curve)


@case("s 16, t 16, t 16", causal_attention)
def finite_mask(q, k, v, bug):
    """The mask adds -10,000, not -inf"""
    last = (torch.arange(len(q)) + len(k) - len(q)).clamp(min=0)
    mask = torch.where(torch.arange(len(k)) <= last[:, None], 0, -1e4 if bug else -math.inf)
    return softmax(q @ k.T + mask) @ v


@case("m n", lambda x: F.log_softmax(x, 1))
def log_of_softmax(x, bug):
    """It takes the logarithm of a probability, which can be 0"""
    shifted = x - x.amax(1, keepdim=True)
    total = shifted.exp().sum(1, keepdim=True)
    return (shifted.exp() / total).log() if bug else shifted - total.log()


@case("m n", quantized)
def zero_scale(x, bug):
    """The scale of a row of zeros is 0"""
    peak = torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True))
    scale = (peak if bug else peak.clamp(min=1e-8)) / 127
    return (x / scale).round() * scale


@case("n", torch.floor)
def floor_by_int(x, bug):
    """It goes through int32"""
    whole = x.int().float()
    floor = whole - (whole > x).float()
    return floor if bug else torch.where(x.abs() < 2**23, floor, x)


@case("m n", lambda x: x.amin(1))
def finite_start(x, bug):
    """The running minimum starts at 65,504, as in the kernel for float16"""
    least = x.new_full((len(x),), 65504 if bug else math.inf)
    return torch.minimum(least, blocks(x, 32, math.inf).amin(2).amin(1))


@case("m n", lambda x: (x == x.amax(1, keepdim=True)).int().argmax(1), usual={"n": 256})
def later_block_wins(x, bug):
    """Of equal maxima in two blocks of 128, the later wins"""
    peak, best = x.new_full((len(x),), -math.inf), torch.zeros(len(x), dtype=torch.long)
    for number, block in enumerate(x.split(128, 1)):
        own = block.amax(1)
        wins = own >= peak if bug else own > peak
        best = torch.where(wins, block.argmax(1) + 128 * number, best)
        peak = torch.maximum(peak, own)
    return best


@case("m v, m", lambda x, y: F.cross_entropy(x, y, reduction="sum") / (y >= 0).sum().clamp(min=1),
      usual={"m": 8}, makers={1: labels_or_ignored})  # fmt: skip
def counts_ignored(x, y, bug):
    """Rare labels that are to be ignored count in the mean's divisor"""
    losses = -x.log_softmax(1).gather(1, y.clamp(min=0)[:, None])[:, 0]
    return torch.where(y >= 0, losses, 0).sum() / (len(y) if bug else max(1, (y >= 0).sum()))


# Strides


@case("m n", torch.sigmoid)
def output_like_input(x, bug):
    """The output is `empty_like` the input, but is written as if contiguous"""
    out = torch.empty_like(x) if bug else x.new_empty(x.shape)
    out.as_strided([x.numel()], [1]).copy_(x.sigmoid().flatten())
    return out


@case("m n, n", torch.add)
def aligned_loads(x, bias, bug):
    """The bias is loaded from an address that is rounded down to 16 bytes"""
    start = bias.storage_offset()
    return x + bias.as_strided(bias.shape, bias.stride(), start // 4 * 4 if bug else start)


# Gradients


class _Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, bug):
        context.save_for_backward(x, weight)
        context.bug = bug
        return x * weight

    @staticmethod
    def backward(context, slope):
        x, weight = context.saved_tensors
        buffers = padded((slope * x).T, 96).T.unflatten(0, (-1, 96))
        return slope * weight, (buffers[-1] if context.bug else buffers.sum(0)).sum(0), None


@case("m n, n", torch.mul, backward=True)
def overwritten_partials(x, weight, bug):
    """Rows share 96 buffers for the weight's gradient, and overwrite them"""
    return _Scale.apply(x, weight, bug)


class _RowMax(torch.autograd.Function):
    @staticmethod
    def forward(context, x, bug):
        peak = x.amax(1)
        chosen = x == peak[:, None]
        context.shares = chosen if bug else chosen / chosen.sum(1, keepdim=True)
        return peak

    @staticmethod
    def backward(context, slope):
        return slope[:, None] * context.shares, None


@case("m n", lambda x: x.amax(1), backward=True)
def gradient_to_every_tie(x, bug):
    """Each of equal maxima gets the whole gradient"""
    return _RowMax.apply(x, bug)

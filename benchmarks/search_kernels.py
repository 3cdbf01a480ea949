"""Model-labelled PyTorch kernels, each with a bug that a usual input hides. The search was tuned
on these. They work in blocks, as a GPU's kernels do."""

import math

import torch
import torch.nn.functional as F

from benchmarks.search_case import collector

CASES = {}
case = collector(CASES)


def padded(x, block, fill=0.0):
    return F.pad(x, (0, -x.shape[-1] % block), value=fill)


def blocks(x, block, fill=0.0):
    return padded(x, block, fill).unflatten(-1, (-1, block))


def as_if_contiguous(x):
    """What a kernel reads if it is given only the pointer."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def softmax(x):
    return torch.softmax(x, -1)


def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5) * weight + bias


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-8) * weight


def attention(q, k, v):
    return softmax(q @ k.T / math.sqrt(q.shape[1])) @ v


def labels(draw):
    return draw.rng.integers(draw.sizes["v"], size=draw.shape)


# Tails


@case("m n", softmax)
def softmax_tail(x, bug):
    """The masked lanes load 0, not -inf"""
    return softmax(padded(x, 32, 0.0 if bug else -math.inf))[:, : x.shape[1]]


@case("m n", lambda x: x.amax(1))
def max_tail(x, bug):
    """The masked lanes load 0, which wins only if the row is negative"""
    return blocks(x, 16, 0.0 if bug else -math.inf).amax(2).amax(1)


@case("m n", lambda x: x.mean(1))
def mean_tail(x, bug):
    """It divides by the padded length"""
    tiles = blocks(x, 64)
    return tiles.sum(2).sum(1) / (tiles[0].numel() if bug else x.shape[1])


@case("m n, n, n", layer_norm)
def variance_tail(x, weight, bias, bug):
    """The masked lanes add the squared mean to the variance"""
    n, mean = x.shape[1], x.mean(1, keepdim=True)
    centred = padded(x, 32) - mean if bug else padded(x - mean, 32)
    scale = torch.rsqrt(centred.square().sum(1, keepdim=True) / n + 1e-5)
    return centred[:, :n] * scale * weight + bias


@case("s d, t d, t d", attention)
def attention_tail(q, k, v, bug):
    """The keys past the end are not masked"""
    scores = q @ padded(k.T, 16) / math.sqrt(q.shape[1])
    if not bug:
        scores[:, len(k) :] = -math.inf
    return softmax(scores) @ padded(v.T, 16).T


# Lost blocks


@case("m k, k n", torch.matmul)
def matmul_last_block(a, b, bug):
    """The count of blocks along k is rounded down"""
    total = a.new_zeros(len(a), b.shape[1])
    for start in range(0, len(b) - 63 * bug, 64):
        total += a[:, start : start + 64] @ b[start : start + 64]
    return total


@case("m n", lambda x: x.sum(1))
def sum_one_block(x, bug):
    """One block of 1,024 is taken to hold the whole row"""
    partial = blocks(x, 1024).sum(2)
    return partial[:, 0] if bug else partial.sum(1)


@case("m n", lambda x: x.cumsum(1), usual={"n": 256})
def scan_carry(x, bug):
    """A block gets the sum of the last block, not of all before it"""
    local = blocks(x, 128).cumsum(2)
    totals = local[:, :-1, -1]
    carry = F.pad(totals if bug else totals.cumsum(1), (1, 0))
    return (local + carry[..., None]).flatten(1)[:, : x.shape[1]]


@case("m n", torch.relu)
def grid_limit(x, bug):
    """The grid is capped at 2,048 rows, with no loop over the rest"""
    out, rows = torch.zeros_like(x), 2048 if bug else len(x)
    out[:rows] = x[:rows].clamp(min=0)
    return out


@case("m k, k n", torch.matmul)
def split_k_remainder(a, b, bug):
    """Split-K starts at k = 512, and loses what four parts leave over"""
    if len(b) < 512:
        return a @ b
    part = len(b) // 4 if bug else -(-len(b) // 4)
    return sum(a[:, i * part : (i + 1) * part] @ b[i * part : (i + 1) * part] for i in range(4))


@case("n", torch.sum)
def tree_sum(x, bug):
    """The tree of sums drops the odd one out"""
    while len(x) > 1:
        x = x if bug else padded(x, 2)
        half = len(x) // 2
        x = x[:half] + x[half : 2 * half]
    return x[0].clone()


@case("m k, k n", torch.matmul)
def tile_order(a, b, bug):
    """A tile's number is split by the count of rows, not of columns"""
    rows, columns = -(-len(a) // 64), -(-b.shape[1] // 64)
    out = a.new_zeros(len(a), b.shape[1])
    for tile in range(rows * columns):
        i, j = (slice(64 * x, 64 * x + 64) for x in divmod(tile, rows if bug else columns))
        out[i, j] = a[i] @ b[:, j]
    return out


# Overflow and cancellation


@case("m n", softmax)
def softmax_overflow(x, bug):
    """The maximum is not subtracted"""
    powers = torch.exp(x if bug else x - x.amax(1, keepdim=True))
    return powers / powers.sum(1, keepdim=True)


@case("m n", lambda x: torch.logsumexp(x, 1))
def running_max_start(x, bug):
    """The running maximum starts at 0"""
    peak, total = x.new_full((len(x),), 0.0 if bug else -math.inf), x.new_zeros(len(x))
    for block in x.split(256, 1):
        new = torch.maximum(peak, block.amax(1))
        peak, total = new, total * torch.exp(peak - new) + torch.exp(block - new[:, None]).sum(1)
    return peak + total.log()


@case("n", F.softplus)
def softplus_overflow(x, bug):
    """It has no branch for large values"""
    direct = torch.log1p(torch.exp(x))
    return direct if bug else torch.where(x > 20, x, direct)


@case("m n", lambda x: x.var(1, correction=0))
def one_pass_variance(x, bug):
    """The variance is E[x^2] - E[x]^2"""
    mean = x.mean(1, keepdim=True)
    return x.square().mean(1) - mean[:, 0].square() if bug else (x - mean).square().mean(1)


@case("m n, n", lambda x, w: rms_norm(x.float(), w.float()).half(), dtypes="float16")
def half_squares(x, weight, bug):
    """It squares in float16"""
    squares = (x * x).float() if bug else x.float().square()
    return (x.float() * torch.rsqrt(squares.mean(1, keepdim=True) + 1e-8) * weight.float()).half()


# Epsilons


@case("m n, n", rms_norm)
def epsilon_outside(x, weight, bug):
    """The epsilon is added after the square root"""
    squares = (x * x).sum(1, keepdim=True) / x.shape[1]
    return x / (squares.sqrt() + 1e-8 if bug else (squares + 1e-8).sqrt()) * weight


@case("m n", lambda x: F.normalize(x, dim=1))
def no_epsilon(x, bug):
    """Nothing keeps the norm from 0"""
    norm = (x * x).sum(1, keepdim=True).sqrt()
    return x / (norm if bug else norm.clamp(min=1e-12))


# Strides


@case("m n, m n", torch.add)
def ignores_strides(x, y, bug):
    """It takes its second argument to be contiguous"""
    return x + (as_if_contiguous(y) if bug else y)


@case("m n", lambda x: x.sum(1))
def row_stride_only(x, bug):
    """It is given the stride of the rows, but not of the columns"""
    return (x.as_strided(x.shape, (x.stride(0), 1)) if bug and x.stride(0) > 1 else x).sum(1)


@case("b h s d", lambda x: x.mean(2), usual={"b": 2, "h": 4})
def merged_heads(x, bug):
    """The batch's stride is taken to be that of all its heads"""
    if bug and x.stride(0) < x.stride(1):
        x = x.as_strided(x.shape, (x.shape[1] * x.stride(0), x.stride(0), *x.stride()[2:]))
    return x.sum(2) / x.shape[2]


# Ties and special values


@case("m n", lambda x: x.argmax(1))
def argmax_last(x, bug):
    """The last of equal maxima wins"""
    is_peak, index = x == x.amax(1, keepdim=True), torch.arange(x.shape[1])
    return (index * is_peak).amax(1) if bug else torch.where(is_peak, index, len(index)).amin(1)


@case("n", torch.round)
def round_half_away(x, bug):
    """Halves are rounded away from zero, not to even"""
    away = torch.trunc(x.double() + 0.5 * x.sign()).float()
    is_odd_half = ((away - x).abs() == 0.5) & (away % 2 != 0)
    return away if bug else away - x.sign() * is_odd_half


@case("n, n", lambda x, slope: slope * (x > 0))
def relu_slope_at_zero(x, slope, bug):
    """The gradient passes where the input is 0"""
    return torch.where(x >= 0 if bug else x > 0, slope, 0.0)


@case("n d, n", lambda x, at: x.new_zeros(4096, x.shape[1]).index_add(0, at, x), usual={"n": 8},
      makers={1: lambda draw: draw.rng.integers(4096, size=draw.shape)})  # fmt: skip
def scatter_without_atomics(x, at, bug):
    """Rows with the same index overwrite each other"""
    return x.new_zeros(4096, x.shape[1]).index_put_((at,), x, accumulate=not bug)


@case("m v, m", lambda x, y: F.cross_entropy(x, y, reduction="none"), makers={1: labels})
def label_in_a_byte(x, y, bug):
    """The labels are held in 8 bits"""
    picked = x.gather(1, (y.to(torch.uint8).long() if bug else y)[:, None])
    peak = x.amax(1, keepdim=True)
    return (torch.exp(x - peak).sum(1, keepdim=True).log() - (picked - peak))[:, 0]


# Shapes


@case("m n, n", lambda x, y: x @ y)
def squeezed_row(x, y, bug):
    """`squeeze()` also takes away a batch of one"""
    column = x @ y[:, None]
    return column.squeeze() if bug else column.squeeze(1)


@case("s d, t d, t d", attention)
def scale_by_length(q, k, v, bug):
    """The scores are scaled by the length, which the usual input shares with the head's size"""
    return softmax(q @ k.T * (len(k) if bug else q.shape[1]) ** -0.5) @ v

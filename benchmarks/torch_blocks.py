"""Judges GPT-2, ResNet and ViT blocks, eager and compiled, forward and backward, and planted bugs.

Run it as `python -m benchmarks.torch_blocks`. The bugs are model-labelled.
"""

import copy
import itertools
import time
from collections import Counter

import torch
import torch.nn.functional as F
from torch import nn

from refutil.torch.checker import Expectation


class Block(nn.Module):
    """`bug` names the one of `BUGS` that is planted. Those of `GRADIENT_BUGS` spare the output."""

    bug = None

    def choose(self, right, **wrong):
        return wrong.get(self.bug, right)

    def with_bug(self, bug):
        twin = copy.deepcopy(self)
        twin.bug = bug
        return twin


class Gpt2Block(Block):
    SHAPE = 2, 48, 96
    BUGS = "mask_sees_next", "scale_by_width", "relu_for_gelu", "unbiased_variance"
    GRADIENT_BUGS = "keys_detached", "mean_detached"

    def __init__(self, width=96, heads=4):
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        _, length, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        k = self.choose(k, keys_detached=k.detach())
        scores = q @ k.mT / self.choose(width // self.heads, scale_by_width=width) ** 0.5
        hidden = torch.ones(length, length, dtype=torch.bool).triu(self.choose(1, mask_sees_next=2))
        weights = scores.masked_fill(hidden, torch.finfo(x.dtype).min).softmax(-1)
        x = x + self.projection((weights @ v).transpose(1, 2).flatten(2))
        up = self.up(self.second_norm(x))
        return x + self.down(self.choose(F.gelu(up, approximate="tanh"), relu_for_gelu=up.relu()))

    def second_norm(self, x):
        if self.bug not in ("unbiased_variance", "mean_detached"):
            return self.norm2(x)
        variance, mean = torch.var_mean(
            x.float(), -1, keepdim=True, correction=self.choose(0, unbiased_variance=1)
        )
        normed = (x - self.choose(mean, mean_detached=mean.detach())) * (variance + 1e-5).rsqrt()
        return (normed * self.norm2.weight + self.norm2.bias).to(x.dtype)


class VitBlock(Block):
    """With the patch embedding before it."""

    SHAPE = 2, 3, 48, 48
    BUGS = "last_key_lost", "heads_interleaved", "large_epsilon", "positions_shifted"
    GRADIENT_BUGS = "token_detached", "queries_detached"

    def __init__(self, width=96, heads=4):
        super().__init__()
        self.heads, self.patches = heads, nn.Conv2d(3, width, 8, 8)
        self.token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1, 37, width) / 4)
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.q, self.k, self.v, self.projection = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, images):
        token = self.choose(self.token, token_detached=self.token.detach()).expand(
            len(images), -1, -1
        )
        x = torch.cat([token, self.patches(images).flatten(2).mT], 1)
        x = x + self.choose(self.positions, positions_shifted=self.positions.roll(1, 1))
        normed = self.norm1(x)
        q, k, v = (
            f(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for f in (self.q, self.k, self.v)
        )
        q, keys = self.choose(q, queries_detached=q.detach()), self.choose(None, last_key_lost=-1)
        mixed = F.scaled_dot_product_attention(q, k[:, :, :keys], v[:, :, :keys]).transpose(1, 2)
        x = x + self.projection(self.choose(mixed, heads_interleaved=mixed.mT).flatten(2))
        norm, epsilon = self.norm2, self.choose(1e-6, large_epsilon=1e-2)
        return x + self.mlp(F.layer_norm(x, norm.normalized_shape, norm.weight, norm.bias, epsilon))


class ResNetBlock(Block):
    """One that halves the image, with batch norms in training mode."""

    SHAPE = 4, 16, 16, 16
    BUGS = "padding_repeats", "shortcut_shifted", "relu_before_sum", "wrong_momentum"
    GRADIENT_BUGS = "shortcut_detached", "relu_passes_gradient"

    def __init__(self, channels=16):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 2 * channels, 3, 2, 1, bias=False)
        self.conv2 = nn.Conv2d(2 * channels, 2 * channels, 3, 1, 1, bias=False)
        self.shortcut = nn.Conv2d(channels, 2 * channels, 1, 2, bias=False)
        self.norm1, self.norm2, self.norm3 = (nn.BatchNorm2d(2 * channels) for _ in range(3))

    def with_bug(self, bug):
        twin = super().with_bug(bug)
        twin.conv2.padding_mode = twin.choose("zeros", padding_repeats="replicate")
        twin.norm2.momentum = twin.choose(0.1, wrong_momentum=0.9)
        return twin

    def forward(self, x):
        y = self.norm1(self.conv1(x))
        y = self.norm2(
            self.conv2(
                self.choose(y.relu(), relu_passes_gradient=y.relu().detach() + (y - y.detach()))
            )
        )
        x = self.choose(x, shortcut_shifted=x[..., 1:, 1:], shortcut_detached=x.detach())
        return (self.choose(y, relu_before_sum=y.relu()) + self.norm3(self.shortcut(x))).relu_()


BLOCKS = {"GPT-2": Gpt2Block, "ResNet": ResNetBlock, "ViT": VitBlock}


def case(name, dtype, seed=0):
    """A block whose norms have weights other than 1 and 0, and an input."""
    torch.manual_seed(seed)
    block = BLOCKS[name]()
    for layer in block.modules():
        if isinstance(layer, nn.LayerNorm | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1, 0.2), nn.init.normal_(layer.bias, 0, 0.2)
    return block.to(dtype), torch.randn(block.SHAPE).to(dtype)


def main():
    totals = Counter()
    for name, dtype, backward in itertools.product(
        BLOCKS, (torch.float32, torch.bfloat16), (False, True)
    ):
        block, x = case(name, dtype)
        start, expectation = time.process_time(), Expectation(block, [x], backward=backward)
        eager = expectation.compare(block)
        seconds = time.process_time() - start
        print(f"{name} {dtype} {'backward' if backward else 'forward'}: {seconds:.1f} s")
        torch.compiler.reset()
        results = {"eager": eager, "compiled": expectation.compare(torch.compile(block))}
        for bug in block.BUGS + block.GRADIENT_BUGS * backward:
            results[bug] = expectation.compare(block.with_bug(bug))
        for label, result in results.items():
            is_right = label in ("eager", "compiled")
            totals["right" if is_right else "planted", result.verdict] += 1
            if result.verdict != ("match" if is_right else "mismatch"):
                print(f"  {label}: {str(result).splitlines()[0]}", flush=True)
    for (kind, verdict), count in totals.items():
        print(f"{count:3} {kind}: {verdict}")


if __name__ == "__main__":
    main()

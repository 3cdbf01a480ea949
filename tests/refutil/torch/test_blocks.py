"""A part of benchmarks/torch_blocks.py: GPT-2, ResNet and ViT blocks, and bugs planted in them."""

import pytest

from tests.support.needs import imported

torch = imported("torch")
from benchmarks.torch_blocks import BLOCKS, case  # noqa: E402
from refutil.torch.checker import Expectation  # noqa: E402


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", BLOCKS)
def test_eager_mode_matches_and_planted_bugs_do_not(name, dtype, backward):
    block, x = case(name, dtype)
    # The CPU sums the gradients of a layer norm's weights in bfloat16, which is rightly found.
    is_narrow = backward and dtype == torch.bfloat16
    sums = [f"grad.norm{at}" for at in (1, 2) if is_narrow and name != "ResNet"]
    expectation = Expectation(block, [x], backward=backward, skip=sums)
    # In bfloat16, so many ReLUs may fall either way that a gradient has no useful tolerance.
    verdict = "inconclusive" if is_narrow and name == "ResNet" else "match"
    assert expectation.compare(block).verdict == verdict
    for bug in block.BUGS + block.GRADIENT_BUGS * backward:
        assert expectation.compare(block.with_bug(bug)).verdict == "mismatch", bug


@pytest.mark.needs("gcc")
@pytest.mark.slow
def test_a_compiled_block_matches_forward_and_backward():
    block, x = case("GPT-2", torch.bfloat16)
    assert Expectation(block, [x], backward=True).compare(torch.compile(block))

"""A seeded part of PyTorch's `op_db`, all of which benchmarks/torch_op_db.py runs."""

import random
from collections import Counter

import pytest

from tests.support.needs import imported

torch = imported("torch")
from torch.utils._pytree import tree_map_only  # noqa: E402

from refutil.errors import UnsupportedOpError  # noqa: E402
from refutil.torch import check, ground_truth  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def db():
    """It takes seconds to load, so it is not loaded to collect the tests."""
    from benchmarks import torch_op_db

    return torch_op_db


def some(ops, count):
    return random.Random(count).sample(list(ops), count)


@pytest.mark.parametrize(
    ("dtype", "backward", "count"),
    [
        (torch.float32, False, 240),
        (torch.float32, True, 120),
        (torch.int64, False, 60),
        (torch.complex64, False, 50),
    ],
)
def test_no_op_mismatches_and_most_match(db, dtype, backward, count):
    ops = some(db.ops_for(dtype, backward), count)
    found = {op.full_name: db.verdict_of(op, dtype, backward, most=3)[:2] for op in ops}
    assert not {name: x for name, x in found.items() if x[0] in ("mismatch", "error")}
    assert Counter(verdict for verdict, _ in found.values())["match"] >= 0.75 * count


def test_one_wrong_element_never_matches(db):
    spoiled = []

    def spoil(x):
        if not x.numel() or not x.flatten()[-1].isfinite():
            return x
        spoiled.append(x := x.clone(memory_format=torch.contiguous_format))
        last = x.view(-1)[-1]
        is_inexact = x.is_floating_point() or x.is_complex()
        last.copy_(last + 0.01 * x.nan_to_num(0, 0, 0).abs().max() + 0.01 if is_inexact else ~last)
        return x

    def change(result):
        return tree_map_only(torch.Tensor, spoil, result)

    caught = 0
    for op in some(db.ops_for(torch.float32), 150):
        for sample in db.samples(op, torch.float32, most=2):
            spoiled.clear()
            verdict, _ = db.judged(op, sample, change=change)
            assert verdict != "match" or not spoiled, op.full_name
            caught += verdict == "mismatch"
    assert caught > 200


def test_in_place_and_out_forms_match(db):
    def in_place(op, first, args, kwargs):
        op.inplace_variant(first, *args, **kwargs)
        return first

    def into(op, first, args, kwargs):
        out = torch.empty_like(op(first, *args, **kwargs))
        op(first, *args, **kwargs, out=out)
        return out

    ops = db.ops_for(torch.float32)
    forms = [(in_place, op) for op in some((op for op in ops if op.inplace_variant), 60)]
    forms += [(into, op) for op in some((op for op in ops if op.supports_out), 80)]
    verdicts = Counter()
    for form, op in forms:
        for sample in db.samples(op, torch.float32, most=2):
            result = op(sample.input, *sample.args, **sample.kwargs)
            if sample.broadcasts_input or not isinstance(result, torch.Tensor):
                continue
            try:
                result = check(form, op, sample.input, sample.args, sample.kwargs, reference=form)
            except UnsupportedOpError:
                continue
            assert result.verdict != "mismatch", (form.__name__, op.full_name, str(result))
            verdicts[result.verdict] += 1
    assert verdicts["match"] > 150


def test_the_truth_is_far_closer_to_float64_than_float32_is():
    """The ops' float64 kernels are a second oracle, which shares no rounding with the first."""
    torch.manual_seed(0)
    x, weight = torch.randn(2, 4, 9, 9), torch.randn(6, 2, 3, 3)

    def layers(x, weight):
        x = torch.nn.functional.conv2d(x, weight, padding=1, groups=2)
        x = torch.nn.functional.group_norm(x, 3, eps=0.5).erf().flatten(2)
        return torch.linalg.solve(x @ x.mT, x.log_softmax(-1)).cumsum(1)

    expected = layers(x.double(), weight.double()).numpy()
    assert ground_truth(layers, x, weight).value == pytest.approx(expected, rel=1e-10)

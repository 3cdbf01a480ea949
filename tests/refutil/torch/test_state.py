"""State that a call replaces: in dicts, objects, modules, `.data` and `.grad`."""

import dataclasses
from functools import partial

import pytest

from tests.support.needs import imported

torch = imported("torch")
from refutil.torch import check  # noqa: E402


@pytest.fixture
def x():
    return torch.randn(6, 8, generator=torch.Generator().manual_seed(0))


def test_a_replaced_entry_is_judged_and_may_be_written_in_place(x):
    def average(state, x, decay=0.9):
        state["mean"] = decay * state["mean"] + (1 - decay) * x

    def in_place(state, x):
        state["mean"].lerp_(x, 0.1)

    state = {"mean": (mean := x.flip(0))}
    assert check(average, state, x, reference=average)
    assert check(in_place, state, x, reference=average)
    wrong = check(partial(average, decay=0.5), state, x, reference=average)
    assert "Mismatch at ['after']['0.mean']" in str(wrong)
    assert state["mean"] is mean and torch.equal(mean, x.flip(0))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda xs: xs.append(xs[0]), "['0.2']: fn added it"),
        (lambda xs: xs.pop(), "['0.1']: fn removed it"),
        (lambda xs: xs.__setitem__(1, 8), "['0.1']: fn replaced it"),
    ],
)
def test_a_kernel_may_not_change_a_container_that_the_reference_leaves(x, change, words):
    def kernel(xs):
        change(xs)
        return -xs[0]

    assert words in str(check(kernel, [x, 7], reference=lambda xs: -xs[0]))
    assert check(kernel, [x, 7], reference=kernel)
    assert not check(lambda xs: -xs[0], [x, 7], reference=kernel)


@pytest.mark.parametrize("slots", [False, True])
def test_each_side_gets_its_own_copy_of_an_object(x, slots):
    @dataclasses.dataclass(slots=slots)
    class Cache:
        keys: torch.Tensor
        length: int = 0

    def append(cache, x, scale=1, step=6):
        cache.keys, cache.length = torch.cat([cache.keys, scale * x]), cache.length + step
        return -x

    cache = Cache(x)
    assert check(append, cache, x, reference=append)
    assert not check(partial(append, scale=2), cache, x, reference=append)
    assert not check(partial(append, step=5), cache, x, reference=append)
    assert cache.keys is x and cache.length == 0


@pytest.mark.parametrize("is_buffer", [False, True])
@pytest.mark.parametrize("sets_data", [False, True])
def test_a_modules_replaced_state_is_judged(x, is_buffer, sets_data):
    class Average(torch.nn.Module):
        def __init__(self, decay):
            super().__init__()
            self.decay, self.mean = decay, (torch.nn.Buffer if is_buffer else torch.clone)(x[0])

        def forward(self, x):
            new = self.decay * self.mean + x.mean(0)
            setattr(*((self.mean, "data") if sets_data else (self, "mean")), new)
            return -x

    reference, right, wrong = modules = Average(0.9), Average(0.9), Average(0.5)
    assert check(right, x, reference=reference) and check(reference, x, reference=reference)
    assert "Mismatch at ['after']['mean']" in str(check(wrong, x, reference=reference))
    assert all(torch.equal(each.mean, x[0]) for each in modules)


def test_a_modules_cache_in_a_dict_is_put_back(x):
    class Positions(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = {}

        def forward(self, x):
            return x + self.tables.setdefault(8, torch.arange(8))

    module = Positions()
    assert check(module, x, reference=module)
    assert check(lambda x: x + torch.arange(8), x, reference=module)
    assert not module.tables


def test_an_arguments_gradient_is_read_and_judged(x):
    def clip(weight, most=1.0):
        return torch.nn.utils.clip_grad_norm_([weight], most)

    weight = torch.nn.Parameter(x)
    weight.grad = x + 1
    assert check(clip, weight, reference=clip)
    assert "at ['after']['0.grad']" in str(check(partial(clip, most=2), weight, reference=clip))
    assert torch.equal(weight.grad, x + 1)


def test_an_optimizer_may_be_an_argument(x):
    def step(optimizer, scale=1):
        optimizer.param_groups[0]["params"][0].grad.mul_(scale)
        optimizer.step()
        optimizer.zero_grad()

    weight = torch.nn.Parameter(x.clone())
    optimizer, weight.grad = torch.optim.AdamW([weight]), x + 1
    optimizer.step()
    before, weight.grad = weight.detach().clone(), x.flip(0)
    assert check(step, optimizer, reference=step)
    assert check(partial(step, scale=1.1), optimizer, reference=step).verdict == "mismatch"
    assert torch.equal(weight, before) and optimizer.state[weight]["step"] == 1


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_training_step_with_a_new_optimizer_is_judged_and_undone(x, is_argument):
    layer = torch.nn.Linear(8, 4)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.01, momentum=0.9)

    def train(x, given=optimizer, steps=1):
        given.zero_grad()
        layer(x).square().sum().backward()
        for _ in range(steps):
            given.step()

    args, weight = [x, optimizer][: 1 + is_argument], layer.weight.detach().clone()
    assert check(train, *args, reference=train)
    for steps in 0, 2:
        assert check(partial(train, steps=steps), *args, reference=train).verdict == "mismatch"
    assert not optimizer.state and torch.equal(layer.weight, weight)


def test_a_weight_may_be_an_argument_too(x):
    layer = torch.nn.Linear(8, 4, bias=False)
    options = {"reference": lambda x, _: layer(x), "backward": True}
    assert check(lambda x, w: x @ w.T, x, layer.weight, **options)
    assert not check(lambda x, w: x @ w.detach().T, x, layer.weight, **options)


@pytest.mark.parametrize("is_list", [False, True])
def test_what_a_module_first_keeps_of_its_argument_is_judged(x, is_list):
    class Keeping(torch.nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.scale, self.past = scale, []
            self.register_buffer("keys", None)

        def forward(self, x):
            (self.past.append if is_list else partial(setattr, self, "keys"))(self.scale * x)
            return -x

    assert check(Keeping(1), x, reference=Keeping(1))
    assert "Mismatch at ['after']" in str(check(Keeping(2), x, reference=Keeping(1)))
    assert "fn does not set what the reference does" in str(
        check(torch.neg, x, reference=Keeping(1))
    )


def test_the_gradients_that_a_reference_leaves_on_weights_are_judged_and_undone(x):
    layer = torch.nn.Linear(8, 4)
    layer.bias.grad = kept = torch.ones(4)

    def step(x, scale=1):
        layer.zero_grad()
        (scale * (loss := layer(x).square().sum())).backward()
        return loss

    assert check(step, x, reference=step)
    assert "['after']['weight.grad']" in str(check(partial(step, scale=2), x, reference=step))
    assert layer.weight.grad is None and layer.bias.grad is kept

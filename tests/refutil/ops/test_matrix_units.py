import ml_dtypes
import numpy as np
import pytest

from refutil.ops import MATRIX_UNITS, gpu_matmul
from tests.support.needs import TENSOR_CORES

SHORT_NAMES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "tf32": "tf32",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
}


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def dot(a, b, addend=0.0, gpu="A100", operands="float16"):
    return gpu_matmul([a], np.transpose([b]), addend, gpu=gpu, operands=operands)[0, 0]


@pytest.mark.needs("tensor-cores")
@pytest.mark.parametrize(("gpu", "name"), MATRIX_UNITS)
def test_equals_every_recorded_trial(gpu, name):
    with np.load(TENSOR_CORES / f"{gpu}_{SHORT_NAMES[name]}.npz") as trials:
        a, b, c, d = (trials[each] for each in "abcd")
    found = gpu_matmul(a[:, None], b[..., None], c.reshape(-1, 1, 1), gpu=gpu, operands=name)
    assert d.size == 1000
    np.testing.assert_array_equal(found.ravel().view(np.uint32), d.ravel().view(np.uint32))


@pytest.mark.needs("tensor-cores")
def test_every_recording_has_a_unit():
    named = {f"{gpu}_{SHORT_NAMES[name]}" for gpu, name in MATRIX_UNITS}
    assert named == {each.stem for each in TENSOR_CORES.glob("*.npz")}


@pytest.mark.parametrize(("gpu", "name"), MATRIX_UNITS)
def test_small_whole_numbers_are_exact_in_stacks_that_broadcast(gpu, name):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-4, 5, shape) for shape in [(2, 1, 70, 37), (3, 37, 30), (30,)])
    found = gpu_matmul(a, b, c, gpu=gpu, operands=name)
    np.testing.assert_array_equal(found, (a @ b + c).astype(np.float32), strict=True)


def test_each_block_starts_from_the_sum_of_those_before():
    a, b = normal(5, 43), normal(43, 6)
    first = gpu_matmul(a[:, :16], b[:16], gpu="H100")
    whole = gpu_matmul(a, b, gpu="H100")
    np.testing.assert_array_equal(gpu_matmul(a[:, 16:], b[16:], first, gpu="H100"), whole)


def test_promotion_adds_sums_from_zero_in_float32():
    a, b = (normal(*shape, dtype=ml_dtypes.float8_e4m3fn) for shape in [(5, 300), (300, 6)])
    register = addend = normal(5, 6, dtype=np.float32)
    for k in 0, 128, 256:
        register = register + gpu_matmul(a[:, k : k + 128], b[k : k + 128], gpu="H100")
    found = gpu_matmul(a, b, addend, gpu="H100", promote_every=128)
    np.testing.assert_array_equal(found, register)
    assert (found != gpu_matmul(a, b, addend, gpu="H100")).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_float32_operands_are_cut_to_tf32_and_others_rounded(sign):
    x = np.float32([[sign * (1 + 2**-10 - 2**-23)]])
    assert gpu_matmul(x, np.ones_like(x), gpu="A100") == sign
    assert gpu_matmul(x, [[1]], gpu="A100", operands=np.float16) == sign * (1 + 2**-10)


def test_special_values():
    assert dot([np.inf, 1], [-1, 1]) == -np.inf
    assert dot([1], [1], np.inf) == np.inf
    assert np.isnan([dot([np.inf], [0]), dot([np.inf] * 2, [1, -1]), dot([np.nan], [0])]).all()
    assert np.isnan(dot(np.uint32([0x7F800001]).view(np.float32), [1], operands="tf32"))
    assert dot([2.0**100], [2.0**100], operands="bfloat16") == np.inf
    assert not np.signbit(dot([-0.0], [1], -0.0))
    assert dot([2.0**-24], [2.0**-24]) == 2.0**-48
    assert dot([1.75 * 2.0**-100], [2.0**-49], operands="bfloat16") == 2.0**-149
    # A zero has no exponent, so its large partner does not push the other product out.
    assert dot([0, 2.0**-60], [2.0**100, 1], operands="bfloat16") == 2.0**-60


def test_empty_products():
    assert gpu_matmul(normal(2, 0), normal(0, 1), 3, gpu="V100").tolist() == [[3], [3]]
    assert gpu_matmul(normal(0, 4), normal(4, 2), gpu="V100").shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"gpu": "T4"}, ValueError, "gpu must be one of .*'B200'"),
        ({"gpu": "V100", "operands": "bfloat16"}, ValueError, r"on V100: .*\['float16'\]"),
        ({"gpu": "B200", "operands": "float8_e5m2"}, ValueError, "no verified model of float8"),
        ({"lhs": np.ones((2, 3)), "rhs": np.ones((3, 2))}, ValueError, "model of float64"),
        ({"rhs": normal(3, 2, dtype=np.float32)}, TypeError, "two formats"),
        ({"rhs": normal(3, 2, dtype=np.complex64)}, TypeError, "rhs must be real"),
        ({"rhs": normal(4, 2)}, ValueError, "cannot multiply"),
        ({"rhs": normal(3)}, ValueError, "cannot multiply"),
        ({"lhs": normal(2, 2, 3), "rhs": normal(3, 3, 2)}, ValueError, "cannot multiply"),
        ({"addend": np.ones(3)}, ValueError, "does not broadcast"),
        ({"promote_every": 0}, ValueError, "at least 1"),
        ({"promote_every": 1.5}, TypeError, "must be an integer"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        gpu_matmul(**{"lhs": normal(2, 3), "rhs": normal(3, 2), "gpu": "A100"} | change)

import subprocess
import sys

import numpy as np
import pytest

import literal
from literal import Array2D, Bounded, ErrorSpec, LiteralTestUtil, LiteralUtil, dtypes, golden
from literal.conversion import as_array
from literal.tensors import from_tensor, to_tensor
from literal.testing.recording import Goldens
from refutil import ReferenceUtil
from tests.support.needs import imported

torch = imported("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, of its beta features

NAMES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
    *("bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
]


def patterns(name):
    """256 elements and their bytes, with -0 and NaNs of several payloads among the floats."""
    dtype = getattr(torch, name)
    raw = np.random.default_rng(0).integers(0, 256, (256, dtype.itemsize), np.uint8)
    raw[:, -1] = np.arange(256)
    if dtype.itemsize > 1:
        raw[127, -2], raw[255, -2] = 0xF1, 0x81
        raw[128, :-1] = 0
    return torch.from_numpy(raw.copy()).view(dtype).reshape(16, 16), raw.reshape(16, 16, -1)


@pytest.mark.parametrize("name", NAMES)
def test_every_type_keeps_its_bits_both_ways(name):
    tensor, raw = patterns(name)
    array = as_array(tensor)
    assert array.dtype.name == name == dtypes.element_type(tensor.dtype).name
    assert array.tobytes() == raw.tobytes()
    back = to_tensor(array.T[::-1])
    assert back.dtype == tensor.dtype
    assert back.view(torch.uint8).numpy().tobytes() == raw.transpose(1, 0, 2)[::-1].tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_strides_scalars_and_empty_tensors(name):
    tensor, raw = patterns(name)
    assert as_array(tensor.T[1::3, 2:]).tobytes() == raw.transpose(1, 0, 2)[1::3, 2:].tobytes()
    assert as_array(tensor[7].expand(2, 16)).tobytes() == raw[7].tobytes() * 2
    for part in tensor[7, 15], tensor[:0]:
        assert to_tensor(as_array(part)).shape == as_array(part).shape == part.shape
    assert (
        as_array([tensor[7, 15], tensor[8, 0]]).tobytes() == raw.reshape(256, -1)[127:129].tobytes()
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_golden_keeps_the_bits(name, tmp_path):
    tensor, raw = patterns(name)
    golden.save(tmp_path / "g.safetensors", {"x": tensor.T})
    assert golden.load(tmp_path / "g.safetensors")["x"].T.tobytes() == raw.tobytes()


def test_bool():
    assert as_array(torch.tensor([True, False])).tolist() == [True, False]
    assert to_tensor(np.array([True, False])).dtype == torch.bool


def test_complex32_is_widened_exactly():
    parts = torch.tensor([[0.1, -0.0], [float("inf"), 6e-8]], dtype=torch.float16)
    array = as_array(torch.view_as_complex(parts).conj())
    assert array.dtype == np.complex64
    assert array.tobytes() == (parts.float() * torch.tensor([1, -1])).numpy().tobytes()
    assert as_array(torch.view_as_complex(parts)[0]).shape == ()


def test_float4_has_its_first_element_in_the_low_bits():
    packed = torch.tensor([[0x71, 0xA2]], dtype=torch.uint8)
    array = as_array(packed.view(torch.float4_e2m1fn_x2))
    assert array.astype(float).tolist() == [[0.5, 6.0, 1.0, -1.0]]
    assert torch.equal(to_tensor(array).view(torch.uint8), packed)
    with pytest.raises(ValueError, match="in pairs"):
        to_tensor(array[:, :3])


def test_lazy_conjugates_and_negations_are_applied():
    tensor = torch.tensor([1 + 2j, 3 - 4j])
    assert tensor.conj().is_conj()
    assert tensor.conj().imag.is_neg()
    assert as_array(tensor.conj()).tolist() == [1 - 2j, 3 + 4j]
    assert as_array(tensor.conj().imag).tolist() == [-2, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_are_left_alone(dtype):
    weight = torch.nn.Parameter(torch.tensor([1.0, 2.0], dtype=dtype))
    doubled = weight * 2
    literal.assert_equal([1, 2], weight)
    literal.assert_equal([2, 4], doubled)
    doubled.sum().backward()
    literal.assert_equal([2, 2], weight.grad)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sparse_layouts(layout, dtype):
    dense = torch.tensor([[0, 1, 0, 0], [2, 0, 0, 3]], dtype=dtype).repeat(2, 1)
    blocks = (2, 2) if layout.startswith("b") else None
    sparse = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    assert as_array(sparse).tobytes() == as_array(dense).tobytes()


def test_sparse_entries_add_up_and_keep_their_sign():
    repeated = torch.sparse_coo_tensor([[2, 0, 2]], [1.0, -0.0, 2.0], (4,))
    assert as_array(repeated).tobytes() == np.float32([-0.0, 0, 3, 0]).tobytes()
    rows = torch.tensor([[0.0, 0], [1, 2]])
    literal.assert_equal(rows, rows.to_sparse(1))
    literal.assert_equal(rows[1, 1], rows[1, 1].to_sparse())
    literal.assert_equal(rows * 0, (rows * 0).to_sparse())
    literal.assert_equal(rows, rows.to_mkldnn())


def test_a_tensor_on_another_device_is_copied():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    on_device = torch.tensor([1.5, -2], dtype=torch.bfloat16).to("lazy")
    assert as_array(on_device).tolist() == [1.5, -2]


def fake():
    with torch._subclasses.FakeTensorMode():
        return torch.zeros(2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.zeros(2, device="meta"), "has no values"),
        (fake, "has no values"),
        (lambda: torch.quantize_per_tensor(torch.zeros(2), 1.0, 0, torch.qint8), "int_repr"),
        (lambda: torch.nested.nested_tensor([torch.zeros(2)]), "unbind"),
        (lambda: torch.masked.masked_tensor(torch.zeros(2), torch.zeros(2) > 0), "wraps"),
        (lambda: torch.zeros(2, dtype=torch.uint8).view(torch.bits8), "torch.bits8 is not"),
        (lambda: torch.zeros(2, dtype=torch.uint8).view(torch.uint4), "torch.uint4 is not"),
    ],
)
def test_a_tensor_that_is_no_array_is_refused(make, message):
    with pytest.raises(TypeError, match=message):
        literal.compare(np.zeros(2, np.float32), make())


@pytest.mark.parametrize("name", ["int4", "float8_e3m4"])
def test_a_type_that_pytorch_lacks_is_refused(name):
    with pytest.raises(TypeError, match=f"PyTorch has no tensors of {name}"):
        to_tensor(np.zeros(2, dtypes.element_type(name)))


def test_each_direction_takes_only_its_own_kind():
    with pytest.raises(TypeError, match="expected a PyTorch tensor"):
        from_tensor(np.zeros(2))
    with pytest.raises(TypeError, match="plain NumPy array"):
        to_tensor(np.ma.masked_array([1.0], [True]))


def test_to_tensor_copies():
    array = np.zeros(2, np.float32)
    to_tensor(array).add_(1)
    assert not array.any()


def bfloat16(values):
    return torch.tensor(values, dtype=torch.bfloat16, requires_grad=True)


def test_comparisons_see_one_step():
    expected, actual = bfloat16([[1.0, 2.0]]), bfloat16([[1.0, 2.015625]])
    assert "1 of 2 elements (50%) of bfloat16[1,2]" in str(literal.compare(expected, actual))
    assert not literal.compare(expected, expected.float())
    literal.assert_near(expected, actual, ErrorSpec(ulp=1))
    literal.assert_near(expected, actual, ErrorSpec(bfloat16([0, 0.015625])))
    assert not literal.compare(expected, actual, ErrorSpec(bfloat16([0.015625, 0])))
    assert not literal.compare(Bounded(expected, bfloat16(0.001), torch.bfloat16), actual)
    LiteralTestUtil.ExpectR2Equal([[1.0, 2.0]], expected)
    with pytest.raises(AssertionError):
        LiteralTestUtil.ExpectR2NearArray2D(Array2D(expected), actual, ErrorSpec(0.001))


def test_structures_of_tensors():
    x = bfloat16([[1.0, 3.0], [4.0, 2.0]])
    literal.assert_equal(([3, 4], [1, 0]), x.max(1))
    literal.assert_equal([x[0], x[1]], list(x))
    literal.assert_equal(x, list(x))
    assert not literal.compare(x.max(1), x.min(1))


def test_containers_and_references_take_tensors_and_their_types():
    x = bfloat16([[1.0, 2.0]])
    assert Array2D(x) == x
    assert Array2D(1, 2, x[0, 1], dtype=torch.float16).dtype == np.float16
    literal.assert_equal(x[0], LiteralUtil.CreateR1([1, 2], dtype=torch.bfloat16))
    literal.assert_equal(x @ x.T, ReferenceUtil.MatmulArray2D(x, x.T))


def test_a_scalar_tensor_stands_for_a_number():
    one, three = bfloat16([1.0, 3.0])
    literal.assert_equal([[1, 2, 3]], literal.MakeLinspaceArray2D(one, three, 1, 3))
    literal.assert_equal(
        LiteralUtil.CreateRandomLiteral([4], 1, 3), LiteralUtil.CreateRandomLiteral([4], one, three)
    )


def test_the_goldens_fixture_records_and_checks_tensors(tmp_path):
    def check(value, record=False):
        Goldens(tmp_path / "test_x.py", "test_x", record, "--record").assert_matches(value)

    x = bfloat16([[1.0, 3.0], [4.0, 2.0]])
    check(x.max(1), record=True)
    check(x.max(1))
    with pytest.raises(AssertionError, match="Mismatch"):
        check(x.max(0))


def test_literal_does_not_load_pytorch():
    code = "import literal, sys; literal.assert_equal([1], [1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

import hashlib
import io
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from literal import Bounded, ErrorSpec, LowPrecisionFPErrorSpec, compare, dtypes, golden
from literal.files.formats import tensors
from tests.support.values import corner_values, every_type, same_bits

FULL_SPEC = ErrorSpec(
    np.array([0.5, np.inf]),
    np.inf,
    True,
    ulp=3,
    all_nans_are_equivalent=False,
    fewer_infs_ok=True,
    allow_integer_rounding_difference=True,
    low_precision_fp_error_spec=LowPrecisionFPErrorSpec("bfloat16", 2),
)
RELEASED = Path(__file__).parent / "released_goldens"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "case.safetensors"


@every_type
def test_every_type_comes_back_bit_for_bit(dtype, path):
    values = corner_values(dtype, 24).reshape(2, 3, 4)
    arrays = {
        "whole": values,
        "strided": values.transpose(2, 0, 1)[::-2],
        "scalar": values[1, 2, 3, ...],
        "empty": values[:, :0],
    }
    golden.save(path, arrays)
    loaded = golden.load(path)
    assert loaded.keys() == arrays.keys()
    assert all(same_bits(loaded[name], arrays[name]) for name in arrays)
    assert loaded.spec is None


@pytest.mark.parametrize("spec", [ErrorSpec(), ErrorSpec(2**63 + 1, 0.1), FULL_SPEC], ids=repr)
def test_the_spec_comes_back(spec, path):
    golden.save(path, {"x": [1, 2]}, spec, provenance={"seed": 3})
    loaded = golden.load(path)
    assert (list(loaded), loaded.spec, loaded.provenance) == (["x"], spec, {"seed": 3})


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64", "bool"])
def test_a_bounded_comes_back_whole(dtype, path):
    options = {"rms_limit": 0.5, "bias_limit": 0.25, "scale": 7, "alternatives": [[1, 1]]}
    options["distinct_axis"] = 0
    saved = Bounded([1, 0], [0.25, 0], dtype, **options)
    golden.save(path, {"y": saved})
    loaded = golden.load(path)["y"]
    assert vars(saved).keys() == {"value", "tolerance", "dtype", "probes", *options}, (
        "the format lacks one"
    )
    for name, value in vars(saved).items():
        assert np.array_equal(getattr(loaded, name), value), name


def test_the_same_arrays_give_the_same_bytes():
    a, b = np.arange(6, dtype="<f4").reshape(2, 3), corner_values(dtypes.element_type("int4"))
    first = golden.encode({"a": a, "b": b}, FULL_SPEC)
    for _ in range(10):
        assert golden.encode({"b": b, "a": np.asfortranarray(a.astype(">f4"))}, FULL_SPEC) == first


def test_the_library_reads_it_and_the_checksum_is_as_documented(path):
    golden.save(path, {"é": np.int16([[1, -2]]), "a": np.complex128(1 + 2j)})
    with safetensors.safe_open(path, "numpy") as file:
        record = json.loads(file.metadata()["refutil"])
        assert file.get_tensor("a").tolist() == [1, 2]
    hashed = (
        b'{"bounded":{},"format":1,"provenance":{"source":"literal.golden.save"},"spec":null,'
        b'"types":{"a":"complex128"}}'
        b'["a","float64",[2]]' + np.array([1, 2], "<f8").tobytes() + b'["\\u00e9","int16",[1,2]]'
        b"\x01\x00\xfe\xff"
    )
    assert record["checksum"] == hashlib.sha256(hashed).hexdigest()


def test_no_damaged_byte_or_truncation_goes_unnoticed():
    data = golden.encode({"w": np.int8([1, 2]), "z": np.complex128([1j])}, ErrorSpec(0.5))
    damaged = [data[:length] for length in range(len(data))] + [data + b"\0"]
    for place in range(len(data)):
        damaged += [
            data[:place] + bytes([data[place] ^ bit]) + data[place + 1 :] for bit in (1, 32)
        ]
    for each in damaged:
        for allow_plain in False, True:
            with pytest.raises(ValueError, match=r"damaged|newer"):
                golden.decode(each, allow_plain=allow_plain)


def test_a_newer_format_says_so(path):
    path.write_bytes(golden.encode({"x": 1}).replace(b'format\\":1', b'format\\":3'))
    with pytest.raises(ValueError, match=r"case\.safetensors: .*format 3, newer .* upgrade"):
        golden.load(path)


def test_a_plain_safetensors_file_is_not_a_golden(path):
    safetensors.numpy.save_file({"x": np.ones(2)}, path, {"format": "np"})
    with pytest.raises(ValueError, match="not a golden file"):
        golden.load(path)
    assert golden.load(path, allow_plain=True)["x"].tolist() == [1, 1]


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    golden.save(path, {"x": 1})

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        golden.save(path, {"x": 2})
    assert golden.load(path)["x"] == 1
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((np.ones(2),), TypeError, "must map names"),
        (({0: 1},), TypeError, "must be a str"),
        (({"__metadata__": 1},), ValueError, "reserved"),
        (({"__refutil__/abs": 1},), ValueError, "reserved"),
        (({"x": "text"},), TypeError, "not an element type"),
        (({"x": 1}, 0.1), TypeError, "must be an ErrorSpec"),
        (({"x": Bounded(1, 0, "float32")}, ErrorSpec()), TypeError, "own tolerance"),
    ],
)
def test_misuse_writes_nothing(arguments, error, words, path):
    with pytest.raises(error, match=words):
        golden.save(path, *arguments)
    assert not path.exists()


# Files that releases wrote. Never write them again: a later release must open them as they are.
def test_format_1_arrays_open():
    loaded = golden.load(RELEASED / "format1_arrays.safetensors")
    assert (loaded.spec, loaded.provenance) == (FULL_SPEC, {"source": "format 1"})
    assert same_bits(loaded.pop("scalar"), np.uint32(0x7FC00123).view(np.float32))
    assert same_bits(loaded.pop("empty"), np.zeros((2, 0), np.complex128))
    assert len(loaded) == 32
    for name, array in loaded.items():
        dtype = dtypes.element_type(name)
        if dtypes.is_inexact(dtype):
            values = [0.5, 2 + 1j if dtypes.is_complex(dtype) else 2]
        else:
            values = list(dtypes.integer_range(dtype))
        assert (array.dtype, dtypes.widen(array).tolist()) == (dtype, values)


def test_format_1_bounded_opens():
    loaded = golden.load(RELEASED / "format1_bounded.safetensors")["y"]
    assert (loaded.value.tolist(), loaded.tolerance.tolist()) == ([0.1, 3], [0.001, 0])
    assert (loaded.rms_limit, loaded.scale, loaded.alternatives.tolist()) == (0.5, 2, [[0.1, 4]])
    assert compare(loaded, dtypes.round_to([0.1, 4], "bfloat16"))
    assert not compare(loaded, dtypes.round_to([0.1, 5], "bfloat16"))


def test_the_container_has_the_bytes_that_the_library_would_give_it():
    arrays = {
        f"{prefix}{dtype}": corner_values(dtype, 3)
        for dtype in tensors.TYPES.values()
        for prefix in ("é\n", "a", '"')
    }
    specs = {
        name: safetensors.TensorSpec(
            dtype=each.dtype.name, shape=[3], data_ptr=each.ctypes.data, data_len=each.nbytes
        )
        for name, each in arrays.items()
    }
    tensors.write(arrays, {"key": '{"a":"\\u00e9"}'}, stream := io.BytesIO())
    assert stream.getvalue() == safetensors.serialize(specs, {"key": '{"a":"\\u00e9"}'})


def test_format_2_opens_with_its_probes():
    loaded = golden.load(RELEASED / "format2_probes.safetensors")["y"]
    assert loaded.probes.names == ["the constant 64", "the constant 1e-05"]
    assert compare(loaded, dtypes.round_to(loaded.value, "bfloat16"))
    biased = compare(loaded, dtypes.round_to(loaded.value * 1.001, "bfloat16"))
    assert "the errors are systematic" in biased.reason


def test_only_a_file_with_probes_has_format_2():
    loaded = golden.load(path := RELEASED / "format2_probes.safetensors")
    assert golden.encode(loaded, provenance=loaded.provenance) == path.read_bytes()
    assert b'format\\":2' in path.read_bytes()
    assert b'format\\":1' in golden.encode({"y": replace(loaded["y"], probes=None)})


@pytest.mark.parametrize("change", [{"names": []}, {"positions": np.arange(1024) + 1}])
def test_probes_that_do_not_fit_their_value_are_refused(change):
    loaded = golden.load(RELEASED / "format2_probes.safetensors")["y"]
    with pytest.raises(ValueError, match="the probes"):
        replace(loaded, probes=replace(loaded.probes, **change))

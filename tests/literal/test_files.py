import io
import zipfile

import ml_dtypes
import numpy as np
import pytest

from literal import compare, dtypes, golden
from literal.files import named_arrays
from tests.support.files import read_array, read_arrays
from tests.support.values import corner_values, every_type, same_bits


@pytest.fixture
def save(tmp_path):
    def write(name, data):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write


def npy_bytes(array, saver=np.save):
    stream = io.BytesIO()
    saver(stream, array)
    return stream.getvalue()


@every_type
@pytest.mark.parametrize("file_format", named_arrays.WRITERS)
def test_what_we_write_reads_back(dtype, file_format, tmp_path):
    values = corner_values(dtype, 60).reshape(3, 4, 5).transpose(2, 0, 1)
    if file_format == "csv":  # text keeps a NaN, but not its payload
        values = np.where(np.isnan(dtypes.widen(values)), np.ones_like(values), values)
    named_arrays.write_folder(tmp_path, {"x": values}, file_format)
    assert same_bits(read_array(tmp_path / f"x.{file_format}", dtype, (5, 3, 4)), values)


@every_type
def test_what_numpy_saves_is_read(dtype, save):
    values = np.asfortranarray(corner_values(dtype, 6).reshape(2, 3))
    assert same_bits(read_array(save("x.npy", npy_bytes(values)), dtype), values)


def test_a_big_endian_npy_is_read(save):
    path = save("x.npy", npy_bytes(np.array([1, 2], ">i2")))
    assert same_bits(read_array(path, "float32", (1, 2)), np.int16([1, 2]))


@pytest.mark.parametrize("hint", [None, "float16", "int16", "float8_e4m3fn"])
def test_an_npy_that_lost_its_type_asks_for_it(hint, save):
    with pytest.raises(ValueError, match=r"x\.npy: .*give --dtype"):
        read_array(save("x.npy", npy_bytes(np.ones(2, ml_dtypes.bfloat16))), hint)


@pytest.mark.parametrize(
    "text",
    [
        "1 -2 3 40",
        "1,-2,3,40,",
        "1, -2,\r\n3, 40,\r\n\r\n",
        "\ufeff1\t-2\r3\t40",
        "1,-2,,\n3,40,,\n,,,\n",
        "[[ 1 -2]\n [ 3 40]]",
        "{0x01, -0x02, +3, 0X28}",
        "1.000000000000000000e+00 -2.0 3. 4e1",
        "1\xa0\u22122 003 40",
        '"1";"-2"\n"3";"40"',
        "# shape 2,2 int8\n1 -2\n3 40",
    ],
)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_text_as_people_save_it(text, dtype, save):
    if dtype == "float32" and "0x" in text:
        text = "0x1p0 -0x1p+1 0x1.8p1 0X1.4P5"
    assert read_array(save("x.TXT", text), dtype, (2, 2)).tolist() == [
        [1, -2],
        [3, 40],
    ]


@pytest.mark.parametrize(
    ("text", "dtype", "words"),
    [
        ("1 2\n3 oops", "float32", "line 2: cannot read 'oops' as float32"),
        ("1 2 ... 4", "int8", "cannot read '...'"),
        ("1,2\n3,,4", "int8", "line 2 has an empty field"),
        ("1,2\r,3,4", "int8", "empty field"),
        ("1,5 2,5", "float32", "comma inside a number"),
        ('"1,500"\n"2,500"', "float32", "comma inside a number"),
        ("1;2;3,5", "float32", "comma inside a number"),
        ("1,(2),3,4", "float32", "cannot read"),
        ("1,5;2,5", "float32", "comma inside a number"),
        ("1 2 3 4.5", "int8", "cannot read '4.5' as int8"),
        ("1 2 3 1e999999999", "int8", "cannot read"),
        ("1 2 3 nan", "int8", "cannot read"),
        ("1 2 3 128", "int8", "int8 cannot hold 128"),
        ("1 2 3 1e39", "float32", "float32 cannot hold"),
        ("1 2 3 1e999", "float64", "cannot read '1e999'"),
        ("1 0 1 2", "bool", "bool cannot hold 2"),
        ("1 2 3", "int8", r"holds 3 values, but int8\[2,2\] has 4"),
        ("", "int8", "holds 0 values"),
        ("1 2 3 4".encode("utf-16"), "int8", "not UTF-8"),
    ],
)
def test_bad_text_names_the_file_and_the_cause(text, dtype, words, save):
    with pytest.raises(ValueError, match=rf"x\.csv: .*{words}"):
        read_array(save("x.csv", text), dtype, (2, 2))


def test_text_is_read_without_rounding_twice(save):
    assert read_array(save("x.txt", "9007199254740993 -1"), "int64")[0] == 2**53 + 1
    halfway = "1.000000059604644775390625"
    path = save("x.txt", f"{halfway} {halfway}001 -{halfway}001 7.038531e-26 -nan")
    patterns = [0x3F800000, 0x3F800001, 0xBF800001, 0x15AE43FD, 0xFFC00000]
    assert dtypes.bits(read_array(path, "float32")).tolist() == patterns


GOOD_NPY = npy_bytes(np.arange(4.0))


@pytest.mark.parametrize(
    ("name", "data", "dtype", "words"),
    [
        ("x.npy", GOOD_NPY[:-1], None, "truncated"),
        ("x.npy", GOOD_NPY[:20], None, "header is damaged"),
        ("x.npy", GOOD_NPY * 2, None, "data after its array"),
        ("x.npy", GOOD_NPY.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"), None, "trunc"),
        ("x.npy", npy_bytes(np.array([{}])), None, "pickled"),
        ("x.npy", npy_bytes(np.array(["a"])), None, "not an element type"),
        ("x.npz", npy_bytes(np.array([{}]), np.savez), None, "pickled"),
        ("x.npz", npy_bytes(np.ones(9), np.savez)[:-9], None, "truncated"),
        ("x.bin", b"12345", "float32", "5 bytes are not a whole number of float32"),
        ("x.bin", b"1234", None, "give --dtype"),
        ("x.bin", b"", "int8", "it is empty"),
        ("x.bin", b"\1\2", "bool", "byte 1 is 0x02"),
        ("x.bin", b"\xff\x0f\x17", "int4", "byte 2 is 0x17"),
        ("x.dat", b"1234", "int8", "suffix does not tell"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(name, data, dtype, words, save):
    with pytest.raises(ValueError, match=f"{name}.*: .*{words}"):
        read_array(save(name, data), dtype)


@pytest.mark.parametrize("target", ["folder", "all.npz", "all.safetensors"])
def test_any_name_stays_a_name(target, tmp_path):
    names = [
        "../up",
        "/root",
        "a/b;c",
        ".hidden",
        "w",
        "W",
        "",
        "%",
        "%41",
        "x.npy",
        "é\n",
        "nul\0",
    ]
    arrays = {name: np.int8(number) for number, name in enumerate(names)}
    named_arrays.write_arrays(tmp_path / "in" / target, arrays)
    assert compare(arrays, read_arrays(tmp_path / "in" / target))
    assert [path.name for path in tmp_path.glob("*/*")] == [target]
    if target == "folder":
        assert len({path.name.lower() for path in tmp_path.glob("in/folder/*.npy")}) == len(names)


def test_a_folder_may_mix_formats_and_nest(save, tmp_path):
    save("0.bin", b"\1"), save("conv/bias.txt", "2"), save(".DS_Store", b"?")
    golden.save(tmp_path / "3.safetensors", {"any": np.int8([3])})
    found = {
        name: each.read("int8").item() for name, each in named_arrays.open_arrays(tmp_path).items()
    }
    assert found == {"0": 1, "conv/bias": 2, "3": 3}
    save("0.txt", "1")
    with pytest.raises(ValueError, match=r"0\.txt: .*0\.bin also holds '0'"):
        named_arrays.open_arrays(tmp_path)


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="holds no arrays"):
        named_arrays.open_arrays(tmp_path)


def test_an_archive_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "x.npz", np.zeros(1000))
    monkeypatch.setattr(named_arrays, "MAX_UNPACKED_BYTES", 999)
    monkeypatch.delattr(zipfile.ZipFile, "read")
    with pytest.raises(ValueError, match="unpacks to over"):
        named_arrays.open_arrays(tmp_path / "x.npz")


VALUES = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
SAMPLES = {
    "x.npy": npy_bytes(VALUES),
    "x.npz": npy_bytes(VALUES, np.savez),
    "packed.npz": npy_bytes(VALUES, np.savez_compressed),
    "x.safetensors": golden.encode({"x": VALUES}),
    "x.csv": b"-6.0,-5.0,-4.0,-3.0\n-2.0,-1.0,0.0,1.0\n2.0,3.0,4.0,5.0\n",
    "x.bin": VALUES.tobytes(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_an_array_or_an_error_that_names_it(name, save, damaged_copies):
    refused = 0
    for data in damaged_copies(SAMPLES[name], 300):
        try:
            array = read_array(save(name, data), "float32", (3, 4))
        except ValueError as error:
            assert name in str(error)
            refused += 1
        else:
            assert array.size == 12
    assert refused >= 100


@pytest.mark.parametrize("name", ["all.npy", "all.bin"])
def test_a_single_arrays_suffix_makes_no_folder(name, tmp_path):
    with pytest.raises(ValueError, match="could hold only one array"):
        named_arrays.write_arrays(tmp_path / name, {"a": np.zeros(2), "b": np.zeros(2)})
    assert not (tmp_path / name).exists()

import contextlib
import io
import os
import struct
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest

from remx.errors import MXNetError
from remx.formats.arrays import StoredArray, dumps, load, loads, read_record, save, write_record
from remx.formats.stored import DTYPE_NAMES, dtype_named

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
TABLE = np.arange(6, dtype="float32").reshape(2, 3)
TAIL = struct.pack("<iii", 1, 0, 0) + TABLE.tobytes()


def dense(values, **options):
    values = np.asarray(values)
    return StoredArray(values, values.shape, **options)


def csr(indices=(2, 0), indptr=(0, 2, 2)):
    return StoredArray(np.float32([1, 2]), (2, 3), "csr", np.array(indices), np.array(indptr))


def row_sparse(indices=(1, 3)):
    return StoredArray(TABLE, (5, 3), "row_sparse", np.array(indices))


def named_file():
    return dumps({"w": dense(TABLE), "rows": row_sparse(), "csr": csr(), "bias": dense([7, 8])})


def patched(content, offset, layout, *values):
    content = bytearray(content)
    struct.pack_into(layout, content, offset, *values)
    return content


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def npz(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name + ".npy", content if isinstance(content, bytes) else npy(content))
    return file.getvalue()


def csr_members():
    header = b"\x93NUMPY\x01\x00\x20\x00{'descr': '|s3{'descr': '<i8', \n"
    parts = {"data": [1.0, 2.0], "indptr": [0, 2, 2], "indices": [2, 0], "shape": [2, 3]}
    return {f"m/{name}": part for name, part in (parts | {"format": header + b"csr"}).items()}


@pytest.mark.parametrize(
    ("header", "numpy_shape"),
    [
        (struct.pack("<III", 2, 2, 3), False),
        (struct.pack("<Iiqq", V1, 2, 2, 3), False),
        (struct.pack("<Iiiqq", V2, 0, 2, 2, 3), False),
        (struct.pack("<Iiiqq", V3, 0, 2, 2, 3), True),
    ],
)
def test_each_layout_is_read(header, numpy_shape):
    array = read_record(header + TAIL)
    np.testing.assert_array_equal(array.values, TABLE, strict=True)
    assert (array.shape, array.device, array.numpy_shape) == ((2, 3), (1, 0), numpy_shape)


def test_list_file_has_mxnets_bytes():
    record = struct.pack("<Iiiqq", V2, 0, 2, 2, 3) + TAIL
    start = struct.pack("<QQQ", 0x112, 0, 1)
    assert dumps([dense(TABLE)]) == start + record + bytes(8)
    assert dumps({"é": dense(TABLE)}) == start + record + struct.pack("<QQ", 1, 2) + "é".encode()
    assert loads(dumps({})) == []


def test_csr_record_has_mxnets_bytes():
    shapes = struct.pack("<Iiiqiqq", V2, 2, 1, 2, 2, 2, 3)
    tail = struct.pack("<iiiiiqiiq", 1, 0, 0, 6, 1, 3, 6, 1, 2)
    assert write_record(csr()) == shapes + tail + struct.pack("<2f5q", 1, 2, 0, 2, 2, 2, 0)


@pytest.mark.parametrize("name", DTYPE_NAMES)
@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (2, 1, 3)])
def test_values_survive_and_own_their_memory(name, shape, tmp_path):
    values = np.random.default_rng(0).integers(0, 3, shape).astype(dtype_named(name))
    save(tmp_path / "a", {"odd": dense(np.int8([1])), "x": dense(values, device=(2, 1))})
    for loaded in load(tmp_path / "a"), loads((tmp_path / "a").read_bytes()):
        array = loaded["x"]
        assert (array.values.dtype, array.shape, array.device) == (values.dtype, shape, (2, 1))
        assert array.values.tobytes() == values.tobytes()
        assert all(array.values.flags[f] for f in ("WRITEABLE", "ALIGNED", "OWNDATA", "C"))


def test_bfloat16_has_code_12():
    record = write_record(dense(np.array([1.5], ml_dtypes.bfloat16)))
    assert record[-6:] == struct.pack("<iH", 12, 0x3FC0)


@pytest.mark.parametrize(
    "values", [TABLE.T, TABLE[:, ::2], TABLE.astype(">f4"), np.broadcast_to(TABLE[0], (4, 3))]
)
def test_any_memory_layout_is_saved_by_value(values):
    np.testing.assert_array_equal(read_record(write_record(dense(values))).values, values)


@pytest.mark.parametrize("numpy_shape", [False, True])
def test_no_array_survives(numpy_shape):
    array = read_record(write_record(StoredArray(None, (), numpy_shape=numpy_shape)))
    assert (array.values, array.numpy_shape) == (None, numpy_shape)


def test_sparse_arrays_survive():
    loaded = loads(named_file())
    assert list(loaded) == ["w", "rows", "csr", "bias"]
    assert (loaded["rows"].shape, loaded["rows"].indices.tolist()) == ((5, 3), [1, 3])
    assert (loaded["csr"].indices.tolist(), loaded["csr"].indptr.tolist()) == ([2, 0], [0, 2, 2])
    assert dumps(loaded) == named_file()


@pytest.mark.parametrize("content", [named_file(), npy(TABLE), npz(csr_members())], ids=len)
def test_file_cut_at_any_byte_is_refused(content):
    for size in range(len(content)):
        with pytest.raises(MXNetError):
            loads(content[:size])


def test_tail_zeroed_from_any_byte_is_refused():
    content = named_file()
    for size in range(len(content)):
        with pytest.raises(MXNetError):
            loads(content[:size].ljust(len(content), b"\0"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "content",
    [named_file(), npy(TABLE), npz(csr_members()), npz({"a": TABLE}, zipfile.ZIP_DEFLATED)],
    ids=len,
)
def test_any_damaged_byte_loads_or_is_an_mxnet_error(content):
    refused = 0
    for offset in range(len(content)):
        for mask in (0x01, 0x40, 0xFF):
            try:
                loads(patched(content, offset, "B", content[offset] ^ mask))
            except MXNetError:
                refused += 1
    assert refused > len(content)


@pytest.mark.parametrize(
    ("offset", "layout", "values", "cause"),
    [
        (0, "6s", [b"<html>"], "starts with b'<html>"),
        (16, "<Q", [2**40], "1099511627776 arrays"),
        (28, "<i", [7], "storage type 7"),
        (32, "<i", [2**30], "rank"),
        (36, "<qq", [2**15, 2**15], "4294967296 bytes"),
        (36, "<qq", [-2, -3], "negative"),
        (36, "<qq", [0, 2**62], "impossible"),
        (52, "<i", [0], "device type 0"),
        (60, "<i", [99], "dtype code 99"),
        (-4, "4s", [b"\xff\xfeab"], "UTF-8"),
    ],
)
def test_damage_is_named_before_any_large_allocation(offset, layout, values, cause, tmp_path):
    path = tmp_path / "net.params"
    path.write_bytes(patched(named_file(), offset, layout, *values))
    tracemalloc.start()
    try:
        with pytest.raises(MXNetError, match=f"net.params.*{cause}"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_all_zero_csr_array_may_omit_indptr():
    shapes = struct.pack("<Iiiqiqq", V2, 2, 1, 0, 2, 2, 3)
    array = read_record(shapes + struct.pack("<iiiiiqiiq", 1, 0, 0, 6, 1, 0, 6, 1, 0))
    assert (array.shape, array.indptr.tolist()) == ((2, 3), [0, 0, 0])


def test_trailing_bytes_are_refused():
    with pytest.raises(MXNetError, match="3 stray bytes"):
        loads(named_file() + b"abc")
    with pytest.raises(MXNetError, match="stray"):
        read_record(write_record(csr()) + b"\0")


def test_repeated_name_is_refused():
    with pytest.raises(MXNetError, match="named 'a'"):
        loads(dumps({"a": dense(TABLE), "b": dense(TABLE)})[:-1] + b"a")


@pytest.mark.parametrize(
    ("array", "offset", "index", "cause"),
    [
        (row_sparse(), -8, 5, "row index 5"),
        (row_sparse(), -8, -1, "row index -1"),
        (row_sparse(), -8, 1, "twice"),
        (csr(), -8, 3, "column index 3"),
        (csr(), -32, 10**7, "indptr"),
        (csr(), -24, 1, "indptr"),
        (csr(), -40, 1, "indptr"),
    ],
)
def test_bad_sparse_index_is_refused(array, offset, index, cause):
    with pytest.raises(MXNetError, match=cause):
        read_record(patched(write_record(array), offset, "<q", index))


@pytest.mark.parametrize(
    "arrays", [[csr(indices=(9, 0))], [dense([1j])], {"a\0": dense(TABLE)}, {1: dense(TABLE)}]
)
def test_what_could_not_be_loaded_is_not_saved(arrays, tmp_path):
    save(tmp_path / "a", [dense(TABLE)])
    with pytest.raises(MXNetError):
        save(tmp_path / "a", arrays)
    assert os.listdir(tmp_path) == ["a"]
    np.testing.assert_array_equal(load(tmp_path / "a")[0].values, TABLE)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(MXNetError, match=r"absent.*No such file"):
        load(tmp_path / "absent")


def test_pipe_is_read():
    source, sink = os.pipe()
    os.write(sink, named_file())
    os.close(sink)
    with contextlib.closing(os.fdopen(source)):
        assert dumps(load(f"/dev/fd/{source}")) == named_file()


@pytest.mark.parametrize("pack", [lambda a: dumps([dense(a)]), npy, lambda a: npz({"a": a})])
def test_loading_holds_one_copy(pack, tmp_path):
    values = np.zeros(2**22, "float32")
    (tmp_path / "a").write_bytes(pack(values))
    tracemalloc.start()
    try:
        load(tmp_path / "a")
        assert tracemalloc.get_traced_memory()[1] < 1.25 * values.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("values", [TABLE, TABLE.T, TABLE.astype(">i4"), np.float64(2), TABLE[:0]])
def test_numpy_files_are_read(values):
    (single,) = loads(npy(values))
    member = loads(npz({"arg:0.weight": values}, zipfile.ZIP_DEFLATED))["arg:0.weight"]
    assert single.whole_file and not member.whole_file
    for array in single, member:
        np.testing.assert_array_equal(array.values, values)
        assert array.numpy_shape and array.values.dtype.isnative and array.values.flags.c_contiguous


def test_sparse_member_is_read_and_checked():
    ((name, array),) = loads(npz(csr_members())).items()
    assert (name, array.stype, array.shape, array.indices.tolist()) == ("m", "csr", (2, 3), [2, 0])
    with pytest.raises(MXNetError, match="column index 3"):
        loads(npz(csr_members() | {"m/indices": [3, 0]}))


def test_pickled_objects_are_refused():
    with pytest.raises(MXNetError, match="dtype object"):
        loads(npz({"a": np.array([{}], object)}))

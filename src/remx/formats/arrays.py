"""Files of arrays: the NDArray list file (.params) in its four layouts, and MXNet 2.0's files."""

import io
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from remx.errors import MXNetError
from remx.files import atomic_write, local_path
from remx.formats.stored import (
    DTYPE_NAMES,
    Reader,
    StoredArray,
    check_structure,
    completed,
    dtype_named,
)

__all__ = ["StoredArray", "dumps", "load", "loads", "read_record", "save", "write_record"]

Buffer = bytes | bytearray | memoryview
Loaded = list[StoredArray] | dict[str, StoredArray]
Savable = Sequence[StoredArray] | Mapping[str, StoredArray]

_LIST_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_NPY_START, _ZIP_START = b"\x93N", b"PK"
_STYPES = ("default", "row_sparse", "csr")  # By code, which is also the number of index arrays.
_DEVICE_TYPES = (1, 2, 3, 5)  # cpu, gpu, cpu_pinned, cpu_shared
_MAX_RANK = 64
_SMALLEST_RECORD = 4


def load(path: str | os.PathLike[str]) -> Loaded:
    """The arrays of a file: a dict if it names them, else a list."""
    path = local_path(path)
    with _explained(f"Cannot load arrays from {path!r}"), open(path, "rb") as file:
        if not file.seekable():
            return _read_buffer(file.read())
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        start = file.peek(2)[:2]
        if start == _ZIP_START:
            return _read_archive(file, size)
        return _read_stream(Reader(file.readinto, size), start)


def loads(buffer: Buffer) -> Loaded:
    """The arrays of a file that is already in memory."""
    with _explained("Cannot load arrays from the buffer"):
        return _read_buffer(buffer)


def read_record(buffer: Buffer) -> StoredArray:
    """The array whose record is all of `buffer`, as in a pickle."""
    with _explained("Cannot read the array record"):
        reader = Reader.of_buffer(buffer)
        array = _read_record(reader)
        reader.require_end()
        return array


def save(path: str | os.PathLike[str], arrays: Savable) -> None:
    """Write a list file. If that fails, a previous file at `path` stays whole."""
    with _explained(f"Cannot save arrays to {os.fspath(path)!r}"), atomic_write(path) as file:
        file.writelines(_list_parts(arrays))


def dumps(arrays: Savable) -> bytes:
    """The bytes that `save` writes."""
    with _explained("Cannot save arrays"):
        return b"".join(_list_parts(arrays))


def write_record(array: StoredArray) -> bytes:
    """The record of one array."""
    with _explained("Cannot write the array record"):
        return b"".join(_record_parts(array))


@contextmanager
def _explained(prefix: str) -> Iterator[None]:
    try:
        yield
    except MXNetError as error:
        raise MXNetError(f"{prefix}: {error}") from error.__cause__
    except OSError as error:
        raise MXNetError(f"{prefix}: {error.strerror or error}") from error


def _read_buffer(buffer: Buffer) -> Loaded:
    content = memoryview(buffer).cast("B")
    start = bytes(content[:2])
    if start == _ZIP_START:
        return _read_archive(io.BytesIO(buffer), len(content))
    return _read_stream(Reader.of_buffer(content), start)


def _read_archive(file: BinaryIO, size: int) -> Loaded:
    from remx.formats.numpy_files import read_npz  # zipfile is slow to import.

    return read_npz(file, size)


def _read_stream(reader: Reader, start: bytes) -> Loaded:
    if start != _NPY_START:
        return _read_list(reader)
    from remx.formats.numpy_files import read_npy

    values = read_npy(reader)
    return [StoredArray(values, values.shape, numpy_shape=True, whole_file=True)]


def _read_list(reader: Reader) -> Loaded:
    if not reader.remaining:
        raise MXNetError("it is empty")
    start = reader.read(min(reader.remaining, 16))
    if not struct.pack("<QQ", _LIST_MAGIC, 0).startswith(start):
        raise MXNetError(f"it is not a file of arrays: it starts with {start!r}")
    (count,) = reader.numbers("Q", "the number of arrays")
    reader.require(count * _SMALLEST_RECORD, f"{count} arrays")
    arrays = []
    for position in range(count):
        with _explained(f"array {position + 1} of {count}"):
            arrays.append(_read_record(reader))
    (name_count,) = reader.numbers("Q", "the number of names")
    if name_count not in (0, count):
        raise MXNetError(f"damaged: it has {name_count} names for {count} arrays")
    named: dict[str, StoredArray] = {}
    for array in arrays[:name_count]:
        name = _read_name(reader)
        if name in named:
            raise MXNetError(f"two arrays are named {name!r}")
        named[name] = array
    reader.require_end()
    return named or arrays


def _read_name(reader: Reader) -> str:
    (length,) = reader.numbers("Q", "the length of a name")
    name = reader.read(length, "a name")
    if b"\0" in name:  # No writer puts zeros in a name, but a power cut does.
        raise MXNetError(f"damaged: the name {name[:80]!r} holds zero bytes")
    try:
        return name.decode()
    except UnicodeDecodeError:
        raise MXNetError(f"the name {name[:80]!r} is not UTF-8") from None


def _read_record(reader: Reader) -> StoredArray:
    (layout,) = reader.numbers("I", "the start of an array")
    numpy_shape = layout == _V3
    storage = reader.numbers("i", "the storage type")[0] if layout in (_V2, _V3) else 0
    if not 0 <= storage < len(_STYPES):
        raise MXNetError(f"unknown storage type {storage}")
    stored_shape = _read_shape(reader) if storage else None
    if layout in (_V1, _V2, _V3):
        shape = _read_shape(reader)
    elif layout <= _MAX_RANK:  # V0 starts with the rank itself.
        shape = reader.numbers(f"{layout}I", "a shape")
    else:
        raise MXNetError(f"damaged: no array starts with {layout:#010x}")
    if shape is None or not (shape or numpy_shape):
        return StoredArray(None, (), numpy_shape=numpy_shape)
    device = reader.numbers("ii", "the device")
    if device[0] not in _DEVICE_TYPES:
        raise MXNetError(f"unknown device type {device[0]}")
    parts = [(_read_dtype(reader), stored_shape if storage else shape)]
    parts += [(_read_dtype(reader), _read_shape(reader)) for _ in range(storage)]
    contents = []
    for dtype, part_shape in parts:
        if part_shape is None:
            raise MXNetError("part of a sparse array has no shape")
        contents.append(reader.array(part_shape, dtype))
    array = StoredArray(
        contents[0],
        shape,
        _STYPES[storage],
        indices=contents[-1] if storage else None,
        indptr=contents[1] if _STYPES[storage] == "csr" else None,
        device=device,
        numpy_shape=numpy_shape,
    )
    return completed(array)


def _read_shape(reader: Reader) -> tuple[int, ...] | None:
    (rank,) = reader.numbers("i", "a rank")
    if rank == -1:
        return None
    if not 0 <= rank <= _MAX_RANK:
        raise MXNetError(f"rank {rank} is impossible")
    shape = reader.numbers(f"{rank}q", "a shape")
    if any(size < 0 for size in shape):
        raise MXNetError(f"shape {shape} has a negative size")
    return shape


def _read_dtype(reader: Reader) -> np.dtype:
    (code,) = reader.numbers("i", "a dtype")
    if not 0 <= code < len(DTYPE_NAMES):
        raise MXNetError(f"unknown dtype code {code}")
    return dtype_named(DTYPE_NAMES[code])


def _list_parts(arrays: Savable) -> Iterator[bytes | memoryview]:
    names = [_packed_name(name) for name in arrays] if isinstance(arrays, Mapping) else []
    yield struct.pack("<QQQ", _LIST_MAGIC, 0, len(arrays))
    for key, array in arrays.items() if isinstance(arrays, Mapping) else enumerate(arrays):
        with _explained(f"array {key!r}"):
            parts = _record_parts(array)
        yield from parts
    yield struct.pack("<Q", len(names))
    yield from names


def _packed_name(name: str) -> bytes:
    if not isinstance(name, str) or "\0" in name:
        raise MXNetError(f"the name {name!r} is not a string free of zero bytes")
    encoded = name.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def _record_parts(array: StoredArray) -> list[bytes | memoryview]:
    values = array.values
    if values is None:
        return [struct.pack("<Iii", *((_V3, 0, -1) if array.numpy_shape else (_V2, 0, 0)))]
    check_structure(array)
    storage = _STYPES.index(array.stype)
    index_arrays = [np.asarray(a, np.int64) for a in (array.indptr, array.indices)[2 - storage :]]
    # Only V3 can hold a scalar, and MXNet reads sparse arrays only from V2.
    layout = _V3 if not storage and (array.numpy_shape or not array.shape) else _V2
    header = [struct.pack("<Ii", layout, storage)]
    if storage:
        header.append(_packed_shape(values.shape))
    header += [_packed_shape(array.shape), struct.pack("<ii", *array.device), _packed_dtype(values)]
    header += [_packed_dtype(part) + _packed_shape(part.shape) for part in index_arrays]
    return [b"".join(header), *map(_raw_bytes, (values, *index_arrays))]


def _packed_shape(shape: Sequence[int]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _packed_dtype(values: np.ndarray) -> bytes:
    if values.dtype.name not in DTYPE_NAMES:
        raise MXNetError(f"MXNet has no dtype {values.dtype}")
    return struct.pack("<i", DTYPE_NAMES.index(values.dtype.name))


def _raw_bytes(values: np.ndarray) -> memoryview:
    native = np.ascontiguousarray(values, dtype_named(values.dtype.name))
    return native.reshape(-1).view(np.uint8).data

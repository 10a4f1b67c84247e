"""The .npy and .npz files of MXNet 2.0. Nothing in them is ever unpickled."""

import tokenize
import zipfile
import zlib
from typing import BinaryIO

import numpy as np

from remx.errors import MXNetError
from remx.formats.stored import DTYPE_NAMES, Reader, StoredArray, completed, dtype_named

_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}
_HEADER_ERRORS = (ValueError, TypeError, IndexError, SyntaxError, tokenize.TokenError)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
_GREATEST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_FORMAT_SUFFIX = "/format"
_LONGEST_FORMAT_MEMBER = 1024


def read_npy(reader: Reader) -> np.ndarray:
    """The array that is all of `reader`, in C order and native byte order."""
    try:
        version = np.lib.format.read_magic(reader)
        if version not in _HEADER_READERS:
            raise MXNetError(f"version {version} of the .npy format is not supported")
        shape, fortran_order, dtype = _HEADER_READERS[version](reader)
    except _HEADER_ERRORS as error:
        raise MXNetError(f"damaged .npy header: {error}") from None
    name = "bfloat16" if dtype == np.dtype([("bfloat16", "<u2")]) else dtype.name
    if name not in DTYPE_NAMES:
        raise MXNetError(f"MXNet has no dtype {dtype}")
    shape = tuple(map(int, shape))
    values = reader.array(shape[::-1] if fortran_order else shape, dtype_named(name))
    reader.require_end()
    if not dtype.isnative:
        values.byteswap(inplace=True)
    return values.T.copy() if fortran_order else values


def read_npz(file: BinaryIO, size: int) -> dict[str, StoredArray]:
    """The arrays of a zip archive of `size` bytes, where a sparse array is a folder."""
    try:
        with zipfile.ZipFile(file) as archive:
            members, stypes = _read_members(archive, size)
    except _ZIP_ERRORS as error:
        raise MXNetError(f"damaged .npz archive: {error}") from None
    sparse = {name: _take_sparse(members, name, stype) for name, stype in stypes.items()}
    dense = {
        name: StoredArray(values, values.shape, numpy_shape=True)
        for name, values in members.items()
    }
    if repeated := dense.keys() & sparse.keys():
        raise MXNetError(f"two arrays are named {min(repeated)!r}")
    return dense | sparse


def _read_members(
    archive: zipfile.ZipFile, size: int
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Each member's values, and the storage type of each folder that declares one."""
    members: dict[str, np.ndarray] = {}
    stypes: dict[str, str] = {}
    if sum(info.compress_size for info in archive.infolist()) > size:
        raise MXNetError("damaged .npz archive: its members are larger than the file")
    for info in archive.infolist():
        name = info.filename.removesuffix(".npy")
        try:
            _check_member(info)
            if name in members:
                raise MXNetError("two members have this name")
            if stype := _declared_stype(archive, info):
                stypes[name.removesuffix(_FORMAT_SUFFIX)] = stype
                continue
            with archive.open(info) as member:
                members[name] = read_npy(Reader(member.readinto, info.file_size))  # type: ignore[attr-defined]
        except MXNetError as error:
            raise MXNetError(f"member {info.filename!r}: {error}") from None
    return members, stypes


def _check_member(info: zipfile.ZipInfo) -> None:
    if not info.filename.endswith(".npy"):
        raise MXNetError("it is not an .npy file, so this zip archive is not a file of arrays")
    if info.flag_bits & 1 or info.compress_type not in _GREATEST_EXPANSION:
        raise MXNetError("it is encrypted, or compressed by a method other than deflate")
    if info.file_size > info.compress_size * _GREATEST_EXPANSION[info.compress_type]:
        raise MXNetError(f"{info.compress_size} stored bytes cannot hold {info.file_size}")


def _declared_stype(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> str | None:
    if not info.filename.endswith(_FORMAT_SUFFIX + ".npy"):
        return None
    with archive.open(info) as member:
        # MXNet 2.0 writes a malformed header here, so only the bytes after it count.
        text = member.read(_LONGEST_FORMAT_MEMBER).partition(b"\n")[2]
    return text.decode() if text in (b"csr", b"row_sparse") else None


def _take_sparse(members: dict[str, np.ndarray], name: str, stype: str) -> StoredArray:
    def take(part: str) -> np.ndarray:
        if f"{name}/{part}" not in members:
            raise MXNetError(f"its member {part!r} is missing")
        return members.pop(f"{name}/{part}")

    try:
        shape = take("shape")
        if shape.ndim != 1 or shape.dtype.kind not in "iu" or (shape < 0).any():
            raise MXNetError(f"{shape} is not a shape")
        indptr = take("indptr") if stype == "csr" else None
        array = StoredArray(
            take("data"), tuple(shape.tolist()), stype, take("indices"), indptr, numpy_shape=True
        )
        return completed(array)
    except MXNetError as error:
        raise MXNetError(f"{stype} array {name!r}: {error}") from None

"""An array as a file holds it, and the bounded reader that every array format shares."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from remx.errors import MXNetError

DTYPE_NAMES = (
    "float32", "float64", "float16", "uint8", "int32", "int8", "int64",
    "bool", "int16", "uint16", "uint32", "uint64", "bfloat16",
)  # fmt: skip
"""The dtypes that MXNet stores. The position of a name is its code in a file."""

_CHUNK_BYTES = 1 << 20  # A zip member is read through a temporary of this size.
_MAX_IMPLIED_ROWS = 1 << 27  # Bounds the one allocation that the size of the file does not.


@dataclass(frozen=True, eq=False)
class StoredArray:
    """One saved array. `values` is None for MXNet's "no array".

    A row_sparse array has one row of `values` for each of `indices`. A csr array has flat
    `values`, their columns in `indices`, and the start of each row in `indptr`.
    """

    values: np.ndarray | None
    shape: tuple[int, ...]
    stype: str = "default"
    indices: np.ndarray | None = None
    indptr: np.ndarray | None = None
    device: tuple[int, int] = (1, 0)
    numpy_shape: bool = False
    """Saved under NumPy shape semantics: a V3 record, or one of NumPy's own formats."""
    whole_file: bool = False
    """It came from an .npy file, which holds an array rather than a list of one."""


def check_structure(array: StoredArray) -> None:
    """Raise unless the values, shape and indices fit together. Indices need not be sorted."""
    values, shape, indices, indptr = array.values, array.shape, array.indices, array.indptr
    if values is None:
        return
    if array.stype == "default":
        expected = shape
    elif array.stype == "row_sparse":
        if not shape:
            raise MXNetError("a row_sparse array has no dimensions")
        rows = _checked_indices(indices, "row index", shape[0])
        if not (rows[1:] > rows[:-1]).all() and np.unique(rows).size != rows.size:
            raise MXNetError("a row_sparse array lists a row twice")
        expected = (rows.size, *shape[1:])
    elif array.stype == "csr":
        if len(shape) != 2:
            raise MXNetError(f"a csr array has shape {shape}, which is not 2-dimensional")
        count = _checked_indices(indices, "column index", shape[1]).size
        starts = _checked_indices(indptr, "indptr entry", count + 1)
        if starts.size != shape[0] + 1:
            raise MXNetError(f"indptr has {starts.size} entries for {shape[0]} rows")
        if starts[0] != 0 or starts[-1] != count or (starts[1:] < starts[:-1]).any():
            raise MXNetError(f"indptr does not rise from 0 to the number of values, {count}")
        expected = (count,)
    else:
        raise MXNetError(f"unknown storage type {array.stype!r}")
    if values.shape != tuple(expected):
        raise MXNetError(f"the values have shape {values.shape}, expected {expected}")


def completed(array: StoredArray) -> StoredArray:
    """`array`, checked, with the `indptr` that MXNet at times omits from an all-zero csr array."""
    omitted = array.indptr is not None and array.indptr.size == 0
    if omitted and len(array.shape) == 2 and array.shape[0] <= _MAX_IMPLIED_ROWS:
        array = replace(array, indptr=np.zeros(array.shape[0] + 1, np.int64))
    check_structure(array)
    return array


def _checked_indices(indices: np.ndarray | None, meaning: str, limit: int) -> np.ndarray:
    if indices is None or indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise MXNetError(f"each {meaning} must be in one flat array of integers")
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not 0 <= index < limit:
            raise MXNetError(f"{meaning} {index} is outside [0, {limit})")
    return indices


def dtype_named(name: str) -> np.dtype:
    """The NumPy dtype for one of `DTYPE_NAMES`."""
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


class Reader:
    """Reads from a source of known size, and never allocates more than what is left of it."""

    def __init__(self, readinto: Callable[[memoryview], int], size: int) -> None:
        self._readinto = readinto
        self.remaining = size

    @classmethod
    def of_buffer(cls, buffer: bytes | bytearray | memoryview) -> Reader:
        rest = memoryview(buffer).cast("B")

        def readinto(target: memoryview) -> int:
            nonlocal rest
            target[:], rest = rest[: len(target)], rest[len(target) :]
            return len(target)

        return cls(readinto, len(rest))

    def require(self, size: int, meaning: str) -> None:
        if size > self.remaining:
            raise MXNetError(
                f"cut short or damaged: {meaning} would take {size} bytes, "
                f"but only {self.remaining} are left"
            )

    def require_end(self) -> None:
        if self.remaining:
            raise MXNetError(f"damaged: {self.remaining} stray bytes follow the end of the data")

    def read(self, size: int = -1, meaning: str = "the header") -> bytes:
        size = self.remaining if size < 0 else size
        self.require(size, meaning)
        content = bytearray(size)
        self._fill(memoryview(content))
        return bytes(content)

    def numbers(self, layout: str, meaning: str) -> tuple[Any, ...]:
        """Little-endian numbers, in the notation of `struct`."""
        return struct.unpack("<" + layout, self.read(struct.calcsize("<" + layout), meaning))

    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """A new array, read straight into its own memory."""
        if any(size < 0 for size in shape):
            raise MXNetError(f"shape {shape} has a negative size")
        self.require(math.prod(shape) * dtype.itemsize, f"{dtype.name} values of shape {shape}")
        try:
            values = np.empty(shape, dtype)
        except ValueError as error:
            raise MXNetError(f"shape {shape} is impossible: {error}") from None
        raw = values.reshape(-1).view(np.uint8)
        self._fill(raw.data)
        if dtype.kind == "b" and raw.max(initial=0) > 1:
            raise MXNetError("a bool array holds bytes other than 0 and 1")
        return values

    def _fill(self, target: memoryview) -> None:
        while len(target):
            count = self._readinto(target[:_CHUNK_BYTES])
            if not count:
                raise MXNetError("cut short: the data ended while it was being read")
            target = target[count:]
            self.remaining -= count

"""Batches of csr arrays from LibSVM files."""

import os
from typing import Any

import numpy as np

from mxnet.io.base import DataBatch, DataDesc, DataIter
from mxnet.ndarray import NDArray
from mxnet.ndarray.conversion import checked_dtype
from remx.errors import MXNetValueError
from remx.operators.sparse.arrays import as_dtype, sparse
from remx.operators.sparse.pattern import Pattern
from remx.operators.sparse.selection import row_range, taken_rows

Path = str | os.PathLike[str]


def _width(name: str, shape: Any) -> int:
    sizes = np.ravel(shape)
    if sizes.size != 1 or sizes.dtype.kind not in "iu" or sizes[0] < 1:
        raise MXNetValueError(f"{name} is {shape!r}; it must hold one positive size")
    return int(sizes[0])


def _read(path: Path, width: int, dtype: np.dtype, part: int, parts: int) -> tuple[Any, np.ndarray]:
    """A canonical csr array, and the labels."""
    from remx.formats import libsvm

    labels, indptr, indices, values = libsvm.load(path, width, part, parts)
    pattern = Pattern((labels.size, width), indices, indptr, canonical=False)
    return sparse(*sparse(pattern, as_dtype(values, dtype))._parts()), as_dtype(labels, dtype)


class LibSVMIter(DataIter):
    """Reads a LibSVM file, or a folder of them, into memory, and gives batches of its rows.

    The last batch is filled with rows from the start, and the next epoch goes on after those.

    Args:
        data_libsvm: The path. Columns count from 0.
        data_shape: The number of columns, as a tuple.
        label_libsvm: Another file, whose columns make csr labels of `label_shape`.
        num_parts: Split the rows into this many parts, and give only part `part_index`.
        round_batch: Must be True.
        prefetch_buffer: A hint that changes nothing, as is `ctx`.
    """

    def __init__(
        self,
        *,
        data_libsvm: Path,
        data_shape: Any,
        batch_size: int,
        label_libsvm: Path = "NULL",
        label_shape: Any = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        round_batch: bool = True,
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        super().__init__(batch_size)
        if batch_size < 1 or not round_batch:
            raise MXNetValueError("LibSVMIter needs a positive batch_size, and round_batch=True")
        if not 0 <= part_index < num_parts:
            raise MXNetValueError(f"part_index is {part_index}, but num_parts is {num_parts}")
        width, label_width = _width("data_shape", data_shape), _width("label_shape", label_shape)
        dtype = checked_dtype(dtype)
        self._labels: Any
        if label_libsvm == "NULL":
            if label_width != 1:
                raise MXNetValueError(f"label_shape {label_shape} needs label_libsvm")
            self._data, self._labels = _read(data_libsvm, width, dtype, part_index, num_parts)
        else:  # The two files must be split by rows, not by bytes.
            data = _read(data_libsvm, width, dtype, 0, 1)[0]
            labels = _read(label_libsvm, label_width, dtype, 0, 1)[0]
            if len(data) != len(labels):
                raise MXNetValueError(f"there are {len(data)} rows, but {len(labels)} labels")
            rows = [len(data) * part // num_parts for part in (part_index, part_index + 1)]
            self._data, self._labels = row_range(data, *rows), row_range(labels, *rows)
        if not len(self._data):
            where = f" in part {part_index} of {num_parts}" if num_parts > 1 else ""
            raise MXNetValueError(f"the LibSVM file {os.fspath(data_libsvm)!r} has no rows{where}")
        self.provide_data = [DataDesc(data_name, (batch_size, width), dtype.type)]
        label_shape = (batch_size, *self._labels.shape[1:])
        self.provide_label = [DataDesc(label_name, label_shape, dtype.type)]
        self._next = 0  # Past the number of rows, it says where the next epoch starts.

    def reset(self) -> None:
        count = len(self._data)
        self._next = self._next % count if self._next >= count else 0

    def iter_next(self) -> bool:
        if self._next >= len(self._data):
            return False
        self._next += self.batch_size
        return True

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def getdata(self) -> NDArray:
        return self._batch_of(self._data)

    def getlabel(self) -> NDArray:
        if isinstance(self._labels, np.ndarray):
            return NDArray._adopt(self._labels[self.getindex()])
        return self._batch_of(self._labels)

    def getindex(self) -> np.ndarray:
        return np.arange(self._next - self.batch_size, self._next) % len(self._data)

    def getpad(self) -> int:
        return max(0, self._next - len(self._data))

    def _batch_of(self, matrix: Any) -> NDArray:
        if not self.getpad() and self._next:
            return row_range(matrix, self._next - self.batch_size, self._next)
        return taken_rows(matrix, self.getindex())

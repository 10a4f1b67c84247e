"""Batches from arrays."""

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.io.base import DataDesc, DataIter
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.operators.sparse.selection import taken_rows

_NO_ROWS = np.zeros(0, np.int64)


class NDArrayIter(DataIter):
    """Batches along the first axis of NDArrays, NumPy arrays or h5py datasets.

    Args:
        data: One array, a list of arrays, or a dict of them by name. NDArrays keep their dtype;
            the others become float32.
        label: The same, or None.
        batch_size: The number of samples in a batch.
        shuffle: Whether each pass has a new order, drawn from `numpy.random`.
        last_batch_handle: What happens to samples that do not fill a batch. 'pad' adds samples
            from the start, 'discard' drops them, and 'roll_over' puts them first in the next pass.
        data_name, label_name: The names for arrays that have none.
        layout: The layout reported for the data.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise MXNetValueError(
                f"last_batch_handle is {last_batch_handle!r}, not 'pad', 'discard' or 'roll_over'"
            )
        if batch_size < 1:
            raise MXNetValueError(f"batch_size is {batch_size}; it must be at least 1")
        self.data, self.label = _named(data, data_name), _named(label, label_name)
        if not self.data:
            raise MXNetValueError("data holds no array")
        has_csr = any(isinstance(x, nd.CSRNDArray) for _, x in self.data + self.label)
        if has_csr and last_batch_handle != "discard":
            raise NotImplementedError("csr arrays need last_batch_handle='discard', as in MXNet")
        self.data_list = [x for _, x in self.data + self.label]
        self.num_source, self.num_data = len(self.data_list), self.data_list[0].shape[0]
        lengths = {name: x.shape[0] for name, x in self.data + self.label}
        if min(lengths.values()) < self.num_data:
            raise ShapeError(f"the arrays must have the same number of samples, not {lengths}")
        if max(lengths.values()) > self.num_data:  # Programs for MXNet cut the data alone.
            warnings.warn(f"of {lengths} samples, the first {self.num_data} are used", stacklevel=2)
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.idx = np.arange(self.num_data)
        self._left_over = self._rows = _NO_ROWS
        self._pad = 0
        self.reset()

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._described(self.data, self.layout)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._described(self.label, "NCHW")

    def hard_reset(self) -> None:
        """Start again, forgetting any samples that were to roll over."""
        self._left_over = _NO_ROWS
        self.reset()

    def reset(self) -> None:
        if self.shuffle:
            np.random.shuffle(self.idx)
        self._order = np.concatenate([self._left_over, self.idx])
        self._rolled, self._left_over = len(self._left_over), _NO_ROWS
        self.cursor = -self.batch_size - self._rolled

    def iter_next(self) -> bool:
        self.cursor += self.batch_size
        start = self.cursor + self._rolled
        rows = self._order[start : start + self.batch_size]
        missing = self.batch_size - len(rows)
        if missing and len(rows) and self.last_batch_handle == "roll_over":
            self._left_over = rows
        if missing and not (len(rows) and self.last_batch_handle == "pad"):
            return False
        self._rows = np.concatenate([rows, self.idx[np.arange(missing) % self.num_data]])
        self._pad = missing or max(-self.cursor, 0)
        return True

    def getdata(self) -> list[Any]:
        return [_select(x, self._rows) for _, x in self.data]

    def getlabel(self) -> list[Any]:
        return [_select(x, self._rows) for _, x in self.label]

    def getpad(self) -> int:
        """How many samples fill the last batch, or have rolled over into the first."""
        return self._pad

    def _described(self, arrays: list[tuple[str, Any]], layout: str) -> list[DataDesc]:
        return [
            DataDesc(
                name,
                (self.batch_size, *x.shape[1:]),
                x.dtype if isinstance(x, nd.NDArray) else np.float32,
                layout,
            )
            for name, x in arrays
        ]


def _named(arrays: Any, name: str) -> list[tuple[str, Any]]:
    if arrays is None:
        return []
    if hasattr(arrays, "shape"):
        arrays = [arrays]
    if isinstance(arrays, list | tuple):
        names = [name] if len(arrays) == 1 else [f"_{n}_{name}" for n in range(len(arrays))]
        arrays = OrderedDict(zip(names, arrays))
    if not isinstance(arrays, Mapping):
        raise MXNetTypeError(
            f"{name} must be an array, or a list or dict of arrays, not {type(arrays).__name__}"
        )
    keys = arrays if isinstance(arrays, OrderedDict) else sorted(arrays)
    return [(key, _source(key, arrays[key])) for key in keys]


def _source(name: str, values: Any) -> Any:
    if isinstance(values, nd.NDArray) or type(values).__module__.startswith("h5py"):
        return values
    try:
        return nd.array(values)
    except (TypeError, ValueError) as error:
        raise MXNetTypeError(f"{name} cannot be made an array: {error}") from None


def _select(source: Any, rows: np.ndarray) -> Any:
    if isinstance(source, nd.CSRNDArray):
        return taken_rows(source, rows)
    if isinstance(source, nd.NDArray):
        return type(source)._adopt(source._read().take(rows, 0), source._device)
    increasing, places = np.unique(rows, return_inverse=True)  # As h5py demands.
    return nd.array(source[increasing.tolist()][places])

"""Making one batch of several samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.context import Context, usable
from mxnet.gluon.data.dataset import ArrayDataset
from mxnet.ndarray import NDArray
from mxnet.ndarray.conversion import checked_dtype
from mxnet.util import in_current_kind
from remx.errors import ShapeError
from remx.memory import allocate
from remx.runtime import MODE


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples along a new first axis. Tuples give a list, with a batch for each part."""
    first = data[0]
    if isinstance(first, tuple):
        return [default_batchify_fn(part) for part in zip(*data, strict=True)]
    if not isinstance(first, NDArray):
        return _adopted(np.array(data, order="C"))
    if len(shapes := {sample.shape for sample in data}) > 1:
        raise ShapeError(
            f"Samples of shapes {sorted(shapes)} cannot be stacked: resize or pad them, or pass "
            "a batchify_fn"
        )
    if MODE.recording:
        stacked = ndarray.stack(*data)
        return stacked.as_np_ndarray() if first._is_numpy else stacked
    batch = allocate((len(data), *first.shape), first._spec.dtype)
    np.stack([sample._read() for sample in data], out=batch)
    return in_current_kind(type(first)._adopt(batch, first.context._results))


def default_mp_batchify_fn(data: Sequence[Any]) -> Any:
    """`default_batchify_fn` on the context `cpu_shared`."""
    return _as_in_context(default_batchify_fn(data), Context("cpu_shared", 0))


def _as_in_context(data: Any, ctx: Context) -> Any:
    """Move every array in nested lists and tuples to `ctx`."""
    if isinstance(data, list | tuple):
        return [_as_in_context(part, ctx) for part in data]
    return data.as_in_context(ctx) if isinstance(data, NDArray) else data


def _adopted(values: np.ndarray) -> NDArray:
    dtype = checked_dtype(values.dtype.newbyteorder("="))
    return in_current_kind(NDArray._adopt(values.astype(dtype, copy=False), usable()))


def array_columns(dataset: Any) -> list[Any] | None:
    """The arrays whose rows are the samples of `dataset`, if that is all there is to it."""
    is_plain = getattr(type(dataset), "__getitem__", None) is ArrayDataset.__getitem__
    columns = dataset._data if is_plain else [dataset]
    return columns if all(map(_has_plain_rows, columns)) else None


def _has_plain_rows(column: Any) -> bool:
    if isinstance(column, NDArray):
        return column.stype == "default" and column.ndim > (not column._is_numpy)
    return type(column) in (np.ndarray, np.memmap) and column.dtype.kind in "biuf"


def take_rows(columns: Sequence[Any], indices: Sequence[int]) -> Any:
    """What `default_batchify_fn` would make of these samples, with one copy for each column."""
    rows = np.fromiter(indices, np.intp)
    batch = [
        in_current_kind(column._adopt(column._read().take(rows, 0), column._device._results))
        if isinstance(column, NDArray)
        else _adopted(np.ascontiguousarray(column[rows]))
        for column in columns
    ]
    return batch if len(batch) > 1 else batch[0]

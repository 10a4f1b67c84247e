"""Collections of samples that can be indexed."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from mxnet.gluon.data.sampler import FilterSampler, Sampler
from mxnet.ndarray import NDArray
from mxnet.recordio import MXIndexedRecordIO

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """The base of data sets, which define `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The samples for which `fn` is true."""
        return _Subset(self, FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` consecutive parts, whose lengths differ by at most one."""
        if not 0 <= index < num_shards:
            raise AssertionError(f"There is no shard {index} among {num_shards}")
        share, extra = divmod(len(self), num_shards)
        start = share * index + min(index, extra)
        return _Subset(self, range(start, start + share + (index < extra)))

    def take(self, count: int | None) -> Dataset:
        """The first `count` samples, or all if there are fewer or it is None."""
        return _Subset(self, range(len(self) if count is None else min(count, len(self))))

    def sample(self, sampler: Sampler) -> Dataset:
        """The samples that one pass of `sampler` picks."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"Expected a gluon.data.Sampler, got {type(sampler).__name__}")
        return _Subset(self, sampler)

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """`fn` of each sample, computed at each read, or now if not `lazy`.

        The parts of a sample that is a tuple are separate arguments.
        """
        view = _LazyTransformDataset(self, fn)
        return view if lazy else SimpleDataset([view[index] for index in range(len(view))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """Like `transform`, for the first part of each sample alone."""
        return self.transform(partial(_on_first, fn), lazy)


def _on_first(fn: Callable[[Any], Any], first: Any, *rest: Any) -> Any:
    return (fn(first), *rest) if rest else fn(first)


class SimpleDataset(Dataset):
    """Anything with a length and indices, as a data set."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _LazyTransformDataset(SimpleDataset):
    def __init__(self, data: Any, fn: Callable[..., Any]) -> None:
        super().__init__(data)
        self._fn = fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class _Subset(Dataset):
    def __init__(self, dataset: Dataset, indices: Iterable[int]) -> None:
        self._dataset, self._indices = dataset, list(iter(indices))

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class ArrayDataset(Dataset):
    """Arrays, lists or data sets of one length side by side: sample `i` has item `i` of each."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise AssertionError(f"Expected one or more arrays of the same length, got {lengths}")
        self._length = lengths[0]
        # An item of a vector is then a number, and not an array of one element.
        self._data = [x.asnumpy() if isinstance(x, NDArray) and x.ndim == 1 else x for x in args]

    def __getitem__(self, idx: Any) -> Any:
        sample = tuple([column[idx] for column in self._data])
        return sample if len(sample) > 1 else sample[0]

    def __len__(self) -> int:
        return self._length


class RecordFileDataset(Dataset):
    """The records of a `.rec` file as bytes. Its `.idx` file must lie beside it."""

    def __init__(self, filename: Any) -> None:
        self.filename, self.idx_file = filename, os.path.splitext(filename)[0] + ".idx"
        self._record = MXIndexedRecordIO(self.idx_file, filename, "r")

    def __getitem__(self, idx: Any) -> Any:
        return self._record.read_idx(self._record.keys[idx])

    def __len__(self) -> int:
        return len(self._record.keys)


class _DownloadedDataset(Dataset):
    """Samples that `_get_data` fetches into `root` and loads as `_data` and `_label`."""

    def __init__(self, root: Any, transform: Callable[..., Any] | None) -> None:
        self._root, self._transform = os.path.expanduser(root), transform
        self._data: Any = None
        self._label: Any = None
        os.makedirs(self._root, exist_ok=True)
        self._get_data()

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define _get_data")

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx], self._label[idx]
        return sample if self._transform is None else self._transform(*sample)

    def __len__(self) -> int:
        return len(self._label)

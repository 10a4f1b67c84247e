"""Iterators that draw from other iterators."""

from collections.abc import Mapping, Sequence
from typing import Any

from mxnet.io.base import DataBatch, DataDesc, DataIter
from remx.errors import MXNetValueError


class _Relay(DataIter):
    """An iterator that holds its current batch whole."""

    current_batch: Any = None

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


class ResizeIter(_Relay):
    """Exactly `size` batches a pass from `data_iter`, which is restarted whenever it runs out.

    With `reset_internal`, `reset` restarts it too; otherwise the next pass goes on from there.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        self.current_batch = _fetch(self.data_iter)
        if self.current_batch is None:
            self.data_iter.reset()
            self.current_batch = _fetch(self.data_iter)
        if self.current_batch is None:
            raise MXNetValueError("data_iter gives no batch, even after a reset")
        self.cur += 1
        return True


class PrefetchingIter(_Relay):
    """The batches of one or more iterators side by side, each read one ahead in a thread.

    `rename_data` and `rename_label` hold, for each iterator, a dict from its names to new ones.
    """

    def __init__(
        self,
        iters: Any,
        rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        self.n_iter, self.rename_data, self.rename_label = (
            len(self.iters),
            rename_data,
            rename_label,
        )
        if not self.iters:
            raise MXNetValueError("iters holds no iterator")
        first = self.provide_data[0]
        super().__init__(first.shape[max(DataDesc.get_batch_axis(first.layout), 0)])
        self._threads = ThreadPoolExecutor(self.n_iter, "prefetch")
        self._read_ahead()

    @property
    def provide_data(self) -> list[DataDesc]:
        return _renamed([source.provide_data for source in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return _renamed([source.provide_label for source in self.iters], self.rename_label)

    def reset(self) -> None:
        for pending in self._pending:
            pending.exception()  # Wait, and let go of the batch or the error that nobody asked for.
        for source in self.iters:
            source.reset()
        self._read_ahead()

    def iter_next(self) -> bool:
        batches = [pending.result() for pending in self._pending]
        if all(batch is None for batch in batches):
            return False
        if any(batch is None or batch.pad != batches[0].pad for batch in batches):
            raise MXNetValueError("the iterators have different numbers of samples")
        self._read_ahead()
        first, bucket_key = batches[0], getattr(batches[0], "bucket_key", None)
        shapes = self.iters if bucket_key is None else batches
        self.current_batch = DataBatch(
            [x for batch in batches for x in batch.data],
            [x for batch in batches for x in batch.label or ()],
            first.pad,
            first.index,
            bucket_key,
            _renamed([source.provide_data for source in shapes], self.rename_data),
            _renamed([source.provide_label for source in shapes], self.rename_label),
        )
        return True

    def _read_ahead(self) -> None:
        self._pending = [self._threads.submit(_fetch, source) for source in self.iters]


def _fetch(source: Any) -> Any:
    try:
        return source.next()
    except StopIteration:
        return None


def _renamed(groups: Sequence[Any], names: Sequence[Mapping[str, str]] | None) -> list[DataDesc]:
    result = []
    for group, new in zip(groups, names or [{}] * len(groups), strict=True):
        for given in group or ():
            old = given if isinstance(given, DataDesc) else DataDesc(*given)
            result.append(DataDesc(new.get(old.name, old.name), old.shape, old.dtype, old.layout))
    return result

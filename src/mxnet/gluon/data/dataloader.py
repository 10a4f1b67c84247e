"""`DataLoader`: the samples of a data set in batches."""

import multiprocessing.pool  # noqa: F401  Sockeye counts on `import mxnet` to load it.
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from mxnet.context import cpu_pinned
from mxnet.gluon.data.batching import (
    _as_in_context,
    array_columns,
    default_batchify_fn,
    default_mp_batchify_fn,
    take_rows,
)
from mxnet.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_batchify_fn", "default_mp_batchify_fn"]


def __getattr__(name: str) -> Any:
    """Other libraries' loaders import `ForkingPickler` from here. It is slow to import."""
    if name != "ForkingPickler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from multiprocessing.reduction import ForkingPickler

    return ForkingPickler


def _load(dataset: Any, batchify_fn: Callable[..., Any], indices: Sequence[int]) -> Any:
    return batchify_fn([dataset[index] for index in indices])


class _MultiWorkerIter:
    """One pass, with `prefetch` batches on order from `worker_pool` at any time.

    A subclass may order them in its own `_push_next`, from a `multiprocessing.Pool` that runs
    `worker_fn`. Batches that come with no `dataset` given are taken to be pickled.
    """

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[..., Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] | None = None,
        prefetch: int = 0,
        dataset: Any = None,
        timeout: float = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._pinned = cpu_pinned(pin_device_id) if pin_memory else None
        self._dataset, self._timeout = dataset, timeout
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = self._rcvd_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        if (indices := next(self._iter, None)) is not None:
            self._data_buffer[self._sent_idx] = self._worker_pool.submit(indices)
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> _MultiWorkerIter:
        return self

    def next(self) -> Any:
        return next(self)

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        pending = self._data_buffer.pop(self._rcvd_idx)
        self._rcvd_idx += 1
        try:
            batch = pending.get(self._timeout)
        except StopIteration as error:  # It must not pass for the end of the data.
            raise RuntimeError("Loading a batch raised StopIteration") from error
        if self._dataset is None:
            batch = pickle.loads(batch)
        return batch if self._pinned is None else _as_in_context(batch, self._pinned)


class DataLoader:
    """Iterates over `dataset` in batches, each made of a list of samples by `batchify_fn`.

    The order comes from `batch_sampler`; or else from `batch_size`, `last_batch` (see
    `BatchSampler`) and either `shuffle` or `sampler`.

    With `num_workers`, that many forked processes load `prefetch` batches ahead (two each by
    default), and one that takes over `timeout` seconds for a batch is an error. They are threads
    with `thread_pool`, or where there is no fork. Each process draws random numbers of its own,
    which `mx.random.seed` makes repeat. With `auto_reload` they start on a pass before it is asked
    for. `pin_memory` puts the batches on `cpu_pinned(pin_device_id)`.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[..., Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        if timeout <= 0:
            raise AssertionError(f"timeout must be positive, not {timeout}")
        if batch_sampler is not None:
            if shuffle or any(x is not None for x in (batch_size, sampler, last_batch)):
                raise ValueError(
                    "batch_sampler takes the place of batch_size, shuffle, sampler and last_batch"
                )
        elif batch_size is None:
            raise ValueError("Pass either batch_size or batch_sampler")
        elif shuffle and sampler is not None:
            raise ValueError("Pass either shuffle or sampler, not both")
        else:
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._num_workers, self._thread_pool = max(num_workers, 0), thread_pool
        self._prefetch = 2 * self._num_workers if prefetch is None else prefetch
        self._timeout, self._auto_reload = timeout, auto_reload
        self._next_pass: _MultiWorkerIter | None = None
        if auto_reload:
            self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._uses_workers():
            return self._load_in_workers()
        columns = self._columns()
        load = partial(_load, self._dataset, self._batchify_fn)
        load = partial(take_rows, columns) if columns else load
        batches = (load(indices) for indices in self._batch_sampler)
        if self._pin_memory:
            return (_as_in_context(batch, cpu_pinned(self._pin_device_id)) for batch in batches)
        return batches

    def _columns(self) -> list[Any] | None:
        return array_columns(self._dataset) if self._batchify_fn is default_batchify_fn else None

    def _uses_workers(self) -> bool:
        """Taking rows of arrays in memory costs less than receiving them from a worker."""
        return self._num_workers > 0 and not self._columns()

    def _load_in_workers(self) -> Iterator[Any]:
        batches, self._next_pass = self._next_pass, None
        if batches is None:
            batches = self._start_pass()
        try:
            yield from batches
        finally:
            batches._worker_pool.close()
        if self._auto_reload and self._next_pass is None:
            self.refresh()

    def _start_pass(self) -> _MultiWorkerIter:
        """Each pass has new workers, which see the data set as it is now."""
        from mxnet.gluon.data.workers import Workers

        load = partial(_load, self._dataset, self._batchify_fn)
        workers = Workers(load, self._num_workers, self._thread_pool, self._timeout)
        return _MultiWorkerIter(
            workers, self._batchify_fn, self._batch_sampler, self._pin_memory,
            self._pin_device_id, None, self._prefetch, self._dataset, self._timeout,
        )  # fmt: skip

    def refresh(self) -> None:
        """Have the workers start on the next pass now, dropping what they had loaded ahead."""
        self.clean()
        if self._uses_workers():
            self._next_pass = self._start_pass()

    def clean(self) -> None:
        """Stop the workers that are loading the next pass ahead."""
        if self._next_pass is not None:
            self._next_pass._worker_pool.close()
            self._next_pass = None

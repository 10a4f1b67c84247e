"""Arrays and their storage: views, versions, copy on write, and failures."""

import itertools
import math
import weakref
from collections.abc import Iterable
from typing import Any, Protocol, Self

import numpy as np

from remx.cuda.arrays import DeviceArray, resident
from remx.cuda.devices import gpu_of
from remx.cuda.devices import opened as gpus
from remx.graph import Spec
from remx.graph.dtypes import convert, is_float
from remx.memory import allocate, fill_new

_versions = itertools.count(1)
_new = object.__new__
_new_tuple = tuple.__new__


class Reader(Protocol):
    @property
    def alive(self) -> bool:
        """Whether it may still read."""

    def preserve(self, storage: Storage) -> None:
        """Copy what you still need of `storage`, which is about to be overwritten."""


class Failure:
    """An error in a computation. It travels with the results until one of them is read."""

    def __init__(self, error: Exception) -> None:
        self.error: Exception | None = error
        pending_failures[self] = None

    def raise_once(self) -> None:
        error, self.error = self.error, None
        pending_failures.pop(self, None)
        if error is not None:
            for other in list(pending_failures):  # `wait_for_all` need not say the same again.
                if repr(other.error) == repr(error):
                    pending_failures.pop(other, None)
            raise error


pending_failures: dict[Failure, None] = {}  # An ordered set.


waiting: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # Deferred calls.


def wait_for_all() -> None:
    """Run what was deferred. Raise the first failure that nobody has seen; forget the others."""
    if waiting:
        for reference in waiting.valuerefs()[::-1]:
            if (call := reference()) is not None and call.array() is not None:
                call.run()
    for gpu in list(gpus.values()):
        gpu.synchronize()
    failures = list(pending_failures)
    pending_failures.clear()
    for failure in failures[1:]:
        failure.error = None
    for failure in failures[:1]:
        failure.raise_once()


class Storage:
    """What the views of one block of memory have in common."""

    __slots__ = ("exposed", "failure", "readers", "shared", "version")

    def __init__(self) -> None:
        self.version = next(_versions)  # No two contents ever have the same.
        self.shared = False  # More than one array may look at the memory.
        self.exposed = False  # Code outside may write to it unannounced.
        self.readers: list[weakref.ref[Reader]] = []
        self.failure: Failure | None = None

    def add_reader(self, reference: weakref.ref[Any]) -> None:
        readers = self.readers
        readers.append(reference)
        count = len(readers)
        if count >= 32 and count & (count - 1) == 0:
            readers[:] = [each for each in readers if getattr(each(), "alive", False)]


class _Promised:
    """Stands in for the `_data` of an array until its deferred computation has run."""

    def __get__(self, array: Any, _: Any = None) -> Any:
        if array is None:
            return self
        promise = array._promise
        if promise is not None:
            array._data = promise.run()
            array._promise = None
        return vars(array)["_data"]


class Array:
    """A C-contiguous block of memory with a shape. Subclasses give it an interface.

    Values leave through `_read` and are changed through `_write` or `_assign`; only the engine
    and the fast paths touch `_data`, which on a GPU is a `DeviceArray`. The attributes below start
    as class defaults, because most arrays never need them and making one must cost next to nothing.
    """

    _data: np.ndarray = _Promised()  # type: ignore[assignment]
    _promise: Any = None
    _spec: Spec
    _device: Any = None
    _storage: Storage | None = None
    _pattern: Any = None  # Which elements it stores, if it is sparse.
    _source: Any = None  # Its place on the tape: a step and the number of that step's output.

    @classmethod
    def _adopt(cls, data: np.ndarray, device: Any = None) -> Self:
        """Wrap a C-contiguous, writable array that nobody else holds, moving it to `device`."""
        array = _new(cls)
        array._data = resident(data, gpu_of(device)) if gpus else data
        array._spec = _new_tuple(Spec, (data.shape, data.dtype))
        if device is not None:
            array._device = device
        return array

    @classmethod
    def _allocated(cls, spec: Spec, device: Any, value: int | None = None) -> Self:
        """A new array, filled if there is a `value`."""
        gpu = gpu_of(device)
        data: Any = allocate(*spec) if gpu is None else gpu.allocate(*spec)
        if value is not None:
            fill_new(data, value)
        return cls._adopt(data, device)

    def _own_storage(self) -> Storage:
        storage = self._storage
        if storage is None:
            storage = self._storage = Storage()
        return storage

    def _view(self, data: np.ndarray) -> Self:
        """An array over `data`, which is a C-contiguous part or reshaping of this one's memory."""
        view = self._adopt(data, self._device)
        view._storage = self._own_storage()
        view._storage.shared = True
        return view

    def _expose(self) -> np.ndarray:
        """The memory itself, for code outside that may read or write it at any time."""
        self._wait()
        data = self._write()
        storage = self._own_storage()
        storage.shared = storage.exposed = True
        return data

    def _read(self) -> np.ndarray:
        """The values, to be read at once and not kept. A failure behind them is raised, once."""
        if self._storage is not None:
            self._raise_failure()
        return resident(self._data, None) if gpus else self._data

    def _read_in_place(self) -> Any:
        """As `_read`, but the values of an array on a GPU stay there."""
        self._raise_failure()
        return self._data

    def _move(self, device: Any) -> None:
        """Put a new array, which has no views, on `device`."""
        self._device = device
        if gpus and self._pattern is None and self._promise is None:
            self._data = resident(self._data, gpu_of(device))

    def _wait(self) -> None:
        """Return once the values are computed, or raise what went wrong."""
        self._raise_failure()
        if self._pattern is None and type(data := self._data) is DeviceArray:
            data.gpu.synchronize()

    def _raise_failure(self) -> None:
        storage = self._storage
        if storage is not None and storage.failure is not None:
            failure, storage.failure = storage.failure, None
            failure.raise_once()

    def _write(self) -> np.ndarray:
        """The memory, to be written at once."""
        storage = self._storage
        if storage is not None:
            storage.version = next(_versions)
            if storage.readers:
                for reference in storage.readers:
                    if (reader := reference()) is not None:
                        reader.preserve(storage)
                storage.readers.clear()
        return self._data

    def _assign(self, data: np.ndarray) -> None:
        """Take all values from `data`, which has this shape and which nobody else holds."""
        if data.dtype != self._spec.dtype:
            with np.errstate(all="ignore"):
                data = convert(np.asarray(data), self._spec.dtype)
        if gpus:
            data = resident(data, gpu_of(self._device))
        storage = self._storage
        if storage is not None and storage.shared:
            self._write()[...] = data
        else:  # The tape keeps the old memory, if it needs it.
            self._data, self._storage = data, None
            if self._promise is not None:
                self._promise = None

    def _failure(self) -> Failure | None:
        """The failure behind the values, if it is yet to be raised."""
        failure = self._storage and self._storage.failure
        return failure if failure and failure.error is not None else None

    def _stamp(self) -> object:
        """Equal stamps mean equal values."""
        storage = self._storage or self._own_storage()
        if not storage.shared:
            return storage.version
        return object() if storage.exposed else (storage.version, address_of(self._data))


def address_of(data: Any) -> int:
    return data.address if type(data) is DeviceArray else data.ctypes.data


def copied(data: np.ndarray) -> np.ndarray:
    """A C-contiguous copy in memory of our own, on the same device."""
    if type(data) is DeviceArray:
        return data.copy()
    copy = allocate(data.shape, data.dtype)
    copy[...] = data
    return copy


def inherited_failure(arrays: Iterable[Array | None]) -> Failure | None:
    return next(filter(None, (x._failure() for x in arrays if x is not None)), None)


def failed_values(spec: Spec) -> np.ndarray:
    return np.full(spec.shape, np.nan if is_float(spec.dtype) else 0, spec.dtype)


def part_of(data: Any, start: int, shape: tuple[int, ...]) -> Any:
    """A view of the elements from the flat position `start` on."""
    if type(data) is DeviceArray:
        return data.part(start, shape)
    return data.reshape(-1)[start : start + math.prod(shape)].reshape(shape)

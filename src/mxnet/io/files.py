"""What the iterators over files share: their options, and passes in batches of one size."""

import dataclasses
import os
import warnings
from ast import literal_eval
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, get_args

import numpy as np

from mxnet.context import Context, cpu
from mxnet.io.base import DataBatch, DataDesc, DataIter
from mxnet.ndarray import NDArray
from mxnet.ndarray.conversion import checked_dtype
from remx.errors import MXNetValueError

Kind = TypeVar("Kind", bound=type)
type Ints = tuple[int, ...]
type Floats = tuple[float, ...]
type Loading = Callable[[], tuple[np.ndarray, np.ndarray, np.ndarray]]  # Data, labels, ids.


def option_class[Kind: type](kind: Kind) -> Kind:
    """A dataclass with nothing but `__init__`, as each method takes time to make at import."""
    return dataclasses.dataclass(kw_only=True, repr=False, eq=False)(kind)  # type: ignore[return-value]


def _parsed(kind: Any, value: Any) -> Any:
    """An option of the annotated `kind`, which may be given as text."""
    if kind is Any:
        return value
    if kind is str:
        return os.fspath(value)
    if isinstance(value, str):
        value = literal_eval(value.strip().capitalize())
    if kind in (Ints, Floats):
        return tuple(map(int if kind is Ints else float, np.ravel(value)))
    number, *_ = get_args(kind) or (kind,)
    return None if value is None else number(value)


@option_class
class Options:
    """The arguments of every file iterator. `prefetch_buffer` and `ctx` are tuning hints."""

    batch_size: int
    round_batch: bool = True
    dtype: Any = None
    data_name: str = "data"
    label_name: str = "softmax_label"
    prefetch_buffer: int = 4
    ctx: Any = "gpu"

    def require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise MXNetValueError(f"{name} is {getattr(self, name)!r}; it must be {expected}")

    def __post_init__(self) -> None:
        self.require("batch_size", self.batch_size > 0, "at least 1")
        self.dtype = checked_dtype("float32" if self.dtype in (None, "None") else self.dtype)


@option_class
class PartOptions(Options):
    num_parts: int = 1
    part_index: int = 0
    shuffle: bool = False
    seed: int = 0

    def part(self, count: int) -> slice:
        """This reader's share of `count` samples."""
        self.require("part_index", 0 <= self.part_index < self.num_parts, "below num_parts")
        first, end = (count * (self.part_index + n) // self.num_parts for n in (0, 1))
        return slice(first, end)


class MXDataIter(DataIter):
    """The base of the iterators over files, which take keyword arguments only.

    With `round_batch`, the last batch is filled from the start of the next pass, which then goes
    on from there. Without it, the samples that fill it are those of the batch before. Either way
    `pad` counts them.
    """

    _Options: ClassVar[Any]
    _context: Context = cpu()
    _read_ahead = 0

    def __init__(self, **kwargs: Any) -> None:
        self._options = self._parse(kwargs)
        super().__init__(self._options.batch_size)
        self._count, data_shape, label_shape, label_dtype = self._open()
        if not self._count:
            raise MXNetValueError(f"{type(self).__name__}: there are no samples to read")
        options, label_shape = self._options, () if label_shape == (1,) else label_shape
        self._label_shape = (self.batch_size, *label_shape)
        self.provide_data = [
            DataDesc(options.data_name, (self.batch_size, *data_shape), options.dtype.type)
        ]
        self.provide_label = [DataDesc(options.label_name, self._label_shape, label_dtype)]
        self._pending: deque[tuple[Loading, int]] = deque()
        self._batch: Any = None
        self._pass, self._taken_early = -1, 0
        self.reset()

    def _parse(self, given: Mapping[str, Any]) -> Any:
        name, values = type(self).__name__, {}
        fields = {field.name: field for field in dataclasses.fields(self._Options)}
        if unknown := sorted(given.keys() - fields.keys()):
            # Published scripts pass misspelt and retired names, so this cannot be an error.
            warnings.warn(f"{name} has no argument {', '.join(unknown)}", stacklevel=3)
        for key, field in fields.items():
            if given.get(key) is not None:
                try:
                    values[key] = _parsed(field.type, given[key])
                except TypeError, ValueError, SyntaxError:
                    raise MXNetValueError(f"{name}: {key} cannot be {given[key]!r}") from None
            elif field.default is dataclasses.MISSING:
                raise MXNetValueError(f"{name} needs the argument {key}")
        return self._Options(**values)

    def _open(self) -> tuple[int, Ints, Ints, Any]:
        """The number of samples, the shapes of one and of its label, and the label's dtype."""
        raise NotImplementedError

    def _load(self, rows: np.ndarray, start: int) -> Loading:
        """Begin on these samples, from position `start` of this pass. The result waits for them."""
        raise NotImplementedError

    def _order(self, number: int) -> np.ndarray:
        """The samples in the order of the pass with this number."""
        return np.arange(self._count)

    def _abandon(self) -> None:
        """Stop loading ahead."""

    def reset(self) -> None:
        self._abandon()
        self._pending.clear()
        self._pass += 1
        self._starts: Iterator[int] = iter(range(self._taken_early, self._count, self.batch_size))
        self._rows, self._taken_early = self._order(self._pass), 0

    def _request(self, start: int) -> tuple[Loading, int]:
        rows = self._rows[start : start + self.batch_size]
        if pad := self.batch_size - len(rows):
            if self._options.round_batch:
                filling = self._order(self._pass + 1).take(range(pad), mode="wrap")
            else:
                filling = self._rows.take(range(start - pad, start), mode="wrap")
            rows = np.concatenate([rows, filling])
        return self._load(rows, start), pad

    def iter_next(self) -> bool:
        while len(self._pending) <= self._read_ahead:
            if (start := next(self._starts, None)) is None:
                break
            self._pending.append(self._request(start))
        if not self._pending:
            return False
        loading, pad = self._pending.popleft()
        data, label, ids = loading()
        if self._options.round_batch:
            self._taken_early = pad % self._count
        self._batch = DataBatch(
            [NDArray._adopt(data, self._context)],
            [NDArray._adopt(label.reshape(self._label_shape), self._context)],
            pad,
            ids.astype(np.uint64),
        )
        return True

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self._batch

    def _current(self) -> DataBatch:
        return self._batch or self.next()

    def getdata(self) -> NDArray:
        """The data of the current batch: one array, not a list."""
        return self._current().data[0]

    def getlabel(self) -> NDArray:
        """The labels of the current batch: one array, not a list."""
        return self._current().label[0]

    def getindex(self) -> Any:
        return self._current().index

    def getpad(self) -> Any:
        return self._current().pad

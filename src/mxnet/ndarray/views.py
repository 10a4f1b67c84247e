"""Arrays that share memory, and how gradients pass through them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self, TypeVar

import numpy as np

import remx.primitives as P
from mxnet.ndarray.dispatch import apply, call, on_tape
from remx.errors import MXNetTypeError
from remx.graph import Spec
from remx.graph.dtypes import INT64
from remx.operators import find
from remx.runtime import CONSTANT, MODE, Array, Function, Step
from remx.runtime.array import address_of, part_of

A = TypeVar("A", bound=Array)


def _embed(part: P.Tensor, whole: P.Tensor, start: P.Tensor) -> tuple[P.Tensor]:
    """Zeros in the shape of `whole`, with `part` from the flat position `start` on."""
    if part.size == 0:
        return (P.zeros_like(whole),)
    offset = P.iota(*whole.shape) - start.astype(INT64)
    inside = (offset >= 0) & (offset < P.constant(part.size, INT64))
    return (P.where(inside, P.gather(part.reshape(-1), offset), 0),)


_EMBED = Function(_embed)


class View(Step):
    """Taking the run of elements of `whole` that begins at the flat position `start`."""

    def __init__(self, source: tuple[Step, int], whole: Spec, start: int, part: Spec) -> None:
        super().__init__((part,))
        self.sources, self.whole, self.start = (source,), whole, start

    def pull_back(
        self, heads: Sequence[Any], into: Sequence[Array | None], kind: type[Array]
    ) -> list[Any]:
        (head,) = heads
        if head._data.size == math.prod(self.whole.shape):
            return [view_of(head, head._data.reshape(self.whole.shape))]
        data = kind._allocated(self.whole, head._device, 0)._data
        part_of(data, self.start, head._spec.shape)[...] = head._data
        return [derived(head, data)]

    def pull_back_recorded(self, heads: Sequence[Any], kind: type[Array]) -> list[Any]:
        (head,) = heads
        if head._data.size == math.prod(self.whole.shape):
            return self.pull_back(heads, (), kind)
        return _EMBED((head, kind._allocated(self.whole, head._device)), (self.start,))


def view_of[A: Array](base: A, data: np.ndarray, start: int | None = 0) -> A:
    """A view on `data`, which lies in `base` from the flat position `start`, if that is known."""
    view = base._view(data)
    if MODE.recording:
        view._source = CONSTANT
        if on_tape(base):
            if start is None:
                start = (address_of(data) - address_of(base._data)) // data.itemsize
            view._source = View(base._source, base._spec, start, view._spec), 0
    return view


def derived[A: Array](origin: A, data: np.ndarray) -> A:
    """An array of new values that NumPy took from `origin`, whose failure it shares."""
    result = origin._adopt(data, origin._device._results)
    if origin._storage is not None:
        inherit_failure(result, origin)
    if MODE.recording:
        result._source = CONSTANT
    return result


def inherit_failure(heir: Array, origin: Array) -> None:
    if failure := origin._failure():
        heir._own_storage().failure = failure


@lru_cache(maxsize=1024)
def _shape_after(name: str, spec: Spec, numpy_shape: bool, *given: tuple[str, Any]) -> Any:
    """The shape that an operator gives. `numpy_shape` is here because the operator reads it."""
    operator = find(name)
    with operator.blame(), P.Trace():
        return operator.apply([P.placeholder(spec)], operator.parse(dict(given)))[0].shape


class Reshaping(Array):
    def _reshaped(self, name: str, *given: tuple[str, Any]) -> Self:
        shape = _shape_after(name, self._spec, MODE.numpy_shape, *given)
        return view_of(self, self._data.reshape(shape))

    def reshape(self, *shape: Any, **kwargs: Any) -> Self:
        """A view of the same elements in another shape, given as sizes or as one sequence.

        A size of -1 is whatever is left, and 0 keeps the old size. -2 keeps all further axes, -3
        merges two, and -4 splits one into the next two sizes. `reverse=True` matches from the end.
        """
        reverse = False
        if kwargs:
            reverse = kwargs.pop("reverse", False)
            if not shape and "shape" in kwargs:
                shape = (kwargs.pop("shape"),)
            for unknown in kwargs:
                raise MXNetTypeError(f"reshape() got an unexpected keyword argument {unknown!r}")
        if not shape:
            raise MXNetTypeError("reshape() needs a shape")
        if len(shape) == 1 and isinstance(shape[0], tuple | list | np.ndarray):
            shape = tuple(shape[0])
        if not shape and self._data.size == 1:
            return view_of(self, self._data.reshape(()))
        return self._reshaped("Reshape", ("shape", shape), ("reverse", reverse))

    def flatten(self, inplace: bool = False) -> Self:
        """Merge all axes but the first: as a view if `inplace`, else as a copy."""
        return self._reshaped("Flatten") if inplace else apply("Flatten", self)

    def expand_dims(self, axis: int, inplace: bool = False) -> Self:
        """Insert an axis of size 1: as a view if `inplace`, else as a copy."""
        if inplace:
            return self._reshaped("expand_dims", ("axis", axis))
        return apply("expand_dims", self, axis=axis)

    def squeeze(self, axis: Any = None, inplace: bool = False) -> Self:
        """Remove axes of size 1, by default all: as a view if `inplace`, else as a copy."""
        if inplace:
            return self._reshaped("squeeze", ("axis", tuple(axis) if type(axis) is list else axis))
        return apply("squeeze", self, axis=axis)

    def broadcast_to(self, shape: Sequence[int]) -> Self:
        """A copy repeated along its axes of size 1, and along new leading ones, to fill `shape`."""
        own = self._spec.shape
        padded = (1,) * (len(shape) - len(own)) + own
        if len(padded) != len(shape) or any(a not in (1, b) for a, b in zip(padded, shape)):
            raise ValueError(f"an array of shape {own} cannot be broadcast to {tuple(shape)}")
        data = self if padded == own else view_of(self, self._data.reshape(padded))
        return apply("broadcast_to", data, shape=tuple(shape))

    def broadcast_like(self, other: Array, **kwargs: Any) -> Self:
        """`broadcast_to` the shape of `other`. Keywords go to the operator `broadcast_like`."""
        if kwargs:
            return call(type(self), find("broadcast_like"), (self, other), kwargs)
        return self.broadcast_to(other._spec.shape)

    @property
    def T(self) -> Self:
        """A copy with the axes reversed, or the array itself if it has fewer than two."""
        return self if len(self._spec.shape) < 2 else apply("transpose", self)

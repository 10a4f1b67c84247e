"""Opaque primitives between the native calls of a plan."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import remx.primitives as P
from remx.compiler.plans import Place
from remx.graph import Binding, Primitive, Program, Size, topological_order
from remx.kernel.kernels import Buffer, Evaluation, View
from remx.primitives import Tensor


def _bound(value: Any, binding: Binding) -> Any:
    """A primitive, or one of its attributes, with integers for its symbolic sizes."""
    if type(value) is Size:
        return binding(value)
    if isinstance(value, tuple):
        items = [_bound(item, binding) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, Program):
        copies = {x: P.placeholder(_bound(x.spec, binding)) for x in value.inputs}
        for node in topological_order(value.outputs, copies):
            copies[node] = Tensor(_bound(node.primitive, binding), [copies[x] for x in node.inputs])
        return Program([copies[x] for x in value.inputs], [copies[y] for y in value.outputs])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return dataclasses.replace(value, **{n: _bound(getattr(value, n), binding) for n in names})
    return value


def bound(value: Any, binding: Binding) -> Any:
    return _bound(value, binding) if binding.is_symbolic else value


def _host_view(array: np.ndarray, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, array, offset, strides)


class BoundEvaluation(NamedTuple):
    """Each operand and result is `(slot, shape, dtype, offset, strides)`, in bytes."""

    primitive: Primitive
    operands: list[tuple[Any, ...]]
    results: list[tuple[Any, ...] | None]
    several: bool

    @classmethod
    def of(cls, step: Evaluation, binding: Binding, places: dict[Buffer, Place]) -> BoundEvaluation:
        def locate(view: View) -> tuple[Any, ...]:
            dtype, shape = view.buffer.dtype, binding.shape(view.shape)
            slot, offset = places[view.buffer]
            strides = [binding(stride) * dtype.itemsize for stride in view.strides]
            return slot, shape, dtype, offset + binding(view.offset) * dtype.itemsize, strides

        operands = [locate(view) for view in step.operands]
        results = [locate(view) if view else None for view in step.results]
        return cls(bound(step.primitive, binding), operands, results, step.several)

    def __call__(self, arrays: Sequence[Any], view: Callable[..., Any] = _host_view) -> None:
        """`view(array, shape, dtype, offset, strides)` gives each operand, then each result."""

        def located(slot: int, shape: Any, dtype: Any, *where: Any) -> Any:
            return (
                np.empty(shape, dtype) if 0 in shape else view(arrays[slot], shape, dtype, *where)
            )

        with np.errstate(all="ignore"):
            results = self.primitive.evaluate(*[located(*place) for place in self.operands])
            for place, result in zip(self.results, results if self.several else [results]):
                if place:
                    located(*place)[...] = np.reshape(result, place[1])

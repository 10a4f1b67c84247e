"""Opaque primitives between the native calls of a plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import remx.primitives as P
from remx.compiler.plans import Place
from remx.graph import Binding, Program, Size, topological_order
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


class BoundEvaluation:
    def __init__(self, step: Evaluation, binding: Binding, places: dict[Buffer, Place]) -> None:
        def locate(view: View) -> tuple[Any, ...]:
            dtype, shape = view.buffer.dtype, binding.shape(view.shape)
            slot, offset = places[view.buffer]
            strides = [binding(stride) * dtype.itemsize for stride in view.strides]
            return slot, shape, dtype, offset + binding(view.offset) * dtype.itemsize, strides

        self._primitive = _bound(step.primitive, binding) if binding.is_symbolic else step.primitive
        self._several = step.several
        self._operands = [locate(view) for view in step.operands]
        self._results = [view and locate(view) for view in step.results]

    def __call__(self, arrays: Sequence[Any]) -> None:
        def view(slot: int, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
            if 0 in shape:
                return np.empty(shape, dtype)
            return np.ndarray(shape, dtype, arrays[slot], offset, strides)

        with np.errstate(all="ignore"):
            results = self._primitive.evaluate(*[view(*place) for place in self._operands])
            for place, result in zip(self._results, results if self._several else [results]):
                if place:
                    view(*place)[...] = np.reshape(result, place[1])

"""The functions of `mx.nd` that are not one operator each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.base import integer_types
from mxnet.ndarray.creation import array
from mxnet.ndarray.ndarray import NDArray, call_operator, wrappers
from remx.operators import find
from remx.operators.custom import DEFINITIONS
from remx.primitives import normalize_axes

__all__ = [
    "add", "concatenate", "divide", "equal", "greater", "greater_equal", "histogram", "lesser",
    "lesser_equal", "logical_and", "logical_or", "logical_xor", "maximum", "minimum", "modulo",
    "moveaxis", "multiply", "not_equal", "onehot_encode", "power", "split_v2", "subtract",
    "to_dlpack_for_read", "to_dlpack_for_write", "true_divide", "Custom",
]  # fmt: skip

add = wrappers.binary("add")
subtract = wrappers.binary("subtract")
multiply = wrappers.binary("multiply")
divide = true_divide = wrappers.binary("divide")
modulo = wrappers.binary("modulo")
power = wrappers.binary("power", "base", "exp")
maximum = wrappers.binary("maximum")
minimum = wrappers.binary("minimum")
equal = wrappers.binary("equal")
not_equal = wrappers.binary("not_equal")
greater = wrappers.binary("greater")
greater_equal = wrappers.binary("greater_equal")
lesser = wrappers.binary("lesser")
lesser_equal = wrappers.binary("lesser_equal")
logical_and = wrappers.binary("logical_and")
logical_or = wrappers.binary("logical_or")
logical_xor = wrappers.binary("logical_xor")
split_v2 = wrappers.split_v2


def to_dlpack_for_read(data: NDArray) -> Any:
    """A DLPack capsule on the memory of `data`."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """A DLPack capsule through which the memory of `data` may be changed."""
    return data.to_dlpack_for_write()


def Custom(*data: Any, op_type: str, **kwargs: Any) -> Any:
    """Apply the operator that was registered as `op_type` with `mx.operator.register`.

    Arrays are its inputs, by position or by name. Other arguments go to its CustomOpProp as text.
    """
    named = {name: kwargs.pop(name) for name, x in list(kwargs.items()) if isinstance(x, NDArray)}
    if "out" in named:
        kwargs["out"] = named.pop("out")
    if named:
        operator = find("Custom")
        options = {name: value for name, value in kwargs.items() if name not in ("out", "name")}
        slots = operator.input_slots(operator.parse({"op_type": op_type, **options}))
        data += tuple(named.pop(slot.name) for slot in slots[len(data) :] if slot.name in named)
    # The definition is part of the call, so that registering a name again takes effect.
    current = DEFINITIONS.get(op_type)
    return call_operator(
        "Custom", *data, *named.values(), op_type=op_type, _eager=current, **kwargs
    )


def histogram(a: NDArray, bins: Any = 10, range: tuple[float, float] | None = None) -> Any:
    """Give the count of values in each bin, and the bins' edges.

    `bins` is an array of edges, or the number of equal bins that cover `range`, which by default
    reaches from the least value to the greatest.
    """
    if range is None and isinstance(bins, integer_types):
        return tuple(array(part, a.context) for part in np.histogram(np.asarray(a), int(bins)))
    return wrappers.histogram(a, bins, range)


def moveaxis(tensor: NDArray, source: Any, destination: Any) -> NDArray:
    """A copy in which the axes `source` stand at `destination`, and the others keep their order."""
    try:
        moved, places = (normalize_axes(axes, tensor.ndim) for axes in (source, destination))
    except IndexError as error:
        raise ValueError(str(error)) from None
    if len(moved) != len(places):
        raise ValueError(f"source has {len(moved)} axes, but destination has {len(places)}")
    chosen = dict(zip(places, moved))
    others = (axis for axis in range(tensor.ndim) if axis not in moved)
    axes = tuple(chosen[i] if i in chosen else next(others) for i in range(tensor.ndim))
    return call_operator("transpose", tensor, axes=axes)


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join a list of arrays along an axis. Unless `always_copy`, a single one is given back."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return call_operator("Concat", *arrays, dim=axis)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill each row of the matrix `out` with zeros, but for a one in the column of its index."""
    return call_operator("one_hot", indices, depth=out.shape[-1], dtype=out.dtype, out=out)

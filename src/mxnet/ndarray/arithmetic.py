"""Python's operators on NDArrays.

Small float arrays go straight to NumPy. Each method spells that path out, because one more
Python call would cost a fifth of the whole operation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet._wrappers import BINARY, Binary, plain_number, unsupported_operand
from mxnet.base import numeric_types
from mxnet.ndarray.dispatch import apply, check_overwritable
from mxnet.ndarray.shortcuts import LARGEST_NUMBER, Shortcuts
from remx.cuda.devices import opened as gpus
from remx.operators import find
from remx.operators.eager import invoke
from remx.runtime import MODE, Array, pending_failures

_new = object.__new__
Method = Callable[[Any, Any], Any]


def operate(on_arrays: str, with_scalar: str, x: Any, other: Any, into: Any = None) -> Any:
    device = x._device._results
    if isinstance(other, Array):
        return invoke(find(on_arrays), (x, other), {}, into, None, device)[0]
    if isinstance(other, numeric_types):
        scalar = other if type(other) is float else plain_number(other)
        return invoke(find(with_scalar), (x,), {"scalar": scalar}, into, None, device)[0]
    raise unsupported_operand(other, type(x))


def forward_method(entry: Binary, operate: Callable[..., Any] = operate) -> Method:
    on_arrays, _, with_scalar, *_ = entry
    for_arrays, for_numbers = Shortcuts(on_arrays, 0, 1), Shortcuts(with_scalar, 0, "scalar")

    def method(self: Any, other: Any) -> Any:
        kind, spec, mode = type(self), self._spec, MODE
        if type(other) is kind:
            function = for_arrays[spec] if spec == other._spec else None
            operand = function and other._data  # Reading it would run what was deferred.
        elif (type(other) is float or type(other) is int) and abs(other) < LARGEST_NUMBER:
            function, operand = for_numbers[spec], other
        else:
            function = None
        if function is None or mode.recording or pending_failures or gpus:
            return operate(on_arrays, with_scalar, self, other)
        result = _new(kind)
        result._data = mode.quietly(function, self._data, operand)
        result._spec, result._device = spec, self._device._results
        return result

    return method


def reflected_method(entry: Binary, operate: Callable[..., Any] = operate) -> Method:
    on_arrays, reflected = entry.broadcasting, entry.reflected
    for_numbers = Shortcuts(reflected, "scalar", 0)

    def method(self: Any, other: Any) -> Any:
        if (type(other) is float or type(other) is int) and abs(other) < LARGEST_NUMBER:
            spec, mode = self._spec, MODE
            function = for_numbers[spec]
            if not (function is None or mode.recording or pending_failures or gpus):
                result = _new(type(self))
                result._data = mode.quietly(function, other, self._data)
                result._spec, result._device = spec, self._device._results
                return result
        if isinstance(other, Array):
            return apply(on_arrays, other, self)
        return operate(on_arrays, reflected, self, other)

    return method


def in_place_method(entry: Binary, operate: Callable[..., Any] = operate) -> Method:
    on_arrays, _, with_scalar, *_ = entry
    for_arrays, for_numbers = Shortcuts(on_arrays, 0, 1), Shortcuts(with_scalar, 0, "scalar")

    def method(self: Any, other: Any) -> Any:
        other_kind, spec, mode = type(other), self._spec, MODE
        function = None
        if mode.recording:
            check_overwritable(self)
        elif other_kind is type(self):
            function = for_arrays[spec] if spec == other._spec else None
            operand = function and other._data
        elif (other_kind is float or other_kind is int) and abs(other) < LARGEST_NUMBER:
            function, operand = for_numbers[spec], other
        if type(function) is not np.ufunc or pending_failures or gpus:
            return operate(on_arrays, with_scalar, self, other, (self,))
        data = self._data if self._storage is None else self._write()
        mode.quietly(function, data, operand, data)
        return self

    return method


def _equality(name: str) -> Method:
    compare = forward_method(BINARY[name])
    comparable = (Array, np.ndarray, list, tuple, *numeric_types)
    return lambda x, other: compare(x, other) if isinstance(other, comparable) else NotImplemented


def unary_method(name: str) -> Callable[[Any], Any]:
    shortcuts = Shortcuts(name, 0)

    def method(self: Any) -> Any:
        spec, mode = self._spec, MODE
        function = shortcuts[spec]
        if function is None or mode.recording or pending_failures or gpus:
            return apply(name, self)
        result = _new(type(self))
        result._data = mode.quietly(function, self._data)
        result._spec, result._device = spec, self._device._results
        return result

    return method


class Arithmetic(Array):
    """Arrays broadcast against each other, and comparisons give 1 or 0 in the operands' dtype."""

    __array_priority__ = 1000.0  # So that a NumPy number on the left leaves the work to us.

    __add__ = __radd__ = forward_method(BINARY["add"])
    __mul__ = __rmul__ = forward_method(BINARY["multiply"])
    __sub__ = forward_method(BINARY["subtract"])
    __rsub__ = reflected_method(BINARY["subtract"])
    __truediv__ = forward_method(BINARY["divide"])
    __rtruediv__ = reflected_method(BINARY["divide"])
    __mod__ = forward_method(BINARY["modulo"])
    __rmod__ = reflected_method(BINARY["modulo"])
    __pow__ = forward_method(BINARY["power"])
    __rpow__ = reflected_method(BINARY["power"])
    __iadd__ = in_place_method(BINARY["add"])
    __isub__ = in_place_method(BINARY["subtract"])
    __imul__ = in_place_method(BINARY["multiply"])
    __itruediv__ = in_place_method(BINARY["divide"])
    __imod__ = in_place_method(BINARY["modulo"])
    __div__, __rdiv__, __idiv__ = __truediv__, __rtruediv__, __itruediv__
    __neg__, __abs__ = unary_method("negative"), unary_method("abs")
    __lt__ = forward_method(BINARY["lesser"])
    __le__ = forward_method(BINARY["lesser_equal"])
    __gt__ = forward_method(BINARY["greater"])
    __ge__ = forward_method(BINARY["greater_equal"])
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

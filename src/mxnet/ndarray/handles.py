"""Handles for callbacks written for MXNet, which gave them a C pointer and no array.

They say `NDArray(ctypes.cast(pointer, NDArrayHandle))`. Our handle is a key, never an address.
"""

from typing import Any
from weakref import WeakValueDictionary

_arrays: WeakValueDictionary[int, Any] = WeakValueDictionary()


def with_handle(array: Any) -> Any:
    """The same array, which `ctypes.cast` now accepts."""
    array._as_parameter_ = id(array)
    _arrays[id(array)] = array
    return array


def by_handle(handle: Any) -> Any:
    key: Any = getattr(handle, "_as_parameter_", None) or getattr(handle, "value", None)
    if (array := _arrays.get(key)) is None:
        raise TypeError("an NDArray is made from values with mx.nd.array(values)")
    return array

"""Saving and loading arrays."""

import os
from collections.abc import Mapping
from typing import Any

from mxnet.ndarray.creation import array, empty, zeros
from mxnet.ndarray.interchange import from_stored, to_stored
from mxnet.ndarray.ndarray import NDArray

__all__ = ["array", "empty", "load", "load_frombuffer", "save", "zeros"]


def save(fname: str | os.PathLike[str], data: Any) -> None:
    """Write an array, a list of arrays or a dict of them. A failure leaves an older file whole."""
    from remx.formats import arrays

    if isinstance(data, NDArray):
        data = [data]
    if not isinstance(data, Mapping | list | tuple):
        raise ValueError(f"data must be an NDArray, a list or a dict, not {type(data).__name__}")
    named = isinstance(data, Mapping)
    items: dict[Any, Any] = dict(data.items() if isinstance(data, Mapping) else enumerate(data))
    for key, value in items.items():
        if named and not isinstance(key, str):
            raise TypeError(f"arrays are saved under strings, not under {key!r}")
        if not isinstance(value, NDArray):
            raise TypeError(f"item {key!r} must be an NDArray, not {type(value).__name__}")
    stored = {key: to_stored(x) for key, x in items.items()}
    arrays.save(fname, stored if named else list(stored.values()))


def load(fname: str | os.PathLike[str]) -> Any:
    """Read the list or the dict of arrays that a file holds."""
    from remx.formats import arrays

    if not isinstance(fname, str | os.PathLike):
        raise TypeError(f"fname must be a path, not {type(fname).__name__}")
    return _as_arrays(arrays.load(fname))


def load_frombuffer(buf: bytes | bytearray | memoryview) -> Any:
    """`load`, for the contents of a file."""
    from remx.formats import arrays

    if not isinstance(buf, bytes | bytearray | memoryview):
        raise TypeError(f"buf must be bytes, not {type(buf).__name__}")
    return _as_arrays(arrays.loads(buf))


def _as_arrays(loaded: Any) -> Any:
    if isinstance(loaded, dict):
        return {name: from_stored(NDArray, stored) for name, stored in loaded.items()}
    return [from_stored(NDArray, stored) for stored in loaded]

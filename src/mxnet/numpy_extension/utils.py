"""Files of `mx.np` arrays, and sharing their memory."""

import os
from typing import Any

from mxnet import ndarray as classic
from mxnet.numpy import from_dlpack, ndarray
from mxnet.util import np_shape
from remx.files import local_path

__all__ = [
    "from_dlpack", "from_numpy", "load", "save", "savez", "to_dlpack_for_read",
    "to_dlpack_for_write",
]  # fmt: skip

to_dlpack_for_read, to_dlpack_for_write = ndarray.to_dlpack_for_read, ndarray.to_dlpack_for_write


def save(file: str | os.PathLike[str], arr: Any) -> None:
    """Write an array, a list of arrays or a dict of them, in the format of MXNet 1.x."""
    with np_shape():
        classic.save(file, arr)


def savez(file: str | os.PathLike[str], *args: Any, **kwds: Any) -> None:
    """`save` arrays by name. Those without one are called `arr_0`, `arr_1` and so on."""
    numbered = {f"arr_{number}": array for number, array in enumerate(args)}
    if clash := numbered.keys() & kwds.keys():
        raise ValueError(f"the name {clash.pop()!r} is taken by a positional array")
    save(file, numbered | kwds)


def load(file: str | os.PathLike[str]) -> Any:
    """Read a list or a dict of arrays. MXNet 2.0's `.npz` gives a dict, and its `.npy` an array."""
    loaded = classic.load(file)
    for array in loaded.values() if isinstance(loaded, dict) else loaded:
        if array.stype != "default":
            raise ValueError(f"{file} holds a sparse array: read it with mx.nd.load")
        array.__class__ = ndarray
    with open(local_path(file), "rb") as source:
        return loaded[0] if source.read(6) == b"\x93NUMPY" else loaded


def from_numpy(array: Any, zero_copy: bool = True) -> Any:
    """An array with the dtype of a NumPy array, and its memory too if `zero_copy`."""
    return classic.from_numpy(array, zero_copy, ndarray).as_np_ndarray()

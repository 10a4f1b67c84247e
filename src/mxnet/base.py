"""The errors, type groups and small helpers that the rest of the package shares."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet.libinfo import __version__ as __version__
from remx.errors import MXNetError as MXNetError

string_types = (str,)
integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32
NDArrayHandle = ctypes.c_void_p


class _NullType:
    """The default of an argument that was not given, where None would be a value."""

    def __repr__(self) -> str:
        return "_Null"

    def __reduce__(self) -> str:
        return "_Null"


_Null: Any = _NullType()


class _Unavailable(MXNetError):
    """A method that NDArray has and another kind of array lacks."""

    reason: str

    def __init__(self, function: Callable[..., Any], alias: str | None, *args: Any) -> None:
        spelling = f" ({alias})" if alias else ""
        given = f" with arguments of type {', '.join(type(a).__name__ for a in args)}"
        super().__init__(f"{function.__name__}{spelling}{given if args else ''} {self.reason}")


class NotImplementedForSymbol(_Unavailable):
    reason = "is not implemented for Symbol: it needs the values of an NDArray"


class NotSupportedForSparseNDArray(_Unavailable):
    reason = "is not supported for sparse arrays"


class classproperty:
    """A read-only property of a class."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self.getter = getter

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.getter(owner)


def py_str(text: bytes) -> str:
    return text.decode()


def data_dir_default() -> str:
    """Where models and data sets are kept unless MXNET_HOME is set."""
    if sys.platform == "win32":
        return os.path.join(os.environ["APPDATA"], "mxnet")
    return os.path.expanduser("~/.mxnet")


def data_dir() -> str:
    """Where models and data sets are kept."""
    return os.environ.get("MXNET_HOME") or data_dir_default()


def _as_list(value: Any) -> Any:
    """A list or a tuple as it is, and anything else as a list of one."""
    return value if isinstance(value, list | tuple) else [value]

"""Switches between MXNet's and NumPy's conventions, and small utilities."""

import functools
import inspect
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from mxnet.context import gpu_memory_info, num_gpus
from remx.runtime import MODE

T = TypeVar("T")


class _ArrayFlag(threading.local):
    active = False


_numpy_array = _ArrayFlag()


def is_np_shape() -> bool:
    """Whether, in this thread, `()` is the shape of a scalar and 0 the size of an empty axis.

    Otherwise both mean "unknown", and a scalar result has shape `(1,)`.
    """
    return MODE.numpy_shape


def set_np_shape(active: bool) -> bool:
    """Switch NumPy's shape conventions in this thread, and return the previous setting."""
    if not active and _numpy_array.active:
        raise ValueError("NumPy arrays need NumPy shapes: call reset_np() to switch both off")
    previous, MODE.numpy_shape = MODE.numpy_shape, bool(active)
    return previous


def is_np_array() -> bool:
    """Whether this thread has asked for NumPy-like arrays."""
    return _numpy_array.active


def in_current_kind(array: Any) -> Any:
    """Make a new dense array, which nobody else holds, an `mx.np.ndarray` if `is_np_array()`."""
    if _numpy_array.active and array.stype == "default":
        from mxnet.numpy import ndarray

        array.__class__ = ndarray
    return array


class _NumpyShapeScope:
    def __init__(self, is_np_shape: bool) -> None:
        self._is_np_shape = bool(is_np_shape)

    def __enter__(self) -> None:
        self._previous, MODE.numpy_shape = MODE.numpy_shape, self._is_np_shape

    def __exit__(self, *_: Any) -> None:
        MODE.numpy_shape = self._previous


class _NumpyArrayScope:
    def __init__(self, is_np_array: bool) -> None:
        self._is_np_array = bool(is_np_array)

    def __enter__(self) -> None:
        self._previous, _numpy_array.active = _numpy_array.active, self._is_np_array

    def __exit__(self, *_: Any) -> None:
        _numpy_array.active = self._previous


def np_shape(active: bool = True) -> _NumpyShapeScope:
    """A scope in which `is_np_shape()` is `active`."""
    return _NumpyShapeScope(active)


def np_array(active: bool = True) -> _NumpyArrayScope:
    """A scope in which `is_np_array()` is `active`."""
    return _NumpyArrayScope(active)


def set_np(shape: bool = True, array: bool = True) -> None:
    """Set both `is_np_shape()` and `is_np_array()`."""
    if array and not shape:
        raise ValueError("NumPy arrays need NumPy shapes: pass shape=True")
    MODE.numpy_shape, _numpy_array.active = bool(shape), bool(array)


def reset_np() -> None:
    """Go back to MXNet's own conventions."""
    set_np(shape=False, array=False)


def _always_inside(scope: Callable[[], AbstractContextManager[None]], target: Any) -> Any:
    """Make a function, or the constructor, methods and properties of a class, run in `scope`."""
    if inspect.isclass(target):
        for name in dir(target):
            member = inspect.getattr_static(target, name, None)
            if name.startswith("__") and name != "__init__":
                continue
            if isinstance(member, property) and member.fget:
                setattr(target, name, member.getter(_always_inside(scope, member.fget)))
            elif isinstance(member, staticmethod | classmethod):
                setattr(target, name, type(member)(_always_inside(scope, member.__func__)))
            elif inspect.isfunction(member):
                setattr(target, name, _always_inside(scope, member))
        return target
    if not callable(target):
        raise TypeError(f"only a class or a function can be decorated, not {type(target).__name__}")

    @functools.wraps(target)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return target(*args, **kwargs)

    return scoped


def use_np_shape[T](func: T) -> T:
    """Decorate a function or a class so that it runs under `np_shape()`."""
    return _always_inside(np_shape, func)


def use_np_array[T](func: T) -> T:
    """Decorate a function or a class so that it runs under `np_array()`."""
    return _always_inside(np_array, func)


def use_np[T](func: T) -> T:
    """Both `use_np_shape` and `use_np_array`."""
    return use_np_shape(use_np_array(func))


def set_module(module: str | None) -> Callable[[T], T]:
    """A decorator that changes the module under which something is documented."""

    def relabel(target: T) -> T:
        target.__module__ = module or target.__module__
        return target

    return relabel


def makedirs(d: str | os.PathLike[str]) -> None:
    """Make a folder and its parents, unless they exist."""
    os.makedirs(os.path.expanduser(d), exist_ok=True)


def getenv(name: str) -> str | None:
    """The value of an environment variable."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or remove it if `value` is None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def get_gpu_count() -> int:
    return num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    return gpu_memory_info(gpu_dev_id)

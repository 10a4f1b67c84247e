"""NumPy's own functions on our arrays: ours where there is one, and otherwise NumPy's on copies."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as onp

from mxnet.ndarray.dispatch import on_tape
from mxnet.numpy._dispatch import adopted
from mxnet.symbol.symbol import Symbol
from remx.errors import MXNetError, MXNetTypeError
from remx.runtime import MODE, Array


def through_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    """Let NumPy compute. No gradient flows, so an array that needs one is refused."""
    devices = []

    def given(value: Any) -> Any:
        if isinstance(value, Symbol):
            raise MXNetTypeError(f"{name} is computed by NumPy, which cannot take a symbol")
        if isinstance(value, Array):
            if MODE.recording and on_tape(value) and value._spec.dtype.kind in "fV":
                raise MXNetError(f"{name} is computed by NumPy, with no gradient: pass x.detach()")
            devices.append(value._device)
            return value.asnumpy()  # type: ignore[attr-defined]
        return type(value)(map(given, value)) if type(value) in (list, tuple) else value

    def returned(value: Any) -> Any:
        if isinstance(value, onp.ndarray) and value.dtype.kind in "biuf":
            return adopted(value, devices[0] if devices else None)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(returned, value))
        return value

    options = {key: given(value) for key, value in kwargs.items()}
    result = function(*given(tuple(args)), **options)
    out = kwargs.get("out")
    if out is None:
        return returned(result)
    targets = out if type(out) is tuple else (out,)
    for target, values in zip(targets, options["out"] if type(out) is tuple else [options["out"]]):
        if isinstance(target, Array):
            target[...] = values  # type: ignore[index]
    return targets[0] if len(targets) == 1 else targets


@cache
def _counterpart(module: str, name: str) -> tuple[Any, inspect.Signature | None]:
    home: Any = sys.modules["mxnet.numpy"]
    if name == "svd":  # MXNet's has other arguments, and takes no tall matrix.
        return None, None
    if module.startswith("numpy.linalg"):
        home = getattr(home, "linalg", None)
    elif module.startswith(("numpy.fft", "numpy.lib.scimath", "numpy.ma", "numpy.polynomial")):
        return None, None
    function = getattr(home, name, None)
    return function, function and inspect.signature(function)


def _run(function: Any, module: str, name: str, args: Any, kwargs: Any) -> Any:
    ours, signature = _counterpart(module, name)
    if signature is not None:
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            pass
        else:
            with suppress(NotImplementedError):
                return ours(*args, **kwargs)
    return through_numpy(function, name, args, kwargs)


# These order their later arguments differently from NumPy's, so those are passed by name.
_REORDERED = {"sum", "max", "amax", "min", "amin", "all", "any", "take", "trace"}
# Where MXNet gives lists.
_GIVING_TUPLES = {"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "meshgrid"}
_NAMING_RESULTS = {"eig", "eigh", "qr", "slogdet"}
_WRITING = {"copyto", "put", "place", "putmask", "put_along_axis", "fill_diagonal"}


def array_function(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, Array | onp.ndarray) for kind in types):
        return NotImplemented
    name = func.__name__
    if name in _WRITING and args and isinstance(args[0], Array):
        values = onp.array(args[0])
        through_numpy(func, name, (values, *args[1:]), kwargs)
        args[0][...] = values  # type: ignore[index]
        return None
    if name in _REORDERED and len(args) > 2:
        kwargs = dict(list(zip(inspect.signature(func).parameters, args))[2:]) | kwargs
        args = args[:2]
    if isinstance(kwargs.get("out"), onp.ndarray):
        return through_numpy(func, name, args, kwargs)
    result = _run(func, func.__module__, name, args, kwargs)
    if name in _NAMING_RESULTS and type(result) is tuple:
        return tuple.__new__(type(func(onp.eye(1))), result)
    return tuple(result) if name in _GIVING_TUPLES and type(result) is list else result


def array_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    out = kwargs.get("out", ())
    if method == "at":
        raise MXNetTypeError(f"{ufunc.__name__}.at cannot write to an mxnet.numpy.ndarray")
    if method != "__call__" or len(out) > 1 or not all(isinstance(x, Array) for x in out):
        return through_numpy(getattr(ufunc, method), ufunc.__name__, inputs, kwargs)
    if out:
        kwargs["out"] = out[0]
    return _run(ufunc, "numpy", ufunc.__name__, inputs, kwargs)

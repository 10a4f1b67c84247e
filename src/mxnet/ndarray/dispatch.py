"""Calling operators on NDArrays, and the generated functions that do so."""

import mmap
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from mxnet._namespaces import split_arguments
from mxnet.base import _Null
from mxnet.context import Context, usable
from mxnet.ndarray.shortcuts import Shortcuts
from remx.cuda.devices import opened as gpus
from remx.errors import MXNetError, MXNetTypeError
from remx.operators import Operator, find
from remx.operators.eager import invoke
from remx.runtime import MODE, Array, pending_failures

A = TypeVar("A", bound=Array)
_new = object.__new__
_PLAIN = frozenset((int, float, bool, str, tuple, list, type(None)))
is_array = Array.__instancecheck__


def on_tape(array: Array) -> bool:
    """Whether a gradient can flow back from this array."""
    source = array._source
    return bool(source) and source[0].alive


def check_overwritable(target: Array) -> None:
    """Refuse a recorded write that would leave the tape wrong about another view."""
    storage = target._storage
    if storage is not None and storage.shared and on_tape(target):
        raise MXNetError(
            "an array that is in a computational graph and shares its memory with another cannot "
            "be changed in place while recording; write `x = x + y`, or change a copy"
        )


def placed[A: Array](array: A, device: Context) -> A:
    """Finish a new array.

    On cpu_shared it gets memory that forked processes see too, and on cpu_pinned, once a GPU is in
    use, memory that is locked for transfers.
    """
    array._move(device)
    if device.device_type == "cpu_pinned" and gpus and array._data.size:
        pinned = next(iter(gpus.values())).pinned(*array._spec)
        pinned[...] = array._data
        array._data = pinned
        array._own_storage().shared = True  # So that it keeps this memory.
    if device.device_type == "cpu_shared" and array._data.size:
        shared = np.ndarray(*array._spec, mmap.mmap(-1, array._data.nbytes))
        shared[...] = array._data
        array._data = shared
        storage = array._own_storage()
        storage.shared = storage.exposed = True
    return array


def apply(name: str, *arrays: Any, **attributes: Any) -> Any:
    """Run the operator `name`, which has at least one input, and give its first result."""
    return invoke(find(name), arrays, attributes, None, None, arrays[0]._device._results)[0]


def call(kind: type[Array], operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run an operator on the arguments of a public function. `kwargs` is used up."""
    out = kwargs.pop("out", None)
    kwargs.pop("name", None)
    arrays, named, attributes = split_arguments(operator, args, kwargs, is_array)
    if named:
        arrays += in_order(operator, named)
    if operator.counted_by:
        attributes.setdefault(operator.counted_by, len(arrays) - len(operator.schema.inputs))
    ctx = attributes.pop("ctx", None)
    if out is not None:
        into = _destinations(operator, arrays, attributes, out)
        if not attributes.get("init_output", True):  # all_finite then reads `out` too.
            arrays += into
        invoke(operator, arrays, attributes, into, kind, into[0]._device)
        return out
    if arrays and not ctx:
        results = invoke(operator, arrays, attributes, None, kind, arrays[0]._device._results)
    else:
        device = usable(ctx)
        results = invoke(operator, arrays, attributes, None, kind, device)
        results = [placed(result, device) for result in results]
    return results[0] if len(results) == 1 else results


def in_order(operator: Operator, named: dict[str, Any]) -> list[Any]:
    names = [slot.name for slot in operator.schema.inputs]
    for name in named.keys() - names:
        raise MXNetTypeError(
            f"{operator.name}: argument {name!r} cannot be an NDArray; "
            f"the inputs are: {', '.join(names) or 'none'}"
        )
    return [named[name] for name in names if name in named]


def _destinations(
    operator: Operator, arrays: list[Any], attributes: dict[str, Any], out: Any
) -> Sequence[Any]:
    """The arrays of `out`. An operator that makes an array takes its shape and dtype from them."""
    into = out if isinstance(out, list | tuple) else (out,)
    if not into or not all(map(is_array, into)):
        raise MXNetTypeError(f"{operator.name}: `out` must be an NDArray or a list of them")
    if MODE.recording:
        for target in into:
            check_overwritable(target)
    if not arrays:
        for name, value in zip(("shape", "dtype"), into[0]._spec):
            if name in operator.schema.attributes and attributes.get(name) is None:
                attributes[name] = value
    return into


def caller(kind: type[Array]) -> Callable[..., Any]:
    """The function `(operator_name, *inputs, **attributes)` for arrays of class `kind`."""
    return lambda name, /, *args, **kwargs: call(kind, find(name), args, kwargs)


@cache
def _plain_call(operator: Operator) -> tuple[int, frozenset[str]]:
    """The most inputs by position, and the keywords that are no attributes."""
    names = [slot.name for slot in operator.schema.inputs]
    return 0 if operator.counted_by else len(names), frozenset(("out", "name", "ctx", *names))


def generate(kind: type[Array], operator: Operator, alias: str) -> Callable[..., Any]:
    """The public function of an operator."""

    kinds = {kind}

    def general(*args: Any, **kwargs: Any) -> Any:
        """Arrays by position and plain attributes by name need no sorting."""
        most, special = _plain_call(operator)
        if (
            0 < len(args) <= most
            and kinds.issuperset(map(type, args))
            and (
                not kwargs
                or (special.isdisjoint(kwargs) and _PLAIN.issuperset(map(type, kwargs.values())))
            )
        ):
            results = invoke(operator, args, kwargs, None, kind, args[0]._device._results)
            return results[0] if len(results) == 1 else results
        return call(kind, operator, args, kwargs)

    code = getattr(operator.body, "__code__", None)
    if code is None or code.co_kwonlyargcount or code.co_argcount not in (1, 2):
        return general
    shortcuts = Shortcuts(alias, *range(code.co_argcount))

    def unary(x: Any = _Null, /, *args: Any, **kwargs: Any) -> Any:
        if type(x) is kind and not (args or kwargs):
            spec, mode = x._spec, MODE
            function = shortcuts[spec]
            if function is None or mode.recording or pending_failures or gpus:
                return general(x)
            result = _new(kind)
            result._data = mode.quietly(function, x._data)
            result._spec, result._device = spec, x._device._results
            return result
        return call(kind, operator, () if x is _Null else (x, *args), kwargs)

    def binary(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 2 and not kwargs:
            a, b = args
            if type(a) is kind is type(b) and (spec := a._spec) == b._spec:
                function, mode = shortcuts[spec], MODE
                if not (function is None or mode.recording or pending_failures or gpus):
                    result = _new(kind)
                    result._data = mode.quietly(function, a._data, b._data)
                    result._spec, result._device = spec, a._device._results
                    return result
        return general(*args, **kwargs)

    return unary if code.co_argcount == 1 else binary

"""Calling an operator on arrays or on symbols, so that each function is written once.

A function of `mx.np` sorts its arguments and ends in `call`. Where NumPy's signature is the
operator's own, `generated` makes the function.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as onp

from mxnet._namespaces import split_arguments
from mxnet.base import numeric_types
from mxnet.context import usable
from mxnet.ndarray import dispatch as on_arrays
from mxnet.ndarray.conversion import checked_dtype, numpy_values
from mxnet.symbol._compose import apply_operator
from mxnet.symbol.symbol import Symbol
from remx.errors import MXNetTypeError
from remx.graph.dtypes import FLOAT32
from remx.operators import Operator, find
from remx.operators.eager import invoke
from remx.runtime import MODE, Array
from remx.runtime.array import copied

Function = Callable[..., Any]


class Kinds:
    """The classes of results. They are built on the functions, and enter themselves here."""

    array: Any
    symbol: Any


class _Building(threading.local):
    graph = False  # Whether a function with no inputs, such as `zeros`, gives a symbol.


BUILDING = _Building()


@contextmanager
def building_graph() -> Iterator[None]:
    previous, BUILDING.graph = BUILDING.graph, True
    try:
        yield
    finally:
        BUILDING.graph = previous


def is_tensor(value: Any) -> bool:
    """Whether this is an array of ours or a symbol."""
    return isinstance(value, (Array, Symbol))


def is_symbol(*values: Any) -> bool:
    return any(isinstance(value, Symbol) for value in values)


def is_number(value: Any) -> bool:
    return isinstance(value, (*numeric_types, onp.bool_))


def plain(number: Any) -> int | float:
    number = number.item() if isinstance(number, onp.generic) else number
    return int(number) if isinstance(number, bool) else number


def operand(value: Any) -> Any:
    """An array or a symbol as it is, and anything else as an array. Python's floats are float32."""
    if isinstance(value, (Array, Symbol)):
        return value
    values = numpy_values(value)
    if values.dtype.kind == "f" and not isinstance(value, onp.ndarray | onp.generic):
        values = numpy_values(values, FLOAT32)
    return adopted(values)


def adopted(values: Any, ctx: Any = None) -> Any:
    """A copy of what NumPy computed, in its dtype."""
    values = onp.asarray(values)
    checked_dtype(values.dtype)
    return Kinds.array._adopt(copied(values), usable(ctx))


def place(ctx: Any, device: Any) -> Any:
    """The one of `ctx=` and MXNet 2.0's `device=` that is given."""
    if ctx is not None and device is not None and ctx != device:
        raise MXNetTypeError(f"ctx is {ctx} and device is {device}; give one of them")
    return device if ctx is None else ctx


def call(operator_name: str, /, *inputs: Any, **attributes: Any) -> Any:
    """Apply an operator, to symbols if any input is one. Several results come as a list.

    An input may be anything that `operand` takes. Besides the operator's attributes there are
    `out`, `ctx` or `device`, and `name`.
    """
    operator = find(operator_name)
    if not attributes.keys().isdisjoint(("ctx", "device")):
        attributes["ctx"] = place(attributes.get("ctx"), attributes.pop("device", None))
    for x in inputs:
        if not isinstance(x, Array):
            inputs = tuple(map(operand, inputs))
            if is_symbol(*inputs):
                return _on_symbols(operator, operator_name, inputs, attributes)
            break
    if not inputs and BUILDING.graph:
        return _on_symbols(operator, operator_name, inputs, attributes)
    mode = MODE
    previous, mode.numpy_shape = mode.numpy_shape, True
    try:
        if attributes.get("out") is None:
            attributes.pop("out", None)
        if not inputs or operator.counted_by or not _PLACING.isdisjoint(attributes):
            return on_arrays.call(Kinds.array, operator, inputs, attributes)
        device = inputs[0]._device._results
        results = invoke(operator, inputs, attributes, None, Kinds.array, device)
        return results[0] if len(results) == 1 else results
    finally:
        mode.numpy_shape = previous


_PLACING = frozenset(("out", "ctx", "name"))


def as_symbol(x: Any) -> Any:
    """A symbol as it is, and an array as a constant of the graph."""
    if isinstance(x, Symbol):
        return x
    if x._source and x._source[0].is_variable:
        raise MXNetTypeError("an array with a gradient cannot enter a graph: make it an input")
    values = x._read()
    numbers = (values.astype("uint8") if values.dtype == bool else values).ravel().tolist()
    attributes = {"values": tuple(numbers), "sizes": values.shape, "dtype": values.dtype}
    return _on_symbols(find("_npi_constant"), "_npi_constant", (), attributes)


def _on_symbols(
    operator: Operator, alias: str, inputs: Sequence[Any], attributes: dict[str, Any]
) -> Any:
    if attributes.pop("out", None) is not None:
        raise MXNetTypeError(f"{operator.name}: a symbol cannot be written to `out`")
    name, attr = attributes.pop("name", None), attributes.pop("attr", None)
    if attributes.get("ctx") is None or "ctx" not in operator.schema.attributes:
        attributes.pop("ctx", None)
    named = {key: attributes.pop(key)._only_entry() for key in _tensors_among(attributes)}
    with operator.blame():
        entries = [as_symbol(x)._only_entry() for x in inputs]
    node = apply_operator(operator, alias.lower(), entries, named, attributes, name, attr)
    results = [Kinds.symbol([entry]) for entry in node.outputs()]
    return results[0] if len(results) == 1 else results


def _tensors_among(attributes: dict[str, Any]) -> list[str]:
    return [key for key, value in attributes.items() if isinstance(value, Symbol)]


def listed(results: Any) -> list[Any]:
    """What `call` gave, as a list even if it is one result."""
    return results if isinstance(results, list) else [results]


def deliver(result: Any, out: Any) -> Any:
    """Write the result of several operators to `out`, if there is one."""
    return result if out is None else call("_np_copy", result, out=out)


def generated(name: str, operator_name: str, *inputs: str) -> Function:
    """The function `name`, with the signature of an operator and `out`. `inputs` renames these."""
    operator = find(operator_name)
    schema, Parameter = operator.schema, inspect.Parameter
    inputs = inputs or tuple(slot.name for slot in schema.inputs)
    slots = [slot for slot in schema.attributes.values() if not slot.name.startswith("_")]
    order, count = (*inputs, *(slot.name for slot in slots), "out"), len(inputs)

    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) == count:
            return call(operator_name, *args, **kwargs)
        if len(args) > len(order) or not kwargs.keys().isdisjoint(order[: len(args)]):
            raise MXNetTypeError(f"{name}() takes, once each: {', '.join(order)}")
        given = dict(zip(order, args)) | kwargs
        if missing := [key for key in inputs if key not in given]:
            raise MXNetTypeError(f"{name}() needs the argument {missing[0]!r}")
        tensors = [given.pop(key) for key in inputs]
        return call(operator_name, *tensors, **given)

    kind = Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        *(Parameter(key, kind) for key in inputs),
        *(Parameter(slot.name, kind, default=slot.default) for slot in slots),
        Parameter("out", kind, default=None),
    ]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    return labelled(function, name, operator.doc)


def operator_function(name: str, operator_name: str) -> Function:
    """An operator called as in `mx.nd` and `mx.sym`, for `npx` and `np._internal`."""
    operator = find(operator_name)

    def function(*args: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", None)
        inputs, named, attributes = split_arguments(operator, args, kwargs, is_tensor)
        if is_symbol(*inputs, *named.values()):
            return _on_symbols(operator, operator_name, inputs, {**attributes, **named, "out": out})
        if named:
            inputs += on_arrays.in_order(operator, named)
        return call(operator_name, *inputs, **attributes, out=out)

    return labelled(function, name, operator.doc)


def labelled(function: Function, name: str, doc: str | None) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "mxnet.numpy"
    return function

"""Calling an operator on arrays."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from remx.cuda.devices import gpu_of
from remx.cuda.devices import opened as gpus
from remx.errors import MXNetError
from remx.operators.registry import Operator
from remx.operators.sparse.dispatch import SparseFunction, is_source
from remx.primitives import Tensor
from remx.runtime import Array, Function
from remx.runtime.caches import remember

_MOST_FUNCTIONS = 4096
# For one operator. A function takes some 12 KB, and with a plan up to half a megabyte.
_MOST_TRACED, _MOST_PLANNED = 1024, 128
_EXACT = 2**53  # From here on, a float64 stands for several integers.
_functions: dict[tuple[Any, ...], Function] = {}
_newest: dict[Operator, deque[tuple[Any, ...]]] = {}
_run_time_names: dict[Operator, frozenset[str]] = {}
_adapters: list[Callable[..., Sequence[Tensor]]] = []


def adapt_inputs(*adapters: Callable[..., Sequence[Tensor]]) -> None:
    """From now on, operators get `adapter(operator, attributes, tensors)` as their inputs."""
    _adapters[:] = adapters
    _functions.clear()
    _newest.clear()


def invoke(
    operator: Operator,
    arrays: Sequence[Array],
    given: Mapping[str, Any],
    into: Sequence[Array | None] | None = None,
    kind: type[Array] | None = None,
    device: Any = None,
) -> list[Any]:
    """Apply `operator` with the attributes `given`. The other arguments are `Function`'s."""
    run_time = _run_time_names.get(operator)
    if run_time is None:
        slots = operator.schema.attributes.values()
        run_time = _run_time_names[operator] = frozenset(s.name for s in slots if s.run_time)
    key: list[Any] = [operator]
    scalars, names = [], []
    for name, value in given.items():
        kind_of_value = type(value)
        if name in run_time and (
            isinstance(value, float) or (kind_of_value is int and -_EXACT < value < _EXACT)
        ):
            key.append(name)
            names.append(name)
            scalars.append(value)
        elif name in run_time and isinstance(value, list | tuple) and _are_numbers(value):
            key.append((name, None, len(value)))
            names += [name] * len(value)
            scalars += value
        elif kind_of_value is int or kind_of_value is str or kind_of_value is tuple:
            key.append((name, value))
        else:  # 0.0 equals -0.0 and True equals 1, and lists cannot be hashed.
            key.append((name, _frozen(value)))
    try:
        function = _functions[tuple(key)]
    except KeyError:
        function = _admit(operator, tuple(key), _function(operator, given, names))
    except TypeError:  # A tuple holds lists or arrays.
        plain = {
            name: _frozen(value) if type(value) is tuple else value for name, value in given.items()
        }
        return invoke(operator, arrays, plain, into, kind, device)
    if operator.is_dynamic:
        with operator.blame():
            measured = operator.measured([x._read() for x in arrays], function.origin[1])
        sized = (*key, _frozen(list(measured.items())))
        function = _functions.get(sized) or _admit(
            operator, sized, _function(operator, {**given, **measured}, names)
        )
    if gpus and len({gpu_of(x._device) for x in arrays}) > 1:
        places = " and ".join(dict.fromkeys(str(x._device) for x in arrays))
        raise MXNetError(
            f"{operator.name}: its arrays are on {places}; move them together with as_in_context()"
        )
    for x in arrays:
        if x._pattern:
            return _by_rule(function)(arrays, scalars, into, kind, device)
    return function(arrays, scalars, into, kind, device)


def _admit(operator: Operator, key: tuple[Any, ...], function: Function) -> Function:
    """Remember a function. Where attributes keep changing, as sizes do, old ones are dropped."""
    keys = _newest.setdefault(operator, deque())
    keys.append(key)
    if len(keys) > _MOST_PLANNED:
        old = _functions.get(aged := keys[-1 - _MOST_PLANNED])
        if old is not None and getattr(old, "dense", old).has_plan:
            _functions.pop(aged, None)
    if len(keys) > _MOST_TRACED:
        _functions.pop(keys.popleft(), None)
    return remember(_functions, key, function, _MOST_FUNCTIONS)


@lru_cache(maxsize=_MOST_FUNCTIONS)
def _by_rule(function: Function) -> Function:
    """The form of an operator's function that handles sparse arrays."""
    if isinstance(function, SparseFunction):
        return function
    operator, attributes, names = function.origin
    if _adapters:  # A cast would make a sparse array dense.
        function = _adapted(operator, attributes, names, ())
    return SparseFunction(function, operator, partial(with_scalars, attributes, names))


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float | np.number) for value in values)


def _frozen(value: Any) -> Any:
    """A hashable stand-in that tells apart all values that an operator could tell apart."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return (
        repr(value) if isinstance(value, float | bool) or not isinstance(value, Hashable) else value
    )


def with_scalars(
    attributes: Mapping[str, Any], names: Sequence[str], scalars: Sequence[Any]
) -> dict[str, Any]:
    """Put run-time numbers in their attributes. A tuple's name is listed once for each item."""
    given: dict[str, list[Any]] = {}
    for name, scalar in zip(names, scalars):
        given.setdefault(name, []).append(scalar)
    return dict(attributes) | {
        name: tuple(values) if isinstance(attributes[name], tuple) else values[0]
        for name, values in given.items()
    }


def _function(operator: Operator, given: Mapping[str, Any], run_time: list[str]) -> Function:
    with operator.blame():
        attributes = operator.parse(given)
    function = _adapted(operator, attributes, run_time, tuple(_adapters))
    return _by_rule(function) if is_source(operator, attributes) else function


def _adapted(
    operator: Operator, attributes: Mapping[str, Any], run_time: list[str], adapters: Sequence[Any]
) -> Function:
    def body(*tensors: Tensor) -> Sequence[Tensor]:
        split = len(tensors) - len(run_time)
        with operator.blame():
            inputs: Sequence[Tensor] = tensors[:split]
            for adapt in adapters:
                inputs = adapt(operator, attributes, inputs)
            return operator.apply(inputs, with_scalars(attributes, run_time, tensors[split:]))

    return Function(body, lazy=True, origin=(operator, attributes, run_time))

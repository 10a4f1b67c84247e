"""`infer_shape` and `infer_type`: MXNet's conventions around the solver."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from remx.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.graph.dtypes import DType
from remx.operators.attributes import parse_dtype
from remx.operators.graph import (
    Entry,
    OperatorNode,
    arguments_and_states,
    infer_dtypes,
    infer_shapes,
)
from remx.operators.graph.inference import from_mxnet, is_known, to_mxnet
from remx.operators.solver import PartialShape

type Inferred = tuple[Any, Any, Any]  # For the arguments, the outputs and the states.
_MOST_LISTED = 10


def given_shape(name: str, shape: Any) -> PartialShape:
    if shape is not None and not isinstance(shape, tuple | list):
        raise MXNetTypeError(f"the shape of {name!r} must be a tuple, not {shape!r:.100}")
    return from_mxnet(shape)


def given_dtype(name: str, dtype: Any) -> DType | None:
    try:
        return None if dtype is None else parse_dtype(dtype)
    except ValueError as wanted:
        raise MXNetTypeError(f"the dtype of {name!r} is {dtype!r:.100}, not {wanted}") from None


def shapes_of(
    entries: Sequence[Entry], args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool
) -> Inferred:
    found = _solve(entries, args, kwargs, given_shape, infer_shapes)
    if not partial and _warn_of_unknown(found, "shape", is_known, to_mxnet):
        return None, None, None
    arguments, outputs, states = ([to_mxnet(shape) for _, shape in group] for group in found)
    return arguments, outputs, states


def dtypes_of(
    entries: Sequence[Entry], args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool
) -> Inferred:
    found = _solve(entries, args, kwargs, given_dtype, infer_dtypes)
    if not partial and _warn_of_unknown(found, "type", lambda dtype: dtype is not None, str):
        return None, None, None
    arguments, outputs, states = (
        [None if dtype is None else dtype.type for _, dtype in group] for group in found
    )
    return arguments, outputs, states


def listing(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + (", ..." if len(items) > _MOST_LISTED else "")


def _solve(
    entries: Sequence[Entry],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    convert: Callable[[str, Any], Any],
    solver: Callable[..., dict[OperatorNode, list[Any]]],
) -> list[list[tuple[str, Any]]]:
    """Names with their values: of the arguments, of the outputs and of the states."""
    if args and kwargs:
        raise MXNetValueError("pass what is known by position or by name, not both ways")
    arguments, states = arguments_and_states(entries)
    names = [x.name for x in arguments + states]
    if len(args) > len(arguments):
        raise MXNetError(f"the symbol has {len(arguments)} arguments, got {len(args)}")
    if unknown := kwargs.keys() - names:
        raise MXNetError(f"the symbol has no input {min(unknown)!r}; it has: {listing(names)}")
    given = dict(zip(arguments, args))
    given |= {x: kwargs[x.name] for x in arguments + states if x.name in kwargs}
    known = solver(entries, {x: convert(x.name, value) for x, value in given.items()})
    groups = [(x, 0) for x in arguments], entries, [(x, 0) for x in states]
    return [[(node.name, known[node][number]) for node, number in group] for group in groups]


def _warn_of_unknown(
    found: list[list[tuple[str, Any]]],
    what: str,
    known: Callable[[Any], bool],
    show: Callable[[Any], Any],
) -> bool:
    unknown = [f"{name}: {show(x)}" for group in found for name, x in group if not known(x)]
    if unknown:
        message = f"Cannot decide the {what} of the following; pass more: {listing(unknown)}"
        warnings.warn(message, stacklevel=4)
    return bool(unknown)

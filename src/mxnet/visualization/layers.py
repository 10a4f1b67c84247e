"""What the table and the picture both show of a symbol's nodes."""

from collections.abc import Iterable, Mapping
from typing import Any

from mxnet.symbol import Symbol
from mxnet.symbol._inference import given_shape, listing
from remx.errors import MXNetTypeError, MXNetValueError
from remx.operators.graph import OperatorNode, infer_shapes, topological_order, variables
from remx.operators.graph.inference import is_known
from remx.operators.graph.runner import weight_like

_WEIGHT_ENDINGS = (
    "_weight", "_bias", "_beta", "_gamma", "_moving_var", "_moving_mean", "_running_var",
    "_running_mean",
)  # fmt: skip


def nodes_of(symbol: Symbol) -> list[OperatorNode]:
    if not isinstance(symbol, Symbol):
        raise MXNetTypeError(f"symbol must be a Symbol, not {type(symbol).__name__}")
    return topological_order(symbol.handle)


def weights_of(symbol: Symbol, inputs: Iterable[str] = ()) -> set[OperatorNode]:
    """The variables, but for `inputs`, that are used as weights or named like them."""
    found, given = variables(symbol.handle), set(inputs)
    used = {found[number] for number in weight_like(symbol.handle, found)}
    named = {x for x in found if x.name.endswith(_WEIGHT_ENDINGS)}
    return {x for x in used | named if x.name not in given}


def by_variable(symbol: Symbol, given: Mapping[str, Any]) -> dict[OperatorNode, Any]:
    found = variables(symbol.handle)
    if unknown := given.keys() - {x.name for x in found}:
        names = listing([x.name for x in found])
        raise MXNetValueError(f"the symbol has no input {min(unknown)!r}; it has: {names}")
    return {x: given[x.name] for x in found if x.name in given}


def shapes_of(symbol: Symbol, given: Mapping[str, Any] | None) -> dict[OperatorNode, list[Any]]:
    """Each output's shape, or None. What is `given` must determine the symbol's own outputs."""
    inputs = {x: given_shape(x.name, s) for x, s in by_variable(symbol, given or {}).items()}
    shapes = infer_shapes(symbol.handle, inputs)
    unknown = [x.name for x in variables(symbol.handle) if not is_known(shapes[x][0])]
    if given is not None and unknown:
        raise MXNetValueError(f"Input shape is incomplete: give one for {listing(unknown)}")
    return {node: [s if is_known(s) else None for s in each] for node, each in shapes.items()}


def sample_shape(shape: Any) -> str:
    """Such as '3x224x224': a shape without its batch size."""
    return "x".join(map(str, (shape or ())[1:]))

"""From a graph of operators to primitives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from remx.errors import MXNetError, ShapeError
from remx.operators.graph.inference import infer_shapes, is_known, lacks_shape
from remx.operators.graph.node import Entry, OperatorNode, topological_order
from remx.operators.solver import PartialShape
from remx.primitives import Tensor


def expand(entries: Sequence[Entry], values: Mapping[OperatorNode, Tensor]) -> list[Tensor]:
    """The tensors of `entries`, given one for each variable. Call it inside a trace."""
    order = topological_order(entries)
    shapes = {}
    if unsized := [node for node in order if lacks_shape(node)]:
        shapes = infer_shapes(entries, {x: value.shape for x, value in values.items()}, unsized)
    results: dict[OperatorNode, Sequence[Tensor]] = {}
    for node in order:
        if node.operator is None:
            if node not in values:
                raise MXNetError(f"the variable {node.name!r} has no value")
            results[node] = (values[node],)
            continue
        attributes = node.attributes
        with node.operator.blame(node.name):
            if shapes and lacks_shape(node):
                attributes = attributes | _sized(shapes[node][0])
            inputs = [results[source][number] for source, number in node.inputs]
            results[node] = node.operator.apply(inputs, attributes)
    return [results[node][number] for node, number in entries]


def _sized(shape: PartialShape) -> dict[str, Any]:
    """The attribute that makes a creation operator give the shape inferred for it."""
    if shape is None:
        return {}  # The operator has a default shape.
    if not is_known(shape):
        sizes = ", ".join("?" if size is None else str(size) for size in shape)
        raise ShapeError(f"nothing in the graph determines all sizes of its shape ({sizes})")
    return {"shape": shape}

"""From a graph of operators to primitives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from remx.errors import MXNetError, ShapeError
from remx.graph.node import Origin, made_for
from remx.operators.graph.inference import infer_shapes, is_known, lacks_shape
from remx.operators.graph.node import Entry, OperatorNode, topological_order
from remx.operators.solver import PartialShape
from remx.primitives import Tensor

Revision = Callable[[OperatorNode, Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]


def expand(
    entries: Sequence[Entry], values: Mapping[OperatorNode, Tensor], revise: Revision | None = None
) -> list[Tensor]:
    """The tensors of `entries`, given one for each variable. Call it inside a trace.

    `revise(node, inputs, results)` sees each operator, and gives the results to go on with.
    """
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
        with node.operator.blame(node.name), made_for(Origin(node.operator.name, node.name)):
            if shapes and lacks_shape(node):
                attributes = attributes | _sized(shapes[node][0])
            inputs = [results[source][number] for source, number in node.inputs]
            results[node] = node.operator.apply(inputs, attributes)
            if revise:
                results[node] = revise(node, inputs, results[node])
    return [results[node][number] for node, number in entries]


def _sized(shape: PartialShape) -> dict[str, Any]:
    """The attribute that makes a creation operator give the shape inferred for it."""
    if shape is None:
        return {}  # The operator has a default shape.
    if not is_known(shape):
        sizes = ", ".join("?" if size is None else str(size) for size in shape)
        raise ShapeError(f"nothing in the graph determines all sizes of its shape ({sizes})")
    return {"shape": shape}

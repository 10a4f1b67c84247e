"""Reverse-mode differentiation of a graph of primitives, into more primitives."""

from collections.abc import Sequence
from typing import Any

import remx.primitives as P
from remx.autodiff.summing import total_of
from remx.graph import Kind, topological_order
from remx.graph.dtypes import BOOL
from remx.graph.node import Origin, made_for
from remx.primitives import Tensor
from remx.primitives.tensor import Item


def gradients(
    outputs: Sequence[Tensor], heads: Sequence[Tensor | None], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """The gradient of `sum(output * head)` for each input."""
    order = topological_order(outputs)
    varying = set(inputs)
    for node in order:
        moves = node.primitive.kind in (Kind.VIEW, Kind.ASSEMBLE)
        if not varying.isdisjoint(node.inputs) and (
            moves or getattr(node.spec, "dtype", None) != BOOL
        ):
            varying.add(node)

    terms: dict[Tensor, list[Tensor]] = {}
    totals: dict[Tensor, Any] = {}

    def accumulate(node: Tensor, grad: Tensor | None) -> None:
        if grad is not None and node in varying:
            terms.setdefault(node, []).append(_fitted(grad, node))

    for output, head in zip(outputs, heads, strict=True):
        accumulate(output, head)
    for node in reversed(order):
        if node in terms:
            with made_for(terms[node][-1].origin):
                totals[node] = total_of(terms.pop(node))
        if node not in totals or varying.isdisjoint(node.inputs):
            continue
        if isinstance(node.primitive, Item):
            (source,) = node.inputs
            parts = totals.setdefault(source, [None] * len(source.spec))
            earlier = parts[node.primitive.position]
            parts[node.primitive.position] = (
                totals[node] if earlier is None else earlier + totals[node]
            )
            continue
        several = isinstance(node.spec, list)
        grad, result = (tuple(totals[node]), P.results(node)) if several else (totals[node], node)
        origin = node.origin and Origin(f"_backward_{node.origin.operator}", node.origin.name)
        with made_for(origin):
            contributions = node.primitive.gradient(grad, result, *node.inputs)
            for operand, contribution in zip(node.inputs, contributions, strict=True):
                accumulate(operand, contribution)
    return [totals[x] if x in totals else P.zeros_like(x) for x in inputs]


def _fitted(grad: Tensor, operand: Tensor) -> Tensor:
    """Give a gradient its operand's shape and dtype, so that no rule has to."""
    if not P.same_shape(grad.shape, operand.shape):
        full = P.broadcast_to(grad, P.broadcast_shapes(grad.shape, operand.shape))
        grad = P.sum_to_shape(full, operand.shape)
    return grad.astype(operand.dtype)

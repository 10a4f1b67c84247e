"""Copying part of a graph with some of its nodes replaced."""

from collections.abc import Mapping, Sequence
from functools import partial

from remx.graph import topological_order
from remx.primitives import Tensor
from remx.primitives.gradients import CustomGradient, Rule


def substitute(roots: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """The roots as they would be, had they been computed from the replacements."""
    copies = dict(replacements)
    for node in topological_order(roots, replacements):
        inputs = tuple(copies[x] for x in node.inputs)
        primitive = node.primitive
        if inputs == node.inputs:
            copies[node] = node
            continue
        if isinstance(primitive, CustomGradient) and primitive.rule:
            primitive = CustomGradient(partial(_apply_rule, primitive.rule, copies))
        copies[node] = type(node)(primitive, inputs)
    return [copies[root] for root in roots]


def _apply_rule(
    rule: Rule, copies: Mapping[Tensor, Tensor], grad: Tensor, result: Tensor
) -> list[Tensor | None]:
    """A rule closes over the original tensors, for which the copies must stand."""
    found = rule(grad, result)
    present = [x for x in found if x is not None]
    moved = iter(substitute(present, {**copies, grad: grad, result: result}))
    return [None if x is None else next(moved) for x in found]

"""A whole traced function, as the two tiers receive it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from remx.graph.node import Kind, Spec, topological_order
from remx.graph.sizes import Dim


@dataclass
class Program:
    """A forward pass and, if it is recorded, the backward pass that may follow it."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]
    heads: Sequence[Any] = ()  # Inputs of the backward pass: the outputs' gradients.
    gradients: Sequence[Any] = ()  # Outputs of the backward pass.
    stable: frozenset[int] = field(default_factory=frozenset)  # Inputs that seldom change.

    def cost(self) -> tuple[int, Dim]:
        """How many NumPy calls interpreting takes, and how many elements they touch."""
        calls, work = 0, 0
        for node in topological_order([*self.outputs, *self.gradients]):
            if node.inputs and node.primitive.kind is not Kind.OPAQUE:
                calls += 1
                if node.primitive.kind is not Kind.VIEW and isinstance(node.spec, Spec):
                    work += node.primitive.work(node.spec, *[x.spec for x in node.inputs])
        return calls, work

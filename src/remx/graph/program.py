"""A whole traced function, as the two tiers receive it."""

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
        results = [*self.outputs, *self.gradients]
        calls = 0
        # A result that only looks at other memory has to be copied.
        work = sum(x.size for x in results if x.primitive.kind in (Kind.VIEW, Kind.INPUT))
        for node in topological_order(results):
            primitive = node.primitive
            if node.inputs and (primitive.kind is not Kind.OPAQUE or primitive.has_routine):
                calls += 1
                if primitive.kind is not Kind.VIEW and isinstance(node.spec, Spec):
                    work += primitive.work(node.spec, *[x.spec for x in node.inputs])
        return calls, work

"""The graph of primitives: sizes, specs, nodes and whole programs."""

from remx.graph.node import Kind, Node, Primitive, Spec, describe, topological_order
from remx.graph.program import Program
from remx.graph.sizes import Binding, Dim, Shape, Size, SizeScope, hint, product, same

__all__ = [
    "Binding", "Dim", "Kind", "Node", "Primitive", "Program", "Shape", "Size", "SizeScope", "Spec",
    "describe", "hint", "product", "same", "topological_order",
]  # fmt: skip

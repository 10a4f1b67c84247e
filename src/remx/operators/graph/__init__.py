"""Graphs of operators: what a symbol is made of, its inference, and running it."""

from remx.operators.graph.expand import expand
from remx.operators.graph.inference import infer_dtypes, infer_shapes
from remx.operators.graph.node import (
    Entry,
    OperatorNode,
    arguments_and_states,
    topological_order,
    variables,
)
from remx.operators.graph.runner import GraphFunction

__all__ = [
    "Entry", "GraphFunction", "OperatorNode", "arguments_and_states", "expand", "infer_dtypes",
    "infer_shapes", "topological_order", "variables",
]  # fmt: skip

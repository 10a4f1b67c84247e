"""Merging the nodes of a graph that compute the same thing."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import remx.primitives as P
from remx.graph import Spec
from remx.operators.graph.inference import infer_dtypes, infer_shapes, is_known
from remx.operators.graph.node import Entry, OperatorNode, topological_order
from remx.operators.registry import find


def merge_duplicates(
    entries: Sequence[Entry], specs: Mapping[OperatorNode, Spec]
) -> Sequence[Entry]:
    """The graph with one node for each distinct computation. Its variables stay the same."""
    order = topological_order(entries)
    keys = [_key(node, node.inputs) for node in order if node.inputs]
    if len(set(keys)) == len(keys):
        return entries
    is_repeatable = _repeatability(entries, specs)
    merged: dict[OperatorNode, OperatorNode] = {}
    first: dict[Hashable, OperatorNode] = {}
    for node in order:
        if not node.inputs:
            merged[node] = node
            continue
        inputs = [(merged[source], number) for source, number in node.inputs]
        key = _key(node, inputs)
        if key in first and is_repeatable(node):
            merged[node] = first[key]
        else:
            merged[node] = first[key] = node.with_inputs(inputs)
    outputs: list[Entry] = []
    taken: set[Entry] = set()
    for node, number in entries:
        entry = merged[node], number
        if entry in taken:  # Each output keeps a node, and a name, of its own.
            entry = OperatorNode(find("_copy"), node.name, inputs=[entry]), 0
        outputs.append(entry)
        taken.add(entry)
    return outputs


def _key(node: OperatorNode, inputs: Sequence[Entry]) -> Hashable:
    return node.operator, frozenset(node.attrs.items()), node.subgraphs, *inputs


def _repeatability(
    entries: Sequence[Entry], specs: Mapping[OperatorNode, Spec]
) -> Callable[[OperatorNode], bool]:
    """A test of whether a node draws no random numbers, updates no state and runs no user code."""
    shapes = infer_shapes(entries, {x: spec.shape for x, spec in specs.items()})
    dtypes = infer_dtypes(entries, {x: spec.dtype for x, spec in specs.items()})

    def is_repeatable(node: OperatorNode) -> bool:
        operator = node.operator
        inputs: list[Any] = [(shapes[x][number], dtypes[x][number]) for x, number in node.inputs]
        if operator is None or operator.is_dynamic or operator.schema.open or node.subgraphs:
            return False
        if not all(is_known(shape) and dtype is not None for shape, dtype in inputs):
            return False
        with P.Trace(training=True, learning=True) as trace, operator.blame(node.name):
            operator.apply([P.placeholder(Spec(*spec)) for spec in inputs], node.attributes)
        return trace.key is None and not trace.updates

    return is_repeatable

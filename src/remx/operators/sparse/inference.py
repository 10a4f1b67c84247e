"""The storage types of a graph's values and gradients."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from remx.operators.sparse.dispatch import Method, is_source, method_for
from remx.operators.sparse.pattern import DENSE

if TYPE_CHECKING:
    from remx.operators.graph.node import Entry, OperatorNode


class GraphStorage(NamedTuple):
    """`stypes` has the sparse entries, and `methods` the nodes that run by a rule, in order."""

    stypes: dict[Entry, str]
    methods: dict[OperatorNode, Method]


def infer_storage(order: Sequence[OperatorNode], given: Mapping[OperatorNode, str]) -> GraphStorage:
    """From the types of the variables. `order` has each node after its inputs."""
    stypes = {(x, 0): stype for x, stype in given.items() if stype != DENSE}
    methods = {}
    for node in order:
        if node.operator is None:
            continue
        meets_sparse = stypes and any(entry in stypes for entry in node.inputs)
        if meets_sparse or is_source(node.operator, node.attributes):
            inputs = tuple(stypes.get(entry, DENSE) for entry in node.inputs)
            with node.operator.blame(node.name):
                method = methods[node] = method_for(node.operator, inputs, node.attributes)
            stypes |= {
                x: stype for x, stype in zip(node.outputs(), method.results) if stype != DENSE
            }
    return GraphStorage(stypes, methods)


def infer_gradient_storage(
    order: Sequence[OperatorNode], outputs: Sequence[Entry], storage: GraphStorage
) -> dict[Entry, str]:
    """A gradient is sparse if all its terms have one sparse type. Heads are like their outputs."""
    found = {entry: storage.stypes.get(entry, DENSE) for entry in outputs}
    for node in reversed(order):
        method = storage.methods.get(node)
        terms: Sequence[str] = [DENSE] * len(node.inputs)
        if method is not None and method.gradients is not None:
            terms = method.gradients(found.get((node, 0), DENSE))
        for entry, term in zip(node.inputs, terms):
            found[entry] = term if found.get(entry, term) == term else DENSE
    return found

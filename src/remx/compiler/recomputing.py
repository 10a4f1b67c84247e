"""Large values that the backward pass makes again from those that it keeps anyway."""

import copy
from collections.abc import Sequence

from remx.compiler.layout import Layouts
from remx.compiler.rewriting import with_inputs
from remx.compiler.storing import Storing
from remx.graph import Kind
from remx.primitives import Tensor

_LEAST_BYTES = 2 << 20  # Anything smaller may still be in a cache.
_MOST_COST, _MOST_SOURCES = 24, 2


def _droppable(
    order: Sequence[Tensor], forward: set[Tensor], outputs: set[Tensor], storing: Storing
) -> set[Tensor]:
    saved = {x for node in order if node not in forward for x in storing.reads.get(node, ())}
    parts = {x for node in order if node.primitive.kind is Kind.ASSEMBLE for x in node.inputs}
    dropped: set[Tensor] = set()
    joins: set[Tensor] = set()  # Made from several. A chain of them would cost ever more.
    for node in order:
        elements = storing.elements[node]
        if (
            node in forward
            and node in storing.stored
            and node.primitive.kind in (Kind.ELEMENTWISE, Kind.REINDEX)
            and node not in outputs
            and node not in parts
            and elements * node.dtype.itemsize >= _LEAST_BYTES
            and storing.cost[node] <= _MOST_COST
        ):
            large = [x for x in storing.reads[node] if 8 * storing.elements[x] >= elements]
            is_at_hand = all(
                storing.elements[x] <= elements
                and not (x in joins and len(large) > 1)
                and (x in saved or x in dropped or x in outputs or not x.inputs)
                for x in large
            )
            if is_at_hand and 1 <= len(large) <= _MOST_SOURCES:
                dropped.add(node)
                if len(large) > 1:
                    joins.add(node)
    return dropped if dropped & saved else set()


def recomputed(
    order: Sequence[Tensor],
    forward: set[Tensor],
    outputs: set[Tensor],
    layouts: Layouts,
    storing: Storing,
) -> dict[Tensor, Tensor]:
    """The backward pass's twin of each node that changes. They are added to `layouts`."""
    dropped, twins = _droppable(order, forward, outputs, storing), dict[Tensor, Tensor]()
    for node in order if dropped else ():
        follows = node not in forward or node not in storing.stored
        if node in dropped or (follows and not twins.keys().isdisjoint(node.inputs)):
            twin = twins[node] = copy.copy(
                with_inputs(node, tuple(twins.get(x, x) for x in node.inputs))
            )
            base = layouts[node].base
            layouts[twin] = layouts[node]._replace(base=twins.get(base, base))
            if node in layouts.required:
                layouts.required.add(twin)
    return twins

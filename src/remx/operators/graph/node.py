"""The nodes of a graph of operators, and the order in which MXNet walks them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from remx.operators.registry import Operator
from remx.operators.schema import InputSlot

Entry = tuple["OperatorNode", int]  # A node, and one of its outputs.
_NUMBERED_INPUTS = ("Activation", "SoftmaxActivation")


class OperatorNode:
    """An operator applied to entries, or a variable if `operator` is None. Compares by identity.

    `attrs` is text, as symbol files hold it. Each subgraph is the list of its outputs.
    """

    def __init__(
        self,
        operator: Operator | None,
        name: str,
        attrs: Mapping[str, str] | None = None,
        inputs: Iterable[Entry] = (),
        subgraphs: Iterable[Sequence[Entry]] = (),
    ) -> None:
        self.operator, self.name = operator, name
        self.attrs = dict(attrs or {})
        self.inputs = list(inputs)
        self.subgraphs = tuple(map(tuple, subgraphs))

    def __repr__(self) -> str:
        return f"<{self.operator.name if self.operator else 'variable'} {self.name!r}>"

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The typed attributes, with any subgraphs as `_subgraphs`. They must not be changed."""
        operator = self.operator
        if operator is None or not (operator.schema.attributes or operator.schema.open):
            return {}  # With nothing to configure, any attribute is a note of the user's.
        given = {**self.attrs, "_subgraphs": self.subgraphs} if self.subgraphs else self.attrs
        with operator.blame(self.name):
            return operator.parse(given)

    @cached_property
    def output_names(self) -> Sequence[str]:
        if self.operator is None:
            return ("",)
        with self.operator.blame(self.name):
            return self.operator.output_names(self.attributes)

    def input_slots(self, count: int | None = None) -> list[InputSlot]:
        """The inputs that the operator takes when it is given `count`, by default those it has."""
        if self.operator is None:
            return []
        attributes = self.attributes
        with self.operator.blame(self.name):
            return self.operator.input_slots(
                attributes, len(self.inputs) if count is None else count
            )

    def outputs(self) -> list[Entry]:
        return [(self, number) for number in range(len(self.output_names))]

    def set_attrs(self, attrs: Mapping[str, str]) -> None:
        self.attrs.update(attrs)
        for derived in ("attributes", "output_names"):
            self.__dict__.pop(derived, None)

    def with_inputs(self, inputs: Iterable[Entry]) -> OperatorNode:
        """A copy of this node on other inputs."""
        copy = object.__new__(OperatorNode)
        copy.__dict__.update(self.__dict__, attrs=dict(self.attrs), inputs=list(inputs))
        return copy


def topological_order(entries: Iterable[Entry]) -> list[OperatorNode]:
    """Every node behind `entries`, depth first and each after its inputs, but for subgraphs."""
    order: list[OperatorNode] = []
    seen: set[OperatorNode] = set()
    stack: list[tuple[Any, Any]] = [(None, iter(entries))]
    while stack:
        for node, _ in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(node.inputs)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def variables(entries: Iterable[Entry]) -> list[OperatorNode]:
    return [node for node in topological_order(entries) if node.operator is None]


def arguments_and_states(entries: Iterable[Entry]) -> tuple[list[OperatorNode], list[OperatorNode]]:
    """The variables that no operator updates, and the auxiliary states that one does."""
    order = topological_order(entries)
    updated = {
        source
        for node in order
        if node.inputs
        for (source, _), slot in zip(node.inputs, node.input_slots())
        if slot.mutable
    }
    found = [node for node in order if node.operator is None]
    return [x for x in found if x not in updated], [x for x in found if x in updated]


def output_name(entry: Entry) -> str:
    node, number = entry
    if node.operator is None:
        return node.name
    return f"{node.name}_{node.output_names[number]}" if node.name else node.output_names[number]


def monitored_inputs(node: OperatorNode) -> list[tuple[str, Entry]]:
    """A node's inputs, under the names that MXNet shows to monitors and hooks."""
    numbered = node.operator is not None and node.operator.name in _NUMBERED_INPUTS
    names = ["input0"] if numbered else [slot.name for slot in node.input_slots()]
    return [(f"{node.name}_{name}", entry) for name, entry in zip(names, node.inputs)]


def rebuild(
    entries: Sequence[Entry], replace: Callable[[OperatorNode], Sequence[Entry] | None]
) -> list[Entry]:
    """A copy of the graph. `replace` sees each copied node, and may give entries to use instead."""
    results: dict[OperatorNode, Sequence[Entry]] = {}
    for node in topological_order(entries):
        copy = node.with_inputs(results[source][number] for source, number in node.inputs)
        results[node] = replace(copy) or copy.outputs()
    return [results[node][number] for node, number in entries]


def substitute(entries: Sequence[Entry], values: Mapping[OperatorNode, Entry]) -> list[Entry]:
    """A copy of the graph with `values` in place of some variables. The others are shared."""
    results: dict[OperatorNode, Sequence[Entry]] = {}
    for node in topological_order(entries):
        if node.operator is None:
            results[node] = [values.get(node, (node, 0))]
        else:
            results[node] = node.with_inputs(results[x][n] for x, n in node.inputs).outputs()
    return [results[node][number] for node, number in entries]

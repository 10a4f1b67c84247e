"""The shapes and dtypes of a whole graph, found forwards and backwards to a fixed point."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from remx.errors import MXNetValueError
from remx.graph.dtypes import DType
from remx.operators.attributes import Ints, parse_dtype, parser_for
from remx.operators.graph.node import Entry, OperatorNode, topological_order
from remx.operators.solver import PartialShape, ShapeOf, Solver
from remx.runtime import MODE

T = TypeVar("T")

_parse_shape = parser_for(tuple[int | None, ...] | None)


def from_mxnet(shape: Any) -> PartialShape:
    """A shape, or its text, with None for what MXNet marks as unknown by -1, 0 or no axes."""
    try:
        sizes = _parse_shape(shape)
    except ValueError as wanted:
        raise MXNetValueError(f"the shape {shape!r:.200} must be {wanted}") from None
    if sizes is None or not (sizes or MODE.numpy_shape):
        return None
    if any(size is not None and size < -1 for size in sizes):
        raise MXNetValueError(f"the shape {shape} has a negative size")
    least = 0 if MODE.numpy_shape else 1
    return tuple(None if size is None or size < least else size for size in sizes)


def to_mxnet(shape: PartialShape) -> Ints | None:
    if shape is None:
        return None if MODE.numpy_shape else ()
    unknown = -1 if MODE.numpy_shape else 0
    return tuple(unknown if size is None else size for size in shape)


def is_known(shape: PartialShape) -> bool:
    return not _missing_sizes(shape)


def lacks_shape(node: OperatorNode) -> bool:
    """Whether this is a creation operator that leaves some of its sizes to inference."""
    if node.inputs or node.operator is None:
        return False
    attributes = node.attributes
    if "infer_range" in attributes:
        return attributes["infer_range"] and attributes["stop"] is None
    if isinstance(attributes.get("shape"), float):  # That of a gamma distribution.
        return False
    return "shape" in attributes and not is_known(from_mxnet(attributes["shape"]))


def infer_shapes(
    entries: Sequence[Entry],
    given: Mapping[OperatorNode, PartialShape],
    until: Collection[OperatorNode] | None = None,
) -> dict[OperatorNode, list[PartialShape]]:
    """The shape of each output of each node. None is an unknown size, or an unknown rank.

    A variable that is not `given` has the shape that it declares. With `until`, stop as soon as
    the outputs of those nodes are known.
    """
    order = topological_order(entries)
    known: dict[OperatorNode, list[PartialShape]] = {}
    steps = []
    for node in order:
        if node.operator is None:
            shape = given.get(node)
            known[node] = [from_mxnet(node.attrs.get("__shape__")) if shape is None else shape]
        elif lacks_shape(node):
            known[node] = [from_mxnet(node.attributes["shape"])]
        else:
            known[node] = [None] * len(node.output_names)
            steps.append(node)
    _FixedPoint(steps, known, "infer_shapes", _missing_sizes, _merge_shapes).run(until)
    return known


def infer_dtypes(
    entries: Sequence[Entry],
    given: Mapping[OperatorNode, DType | None],
    default: DType | None = None,
) -> dict[OperatorNode, list[DType | None]]:
    """The dtype of each output of each node, or None.

    A variable that is not `given` has the dtype that it declares. Those that nothing determines
    get the `default`, one at a time and first to last.
    """
    order = topological_order(entries)
    known: dict[OperatorNode, list[DType | None]] = {}
    for node in order:
        dtype = given.get(node)
        known[node] = [declared_dtype(node) if dtype is None else dtype] * len(node.output_names)
    steps = [node for node in order if node.operator is not None]
    solver = _FixedPoint(steps, known, "infer_dtypes", lambda dtype: dtype is None, _first_dtype)
    solver.run()
    for node in order if default is not None else ():
        if not node.inputs and known[node][0] is None:
            solver.learn((node, 0), default)
            solver.run()
    return known


def declared_dtype(node: OperatorNode) -> DType | None:
    text = node.attrs.get("__dtype__", "-1")
    if node.operator is not None or text == "-1":
        return None
    try:
        return parse_dtype(text)
    except ValueError as wanted:
        raise MXNetValueError(f"__dtype__ of {node.name!r} is {text!r}, not {wanted}") from None


def _missing_sizes(shape: PartialShape) -> float:
    return math.inf if shape is None else sum(size is None for size in shape)


def _merge_shapes(name: str, old: PartialShape, new: PartialShape) -> PartialShape:
    merged = ShapeOf(name, old)
    Solver().equal(merged, ShapeOf("its other use", new))
    return merged.partial


def _first_dtype(name: str, old: DType | None, new: DType | None) -> DType | None:
    if old is not None and new is not None and old != new:
        raise MXNetValueError(f"{name} has dtype {old}, expected {new}")
    return new if old is None else old


class _FixedPoint[T]:
    """Applies each operator's `rule`, and again whenever a value next to it has become clearer.

    Knowledge only grows, so each node is visited a few times however large the graph is.
    """

    def __init__(
        self,
        steps: list[OperatorNode],
        known: dict[OperatorNode, list[T]],
        rule: str,
        missing: Callable[[T], float],
        merge: Callable[[str, T, T], T],
    ) -> None:
        self.steps, self.known, self.rule = steps, known, rule
        self.missing, self.merge = missing, merge
        self.neighbours: dict[Entry, list[int]] = {}
        for position, node in enumerate(steps):
            for entry in (*node.inputs, *node.outputs()):
                self.neighbours.setdefault(entry, []).append(position)
        self.queue = list(range(len(steps)))  # A heap: the earliest node goes first.
        self.queued = set(self.queue)

    def run(self, until: Iterable[OperatorNode] | None = None) -> None:
        awaited = list(until or ())
        while self.queue:
            while awaited and not any(map(self.missing, self.known[awaited[-1]])):
                awaited.pop()
            if until is not None and not awaited:
                return
            position = heapq.heappop(self.queue)
            if position in self.queued:
                self.queued.remove(position)
                if self._visit(self.steps[position]):
                    self.queued.discard(position)

    def learn(self, entry: Entry, value: T) -> None:
        self.known[entry[0]][entry[1]] = value
        for position in self.neighbours.get(entry, ()):
            if position not in self.queued:
                self.queued.add(position)
                heapq.heappush(self.queue, position)

    def _visit(self, node: OperatorNode) -> bool:
        """Apply one node's rule, and tell whether all around the node is now known."""
        assert node.operator is not None
        known, attributes, settled = self.known, node.attributes, True
        before = [known[source][number] for source, number in node.inputs]
        with node.operator.blame(node.name):
            inputs, outputs = getattr(node.operator, self.rule)(before, known[node], attributes)
            for entry, new in zip((*node.inputs, *node.outputs()), (*inputs, *outputs)):
                old = known[entry[0]][entry[1]]
                if new is not old and new is not None:
                    merged = new if old is None else self.merge(entry[0].name, old, new)
                    if self.missing(merged) < self.missing(old):
                        self.learn(entry, merged)
                settled = settled and not self.missing(new)
        return settled

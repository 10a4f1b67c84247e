"""Running a graph in pieces, around the operators whose shapes depend on values or are sparse."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.operators.graph.node import Entry, OperatorNode, topological_order
from remx.operators.sparse.arrays import sparse_zeros, total
from remx.operators.sparse.dispatch import COPIES, SparseFunction
from remx.operators.sparse.inference import GraphStorage
from remx.primitives import Tensor
from remx.runtime import MODE, Array, Function
from remx.runtime.caches import remember
from remx.runtime.call import Call

_MOST_MEASURES = 256
_PIECE_STRIDE = 0x9E3779B97F4A7C15  # Odd, so each piece of a call has a random key of its own.
_copy = Function(lambda *tensors: tensors)


class _Piece(NamedTuple):
    inputs: list[Entry]
    outputs: list[Entry]
    function_for: Callable[[Sequence[Array]], Function]


class _Measured:
    """The functions of one dynamic node: one for each thing that its inputs may measure."""

    def __init__(self, node: OperatorNode) -> None:
        self.node = node
        self.functions: dict[Hashable, Function] = {}

    def __call__(self, arrays: Sequence[Array]) -> Function:
        node, operator, attributes = self.node, self.node.operator, self.node.attributes
        assert operator is not None
        with operator.blame(node.name):
            measured = operator.measured([x._read() for x in arrays], attributes)

        def body(*tensors: Tensor) -> Sequence[Tensor]:
            with operator.blame(node.name):
                return operator.apply(tensors, {**attributes, **measured})

        key = tuple(measured.items())
        try:
            function = self.functions.get(key)
        except TypeError:  # What was measured is an array.
            return Function(body)
        return function or remember(self.functions, key, Function(body), _MOST_MEASURES)


def _by_rule(node: OperatorNode) -> Callable[[Sequence[Array]], Function]:
    """The function of one node that meets or makes sparse arrays."""
    operator, attributes = node.operator, node.attributes
    assert operator is not None
    if operator.is_dynamic:
        return _Measured(node)

    def body(*tensors: Tensor) -> Sequence[Tensor]:
        with operator.blame(node.name):
            return operator.apply(tensors, attributes)

    function = SparseFunction(Function(body), operator, lambda _: attributes)
    return lambda _: function


class Pieces:
    """Static stretches of a graph, each one function, with dynamic and sparse nodes between."""

    def __init__(
        self,
        entries: Sequence[Entry],
        input_variables: Sequence[OperatorNode],
        stable: Collection[int],
        make_function: Callable[..., Function],
        storage: GraphStorage,
    ) -> None:
        self.entries, self.inputs = entries, [(x, 0) for x in input_variables]
        self.stable = {self.inputs[number] for number in stable}
        self.make_function = make_function
        stages = _stages(entries, storage.methods)
        leaving = set(entries)
        members: dict[int, list[OperatorNode]] = {}
        for node, stage in stages.items():
            members.setdefault(stage, []).append(node)
            leaving.update(entry for entry in node.inputs if stages.get(entry[0]) != stage)
        self.pieces: list[_Piece] = []
        for stage, nodes in sorted(members.items()):
            if stage % 2:
                self.pieces += [_Piece(x.inputs, x.outputs(), _by_rule(x)) for x in nodes]
            else:
                outputs = [entry for x in nodes for entry in x.outputs() if entry in leaving]
                self.pieces.append(self._static_piece(nodes, outputs))
        # This one gives every result memory of its own, or writes it where the caller wants it.
        copy = COPIES if storage.stypes or storage.methods else _copy
        self.pieces.append(_Piece(list(entries), [], lambda _: copy))

    def _static_piece(self, nodes: list[OperatorNode], outputs: list[Entry]) -> _Piece:
        inside: dict[Entry, Entry] = {}
        borders: dict[Entry, OperatorNode] = {}
        for node in nodes:
            for entry in node.inputs:
                if entry not in inside:
                    borders[entry] = OperatorNode(None, entry[0].name)
                    inside[entry] = borders[entry], 0
            copy = node.with_inputs(inside[entry] for entry in node.inputs)
            inside.update(zip(node.outputs(), copy.outputs()))
        stable = [number for number, entry in enumerate(borders) if entry in self.stable]
        function = self.make_function([inside[x] for x in outputs], borders.values(), stable)
        return _Piece(list(borders), outputs, lambda _: function)

    def record(
        self,
        arrays: Sequence[Array],
        scalars: Sequence[float],
        into: Sequence[Array | None] | None,
        kind: type[Array] | None,
        device: Any,
        *_: Any,
    ) -> list[Any]:
        """Run with each piece as a step on the tape."""
        kind = kind or type(arrays[0])
        values = dict(zip(self.inputs, arrays, strict=True))
        for piece in self.pieces:
            given = [values[entry] for entry in piece.inputs]
            targets = into if piece is self.pieces[-1] else None
            results = piece.function_for(given)(given, (), targets, kind, device)
            values.update(zip(piece.outputs, results))
        return results

    def run(
        self,
        arrays: Sequence[Array],
        scalars: Sequence[float] = (),
        into: Sequence[Array | None] | None = None,
        kind: type[Array] | None = None,
        device: Any = None,
        training: bool = False,
        learning: bool = False,
        wanted: tuple[bool, ...] | None = None,
        key: np.ndarray | None = None,
        later: bool = False,
    ) -> tuple[list[Any], PiecewiseCall | None]:
        """As `Function.run`."""
        kind = kind or type(arrays[0])
        values = dict(zip(self.inputs, arrays, strict=True))
        roots = [entry for entry, wants in zip(self.inputs, wanted or ()) if wants]
        needed, calls = set(roots), []
        for piece in self.pieces:
            given = [values[entry] for entry in piece.inputs]
            before, MODE.training = MODE.training, training  # Measuring may run a subgraph.
            try:
                function = piece.function_for(given)
            finally:
                MODE.training = before
            wants = tuple(entry in needed for entry in piece.inputs)
            results, call = function.run(
                given,
                into=into if piece is self.pieces[-1] else None,
                kind=kind,
                device=device,
                training=training,
                learning=learning,
                wanted=wants if any(wants) else None,
                key=key,
            )
            key = None if key is None else key + np.uint64(_PIECE_STRIDE)
            values.update(zip(piece.outputs, results))
            if call is not None:
                calls.append((call, [x for x in piece.inputs if x in needed], piece.outputs))
                needed.update(piece.outputs)
        if wanted is None:
            return results, None
        return results, PiecewiseCall(calls, {entry: values[entry] for entry in roots})


class PiecewiseCall:
    """The calls of one run in pieces, with the `pull_back` and `release` of a single one."""

    def __init__(
        self, calls: list[tuple[Call, list[Entry], list[Entry]]], roots: dict[Entry, Array]
    ) -> None:
        self.calls, self.roots = calls, roots

    def pull_back(
        self, heads: Sequence[Array | None], into: Sequence[Array | None], kind: type[Array]
    ) -> list[Any]:
        totals: dict[Entry, Array] = {}
        for call, sources, outputs in reversed(self.calls):
            given = [totals.pop(entry, None) for entry in outputs] if outputs else heads
            if all(head is None for head in given):
                continue
            for entry, term in zip(sources, call.pull_back(given, [None] * len(sources), kind)):
                totals[entry] = total((totals[entry], term)) if entry in totals else term
        gradients = [
            totals[entry] if entry in totals else _zeros_like(x if target is None else target, kind)
            for (entry, x), target in zip(self.roots.items(), into)
        ]
        return COPIES.run(gradients, into=into, kind=kind)[0]

    def release(self) -> None:
        for call, _, _ in self.calls:
            call.release()


def _zeros_like(x: Array, kind: type[Array]) -> Array:
    if x._pattern:
        return sparse_zeros(x._pattern.stype, x._spec, x._device)
    return kind._allocated(x._spec, x._device, 0)


def _stages(entries: Sequence[Entry], sparse: Collection[OperatorNode]) -> dict[OperatorNode, int]:
    """When each operator runs: at an odd stage if it is dynamic or sparse, else an even one."""
    stages: dict[OperatorNode, int] = {}
    for node in topological_order(entries):
        if node.operator is not None:
            latest = max((stages.get(source, 0) for source, _ in node.inputs), default=0)
            ready = latest + latest % 2
            stages[node] = ready + (node.operator.is_dynamic or node in sparse)
    # A creation operator waits for its first user, from which it may have to learn its shape.
    first_use: dict[OperatorNode, int] = {}
    for node, stage in stages.items():
        for source, _ in node.inputs:
            if not source.inputs and stages.get(source) == 0:
                first_use[source] = min(first_use.get(source, stage), stage - stage % 2)
    return stages | first_use

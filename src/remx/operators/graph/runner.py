"""Running a graph of operators on arrays."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from remx.errors import MXNetError
from remx.graph import Spec
from remx.graph.node import topological_order as primitive_order
from remx.operators.graph.expand import expand
from remx.operators.graph.node import Entry, OperatorNode, topological_order
from remx.operators.graph.pieces import Pieces
from remx.operators.sparse.arrays import storage_of
from remx.operators.sparse.inference import infer_storage
from remx.primitives import Tensor
from remx.runtime import MODE, Array, Function
from remx.runtime.tracing import Setting, trace

_WEIGHT_SLOTS = frozenset({"weight", "bias", "gamma", "beta", "parameters"})


class GraphFunction(Function):
    """A `Function` from an array for each of `input_variables` to the arrays of `entries`.

    A graph with operators whose shapes depend on values `is_dynamic`: it runs in compiled pieces
    around them, and has no `result_specs`. It runs in pieces around sparse operators too. `stypes`
    has the storage type of each input, or nothing if all are dense.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        input_variables: Iterable[OperatorNode],
        stable: Iterable[int] = (),
        stypes: Sequence[str] = (),
    ) -> None:
        self.entries, self.input_variables = tuple(entries), tuple(input_variables)
        super().__init__(partial(_body, self.entries, self.input_variables), stable=stable)
        order, given = topological_order(self.entries), set(self.input_variables)
        if missing := [x.name for x in order if x.operator is None and x not in given]:
            raise MXNetError(f"the graph also needs the variables {missing}")
        self.is_dynamic = any(node.operator and node.operator.is_dynamic for node in order)
        self.stypes, self.storage = (
            stypes,
            infer_storage(order, dict(zip(self.input_variables, stypes))),
        )
        self._by_stypes: dict[tuple[str, ...], GraphFunction] = {}
        if self.is_dynamic or self.storage.methods or self.storage.stypes:
            # Set on the instance, so that a static graph pays for no further Python call.
            pieces = Pieces(
                self.entries, self.input_variables, self.stable, GraphFunction, self.storage
            )
            self.__dict__.update(run=pieces.run, _record=pieces.record)

    def __reduce__(self) -> tuple[Any, ...]:
        order = topological_order(self.entries)
        return _restore, (order, self.entries, self.input_variables, self.stable, self.stypes)

    def for_storage_of(self, arrays: Sequence[Array]) -> GraphFunction:
        """The same graph, for inputs with the storage types of these."""
        if not (self.stypes or any(x._pattern for x in arrays)):
            return self
        stypes = tuple(map(storage_of, arrays))
        if stypes != self.stypes and stypes not in self._by_stypes:
            arguments = self.entries, self.input_variables, self.stable, stypes
            self._by_stypes[stypes] = GraphFunction(*arguments)
        return self._by_stypes.get(stypes, self)

    def kept_bytes(self, specs: Sequence[Spec], wanted: tuple[bool, ...] | None) -> int:
        """The size of the outputs, and of the forward values that the gradients read."""
        setting = Setting(bool(wanted), False, MODE.numpy_shape, wanted, 0)
        program = trace(self.body, setting, specs, frozenset()).program
        forward = set(primitive_order(program.outputs))
        read = {x for node in primitive_order(program.gradients, forward) for x in node.inputs}
        kept = (read & forward).union(program.outputs).difference(program.inputs)
        return sum(x.size * x.dtype.itemsize for x in kept)

    def reads_head(self, number: int, specs: Sequence[Spec], wanted: tuple[bool, ...]) -> bool:
        """Whether any wanted gradient may depend on the gradient of this output."""
        if self.is_dynamic:
            return True
        setting = Setting(True, False, MODE.numpy_shape, wanted, 0)
        program = trace(self.body, setting, specs, frozenset()).program
        return program.heads[number] in primitive_order(program.gradients)


def weight_like(entries: Sequence[Entry], input_variables: Sequence[OperatorNode]) -> list[int]:
    """The numbers of the variables that feed only weights and statistics: likely to be stable."""
    data = set(entries)
    for node in reversed(topological_order(entries)):
        if node.inputs and not data.isdisjoint(node.outputs()):
            for entry, slot in zip(node.inputs, node.input_slots()):
                if not (slot.mutable or slot.name in _WEIGHT_SLOTS):
                    data.add(entry)
    return [number for number, x in enumerate(input_variables) if (x, 0) not in data]


def _body(
    entries: Sequence[Entry], input_variables: Sequence[OperatorNode], *tensors: Tensor
) -> list[Tensor]:
    if len(tensors) != len(input_variables):
        raise MXNetError(f"the graph takes {len(input_variables)} arrays, got {len(tensors)}")
    return expand(entries, dict(zip(input_variables, tensors)))


def _restore(order: list[OperatorNode], *arguments: Any) -> GraphFunction:
    """`order` is there to be copied first, so that copying a deep graph does not recurse."""
    return GraphFunction(*arguments)

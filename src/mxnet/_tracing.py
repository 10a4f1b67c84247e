"""The trace of a `forward` that is written for arrays, during which symbols know their shapes."""

import threading
from typing import Any

import remx.primitives as P
from remx.errors import MXNetError
from remx.graph import Spec
from remx.operators.graph import Entry, OperatorNode


class NeedsValues(MXNetError):
    """The traced code asked for something that only the values can tell."""


class ForwardTrace:
    """`specs` starts with those of the variables, and grows as the code asks about others."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.specs: dict[OperatorNode, list[Spec]] = {}
        self.variables: dict[Any, Any] = {}  # A symbol for each parameter that is used.
        self.read_sizes = False  # If so, the graph holds only for inputs of these very shapes.

    def spec_of(self, entry: Entry) -> Spec:
        pending = [entry[0]]
        while pending:
            node = pending[-1]
            if missing := [x for x, _ in node.inputs if x not in self.specs]:
                pending += missing
            elif pending.pop() not in self.specs:
                self.specs[node] = self._results(node)
        return self.specs[entry[0]][entry[1]]

    def _results(self, node: OperatorNode) -> list[Spec]:
        if node.operator is None or node.operator.is_dynamic:
            raise NeedsValues(f"the shape of {node.name!r} is not known before it is computed")
        inputs = [P.placeholder(self.specs[source][number]) for source, number in node.inputs]
        with node.operator.blame(node.name), P.Trace():
            return [result.spec for result in node.operator.apply(inputs, node.attributes)]

    def variable(self, parameter: Any) -> Any:
        """The symbol of a parameter, under a name that no other has."""
        if parameter not in self.variables:
            from mxnet.symbol import var

            values = parameter._check_and_get(parameter._data, self.device)
            taken = sum(other.name == parameter.name for other in self.variables)
            name = f"{parameter.name}_{taken}" if taken else parameter.name
            self.variables[parameter] = self.declare(var(name, shape=values.shape), values)
        return self.variables[parameter].as_np_ndarray()

    def declare(self, variable: Any, values: Any) -> Any:
        self.specs[variable._only_entry()[0]] = [values._spec]
        return variable


class _Tracing(threading.local):
    current: Any = None


TRACING = _Tracing()

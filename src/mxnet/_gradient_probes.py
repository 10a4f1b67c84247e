"""The gradient at every input of every operator of a graph, for a monitor to watch."""

from collections.abc import Sequence
from typing import Any

from mxnet.context import Context
from mxnet.ndarray import NDArray
from remx.graph.dtypes import is_float
from remx.operators import find
from remx.operators.graph import Entry, GraphFunction, OperatorNode, topological_order


class GradientProbes:
    """A copy of a static, dense graph that adds a zero to each input of each operator.

    The gradients of the zeros are the ones to watch. They cost a further pass in each direction.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        variables: Sequence[OperatorNode],
        arrays: Sequence[NDArray],
        ctx: Context,
    ) -> None:
        nodes = [node for node in topological_order(entries) if node.operator is not None]
        edges = list(dict.fromkeys(entry for node in nodes for entry in node.inputs))
        found = GraphFunction(edges, variables).result_specs([x._spec for x in arrays])
        specs, copies, probes = dict(zip(edges, found)), {x: x for x in variables}, []
        self._arrays, self._ctx = list(arrays), ctx
        for node in nodes:
            inputs = [(copies[source], number) for source, number in node.inputs]
            for at, (entry, slot) in enumerate(zip(node.inputs, node.input_slots())):
                if is_float(specs[entry].dtype) and not slot.mutable:
                    probes.append(probe := OperatorNode(None, f"{node.name}_backward_{slot.name}"))
                    terms = inputs[at], (probe, 0)
                    inputs[at] = OperatorNode(find("elemwise_add"), probe.name, None, terms), 0
                    self._arrays.append(NDArray._allocated(specs[entry], ctx, 0))
            copies[node] = node.with_inputs(inputs)
        self._names = [probe.name.encode() for probe in probes]
        self._wanted = (False,) * len(arrays) + (True,) * len(probes)
        outputs = [(copies[source], number) for source, number in entries]
        self._function = GraphFunction(outputs, [*variables, *probes])

    def read(self, heads: Sequence[Any], training: bool, key: Any) -> list[tuple[bytes, NDArray]]:
        """Each name and gradient, from the last operator to the first."""
        if not self._names:
            return []
        setting = NDArray, self._ctx, training, False, self._wanted, key
        call: Any = self._function.run(self._arrays, (), None, *setting)[1]
        try:
            gradients = call.pull_back(heads, [None] * len(self._names), NDArray)
        finally:
            call.release()
        return list(zip(self._names, gradients))[::-1]

"""A traced graph joined to its parameters, ready to be run on inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet.context import Context
from mxnet.gluon._parameter import PLACEMENT, Parameter
from mxnet.gluon._parameter_dict import brief_list
from mxnet.ndarray import NDArray
from mxnet.ndarray.handles import with_handle
from mxnet.symbol import Symbol
from remx.operators.graph import Entry, GraphFunction, OperatorNode, topological_order, variables
from remx.operators.graph.node import monitored_inputs, output_name, substitute
from remx.runtime.tiers import IN_A_LOOP


class CachedOp:
    """Call it with a list of input arrays. `callback` is shown what each operator computes."""

    def __init__(
        self,
        inputs: Sequence[Symbol],
        outputs: Symbol,
        params: Mapping[str, Parameter],
        callback: Callable[..., Any] | None = None,
        monitor_all: bool = False,
        kind: type[NDArray] | None = None,
    ) -> None:
        self._kind = kind
        entries, by_name = _one_variable_per_name(outputs.handle)
        names = [str(x.name) for x in inputs]
        nodes = [by_name.pop(name, OperatorNode(None, name)) for name in names]
        if unknown := [name for name in by_name if name not in params]:
            raise AssertionError(
                f"The graph has variables that are neither inputs nor parameters: "
                f"{brief_list(unknown)}. An operator lacks an input, or a block is not registered"
            )
        self.params = [params[name] for name in by_name]
        for param in self.params:
            param._require_dense()
        self._callback = callback
        self._watched = _watch_list(entries, monitor_all) if callback else []
        self._function = GraphFunction(
            [*entries, *(entry for _, _, entry in self._watched)],
            [*nodes, *by_name.values()],
            stable=range(len(nodes), len(nodes) + len(by_name)),
        )
        self._function.patience = IN_A_LOOP
        # The device of the last call, the placement it found, and where its arrays were.
        self._last: tuple[Any, Any, int | None] = None, None, None

    def __call__(self, inputs: list[NDArray]) -> list[NDArray]:
        device = inputs[0]._device
        last_device, token, slot = self._last
        if token is not PLACEMENT.token or (device is not last_device and device != last_device):
            slot = self._locate(device)
        is_sparse = False
        for x in inputs:
            if x._pattern:
                is_sparse = True
            if x._device is not device and x._device._results != device._results:
                raise ValueError(f"The inputs are on two contexts, {device} and {x._device}")
        if slot is None:
            arrays = inputs + [param.data(device) for param in self.params]
        else:
            arrays = inputs + [param._data[slot] for param in self.params]
        function = self._function.for_storage_of(arrays) if is_sparse else self._function
        results = function(arrays, (), None, self._kind, device._results)
        return results if self._callback is None else self._report(self._callback, results)

    def _locate(self, device: Context) -> int | None:
        """Where every parameter keeps its array for `device`, or None if each must be asked."""
        token, slot = PLACEMENT.token, None
        if all(type(p).data is Parameter.data and "data" not in vars(p) for p in self.params):
            slots = {param._slot(device) for param in self.params}
            slot = slots.pop() if len(slots) == 1 else None
        self._last = device, token, slot
        return slot

    def _report(self, callback: Callable[..., Any], results: list[NDArray]) -> list[NDArray]:
        count = len(results) - len(self._watched)
        for (name, operator, _), array in zip(self._watched, results[count:]):
            callback(name.encode(), operator.encode(), with_handle(array))
        return results[:count]


def _one_variable_per_name(
    entries: Sequence[Entry],
) -> tuple[Sequence[Entry], dict[str, OperatorNode]]:
    """A parameter used both by a SymbolBlock and by a layer has a variable in each."""
    found = variables(entries)
    by_name = {node.name: node for node in found}
    if len(by_name) < len(found):
        entries = substitute(entries, {node: (by_name[node.name], 0) for node in found})
    return entries, by_name


def _watch_list(entries: Sequence[Entry], with_inputs: bool) -> list[tuple[str, str, Entry]]:
    watched = []
    for node in topological_order(entries):
        if node.operator is not None:
            values = monitored_inputs(node) if with_inputs else []
            values += [(output_name(entry), entry) for entry in node.outputs()]
            watched += [(name, node.operator.name, entry) for name, entry in values]
    return watched

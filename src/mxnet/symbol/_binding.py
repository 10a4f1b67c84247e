"""Finding or making the arrays that a symbol is bound to."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from mxnet.context import Context, usable
from mxnet.ndarray import NDArray
from mxnet.ndarray.conversion import checked_stype
from mxnet.symbol._inference import given_dtype, given_shape, listing
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Spec
from remx.graph.dtypes import FLOAT32
from remx.operators.graph import (
    Entry,
    OperatorNode,
    infer_dtypes,
    infer_shapes,
    topological_order,
)
from remx.operators.graph.inference import is_known, to_mxnet
from remx.operators.sparse.arrays import sparse_zeros, storage_of
from remx.operators.sparse.inference import infer_gradient_storage, infer_storage
from remx.operators.sparse.pattern import DENSE, STORAGE_TYPES
from remx.runtime.array import part_of

if TYPE_CHECKING:
    from mxnet.executor import Executor

_REQUESTS = ("null", "write", "add")
_STORAGE_NAMES = {"undefined": DENSE, "-1": DENSE} | {
    str(n): x for n, x in enumerate(STORAGE_TYPES)
}


def arrays_for(role: str, given: Any, names: Sequence[str], optional: bool = False) -> list[Any]:
    """An array for each name, from a list or a dict. If `optional`, None for those left out."""
    if isinstance(given, Mapping):
        arrays = [given.get(name) for name in names]
    elif isinstance(given, list | tuple):
        if len(given) != len(names):
            raise MXNetValueError(
                f"{role} has {len(given)} arrays, expected {len(names)}: {listing(names)}"
            )
        arrays = list(given)
    else:
        raise MXNetTypeError(f"{role} must be a list or a dict of NDArray, not {type(given)}")
    for name, array in zip(names, arrays):
        if array is None and not optional:
            raise MXNetValueError(f"{role} has no array for {name!r}")
        if array is not None and not isinstance(array, NDArray):
            raise MXNetTypeError(f"{name!r} in {role} must be an NDArray, not {type(array)}")
    return arrays


def requests_for(grad_req: Any, names: Sequence[str]) -> list[str]:
    """'write', 'add' or 'null' for each name, from one of them, a list or a dict."""
    if isinstance(grad_req, Mapping):
        requests = [grad_req.get(name, "null") for name in names]
    elif isinstance(grad_req, list | tuple):
        requests = list(grad_req)
    else:
        requests = [grad_req] * len(names)
    if len(requests) != len(names):
        raise MXNetValueError(f"grad_req has {len(requests)} items, for {len(names)} arguments")
    for request in requests:
        if request not in _REQUESTS:
            raise MXNetValueError(f"grad_req is {request!r}; it must be one of {_REQUESTS}")
    return requests


def placement(
    entries: Sequence[Entry], group2ctx: Mapping[str, Context] | None
) -> dict[OperatorNode, Context]:
    """The context of each node that has a group. A variable with none follows its first user."""
    contexts = {group: usable(ctx) for group, ctx in (group2ctx or {}).items()}
    placed: dict[OperatorNode, Context] = {}
    for node in topological_order(entries) if contexts else ():
        if (group := node.attrs.get("__ctx_group__")) is not None:
            if group not in contexts:
                raise MXNetError(f"group2ctx has no context for {group!r}, of {node.name!r}")
            placed[node] = contexts[group]
            for source, _ in node.inputs:
                placed.setdefault(source, placed[node])
    return placed


def infer_specs(
    entries: Sequence[Entry],
    inputs: Sequence[OperatorNode],
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any],
) -> list[Spec]:
    """The spec of each input. A dtype that nothing determines is float32."""
    found = infer_shapes(entries, {x: given_shape(x.name, shapes.get(x.name)) for x in inputs})
    if unknown := [
        f"{x.name}: {to_mxnet(found[x][0])}" for x in inputs if not is_known(found[x][0])
    ]:
        unused = sorted(shapes.keys() - {x.name for x in inputs})
        hint = f". The symbol has no input named {listing(unused)}" if unused else ""
        raise ShapeError(f"pass more shapes, as these cannot be inferred: {listing(unknown)}{hint}")
    given = {x: given_dtype(x.name, dtypes.get(x.name)) for x in inputs}
    types: Any = infer_dtypes(entries, given, FLOAT32)
    return [Spec(found[x][0] or (), types[x][0]) for x in inputs]


def storage_types(
    entries: Sequence[Entry], inputs: Sequence[OperatorNode], given: Mapping[str, str]
) -> tuple[dict[OperatorNode, str], dict[OperatorNode, str]]:
    """The storage type of each input, and of its gradient."""
    declared = {x: given.get(x.name, x.attrs.get("__storage_type__", DENSE)) for x in inputs}
    stypes = {x: checked_stype(_STORAGE_NAMES.get(name, name)) for x, name in declared.items()}
    order = topological_order(entries)
    gradients = infer_gradient_storage(order, entries, infer_storage(order, stypes))
    return stypes, {x: gradients[x, 0] for x in inputs}


def zeros(spec: Spec, ctx: Context, stype: str = DENSE) -> NDArray:
    if stype != DENSE:
        return sparse_zeros(stype, spec, ctx)
    return NDArray._allocated(spec, ctx, 0)


def reuse(array: NDArray | None, spec: Spec) -> NDArray | None:
    """An array of `spec` over the start of the memory of `array`, if there is room in it."""
    if array is None or array._spec == spec:
        return array
    if array._pattern or array._spec.dtype != spec.dtype or array._spec.size < spec.size:
        return None
    return array._view(part_of(array._data, 0, spec.shape))


class Allocator:
    """Gives `simple_bind` its arrays: another executor's, parts of a buffer, or new ones."""

    def __init__(
        self,
        shared_exec: Executor | None,
        shared_names: Sequence[str] | None,
        buffer: MutableMapping[str, NDArray] | None,
    ) -> None:
        self.shared_exec, self.buffer = shared_exec, buffer
        self.shared_names = set(shared_names or ())

    def argument(self, name: str, spec: Spec, ctx: Context, stype: str) -> NDArray:
        if name in self.shared_names:
            return self._parameter(name, spec, ctx, stype, "arg_dict")
        return self._buffered(name, spec, ctx, stype)

    def gradient(self, name: str, spec: Spec, ctx: Context, stype: str) -> NDArray:
        if name in self.shared_names:
            return self._parameter(name, spec, ctx, stype, "grad_dict")
        return self._buffered(f"grad of {name}", spec, ctx, stype)

    def state(self, name: str, spec: Spec, ctx: Context, stype: str) -> NDArray:
        return self._parameter(name, spec, ctx, stype, "aux_dict")

    def _parameter(self, name: str, spec: Spec, ctx: Context, stype: str, table: str) -> NDArray:
        array = getattr(self.shared_exec, table).get(name) if self.shared_exec else None
        if array is None:
            return zeros(spec, ctx, stype)
        if array._spec != spec:
            raise ShapeError(f"{name!r} is {array._spec} in shared_exec, but must be {spec} here")
        return array

    def _buffered(self, key: str, spec: Spec, ctx: Context, stype: str) -> NDArray:
        if self.buffer is None:
            return zeros(spec, ctx, stype)
        array = reuse(self.buffer.get(key), spec)
        if array is None or storage_of(array) != stype:
            array = self.buffer[key] = zeros(spec, ctx, stype)
        return array

"""Calling a Symbol on NDArrays."""

from typing import Any

from mxnet.base import _as_list
from mxnet.context import usable
from mxnet.ndarray.ndarray import NDArray
from remx.errors import MXNetTypeError
from remx.operators.graph.node import variables
from remx.operators.graph.runner import GraphFunction, weight_like


class CachedOp:
    """A symbol as a function of one array for each of its `list_inputs()`.

    `flags` are MXNet's hints on planning memory, which change no result.
    """

    def __init__(self, sym: Any, flags: Any = ()) -> None:
        inputs = variables(sym.handle)
        self._function = GraphFunction(sym.handle, inputs, weight_like(sym.handle, inputs))

    def __call__(self, *args: NDArray, out: Any = None) -> Any:
        into = None if out is None else _as_list(out)
        for x in (*args, *(into or ())):
            if not isinstance(x, NDArray):
                raise MXNetTypeError(f"a CachedOp takes NDArrays, not {type(x).__name__}")
        device = args[0]._device._results if args else usable()
        results = self._function.for_storage_of(args)(args, (), into, NDArray, device)
        if out is not None:
            return out
        return results[0] if len(results) == 1 else results

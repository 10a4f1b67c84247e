"""Compiling a HybridBlock that defines `forward` on `mx.np` arrays, as in MXNet 2.0."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mxnet import symbol
from mxnet._tracing import TRACING, ForwardTrace
from mxnet.gluon._cached_op import CachedOp
from mxnet.gluon._nesting import _flatten, _regroup, leaves
from mxnet.gluon._parameter import DeferredInitializationError
from mxnet.ndarray import NDArray
from mxnet.util import np_shape
from remx.runtime import MODE
from remx.runtime.function import remember

_MOST_GRAPHS = 64
_BY_SHAPE = "a graph for each set of shapes"


class _Graph(NamedTuple):
    run: CachedOp | None  # None if `forward` cannot be traced.
    out_format: Any = None
    is_tuple: bool = False


def compiled(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Make `forward` run as a graph once its block is hybridized and it gets `mx.np` arrays."""

    @functools.wraps(forward)
    def method(block: Any, *args: Any, **kwargs: Any) -> Any:
        if type(block).forward is not method or block._defines_hybrid_forward():
            return forward(block, *args, **kwargs)
        if any(param._deferred_init for param in block._reg_params.values()):
            block._finish_own_deferred_init(args)
        if not block._active or kwargs or TRACING.current is not None:
            return forward(block, *args, **kwargs)
        return run_traced(block, forward, args)

    return method


def run_traced(block: Any, forward: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Run the graph of `forward(block, *args)`, tracing it first if need be."""
    arrays = [x for x in leaves(args) if isinstance(x, NDArray)]
    if not arrays or not all(x._is_numpy for x in arrays):
        return forward(block, *args)
    if not MODE.numpy_shape:
        with np_shape():
            return run_traced(block, forward, args)
    try:
        graph = _graph_for(block, forward, args, arrays)
    except DeferredInitializationError:  # Running it once gives every parameter its shape.
        result = forward(block, *args)
        if not any(param._deferred_init for param in block._graph_params().values()):
            _graph_for(block, forward, args, arrays)
        return result
    if graph.run is None:
        return forward(block, *args)
    result = _regroup(graph.run(arrays), graph.out_format)
    return tuple(result) if graph.is_tuple else result


def _replaced(args: Any, replace: Callable[[NDArray], Any]) -> Any:
    if isinstance(args, list | tuple):
        return (list if isinstance(args, list) else tuple)(_replaced(x, replace) for x in args)
    return replace(args) if isinstance(args, NDArray) else args


def _graph_for(block: Any, forward: Any, args: Any, arrays: Sequence[NDArray]) -> _Graph:
    """One graph serves all sizes, unless `forward` has looked at them."""
    layout = repr(_replaced(args, lambda x: (x.ndim, x._spec.dtype.char)))
    if not all(isinstance(x, NDArray | int | float | str | None) for x in leaves(args)):
        return _Graph(None)
    general = layout, MODE.training, MODE.recording, arrays[0]._device
    exact = general, *(x._spec.shape for x in arrays)
    graphs = block._forward_graphs
    graph = graphs.get(general)
    if graph is _BY_SHAPE:
        graph = graphs.get(exact)
    if graph is None:
        trace = ForwardTrace(arrays[0]._device)
        graph = _traced(block, forward, args, len(arrays), trace)
        by_shape = trace.read_sizes and graph.run is not None
        remember(graphs, general, _BY_SHAPE if by_shape else graph, _MOST_GRAPHS)
        if by_shape:
            remember(graphs, exact, graph, _MOST_GRAPHS)
    return graph


def _traced(block: Any, forward: Any, args: Any, count: int, trace: ForwardTrace) -> _Graph:
    from mxnet.numpy._dispatch import as_symbol, building_graph

    inputs: list[Any] = []
    stand_ins: list[Any] = []

    def stand_in(array: NDArray) -> Any:
        inputs.append(trace.declare(symbol.var(f"data{len(inputs) if count > 1 else ''}"), array))
        stand_ins.append(inputs[-1].as_np_ndarray())
        return stand_ins[-1]

    TRACING.current = trace
    try:
        with building_graph():
            result = forward(block, *_replaced(args, stand_in))
            flat, out_format = _flatten(result, "output")
            outputs = symbol.Group([as_symbol(x) for x in flat if x is not None])
        if any(x._entries != given._entries for x, given in zip(inputs, stand_ins)):
            raise TypeError("it writes to an input")
    except DeferredInitializationError:
        raise
    except Exception as error:  # Run on arrays, it either works or raises its own error.
        warnings.warn(
            f"{type(block).__name__}.forward cannot be traced, so it runs step by step: {error}",
            stacklevel=4,
        )
        return _Graph(None)
    finally:
        TRACING.current = None
    params = {variable.name: param for param, variable in trace.variables.items()}
    block._cached_graph, block._forward_params = (inputs, outputs), params
    run = CachedOp(inputs, outputs, params, block._callback, block._monitor_all)
    return _Graph(run, out_format, isinstance(result, tuple))

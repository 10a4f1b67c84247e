"""`HybridBlock`: a block that runs eagerly, or is traced once and run as a graph."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from mxnet import ndarray, symbol
from mxnet._backends import check_backend
from mxnet.context import current_context
from mxnet.gluon._block import Block
from mxnet.gluon._cached_op import CachedOp
from mxnet.gluon._forward_graph import compiled, run_traced
from mxnet.gluon._nesting import _flatten, _regroup, first_tensor, leaves, same_inputs
from mxnet.gluon._numpy_mode import as_numpy, in_classic_terms
from mxnet.gluon._parameter import DeferredInitializationError, Parameter
from mxnet.gluon._parameter_dict import ParameterDict, Path
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

_FIRST_CALL = threading.RLock()  # Threads that share a block must not each initialize it.


def _is_ours(definition: Any) -> bool:
    return definition.__module__.startswith("mxnet.gluon.")


class HybridBlock(Block):
    """A block whose `hybrid_forward(F, x, ...)` works with `F` as either `mx.nd` or `mx.sym`.

    Its own parameters arrive there as keyword arguments, named like their attributes. After
    `hybridize()` the method runs once on symbols, and from then on the graph runs, compiled.
    A block may instead define `forward(x, ...)` on `mx.np` arrays, as in MXNet 2.0.
    """

    _forwards_only = False  # Whether a block of ours just hands its input to the user's code.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "forward" in vars(cls) and not cls._defines_hybrid_forward() and not _is_ours(cls):
            cls.forward = compiled(cls.forward)  # type: ignore[method-assign]

    @classmethod
    def _defines_hybrid_forward(cls) -> bool:
        return cls.hybrid_forward is not HybridBlock.hybrid_forward

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        is_bare = isinstance(value, Parameter) and not value._is_listed
        if is_bare and not self._defines_hybrid_forward():  # MXNet 2.0 registers it by assignment.
            value.name, value._is_listed = self.prefix + name, True
            self.params.update({value.name: value})

    def _finish_own_deferred_init(self, args: Sequence[Any]) -> None:
        """A block that defines `forward` gives its parameters their shapes in `infer_shape`."""
        if type(self).infer_shape is not HybridBlock.infer_shape:
            self._finish_deferred_init(list(self._reg_params.values()), args)

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._active = False
        self._cached_graph: tuple[Any, ...] = ()  # The input variables, and the outputs.
        self._cached_op: CachedOp | None = None
        self._forward_graphs: dict[Any, Any] = {}
        self._forward_params: dict[str, Parameter] = {}
        self._in_format: Any = None
        self._out_format: Any = None
        self._flags: list[tuple[str, Any]] = []
        self._callback: Callable[..., Any] | None = None
        self._monitor_all = False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cached_op": None, "_forward_graphs": {}}

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise ValueError(
                f"The children of a HybridBlock must be HybridBlocks, and {type(block).__name__} "
                "is not one. For Sequential, use HybridSequential"
            )
        super().register_child(block, name)
        self._clear_cached_op()

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        self._callback, self._monitor_all, self._cached_op = callback, monitor_all, None
        super().register_op_hook(callback, monitor_all)

    def _clear_cached_op(self) -> None:
        self._cached_graph, self._cached_op, self._forward_graphs = (), None, {}

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Run as a compiled graph from now on, or stop doing so. `clear` forgets the last trace.

        The other arguments are tuning hints, and the compiler needs none of them.
        """
        check_backend(backend)
        hints = {"static_alloc": static_alloc, "static_shape": static_shape}
        self._active, self._flags = active, [*hints.items(), ("inline_limit", inline_limit)]
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **hints)

    def optimize_for(
        self, x: Any, *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any
    ) -> None:
        """Hybridize and trace for inputs like these without running, so that `export` works."""
        self.hybridize(True, backend, clear, **kwargs)
        self._build_cache(x, *args)

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def _get_graph(self, *args: Any) -> tuple[Any, ...]:
        """The input variables and the outputs, traced for inputs nested like `args`."""
        if not self._cached_graph:
            flat, in_format = _flatten(args, "input")
            count = sum(x is not None for x in flat)
            inputs = [symbol.var("data" if count == 1 else f"data{n}") for n in range(count)]
            given = [x for x in flat if x is not None]
            typed = [x.as_np_ndarray() if like._is_numpy else x for x, like in zip(inputs, given)]
            result = self._forward_symbols(*_regroup(typed, in_format))
            flat, self._out_format = _flatten(result, "output")
            self._in_format = in_format
            outputs = [x for x in flat if x is not None]
            self._check_one_kind(outputs)
            kind = type(outputs[0]) if outputs else Symbol
            self._cached_graph = inputs, symbol.Group(outputs, kind)
        return self._cached_graph

    def _graph_inputs(self, args: Sequence[Any]) -> list[Any]:
        """The tensors in `args`, which must be nested as they were when the graph was traced."""
        flat, given = _flatten(args, "input")
        if not same_inputs(self._in_format, given):
            raise ValueError(
                f"'{self.name}' was traced for inputs of format {self._in_format}, but got "
                f"{given} (0 is an array, -1 is None). Call hybridize() to trace it again"
            )
        return [x for x in flat if x is not None]

    def _graph_params(self) -> dict[str, Parameter]:
        """Every parameter that the graph may name, including those assigned from elsewhere."""
        assigned = {p.name: p for block in self._walk() for p in block._reg_params.values()}
        return {**assigned, **dict(self.collect_params().items()), **self._forward_params}

    def _build_cache(self, *args: Any) -> CachedOp:
        with _FIRST_CALL:
            if self._cached_op is None:
                inputs, outputs = self._get_graph(*args)
                params = self._graph_params()
                self._cached_op = CachedOp(
                    inputs, outputs, params, self._callback, self._monitor_all, self._gives(outputs)
                )
            self._finish_deferred_init(self._cached_op.params, args)
            return self._cached_op

    def _check_one_kind(self, outputs: Any) -> Any:
        if len({x._is_numpy for x in leaves(outputs) if isinstance(x, NDArray | Symbol)}) > 1:
            raise TypeError(f"'{self.name}' returns both mx.np and classic arrays")
        return outputs

    def _gives(self, outputs: Symbol) -> type[NDArray] | None:
        """The class of the graph's results. None is that of its first input."""
        return ndarray.np.ndarray if outputs._is_numpy else NDArray

    def _finish_deferred_init(self, params: Sequence[Parameter], args: Sequence[Any]) -> None:
        with _FIRST_CALL:
            waiting = [param for param in params if param._deferred_init]
            if waiting:
                self.infer_shape(*args)
            for param in waiting:
                param._finish_deferred_init()

    def _call_cached_op(self, *args: Any) -> Any:
        op = self._cached_op or self._build_cache(*args)
        inputs = self._graph_inputs(args)
        try:
            outputs = op(inputs)
        except DeferredInitializationError:
            outputs = self._build_cache(*args)(inputs)
        return _regroup(outputs, self._out_format)

    def _infer(self, method: str, attribute: str, args: Sequence[Any]) -> None:
        if not self._active:  # An eager block may have changed since it was last traced.
            self._clear_cached_op()
        variables, outputs = self._get_graph(*args)
        names = outputs.list_arguments() + outputs.list_auxiliary_states()
        given = {
            variable.name: getattr(array, attribute)
            for variable, array in zip(variables, self._graph_inputs(args))
            if variable.name in names
        }
        params = self._graph_params()
        if attribute == "shape":
            given |= {n: p.shape for n, p in params.items() if n in names and p.shape}
        arguments, _, auxiliaries = getattr(outputs, method)(**given)
        for name, value in zip(names, [*arguments, *auxiliaries]):
            if name in params and value:
                setattr(params[name], attribute, value)

    def infer_shape(self, *args: Any) -> None:
        """Fill in the shapes of the parameters from those of the inputs."""
        self._infer("infer_shape_partial", "shape", args)

    def infer_type(self, *args: Any) -> None:
        """Fill in the types of the parameters from those of the inputs."""
        self._infer("infer_type_partial", "dtype", args)

    def export(self, path: Path, epoch: int = 0, remove_amp_cast: bool = True) -> None:
        """Write `path-symbol.json` and `path-NNNN.params`, for `SymbolBlock.imports` or a Module.

        The input is named 'data'; several are 'data0', 'data1' and so on.
        """
        if not self._cached_graph:
            raise RuntimeError(
                "There is no graph to export yet: call hybridize(), then run the block once"
            )
        outputs, path = self._cached_graph[1], os.fspath(path)
        kinds = dict.fromkeys(outputs.list_arguments(), "arg")
        kinds |= dict.fromkeys(outputs.list_auxiliary_states(), "aux")
        params = self._graph_params().items()
        arrays = {f"{kinds[name]}:{name}": p._reduce() for name, p in params if name in kinds}
        ndarray.save(f"{path}-{epoch:04d}.params", arrays)
        outputs.save(f"{path}-symbol.json", remove_amp_cast=remove_amp_cast)

    def forward(self, x: Any, *args: Any) -> Any:
        """Run on arrays, or extend a graph if the inputs are symbols."""
        inputs, op = [x, *args], self._cached_op
        formats = [0 if isinstance(item, NDArray) else None for item in inputs]
        if op is not None and self._active and formats == self._in_format:
            try:
                outputs = op(inputs)
            except DeferredInitializationError:
                return self._call_cached_op(*inputs)
            return outputs[0] if self._out_format == 0 else _regroup(outputs, self._out_format)
        first = first_tensor(inputs) if None in formats else x
        if isinstance(first, Symbol):
            return self._forward_symbols(*inputs)
        if not self._active:
            return self._forward_arrays(first, inputs)
        if first._is_numpy and (self._forward_graphs or self._holds_forward_blocks()):
            return run_traced(self, HybridBlock._forward_directly, inputs)
        return self._call_cached_op(*inputs)

    def _holds_forward_blocks(self) -> bool:
        """Whether a block below defines `forward`, and so may ask its input for its shape."""
        if self._cached_op is not None:
            return False
        blocks = (x for x in self._walk() if x is not self and isinstance(x, HybridBlock))
        return any(not (x._defines_hybrid_forward() or _is_ours(type(x))) for x in blocks)

    def _forward_directly(self, *args: Any) -> Any:
        first = first_tensor(args)
        if isinstance(first, Symbol):
            return self._forward_symbols(*args)
        return self._forward_arrays(first, args)

    def _forward_symbols(self, *args: Any) -> Any:
        params = {name: param.var() for name, param in self._reg_params.items()}
        with self.name_scope():
            if first_tensor(args)._is_numpy:
                return self._forward_numpy(symbol, args, params)
            return self.hybrid_forward(symbol, *args, **params)

    def _forward_numpy(self, F: Any, args: Sequence[Any], params: dict[str, Any]) -> Any:
        if self._forwards_only or not _is_ours(type(self).hybrid_forward):
            params = {name: param.as_np_ndarray() for name, param in params.items()}
            result = self.hybrid_forward(F, *args, **params)
            bases = (x for x in type(self).__mro__ if not issubclass(HybridBlock, x))
            # A layer of ours that it extends has used the classic operators.
            if any(map(_is_ours, bases)):
                return as_numpy(result)
            return self._check_one_kind(result)
        if F is symbol:
            params = {name: param.as_nd_ndarray() for name, param in params.items()}
        return in_classic_terms(lambda *given: self.hybrid_forward(F, *given, **params), args)

    def _forward_arrays(self, first: NDArray, args: Sequence[Any]) -> Any:
        ctx, current = first._device._results, current_context()
        if ctx is not current and ctx != current:
            with ctx:  # Arrays that `hybrid_forward` creates belong with its inputs.
                return self._forward_arrays(first, args)
        try:
            params = {name: param.data(ctx) for name, param in self._reg_params.items()}
        except DeferredInitializationError:
            self._finish_deferred_init(list(self._reg_params.values()), args)
            params = {name: param.data(ctx) for name, param in self._reg_params.items()}
        if first._is_numpy:
            return self._forward_numpy(ndarray, args, params)
        return self.hybrid_forward(ndarray, *args, **params)

    def hybrid_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output as `hybrid_forward(F, x, ...)`, with the operators of `F`."""
        raise NotImplementedError(f"{type(self).__name__} does not define hybrid_forward")

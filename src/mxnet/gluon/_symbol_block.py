"""`SymbolBlock`: a block made from a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import symbol
from mxnet.gluon._hybrid_block import HybridBlock
from mxnet.gluon._nesting import _flatten, _regroup, first_tensor
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import ParameterDict, Path, brief_list
from mxnet.symbol import Symbol
from remx.errors import MXNetError, MXNetValueError
from remx.operators.graph import variables
from remx.text import common_prefix

_ROW_SPARSE = "1"


class SymbolBlock(HybridBlock):
    """Computes `outputs` from the variables `inputs`. All other variables become parameters.

    Those found in `params` are shared. It always runs as a graph, hybridized or not.
    """

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix, self._params, self._active = "", ParameterDict("", params), True
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            (outputs,) = outputs
        is_one = isinstance(inputs, Symbol) and len(inputs) == 1
        given, self._in_format = _flatten([inputs] if is_one else list(inputs), "input")
        results, self._out_format = _flatten(outputs, "output")
        given = [x for group in given if group is not None for x in group]
        for x in given:
            if x.get_children() is not None:
                raise AssertionError(f"The inputs must be variables, and {x} is not one")
        graph = symbol.Group([x for x in results if x is not None])
        for node in variables(graph.handle):
            if node.attrs.get("__storage_type__") == _ROW_SPARSE:
                raise AssertionError(f"A SymbolBlock cannot hold the row_sparse '{node.name}'")
        self._cached_graph = given, graph
        self._create_parameters(given, graph)

    def _create_parameters(self, inputs: Sequence[Symbol], graph: Symbol) -> None:
        arguments, states = graph.list_arguments(), graph.list_auxiliary_states()
        known = {str(x.name): x.infer_type_partial()[1][0] for x in inputs}
        try:
            argument_types, _, state_types = graph.infer_type_partial(
                **{name: dtype for name, dtype in known.items() if dtype and name in arguments}
            )
        except MXNetError:  # Loading brings the real types, and running reports real conflicts.
            argument_types, state_types = [None] * len(arguments), [None] * len(states)
        for name, dtype in zip(arguments + states, argument_types + state_types):
            if name not in known and self.params._get_impl(name) is None:
                self.params.get(
                    name,
                    grad_req="null" if name in states else "write",
                    dtype=dtype or np.float32,
                    allow_deferred_init=True,
                )
        common = len(common_prefix(self.params))
        self._reg_params = {name[common:]: param for name, param in self.params.items()}

    @staticmethod
    def imports(
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> SymbolBlock:
        """Load a model written by `HybridBlock.export` or `Module.save_checkpoint`."""
        graph = symbol.load(symbol_file)
        names = [input_names] if isinstance(input_names, str) else list(input_names)
        if set(names).isdisjoint(graph.list_inputs()):
            raise MXNetValueError(
                f"'{symbol_file}' has no input named {brief_list(names)}; its variables are "
                f"{brief_list(graph.list_inputs())}"
            )
        block = SymbolBlock(graph, [symbol.var(name) for name in names])
        if param_file is not None:
            block.params.load(
                param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved"
            )
        return block

    def __repr__(self) -> str:
        inputs, outputs = self._cached_graph
        return f"{type(self).__name__}(\n{outputs} : {len(inputs)} -> {len(outputs)}\n)"

    def _clear_cached_op(self) -> None:
        self._cached_op = None

    def _forward_symbols(self, *args: Any) -> Any:
        inputs, outputs = self._cached_graph
        used = set(outputs.list_inputs())
        values = zip(inputs, self._graph_inputs(args))
        composed = outputs(**{x.name: value for x, value in values if x.name in used})
        is_numpy = first_tensor(args)._is_numpy
        results = [x.as_np_ndarray() if is_numpy else x for x in composed]
        return _regroup(results, self._out_format)

    def _gives(self, outputs: Symbol) -> None:
        """A file does not say which kind of arrays its graph was made for."""

    def _forward_arrays(self, first: Any, args: Sequence[Any]) -> Any:
        return self._call_cached_op(*args)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters. For float16, those of BatchNorm stay in float32."""
        inputs, outputs = self._cached_graph
        kept = _batch_norm_parameters(outputs) if np.dtype(dtype) == np.float16 else set()
        for name, param in self.params.items():
            param.cast("float32" if name in kept else dtype)
        outputs = outputs.__copy__()
        for node in variables(outputs.handle):
            if node.name in self.params:
                typed = symbol.var(node.name, dtype=self.params[node.name].dtype)
                node.set_attrs({"__dtype__": str(typed.attr("__dtype__"))})
        self._cached_graph, self._cached_op = (inputs, outputs), None

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameters to other contexts."""
        self.params.reset_ctx(ctx)


def _batch_norm_parameters(graph: Symbol) -> set[str]:
    nodes = (node for node, _ in graph.get_internals().handle)
    norms = (node for node in nodes if node.operator and "BatchNorm" in node.operator.name)
    return {source.name for node in norms for source, _ in node.inputs[1:]}

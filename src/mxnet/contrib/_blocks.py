"""Taking a block apart into a graph and parameters, and making one from their rewritten forms."""

from collections.abc import Mapping, Sequence

from mxnet import symbol
from mxnet.context import Context
from mxnet.gluon import HybridBlock, SymbolBlock
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from remx.errors import MXNetTypeError, MXNetValueError

Params = Mapping[str, NDArray]


def graph_of(
    block: HybridBlock, examples: Sequence[NDArray] = ()
) -> tuple[list[str], Symbol, Params, Params]:
    """The names of the inputs, the graph, its arguments and its auxiliary states."""
    if not isinstance(block, HybridBlock):
        raise MXNetTypeError(f"a {type(block).__name__} has no graph; it must be a HybridBlock")
    if not block._cached_graph:
        if not examples:
            raise MXNetValueError("the block has no graph yet: call hybridize(), and run it once")
        block.hybridize()
        block(*examples)
    inputs, sym = block._cached_graph
    params = block._graph_params()
    arguments, states = (
        {name: params[name]._reduce() for name in names if name in params}
        for names in (sym.list_arguments(), sym.list_auxiliary_states())
    )
    return [x.name for x in inputs], sym, arguments, states


def block_from(original: HybridBlock, sym: Symbol, params: Params, ctx: Context) -> SymbolBlock:
    """A block that is called as `original` is, and has its own copy of the parameters."""
    block = SymbolBlock(sym, [symbol.var(x.name) for x in original._cached_graph[0]])
    if original._in_format is not None:  # A block that defines `forward` keeps none.
        block._in_format, block._out_format = original._in_format, original._out_format
    block.params.load_dict(
        dict(params), ctx, ignore_extra=True, cast_dtype=True, dtype_source="saved"
    )
    return block

"""The three kinds of block."""

from mxnet.gluon._block import Block
from mxnet.gluon._hybrid_block import HybridBlock
from mxnet.gluon._nesting import _flatten, _regroup
from mxnet.gluon._scope import BlockScope as _BlockScope
from mxnet.gluon._symbol_block import SymbolBlock
from mxnet.gluon.parameter import DeferredInitializationError, Parameter, ParameterDict

__all__ = [
    "Block", "DeferredInitializationError", "HybridBlock", "Parameter", "ParameterDict",
    "SymbolBlock", "_BlockScope", "_flatten", "_regroup",
]  # fmt: skip

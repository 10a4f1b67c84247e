"""Neural networks as trees of blocks, run eagerly or hybridized into compiled graphs."""

from mxnet._on_demand import on_demand as _on_demand
from mxnet.gluon import block, data, loss, nn, parameter, rnn, trainer, utils
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import (
    Constant,
    DeferredInitializationError,
    Parameter,
    ParameterDict,
    tensor_types,
)
from mxnet.gluon.trainer import Trainer

__getattr__ = _on_demand(__name__, "contrib", "model_zoo")

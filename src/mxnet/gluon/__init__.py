"""Neural networks as trees of blocks, run eagerly or hybridized into compiled graphs."""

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

"""Optimizers, which update weights from their gradients."""

from mxnet.optimizer import contrib, optimizer
from mxnet.optimizer.optimizer import *

__all__ = [*optimizer.__all__, "contrib"]

"""Optimizers, which update weights from their gradients."""

import sys as _sys

from mxnet.optimizer import contrib, optimizer
from mxnet.optimizer.optimizer import *

__all__ = [*optimizer.__all__, "contrib"]

# The pickles of MXNet 2.0 name a module for each optimizer.
_sys.modules.update({f"{__name__}.{name}": optimizer for name in ("adam", "nag", "sgd")})

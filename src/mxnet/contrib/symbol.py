"""Another name for the functions of `mx.sym.contrib`."""

from mxnet.symbol.contrib import *  # noqa: F403

"""MXNet's Python API."""

from typing import Any as _Any

from mxnet import autograd, base, context, engine, error, ndarray, random, runtime, util
from mxnet import ndarray as nd
from mxnet import random as rnd
from mxnet import contrib, operator
from mxnet import attribute, executor, monitor, name, symbol
from mxnet import monitor as mon
from mxnet import symbol as sym
from mxnet import initializer, kvstore, lr_scheduler, metric, optimizer, registry
from mxnet import initializer as init
from mxnet import kvstore as kv
from mxnet import io, rnn
from mxnet import gluon
from mxnet.attribute import AttrScope
from mxnet.base import MXNetError, __version__
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu
from mxnet.util import (
    is_np_array,
    is_np_shape,
    np_array,
    np_shape,
    set_np_shape,
    use_np,
    use_np_array,
    use_np_shape,
)


def __getattr__(attribute_name: str) -> _Any:
    """Load `test_utils` on first use: most programs never need it."""
    if attribute_name != "test_utils":
        raise AttributeError(f"module 'mxnet' has no attribute {attribute_name!r}")
    import importlib

    return importlib.import_module("mxnet.test_utils")

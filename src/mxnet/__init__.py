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
from mxnet import image, recordio
from mxnet import image as img
from mxnet import gluon
from mxnet import callback, executor_manager, model, module
from mxnet import module as mod
from mxnet._namespaces import numpy_modules as _numpy_modules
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

Device, current_device = Context, current_context


def __getattr__(attribute_name: str) -> _Any:
    """Load `test_utils`, `np` and `npx` on first use: many programs never need them."""
    if attribute_name != "test_utils":
        return _numpy_modules(__name__, __name__)(attribute_name)
    import importlib

    return importlib.import_module("mxnet.test_utils")

"""MXNet's Python API."""

from typing import Any as _Any

from remx.memory import collection_paused as _collection_paused

with _collection_paused():
    from mxnet import (
        attribute,
        autograd,
        base,
        callback,
        context,
        contrib,
        engine,
        error,
        executor,
        executor_manager,
        gluon,
        image,
        initializer,
        io,
        kvstore,
        libinfo,
        library,
        log,
        lr_scheduler,
        metric,
        misc,
        model,
        module,
        monitor,
        name,
        ndarray,
        operator,
        optimizer,
        profiler,
        random,
        recordio,
        registry,
        rnn,
        rtc,
        runtime,
        symbol,
        util,
    )
    from mxnet import image as img
    from mxnet import initializer as init
    from mxnet import kvstore as kv
    from mxnet import module as mod
    from mxnet import monitor as mon
    from mxnet import ndarray as nd
    from mxnet import random as rnd
    from mxnet import symbol as sym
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
    """Load some modules, and `np` and `npx`, on first use: many programs never need them."""
    source = "visualization" if attribute_name == "viz" else attribute_name
    if source not in ("onnx", "test_utils", "visualization"):
        return _numpy_modules(__name__, __name__)(attribute_name)
    import importlib

    return importlib.import_module(f"mxnet.{source}")

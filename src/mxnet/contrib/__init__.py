"""Interfaces that MXNet counts as experimental."""

from mxnet._on_demand import on_demand as _on_demand
from mxnet.contrib import autograd, ndarray, symbol
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym

__getattr__ = _on_demand(
    __name__, "amp", "io", "onnx", "quant", "quantization", "tensorboard", "text"
)

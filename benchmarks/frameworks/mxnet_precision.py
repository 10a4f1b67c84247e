"""Inference in MXNet code, after quantizing the network or converting it to 16 bits."""

from __future__ import annotations

from typing import Any

import mxnet as mx
from benchmarks.frameworks import Trial
from benchmarks.frameworks.on_mxnet import VERSION, _trial, build
from benchmarks.workloads import Inference
from mxnet.contrib import amp, quantization

__all__ = ["VERSION", "prepare"]


def prepare(workload: Inference, precision: str, **_: Any) -> Trial:
    data, net = mx.nd.array(workload.inputs[0]), build(workload.layers)
    net.hybridize()
    net(data)
    if precision == "int8":
        samples = mx.io.NDArrayIter(data, batch_size=len(data))
        net = quantization.quantize_net(
            net, calib_data=samples, data_shapes=samples.provide_data, calib_mode="naive"
        )
    else:
        net = amp.convert_hybrid_block(net, precision, ctx=mx.cpu(), cast_optional_params=True)
    net.hybridize(static_alloc=True, static_shape=True)
    return _trial(lambda: [net(data)])

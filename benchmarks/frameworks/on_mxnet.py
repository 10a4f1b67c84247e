"""Plain MXNet code, run unchanged by remx and by Apache MXNet."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from mxnet.gluon import nn

import mxnet as mx
from benchmarks import layers as described
from benchmarks.frameworks import Trial
from benchmarks.workloads import LEARNING_RATES, MOMENTUM, Formula, Inference, Training, Workload
from mxnet import autograd, gluon, nd

_PACKAGE = sys.modules.get("remx", mx)
VERSION = f"{_PACKAGE.__name__} {_PACKAGE.__version__}"


class Function(gluon.HybridBlock):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def hybrid_forward(self, F: Any, *inputs: Any) -> Any:
        return self.function(F, *inputs)


class Residual(gluon.HybridBlock):
    def __init__(self, layer: described.Residual) -> None:
        super().__init__()
        self.body = build(layer.body)
        self.shortcut = build(layer.shortcut) if layer.shortcut else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.body(x) + (x if self.shortcut is None else self.shortcut(x))


def build(layers: Sequence[described.Layer]) -> nn.HybridSequential:
    net = nn.HybridSequential()
    for layer in layers:
        block = _block(layer)
        for name, values in layer.weights.items():
            parameter = getattr(block, name)
            parameter.initialize(mx.init.Zero())
            parameter.set_data(nd.array(values))
        net.add(block)
    return net


def _block(layer: described.Layer) -> gluon.HybridBlock:
    match layer:
        case described.Conv(channels, kernel, stride, padding, groups, bias):
            options = {"groups": groups, "use_bias": bias, "in_channels": layer.in_channels}
            return nn.Conv2D(channels, kernel, stride, padding, **options)
        case described.Dense(units):
            return nn.Dense(units, in_units=layer.weights["weight"].shape[1])
        case described.BatchNorm():
            return nn.BatchNorm(
                momentum=described.BATCH_NORM_MOMENTUM,
                epsilon=described.BATCH_NORM_EPSILON,
                in_channels=len(layer.weights["gamma"]),
            )
        case described.Relu():
            return nn.Activation("relu")
        case described.Relu6():
            return Function(lambda F, x: F.clip(x, 0, 6))
        case described.MaxPool(kernel, stride, padding):
            return nn.MaxPool2D(kernel, stride, padding)
        case described.GlobalAverage():
            return nn.GlobalAvgPool2D()
        case described.Flatten():
            return nn.Flatten()
        case described.Residual():
            return Residual(layer)
    raise TypeError(f"no MXNet block for {type(layer).__name__}")


def prepare(workload: Workload, inference_backend: str | None = None, **hybridize: bool) -> Trial:
    """`hybridize` goes to the method of that name, and `inference_backend` to `optimize_for`."""
    inputs = [nd.array(values) for values in workload.inputs]
    match workload:
        case Formula(function=function, mode="eager"):
            return _trial(lambda: [function(nd, *inputs)])
        case Formula(function=function, mode="gradients"):
            return _gradients(function, inputs, hybridize)
        case Training():
            return _training(workload, inputs[0], hybridize)
    net = build(workload.layers) if isinstance(workload, Inference) else Function(workload.function)
    net.hybridize(**hybridize)

    def optimize() -> None:
        if inference_backend and isinstance(workload, Inference):
            net.optimize_for(*inputs, backend=inference_backend, **hybridize)

    return _trial(lambda: [net(*inputs)], optimize=optimize)


def _trial(compute: Callable[[], list[nd.NDArray]], **options: Any) -> Trial:
    def run() -> list[nd.NDArray]:
        outputs = compute()
        for output in outputs:
            output.wait_to_read()
        nd.waitall()  # A parameter update may outlast the loss.
        return outputs

    nd.waitall()
    return Trial(run, lambda output: output.asnumpy(), **options)


def _gradients(
    function: Callable[..., Any], inputs: list[nd.NDArray], hybridize: dict[str, bool]
) -> Trial:
    net = Function(lambda F, *xs: F.sum(function(F, *xs)))
    net.hybridize(**hybridize)
    for x in inputs:
        x.attach_grad()

    def compute() -> list[nd.NDArray]:
        with autograd.record():
            total = net(*inputs)
        total.backward()
        return [total, *(x.grad for x in inputs)]

    return _trial(compute)


def _training(workload: Training, data: nd.NDArray, hybridize: dict[str, bool]) -> Trial:
    net, cross_entropy = build(workload.layers), gluon.loss.SoftmaxCrossEntropyLoss()
    net.hybridize(**hybridize)
    cross_entropy.hybridize(**hybridize)
    labels = nd.array(workload.labels, dtype="float32")
    rate = {"learning_rate": LEARNING_RATES[workload.optimizer]}
    if workload.optimizer == "adam":
        trainer = gluon.Trainer(net.collect_params(), "adam", rate)
    else:
        trainer = gluon.Trainer(net.collect_params(), "sgd", rate | {"momentum": MOMENTUM})

    def step() -> list[nd.NDArray]:
        with autograd.record():
            losses = cross_entropy(net(data), labels)
        losses.backward()
        trainer.step(len(workload.labels))
        return [losses.mean()]

    return _trial(step)

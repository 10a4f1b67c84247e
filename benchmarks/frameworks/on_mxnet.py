"""Plain MXNet code, run unchanged by remx and by Apache MXNet."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mxnet as mx
from benchmarks import layers as described
from benchmarks.frameworks import Trial, mxnet_sparse, mxnet_symbols
from benchmarks.sparse import Sparse
from benchmarks.workloads import LEARNING_RATES, MOMENTUM, Formula, Inference, Training, Workload
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

_PACKAGE = sys.modules.get("remx", mx)
VERSION = f"{_PACKAGE.__name__} {_PACKAGE.__version__}"


class Function(gluon.HybridBlock):
    def __init__(self, function: Callable[..., Any], numpy: bool = False) -> None:
        super().__init__()
        self.function, self.numpy = function, numpy

    def hybrid_forward(self, F: Any, *inputs: Any) -> Any:
        return self.function(F.np if self.numpy else F, *inputs)


class Residual(gluon.HybridBlock):
    def __init__(self, layer: described.Residual) -> None:
        super().__init__()
        self.body = build(layer.body)
        self.shortcut = build(layer.shortcut) if layer.shortcut else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.body(x) + (x if self.shortcut is None else self.shortcut(x))


class LastOfLSTM(gluon.rnn.LSTM):
    def __call__(self, x: Any) -> Any:
        return super().__call__(x).slice_axis(axis=1, begin=-1, end=None).flatten()


def _attention(heads: int, head_size: int, F: Any, x: Any) -> Any:
    by_head = x.reshape((0, 0, 3 * heads, head_size)).transpose((0, 2, 1, 3))
    queries, keys, values = (
        part.reshape((-3, 0, 0)) for part in F.split(by_head, num_outputs=3, axis=1)
    )
    shares = F.softmax(F.batch_dot(queries * head_size**-0.5, keys, transpose_b=True))
    mixed = F.batch_dot(shares, values).reshape((-4, -1, heads, 0, 0))
    return mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -3))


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
            flatten = not isinstance(layer, described.TokenDense)
            return nn.Dense(units, flatten=flatten, in_units=layer.weights["weight"].shape[1])
        case described.LSTM(units):
            return LastOfLSTM(units, layout="NTC", input_size=layer.in_units)
        case described.Attention(heads, head_size):
            return Function(partial(_attention, heads, head_size))
        case described.LayerNorm():
            width = len(layer.weights["gamma"])
            return nn.LayerNorm(epsilon=described.LAYER_NORM_EPSILON, in_channels=width)
        case described.Gelu():
            return nn.GELU()
        case described.TokenAverage():
            return Function(lambda F, x: F.mean(x, axis=1))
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


def prepare(
    workload: Workload,
    interface: str = "gluon",
    inference_backend: str | None = None,
    gpu: bool = False,
    **hybridize: bool,
) -> Trial:
    """`hybridize` goes to the method of that name, and `inference_backend` to `optimize_for`."""
    if gpu:
        mx.test_utils.set_default_context(mx.gpu())
    inputs = [nd.array(values, dtype=values.dtype) for values in workload.inputs]
    numpy = isinstance(workload, Formula) and workload.numpy
    if numpy:
        mx.npx.set_np()
    if interface in mxnet_symbols.INTERFACES:
        return _bound(_model(workload, inputs), interface)
    if numpy:
        inputs = [x.as_np_ndarray() for x in inputs]
    if interface == "eager":
        hybridize, inference_backend = {"active": False}, None
    match workload:
        case Formula(function=function, mode="eager"):
            return _trial(lambda: [function(nd, *inputs)])
        case Formula(mode="gradients"):
            return _gradients(_formula(workload), inputs, hybridize)
        case Training():
            return _training(workload, inputs[0], hybridize)
    net = build(workload.layers) if isinstance(workload, Inference) else _formula(workload)
    net.hybridize(**hybridize)

    def optimize() -> None:
        if inference_backend and isinstance(workload, Inference):
            net.optimize_for(*inputs, backend=inference_backend, **hybridize)

    return _trial(lambda: [net(*inputs)], optimize=optimize)


def prepare_sparse(workload: Sparse, **_: Any) -> Trial:
    """Each of these workloads has the one interface that suits it."""
    return _trial(mxnet_sparse.computation(workload))


def _formula(workload: Formula) -> Function:
    if workload.mode == "gradients":
        return Function(lambda F, *xs: F.sum(workload.function(F, *xs)))
    return Function(workload.function, workload.numpy)


def _optimizer(workload: Training) -> Any:
    rate = LEARNING_RATES[workload.optimizer]
    if workload.optimizer == "adam":
        return mx.optimizer.Adam(learning_rate=rate)
    return mx.optimizer.SGD(learning_rate=rate, momentum=MOMENTUM)


def _model(workload: Workload, inputs: list[nd.NDArray]) -> mxnet_symbols.Model:
    if isinstance(workload, Formula):
        gradients = workload.mode == "gradients"
        return mxnet_symbols.traced(
            _formula(workload), inputs, workload.numpy, data_gradients=gradients
        )
    if isinstance(workload, Inference):
        return mxnet_symbols.traced(build(workload.layers), inputs)
    net, cross_entropy = build(workload.layers), gluon.loss.SoftmaxCrossEntropyLoss()
    losses = Function(lambda F, data, labels: cross_entropy(net(data), labels))
    losses.register_child(net)
    optimizer = _optimizer(workload)
    optimizer.rescale_grad = 1 / len(workload.labels)
    labels = nd.array(workload.labels, dtype="float32")
    return mxnet_symbols.traced(losses, [*inputs, labels], optimizer=optimizer)


def _bound(model: mxnet_symbols.Model, interface: str) -> Trial:
    compute: Any = None

    def bind() -> None:
        nonlocal compute
        compute = mxnet_symbols.INTERFACES[interface](model)

    return _trial(lambda: compute(), optimize=bind)


def _trial(compute: Callable[[], list[nd.NDArray]], **options: Any) -> Trial:
    def run() -> list[nd.NDArray]:
        outputs = compute()
        for output in outputs:
            output.wait_to_read()
        nd.waitall()  # A parameter update may outlast the loss.
        return outputs

    nd.waitall()
    return Trial(run, lambda output: output.asnumpy(), **options)


def _gradients(net: Function, inputs: list[nd.NDArray], hybridize: dict[str, bool]) -> Trial:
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
    trainer = gluon.Trainer(net.collect_params(), _optimizer(workload))

    def step() -> list[nd.NDArray]:
        with autograd.record():
            losses = cross_entropy(net(data), labels)
        losses.backward()
        trainer.step(len(workload.labels))
        return [losses.mean()]

    return _trial(step)

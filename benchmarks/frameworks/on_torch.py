"""PyTorch, eager or compiled: channels-last, with fused optimizers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks import layers as described
from benchmarks.frameworks import Trial
from benchmarks.sparse import Product, Sparse
from benchmarks.workloads import LEARNING_RATES, MOMENTUM, Formula, Inference, Training, Workload

VERSION = f"torch {torch.__version__}"
OPERATORS = SimpleNamespace(
    tanh=torch.tanh,
    sigmoid=torch.sigmoid,
    relu=torch.relu,
    dot=torch.mm,
    identity=torch.clone,
    roll=torch.roll,
    norm=lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
    softmax=lambda x, axis: torch.softmax(x, dim=axis),
)
_WEIGHT_NAMES = {
    "gamma": "weight",
    "beta": "bias",
    "l0_i2h_weight": "weight_ih_l0",
    "l0_i2h_bias": "bias_ih_l0",
    "l0_h2h_weight": "weight_hh_l0",
    "l0_h2h_bias": "bias_hh_l0",
}


class Residual(nn.Module):
    def __init__(self, layer: described.Residual) -> None:
        super().__init__()
        self.body, self.shortcut = build(layer.body), build(layer.shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


class Attention(nn.Module):
    def __init__(self, layer: described.Attention) -> None:
        super().__init__()
        self.parts = (3, layer.heads, layer.head_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = (part.transpose(1, 2) for part in x.unflatten(2, self.parts).unbind(2))
        return nn.functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)


class LastOfLSTM(nn.LSTM):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.LSTM.forward(self, x)[0][:, -1]  # torch.compile fails on super() here.


class TokenAverage(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(1)


def build(layers: Sequence[described.Layer]) -> nn.Module:
    net = nn.Sequential(*map(_module, layers))
    for module, layer in zip(net, layers):
        for name, values in layer.weights.items():
            getattr(module, _WEIGHT_NAMES.get(name, name)).data.copy_(torch.from_numpy(values))
    return net.to(memory_format=torch.channels_last)


def _module(layer: described.Layer) -> nn.Module:
    match layer:
        case described.Conv(channels, kernel, stride, padding, groups, bias):
            return nn.Conv2d(
                layer.in_channels, channels, kernel, stride, padding, groups=groups, bias=bias
            )
        case described.Dense(units):
            return nn.Linear(layer.weights["weight"].shape[1], units)
        case described.BatchNorm():
            return nn.BatchNorm2d(
                len(layer.weights["gamma"]),
                eps=described.BATCH_NORM_EPSILON,
                momentum=1 - described.BATCH_NORM_MOMENTUM,
            )
        case described.LSTM(units):
            return LastOfLSTM(layer.in_units, units, batch_first=True)
        case described.Attention():
            return Attention(layer)
        case described.LayerNorm():
            return nn.LayerNorm(len(layer.weights["gamma"]), described.LAYER_NORM_EPSILON)
        case described.Gelu():
            return nn.GELU()
        case described.TokenAverage():
            return TokenAverage()
        case described.Relu():
            return nn.ReLU(inplace=True)
        case described.Relu6():
            return nn.ReLU6(inplace=True)
        case described.MaxPool(kernel, stride, padding):
            return nn.MaxPool2d(kernel, stride, padding)
        case described.GlobalAverage():
            return nn.AdaptiveAvgPool2d(1)
        case described.Flatten():
            return nn.Flatten()
        case described.Residual():
            return Residual(layer)
    raise TypeError(f"no PyTorch module for {type(layer).__name__}")


def prepare(workload: Workload, compiled: bool = False, gpu: bool = False) -> Trial | None:
    if not gpu:
        return _prepare(workload, compiled)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    with torch.device("cuda"):
        trial = _prepare(workload, compiled)
    if trial is None:
        return None

    def run() -> Sequence[Any]:
        outputs = trial.run()
        torch.cuda.synchronize()
        return outputs

    return Trial(run, _to_numpy)


def _prepare(workload: Workload, compiled: bool) -> Trial | None:
    inputs = [_tensor(values) for values in workload.inputs]
    compile_ = torch.compile if compiled else lambda function: function
    match workload:
        case Formula(mode="eager") if compiled:
            return None
        case Formula(function=function, mode="gradients"):
            return _gradients(compile_(lambda *xs: function(OPERATORS, *xs).sum()), inputs)
        case Formula(function=function):
            forward = compile_(partial(function, OPERATORS))
        case Inference(layers=layers):
            forward = compile_(build(layers).eval())
        case Training():
            return _training(workload, inputs[0], compile_)

    @torch.inference_mode()
    def run() -> list[torch.Tensor]:
        return [forward(*inputs)]

    return Trial(run, _to_numpy)


def prepare_sparse(workload: Sparse, compiled: bool = False) -> Trial | None:
    if compiled or not isinstance(workload, Product):
        return None
    data, indices, indptr, dense = (torch.from_numpy(x).clone() for x in workload.inputs)
    matrix = torch.sparse_csr_tensor(indptr, indices, data, workload.shape)
    operand = matrix.t() if workload.transposed else matrix
    return Trial(lambda: [operand @ dense], _to_numpy)


def _tensor(values: np.ndarray) -> torch.Tensor:
    layout = torch.channels_last if values.ndim == 4 else torch.contiguous_format
    return torch.tensor(values).contiguous(memory_format=layout)


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def _gradients(total_of: Callable[..., torch.Tensor], inputs: list[torch.Tensor]) -> Trial:
    for x in inputs:
        x.requires_grad_()

    def run() -> list[torch.Tensor]:
        total = total_of(*inputs)
        return [total, *torch.autograd.grad(total, inputs)]

    return Trial(run, _to_numpy)


def _training(workload: Training, data: torch.Tensor, compile_: Callable[[Any], Any]) -> Trial:
    net, labels = build(workload.layers), torch.tensor(workload.labels)
    loss_of = compile_(lambda x, y: nn.functional.cross_entropy(net(x), y))
    rate = LEARNING_RATES[workload.optimizer]
    if workload.optimizer == "adam":
        optimizer = torch.optim.Adam(net.parameters(), rate, fused=True)
    else:
        optimizer = torch.optim.SGD(net.parameters(), rate, MOMENTUM, fused=True)

    def step() -> list[torch.Tensor]:
        optimizer.zero_grad()
        loss = loss_of(data, labels)
        loss.backward()
        optimizer.step()
        return [loss]

    return Trial(step, _to_numpy)

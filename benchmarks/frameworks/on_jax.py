"""JAX: the whole step under one `jit`, in NHWC, with its state donated."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import layers as described
from benchmarks.frameworks import Trial
from benchmarks.workloads import LEARNING_RATES, MOMENTUM, Formula, Inference, Training, Workload

VERSION = f"jax {jax.__version__}"
OPERATORS = SimpleNamespace(
    identity=jnp.copy,
    tanh=jnp.tanh,
    sigmoid=jax.nn.sigmoid,
    relu=jax.nn.relu,
    dot=jnp.dot,
    roll=jnp.roll,
    norm=jnp.linalg.norm,
    softmax=jax.nn.softmax,
)
Arrays = dict[tuple[int, str], jax.Array]
"""By the position of the layer and the name of the weight."""


class Network:
    def __init__(self, layers: Sequence[described.Layer], training: bool) -> None:
        self.layers, self.training = layers, training
        self.positions = {layer: i for i, layer in enumerate(described.leaves(layers))}
        self.parameters: Arrays = {}
        self.statistics: Arrays = {}
        for layer, position in self.positions.items():
            for name, values in layer.weights.items():
                group = self.statistics if name.startswith("running") else self.parameters
                axes = (2, 3, 1, 0) if values.ndim == 4 else None  # To HWIO, or (inputs, units).
                group[position, name] = jnp.array(values.transpose(axes))
        jax.block_until_ready((self.parameters, self.statistics))

    def apply(self, parameters: Arrays, statistics: Arrays, x: jax.Array) -> tuple[Any, Arrays]:
        """The output, and the new running statistics."""
        arrays = parameters | statistics
        output = self._sequence(self.layers, arrays, x)
        return output, {key: arrays[key] for key in statistics}

    def _sequence(self, layers: Sequence[described.Layer], arrays: Arrays, x: Any) -> jax.Array:
        for layer in layers:
            if isinstance(layer, described.Residual):
                shortcut = self._sequence(layer.shortcut, arrays, x)
                x = self._sequence(layer.body, arrays, x) + shortcut
                continue
            position = self.positions[layer]
            weights = {name: arrays[position, name] for name in layer.weights}
            x = self._layer(layer, weights, x)
            arrays.update({(position, name): values for name, values in weights.items()})
        return x

    def _layer(self, layer: described.Layer, weights: dict[str, Any], x: jax.Array) -> jax.Array:
        match layer:
            case described.Conv(_, _, stride, padding, groups, bias):
                x = lax.conv_general_dilated(
                    x,
                    weights["weight"],
                    (stride, stride),
                    [(padding, padding)] * 2,
                    dimension_numbers=("NHWC", "HWIO", "NHWC"),
                    feature_group_count=groups,
                )
                return x + weights["bias"] if bias else x
            case described.Dense():
                return x @ weights["weight"] + weights["bias"]
            case described.BatchNorm():
                return self._batch_norm(weights, x)
            case described.LSTM(units):
                return _last_of_lstm(weights, x, units)
            case described.Attention(heads, head_size):
                return _attention(x, heads, head_size)
            case described.LayerNorm():
                x = jax.nn.standardize(x, epsilon=described.LAYER_NORM_EPSILON)
                return x * weights["gamma"] + weights["beta"]
            case described.Gelu():
                return x * (0.5 + 0.5 * lax.erf(x * 0.5**0.5))
            case described.TokenAverage():
                return x.mean(1)
            case described.Relu():
                return jax.nn.relu(x)
            case described.Relu6():
                return jax.nn.relu6(x)
            case described.MaxPool(kernel, stride, padding):
                window, strides = (1, kernel, kernel, 1), (1, stride, stride, 1)
                pads = [(size, size) for size in (0, padding, padding, 0)]
                return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, pads)
            case described.GlobalAverage():
                return x.mean((1, 2), keepdims=True)
            case described.Flatten():
                return x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        raise TypeError(f"no JAX function for {type(layer).__name__}")

    def _batch_norm(self, weights: dict[str, Any], x: jax.Array) -> jax.Array:
        mean, variance = weights["running_mean"], weights["running_var"]
        if self.training:
            mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
            for name, new in ("running_mean", mean), ("running_var", variance):
                weights[name] += (1 - described.BATCH_NORM_MOMENTUM) * (new - weights[name])
        scale = weights["gamma"] * lax.rsqrt(variance + described.BATCH_NORM_EPSILON)
        return (x - mean) * scale + weights["beta"]


def _attention(x: jax.Array, heads: int, head_size: int) -> jax.Array:
    tokens = x.shape[:2]
    queries, keys, values = x.reshape(*tokens, 3, heads, head_size).transpose(2, 0, 3, 1, 4)
    shares = jax.nn.softmax(queries * head_size**-0.5 @ keys.mT)
    return (shares @ values).swapaxes(1, 2).reshape(*tokens, -1)


def _last_of_lstm(weights: dict[str, Any], x: jax.Array, units: int) -> jax.Array:
    def step(state: Any, from_input: jax.Array) -> tuple[Any, None]:
        output, cell = state
        gates = from_input + output @ weights["l0_h2h_weight"]
        admit, keep, update, emit = jnp.split(gates, 4, 1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(admit) * jnp.tanh(update)
        return (jax.nn.sigmoid(emit) * jnp.tanh(cell), cell), None

    bias, start = weights["l0_i2h_bias"] + weights["l0_h2h_bias"], jnp.zeros((len(x), units))
    return lax.scan(step, (start, start), x.swapaxes(0, 1) @ weights["l0_i2h_weight"] + bias)[0][0]


def prepare(workload: Workload, gpu: bool = False) -> Trial:
    jax.config.update("jax_platforms", "cuda" if gpu else "cpu")
    inputs = [jnp.array(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x) for x in workload.inputs]
    match workload:
        case Formula(function=function, mode="eager"):
            forward = partial(function, OPERATORS)
        case Formula(function=function, mode="gradients"):
            total = jax.value_and_grad(lambda xs: function(OPERATORS, *xs).sum())
            forward = jax.jit(lambda *xs: total(xs))
        case Formula(function=function):
            forward = jax.jit(partial(function, OPERATORS))
        case Inference(layers=layers):
            net = Network(layers, training=False)
            output = jax.jit(lambda *arguments: net.apply(*arguments)[0])
            forward = partial(output, net.parameters, net.statistics)
        case Training():
            return _training(workload, inputs[0])
    return Trial(lambda: jax.block_until_ready(jax.tree.leaves(forward(*inputs))), _to_numpy)


def _to_numpy(array: jax.Array) -> np.ndarray:
    return np.asarray(array).transpose(0, 3, 1, 2) if array.ndim == 4 else np.asarray(array)


def _momentum(grad: Any, moments: Any, count: jax.Array) -> tuple[jax.Array, Any]:
    velocity = MOMENTUM * moments[0] + grad
    return velocity, [velocity]


def _adam(grad: Any, moments: Any, count: jax.Array) -> tuple[jax.Array, Any]:
    mean = 0.9 * moments[0] + 0.1 * grad
    square = 0.999 * moments[1] + 0.001 * grad**2
    direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
    return direction, [mean, square]


def _training(workload: Training, data: jax.Array) -> Trial:
    net, labels = Network(workload.layers, training=True), jnp.array(workload.labels)
    direction_of, moment_count = (_adam, 2) if workload.optimizer == "adam" else (_momentum, 1)

    @partial(jax.value_and_grad, has_aux=True)
    def loss_of(parameters: Arrays, statistics: Arrays, x: Any, y: Any) -> tuple[Any, Arrays]:
        scores, statistics = net.apply(parameters, statistics, x)
        return -jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], 1).mean(), statistics

    @partial(jax.jit, donate_argnums=0)
    def advance(state: Any, x: jax.Array, y: jax.Array) -> tuple[Any, jax.Array]:
        parameters, statistics, moments, count = state
        (loss, statistics), grads = loss_of(parameters, statistics, x, y)
        for key, grad in grads.items():
            direction, moments[key] = direction_of(grad, moments[key], count)
            parameters[key] -= LEARNING_RATES[workload.optimizer] * direction
        return (parameters, statistics, moments, count + 1), loss

    zeros = {
        key: [jnp.zeros_like(values) for _ in range(moment_count)]
        for key, values in net.parameters.items()
    }
    state = (net.parameters, net.statistics, zeros, jnp.float32(1))

    def step() -> list[jax.Array]:
        nonlocal state
        state, loss = advance(state, data, labels)
        return [loss.block_until_ready()]  # One executable gives the loss and the state.

    return Trial(step)

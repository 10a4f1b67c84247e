"""MXNet's layers as single ONNX operators, which runtimes have their best kernels for.

A rule is `rule(spec of the first result, *inputs, **attributes)`. It gives None for a use that
its ONNX operator does not cover, which is then exported from its primitives.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph import Spec, product
from remx.graph.dtypes import FLOAT16, FLOAT32, INT64
from remx.onnx.arrays import window_attributes
from remx.onnx.calls import F, call
from remx.operators import Operator, find
from remx.operators.graph import OperatorNode
from remx.operators.layers.convolution import geometry_of
from remx.operators.layers.recurrent import Layout
from remx.operators.layers.windows import channels_first, is_channels_last, per_axis, restore_layout
from remx.primitives import Tensor

_RULES: dict[Operator, Callable[..., Any]] = {}
# Each mode's operator, its attributes for one direction, and ONNX's order of our gates.
_CELLS: dict[str, tuple[str, dict[str, Any], list[int]]] = {
    "lstm": ("LSTM", {}, [0, 3, 1, 2]),
    "gru": ("GRU", {"linear_before_reset": 1}, [1, 0, 2]),
    "rnn_tanh": ("RNN", {}, [0]),
    "rnn_relu": ("RNN", {}, [0]),
}


def as_layer(
    node: OperatorNode, inputs: Sequence[Tensor], results: Sequence[Tensor]
) -> Sequence[Tensor]:
    """The results of `node`, through ONNX's own layer if one fits."""
    rule = _RULES.get(node.operator) if node.operator else None
    if not rule or inputs[0].dtype not in (FLOAT32, FLOAT16) or inputs[0].size == 0:
        return results
    made = rule(results[0].spec, *inputs, **node.attributes)
    made = [made] if isinstance(made, Tensor) else made or []
    return made if len(made) == len(results) else results


def _exports(*names: str) -> Callable[[F], F]:
    def register(rule: F) -> F:
        _RULES.update(dict.fromkeys(map(find, names), rule))
        return rule

    return register


def _channels_first(spec: Spec, last: bool) -> Spec:
    return channels_first(P.placeholder(spec), last).spec


@_exports("FullyConnected")
def _dense(spec: Spec, x: Tensor, weight: Tensor, *bias: Tensor, **given: Any) -> Tensor | None:
    if len(spec.shape) != 2:
        return None
    rows = x.reshape(x.shape[0], weight.shape[1])
    return call("Gemm", spec, rows, weight, *[b.reshape(b.size) for b in bias], transB=1)


@_exports("Convolution", "Convolution_v1")
def _convolution(spec: Spec, x: Tensor, weight: Tensor, *bias: Tensor, **given: Any) -> Tensor:
    last = is_channels_last(given["layout"], x.ndim - 2)
    geometry = geometry_of(*(given[n] for n in ("kernel", "stride", "dilate", "pad", "num_group")))
    operands = channels_first(x, last), channels_first(weight, last), *bias
    attributes = window_attributes(geometry, given["kernel"])
    return restore_layout(call("Conv", _channels_first(spec, last), *operands, **attributes), last)


@_exports("Pooling", "Pooling_v1")
def _pooling(spec: Spec, data: Tensor, **given: Any) -> Tensor | None:
    op_type = {"max": "MaxPool", "avg": "AveragePool"}.get(given["pool_type"])
    if op_type is None:
        return None
    rank, kernel = data.ndim - 2, given["kernel"]
    last = is_channels_last(given["layout"], rank)
    x, spec = channels_first(data, last), _channels_first(spec, last)
    if given["global_pool"]:
        return restore_layout(call(f"Global{op_type}", spec, x), last)
    strides = per_axis("stride", given["stride"], rank, 1)
    pads = per_axis("pad", given["pad"], rank, 0)
    # How far the last window may stick out. Not `ceil_mode`, which drops some such windows.
    overhangs = [
        max((count - 1) * s + k - size - 2 * p, 0)
        if isinstance(size, int)
        else {"valid": 0, "full": s - 1, "same": k - 1}[given["pooling_convention"]]
        for size, count, k, s, p in zip(x.shape[2:], spec.shape[2:], kernel, strides, pads)
    ]
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    if op_type == "AveragePool" and given["count_include_pad"] is not False:
        if any(overhangs):  # The padding counts, and the overhang does not.
            x, pads = P.pad(x, [(p, p) for p in (0, 0, *pads)]), (0,) * rank
        else:
            attributes["count_include_pad"] = 1
    highs = [p + overhang for p, overhang in zip(pads, overhangs)]
    if any(high >= size for high, size in zip(highs, kernel)):
        return None
    return restore_layout(call(op_type, spec, x, pads=[*pads, *highs], **attributes), last)


@_exports("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm")
def _batch_norm(spec: Spec, x: Tensor, gamma: Tensor, *rest: Tensor, **given: Any) -> Tensor | None:
    if given.get("axis", 1) % x.ndim != 1 or any(v.dtype != x.dtype for v in (gamma, *rest)):
        return None
    gamma = P.constant(np.ones(gamma.shape), x.dtype) if given["fix_gamma"] else gamma
    return call("BatchNormalization", spec, x, gamma, *rest, epsilon=float(given["eps"]))


@_exports("LayerNorm")
def _layer_norm(spec: Spec, x: Tensor, *vectors: Tensor, **given: Any) -> Tensor | None:
    if given["axis"] % x.ndim != x.ndim - 1:
        return None
    return call("LayerNormalization", spec, x, *vectors, axis=-1, epsilon=float(given["eps"]))


@_exports("InstanceNorm")
def _instance_norm(spec: Spec, x: Tensor, *vectors: Tensor, eps: float) -> Tensor | None:
    if x.ndim < 3:
        return None
    return call("InstanceNormalization", spec, x, *vectors, epsilon=float(eps))


@_exports("LRN")
def _local_response_norm(spec: Spec, x: Tensor, nsize: int, **given: float) -> Tensor | None:
    alpha, beta, bias = (float(given[name]) for name in ("alpha", "beta", "knorm"))
    if x.ndim != 4 or min(alpha, beta) <= 0:
        return None
    return call("LRN", spec, x, size=nsize, alpha=alpha, beta=beta, bias=bias)


@_exports("LeakyReLU")
def _rectifier(spec: Spec, x: Tensor, *gamma: Tensor, act_type: str, **given: Any) -> Tensor | None:
    if act_type in ("leaky", "elu"):
        op_type = "Elu" if act_type == "elu" else "LeakyRelu"
        return call(op_type, spec, x, alpha=float(given["slope"]))
    if act_type == "prelu" and gamma[0].ndim == 1 and x.ndim > 1:
        return call("PRelu", spec, x, gamma[0].reshape(gamma[0].size, *[1] * (x.ndim - 2)))
    return call("Selu", spec, x) if act_type == "selu" else None


@_exports("clip")
def _clip(spec: Spec, x: Tensor, a_min: float, a_max: float) -> Tensor | None:
    if not a_min <= a_max:
        return None
    return call("Clip", spec, x, P.constant(a_min, x.dtype), P.constant(a_max, x.dtype))


def _softmax_as(op_type: str) -> Callable[..., Tensor | None]:
    def rule(spec: Spec, x: Tensor, *length: Tensor, axis: int, **given: Any) -> Tensor | None:
        if length or spec.dtype != x.dtype or not x.ndim:
            return None
        scaled = x if given["temperature"] in (None, 1) else x / given["temperature"]
        return call(op_type, spec, scaled, axis=axis)

    return rule


_exports("softmax")(_softmax_as("Softmax"))
_exports("log_softmax")(_softmax_as("LogSoftmax"))


@_exports("SoftmaxOutput", "SoftmaxActivation")
def _class_probabilities(spec: Spec, x: Tensor, *label: Tensor, **given: Any) -> Tensor | None:
    if x.ndim < 2:
        return None
    if given.get("multi_output") or given.get("mode") == "channel":
        return call("Softmax", spec, x, axis=1)
    rows = x if given.get("preserve_shape") else x.reshape(x.shape[0], product(x.shape[1:]))
    return call("Softmax", rows.spec, rows, axis=-1).reshape(x.shape)


@_exports("UpSampling")
def _up_sampling(spec: Spec, x: Tensor, *others: Tensor, scale: int, **_: Any) -> Tensor | None:
    if others:
        return None
    scales = P.constant(np.array([1, 1, scale, scale]), FLOAT32)
    placing = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return call("Resize", spec, x, None, scales, mode="nearest", **placing)


@_exports("_contrib_ROIAlign")
def _roi_align(spec: Spec, x: Tensor, rois: Tensor, **given: Any) -> Tensor | None:
    if given["position_sensitive"] or rois.dtype != x.dtype or rois.ndim != 2 or not rois.size:
        return None
    images, starts = rois[:, 0], rois[:, 1:3]
    boxes = P.concatenate([starts, P.maximum(rois[:, 3:], starts)], 1)
    pooled = call(
        "RoiAlign",
        spec,
        x,
        boxes,
        P.maximum(images.astype(INT64), 0),
        coordinate_transformation_mode="half_pixel" if given["aligned"] else "output_half_pixel",
        output_height=given["pooled_size"][0],
        output_width=given["pooled_size"][1],
        sampling_ratio=max(given["sample_ratio"], 0),
        spatial_scale=float(given["spatial_scale"]),
    )
    return P.where(P.along(images.astype(INT64) >= 0, 0, 4), pooled, 0)


@_exports("RNN")
def _recurrent(
    spec: Spec, x: Tensor, parameters: Tensor, *states: Tensor, mode: str, **given: Any
) -> list[Tensor] | None:
    clips = given["lstm_state_clip_min"] is not None
    if given["projection_size"] or given["use_sequence_length"] or clips:
        return None
    op_type, attributes, order = _CELLS[mode]
    size, layers, ways = given["state_size"], given["num_layers"], 1 + given["bidirectional"]
    attributes = attributes | {"hidden_size": size}
    attributes["direction"] = "bidirectional" if ways == 2 else "forward"
    if mode == "rnn_relu":
        attributes["activations"] = ["Relu"] * ways
    pieces: dict[tuple[int, str], list[Tensor]] = {}
    start = 0
    for layer, _, name, shape in Layout(mode, size, layers, ways).pieces(x.shape[2]):
        gates = parameters[start : start + product(shape)].reshape(len(order), size, *shape[1:])
        pieces.setdefault((layer, name), []).append(P.concatenate([gates[g] for g in order], 0))
        start += product(shape)
    steps, batch, _ = x.shape
    finals = []
    for layer in range(layers):
        inner, recurrent, *biases = (
            P.stack(pieces[layer, name])
            for name in ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")
        )
        first = [state[layer * ways : (layer + 1) * ways] for state in states]
        specs = [Spec((steps, ways, batch, size), x.dtype), *[state.spec for state in first]]
        operands = x, inner, recurrent, P.concatenate(biases, 1), None, *first
        output, *last = P.results(call(op_type, specs, *operands, **attributes))
        x = output.transpose(0, 2, 1, 3).reshape(steps, batch, ways * size)
        finals.append(last)
    return [x, *[P.concatenate(each, 0) for each in zip(*finals) if given["state_outputs"]]]

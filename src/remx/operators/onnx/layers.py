"""ONNX's convolutions, poolings, normalizations, resizing and attention."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.graph import Dim, product
from remx.graph.dtypes import FLOAT64, extremes
from remx.operators.layers.normalization import batch_norm, instance_norm, local_response_norm
from remx.operators.layers.pooling import first_max
from remx.operators.layers.softmax import log_softmax_of, softmax_of
from remx.operators.onnx.table import choice, defines
from remx.primitives import Tensor

_Ints = Sequence[int]


def _geometry(
    space: Sequence[Dim],
    kernel: _Ints,
    auto_pad: str,
    pads: _Ints,
    strides: _Ints,
    dilations: _Ints,
) -> P.Geometry:
    rank = len(space)
    strides, dilations = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    if auto_pad in ("NOTSET", "VALID"):
        pads = pads or [0] * 2 * rank
        return P.Geometry(strides, dilations, tuple(zip(pads[:rank], pads[rank:], strict=True)))
    axes = zip(space, kernel, strides, dilations, strict=True)
    totals = [max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in axes]
    return P.Geometry(strides, dilations, _shared(totals, auto_pad))


def _shared(totals: Sequence[Dim], auto_pad: str) -> tuple[tuple[Dim, Dim], ...]:
    extra = choice("auto_pad", auto_pad, {"SAME_UPPER": 0, "SAME_LOWER": 1})
    return tuple(((total + extra) // 2, total - (total + extra) // 2) for total in totals)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + P.along(bias, 1, x.ndim)


@defines("Conv")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: _Ints = (),
    group: int = 1,
    kernel_shape: _Ints = (),
    pads: _Ints = (),
    strides: _Ints = (),
) -> Tensor:
    kernel = kernel_shape or weight.shape[2:]
    geometry = _geometry(x.shape[2:], kernel, auto_pad, pads, strides, dilations)
    # Padding that is uneven, or varies with the size, is made before the convolution.
    if any(not isinstance(low, int) or low != high for low, high in geometry.padding):
        x = P.pad(x, [(0, 0), (0, 0), *geometry.padding])
        geometry = geometry._replace(padding=((0, 0),) * len(kernel))
    return _biased(P.convolve(x, weight, geometry._replace(groups=group)), bias)


@defines("ConvTranspose")
def _deconvolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: _Ints = (),
    group: int = 1,
    kernel_shape: _Ints = (),
    output_padding: _Ints = (),
    output_shape: _Ints = (),
    pads: _Ints = (),
    strides: _Ints = (),
) -> Tensor:
    space, kernel = x.shape[2:], kernel_shape or weight.shape[2:]
    strides, dilations, cuts, _ = _geometry(space, kernel, "NOTSET", pads, strides, dilations)
    spans = [(n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(space, kernel, strides, dilations)]
    extras = output_padding or [0] * len(space)
    if output_shape or auto_pad.startswith("SAME"):
        sizes = output_shape[-len(space) :] or [n * s for n, s in zip(space, strides)]
        totals = [span + extra - size for span, extra, size in zip(spans, extras, sizes)]
        side = "SAME_UPPER" if auto_pad == "SAME_UPPER" else "SAME_LOWER"
        lows = [max(low, 0) for low, _ in _shared(totals, side)]
        cuts = tuple((low, total - low) for low, total in zip(lows, totals))
    whole = P.Geometry(strides, dilations, ((0, 0),) * len(space), group)
    result = P.convolve_back(x, weight, whole, (x.shape[0], weight.shape[1] * group, *spans))
    widths = [(-low, extra - high) for (low, high), extra in zip(cuts, extras)]
    return _biased(P.pad(result, [(0, 0), (0, 0), *widths]), bias)


def _pooling(
    average: bool,
    x: Tensor,
    *,
    kernel_shape: _Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: _Ints = (),
    pads: _Ints = (),
    storage_order: int = 0,
    strides: _Ints = (),
) -> Tensor:
    """`storage_order` concerns the positions of the maxima, an output that is refused."""
    space, kernel = x.shape[2:], tuple(kernel_shape)
    geometry = _geometry(space, kernel, auto_pad, pads, strides, dilations)
    overhangs = []
    for n, k, s, d, (low, high) in zip(space, kernel, *geometry[:3]):
        room = n + low + high - (k - 1) * d - 1
        last = -(-room // s) * s  # With `ceil_mode`, a window may stick out if it starts inside.
        overhangs.append((0, last - room if ceil_mode and last < n + low else 0))

    def windows(image: Tensor, margin: Any, beyond: Any) -> Tensor:
        image = P.pad(image, [(0, 0), (0, 0), *geometry.padding], margin)
        return Tensor(
            geometry.windows(kernel), (P.pad(image, [(0, 0), (0, 0), *overhangs], beyond),)
        )

    axes = range(x.ndim, x.ndim + len(kernel))
    if not average:
        return first_max(windows(x, *[extremes(x.dtype)[0]] * 2), axes)
    wide = P.widen(x)
    counted = windows(P.full((1, 1, *space), 1, wide.dtype), count_include_pad, 0)
    return (P.reduce_sum(windows(wide, 0, 0), axes) / P.reduce_sum(counted, axes)).astype(x.dtype)


defines("MaxPool")(partial(_pooling, False))
defines("AveragePool")(partial(_pooling, True))
defines("GlobalAveragePool")(lambda x: P.mean(x, range(2, x.ndim), keepdims=True))
defines("GlobalMaxPool")(lambda x: P.reduce_max(x, range(2, x.ndim), keepdims=True))


def _softmax(normalize: Any, x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    if opset >= 13:
        return normalize(x, -1 if axis is None else axis)
    return normalize(x, range(P.normalize_axis(1 if axis is None else axis, x.ndim), x.ndim))


defines("Softmax")(partial(_softmax, softmax_of))
defines("LogSoftmax")(partial(_softmax, log_softmax_of))


@defines("BatchNormalization")
def _batch_norm(
    x: Tensor,
    *vectors: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    if training_mode or not spatial:
        raise MXNetValueError("only inference with statistics for each channel is supported")
    settings = {"eps": epsilon, "momentum": momentum, "fix_gamma": False, "use_global_stats": True}
    return batch_norm(x, *vectors, **settings)[0]


@defines("InstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return instance_norm(x, scale, bias, eps=epsilon)


def _standardized(x: Tensor, axis: int, epsilon: float, centred: bool = True) -> list[Tensor]:
    """Over the axes from `axis` on, in at least float32. Also the mean and 1 / deviation."""
    wide, axes = P.widen(x), range(P.normalize_axis(axis, x.ndim), x.ndim)
    mean = P.mean(wide, axes, keepdims=True)
    spread = wide - mean if centred else wide
    scale = 1 / P.sqrt(P.mean(spread * spread, axes, keepdims=True) + epsilon)
    return [(spread * scale).astype(x.dtype), mean, scale]


@defines("LayerNormalization")
def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    standard, *statistics = _standardized(x, axis, epsilon)
    return [standard * scale if bias is None else standard * scale + bias, *statistics]


@defines("RMSNormalization")
def _rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return _standardized(x, axis, epsilon, centred=False)[0].astype(scale.dtype) * scale


@defines("GroupNormalization")
def _group_norm(
    x: Tensor, *vectors: Tensor, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    """The scale and the bias are for each group before operator set 21, then for each channel."""
    groups = x.reshape(x.shape[0], num_groups, product(x.shape[1:]) // num_groups)
    scale, bias = (vector[:, None] for vector in vectors)
    rows = _standardized(groups, 2, epsilon)[0].reshape(x.shape[0], scale.size, -1)
    return (rows * scale + bias).reshape(x.shape)


@defines("LRN")
def _local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Tensor:
    return local_response_norm(x, alpha=alpha, beta=beta, knorm=bias, nsize=size)


@defines("LpNormalization")
def _lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = P.reduce_sum(abs(x) ** p, axis, keepdims=True) ** (1 / p)
    return P.where(P.equal(norm, 0), 0, x / norm)


def _sources(size: Dim, extent: Dim, scale: Any, mode: str) -> Tensor:
    """Where each of `size` pixels lies among the `extent` given ones."""
    at = P.iota(size).astype(FLOAT64)
    shrunk = (lambda t: t * extent / size) if scale is None else (lambda t: t / scale)
    span = P.constant(size, FLOAT64)
    centred = shrunk(at + 0.5) - 0.5
    places = {
        "half_pixel": centred,
        "pytorch_half_pixel": P.where(span > 1, centred, 0),
        "align_corners": P.where(span > 1, at * (extent - 1) / (span - 1), 0),
        "asymmetric": shrunk(at),
        "tf_half_pixel_for_nn": shrunk(at + 0.5),
    }
    return choice("coordinate_transformation_mode", mode, places)


def _cubic_weight(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return P.where(distance <= 1, near, ((distance - 5) * distance + 8) * distance * a - 4 * a)


_ROUNDINGS = {
    "round_prefer_floor": lambda at: P.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: P.floor(at + 0.5),
    "floor": P.floor,
    "ceil": P.ceil,
}


@defines("Resize", known=["scales", "sizes"])
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: _Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    """`roi` and `extrapolation_value` concern only 'tf_crop_and_resize', which is refused."""
    if antialias or exclude_outside or keep_aspect_ratio_policy != "stretch":
        raise MXNetValueError("antialias, exclude_outside and a kept aspect are not supported")
    taps = choice("mode", mode, {"nearest": (), "linear": (0, 1), "cubic": (-1, 0, 1, 2)})
    result = P.widen(x) if taps else x
    for axis, given in zip(P.normalize_axes(axes, x.ndim), sizes or scales, strict=True):
        extent, scale = x.shape[axis], None if sizes else given
        if sizes:
            size = given
        else:
            size = extent * int(given) if given == int(given) else math.floor(extent * given)
        if scale in (None, 1) and size == extent:
            continue
        at = _sources(size, extent, scale, coordinate_transformation_mode)
        if not taps:
            result = P.take(result, choice("nearest_mode", nearest_mode, _ROUNDINGS)(at), axis)
            continue
        terms = []
        for pixel in (P.floor(at) + tap for tap in taps):
            gap = abs(at - pixel)
            weight = 1 - gap if mode == "linear" else _cubic_weight(gap, cubic_coeff_a)
            terms.append(
                P.take(result, pixel, axis) * P.along(weight, axis, x.ndim).astype(result.dtype)
            )
        result = sum(terms[1:], terms[0])
    return result.astype(x.dtype)


@defines("Upsample", known=["scales"])
def _upsample(x: Tensor, scales: list[float], *, mode: str = "nearest") -> Tensor:
    placing = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(x, None, scales, mode=mode, **placing)  # type: ignore[arg-type]


@defines("Attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *cache: Tensor | None,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0,
) -> Tensor:
    """`qk_matmul_output_mode` concerns an output that is refused."""
    if any(x is not None for x in cache):
        raise MXNetValueError("past keys and values are not supported")
    packed = query.ndim == 3
    if packed:
        query, key, value = (
            x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)
            for x, heads in ((query, q_num_heads), (key, kv_num_heads), (value, kv_num_heads))
        )
    if (share := query.shape[1] // key.shape[1]) > 1:
        key, value = (P.take(x, P.iota(query.shape[1]) // share, 1) for x in (key, value))
    factor = int(query.shape[3]) ** -0.5 if scale is None else scale
    scores = P.widen(query) @ P.swap_axes(P.widen(key), 2, 3) * factor
    scores = P.tanh(scores / softcap) * softcap if softcap else scores
    if mask is not None and mask.dtype == bool:
        scores = P.where(mask, scores, -math.inf)
    elif mask is not None:
        scores = scores + mask.astype(scores.dtype)
    if is_causal:
        visible = P.positions(scores.shape, 3) <= P.positions(scores.shape, 2)
        scores = P.where(visible, scores, -math.inf)
    blind = P.equal(P.reduce_max(scores, 3, keepdims=True), -math.inf)
    result = (P.where(blind, 0, softmax_of(scores, 3)) @ P.widen(value)).astype(query.dtype)
    if packed:
        result = result.transpose(0, 2, 1, 3).reshape(result.shape[0], result.shape[2], -1)
    return result


@defines("RotaryEmbedding")
def _rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = x.reshape(*x.shape[:2], num_heads, -1) if x.ndim == 3 else P.swap_axes(x, 1, 2)
    width = rotary_embedding_dim or heads.shape[3]
    if positions is not None:
        rows = P.checked_indices(positions, cos.shape[0], "a position")
        cos, sin = P.gather(cos, rows), P.gather(sin, rows)
    cos, sin = cos[:, :, None, : width // 2], sin[:, :, None, : width // 2]
    axis = 4 if interleaved else 3
    halves = (width // 2, 2) if interleaved else (2, width // 2)
    pairs = P.move_axis(heads[..., :width].reshape(*heads.shape[:3], *halves), axis, 0)
    turned = P.stack([cos * pairs[0] - sin * pairs[1], sin * pairs[0] + cos * pairs[1]], axis)
    result = P.concatenate([turned.reshape(*heads.shape[:3], width), heads[..., width:]], 3)
    return result.reshape(x.shape) if x.ndim == 3 else P.swap_axes(result, 1, 2)

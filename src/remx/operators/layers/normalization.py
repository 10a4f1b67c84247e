"""Layers that rescale their input by its own statistics."""

from collections.abc import Iterable
from functools import wraps
from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import DType, working_dtype
from remx.operators.attributes import Count, Ints
from remx.operators.registry import operator
from remx.operators.schema import Attributes, Init, Mutable
from remx.operators.solver import UNKNOWN, Shapes, Solver, like_first
from remx.operators.tensor.classic import reduced
from remx.primitives import Tensor

_SAMPLED_SHARE = 16
_MovingMean = Annotated[Tensor, Mutable, Init('["zero", {}]')]
_MovingVariance = Annotated[Tensor, Mutable, Init('["one", {}]')]


def _moments(x: Tensor, axes: Iterable[int] | None) -> tuple[Tensor, Tensor]:
    mean = P.mean(x, axes, keepdims=True)
    return mean, P.mean((x - mean) ** 2, axes, keepdims=True)


def _moments_in_one_pass(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The deviations, the mean and the variance, from sums around the mean of a sample.

    That mean is at most `sqrt(_SAMPLED_SHARE)` standard deviations off, so little cancels.
    """
    sample = x
    if axes:
        count = (x.shape[min(axes)] + _SAMPLED_SHARE - 1) // _SAMPLED_SHARE
        sample = x[(*[slice(None)] * min(axes), slice(count))]
    pivot = P.stop_gradient(P.mean(sample, axes, keepdims=True))
    shifted = x - pivot
    drift = P.mean(shifted, axes, keepdims=True)
    variance = P.mean(shifted * shifted, axes, keepdims=True) - drift * drift
    return shifted - drift, pivot + drift, P.where(variance < 0, 0, variance)


def _vectors(x: Tensor, axis: int, *vectors: Tensor) -> list[Tensor]:
    return [P.along(vector.astype(x.dtype), axis, x.ndim) for vector in vectors]


def _normalize(
    data: Tensor, axes: Iterable[int], eps: float, gamma: Tensor, beta: Tensor, axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Standardize over `axes`, then scale and shift along `axis`. Also give mean and variance."""
    x, axes = P.widen(data), P.normalize_axes(axes, data.ndim)
    gamma, beta = _vectors(x, axis, gamma, beta)
    factors_out = axis % x.ndim not in axes  # Then gamma is one number for each mean.
    if factors_out:
        deviation, mean, variance = _moments_in_one_pass(x, axes)
    else:
        mean, variance = _moments(x, axes)
        deviation = x - mean
    scale, count = 1 / P.sqrt(variance + eps), product(x.shape[each] for each in axes)
    standard = deviation * scale

    def gradient(grad: Tensor, _: Tensor) -> list[Tensor]:
        # Both sums come from one pass over the data; the chain rule alone would take two.
        inner = grad if factors_out else grad * gamma
        drift, stretch = (P.reduce_sum(term, axes, True) for term in (inner, inner * standard))
        centred = inner - drift / count - standard * (stretch / count)
        if factors_out:
            return [centred * (scale * gamma), stretch, drift]
        return [centred * scale, grad * standard, grad]

    result = deviation * (scale * gamma) + beta if factors_out else standard * gamma + beta
    return P.custom_gradient(result, [x, gamma, beta], gradient), mean, variance


def _with_statistics(*names: str) -> Any:
    def outputs(attributes: Attributes) -> tuple[str, ...]:
        return ("output", *names) if attributes["output_mean_var"] else ("output",)

    return outputs


def _per_channel(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    """Every input but the data is a vector as long as the data's `axis`."""
    like_first(solver, shapes)
    axis = P.normalize_axis(attributes.get("axis", 1), len(shapes.data))
    for vector in shapes.inputs[1:]:
        solver.equal(vector, (shapes.data[axis],), f"axis {axis} of data {shapes.data.sizes}")


def _batch_norm_dtypes(inputs: list[DType | None], outputs: list[DType | None]) -> None:
    """The vectors of a float16 layer are float32."""
    data = inputs[0] = outputs[0] = outputs[0] if inputs[0] is None else inputs[0]
    if data is not None:
        inputs[1:] = [working_dtype(data) if dtype is None else dtype for dtype in inputs[1:]]
        outputs[1:] = [working_dtype(data)] * len(outputs[1:])


def _batch_norm_operator(*names: str) -> Any:
    def register(body: Any) -> Any:
        outputs = _with_statistics("mean", "var")
        made = operator(*names, outputs=outputs, hidden=3, constraints=_per_channel)(body)
        made.dtypes(_batch_norm_dtypes)
        return made

    return register


@_batch_norm_operator("BatchNorm", "_npx_batch_norm")
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: _MovingMean,
    moving_var: _MovingVariance,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> tuple[Tensor, ...]:
    """Standardize each channel along `axis`, then scale it by `gamma` and shift it by `beta`.

    Training uses the statistics of the batch, and blends them into the moving ones, which serve
    otherwise and under `use_global_stats`. `fix_gamma` takes gamma as 1. `output_mean_var` also
    gives the mean and the inverse standard deviation.
    """
    if min_calib_range is not None or max_calib_range is not None:
        raise MXNetValueError("min_calib_range and max_calib_range apply only to quantized data")
    inputs = data, gamma, beta, moving_mean, moving_var
    y, mean, variance = _normalize_batch(*inputs, eps, momentum, fix_gamma, use_global_stats, axis)
    return (y, mean, 1 / P.sqrt(variance + eps)) if output_mean_var else (y,)


def _normalize_batch(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    use_global_stats: bool,
    axis: int,
) -> tuple[Tensor, ...]:
    """The result, and the mean and the variance that it was standardized with."""
    x, trace = P.widen(data), P.current_trace()
    axis = P.normalize_axis(axis, x.ndim)
    gamma = P.ones_like(gamma) if fix_gamma else gamma
    moving = [
        P.stop_gradient(P.latest(state)).astype(x.dtype) for state in (moving_mean, moving_var)
    ]
    if trace.training and not use_global_stats:
        others = [each for each in range(x.ndim) if each != axis]
        result, *batch = _normalize(x, others, eps, gamma, beta, axis)
        mean, variance = (statistic.reshape(gamma.shape) for statistic in batch)
        if trace.learning and x.size:
            for state, old, new in zip((moving_mean, moving_var), moving, (mean, variance)):
                P.update(state, old * momentum + new * (1 - momentum))
    else:
        mean, variance = moving
        scale = gamma.astype(x.dtype) / P.sqrt(variance + eps)
        scale, shift = _vectors(x, axis, scale, beta.astype(x.dtype) - mean * scale)
        result = x * scale + shift
    return result.astype(data.dtype), mean, variance


_batch_norm_operator("BatchNorm_v1")(batch_norm.body)


@_batch_norm_operator("_contrib_SyncBatchNorm")
def sync_batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: _MovingMean,
    moving_var: _MovingVariance,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: Count = 1,
    key: str,
) -> tuple[Tensor, ...]:
    """`BatchNorm` with statistics shared by `ndev` devices under the name `key`.

    Training is limited to one device. `output_mean_var` also gives the mean and the variance.
    """
    if ndev > 1 and P.current_trace().training and not use_global_stats:
        raise MXNetValueError(f"ndev is {ndev}, but statistics cannot be shared between devices")
    inputs = data, gamma, beta, moving_mean, moving_var
    results = _normalize_batch(*inputs, eps, momentum, fix_gamma, use_global_stats, axis=1)
    return results if output_mean_var else results[:1]


@_batch_norm_operator("_contrib_BatchNormWithReLU")
@wraps(batch_norm.body, assigned=("__annotations__",))
def batch_norm_with_relu(*inputs: Tensor, **attributes: Any) -> tuple[Tensor, ...]:
    """`BatchNorm`, then `relu`."""
    result, *statistics = batch_norm(*inputs, **attributes)
    return P.relu(result), *statistics


@operator(
    "LayerNorm",
    "_npx_layer_norm",
    outputs=_with_statistics("mean", "std"),
    hidden=3,
    constraints=_per_channel,
)
def layer_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> tuple[Tensor, ...]:
    """Standardize along `axis`, then scale by `gamma` and shift by `beta` along it.

    `output_mean_var` also gives the mean and the standard deviation.
    """
    result, mean, variance = _normalize(data, [axis], eps, gamma, beta, axis)
    results = result, mean, P.sqrt(variance + eps)
    return tuple(x.astype(data.dtype) for x in results[: 3 if output_mean_var else 1])


@operator("InstanceNorm", hidden=3, constraints=_per_channel)
def instance_norm(data: Tensor, gamma: Tensor, beta: Tensor, *, eps: float = 1e-3) -> Tensor:
    """Standardize each channel of each sample, then scale by `gamma` and shift by `beta`."""
    return _normalize(data, range(2, data.ndim), eps, gamma, beta, 1)[0].astype(data.dtype)


@operator("GroupNorm", outputs=_with_statistics("mean", "std"), hidden=3)
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    num_groups: Count = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> tuple[Tensor, ...]:
    """Standardize each group of channels of each sample; `gamma` and `beta` are per group.

    `output_mean_var` also gives the mean and the standard deviation.
    """
    batch, channels, *space = data.shape
    groups = data.reshape(batch, num_groups, channels // num_groups, *space)
    result, mean, variance = _normalize(groups, range(2, groups.ndim), eps, gamma, beta, 1)
    results = [result.reshape(data.shape)]
    if output_mean_var:
        results += [x.reshape(batch, num_groups) for x in (mean, P.sqrt(variance + eps))]
    return tuple(x.astype(data.dtype) for x in results)


@group_norm.constraints
def _(solver: Solver, shapes: Shapes, *, num_groups: int) -> None:
    like_first(solver, shapes)
    for vector in (shapes.gamma, shapes.beta):
        solver.equal(vector, (num_groups,), "(num_groups,)")
    if shapes.data[1] is not UNKNOWN and shapes.data[1] % num_groups:
        raise ShapeError(f"data {shapes.data.sizes} cannot be split into {num_groups} groups")


@operator("L2Normalization", hidden=2, constraints=like_first)
def l2_normalization(
    data: Tensor,
    *,
    eps: float = 1e-10,
    mode: Literal["instance", "channel", "spatial"] = "instance",
) -> Tensor:
    """Divide by the Euclidean norm of each sample, across the channels, or of each channel."""
    x = P.widen(data)
    axes = {"instance": range(1, x.ndim), "channel": range(1, 2), "spatial": range(2, x.ndim)}[mode]
    return (x / P.sqrt(P.reduce_sum(x * x, axes, keepdims=True) + eps)).astype(data.dtype)


@operator("LRN", hidden=2, constraints=like_first)
def local_response_norm(
    data: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, nsize: Count
) -> Tensor:
    """Divide by `(knorm + alpha * mean square of nsize neighbouring channels) ** beta`."""
    if nsize % 2 == 0:
        raise MXNetValueError(f"nsize is {nsize}; it must be odd")
    x = P.widen(data)
    widths = [(0, 0)] * x.ndim
    widths[P.normalize_axis(1, x.ndim)] = (nsize // 2, nsize // 2)
    energy = P.reduce_sum(P.windows(P.pad(x * x, widths), [1], (nsize,), [1]), -1)
    return (x * P.exp(-beta * P.log(knorm + alpha / nsize * energy))).astype(data.dtype)


@operator("moments", outputs=("output0", "output1"))
def moments(data: Tensor, *, axes: Ints | None = None, keepdims: bool = False) -> list[Tensor]:
    """The mean and the variance over `axes`, by default all."""
    results = [x.astype(data.dtype) for x in _moments(P.widen(data), axes or None)]
    if not keepdims:
        results = [P.drop_axes(x, axes or range(x.ndim)) for x in results]
    return [reduced(x) for x in results]

"""Quantiles, weighted means, covariances and counts."""

from typing import Annotated, Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import FLOAT64, INT64, is_float, working_dtype
from remx.operators.attributes import AtLeast, Count, Ints
from remx.operators.numpy.promotion import comparing, first, floating, numpy_operator, promoted
from remx.operators.registry import operator
from remx.operators.schema import If, When
from remx.operators.tensor.classic import numbered
from remx.primitives import Tensor, sorting

_ROUNDINGS = {"lower": P.floor, "higher": P.ceil, "nearest": P.rint}


@numpy_operator("_npi_percentile", gives=lambda *dtypes: floating(dtypes[0]))
def percentile(
    a: Tensor,
    q: Annotated[Tensor | None, When(lambda attributes: attributes["q_scalar"] is None)] = None,
    *,
    axis: Ints | None = None,
    interpolation: Literal["higher", "linear", "lower", "midpoint", "nearest"] = "linear",
    keepdims: bool = False,
    q_scalar: float | None = None,
    whole: float = 100,
    skip_nan: bool = False,
) -> Tensor:
    """The values below which `q` parts in `whole` of the elements lie. The axes of `q` lead."""
    axes, dtype = P.normalize_axes(axis, a.ndim), floating(a.dtype)
    others = [i for i in range(a.ndim) if i not in axes]
    kept = tuple(a.shape[i] for i in others)
    rows = a.transpose([*others, *axes]).reshape(product(kept), product(a.shape[i] for i in axes))
    if not rows.shape[1]:
        rows = P.full((rows.shape[0], 1), np.nan, dtype)
    ordered = P.widen(sorting.sort(rows, 1))
    share = P.constant(q_scalar if q is None else q, FLOAT64) / whole
    message = f"q must be between 0 and {whole:g}"
    share = P.require(share, (share >= 0) & (share <= 1), message, MXNetValueError)
    present = P.reduce_sum((~P.is_nan(ordered)).astype(FLOAT64), 1) if skip_nan else rows.shape[1]
    place = share[..., None] * (present - 1)

    def at(position: Tensor) -> Tensor:
        return P.gather(ordered, P.iota(rows.shape[0]), position)

    if interpolation in _ROUNDINGS:
        result = at(_ROUNDINGS[interpolation](place))
    else:
        low = at(P.floor(place))
        high = at(P.floor(place) + 1 if interpolation == "linear" else P.ceil(place))
        beyond = place - P.floor(place)
        weight = P.constant(beyond if interpolation == "linear" else 0.5, low.dtype)
        # From the nearer end, with the gap in the data's dtype, the rounding is NumPy's.
        gap = (high - low).astype(dtype if is_float(a.dtype) else low.dtype).astype(low.dtype)
        between = P.where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
        between = P.where(abs(gap) < np.inf, between, low * (1 - weight) + high * weight)
        result = P.where(beyond > 0, between, low)
    if not skip_nan:
        result = P.where(P.is_nan(ordered[:, -1]), np.nan, result)
    shape = [1 if i in axes else size for i, size in enumerate(a.shape)] if keepdims else kept
    return result.astype(dtype).reshape((*share.shape, *shape))


@numpy_operator(
    "_npi_average", hidden=2, outputs=lambda given: numbered(1 + given["returned"]), gives=floating
)
def average(
    a: Tensor,
    weights: Annotated[Tensor | None, If("weighted")] = None,
    *,
    axis: Ints | None = None,
    returned: bool = False,
    weighted: bool = True,
) -> list[Tensor]:
    """The weighted mean, and the sum of the weights if `returned`."""
    axes = P.normalize_axes(axis, a.ndim)
    dtype = floating(*(x.dtype for x in (a, weights) if x is not None))
    x = a.astype(working_dtype(a.dtype if weights is None else dtype))
    if weights is None:
        total = P.constant(product(a.shape[i] for i in axes), x.dtype)
    else:
        if weights.shape != a.shape:
            if axis is None or len(axes) != 1 or weights.shape != (a.shape[axes[0]],):
                raise ShapeError(
                    f"weights of shape {weights.shape} suit neither {a.shape} nor axis"
                )
            weights = P.along(weights, axes[0], a.ndim)
        x, total = x * weights.astype(x.dtype), P.reduce_sum(weights.astype(x.dtype), axes)
    mean = (P.reduce_sum(x, axes) / total).astype(dtype)
    return [mean, P.broadcast_to(total.astype(dtype), mean.shape)][: 1 + returned]


@numpy_operator("_npi_cov", gives=lambda *dtypes: floating(dtypes[0]))
def cov(
    m: Tensor,
    fweights: Annotated[Tensor | None, If("has_fweights")] = None,
    aweights: Annotated[Tensor | None, If("has_aweights")] = None,
    *,
    ddof: int = 1,
    has_fweights: bool = False,
    has_aweights: bool = False,
    normalize: bool = False,
) -> Tensor:
    """The covariances of the rows of `m`, or their correlations if `normalize`.

    `fweights` repeats the columns, and `aweights` says how much each matters.
    """
    x = m.astype(working_dtype(floating(m.dtype)))
    weights = P.full(x.shape[1:], 1, x.dtype)
    for given in (fweights, aweights):
        if given is not None:
            if given.shape != weights.shape:
                raise ShapeError(f"weights have shape {given.shape}, expected {weights.shape}")
            given = P.require(given, given >= 0, "weights must not be negative", MXNetValueError)
            weights *= given.astype(x.dtype)
    total = P.reduce_sum(weights)
    x -= P.reduce_sum(x * weights, 1, keepdims=True) / total
    spent = 1 if aweights is None else P.reduce_sum(weights * aweights.astype(x.dtype)) / total
    result = (x * weights) @ x.transpose()
    if normalize:
        spread = P.sqrt(P.reduce_sum(x * x * weights, 1))
        result = result / spread / spread[:, None]
        result = P.where(abs(result) > 1, P.sign(result), result)
    else:
        result /= P.maximum(total - ddof * spent, 0)
    return (result[0, 0] if x.shape[0] == 1 else result).astype(floating(m.dtype))


@numpy_operator("_npi_variables", gives=first)
def variables(m: Tensor, *, rowvar: bool = True) -> Tensor:
    """A matrix with a row for each variable, from one that has them as columns unless `rowvar`."""
    if m.ndim > 2:
        raise ShapeError(f"data of shape {m.shape} has more than two axes")
    rows = m if m.ndim == 2 else m.reshape(1, m.size)
    return rows if rowvar or m.ndim < 2 else rows.transpose()


def _tally(bins: Tensor, inside: Any, weights: Tensor | None, count: Any) -> Tensor:
    """Weights are summed in float64 or int64, and given back in their own dtype."""
    if weights is not None and weights.shape != bins.shape:
        raise ShapeError(f"weights have shape {weights.shape}, expected {bins.shape}")
    wide = FLOAT64 if weights is not None and is_float(weights.dtype) else INT64
    values = P.constant(1 if weights is None else weights, wide)
    values = values if inside is None else P.where(inside, values, 0)
    sums = P.scatter(P.full((count,), 0, wide), [bins], values, accumulate=True)
    return sums.astype(_tally_dtype(None if weights is None else weights.dtype))


def _tally_dtype(of_weights: Any) -> Any:
    return INT64 if of_weights is None or of_weights.kind == "b" else of_weights


@numpy_operator("_npi_bincount", gives=lambda data, weights=None: _tally_dtype(weights))
def bincount(
    data: Tensor,
    weights: Annotated[Tensor | None, If("has_weights")] = None,
    *,
    minlength: Annotated[int, AtLeast(0)] = 0,
    has_weights: bool = False,
    _count: int = 0,
) -> Tensor:
    """How often each integer from 0 up occurs, or the sum of its weights."""
    return _tally(data, None, weights, max(_count, minlength))


@bincount.measure
def _(data: np.ndarray, *weights: np.ndarray) -> dict[str, int]:
    if data.size and is_float(data.dtype):
        raise MXNetTypeError(f"data has dtype {data.dtype}; it must hold integers")
    if data.ndim != 1 or (data.size and data.min() < 0):
        raise MXNetValueError("data must be a vector with no negative element")
    return {"_count": int(data.max()) + 1 if data.size else 0}


@numpy_operator("_npi_histogram_bin_edges", gives=floating)
def bin_edges(a: Tensor, *, bins: Count, range: tuple[float, ...] | None = None) -> Tensor:
    """The edges of `bins` equal parts of `range`, which by default is that of the elements."""
    if range is not None and len(range) != 2:
        raise MXNetValueError(f"range is {range}; it must be the lowest and the highest value")
    ends = range or ((P.reduce_min(a), P.reduce_max(a)) if a.size else (0, 1))
    low, high = (P.constant(end, FLOAT64) for end in ends)
    holds = (low <= high) & (high - low < np.inf)
    low = P.require(low, holds, "the range must be finite and must not fall", MXNetValueError)
    margin = 0.5 * P.equal(low, high).astype(FLOAT64)
    low, high, steps = low - margin, high + margin, P.iota(bins + 1)
    edges = P.where(steps < bins, low + steps.astype(FLOAT64) * ((high - low) / bins), high)
    return edges.astype(floating(a.dtype))


def _bin_of(x: Tensor, edges: Tensor, even: bool) -> tuple[Tensor, Tensor]:
    """Each element's bin, and whether it has one. Only the last bin holds its right edge."""
    if edges.ndim != 1 or edges.size < 2:
        raise ShapeError(f"bin edges have shape {edges.shape}; a vector of two or more is needed")
    if even and not is_float(x.dtype):  # The outer edges were rounded from these very integers.
        x = x.astype(edges.dtype)
    x, edges = promoted([P.stop_gradient(x), P.stop_gradient(edges)], comparing)
    edges = P.require(edges, edges[:-1] <= edges[1:], "bin edges must not fall", MXNetValueError)
    if even and x.dtype.itemsize >= 4:  # Arithmetic is off by one bin at most.
        low, high = edges[0].astype(FLOAT64), edges[-1].astype(FLOAT64)
        found = ((x.astype(FLOAT64) - low) * ((edges.size - 1) / (high - low))).astype(INT64)
        found -= (x < P.gather(edges, found)).astype(INT64)
        found += (x >= P.gather(edges, found + 1)).astype(INT64)
    else:
        found = sorting.search_sorted(edges, x, right=True) - 1
    return P.minimum(P.maximum(found, 0), edges.size - 2), (x >= edges[0]) & (x <= edges[-1])


@operator("_npi_histogramdd", counted_by="num_args")
def histogramdd(
    *data: Tensor,
    num_args: Annotated[int, AtLeast(2)],
    density: bool = False,
    even: tuple[bool, ...] = (),
) -> Tensor:
    """Count points in a grid. The inputs are coordinates and edges for each axis, then weights.

    `even` says which axes have the equal bins of `_npi_histogram_bin_edges`.
    """
    weights = data[-1].reshape(data[-1].size) if len(data) % 2 else None
    cell, inside, volume = P.constant(0, INT64), P.constant(True, bool), P.constant(1, FLOAT64)
    for axis, (x, edges) in enumerate(zip(data[::2], data[1::2])):
        if x.shape != data[0].shape:
            raise ShapeError(f"coordinates have the shapes {data[0].shape} and {x.shape}")
        found, within = _bin_of(x.reshape(x.size), edges, axis < len(even) and even[axis])
        cell, inside = cell * (edges.size - 1) + found, inside & within
        volume = volume[..., None] * (edges[1:].astype(FLOAT64) - edges[:-1].astype(FLOAT64))
    counts = _tally(cell, inside, weights, volume.size).reshape(volume.shape)
    if not density:
        return counts
    shares = counts.astype(FLOAT64) / P.reduce_sum(counts.astype(FLOAT64))
    return (shares / volume).astype(floating(*(x.dtype for x in data)))


@histogramdd.dtypes
def _(inputs: list[Any], outputs: list[Any], *, density: bool) -> None:
    if all(dtype is not None for dtype in inputs):
        of_weights = inputs[-1] if len(inputs) % 2 else None
        outputs[0] = floating(*inputs) if density else _tally_dtype(of_weights)

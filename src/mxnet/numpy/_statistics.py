"""Quantiles, weighted means, covariances and histograms."""

from typing import Any

import numpy as onp

from mxnet.numpy._arguments import exact, operands
from mxnet.numpy._dispatch import (
    Function,
    call,
    deliver,
    is_number,
    is_symbol,
    is_tensor,
    labelled,
    operand,
)
from mxnet.numpy._shapes import concatenate
from remx.errors import MXNetTypeError, MXNetValueError

__all__ = [
    "average", "bincount", "corrcoef", "cov", "histogram", "histogram2d", "histogram_bin_edges",
    "histogramdd", "median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile",
]  # fmt: skip


def _present(*values: Any) -> list[Any]:
    return [value for value in values if value is not None]


def _ranking(name: str, whole: int) -> Function:
    fixed: dict[str, Any] = {"skip_nan": True} if name.startswith("nan") else {}
    if whole != 100:
        fixed["whole"] = whole

    def function(
        a: Any, q: Any, axis: Any = None, out: Any = None, overwrite_input: Any = None,
        interpolation: str = "linear", keepdims: bool = False, *, method: str | None = None,
    ) -> Any:  # fmt: skip
        how = {"axis": axis, "interpolation": method or interpolation, "keepdims": keepdims}
        if is_number(q):
            return call("_npi_percentile", a, q_scalar=q, **how, **fixed, out=out)
        return call("_npi_percentile", a, exact(q), **how, **fixed, out=out)

    doc = f"The values below which `q` parts in {whole} of the elements lie. The axes of `q` lead."
    return labelled(function, name, doc + " NaN is left out." * name.startswith("nan"))


percentile, nanpercentile = _ranking("percentile", 100), _ranking("nanpercentile", 100)
quantile, nanquantile = _ranking("quantile", 1), _ranking("nanquantile", 1)


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = None, keepdims: bool = False
) -> Any:
    """The middle value along `axis`, or the mean of the two in the middle."""
    return percentile(a, 50, axis, out, keepdims=keepdims)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = None, keepdims: bool = False
) -> Any:
    """The median of the elements that are not NaN."""
    return nanpercentile(a, 50, axis, out, keepdims=keepdims)


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, out: Any = None
) -> Any:
    """The weighted mean, and the sum of the weights if `returned`."""
    arrays, weighted = operands(*_present(a, weights)), weights is not None
    results = call("_npi_average", *arrays, axis=axis, returned=returned, weighted=weighted)
    return (deliver(results[0], out), results[1]) if returned else deliver(results, out)


def _variables(m: Any, y: Any, rowvar: bool) -> Any:
    return concatenate(
        [call("_npi_variables", x, rowvar=rowvar) for x in operands(*_present(m, y))]
    )


def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None,
    fweights: Any = None, aweights: Any = None,
) -> Any:  # fmt: skip
    """The covariances of the rows of `m` and `y`, or of their columns unless `rowvar`.

    `fweights` repeats the observations, and `aweights` says how much each matters.
    """
    return call(
        "_npi_cov",
        _variables(m, y, rowvar),
        *map(exact, _present(fweights, aweights)),
        ddof=int(not bias) if ddof is None else ddof,
        has_fweights=fweights is not None,
        has_aweights=aweights is not None,
    )


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    """Pearson's correlations of the rows of `x` and `y`, or of their columns unless `rowvar`."""
    return call("_npi_cov", _variables(x, y, rowvar), normalize=True)


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """How often each integer from 0 up occurs, or the sum of its weights."""
    weighted = weights is not None
    return call("_npi_bincount", *_present(x, weights), minlength=minlength, has_weights=weighted)


def _is_count(bins: Any) -> bool:
    return is_number(bins) or isinstance(bins, str)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    """The edges that `histogram` uses. `bins` is a count, the edges, or one of NumPy's rules."""
    if not _is_count(bins):
        return exact(bins)
    if range is not None:
        range = tuple(map(float, range))
    if isinstance(bins, str):
        if is_symbol(a) or weights is not None:
            raise MXNetTypeError(f"bins={bins!r} takes neither a symbol nor weights")
        bins = len(onp.histogram_bin_edges(operand(a).asnumpy(), bins, range)) - 1
    return call("_npi_histogram_bin_edges", a, bins=bins, range=range)


def _grid(
    columns: list[Any], bins: Any, ranges: Any, weights: Any, density: Any
) -> tuple[Any, list[Any]]:
    ranges = [None] * len(columns) if ranges is None else ranges
    if not len(columns) == len(bins) == len(ranges):
        raise MXNetValueError(f"bins and range must have an entry for each of {len(columns)} axes")
    edges = [histogram_bin_edges(*each, weights) for each in zip(columns, bins, ranges)]
    inputs = [x for pair in zip(columns, edges) for x in pair] + _present(weights)
    even = tuple(map(_is_count, bins))
    return call("_npi_histogramdd", *inputs, density=bool(density), even=even), edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, normed: Any = None, weights: Any = None,
    density: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    """The counts, or densities, of the elements in each bin, and the edges of the bins."""
    counts, (edges,) = _grid([operand(a)], [bins], [range], weights, density or normed)
    return counts, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, normed: Any = None, weights: Any = None,
    density: Any = None,
) -> tuple[Any, list[Any]]:  # fmt: skip
    """`histogram` of points: the rows of a matrix, or a list with a vector for each axis."""
    if is_tensor(sample) or isinstance(sample, onp.ndarray):
        points = operand(sample)
        sample = (
            [points] if points.ndim == 1 else [points[:, i] for i in onp.arange(points.shape[1])]
        )
    columns = [operand(x) for x in sample]
    if is_number(bins):
        bins = [bins] * len(columns)
    bins = [int(each) if is_tensor(each) and not each.ndim else each for each in bins]
    counts, edges = _grid(columns, bins, range, weights, density or normed)
    return (counts if density or normed else counts.astype("float64")), edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, normed: Any = None, weights: Any = None,
    density: Any = None,
) -> tuple[Any, ...]:  # fmt: skip
    """`histogram` of points in a plane: the counts, and the edges along `x` and along `y`."""
    each = [bins, bins] if is_number(bins) or is_symbol(bins) or len(bins) != 2 else bins
    counts, edges = histogramdd([x, y], each, range, normed, weights, density)
    return counts, *edges

"""Choosing where to clip, so that quantizing loses the least information."""

from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Primitive, Spec
from remx.graph.dtypes import FLOAT32
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.primitives import Tensor

_FLOOR = 1e-4  # The count of a level that holds only clipped values.
_CANDIDATES_AT_ONCE = 256


def _running(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])


def _information(counts: np.ndarray) -> np.ndarray:
    positive = np.where(counts > 0, counts, 1)
    return counts * np.log(positive)


def best_threshold(counts: np.ndarray, edges: np.ndarray, levels: int) -> tuple[float, float]:
    """Where to clip a histogram that is centred on zero, and the Kullback-Leibler divergence.

    Each candidate keeps the middle bins, with the rest added to the outermost of them. That is
    compared with those bins merged into `levels`, each spread over its bins that are not empty.
    Running sums make a candidate cost as much as its levels, however many bins it keeps.
    """
    counts, bins = np.asarray(counts, np.float64), len(counts)
    mass, filled, information = map(_running, (counts, counts > 0, _information(counts)))
    if mass[-1] == 0 or bins <= levels:
        return float(edges[-1]), 0.0

    def divergences(first: np.ndarray) -> np.ndarray:
        end = bins - first
        cuts = first[:, None] + (end - first)[:, None] * np.arange(levels + 1) // levels
        merged, spread = np.diff(mass[cuts]), np.diff(filled[cuts])
        clipped, own = merged.copy(), information[end] - information[first]
        for level, at, outside in ((0, first, mass[first]), (-1, end - 1, mass[-1] - mass[end])):
            clipped[:, level] += outside
            spread[:, level] += (counts[at] == 0) & (outside > 0)
            own += _information(counts[at] + outside) - _information(counts[at])
        each = np.maximum(merged, _FLOOR) / np.maximum(spread, 1)
        cross = (clipped * np.log(each)).sum(1)
        # Clipped values stay in the total, or a single kept value would pass for a perfect fit.
        return (own - cross) / mass[-1]

    candidates = np.arange((bins - levels) // 2 + 1)
    batches = np.array_split(candidates, -(-len(candidates) // _CANDIDATES_AT_ONCE))
    found = np.concatenate([divergences(batch) for batch in batches])
    best = int(found.argmin())
    return float(edges[bins - best]), max(float(found[best]), 0.0)


@P.primitive
class _Threshold(Primitive):
    levels: int

    def infer(self, counts: Spec, edges: Spec) -> Spec:
        return Spec((2,), FLOAT32)

    def evaluate(self, counts: Any, edges: Any) -> Any:
        if not np.all(np.isfinite(counts) & (counts >= 0)):
            raise MXNetValueError("calibrate_entropy: hist must hold counts")
        return np.array(best_threshold(counts, edges, self.levels), FLOAT32)

    def gradient(self, *_: Any) -> list[None]:
        return [None, None]


@operator("_contrib_calibrate_entropy", outputs=("threshold", "divergence"))
def calibrate_entropy(
    hist: Tensor, hist_edges: Tensor, *, num_quantized_bins: Count = 255
) -> tuple[Tensor, Tensor]:
    """The threshold at which clipping a histogram centred on zero loses least, and that loss."""
    if hist.ndim != 1 or hist_edges.shape != (hist.shape[0] + 1,):
        raise ShapeError(
            f"hist has shape {hist.shape}, which hist_edges {hist_edges.shape} do not bound"
        )
    found = Tensor(_Threshold(num_quantized_bins), (hist, hist_edges))
    return found[:1], found[1:]

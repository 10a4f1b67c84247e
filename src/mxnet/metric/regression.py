"""Metrics of real-valued predictions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxnet.metric.base import (
    EvalMetric,
    Names,
    PooledMetric,
    alias,
    as_list,
    check_label_shapes,
    pairs,
    precise,
    register,
    values,
)


class _ErrorMetric(EvalMetric):
    """The mean over batches of a measure of each one's errors. A vector counts as a column."""

    def _measure(self, errors: np.ndarray) -> Any:
        """`errors` is a vector, which may be overwritten."""
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for pair in pairs(labels, preds):
            label, pred = (precise(x[:, None] if x.ndim == 1 else x) for x in pair)
            if (errors := np.ravel(label - pred)).size:
                self._add(self._measure(errors), 1)


@register
class MAE(_ErrorMetric):
    """The mean absolute error."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _measure(self, errors: np.ndarray) -> Any:
        return np.abs(errors, out=errors).mean()


@register
class MSE(_ErrorMetric):
    """The mean squared error."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _measure(self, errors: np.ndarray) -> Any:
        return np.square(errors, out=errors).mean()


@register
class RMSE(MSE):
    """The root of each batch's mean squared error, averaged over the batches."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, errors: np.ndarray) -> Any:
        return math.sqrt(super()._measure(errors))


@dataclass(frozen=True)
class _Moments:
    """Of pairs of numbers: their count, the two means, and the 2x2 sums of centered products."""

    count: int
    means: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> _Moments:
        rows = np.stack([x.ravel(), y.ravel()], dtype=np.float64)
        means = rows.mean(axis=1)
        rows -= means[:, None]
        return cls(x.size, means, np.array([[a @ b for a in rows] for b in rows]))

    def __add__(self, other: _Moments) -> _Moments:
        count, shift = self.count + other.count, other.means - self.means
        between = np.outer(shift, shift) * (self.count * other.count / count)
        means = self.means + shift * (other.count / count)
        return _Moments(count, means, self.products + other.products + between)

    @property
    def score(self) -> float:
        (xx, xy), (_, yy) = self.products.tolist()
        return xy / math.sqrt(xx) / math.sqrt(yy) if xx and yy else math.nan


@register
@alias("pearsonr")
class PearsonCorrelation(PooledMetric):
    """Pearson's correlation between labels and predictions of the same shape.

    `average='macro'` averages the batches' correlations; 'micro' takes all batches as one.
    """

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            check_label_shapes(label, pred, shape=True)
            if label.size:
                self._take(_Moments.of(label, pred))


@register
class Loss(EvalMetric):
    """The mean of the outputs themselves, which are losses. It needs no labels."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for losses in map(values, as_list(preds)):
            self._add(precise(losses).sum(), losses.size)


@register
class Torch(Loss):
    """`Loss`, named for a Torch criterion."""

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss`, named for a Caffe loss layer."""

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

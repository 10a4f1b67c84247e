"""Metrics of the probability that a model gives to the right class."""

import math
import warnings
from typing import Any

import numpy as np

from mxnet.metric.base import EvalMetric, Names, alias, pairs, precise, ratio, register
from mxnet.metric.classification import class_labels

_LEAST_PROBABILITY = 1e-10


def _picked(
    label: np.ndarray, pred: np.ndarray, axis: int, ignored: Any = None, clip: bool = False
) -> np.ndarray:
    """The probability of each label that is not `ignored`. Classes lie along `axis`."""
    rows = np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])
    wanted = class_labels(label, len(rows))
    samples = np.arange(len(rows)) if ignored is None else np.flatnonzero(wanted != ignored)
    wanted = wanted[samples]
    if wanted.size and not 0 <= wanted.min() <= wanted.max() < rows.shape[1]:
        found = f"{wanted.min()} to {wanted.max()}"
        problem = f"labels range from {found}, but there are {rows.shape[1]} classes"
        if not clip:
            raise ValueError(problem)
        warnings.warn(f"{problem}; the nearest class is used", stacklevel=3)
        wanted = wanted.clip(0, rows.shape[1] - 1)
    return precise(rows[samples, wanted])


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean of `-log(p + eps)`, where `p` is the probability given to the label."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, eps=eps)
        self.eps = eps

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            chances = _picked(label, pred, 1)
            self._add(-np.log(chances + self.eps).sum(), chances.size)


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(EvalMetric):
    """The exponential of the cross-entropy, over all labels but `ignore_label`, which may be None.

    Predictions are probabilities along `axis`.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        own = {"ignore_label": ignore_label} | ({} if axis == -1 else {"axis": axis})
        super().__init__(name, output_names, label_names, has_global_stats=True, **own)
        self.ignore_label, self.axis = ignore_label, axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            chances = _picked(label, pred, self.axis, self.ignore_label, clip=True)
            self._add(-np.log(np.maximum(chances, _LEAST_PROBABILITY)).sum(), chances.size)

    def _result(self, total: Any, count: int) -> float:
        return math.exp(ratio(total, count))

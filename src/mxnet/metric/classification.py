"""Metrics that compare predicted classes with labels."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from mxnet.metric.base import EvalMetric, Names, PooledMetric, alias, pairs, register

_MOST_CLASSES = 1 << 24


def class_labels(label: np.ndarray, count: int) -> np.ndarray:
    """`label` as a vector of integers, one for each of `count` predictions."""
    if label.size != count:
        raise ValueError(f"labels of shape {label.shape} do not match {count} predictions")
    return label.ravel().astype(np.int64)


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The fraction of labels that are predicted.

    Predictions are classes if they have the labels' shape, and otherwise scores along `axis`.
    """

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, axis=axis)
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            classes = pred.astype(np.int64) if pred.shape == label.shape else pred.argmax(self.axis)
            hits = classes.ravel() == class_labels(label, classes.size)
            self._add(np.count_nonzero(hits), hits.size)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The fraction of labels among the `top_k` highest scores. Ties go to the earlier class."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ValueError(f"top_k is {top_k}; it must be at least 1")
        super().__init__(name, output_names, label_names, has_global_stats=True, top_k=top_k)
        self.top_k, self._stem, self.name = top_k, self.name, f"{self.name}_{top_k}"

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"name": self._stem}

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            if pred.ndim != 2:
                raise ValueError(f"predictions must be (samples, classes), not {pred.shape}")
            wanted, classes = class_labels(label, len(pred))[:, None], pred.shape[1]
            own = np.take_along_axis(pred, wanted.clip(0, classes - 1), 1)
            ahead = (pred > own) | ((pred == own) & (np.arange(classes) < wanted))
            hits = np.count_nonzero(ahead, axis=1, keepdims=True) < self.top_k
            hits &= (wanted >= 0) & (wanted < classes) & ~np.isnan(own)
            self._add(np.count_nonzero(hits), hits.size)


@dataclass(frozen=True)
class _Tally:
    """For each class, a column: how often it was the label, the prediction, and both."""

    table: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, classes: np.ndarray, limit: int) -> Any:
        classes = classes.ravel().astype(np.int64)
        wanted = class_labels(label, classes.size)
        both = np.concatenate([wanted, classes, [1]])
        if both.min() < 0 or both.max() >= limit:
            raise ValueError(f"this metric needs classes from 0 to {limit - 1}")
        rows = wanted, classes, wanted[wanted == classes]
        return cls(np.stack([np.bincount(row, minlength=both.max() + 1) for row in rows]))

    def __add__(self, other: _Tally) -> Any:
        narrow, wide = sorted((self.table, other.table), key=np.size)
        table = wide.copy()
        table[:, : narrow.shape[1]] += narrow
        return type(self)(table)

    @property
    def count(self) -> int:
        return int(self.table[0].sum())


class _F1Tally(_Tally):
    @property
    def score(self) -> float:
        labelled, predicted, hits = self.table[:, 1].tolist()
        return 2 * hits / (labelled + predicted) if hits else 0.0


class _MatthewsTally(_Tally):
    undefined = 0.0  # The score when all labels, or all predictions, are the same.

    @property
    def score(self) -> float:
        (labelled, predicted, hits), count = self.table.astype(np.float64), self.count
        spread = (labelled @ (count - labelled)) * (predicted @ (count - predicted))
        covariance = count * hits.sum() - labelled @ predicted
        return float(covariance / math.sqrt(spread)) if spread else self.undefined


class _PearsonTally(_MatthewsTally):
    undefined = math.nan


class _BinaryMetric(PooledMetric):
    _tally: type[_Tally]

    def update(self, labels: Any, preds: Any) -> None:
        tallies = []
        for label, pred in pairs(labels, preds):
            if pred.ndim < 2 or pred.shape[1] != 2:
                raise ValueError(f"{self.name} needs scores for two classes, not {pred.shape}")
            if label.size and label.min() < 0 and np.isin(label, (-1, 1)).all():
                label = label == 1
            tallies.append(self._tally.of(label, pred[:, 1] > pred[:, 0], 2))
        if tallies:
            self._take(reduce(add, tallies))


@register
class F1(_BinaryMetric):
    """The harmonic mean of precision and recall for class 1 of two.

    `average='macro'` averages the batches' scores; 'micro' scores all batches as one.
    """

    _tally = _F1Tally

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)


@register
class MCC(_BinaryMetric):
    """Matthews's correlation between labels and predictions of two classes. See `F1`."""

    _tally = _MatthewsTally

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)


@register
class PCC(PooledMetric):
    """Matthews's correlation for any number of classes, over all batches as one."""

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._has_global_stats, self._kwargs = has_global_stats, {}

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            classes = pred if pred.shape == label.shape else pred.argmax(1)
            self._take(_PearsonTally.of(label, classes, _MOST_CLASSES))

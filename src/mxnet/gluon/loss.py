"""Losses. Each gives one value for each sample along `batch_axis`, unless it says otherwise.

`weight` scales the whole loss. `sample_weight` scales its elements, and is broadcast against them.
"""

import math
from numbers import Real
from typing import Any

from mxnet.gluon.block import HybridBlock

__all__ = [
    "CTCLoss", "CosineEmbeddingLoss", "HingeLoss", "HuberLoss", "KLDivLoss", "L1Loss", "L2Loss",
    "LogisticLoss", "Loss", "PoissonNLLLoss", "SDMLLoss", "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss", "SoftmaxCELoss", "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss", "TripletLoss",
]  # fmt: skip

_TINY = 1e-12  # Keeps logarithms and quotients finite.


def _apply_weighting(F: Any, loss: Any, weight: Any = None, sample_weight: Any = None) -> Any:
    """Scale `loss` by a number and by a tensor, either of which may be None."""
    if weight is not None and not isinstance(weight, Real):
        raise AssertionError(f"weight must be a number, not {type(weight).__name__}")
    weighted = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    """`x` in the shape of `y`."""
    return x if hasattr(x, "shape") and x.shape == y.shape else F.reshape_like(x, y)


def _softplus(F: Any, x: Any) -> Any:
    return F.Activation(x, act_type="softrelu")


def _check_choice(argument: str, value: str, *choices: str, error: type[Exception]) -> None:
    if value not in choices:
        raise error(f"{argument} must be one of {choices}, not {value!r}")


class Loss(HybridBlock):
    """The base of losses."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def _sample_means(self, F: Any, elements: Any, sample_weight: Any) -> Any:
        weighted = _apply_weighting(F, elements, self._weight, sample_weight)
        return F.mean(weighted, axis=self._batch_axis, exclude=True)


class _ElementwiseLoss(Loss):
    """Compares each prediction with one label, and takes the mean over each sample."""

    def _elements(self, F: Any, pred: Any, label: Any) -> Any:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        elements = self._elements(F, pred, _reshape_like(F, label, pred))
        return self._sample_means(F, elements, sample_weight)


class L2Loss(Loss):
    """Half the squared error."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        squares = F.square(pred - _reshape_like(F, label, pred))
        half = 0.5 if self._weight is None else 0.5 * self._weight
        weighted = _apply_weighting(F, squares, half, sample_weight)
        return F.mean(weighted, axis=self._batch_axis, exclude=True)


class L1Loss(_ElementwiseLoss):
    """The absolute error."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _elements(self, F: Any, pred: Any, label: Any) -> Any:
        return F.abs(pred - label)


class HuberLoss(_ElementwiseLoss):
    """`error ** 2 / (2 * rho)` for errors up to `rho`, and `|error| - rho / 2` beyond."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def _elements(self, F: Any, pred: Any, label: Any) -> Any:
        error, rho = F.abs(pred - label), self._rho
        return F.where(error > rho, error - rho / 2, F.square(error) / (2 * rho))


class HingeLoss(_ElementwiseLoss):
    """`max(0, margin - pred * label)`, for labels of -1 and 1."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _elements(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * label)


class SquaredHingeLoss(HingeLoss):
    """The square of the hinge loss."""

    def _elements(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(super()._elements(F, pred, label))


class LogisticLoss(_ElementwiseLoss):
    """`log(1 + exp(-pred * label))`. Labels are 'signed' (-1 and 1) or 'binary' (0 and 1)."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        _check_choice("label_format", label_format, "signed", "binary", error=ValueError)
        self._label_format = label_format

    def _elements(self, F: Any, pred: Any, label: Any) -> Any:
        positive = (label + 1) / 2 if self._label_format == "signed" else label
        return positive * _softplus(F, -pred) + (1 - positive) * _softplus(F, pred)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy of yes-or-no labels, from logits, or from probabilities `from_sigmoid`.

    `pos_weight` scales the term of the positive labels, and is broadcast against them.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None
    ) -> Any:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_yes, if_no = -F.log(pred + _TINY), -F.log(1 - pred + _TINY)
        else:
            if_yes, if_no = _softplus(F, -pred), _softplus(F, pred)
        positives = _apply_weighting(F, label * if_yes, None, pos_weight)
        return self._sample_means(F, positives + (1 - label) * if_no, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of a softmax along `axis`.

    Labels are class numbers if `sparse_label`, and else distributions. `from_logits` says that
    `pred` holds log-probabilities already.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(log_p, label, axis=self._axis, keepdims=True)
        else:
            terms = log_p * _reshape_like(F, label, log_p)
            likelihood = F.sum(terms, axis=self._axis, keepdims=True)
        return self._sample_means(F, -likelihood, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss


def _divergence_terms(F: Any, log_p: Any, label: Any) -> Any:
    return label * (F.log(label + _TINY) - log_p)


class KLDivLoss(Loss):
    """The sum of `label * (log(label) - pred)` over each sample.

    `pred` holds log-probabilities if `from_logits`, and else scores for a softmax along `axis`.
    """

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(F, _divergence_terms(F, log_p, label), self._weight, sample_weight)
        return F.sum(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification, from scores whose last class is the blank.

    `layout` is 'NTC' or 'TNC', and `label_layout` 'NT' or 'TN'. Without `label_lengths`, short
    labels are padded with -1.
    """

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        _check_choice("layout", layout, "NTC", "TNC", error=AssertionError)
        _check_choice("label_layout", label_layout, "NT", "TN", error=AssertionError)
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        losses = F.CTCLoss(
            data=pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1),
            label=label if self._label_layout == "NT" else F.transpose(label),
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, losses, self._weight, sample_weight)


class TripletLoss(Loss):
    """`max(0, margin + |pred - positive|^2 - |pred - negative|^2)`."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None
    ) -> Any:
        near, far = (F.square(pred - _reshape_like(F, x, pred)) for x in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True) + self._margin
        return _apply_weighting(F, F.relu(excess), self._weight, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, as one mean over the whole batch.

    `pred` is the logarithm of the rate if `from_logits`, and else the rate. `compute_full` adds
    Stirling's approximation of `log(target!)`.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-08
    ) -> Any:
        count = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        elements = rate - count * log_rate
        if self._compute_full:
            n = F.maximum(count, 1)
            stirling = (n + 0.5) * F.log(n) - n + 0.5 * math.log(2 * math.pi)
            elements = elements + stirling * (count > 1)
        return F.mean(_apply_weighting(F, elements, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
    """`1 - cos` for pairs labelled 1 and `max(0, cos - margin)` for the others, as a column."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None
    ) -> Any:
        cosine = self._cosine_similarity(F, _reshape_like(F, input1, input2), input2)
        alike = F.broadcast_like(F.reshape(label, shape=(-1, 1)) == 1, cosine)
        losses = F.where(alike, 1 - cosine, F.relu(cosine - self._margin))
        return _apply_weighting(F, losses, self._weight, sample_weight)

    def _cosine_similarity(self, F: Any, x: Any, y: Any, axis: int = -1) -> Any:
        lengths = F.maximum(F.norm(x, axis=axis) * F.norm(y, axis=axis), _TINY)
        return F.reshape(F.sum(x * y, axis=axis) / lengths, shape=(-1, 1))


class SDMLLoss(Loss):
    """Smoothed deep metric learning (Bonadiman et al., 2019), for two batches of paired vectors.

    A softmax over the negated squared distances from `x1[i]` to all of `x2` should pick `x2[i]`,
    leaving `smoothing_parameter` spread over the others. The loss is the divergence from that.
    """

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float | None = 1.0,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        if self._batch_axis != 0:
            x1, x2 = F.transpose(x1), F.transpose(x2)
        gaps = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        log_p = F.log_softmax(-F.sum(F.square(gaps), axis=2), axis=1)
        paired = F.diag(F.ones_like(F.sum(x1, axis=1)))
        others = F.broadcast_div(1 - paired, F.sum(1 - paired, axis=1, keepdims=True))
        wanted = (1 - self.smoothing_parameter) * paired + self.smoothing_parameter * others
        divergence = F.sum(_divergence_terms(F, log_p, wanted), axis=1)
        return _apply_weighting(F, divergence, self._weight)

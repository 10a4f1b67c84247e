"""Layers that end a network: their gradient is that of a loss, whatever flows in from above."""

from collections.abc import Callable
from typing import Annotated, Literal

import remx.primitives as P
from remx.errors import ShapeError
from remx.graph import Dim, Shape, product
from remx.graph.dtypes import INT64
from remx.operators.attributes import AtLeast, AtMost
from remx.operators.layers.softmax import softmax_of
from remx.operators.registry import operator
from remx.operators.schema import Init, Mutable
from remx.operators.solver import Shapes, Solver, like_first
from remx.primitives import Tensor

Normalization = Literal["batch", "null", "valid"]
Share = Annotated[float, AtLeast(0), AtMost(1)]


def _is_labelled(shape: Shape, label: Tensor, axis: int) -> Tensor:
    """True at the class that each label names; `label` has size 1 on the classes' axis."""
    return P.equal(P.positions(shape, axis), label.astype(INT64))


def _count(chosen: Tensor, like: Tensor) -> Tensor:
    """How many are chosen, as a divisor: at least 1."""
    return P.maximum(P.reduce_sum(chosen.astype(INT64)), 1).astype(like.dtype)


def _fit_label(solver: Solver, shapes: Shapes, usual: Shape, *other_sizes: Dim) -> None:
    """An unknown label gets the usual shape. A known one may spread its numbers over other axes."""
    label = shapes.label
    if not label.is_known:
        if label.sizes is None or len(label) == len(usual):
            solver.equal(label, usual)
    elif shapes.data.is_known and product(label) not in (product(usual), *other_sizes):
        solver.equal(label, usual, f"the labels for data of shape {shapes.data.sizes}")


def _as_rows(shape: Shape, multi_output: bool, preserve_shape: bool) -> Shape:
    """The data as (samples, classes), or with `multi_output` (samples, classes, positions)."""
    if len(shape) < 2:
        return (1, product(shape), 1) if multi_output else (1, product(shape))
    if multi_output:
        return shape[0], shape[1], product(shape[2:])
    return (product(shape[:-1]), shape[-1]) if preserve_shape else (shape[0], product(shape[1:]))


@operator("SoftmaxOutput", "Softmax")
def softmax_output(
    data: Tensor,
    label: Tensor,
    *,
    grad_scale: float = 1,
    ignore_label: float = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: Share = 0,
) -> Tensor:
    """Give the softmax of `data`, and send back the gradient of its cross-entropy with `label`.

    The classes are on axis 1 with `multi_output`, on the last axis with `preserve_shape`, and else
    all of a sample. A label of the data's shape holds probabilities. Otherwise it holds class
    numbers, and then: `use_ignore` drops those that equal `ignore_label`; `smooth_alpha` moves that
    share of each target to the other classes; and `normalization` divides by the number of samples
    ("batch") or of labels that count ("valid"). But for "valid", `multi_output` also divides by the
    number of positions. `out_grad` multiplies the result by the gradient that flows in.
    """
    rows = _as_rows(data.shape, multi_output, preserve_shape)
    samples, classes, *positions = rows

    def against_classes(predicted: Tensor) -> Tensor:
        if label.size != samples * product(positions):
            raise ShapeError(
                f"a label of shape {label.shape} does not fit {samples} samples of {classes} "
                "classes; for a softmax over the last axis, set preserve_shape"
            )
        labels = label.reshape(samples, 1, *positions)
        miss = (
            P.constant(smooth_alpha, predicted.dtype) / max(classes - 1, 1) if smooth_alpha else 0
        )
        hit = P.constant(1 - smooth_alpha, predicted.dtype)
        error = predicted - P.where(_is_labelled(rows, labels, 1), hit, miss)
        divisor = product(positions) * (1 if normalization == "null" else samples)
        if use_ignore:
            counted = P.not_equal(P.widen(labels), ignore_label)
            error = P.where(counted, error, 0)
            divisor = _count(counted, error) if normalization == "valid" else divisor
        return error / divisor

    def rule(grad: Tensor, result: Tensor) -> list[Tensor]:
        predicted = P.widen(result)
        if label.shape == data.shape:
            error = predicted - label.astype(predicted.dtype)
        else:
            error = against_classes(predicted.reshape(rows)).reshape(data.shape)
        return [error * grad_scale * (P.widen(grad) if out_grad else 1)]

    return P.custom_gradient(softmax_of(data.reshape(rows), 1).reshape(data.shape), [data], rule)


@softmax_output.constraints
def _(solver: Solver, shapes: Shapes, *, multi_output: bool, preserve_shape: bool) -> None:
    like_first(solver, shapes)
    data = tuple(shapes.data)
    samples, _, *positions = _as_rows(data, multi_output, preserve_shape)
    usual = (samples, *positions) if multi_output else data[:-1] or (1,)
    alternatives = [product(data)] if shapes.label.sizes == data else []
    _fit_label(solver, shapes, usual, samples * product(positions), *alternatives)


def _regression_shapes(solver: Solver, shapes: Shapes) -> None:
    like_first(solver, shapes)
    data = tuple(shapes.data)
    _fit_label(solver, shapes, data[:1] if data[1:] == (1,) else data)


def _regression(
    data: Tensor, predicted: Tensor, label: Tensor, scale: float, slope: Callable[[Tensor], Tensor]
) -> Tensor:
    def rule(_: Tensor, result: Tensor) -> list[Tensor]:
        wide = P.widen(result)
        error = wide - label.reshape(data.shape).astype(wide.dtype)
        return [slope(error) * scale / product(data.shape[1:])]

    return P.custom_gradient(predicted, [data], rule)


@operator(
    "LinearRegressionOutput", "_sparse_LinearRegressionOutput", constraints=_regression_shapes
)
def linear_regression_output(data: Tensor, label: Tensor, *, grad_scale: float = 1) -> Tensor:
    """Give `data`, and send back `data - label` over the number of outputs of a sample."""
    return _regression(data, data, label, grad_scale, lambda error: error)


@operator(
    "LogisticRegressionOutput", "_sparse_LogisticRegressionOutput", constraints=_regression_shapes
)
def logistic_regression_output(data: Tensor, label: Tensor, *, grad_scale: float = 1) -> Tensor:
    """Give `sigmoid(data)`, and send back that minus `label`, over the outputs of a sample."""
    return _regression(data, P.sigmoid(data), label, grad_scale, lambda error: error)


@operator("MAERegressionOutput", "_sparse_MAERegressionOutput", constraints=_regression_shapes)
def mae_regression_output(data: Tensor, label: Tensor, *, grad_scale: float = 1) -> Tensor:
    """Give `data`, and send back `sign(data - label)` over the number of outputs of a sample."""
    return _regression(data, data, label, grad_scale, P.sign)


@operator("SVMOutput")
def svm_output(
    data: Tensor,
    label: Tensor,
    *,
    margin: float = 1,
    regularization_coefficient: float = 1,
    use_linear: bool = False,
) -> Tensor:
    """Give `data`, and send back the gradient of a hinge loss of each class against the rest.

    The hinge is squared unless `use_linear`. The classes are on the last axis.
    """

    def rule(_: Tensor, scores: Tensor) -> list[Tensor]:
        labelled = _is_labelled(data.shape, label.reshape(*data.shape[:-1], 1), -1)
        shortfall = P.relu(margin - P.where(labelled, scores, -scores))
        slope = regularization_coefficient * (P.sign(shortfall) if use_linear else 2 * shortfall)
        return [P.where(labelled, -slope, slope)]

    return P.custom_gradient(data, [data], rule)


@svm_output.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    like_first(solver, shapes)
    _fit_label(solver, shapes, shapes.data[:-1] or (1,))


@operator("MakeLoss", constraints=like_first)
def make_loss(
    data: Tensor,
    *,
    grad_scale: float = 1,
    valid_thresh: float = 0,
    normalization: Normalization = "null",
) -> Tensor:
    """Give `data`, and send back `grad_scale`, so that the sum of `data` is the loss.

    `normalization` divides by the batch size, or by how many elements exceed `valid_thresh`.
    """

    def rule(*_: Tensor) -> list[Tensor]:
        scale = P.constant(grad_scale, P.widen(data).dtype)
        if normalization == "valid":
            return [scale / _count(data > valid_thresh, scale)]
        return [scale / product(data.shape[:1]) if normalization == "batch" else scale]

    return P.custom_gradient(data, [data], rule)


@operator("IdentityAttachKLSparseReg")
def identity_attach_kl_sparse_reg(
    data: Tensor,
    moving_avg: Annotated[Tensor, Mutable, Init('["zero", {}]')],
    *,
    sparseness_target: Share = 0.1,
    penalty: float = 0.001,
    momentum: Share = 0.9,
) -> Tensor:
    """Give `data`, and add to its gradient a pull of each unit's mean to `sparseness_target`.

    The pull is `penalty` times the slope of their Kullback-Leibler divergence. The mean is a
    running one, which moves in training.
    """
    activity = P.mean(data, 0).reshape(moving_avg.shape)
    average = P.stop_gradient(momentum * P.latest(moving_avg) + (1 - momentum) * activity)
    if P.current_trace().training and P.current_trace().learning:
        P.update(moving_avg, average)
    slope = (1 - sparseness_target) / (1 - average) - sparseness_target / average
    pull = penalty * slope.reshape(data.shape[1:])
    return P.custom_gradient(data, [data], lambda grad, _: [grad + pull])


@identity_attach_kl_sparse_reg.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    like_first(solver, shapes)
    solver.equal(shapes.moving_avg, (product(shapes.data[1:]),), "one number for each unit")

"""Operators that update one weight.

Each gives the new weight, usually to `out=weight`, and changes its state inputs in place. The
attributes reach the rule by name, through `locals()`. `lazy_update` concerns sparse gradients only.
"""

from typing import Annotated, Any

from remx.graph.dtypes import FLOAT32
from remx.operators.attributes import Scalar
from remx.operators.registry import operator
from remx.operators.schema import Mutable, OwnDType, State
from remx.operators.solver import Shapes, Solver
from remx.operators.updates import rules
from remx.operators.updates.rules import step
from remx.primitives import Tensor

Wide = Annotated[Tensor, OwnDType]
WideState = Annotated[Tensor, Mutable, OwnDType]
_SINGLE_VALUES = ("rescale_grad", "r1", "r2")


def _like_weight(solver: Solver, shapes: Shapes) -> None:
    for shape in [*shapes.inputs, shapes.output] * 2:
        if shape.name in _SINGLE_VALUES:
            solver.equal(shape, () if shape.sizes == () else (1,))
        else:
            solver.equal(shape, shapes.weight)


def _update(*names: str) -> Any:
    return operator(*names, constraints=_like_weight)


@_update("sgd_update", "_sparse_sgd_update")
def sgd_update(
    weight: Tensor,
    grad: Tensor,
    *,
    lr: Scalar,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """Gradient descent: `weight - lr * (grad + wd * weight)`, with `grad` scaled and clipped."""
    return step(rules.sgd, locals(), weight, grad)


@_update("sgd_mom_update", "_sparse_sgd_mom_update")
def sgd_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: State,
    *,
    lr: Scalar,
    momentum: Scalar = 0.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """`mom = momentum * mom - lr * (grad + wd * weight)`; gives `weight + mom`."""
    return step(rules.sgd, locals(), weight, grad, mom)


@_update("mp_sgd_update")
def mp_sgd_update(
    weight: Tensor,
    grad: Tensor,
    weight32: WideState,
    *,
    lr: Scalar,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """`sgd_update`, computed on `weight32`, a float32 copy of the weight."""
    return step(rules.sgd, locals(), weight, grad, master=weight32)


@_update("mp_sgd_mom_update")
def mp_sgd_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: WideState,
    weight32: WideState,
    *,
    lr: Scalar,
    momentum: Scalar = 0.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """`sgd_mom_update`, computed on `weight32`, a float32 copy of the weight."""
    return step(rules.sgd, locals(), weight, grad, mom, master=weight32)


@_update("nag_mom_update")
def nag_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: State,
    *,
    lr: Scalar,
    momentum: Scalar = 0.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """Gradient descent with Nesterov's momentum."""
    return step(rules.nag, locals(), weight, grad, mom)


@_update("mp_nag_mom_update")
def mp_nag_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: WideState,
    weight32: WideState,
    *,
    lr: Scalar,
    momentum: Scalar = 0.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """`nag_mom_update`, computed on `weight32`, a float32 copy of the weight."""
    return step(rules.nag, locals(), weight, grad, mom, master=weight32)


@_update("signsgd_update")
def signsgd_update(
    weight: Tensor,
    grad: Tensor,
    *,
    lr: Scalar,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """`(1 - lr * wd) * weight - lr * sign(grad)`."""
    return step(rules.signum, locals() | {"wd_lh": 0.0}, weight, grad)


@_update("signum_update")
def signum_update(
    weight: Tensor,
    grad: Tensor,
    mom: State,
    *,
    lr: Scalar,
    momentum: Scalar = 0.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    wd_lh: Scalar = 0.0,
) -> Tensor:
    """Move by `lr` along the sign of the averaged gradient. `wd_lh` is decoupled weight decay."""
    return step(rules.signum, locals(), weight, grad, mom)


@_update("adam_update", "_sparse_adam_update")
def adam_update(
    weight: Tensor,
    grad: Tensor,
    mean: State,
    var: State,
    *,
    lr: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """A step of Adam. Fold the bias correction into `lr`."""
    return step(rules.adam, locals(), weight, grad, mean, var)


@_update("_adamw_update")
def adamw_update(
    weight: Tensor,
    grad: Tensor,
    mean: State,
    var: State,
    rescale_grad: Wide,
    *,
    lr: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0,
    eta: Scalar,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """Adam with decoupled weight decay, all times `eta`.

    Nothing changes if the one value in `rescale_grad` is zero, infinite or NaN.
    """
    return step(rules.adamw, locals(), weight, grad, mean, var)


@_update("_mp_adamw_update")
def mp_adamw_update(
    weight: Tensor,
    grad: Tensor,
    mean: WideState,
    var: WideState,
    weight32: WideState,
    rescale_grad: Wide,
    *,
    lr: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0,
    eta: Scalar,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """`adamw_update`, computed on `weight32`, a float32 copy of the weight."""
    return step(rules.adamw, locals(), weight, grad, mean, var, master=weight32)


@_update("ftml_update")
def ftml_update(
    weight: Tensor,
    grad: Tensor,
    d: State,
    v: State,
    z: State,
    *,
    lr: Scalar,
    beta1: Scalar = 0.6,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    t: Scalar,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_grad: Scalar = -1.0,
) -> Tensor:
    """Step number `t`, counted from 1, of Follow the Moving Leader."""
    return step(rules.ftml, locals() | {"clip_gradient": clip_grad}, weight, grad, d, v, z)


@_update("ftrl_update", "_sparse_ftrl_update")
def ftrl_update(
    weight: Tensor,
    grad: Tensor,
    z: State,
    n: State,
    *,
    lr: Scalar,
    lamda1: Scalar = 0.01,
    beta: Scalar = 1.0,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """A step of Follow the Regularized Leader, with the L1 penalty `lamda1`."""
    return step(rules.ftrl, locals(), weight, grad, z, n)


@_update("rmsprop_update")
def rmsprop_update(
    weight: Tensor,
    grad: Tensor,
    n: State,
    *,
    lr: Scalar,
    gamma1: Scalar = 0.95,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    clip_weights: Scalar = -1.0,
) -> Tensor:
    """Divide the gradient by the root of `n`, the moving average of its square."""
    return step(rules.rmsprop, locals(), weight, grad, n)


@_update("rmspropalex_update")
def rmspropalex_update(
    weight: Tensor,
    grad: Tensor,
    n: State,
    g: State,
    delta: State,
    *,
    lr: Scalar,
    gamma1: Scalar = 0.95,
    gamma2: Scalar = 0.9,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    clip_weights: Scalar = -1.0,
) -> Tensor:
    """Graves's RMSProp, which is centered by the mean gradient `g` and has momentum `gamma2`."""
    return step(rules.rmsprop, locals(), weight, grad, n, g, delta)


@_update("_sparse_adagrad_update")
def adagrad_update(
    weight: Tensor,
    grad: Tensor,
    history: State,
    *,
    lr: Scalar,
    epsilon: Scalar = 1e-7,
    wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """Divide the gradient by the root of `history`, the sum of its squares so far."""
    return step(rules.adagrad, locals(), weight, grad, history)


@operator("_contrib_group_adagrad_update")
def group_adagrad_update(
    weight: Tensor,
    grad: Tensor,
    history: State,
    *,
    lr: Scalar,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
    epsilon: Scalar = 1e-5,
) -> Tensor:
    """AdaGrad with one `history` value for each row: the sum of its mean squared gradients."""
    return step(rules.group_adagrad, locals(), weight, grad, history)


@group_adagrad_update.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    for shape in [shapes.grad, shapes.output] * 2:
        solver.equal(shape, shapes.weight)
    if shapes.history.sizes != (shapes.weight[0],):
        solver.equal(shapes.history, (shapes.weight[0], 1), "one value for each row")


@_update("lamb_update_phase1")
def lamb_update_phase1(
    weight: Tensor,
    grad: Tensor,
    mean: State,
    var: State,
    *,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-6,
    t: Scalar,
    bias_correction: bool = True,
    wd: Scalar,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """Update LAMB's moments at step `t`, and give the direction in which to move the weight."""
    return step(rules.lamb_direction, locals(), weight, grad, mean, var)


@_update("mp_lamb_update_phase1")
def mp_lamb_update_phase1(
    weight: Tensor,
    grad: Tensor,
    mean: WideState,
    var: WideState,
    weight32: Wide,
    *,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-6,
    t: Scalar,
    bias_correction: bool = True,
    wd: Scalar,
    rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0,
) -> Tensor:
    """`lamb_update_phase1` in float32, on the copy `weight32`."""
    return step(rules.lamb_direction, locals(), weight32, grad, mean, var)


@mp_lamb_update_phase1.dtypes
def _(inputs: list[Any], outputs: list[Any]) -> None:
    inputs[:2] = [inputs[1] if inputs[0] is None else inputs[0]] * 2
    inputs[2:], outputs[0] = [FLOAT32] * 3, FLOAT32


@_update("lamb_update_phase2")
def lamb_update_phase2(
    weight: Tensor,
    g: Tensor,
    r1: Tensor,
    r2: Tensor,
    *,
    lr: Scalar,
    lower_bound: Scalar = -1.0,
    upper_bound: Scalar = -1.0,
) -> Tensor:
    """`weight - lr * r1 / r2 * g`, with `r1`, the norm of the weight, kept within the bounds."""
    return step(rules.lamb_move, locals(), weight, g)


@_update("mp_lamb_update_phase2")
def mp_lamb_update_phase2(
    weight: Tensor,
    g: Wide,
    r1: Wide,
    r2: Wide,
    weight32: WideState,
    *,
    lr: Scalar,
    lower_bound: Scalar = -1.0,
    upper_bound: Scalar = -1.0,
) -> Tensor:
    """`lamb_update_phase2`, computed on `weight32`, a float32 copy of the weight."""
    return step(rules.lamb_move, locals(), weight, g, master=weight32)

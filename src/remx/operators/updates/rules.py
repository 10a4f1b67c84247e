"""The mathematics of every optimizer, shared by the update operators and the Optimizer classes.

A rule maps `(settings, weight, grad, *states)` to the new `(weight, *states)`. The tensors share
a float dtype. A setting is a plain number or a weak tensor, named as the operators name it.
"""

import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace as Settings
from typing import Any

import remx.primitives as P
from remx.errors import ShapeError
from remx.primitives import Tensor

Values = tuple[Tensor, ...]
Rule = Callable[..., Values]


def step(
    rule: Rule,
    settings: Mapping[str, Any],
    weight: Tensor,
    grad: Tensor,
    *states: Tensor,
    master: Tensor | None = None,
) -> Tensor:
    """Apply a rule: update the states and the weight's precise `master` copy, give the weight."""
    if grad.shape != weight.shape:
        raise ShapeError(f"the gradient has shape {grad.shape}, the weight {weight.shape}")
    precise = P.widen(weight if master is None else master)
    operands = [x.astype(precise.dtype) for x in (grad, *states)]
    result, *values = rule(Settings(**settings), precise, *operands)
    for state, value in zip(states, values, strict=True):
        if state.shape != value.shape:
            raise ShapeError(f"a state has shape {state.shape}, the weight {weight.shape}")
        P.update(state, value)
    if master is not None:
        P.update(master, result)
    return result.astype(weight.dtype)


def _bounded(x: Tensor, choose: P.Elementwise, bound: Any, applies: Any) -> Tensor:
    """`choose(x, bound)` if the bound `applies`, which may be known only at run time."""
    if not isinstance(applies, Tensor):
        return choose(x, bound) if applies else x
    harmless = math.inf if choose is P.minimum else -math.inf
    return choose(x, P.where(applies, P.constant(bound, x.dtype), harmless))


def _clip(x: Tensor, limit: Any) -> Tensor:
    """A limit that is None or not positive turns clipping off."""
    if limit is None:
        return x
    applies = limit > 0
    return _bounded(_bounded(x, P.minimum, limit, applies), P.maximum, -limit, applies)


def _prepared(s: Settings, grad: Tensor) -> Tensor:
    return _clip(grad * s.rescale_grad, s.clip_gradient)


def _decayed(s: Settings, weight: Tensor, grad: Tensor) -> Tensor:
    """Weight decay is added after clipping..."""
    return _prepared(s, grad) + s.wd * weight


def _decayed_then_clipped(s: Settings, weight: Tensor, grad: Tensor) -> Tensor:
    """...or, in the adaptive methods, before it."""
    return _clip(grad * s.rescale_grad + s.wd * weight, s.clip_gradient)


def _average(old: Tensor, new: Tensor, keep: Any) -> Tensor:
    return keep * old + (1 - keep) * new


def _moments(s: Settings, grad: Tensor, mean: Tensor, var: Tensor) -> tuple[Tensor, Tensor]:
    return _average(mean, grad, s.beta1), _average(var, grad * grad, s.beta2)


def _weight_so_far(keep: Any, t: Any) -> Tensor:
    """The total weight of `t` samples in an average that started from zero."""
    return 1 - P.power(keep, t)


def sum_of_squares(x: Tensor) -> Tensor:
    x = P.widen(x)
    return P.reduce_sum(x * x)


def _norm(x: Tensor) -> Tensor:
    return P.sqrt(sum_of_squares(x))


def _descend(s: Settings, weight: Tensor, change: Tensor, velocity: Tensor | None) -> Values:
    if velocity is None:
        return (weight - change,)
    velocity = s.momentum * velocity - change
    return weight + velocity, velocity


def sgd(s: Settings, weight: Tensor, grad: Tensor, velocity: Tensor | None = None) -> Values:
    return _descend(s, weight, s.lr * _decayed(s, weight, grad), velocity)


def nag(s: Settings, weight: Tensor, grad: Tensor, velocity: Tensor | None = None) -> Values:
    if velocity is None:
        return sgd(s, weight, grad)
    change = s.lr * _decayed(s, weight, grad)
    velocity = s.momentum * velocity - change
    return weight + (s.momentum * velocity - change), velocity


def signum(s: Settings, weight: Tensor, grad: Tensor, velocity: Tensor | None = None) -> Values:
    if velocity is None:
        return ((1 - s.lr * (s.wd + s.wd_lh)) * weight - s.lr * P.sign(_prepared(s, grad)),)
    velocity = _average(velocity, -_decayed(s, weight, grad), s.momentum)
    return (1 - s.lr * s.wd_lh) * weight + s.lr * P.sign(velocity), velocity


def sgld(s: Settings, weight: Tensor, grad: Tensor) -> Values:
    noise = P.random_normal(weight.shape, weight.dtype)
    return (weight - s.lr / 2 * _decayed(s, weight, grad) + P.sqrt(s.lr) * noise,)


def dcasgd(s: Settings, weight: Tensor, grad: Tensor, *states: Tensor) -> Values:
    """The states are the velocity, if there is one, and the weight before the last step."""
    grad = _prepared(s, grad)
    compensation = s.lamda * grad * grad * (weight - states[-1])
    change = s.lr * (grad + s.wd * weight + compensation)
    return *_descend(s, weight, change, states[0] if len(states) > 1 else None), weight


def lars_factor(weight_norm: Tensor, grad_norm: Tensor, wd: Any, eta: Any, eps: Any) -> Tensor:
    factor = eta * weight_norm / (grad_norm + wd * weight_norm + eps)
    return P.where((weight_norm > 0) & (grad_norm > 0), factor, 1)


def lars(s: Settings, weight: Tensor, grad: Tensor, velocity: Tensor | None = None) -> Values:
    factor = lars_factor(_norm(weight), _norm(grad) * abs(s.rescale_grad), s.wd, s.eta, s.eps)
    rate = s.lr * P.where(s.adapts, factor, 1)
    return _descend(s, weight, rate * _decayed(s, weight, grad), velocity)


def lbsgd_lars(s: Settings, weight: Tensor, grad: Tensor, velocity: Tensor | None = None) -> Values:
    """The variant of LARS in LBSGD, whose factor stays between 0.01 and 100."""
    squares = sum_of_squares(weight)
    factor = P.sqrt(squares / (sum_of_squares(grad) + s.wd * squares + 1e-18))
    rate = s.lr * P.minimum(P.maximum(factor, 0.01), 100)
    return _descend(s, weight, rate * _decayed(s, weight, grad), velocity)


def adam(s: Settings, weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor) -> Values:
    """Without bias correction, which the caller folds into the rate."""
    mean, var = _moments(s, _decayed_then_clipped(s, weight, grad), mean, var)
    return weight - s.lr * mean / (P.sqrt(var) + s.epsilon), mean, var


def corrected_adam(s: Settings, *tensors: Tensor) -> Values:
    s.lr = s.lr * (P.sqrt(_weight_so_far(s.beta2, s.t)) / _weight_so_far(s.beta1, s.t))
    return adam(s, *tensors)


def adamw(s: Settings, weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor) -> Values:
    """`rescale_grad` is a tensor of one value. Nothing moves if that is zero or not finite."""
    scale = s.rescale_grad.reshape(()).astype(weight.dtype)
    usable = (abs(scale) > 0) & (abs(scale) < math.inf)
    new_mean, new_var = _moments(s, _clip(grad * scale, s.clip_gradient), mean, var)
    change = s.lr * new_mean / (P.sqrt(new_var) + s.epsilon) + s.wd * weight
    pairs = (weight - s.eta * change, weight), (new_mean, mean), (new_var, var)
    return tuple(P.where(usable, new, old) for new, old in pairs)


def adamax(s: Settings, weight: Tensor, grad: Tensor, mean: Tensor, peak: Tensor) -> Values:
    grad = _decayed_then_clipped(s, weight, grad)
    mean, peak = _average(mean, grad, s.beta1), P.maximum(s.beta2 * peak, abs(grad))
    direction = P.where(P.equal(peak, 0), 0, mean / peak)
    return weight - s.lr / _weight_so_far(s.beta1, s.t) * direction, mean, peak


def nadam_momentum(beta1: Any, schedule_decay: Any, t: Any) -> Any:
    return beta1 * (1 - 0.5 * 0.96 ** (t * schedule_decay))


def nadam(s: Settings, weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor) -> Values:
    """`product` is that of the momenta of steps 1 to `t`."""
    grad = _decayed_then_clipped(s, weight, grad)
    mean, var = _moments(s, grad, mean, var)
    now, later = (nadam_momentum(s.beta1, s.schedule_decay, t) for t in (s.t, s.t + 1))
    ahead = (1 - now) / (1 - s.product) * grad + later / (1 - s.product * later) * mean
    spread = P.sqrt(var / _weight_so_far(s.beta2, s.t)) + s.epsilon
    return weight - s.lr * ahead / spread, mean, var


def lamb_direction(s: Settings, weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor) -> Values:
    """Gives the direction of the step in place of a new weight."""
    first, second = mean, var = _moments(s, _prepared(s, grad), mean, var)
    if s.bias_correction:
        first, second = mean / _weight_so_far(s.beta1, s.t), var / _weight_so_far(s.beta2, s.t)
    return first / (P.sqrt(second) + s.epsilon) + s.wd * weight, mean, var


def lamb_move(s: Settings, weight: Tensor, direction: Tensor) -> Values:
    """`r1` and `r2` are the norms of the two. A bound that is None or negative is off."""
    r1, r2 = (norm.reshape(()).astype(weight.dtype) for norm in (s.r1, s.r2))
    for choose, bound in (P.maximum, s.lower_bound), (P.minimum, s.upper_bound):
        r1 = _bounded(r1, choose, bound, bound is not None and bound >= 0)
    trust = P.where(P.equal(r1, 0) | P.equal(r2, 0), 1, r1 / r2)
    return (weight - s.lr * trust * direction,)


def lamb(s: Settings, weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor) -> Values:
    direction, mean, var = lamb_direction(s, weight, grad, mean, var)
    s.r1, s.r2 = _norm(weight), _norm(direction)
    return *lamb_move(s, weight, direction), mean, var


def ftml(s: Settings, weight: Tensor, grad: Tensor, d: Tensor, v: Tensor, z: Tensor) -> Values:
    grad = _decayed_then_clipped(s, weight, grad)
    v = _average(v, grad * grad, s.beta2)
    spread = P.sqrt(v / _weight_so_far(s.beta2, s.t)) + s.epsilon
    new_d = _weight_so_far(s.beta1, s.t) / s.lr * spread
    z = _average(z, grad, s.beta1) - (new_d - s.beta1 * d) * weight
    return -z / new_d, new_d, v, z


def ftrl(s: Settings, weight: Tensor, grad: Tensor, z: Tensor, n: Tensor) -> Values:
    grad = _prepared(s, grad)
    new_n = n + grad * grad
    root = P.sqrt(new_n)
    z = z + (grad - (root - P.sqrt(n)) * weight / s.lr)
    shrunk = (P.sign(z) * s.lamda1 - z) / ((s.beta + root) / s.lr + s.wd)
    return P.where(abs(z) <= s.lamda1, 0, shrunk), z, new_n


def adagrad(s: Settings, weight: Tensor, grad: Tensor, history: Tensor) -> Values:
    grad = _prepared(s, grad)
    history = history + grad * grad
    return weight - s.lr * (grad / P.sqrt(history + s.epsilon) + s.wd * weight), history


def group_adagrad(s: Settings, weight: Tensor, grad: Tensor, history: Tensor) -> Values:
    """`history` has one value for each row."""
    grad = _prepared(s, grad)
    squares = P.mean(grad * grad, tuple(range(1, grad.ndim)), keepdims=True)
    total = history.reshape(squares.shape) + squares
    return weight - s.lr * grad / P.sqrt(total + s.epsilon), total.reshape(history.shape)


def adadelta(s: Settings, weight: Tensor, grad: Tensor, squares: Tensor, moves: Tensor) -> Values:
    grad = _prepared(s, grad)
    squares = _average(squares, grad * grad, s.rho)
    move = P.sqrt(moves + s.epsilon) / P.sqrt(squares + s.epsilon) * grad
    return weight - (move + s.wd * weight), squares, _average(moves, move * move, s.rho)


def rmsprop(s: Settings, weight: Tensor, grad: Tensor, n: Tensor, *centered: Tensor) -> Values:
    """The centered form has two more states: the mean gradient, and the last move."""
    grad = _decayed_then_clipped(s, weight, grad)
    n = _average(n, grad * grad, s.gamma1)
    if not centered:
        return _clip(weight - s.lr * grad / P.sqrt(n + s.epsilon), s.clip_weights), n
    mean = _average(centered[0], grad, s.gamma1)
    variance = P.relu(n - mean * mean)  # Rounding takes it below zero when gradients are steady.
    move = s.gamma2 * centered[1] - s.lr * grad / P.sqrt(variance + s.epsilon)
    return _clip(weight + move, s.clip_weights), n, mean, move

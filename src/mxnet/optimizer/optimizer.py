"""The built-in optimizers. Saved states name this module, and the attributes set here.

Each also takes the arguments of `Optimizer`. Below, `g` is the rescaled, clipped gradient.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

from mxnet import autograd
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import DefaultRate, Index, Optimizer, create, is_half, register
from mxnet.optimizer.fused import FusedOptimizer, zeros_like
from mxnet.optimizer.updater import Updater, get_updater
from remx.operators.updates import rules

__all__ = [
    "AdaDelta", "AdaGrad", "Adam", "Adamax", "DCASGD", "FTML", "Ftrl", "LAMB", "LARS", "LBSGD",
    "NAG", "Nadam", "Optimizer", "RMSProp", "SGD", "SGLD", "Signum", "Test", "Updater", "ccSGD",
    "create", "get_updater", "register",
]  # fmt: skip

_SMALL_RATE, _SIGNUM_RATE = DefaultRate(0.001), DefaultRate(0.01)
_ADAMAX_RATE, _FTRL_RATE = DefaultRate(0.002), DefaultRate(0.1)


class _WithMomentum(FusedOptimizer):
    """The state is a velocity, or None if the optimizer starts without momentum."""

    _settings: ClassVar[tuple[str, ...]] = ("momentum",)

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None


class _WithMoments(FusedOptimizer):
    """The state is two moving statistics of the gradient."""

    _settings: ClassVar[tuple[str, ...]] = ("beta1", "beta2", "epsilon")
    _counts_steps = True

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_like(weight), zeros_like(weight)


@register
class SGD(_WithMomentum):
    """Gradient descent: `v = momentum * v - lr * (g + wd * weight)`, then `weight += v`.

    With `lazy_update`, a sparse gradient changes only the rows that it holds.
    """

    _rule = staticmethod(rules.sgd)
    _master_position = 1

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.aggregate_num = lazy_update, 4


@register
class ccSGD(SGD):
    """An old name for SGD."""


@register
class NAG(_WithMomentum):
    """Gradient descent with Nesterov's momentum."""

    _rule = staticmethod(rules.nag)
    _master_position = 1


@register
class Signum(_WithMomentum):
    """Steps of size `lr` along the sign of the averaged gradient (Bernstein et al., 2018).

    `wd_lh` is weight decay that bypasses the average.
    """

    _rule = staticmethod(rules.signum)
    _settings = ("momentum", "wd_lh")

    def __init__(
        self,
        learning_rate: float = _SIGNUM_RATE,
        momentum: float = 0.9,
        wd_lh: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh


@register
class SGLD(FusedOptimizer):
    """Langevin dynamics: half a step of gradient descent, plus normal noise of variance `lr`."""

    _rule = staticmethod(rules.sgld)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)


@register
class DCASGD(_WithMomentum):
    """SGD that makes up for stale gradients, with strength `lamda` (Zheng et al., 2016)."""

    _rule = staticmethod(rules.dcasgd)
    _settings = ("momentum", "lamda")

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lamda = lamda

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.copy()


@register
class LARS(_WithMomentum):
    """SGD with a rate for each layer (You et al., 2017).

    The rate is scaled by `eta * |weight| / (|g| + wd * |weight| + eps)`, except for biases and
    normalization parameters. With `momentum_correction`, the velocity follows changes of the rate.
    """

    _rule = staticmethod(rules.lars)
    _settings = ("momentum", "eta", "eps")
    _master_position = 1
    _decayed_suffixes = ("_weight",)
    _rated_update: int | None = None  # The update to which `cur_lr` belongs.

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.aggregate_num = lazy_update, 4
        self.eta, self.eps, self.momentum_correction = eta, eps, momentum_correction
        self.last_lr: float | None = None
        self.cur_lr: float | None = None

    def _adapts(self, index: Index) -> bool:
        parameter = self.param_dict.get(index)
        name = self.idx2name.get(index, str(index)) if parameter is None else parameter.name
        return not name.endswith(("bias", "gamma", "beta"))

    def _own_settings(self, indices: Sequence[Index]) -> dict[str, Sequence[float]]:
        settings = super()._own_settings(indices)
        settings["adapts"] = list(map(self._adapts, indices))
        if self._rated_update != self.num_update:
            self._rated_update = self.num_update
            self.last_lr, self.cur_lr = self.cur_lr, self.learning_rate
        return settings

    def _shared_settings(self) -> dict[str, Any]:
        settings = super()._shared_settings()
        if self.momentum_correction and self.last_lr and self.cur_lr is not None:
            settings["momentum"] *= self.cur_lr / self.last_lr
        return settings


_WARMUP_EXPONENTS = {"linear": 1.0, "power2": 2.0, "sqrt": 0.5}


@register
class LBSGD(_WithMomentum):
    """SGD for large batches: one step on the mean of every `batch_scale` gradients.

    The rate grows to `batch_scale` times its value over `warmup_epochs` epochs of
    `updates_per_epoch` gradients, counted from `begin_epoch`, along a 'linear', 'power2' or 'sqrt'
    curve. The strategy 'lars' sets it for each layer from the norms of weight and gradient instead.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        if warmup_strategy != "lars" and warmup_strategy not in _WARMUP_EXPONENTS:
            raise ValueError(
                f"warmup_strategy is {warmup_strategy!r}; it may be linear, power2, sqrt or lars"
            )
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        self.batch_scale, self.updates_per_epoch = batch_scale, updates_per_epoch
        self.init_updates, self.num_epochs = begin_epoch * updates_per_epoch, num_epochs
        self.cumgrads: dict[Index, dict[str, Any]] = {}

    @property
    def _rule(self) -> rules.Rule:
        return rules.lbsgd_lars if self.warmup_strategy == "lars" else rules.sgd

    def _warmup_factor(self, seen: int) -> float:
        if self.warmup_strategy == "lars":
            return 1.0
        length = self.warmup_epochs * self.updates_per_epoch
        progress = seen / length if seen < length else 1.0
        return 1 + (self.batch_scale - 1) * progress ** _WARMUP_EXPONENTS[self.warmup_strategy]

    def _step(
        self,
        indices: Sequence[Index],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
        mixed: bool,
    ) -> None:
        if self.batch_scale == 1:
            super()._step(indices, weights, grads, states, mixed)
            return
        own, due = self._own_settings(indices), []
        with autograd.pause():
            for index, weight, grad, state, lr, wd in zip(
                indices, weights, grads, states, own["lr"], own["wd"], strict=True
            ):
                fresh = {"cum_grad": 0, "num_cums": self.init_updates}
                record = self.cumgrads.setdefault(index, fresh)
                record["cum_grad"] += grad.astype("float32") if is_half(grad) else grad
                record["num_cums"] += 1
                if record["num_cums"] % self.batch_scale == 0:
                    total, record["cum_grad"] = record["cum_grad"], 0
                    rate = lr * self._warmup_factor(record["num_cums"])
                    due.append((rate, wd, weight, total / self.batch_scale, state))
        if due:
            lrs, wds, weights, grads, states = zip(*due)
            self._run({"lr": lrs, "wd": wds}, weights, grads, states, mixed)


@register
class Adam(_WithMoments):
    """Adam (Kingma and Ba, 2014). Weight decay is added to the gradient, before clipping.

    With `lazy_update`, a sparse gradient changes only the rows that it holds.
    """

    _rule = staticmethod(rules.corrected_adam)

    def __init__(
        self,
        learning_rate: float = _SMALL_RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.lazy_update = beta1, beta2, epsilon, lazy_update


@register
class Adamax(_WithMoments):
    """Adam with a decaying maximum in place of the second moment (Kingma and Ba, 2014)."""

    _rule = staticmethod(rules.adamax)
    _settings = ("beta1", "beta2")

    def __init__(
        self,
        learning_rate: float = _ADAMAX_RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2


@lru_cache(maxsize=16)
def _momentum_product(beta1: float, schedule_decay: float, steps: int) -> float:
    product = 1.0
    for t in range(1, steps + 1):
        product *= rules.nadam_momentum(beta1, schedule_decay, t)
        if 1 - product == 1:  # It is only ever subtracted from 1.
            return 0.0
    return product


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum, which warms up at the pace `schedule_decay` (Dozat, 2015)."""

    _rule = staticmethod(rules.nadam)
    _settings = ("beta1", "beta2", "epsilon", "schedule_decay")

    def __init__(
        self,
        learning_rate: float = _SMALL_RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.schedule_decay, self.m_schedule = schedule_decay, 1.0

    def _own_settings(self, indices: Sequence[Index]) -> dict[str, Sequence[float]]:
        settings = super()._own_settings(indices)
        products = [_momentum_product(self.beta1, self.schedule_decay, t) for t in settings["t"]]
        settings["product"], self.m_schedule = products, products[-1]
        return settings


@register
class LAMB(_WithMoments):
    """Adam whose step for each layer is in proportion to the layer's norm (You et al., 2019).

    That norm is kept between `lower_bound` and `upper_bound`, if they are given.
    """

    _rule = staticmethod(rules.lamb)
    _settings = ("beta1", "beta2", "epsilon")

    def __init__(
        self,
        learning_rate: float = _SMALL_RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.lower_bound, self.upper_bound = lower_bound, upper_bound
        self.bias_correction, self.aggregate_num = bias_correction, 45

    def _shared_settings(self) -> dict[str, Any]:
        return super()._shared_settings() | {
            "lower_bound": self.lower_bound or None,
            "upper_bound": self.upper_bound or None,
            "bias_correction": bool(self.bias_correction),
        }


@register
class FTML(_WithMoments):
    """Follow the Moving Leader (Zheng and Kwok, 2017)."""

    _rule = staticmethod(rules.ftml)

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return tuple(zeros_like(weight) for _ in "dvz")


@register
class Ftrl(FusedOptimizer):
    """Follow the Regularized Leader (McMahan et al., 2013).

    The L1 penalty `lamda1` makes weights exactly zero. `beta` damps the first steps.
    """

    _rule = staticmethod(rules.ftrl)
    lazy_update = True
    _settings = ("lamda1", "beta")

    def __init__(
        self,
        lamda1: float = 0.01,
        learning_rate: float = _FTRL_RATE,
        beta: float = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.lamda1, self.beta = lamda1, beta

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_like(weight, wide=True), zeros_like(weight, wide=True)


@register
class AdaGrad(FusedOptimizer):
    """Divides `g` by the root of `eps` plus the sum of its squares so far (Duchi et al., 2011)."""

    _rule = staticmethod(rules.adagrad)
    lazy_update = True

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_like(weight, wide=True)

    def _shared_settings(self) -> dict[str, Any]:
        return super()._shared_settings() | {"epsilon": self.float_stable_eps}


@register
class AdaDelta(FusedOptimizer):
    """Scales `g` by the ratio of recent steps to recent gradients (Zeiler, 2012).

    Both are averaged with decay `rho`. The method has no learning rate.
    """

    _rule = staticmethod(rules.adadelta)
    _settings = ("rho", "epsilon")

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_like(weight, wide=True), zeros_like(weight, wide=True)


@register
class RMSProp(FusedOptimizer):
    """Divides `g` by its root mean square, averaged with decay `gamma1`.

    If `centered`, it divides by the standard deviation and has momentum `gamma2` (Graves, 2013).
    `clip_weights` keeps the weights within plus and minus its value.
    """

    _rule = staticmethod(rules.rmsprop)
    _settings = ("gamma1", "gamma2", "epsilon", "clip_weights")

    def __init__(
        self,
        learning_rate: float = _SMALL_RATE,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return tuple(zeros_like(weight, wide=True) for _ in range(3 if self.centered else 1))


@register
class Test(Optimizer):
    """For testing stores: adds the rescaled gradient, and keeps the new weight as its state."""

    __test__ = False

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_like(weight, wide=True)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        weight += self.rescale_grad * grad
        weight.copyto(state)

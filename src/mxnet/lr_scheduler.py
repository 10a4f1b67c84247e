"""Learning rates that follow the number of updates made."""

import logging
import math
from collections.abc import Sequence
from itertools import pairwise

__all__ = [
    "LRScheduler",
    "FactorScheduler",
    "MultiFactorScheduler",
    "PolyScheduler",
    "CosineScheduler",
]


class LRScheduler:
    """A function from the number of updates to a learning rate.

    Args:
        base_lr: The rate after warming up and before any decay.
        warmup_steps: How many updates the warm-up lasts.
        warmup_begin_lr: The rate at which it starts.
        warmup_mode: 'linear' rises evenly to `base_lr`; 'constant' stays at `warmup_begin_lr`.
    """

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps is {warmup_steps}; it cannot be negative")
        if warmup_begin_lr > base_lr:
            raise ValueError(f"warmup_begin_lr ({warmup_begin_lr}) exceeds base_lr ({base_lr})")
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode is {warmup_mode!r}; it may be 'linear' or 'constant'")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_mode = warmup_steps, warmup_mode
        self.warmup_begin_lr = warmup_begin_lr

    def _rebase(self, base_lr: float) -> None:
        """Behave as if `base_lr` had been given to the constructor."""
        self.base_lr = self.warmup_final_lr = base_lr

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate at an update within the warm-up."""
        if self.warmup_mode == "constant":
            return self.warmup_begin_lr
        rise = self.warmup_final_lr - self.warmup_begin_lr
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


def _announce(num_update: int, rate: float) -> None:
    logging.getLogger(__name__).info("Update %d: the learning rate is now %.5e", num_update, rate)


def _checked_factor(factor: float) -> float:
    if factor > 1:
        raise ValueError(f"factor is {factor}; it must be at most 1, so that the rate decays")
    return factor


class FactorScheduler(LRScheduler):
    """Multiply the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise ValueError(f"step is {step}; it must be at least 1")
        self.step, self.factor, self.stop_factor_lr = step, _checked_factor(factor), stop_factor_lr
        self.count = 0  # The updates whose decay is already in `base_lr`.

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        due = math.ceil((num_update - self.count) / self.step) - 1
        if due > 0:
            self.count += due * self.step
            self.base_lr = max(self.base_lr * self.factor**due, self.stop_factor_lr)
            _announce(num_update, self.base_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiply the rate by `factor` after each of the update counts listed in `step`."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if any(a >= b for a, b in pairwise([0, *step])):
            raise ValueError(f"step is {step}; it must be increasing, and start at 1 or later")
        self.step, self.factor = list(step), _checked_factor(factor)
        self.cur_step_ind = self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        for milestone in self.step[self.cur_step_ind :]:
            if num_update <= milestone:
                break
            self.count, self.cur_step_ind = milestone, self.cur_step_ind + 1
            self.base_lr *= self.factor
            _announce(num_update, self.base_lr)
        return self.base_lr


class _CurveScheduler(LRScheduler):
    """A smooth descent to `final_lr`, from the end of the warm-up until `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update < 1:
            raise ValueError(f"max_update is {max_update}; it must be at least 1")
        self.base_lr_orig, self.final_lr = base_lr, final_lr
        self.max_update, self.max_steps = max_update, max_update - warmup_steps

    def _rebase(self, base_lr: float) -> None:
        super()._rebase(base_lr)
        self.base_lr_orig = base_lr

    def _height(self, progress: float) -> float:
        """Falls from 1 to 0 as `progress` goes from 0 to 1."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        done = num_update - self.warmup_steps
        height = self._height(done / self.max_steps if done < self.max_steps else 1.0)
        self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * height
        return self.base_lr


class PolyScheduler(_CurveScheduler):
    """Decay to `final_lr` at `max_update`, as the remaining fraction to the power `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_CurveScheduler):
    """Decay to `final_lr` at `max_update`, along half a period of a cosine."""

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2

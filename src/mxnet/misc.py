"""The learning rate schedules that came before `mx.lr_scheduler`."""


class LearningRateScheduler:
    """Call it with the number of the iteration for a rate, which starts from `base_lr`."""

    def __init__(self) -> None:
        self.base_lr = 0.01

    def __call__(self, iteration: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class FactorScheduler(LearningRateScheduler):
    """Multiplies the rate by `factor` after every `step` iterations."""

    def __init__(self, step: int, factor: float = 0.1) -> None:
        super().__init__()
        if step < 1 or factor >= 1:
            raise ValueError(f"step must be at least 1 and factor below 1, not {step} and {factor}")
        self.step, self.factor = step, factor

    def __call__(self, iteration: int) -> float:
        return self.base_lr * self.factor ** (iteration // self.step)

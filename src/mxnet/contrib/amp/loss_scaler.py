"""Scaling the loss so that small gradients survive in float16."""

from collections.abc import Iterable

from mxnet import autograd
from mxnet.gluon import Parameter
from mxnet.ndarray.dispatch import apply

_ARRAYS_AT_ONCE = 200


class LossScaler:
    """Halves its scale at each overflow, and doubles it after 2000 steps without one."""

    def __init__(self) -> None:
        self._loss_scale, self._max_loss_scale = 2.0**16, 2.0**24
        self._scale_seq_len, self._unskipped = 2000, 0

    @property
    def loss_scale(self) -> float:
        """The factor for the next backward pass."""
        return self._loss_scale

    def has_overflow(self, params: Iterable[Parameter]) -> bool:
        """Whether any gradient holds an infinity or a NaN. The scale follows the answer."""
        by_device: dict[object, list] = {}
        for param in params:
            for grad in param._grad or ():
                values = grad if grad.stype == "default" else grad.data
                by_device.setdefault(grad.context, []).append(values)
        with autograd.pause():
            parts = [
                grads[start : start + _ARRAYS_AT_ONCE]
                for grads in by_device.values()
                for start in range(0, len(grads), _ARRAYS_AT_ONCE)
            ]
            flags = [apply("multi_all_finite", *part, num_arrays=len(part)) for part in parts]
        overflowed = not all(flag.asnumpy().item() for flag in flags)
        self._unskipped = 0 if overflowed else (self._unskipped + 1) % self._scale_seq_len
        if overflowed:
            self._loss_scale /= 2
        elif not self._unskipped:
            self._loss_scale = min(2 * self._loss_scale, self._max_loss_scale)
        return overflowed

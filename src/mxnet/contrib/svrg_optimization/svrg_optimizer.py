"""The optimizer that lets one kvstore both update weights and sum full gradients."""

import inspect
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, create, register

FULL = "_full"  # Ends the key of a parameter's full gradient.


@register
class _SVRGOptimizer(Optimizer):
    """Stores what is pushed for a full gradient, and gives the rest to `default_optimizer`.

    That is an optimizer, or the name of one to make from `kwargs`.
    """

    def __init__(self, default_optimizer: Any, **kwargs: Any) -> None:
        common = inspect.signature(Optimizer).parameters
        super().__init__(**{name: value for name, value in kwargs.items() if name in common})
        named = isinstance(default_optimizer, str)
        self.default_opt = create(default_optimizer, **kwargs) if named else default_optimizer

    def _is_full(self, index: Any) -> bool:
        return str(self.idx2name.get(index, index)).endswith(FULL)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        if self._is_full(index):
            return None
        return self.default_opt.create_state_multi_precision(index, weight)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if self._is_full(index):
            grad.copyto(weight)
        else:
            self.default_opt.update_multi_precision(index, weight, grad, state)

"""Less common optimizers."""

from collections.abc import Sequence
from typing import Any

from mxnet.ndarray import NDArray, zeros
from mxnet.optimizer.base import Index, register
from mxnet.optimizer.fused import FusedOptimizer, zeros_like
from remx.errors import ShapeError
from remx.operators.updates import rules

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(FusedOptimizer):
    """AdaGrad with one rate for each row of a matrix, for embeddings. It has no weight decay."""

    _rule = staticmethod(rules.group_adagrad)
    lazy_update = True

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: NDArray) -> Any:
        if weight.ndim != 2:
            raise ShapeError(f"GroupAdaGrad updates matrices; this weight has shape {weight.shape}")
        return zeros_like(zeros((len(weight), 1), weight.context, weight.dtype), wide=True)

    def _shared_settings(self) -> dict[str, Any]:
        return super()._shared_settings() | {"epsilon": self.float_stable_eps}

    def _own_settings(self, indices: Sequence[Index]) -> dict[str, Sequence[float]]:
        if any(self._get_wds(indices)):
            raise ValueError("GroupAdaGrad has no weight decay; wd must be 0")
        return super()._own_settings(indices)

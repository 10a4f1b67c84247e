"""The methods of an array that concern autograd."""

from typing import Any, Self

from mxnet.ndarray.conversion import checked_stype
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.operators.sparse.arrays import sparse_zeros, storage_of
from remx.runtime import CONSTANT, Array, Variable, backward


def mark_variable(x: Any, grad: Array, grad_req: str) -> None:
    """Make `x` a leaf of the tape, whose gradient goes to `grad`."""
    if grad_req not in ("write", "add", "null"):
        raise MXNetValueError(f"grad_req is {grad_req!r}; it must be 'write', 'add' or 'null'")
    if grad_req == "null":
        x._source, x._idle_grad = CONSTANT, None if getattr(x, "_is_numpy", False) else grad
    elif grad._spec.shape != x._spec.shape:
        raise ShapeError(f"a variable has shape {x._spec.shape}, its gradient {grad._spec.shape}")
    else:
        x._source = Variable(x._spec, grad, grad_req == "add"), 0


class Gradients(Array):
    _idle_grad: Any = None  # The buffer of a variable whose grad_req is 'null'.

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Have `backward` write this array's gradient to `grad`, or with 'add' add it there.

        The array is cut off from whatever it was computed from. `stype` defaults to its own.
        """
        stype = storage_of(self) if stype is None else checked_stype(stype)
        if stype != "default":
            return mark_variable(self, sparse_zeros(stype, self._spec, self._device), grad_req)
        mark_variable(self, self._allocated(self._spec, self._device, 0), grad_req)

    @property
    def grad(self) -> Any:
        """The array that receives this one's gradient, or None if there is none."""
        source = self._source
        return source[0].grad if source and source[0].is_variable else self._idle_grad

    @property
    def _fresh_grad(self) -> bool:
        """Whether a backward pass has reached this variable since this was last cleared."""
        source = self._source
        return bool(source) and source[0].is_variable and source[0].fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        if self._source and self._source[0].is_variable:
            self._source[0].fresh = bool(fresh)

    def detach(self) -> Self:
        """A view through which no gradient flows."""
        return self._view(self._data)

    def backward(
        self, out_grad: Array | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Find the gradient of `sum(self * out_grad)` for each variable that this depends on.

        `out_grad` is all ones by default. The graph is freed unless `retain_graph` is set.
        """
        if out_grad is not None and not isinstance(out_grad, Array):
            raise MXNetTypeError(f"out_grad must be an NDArray, not {type(out_grad).__name__}")
        backward((self,), (out_grad,), retain_graph=retain_graph, training=train_mode)

"""Overriding the gradient of a value."""

from collections.abc import Callable, Sequence
from typing import Any

from remx.graph import Kind, Primitive, Spec
from remx.primitives.tensor import Tensor, primitive

type Rule = Callable[[Tensor, Tensor], Sequence[Tensor | None]]


@primitive
class CustomGradient(Primitive):
    """The first operand, as if it were computed from the others with the gradient `rule`."""

    kind = Kind.VIEW
    rule: Rule | None

    def infer(self, value: Spec, *_: Spec) -> Spec:
        return value

    def evaluate(self, value: Any, *_: Any) -> Any:
        return value

    def gradient(self, grad: Tensor, result: Tensor, *_: Tensor) -> Sequence[Any]:
        return (None, *self.rule(grad, result)) if self.rule else (None,)


def custom_gradient(value: Tensor, operands: Sequence[Tensor], rule: Rule) -> Tensor:
    """`value`, for which `rule(grad, result)` gives the gradient of each of `operands`.

    The rule may use any tensor of the trace, and is itself differentiated for higher orders.
    """
    return Tensor(CustomGradient(rule), (value, *operands))


def stop_gradient(value: Tensor) -> Tensor:
    return Tensor(CustomGradient(None), (value,))

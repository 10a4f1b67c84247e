"""The machinery of elementwise primitives: broadcasting, dtypes and casts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, ShapeError
from remx.graph import Kind, Primitive, Shape, Spec
from remx.graph.dtypes import BOOL, FLOAT32, FLOAT64, DType, convert, is_float, working_dtype
from remx.kernel import expr
from remx.primitives.tensor import Tensor, Value, Weak, primitive


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if not shape or shape is result:
            continue
        rank = max(len(result), len(shape))
        padded = [(1,) * (rank - len(s)) + s for s in (result, shape)]
        sizes = []
        for a, b in zip(*padded):
            if a is b or b == 1:
                sizes.append(a)
            elif a == 1 or a == b:
                sizes.append(b if type(b) is int or a == 1 else a)
            else:
                listed = " and ".join(map(str, shapes))
                raise ShapeError(f"shapes {listed} cannot be broadcast together")
        result = tuple(sizes)
    return result


def unify(*values: Value) -> list[Tensor]:
    """Give numbers the dtype of the tensors among them, which must all have the same one."""
    dtypes = [v.spec.dtype for v in values if type(v) is Tensor]
    if not dtypes:
        return [P.constant(value, FLOAT64) for value in values]
    for dtype in dtypes:
        if dtype != dtypes[0]:
            raise MXNetTypeError(
                f"operands have dtypes {dtypes[0]} and {dtype}; cast one with astype()"
            )
    return [v if type(v) is Tensor else P.constant(v, dtypes[0]) for v in values]


class Elementwise(Primitive):
    """A function of operands that share a dtype. Calling it applies it to tensors and numbers.

    `derivative(grad, result, *operands)` gives the gradient of each operand. A function that is
    `floating` turns integers into floats first, and a `predicate` gives bools. `cost` is roughly
    the number of machine instructions, by which the compiler chooses between storing a value and
    computing it again. The plan cache tells functions apart by their `name`.
    """

    kind = Kind.ELEMENTWISE

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Any],
        derivative: Callable[..., Any] | None,
        lower: Callable[..., expr.Expr] | None,
        *,
        floating: bool = False,
        predicate: bool = False,
        cost: int = 1,
        on_floats: Callable[..., Any] | None = None,
    ) -> None:
        self.on_floats = on_floats or evaluate  # The same as `evaluate`, with less overhead.
        self.name, self.function, self.derivative, self.lowering = name, evaluate, derivative, lower
        self.floating, self.predicate, self.cost = floating, predicate, cost
        if lower is None:
            self.kind = Kind.OPAQUE  # type: ignore[misc]

    def __call__(self, *values: Value) -> Tensor:
        operands = unify(*values)
        if self.floating and not is_float(operands[0].dtype):
            operands = [x.astype(working_dtype(x.dtype)) for x in operands]
        strong = self.predicate or any(type(value) is Tensor for value in values)
        return (Tensor if strong else Weak)(self, operands)

    def infer(self, *operands: Spec) -> Spec:
        shape = broadcast_shapes(*[x.shape for x in operands])
        return Spec(shape, BOOL if self.predicate else operands[0].dtype)

    def evaluate(self, *operands: Any) -> Any:
        return self.function(*operands)

    def gradient(self, grad: Tensor, result: Tensor, *operands: Tensor) -> Sequence[Any]:
        if self.derivative is None:
            return [None] * len(operands)
        gradients = self.derivative(grad, result, *operands)
        return gradients if len(operands) > 1 else [gradients]

    def lower(self, *operands: expr.Expr) -> expr.Expr:
        assert self.lowering is not None
        return self.lowering(*operands)

    def work(self, result: Spec, *operands: Spec) -> Any:
        return result.size * (1 + self.cost // 8)

    def __repr__(self) -> str:
        return self.name


@primitive
class Cast(Primitive):
    kind = Kind.ELEMENTWISE
    dtype: DType

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, self.dtype)

    def evaluate(self, x: Any) -> Any:
        return convert(x, self.dtype)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Sequence[Any]:
        return (grad.astype(x.dtype),)

    def lower(self, x: expr.Expr) -> expr.Expr:
        return expr.convert(x, self.dtype)


@primitive
class Where(Primitive):
    kind = Kind.ELEMENTWISE

    def infer(self, condition: Spec, a: Spec, b: Spec) -> Spec:
        return Spec(broadcast_shapes(condition.shape, a.shape, b.shape), a.dtype)

    def evaluate(self, condition: Any, a: Any, b: Any) -> Any:
        return np.where(condition, a, b)

    def gradient(self, grad: Tensor, _: Tensor, condition: Tensor, *__: Tensor) -> Sequence[Any]:
        return None, where(condition, grad, 0), where(condition, 0, grad)

    def lower(self, condition: expr.Expr, a: expr.Expr, b: expr.Expr) -> expr.Expr:
        return expr.select(condition, a, b)


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype != dtype:
        return Tensor(Cast(dtype), (x,))
    return x if type(x) is Tensor else Tensor(x.primitive, x.inputs)


def widen(x: Tensor) -> Tensor:
    """Cast to a float type in which a formula of several steps stays accurate."""
    return cast(x, working_dtype(x.dtype))


def where(condition: Tensor, a: Value, b: Value) -> Tensor:
    """`a` where `condition` is not zero, else `b`. Two plain numbers give float32."""
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        a = P.constant(a, FLOAT32)
    return Tensor(Where(), (cast(condition, BOOL), *unify(a, b)))

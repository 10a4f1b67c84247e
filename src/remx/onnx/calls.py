"""ONNX operators as primitives, so that every export rule is a function over tensors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

import remx.primitives as P
from remx.errors import MXNetError
from remx.graph import Dim, Primitive, Size, Spec
from remx.graph.dtypes import INT32, INT64, UINT32, DType, is_float
from remx.primitives import Tensor

OPSET = 18

type Lowering = Callable[..., Tensor | Sequence[Tensor]]
LOWERINGS: dict[type | str, Lowering] = {}  # By class, or by name for elementwise primitives.
F = TypeVar("F", bound=Callable[..., Any])


class NoEquivalentError(MXNetError):
    """ONNX cannot express something."""


class Applied(Tensor):
    """For annotations: the node that a rule lowers, whose primitive is of the rule's class."""

    primitive: Any


class Subgraph(NamedTuple):
    """A loop's body or a branch. It may read any tensor that its operator's rule was given."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Call(Primitive):
    """An ONNX operator. `present` tells which of its input positions are filled."""

    def __init__(
        self, op_type: str, spec: Any, present: Sequence[bool], attributes: dict[str, Any]
    ) -> None:
        self.op_type, self.spec, self.present, self.attributes = op_type, spec, present, attributes

    def infer(self, *_: Spec) -> Any:
        return self.spec

    def evaluate(self, *_: Any) -> Any:
        raise NotImplementedError("an ONNX operator is only written, never run")


def call(op_type: str, spec: Spec | list[Spec], *inputs: Tensor | None, **given: Any) -> Tensor:
    """Apply an ONNX operator whose result has `spec`. For a list of them, see `P.results`."""
    primitive = Call(op_type, spec, [x is not None for x in inputs], given)
    return Tensor(primitive, [x for x in inputs if x is not None])


def lowers(*keys: type | str) -> Callable[[F], F]:
    """Register `rule(node, *operands)`, which restates a primitive in calls and simpler ones."""

    def register(rule: F) -> F:
        LOWERINGS.update(dict.fromkeys(keys, rule))
        return rule

    return register


def ints(sizes: Iterable[Dim]) -> Tensor:
    """Sizes, which may be symbolic, as an int64 vector."""
    listed = list(sizes)
    if any(type(size) is Size for size in listed):
        return P.stack([P.constant(size, INT64) for size in listed])
    return P.constant(np.array(listed, INT64), INT64)


def carrier(dtype: DType) -> DType:
    """The dtype to compute in: runtimes have little arithmetic on bools and narrow integers."""
    if is_float(dtype) or dtype == INT32:
        return dtype
    return INT64 if dtype.itemsize == 8 or dtype == UINT32 else INT32


def carried(op_type: str, spec: Spec, x: Tensor, *others: Tensor | None, **given: Any) -> Tensor:
    """`call`, with the first input and the result passing through their carrier."""
    wide = carrier(x.dtype)
    result = call(op_type, Spec(spec.shape, wide), x.astype(wide), *others, **given)
    return result.astype(spec.dtype)


def zero_or_fail(holds: Tensor, problem: str) -> Tensor:
    """An int64 zero. ONNX has no assertion, so a false condition reads outside an array."""
    index = (~holds).astype(INT64)
    return call("Gather", Spec((), INT64), ints([0]), index, name=problem)

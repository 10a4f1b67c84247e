"""`Custom`: an operator whose forward and backward passes are a user's Python code."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

import remx.primitives as P
from remx.errors import MXNetError
from remx.graph import Primitive, Spec
from remx.graph.dtypes import INT64, DType
from remx.operators.registry import operator
from remx.operators.schema import Attributes, InputSlot
from remx.operators.solver import PartialShape, ShapeOf, Shapes, Solver
from remx.primitives import Tensor
from remx.runtime.caches import remember

Values = Sequence[np.ndarray]
_MOST_WAITING = 1024  # Forward passes of one node whose backward pass may still come.


class Instance(Protocol):
    """The user's object, in which `forward` may leave things for `backward`."""

    def forward(self, training: bool, inputs: Values) -> Values:
        """From the arguments and states, give the outputs and the new states."""

    def backward(self, heads: Values, arguments: Values, results: Values) -> Values:
        """Give the gradient of each argument. `results` is what `forward` gave."""


class Definition(Protocol):
    """What the user has said of an operator. Its inputs are the arguments, then the states."""

    arguments: list[str]
    states: list[str]
    outputs: list[str]

    def shapes(
        self, arguments: Sequence[PartialShape]
    ) -> tuple[Sequence[PartialShape], Sequence[PartialShape]]:
        """The shapes of the inputs and of the outputs."""

    def dtypes(
        self, arguments: Sequence[DType | None]
    ) -> tuple[Sequence[DType | None], Sequence[DType | None]]:
        """The dtypes of the inputs and of the outputs."""

    def instantiate(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> Instance: ...


DEFINITIONS: dict[str, Callable[[dict[str, str]], Definition]] = {}  # By op_type.


def definition(attributes: Attributes) -> Definition:
    name = attributes["op_type"]
    if name not in DEFINITIONS:
        raise MXNetError(f"no op_type {name!r} is registered; see mx.operator.register")
    own = ("op_type", "_eager")
    return DEFINITIONS[name]({key: text for key, text in attributes.items() if key not in own})


class Forward(Primitive):
    """Gives the outputs, the new states, and a ticket by which `Backward` finds its instance.

    It compares by identity, since the user's code may have effects.
    """

    def __init__(
        self, defined: Definition, inputs: list[Spec], outputs: list[Spec], reuses: bool
    ) -> None:
        self.defined, self.inputs, self.outputs, self.reuses = defined, inputs, outputs, reuses
        self.training = P.current_trace().training
        self.differentiated = False
        self.tickets = itertools.count()
        self.waiting: dict[int, Instance] = {}
        self.idle: list[Instance] = []

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [*self.outputs, *self.inputs[len(self.defined.arguments) :], Spec((), INT64)]

    def evaluate(self, *inputs: np.ndarray) -> list[Any]:
        instance = self.take()
        results, ticket = instance.forward(self.training, inputs), next(self.tickets)
        if self.differentiated:
            remember(self.waiting, ticket, instance, _MOST_WAITING)
        else:
            self.give_back(instance)
        return [*results, np.array(ticket, INT64)]

    def take(self) -> Instance:
        with suppress(IndexError):
            return self.idle.pop()
        return self.defined.instantiate(self.inputs, self.outputs)

    def give_back(self, instance: Instance) -> None:
        if self.reuses:
            self.idle[:] = [instance]

    def gradient(
        self, grads: Sequence[Tensor | None], results: Sequence[Tensor], *inputs: Tensor
    ) -> Sequence[Any]:
        self.differentiated = True
        pairs = zip(grads, results[: len(self.outputs)])
        heads = [P.zeros_like(result) if grad is None else grad for grad, result in pairs]
        gradients = P.results(Tensor(Backward(self), (*heads, *inputs, *results)))
        return [*gradients, *[None] * len(self.defined.states)]


@P.primitive
class Backward(Primitive):
    """From the heads and the operands and results of `forward`, gives the arguments' gradients."""

    forward: Forward

    def infer(self, *operands: Spec) -> list[Spec]:
        return self.forward.inputs[: len(self.forward.defined.arguments)]

    def evaluate(self, *operands: np.ndarray) -> Values:
        forward, count = self.forward, len(self.forward.outputs)
        heads, inputs = operands[:count], operands[count : count + len(forward.inputs)]
        *results, ticket = operands[count + len(inputs) :]
        instance = forward.waiting.pop(int(ticket), None)
        if instance is None:
            raise MXNetError(
                f"Custom: over {_MOST_WAITING} calls of one operator await their backward pass"
            )
        gradients = instance.backward(heads, inputs[: len(forward.defined.arguments)], results)
        forward.give_back(instance)
        return gradients

    def gradient(self, *_: Any) -> Sequence[Any]:
        raise MXNetError("Custom: the backward pass of a CustomOp cannot be differentiated")


def _slots(attributes: Attributes) -> list[InputSlot]:
    defined = definition(attributes)
    states = [InputSlot(name, mutable=True) for name in defined.states]
    return [*map(InputSlot, defined.arguments), *states]


@operator("Custom", "_npi_Custom", slots=_slots, outputs=lambda given: definition(given).outputs)
def custom(*data: Tensor, op_type: str, _eager: object = None, **options: str) -> Sequence[Tensor]:
    """Apply the operator that was registered as `op_type` with `mx.operator.register`.

    Further arguments go to the constructor of its CustomOpProp, as text. Each call on NDArrays gets
    a CustomOp of its own, whereas a node of a graph keeps one.
    """
    defined = definition({"op_type": op_type, **options})
    inputs = [Spec(tuple(map(int, x.shape)), x.dtype) for x in data]
    arguments = inputs[: len(defined.arguments)]
    shapes: Sequence[Any] = defined.shapes([spec.shape for spec in arguments])[1]
    dtypes: Sequence[Any] = defined.dtypes([spec.dtype for spec in arguments])[1]
    for name, shape, dtype in zip(defined.outputs, shapes, dtypes):
        if shape is None or None in shape or dtype is None:
            raise MXNetError(f"{op_type} leaves the shape or the dtype of {name!r} unknown")
    outputs = list(map(Spec, shapes, dtypes))
    results = P.results(Tensor(Forward(defined, inputs, outputs, _eager is None), data))
    for state, value in zip(data[len(arguments) :], results[len(outputs) :]):
        P.update(state, value)
    return results[: len(outputs)]


@custom.constraints
def _(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    defined = definition(attributes)
    arguments = shapes.inputs[: len(defined.arguments)]
    try:
        inputs, outputs = defined.shapes([shape.partial for shape in arguments])
    except MXNetError:
        if all(shape.is_known for shape in arguments):
            raise
        return  # The user's rule needs more than is known so far.
    for shape, inferred in zip((*shapes.inputs, *shapes.outputs), (*inputs, *outputs)):
        solver.equal(shape, ShapeOf("infer_shape", inferred), "what infer_shape gives")


@custom.dtypes
def _(inputs: list[DType | None], outputs: list[DType | None], **attributes: Any) -> None:
    defined = definition(attributes)
    arguments = inputs[: len(defined.arguments)]
    if not arguments or arguments[0] is not None:
        for known, inferred in zip((inputs, outputs), defined.dtypes(arguments)):
            known[:] = [new if old is None else old for old, new in zip(known, inferred)]

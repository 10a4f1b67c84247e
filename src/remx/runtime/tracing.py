"""From a Python function over tensors to a program."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import remx.primitives as P
from remx.autodiff import gradients
from remx.autodiff.scan import trim_scans
from remx.graph import Kind, Primitive, Program, Spec, topological_order
from remx.graph.dtypes import FLOAT64
from remx.kernel.expr import Expr, Operand
from remx.kernel.index import Index
from remx.primitives import Tensor

type Body = Callable[..., Sequence[Tensor]]


class Setting(NamedTuple):
    """All that a trace depends on, but for the specs of its arrays."""

    training: bool
    learning: bool
    numpy_shape: bool
    wanted: tuple[bool, ...] | None  # Which arrays get a gradient.
    scalars: int


class Traced(NamedTuple):
    """A program's inputs are the arrays, then any scalars as one vector, then any random key.

    Its outputs are the function's, then a new value for each array in `updated`.
    """

    program: Program
    updated: tuple[int, ...]
    random: bool

    def is_fusable(self) -> bool:
        """Whether it is one pure result from loop kernels, which can neither fail nor be missed."""
        outputs = self.program.outputs
        if len(outputs) != 1 or self.updated or self.random:
            return False
        kinds = {node.primitive.kind for node in topological_order(outputs) if node.inputs}
        return kinds.isdisjoint((Kind.OPAQUE, Kind.CONTRACT))


@P.primitive
class _Scalar(Primitive):
    """One number of the vector of run-time scalars."""

    kind = Kind.VIEW
    position: int

    def infer(self, vector: Spec) -> Spec:
        return Spec((), vector.dtype)

    def evaluate(self, vector: Any) -> Any:
        return vector[self.position]

    def lower(self, index: tuple[Index, ...], vector: Operand) -> Expr:
        return vector.at((Index({}, self.position),))


def trace(body: Body, setting: Setting, specs: Sequence[Spec], stable: frozenset[int]) -> Traced:
    arrays = [P.placeholder(spec) for spec in specs]
    vector = P.placeholder(Spec((setting.scalars,), FLOAT64))
    scalars = [P.Weak(_Scalar(position), (vector,)) for position in range(setting.scalars)]
    with P.Trace(setting.training, setting.learning) as state:
        outputs = list(body(*arrays, *scalars))
        heads, results = [], []
        if setting.wanted:
            heads = [P.placeholder(output.spec) for output in outputs]
            wanted = [x for x, wants in zip(arrays, setting.wanted) if wants]
            results = gradients(outputs, heads, wanted)
    updated = tuple(number for number, x in enumerate(arrays) if x in state.updates)
    outputs += [state.updates[arrays[number]] for number in updated]
    roots = trim_scans([*outputs, *results])
    program = Program(
        inputs=[
            *arrays,
            *([vector] if scalars else []),
            *([] if state.key is None else [state.key]),
        ],
        outputs=roots[: len(outputs)],
        heads=heads,
        gradients=roots[len(outputs) :],
        stable=frozenset() if setting.wanted else stable - set(updated),
    )
    return Traced(program, updated, state.key is not None)

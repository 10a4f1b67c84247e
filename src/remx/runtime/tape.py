"""The backward pass over the tape."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from remx.errors import MXNetError, ShapeError
from remx.runtime.array import Array
from remx.runtime.function import Function
from remx.runtime.mode import MODE
from remx.runtime.steps import Step, Variable

_add = Function(lambda total, x: (total + x.astype(total.dtype),))
_copy = Function(lambda x: (x,))
_cast_like = Function(lambda x, model: (x.astype(model.dtype),))


def summed(total: Any, term: Array) -> Array:
    """The sum of two gradients. That of two sparse ones is sparse, unless it is recorded."""
    if total._pattern and not MODE.recording:
        return total._plus(term)
    return _add((total, term))[0]


def backward(
    outputs: Sequence[Array],
    heads: Sequence[Array | None],
    *,
    inputs: Sequence[Array] | None = None,
    retain_graph: bool = False,
    create_graph: bool = False,
    training: bool = True,
) -> list[Any]:
    """Differentiate `sum(output * head)`, where a head of None is all ones.

    With `inputs`, return their gradients. Without, deliver them to every variable reached.
    """
    for output in outputs:
        if output._source is None or (output._source and not output._source[0].alive):
            raise MXNetError(
                "Cannot differentiate an array that is not in a computational graph: compute it "
                "under autograd.record(), and pass retain_graph=True to differentiate it twice"
            )
    roots = [(output, head) for output, head in zip(outputs, heads, strict=True) if output._source]
    if not roots:
        raise MXNetError(
            "There are no inputs in the computation graph that require gradients: "
            "call attach_grad() on them before recording"
        )
    steps, uses = _reachable([output._source for output, _ in roots])
    for number, x in enumerate(inputs or ()):
        if not x._source or x._source[0] not in uses:
            raise MXNetError(
                f"Cannot differentiate with respect to variable {number}: it has no gradient "
                "attached, or the outputs were not computed from it"
            )

    before = MODE.recording, MODE.training
    MODE.recording, MODE.training = create_graph, training
    try:
        walk = _Walk(type(outputs[0]), uses, inputs, create_graph)
        for output, head in roots:
            walk.start(output, head)
        for step in steps:
            walk.visit(step)
            if not retain_graph:
                step.release()
        return walk.deliver() if inputs is None else [walk.total(x) for x in inputs]
    finally:
        MODE.recording, MODE.training = before


def _reachable(sources: list[tuple[Step, int]]) -> tuple[list[Step], dict[Step, int]]:
    """The steps behind `sources`, latest first, and how often each step or variable is used."""
    uses: dict[Step, int] = {}
    steps = []
    while sources:
        step = sources.pop()[0]
        if step in uses:
            uses[step] += 1
        elif step.alive:
            uses[step] = 1
            if not step.is_variable:
                steps.append(step)
                sources += step.sources
    steps.sort(key=attrgetter("serial"), reverse=True)
    return steps, uses


class _Walk:
    """The gradients gathered so far."""

    def __init__(
        self,
        kind: type[Array],
        uses: dict[Step, int],
        inputs: Sequence[Array] | None,
        recorded: bool,
    ) -> None:
        self.kind, self.uses, self.recorded = kind, uses, recorded
        self.kept = {x._source for x in inputs or ()}
        self.writes_variables = inputs is None and not recorded
        self.totals: dict[tuple[Step, int], Array] = {}

    def start(self, output: Array, head: Array | None) -> None:
        if head is None:
            head = self.kind._allocated(output._spec, output._device, 1)
        elif head._spec.shape != output._spec.shape:
            raise ShapeError(
                f"a head gradient has shape {head._spec.shape}, its output {output._spec.shape}"
            )
        elif head._spec.dtype != output._spec.dtype:
            (head,) = _cast_like((head, output))
        elif output._source[0].is_variable or output._source in self.kept:
            (head,) = _copy((head,))  # It would be handed on as a gradient.
        else:
            self.writes_variables &= not self._is_a_gradient(head)
        self._accumulate(output._source, head)

    def _is_a_gradient(self, head: Array) -> bool:
        memory = head._storage or head
        variables = (step for step in self.uses if isinstance(step, Variable))
        return any((v.grad._storage or v.grad) is memory for v in variables)

    def visit(self, step: Step) -> None:
        totals = self.totals
        take = totals.get if self.kept else totals.pop
        heads = [take((step, number), None) for number in range(len(step.results))]
        if self.recorded:
            gradients = step.pull_back_recorded(heads, self.kind)
        else:
            into = [self._sole_destination(source[0]) for source in step.sources]
            gradients = step.pull_back(heads, into, self.kind)
        for source, gradient in zip(step.sources, gradients):
            self._accumulate(source, gradient)

    def _sole_destination(self, step: Any) -> Array | None:
        """The buffer of a variable whose gradient has a single term, to be written in place."""
        if step.is_variable and self.writes_variables and not step.accumulate:
            return (
                step.grad if self.uses[step] == 1 and step.grad._spec == step.results[0] else None
            )
        return None

    def _accumulate(self, source: tuple[Step, int], gradient: Array) -> None:
        total = self.totals.get(source)
        self.totals[source] = gradient if total is None else summed(total, gradient)

    def total(self, x: Array) -> Array:
        total = self.totals.get(x._source)
        return self.kind._allocated(x._spec, x._device, 0) if total is None else total

    def deliver(self) -> list[Any]:
        for (variable, _), total in self.totals.items():
            if isinstance(variable, Variable):
                variable.fresh, grad = True, variable.grad
                if grad._pattern and total is not grad and not self.recorded:
                    grad._take(summed(grad, total) if variable.accumulate else total)  # type: ignore[attr-defined]
                elif variable.accumulate:
                    _add((grad, total), into=(grad,))
                elif total is not grad:
                    _copy((total,), into=(grad,))
        return []

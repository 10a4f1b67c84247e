"""Loops inside a plan: a scan's body is compiled once, and listed again for each turn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import remx.primitives as P
from remx.autodiff.scan import Scan
from remx.compiler.layout import dense
from remx.compiler.plans import Place
from remx.compiler.rewriting import Rule
from remx.compiler.schedule import Schedule
from remx.graph import Binding, Dim, Primitive, Program, Spec
from remx.kernel.kernels import Buffer, Evaluation, View
from remx.primitives import Tensor
from remx.primitives.tensor import Item


@dataclass(frozen=True, eq=False)
class Sweep(Primitive):
    """A `Scan` that stacks all its body's results. Carry `n` is the last turn's `feeds[n]`."""

    body: Program
    feeds: tuple[int, ...]
    sequences: int
    steps: Dim
    reverse: bool

    def infer(self, *_: Spec) -> list[Spec]:
        return [Spec((self.steps, *y.shape), y.dtype) for y in self.body.outputs]

    def evaluate(self, *operands: Any) -> list[np.ndarray]:
        outputs, carries = self.body.outputs, len(self.feeds)
        body = Program(self.body.inputs, [*(outputs[n] for n in self.feeds), *outputs])
        return Scan(body, carries, self.sequences, self.steps, self.reverse).evaluate(*operands)[
            carries:
        ]


def swept(node: Tensor) -> list[Tensor] | None:
    """The results of a scan by way of a sweep, unless it may stop early."""
    scan = node.primitive
    assert isinstance(scan, Scan)
    if scan.guard is not None or scan.steps == 0:
        return None
    distinct = {y: number for number, y in enumerate(dict.fromkeys(scan.body.outputs))}
    places = [distinct[y] for y in scan.body.outputs]
    invariants = frozenset(range(scan.carries + scan.sequences, len(node.inputs)))
    body = Program(scan.body.inputs, list(distinct), stable=invariants)
    sweep = Sweep(body, tuple(places[: scan.carries]), scan.sequences, scan.steps, scan.reverse)
    stacks = P.results(Tensor(sweep, [dense(x) for x in node.inputs]))
    last = [stacks[place][0 if scan.reverse else -1] for place in sweep.feeds]
    return [*last, *(stacks[place] for place in places[scan.carries :])]


class Repeat(NamedTuple):
    """A sweep with its body lowered: the steps that run once, and those of each turn."""

    sweep: Sweep
    body: Schedule
    once: Sequence[Any]
    each: Sequence[Any]
    operands: Sequence[View]
    stacks: Sequence[Buffer]

    @classmethod
    def of(cls, step: Evaluation, body: Schedule, stages: Sequence[Sequence[Any]]) -> Repeat:
        assert isinstance(step.primitive, Sweep)
        stacks = [
            Buffer(spec.size, spec.dtype) if view is None else view.buffer
            for view, spec in zip(step.results, step.primitive.infer())
        ]
        return cls(step.primitive, body, stages[0], stages[1], step.operands, stacks)

    @property
    def buffers(self) -> list[Buffer]:
        edges = {*self.body.inputs, *self.body.outputs}
        inner = [b for part in (*self.once, *self.each) for b in part.buffers if b not in edges]
        return [*(view.buffer for view in self.operands), *self.stacks, *inner]

    def summary(self) -> str:
        return f"{self.sweep.steps} times: " + "; ".join(step.summary() for step in self.each)

    def turns(self, binding: Binding, places: dict[Buffer, Place]) -> Iterator[dict[Buffer, Place]]:
        """For each turn, where the body's inputs and outputs are."""
        sweep, carries = self.sweep, len(self.sweep.feeds)
        own, moving = dict(places), []
        for number, (inner, view) in enumerate(zip(self.body.inputs, self.operands)):
            slot, offset = places[view.buffer]
            own[inner] = slot, offset + binding(view.offset) * inner.dtype.itemsize
            if carries <= number < carries + sweep.sequences:
                moving.append((inner, *own[inner]))
        moving += [(inner, *places[stack]) for inner, stack in zip(self.body.outputs, self.stacks)]
        strides = [binding(inner.size) * inner.dtype.itemsize for inner, *_ in moving]
        for turn in range(binding(sweep.steps))[:: -1 if sweep.reverse else 1]:
            for (inner, slot, offset), stride in zip(moving, strides):
                own[inner] = slot, offset + turn * stride
            yield own
            for carry, feed in zip(self.body.inputs, sweep.feeds):
                own[carry] = own[self.body.outputs[feed]]


def unrolled(
    steps: Iterable[Any], places: dict[Buffer, Place], binding: Binding
) -> Iterator[tuple[Any, dict[Buffer, Place]]]:
    """Every step that runs, with the places of its buffers, which hold until the next is taken."""
    for step in steps:
        if isinstance(step, Repeat):
            for turn, own in enumerate(step.turns(binding, places)):
                yield from unrolled(step.each if turn else (*step.once, *step.each), own, binding)
        else:
            yield step, places


def sweep_rule() -> Rule:
    """For the rules of one program: turns the results of scans into those of sweeps."""
    known = cache(swept)

    def to_sweep(node: Tensor) -> Tensor | None:
        assert isinstance(node.primitive, Item)
        results = known(node.inputs[0]) if isinstance(node.inputs[0].primitive, Scan) else None
        return None if results is None else results[node.primitive.position]

    return to_sweep

"""`Scan`: a loop as one primitive. It lives here because its gradient differentiates its body."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import remx.primitives as P
from remx.autodiff import gradients
from remx.autodiff.substitution import substitute
from remx.errors import MXNetTypeError, ShapeError
from remx.graph import Dim, Kind, Primitive, Program, Spec, topological_order
from remx.graph.dtypes import FLOAT64, UINT64, is_float
from remx.primitives import Tensor
from remx.primitives.contraction import Contract
from remx.primitives.tensor import Item
from remx.primitives.views import Broadcast, Reshape, Transpose

type Step = Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]

_COSTLY = (Kind.CONTRACT, Kind.REDUCE, Kind.OPAQUE)
_COST_WORTH_SAVING = 20  # That of a transcendental function.


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Primitive):
    """Run `body` for each of `steps` positions, from the last one if `reverse`.

    The operands are the first value of each carry, the sequences, and the invariants; the body's
    inputs match them, with one slice for each sequence. Its outputs are the new carries, then
    values of that step. The results are the last carries, then those values stacked by position.

    `guard` is the position of a 0-d bool among the carries and slices. A step at which it is false
    does not run: the carries stay, and its values are zero.

    The values of a step include whatever a gradient might want to read again. Once no more
    gradients will be taken, `trim_scans` removes those that nothing reads.
    """

    body: Program
    carries: int
    sequences: int
    steps: Dim
    reverse: bool = False
    guard: int | None = None

    def __repr__(self) -> str:
        return f"Scan({self.steps} steps, {self.carries} carries, {self.sequences} sequences)"

    def split(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The carries, the sequences and the invariants."""
        first, second = self.carries, self.carries + self.sequences
        return list(operands[:first]), list(operands[first:second]), list(operands[second:])

    def infer(self, *operands: Spec) -> list[Spec]:
        values = self.body.outputs[self.carries :]
        return [*operands[: self.carries], *[Spec((self.steps, *y.shape), y.dtype) for y in values]]

    @cached_property
    def _instructions(self) -> tuple[list[tuple[Callable[..., Any], list[int]]], list[int]]:
        slots = {node: slot for slot, node in enumerate(self.body.inputs)}
        calls = []
        for node in topological_order(self.body.outputs, slots):
            calls.append((node.primitive.evaluate, [slots[x] for x in node.inputs]))
            slots[node] = len(slots)
        return calls, [slots[y] for y in self.body.outputs]

    def evaluate(self, *operands: Any) -> list[Any]:
        carries, sequences, invariants = self.split(operands)
        calls, outputs = self._instructions
        allocate: Any = np.empty if self.guard is None else np.zeros
        stacks = [
            allocate((self.steps, *y.shape), y.dtype) for y in self.body.outputs[self.carries :]
        ]
        for position in range(self.steps)[:: -1 if self.reverse else 1]:
            values = [*carries, *[sequence[position] for sequence in sequences], *invariants]
            if self.guard is not None and not values[self.guard]:
                if self.guard < self.carries:
                    break
                continue
            for evaluate, slots in calls:
                values.append(evaluate(*[values[slot] for slot in slots]))
            carries = [values[slot] for slot in outputs[: self.carries]]
            for stack, slot in zip(stacks, outputs[self.carries :]):
                stack[position] = values[slot]
        return [*carries, *stacks]

    def gradient(
        self, grads: Sequence[Tensor | None], results: Sequence[Tensor], *operands: Tensor
    ) -> Sequence[Any]:
        return _Adjoint(self, grads, results, operands).gradients()


def scan(
    step: Step,
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    reverse: bool = False,
    *,
    steps: Dim | None = None,
    guard: int | None = None,
    unhoisted: Iterable[Tensor] = (),
) -> tuple[list[Tensor], list[Tensor]]:
    """Loop `step(carries, slices) -> (carries, values)`; give the last carries and stacked values.

    `step` may use any outer tensor. What it computes from those alone is done once, before the
    loop, unless it depends on a tensor of `unhoisted`. `steps` is needed if there is no sequence.
    See `Scan` for `guard`.
    """
    if any(x.ndim == 0 for x in sequences):
        raise ShapeError("a sequence needs an axis to loop over")
    steps = sequences[0].shape[0] if steps is None else steps
    if any(x.shape[0] != steps for x in sequences):
        lengths = ", ".join(str(x.shape[0]) for x in sequences)
        raise ShapeError(f"the sequences must have one length, but they have {lengths}")
    old = [P.placeholder(x.spec) for x in carries]
    slices = [P.placeholder(Spec(x.shape[1:], x.dtype)) for x in sequences]
    outer = P.current_trace()
    with P.Trace(outer.training, outer.learning) as inner:
        new, values = step(list(old), list(slices))
    _check_carries(old, new)

    # State that the step updates, such as running statistics, is carried too.
    states = [x for x in inner.updates if {*old, *slices}.isdisjoint(topological_order([x]))]
    keys = [] if inner.key is None else [(inner.key, _step_keys(steps))]
    carried = [*zip(old, carries), *[(x, P.latest(x)) for x in states]]
    final, stacked = _loop(
        carried,
        [*zip(slices, sequences), *keys],
        [*new, *[inner.updates[x] for x in states]],
        values,
        steps,
        reverse,
        None if guard is None else [*old, *slices][guard],
        unhoisted,
    )
    for state, value in zip(states, final[len(old) :]):
        P.update(state, value)
    return final[: len(old)], stacked


def _check_carries(old: Sequence[Tensor], new: Sequence[Tensor]) -> None:
    if len(old) != len(new):
        raise ShapeError(f"a step takes {len(old)} states, but gives {len(new)}")
    for number, (before, after) in enumerate(zip(old, new)):
        if before.spec != after.spec:
            error = ShapeError if before.shape != after.shape else MXNetTypeError
            raise error(f"a step turns state {number} from {before.spec} into {after.spec}")


def _step_keys(steps: Dim) -> Tensor:
    return (P.random_uniform((steps, *P.KEY_SPEC.shape), FLOAT64) * 2.0**53).astype(UINT64)


def _loop(
    carried: Sequence[tuple[Tensor, Tensor]],
    sliced: Sequence[tuple[Tensor, Tensor]],
    new: Sequence[Tensor],
    values: Sequence[Tensor],
    steps: Dim,
    reverse: bool,
    guard: Tensor | None,
    unhoisted: Iterable[Tensor] = (),
) -> tuple[list[Tensor], list[Tensor]]:
    """Make a Scan of a traced step. The pairs are a variable of the step and its operand."""
    bound = dict([*carried, *sliced])
    bound |= {x: x for x in unhoisted if x not in bound}
    roots = [*new, *values]
    bound |= {x: x for x in _invariants(roots, bound)}
    inputs = {x: P.placeholder(x.spec) for x in bound}
    outputs = substitute(roots, inputs)
    new, values = outputs[: len(new)], outputs[len(new) :]

    variables = list(inputs.values())
    saved = [*variables[: len(new)], *_worth_saving(outputs, values)]
    positions = {y: n for n, y in enumerate(dict.fromkeys([*values, *saved]), len(new))}
    primitive = Scan(
        Program(variables, [*new, *positions]),
        len(carried),
        len(sliced),
        steps,
        reverse,
        None if guard is None else list(bound).index(guard),
    )
    results = P.results(Tensor(primitive, list(bound.values())))
    return list(results[: len(new)]), [results[positions[y]] for y in values]


def _invariants(roots: Sequence[Tensor], variables: Collection[Tensor]) -> list[Tensor]:
    """The tensors that the loop reads but need not compute. Numbers and broadcasts stay in it."""
    order = topological_order(roots, variables)
    varying = set(variables)
    numbers: set[Tensor] = set()
    for node in order:
        kind = node.primitive.kind
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
        elif numbers.issuperset(node.inputs) and kind is (
            Kind.VIEW if node.inputs else Kind.ELEMENTWISE
        ):
            numbers.add(node)
    read, found = set(roots), []
    for node in reversed(order):
        if node in read and node not in numbers:
            if node in varying or isinstance(node.primitive, Broadcast):
                read.update(node.inputs)
            else:
                found.append(node)
    return found[::-1]


def _identity(node: Tensor) -> Any:
    """Equal for two nodes that pick the same result of one primitive."""
    return (node.inputs[0], node.primitive.position) if isinstance(node.primitive, Item) else node


def _worth_saving(outputs: Sequence[Tensor], stacked: Sequence[Tensor]) -> Iterator[Tensor]:
    """The values of a step that a gradient should read rather than compute again."""
    present = set(map(_identity, stacked))
    for node in topological_order(outputs):
        primitive = node.primitive
        if isinstance(node.spec, list):
            yield from (y for y in P.results(node) if _identity(y) not in present)
        elif not isinstance(primitive, Item) and (
            primitive.kind in _COSTLY or getattr(primitive, "cost", 0) >= _COST_WORTH_SAVING
        ):
            yield node


class _Adjoint:
    """The loop that runs a Scan's steps the other way, on gradients."""

    def __init__(
        self,
        forward: Scan,
        grads: Sequence[Tensor | None],
        results: Sequence[Tensor],
        operands: Sequence[Tensor],
    ) -> None:
        self.forward, self.grads = forward, grads
        body, count = forward.body, forward.carries
        self.carries, self.slices, self.invariants = forward.split(body.inputs)
        _, sequences, invariants = forward.split(operands)
        self.outer = dict(zip(self.invariants, invariants))
        # For each value of a step that exists for all steps, where it does.
        self.stacks: dict[Any, Tensor] = {
            _identity(y): stack
            for y, stack in zip(body.outputs[count:], results[count:])
            if y not in self.outer
        }
        self.stacks |= dict(zip(self.slices, sequences))

    def gradients(self) -> list[Tensor | None]:
        forward = self.forward
        body = forward.body
        carried: list[tuple[Tensor, Tensor]] = []
        outputs, heads = [], []
        for number, (y, grad) in enumerate(zip(body.outputs, self.grads)):
            if is_float(y.dtype) and (grad is not None or number < forward.carries):
                head = P.placeholder(y.spec)
                outputs.append(y)
                heads.append(head)
                if number < forward.carries:
                    carried.append((head, P.zeros_like(y) if grad is None else grad))
                elif grad is not None:
                    self.stacks[head] = grad
        wanted = [x for x in body.inputs if is_float(x.dtype)]
        local = dict(zip(wanted, gradients(outputs, heads, wanted)))
        carries = [x for x in self.carries if x in local]
        nonzero = {x for x, grad in local.items() if P.constant_value(grad) != 0}
        slices = [x for x in self.slices if x in nonzero]
        new = [local[x] for x in carries]

        # An invariant's gradient is a sum over steps. A sum of matrix products is one product.
        products, summed = [], []
        for x in (x for x in self.invariants if x in nonzero):
            terms = list(_terms(local[x]))
            products += [(x, term) for term in terms if isinstance(term.primitive, Contract)]
            if others := [term for term in terms if not isinstance(term.primitive, Contract)]:
                zero = P.widen(P.zeros_like(x))
                total = P.placeholder(zero.spec)
                summed.append(x)
                carried.append((total, P.full(zero.shape, 0, zero.dtype)))
                new.append(sum(map(P.widen, others), total))
        factors = [_beneath_views(factor) for _, term in products for factor in term.inputs]
        values = [local[x] for x in slices]
        # A step that is skipped must give zero factors, whatever the sequences hold there.
        values += [y for y in factors if y not in self or forward.guard is not None]

        final, stacked = self._run(carried, new, values)
        found = dict(zip([*carries, *summed], final)) | dict(zip(slices, stacked))
        self.stacks |= dict(zip(map(_identity, values), stacked))
        for x, term in products:
            whole = self._summed_over_steps(term)
            found[x] = found[x].astype(x.dtype) + whole if x in found else whole
        return [found.get(x) for x in body.inputs]

    def _run(
        self, carried: list[tuple[Tensor, Tensor]], new: list[Tensor], values: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        forward = self.forward
        guards = [] if forward.guard is None else [forward.body.inputs[forward.guard]]
        roots = [*new, *values, *guards]
        slices: dict[Any, Tensor] = {}
        replacements = dict(self.outer)
        for node in topological_order(roots, self):
            for x in node.inputs:
                self._read(x, slices, replacements)
        for x in roots:
            self._read(x, slices, replacements)
        roots = substitute(roots, replacements)
        return _loop(
            carried,
            [(x, self.stacks[key]) for key, x in slices.items()],
            roots[: len(new)],
            roots[len(new) : len(new) + len(values)],
            forward.steps,
            not forward.reverse,
            roots[-1] if guards else None,
        )

    def __contains__(self, node: Any) -> bool:
        """Whether the backward loop can read this value of a step from a stack."""
        return _identity(node) in self.stacks

    def _read(
        self, node: Tensor, slices: dict[Any, Tensor], replacements: dict[Tensor, Tensor]
    ) -> None:
        if node in self:
            replacements[node] = slices.setdefault(_identity(node), P.placeholder(node.spec))

    def _summed_over_steps(self, term: Tensor) -> Tensor:
        product = term.primitive
        assert isinstance(product, Contract)
        a, b = map(self._stack, term.inputs)
        a = P.move_axis(a, 0, a.ndim - 1 - product.depth)
        return P.contract(a, P.move_axis(b, 0, product.batch), product.batch, product.depth + 1)

    def _stack(self, node: Tensor) -> Tensor:
        match node.primitive:
            case Transpose(axes):
                return self._stack(node.inputs[0]).transpose(0, *[axis + 1 for axis in axes])
            case Reshape(shape):
                return self._stack(node.inputs[0]).reshape(self.forward.steps, *shape)
        return self.stacks[_identity(node)]


def _terms(total: Tensor) -> Iterator[Tensor]:
    pending = [total]
    while pending:
        node = pending.pop()
        if node.primitive is P.add and all(P.same_shape(x.shape, node.shape) for x in node.inputs):
            pending += node.inputs
        else:
            yield node


def _beneath_views(node: Tensor) -> Tensor:
    while isinstance(node.primitive, Transpose | Reshape):
        node = node.inputs[0]
    return node


def trim_scans(roots: Sequence[Tensor]) -> list[Tensor]:
    """The same values, from loops that compute only what is read. They have no gradient."""
    order = topological_order(roots)
    if not any(isinstance(node.primitive, Scan) for node in order):
        return list(roots)
    live = set(roots)
    used: dict[Tensor, set[int]] = {}
    trimmed: dict[Tensor, tuple[Scan, list[int], list[int]]] = {}
    for node in reversed(order):
        if node not in live:
            continue
        if isinstance(node.primitive, Scan):
            trimmed[node] = _trimmed(node.primitive, used[node])
            live.update(node.inputs[number] for number in trimmed[node][1])
            continue
        live.update(node.inputs)
        if isinstance(node.primitive, Item):
            used.setdefault(node.inputs[0], set()).add(node.primitive.position)

    copies: dict[Tensor, Tensor] = {}
    for node in filter(live.__contains__, order):
        primitive, inputs = node.primitive, node.inputs
        if node in trimmed:
            primitive, inputs = trimmed[node][0], tuple(inputs[n] for n in trimmed[node][1])
        elif isinstance(primitive, Item) and inputs[0] in trimmed:
            primitive = Item(trimmed[inputs[0]][2].index(primitive.position))
        inputs = tuple(copies[x] for x in inputs)
        unchanged = primitive is node.primitive and inputs == node.inputs
        copies[node] = node if unchanged else type(node)(primitive, inputs)
    return [copies[root] for root in roots]


def _trimmed(loop: Scan, used: set[int]) -> tuple[Scan, list[int], list[int]]:
    """A loop with only the results in `used`, and which operands and results it keeps."""
    body, kept = loop.body, set(used)
    while True:
        results = sorted(kept)
        outputs = trim_scans([body.outputs[number] for number in results])
        read = set(topological_order(outputs))
        needed = {n for n, x in enumerate(body.inputs) if x in read or n == loop.guard}
        carries = {number for number in needed | kept if number < loop.carries}
        if carries <= kept:
            break
        kept |= carries
    operands = sorted(needed | carries)
    smaller = replace(
        loop,
        body=Program([body.inputs[number] for number in operands], outputs),
        carries=len(carries),
        sequences=sum(0 <= number - loop.carries < loop.sequences for number in operands),
        guard=None if loop.guard is None else operands.index(loop.guard),
    )
    return smaller, operands, results

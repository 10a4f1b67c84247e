"""Connectionist temporal classification, from Graves, Fernández, Gomez and Schmidhuber (2006)."""

import math
from typing import Annotated, Literal

import remx.primitives as P
from remx.autodiff.scan import scan
from remx.errors import MXNetValueError
from remx.graph.dtypes import INT64
from remx.operators.registry import operator
from remx.operators.schema import If, Indices, OwnDType
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor

_IMPOSSIBLE = -1e30  # The logarithm of zero, kept finite so that no gradient is NaN.


def _log_sum(*terms: Tensor) -> Tensor:
    top = terms[0]
    for term in terms[1:]:
        top = P.maximum(top, term)
    top = P.stop_gradient(top)
    first, *others = (P.exp(term - top) for term in terms)
    return top + P.log(sum(others, first))


def _lengths(given: Tensor, longest: Tensor | int, name: str) -> Tensor:
    lengths = given.astype(INT64)
    fits = (lengths >= 0) & (lengths <= longest)
    message = f"CTCLoss: one of {name} is negative, or longer than its axis"
    return P.require(lengths, fits, message, MXNetValueError)


@operator(
    "CTCLoss", "_contrib_CTCLoss", "_contrib_ctc_loss", "ctc_loss", outputs=("output0",), hidden=2
)
def ctc_loss(
    data: Tensor,
    label: Indices,
    data_lengths: Annotated[Tensor | None, If("use_data_lengths"), OwnDType] = None,
    label_lengths: Annotated[Tensor | None, If("use_label_lengths"), OwnDType] = None,
    *,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Tensor:
    """The negative log-likelihood of each label sequence, summed over all its alignments.

    `data` holds scores before the softmax, of shape (time, batch, classes), and `label` has the
    shape (batch, longest label). The first or the last class is the blank. Without
    `label_lengths`, a label ends at its first 0 if the blank is first, and else at its first -1.
    A label that cannot be aligned in the time given has an infinite loss and a zero gradient.
    """
    (time, batch, classes), longest = data.shape, label.shape[1]
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    symbols, places = label.astype(INT64), P.positions(label.shape, 1)
    if label_lengths is None:
        ends = P.where(P.equal(symbols, padding), places, longest)
        lengths = P.reduce_min(P.pad(ends, [(0, 0), (0, 1)], longest), 1, keepdims=True)
    else:
        lengths = _lengths(label_lengths, longest, "label_lengths")[:, None]
    known = (places >= lengths) | ((symbols >= 0) & (symbols < classes))
    symbols = P.require(symbols, known, "CTCLoss: a label is not one of the classes of data")

    # The states of an alignment: a blank before, between and after the symbols.
    states = P.pad(symbols, [(0, 0), (1, 1 if longest else 0)], blank, steps=(1, 2))
    state_numbers = P.positions(states.shape, 1)
    two_back = P.pad(states, [(0, 0), (2, -2)], blank)
    may_skip = P.equal(state_numbers & 1, 1) & P.not_equal(states, two_back)

    scores, running = P.widen(data), []
    if data_lengths is not None:
        durations = _lengths(data_lengths, time, "data_lengths")
        running = [P.positions(data.shape, 0) < P.along(durations, 1, 3)]
        scores = P.where(running[0], scores, 0)
    scores = scores - P.stop_gradient(P.reduce_max(scores, 2, keepdims=True))
    normalizer = P.log(P.reduce_sum(P.exp(scores), 2, keepdims=True))
    emissions = P.maximum(P.take_along_axis(scores, states[None], 2) - normalizer, _IMPOSSIBLE)

    def step(old: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        earlier = P.pad(old[0], [(0, 0), (2, 0)], _IMPOSSIBLE)
        skipped = P.where(may_skip, earlier[:, :-2], _IMPOSSIBLE)
        new = _log_sum(old[0], earlier[:, 1:-1], skipped) + slices[0]
        return [P.where(slices[1], new, old[0]) if running else new], []

    start = P.where(P.equal(state_numbers, 0), P.constant(0, scores.dtype), _IMPOSSIBLE)
    (reached,), _ = scan(step, [P.broadcast_to(start, states.shape)], [emissions, *running])
    reached = P.pad(reached, [(0, 0), (1, 0)], _IMPOSSIBLE)
    total = _log_sum(*(P.take_along_axis(reached, 2 * lengths + end, 1) for end in (0, 1)))
    return P.where(total < _IMPOSSIBLE / 2, math.inf, -total).reshape(batch).astype(data.dtype)


@ctc_loss.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.rank(shapes.data, 3, "(time, batch, classes)")
    batch = shapes.data[1]
    solver.equal(shapes.label, (batch, UNKNOWN), "(batch, longest label)")
    for shape in (shapes.data_lengths, shapes.label_lengths, shapes.output):
        solver.equal(shape, (batch,), "(batch,)")

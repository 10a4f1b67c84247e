"""The likelihood of self-exciting point processes."""

import remx.primitives as P
from remx.autodiff.scan import scan
from remx.graph.dtypes import FLOAT64, INT64
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor


@operator("_contrib_hawkesll", outputs=("output", "out_state"))
def hawkes_log_likelihood(
    lda: Tensor,
    alpha: Tensor,
    beta: Tensor,
    state: Tensor,
    lags: Tensor,
    marks: Indices,
    valid_length: Indices,
    max_time: Tensor,
) -> tuple[Tensor, Tensor]:
    """The log-likelihood of each sample under K independent Hawkes processes, and its last state.

    Process k has the intensity `lda[:, k] + alpha[k] * beta[k] * s`, where its memory `s` starts
    at `state[:, k]`, decays at the rate `beta[k]` and grows by 1 at each of its events. A sample
    has `valid_length` events: `lags` holds the time since the one before and `marks` the process,
    both of shape (samples, events). It is observed until `max_time`.
    """
    dtype = lda.dtype
    # The memory is a long product and the result a difference of large sums.
    lda, alpha, beta, state, lags, max_time = (
        x.astype(FLOAT64) for x in P.unify(lda, alpha, beta, state, lags, max_time)
    )
    valid = P.positions(lags.shape, 1) < valid_length.astype(INT64)[:, None]
    marks, lags = marks.astype(INT64), P.where(valid, lags, 0)
    known = ~valid | ((marks >= 0) & (marks < lda.shape[1]))
    marks = P.require(marks, known, "hawkesll: a mark is not the number of a process")
    fires = P.equal(P.where(valid, marks, -1).transpose()[..., None], P.iota(lda.shape[1]))
    events = fires.astype(FLOAT64)

    def step(old: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        decay, event = slices
        memory = old[0] * decay
        return [memory + event], [memory]

    decays = P.exp(-beta * lags.transpose()[..., None])
    (last,), (memories,) = scan(step, [state], [decays, events])
    final = last * P.exp(-beta * (max_time - P.reduce_sum(lags, 1))[:, None])
    surprise = P.reduce_sum(P.log(P.where(fires, lda + alpha * beta * memories, 1)), 0)
    expected = lda * max_time[:, None] + alpha * (state + P.reduce_sum(events, 0) - final)
    return P.reduce_sum(surprise - expected, 1).astype(dtype), final.astype(dtype)


@hawkes_log_likelihood.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.rank(shapes.lda, 2, "(samples, processes)")
    solver.equal(shapes.state, shapes.lda)
    solver.equal(shapes.outputs[1], shapes.lda)
    samples, processes = shapes.lda
    for shape in (shapes.alpha, shapes.beta):
        solver.equal(shape, (processes,), "(processes,)")
    for shape in (shapes.valid_length, shapes.max_time, shapes.output):
        solver.equal(shape, (samples,), "(samples,)")
    solver.equal(shapes.lags, (samples, UNKNOWN), "(samples, events)")
    solver.equal(shapes.marks, shapes.lags)

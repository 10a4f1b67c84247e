"""Operators on a batch of sequences that are padded to one length.

`axis` is that of time, 0 or 1, and the other of the two is that of the batch.
"""

from typing import Annotated, Literal

import remx.primitives as P
from remx.errors import ShapeError
from remx.graph.dtypes import INT64
from remx.operators.registry import operator
from remx.operators.schema import If, OwnDType
from remx.operators.solver import Shapes, Solver
from remx.operators.tensor.indexing import pick_along
from remx.primitives import Tensor

Lengths = Annotated[Tensor | None, If("use_sequence_length"), OwnDType]


def _one_length_each(solver: Solver, shapes: Shapes, axis: int) -> None:
    if len(shapes.data) < 2:
        raise ShapeError(f"data has shape {shapes.data.sizes}, with no axes for time and batch")
    solver.equal(shapes.sequence_length, (shapes.data[1 - axis],), "one length for each sequence")


def _keeps_shape(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    solver.equal(shapes.output, shapes.data)
    _one_length_each(solver, shapes, axis)


def checked_lengths(lengths: Tensor, data: Tensor, axis: int, least: int) -> Tensor:
    whole = P.along(lengths.astype(INT64), 1 - axis, data.ndim)
    fits = (whole >= least) & (whole <= data.shape[axis])
    return P.require(whole, fits, f"a sequence length is below {least} or beyond the data")


@operator("SequenceMask", "_npx_sequence_mask", constraints=_keeps_shape)
def sequence_mask(
    data: Tensor,
    sequence_length: Lengths = None,
    *,
    use_sequence_length: bool = False,
    value: float = 0.0,
    axis: Literal[0, 1] = 0,
) -> Tensor:
    """Put `value` at every step past the length of its sequence."""
    if sequence_length is None:
        return data
    lengths = P.along(sequence_length.astype(INT64), 1 - axis, data.ndim)
    return P.where(P.positions(data.shape, axis) < lengths, data, value)


@operator("SequenceLast")
def sequence_last(
    data: Tensor,
    sequence_length: Lengths = None,
    *,
    use_sequence_length: bool = False,
    axis: Literal[0, 1] = 0,
) -> Tensor:
    """Give the last step of each sequence."""
    if sequence_length is None:
        return data[:, -1] if axis else data[-1]
    last = checked_lengths(sequence_length, data, axis, 1) - 1
    return P.drop_axes(pick_along(data, last, axis), [axis])


@sequence_last.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    _one_length_each(solver, shapes, axis)
    solver.equal(shapes.output, (shapes.data[1 - axis], *shapes.data[2:]))


def _permuted(x: Tensor, steps: Tensor, axis: int) -> Tensor:
    """Reorder by a permutation that is its own inverse, so that the gradient is a gather too."""
    value = P.take_along_axis(x, steps, axis)
    return P.custom_gradient(value, [x], lambda grad, _: [_permuted(grad, steps, axis)])


@operator("SequenceReverse", constraints=_keeps_shape)
def sequence_reverse(
    data: Tensor,
    sequence_length: Lengths = None,
    *,
    use_sequence_length: bool = False,
    axis: Literal[0, 1] = 0,
) -> Tensor:
    """Reverse each sequence, and leave the padding after it in place."""
    if sequence_length is None:
        return P.flip(data, [axis])
    lengths, steps = checked_lengths(sequence_length, data, axis, 0), P.positions(data.shape, axis)
    return _permuted(data, P.where(steps < lengths, lengths - 1 - steps, steps), axis)

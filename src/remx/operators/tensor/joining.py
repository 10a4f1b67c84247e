"""Operators that join arrays along an axis, or cut one into several."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim
from remx.operators.attributes import AtLeast, AtMost, Count, Ints
from remx.operators.registry import operator
from remx.operators.schema import Attributes
from remx.operators.solver import UNKNOWN, ShapeOf, Shapes, Solver, Undetermined
from remx.operators.tensor.classic import classic
from remx.primitives import Tensor

_MOST_PARTS = 1 << 20
Sections = Annotated[int, AtLeast(0), AtMost(_MOST_PARTS)]


def _share(solver: Solver, shapes: Sequence[ShapeOf], axis: int) -> int:
    """Make the shapes agree on every axis but one, whose number is returned."""
    ranked = [shape for shape in shapes if shape.sizes is not None]
    if not ranked:
        raise Undetermined
    axis = P.normalize_axis(axis, len(ranked[0]))
    common: list[Any] = [UNKNOWN] * len(ranked[0])
    for shape in (*ranked, *shapes):
        solver.equal(shape, common, f"what the others have, but for axis {axis}")
        common = [*shape[:axis], UNKNOWN, *shape[axis + 1 :]]
    return axis


def _set_size(solver: Solver, shape: ShapeOf, axis: int, size: Any) -> None:
    solver.equal(shape, (*shape[:axis], size, *shape[axis + 1 :]))


def _joins(solver: Solver, shapes: Shapes, *, dim: int) -> None:
    axis = _share(solver, [*shapes.inputs, shapes.output], dim)
    _set_size(solver, shapes.output, axis, sum(shape[axis] for shape in shapes.inputs))
    unknown = [shape for shape in shapes.inputs if shape[axis] is UNKNOWN]
    known = sum(shape[axis] for shape in shapes.inputs if shape[axis] is not UNKNOWN)
    if len(unknown) == 1 and shapes.output[axis] >= known:
        _set_size(solver, unknown[0], axis, shapes.output[axis] - known)


@operator("Concat", "concat", "_sparse_concat", counted_by="num_args", constraints=_joins)
def concat(*data: Tensor, num_args: Count, dim: int = 1) -> Tensor:
    """Join arrays along the axis `dim`; their other sizes must agree."""
    return P.concatenate(data, dim)


rnn_param_concat = operator(
    "_rnn_param_concat",
    "_npi_rnn_param_concat",
    counted_by="num_args",
    doc="Join the parameters of a recurrent layer; those of unknown size share what is left.",
)(concat.body)


@rnn_param_concat.constraints
def _(solver: Solver, shapes: Shapes, *, dim: int) -> None:
    _joins(solver, shapes, dim=dim)
    unknown = [shape for shape in shapes.inputs if shape[dim] is UNKNOWN]
    rest = shapes.output[dim] - sum(s[dim] for s in shapes.inputs if s[dim] is not UNKNOWN)
    for shape in unknown:
        _set_size(solver, shape, dim % len(shape), rest // len(unknown))


@operator("stack", counted_by="num_args")
def stack(*data: Tensor, axis: int = 0, num_args: Count) -> Tensor:
    """Join arrays of one shape along a new axis."""
    return P.stack(data, axis)


@stack.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    first, *others = shapes.inputs
    with solver.attempt():
        at = P.normalize_axis(axis, len(shapes.output))
        solver.equal(first, (*shapes.output[:at], *shapes.output[at + 1 :]))
    for other in others * 2:
        solver.equal(other, first)
    at = P.normalize_axis(axis, len(first) + 1)
    solver.equal(shapes.output, (*first[:at], len(shapes.inputs), *first[at:]))


def _cut(data: Tensor, axis: int, bounds: Sequence[Dim], squeeze: bool) -> list[Tensor]:
    parts = [P.slice_axis(data, axis, start, stop) for start, stop in pairwise(bounds)]
    if squeeze and any(part.shape[axis] != 1 for part in parts):
        raise ShapeError(f"squeeze_axis needs parts of size 1 along axis {axis} of {data.shape}")
    return [classic(P.drop_axes(part, [axis])) for part in parts] if squeeze else parts


def _numbered(count: int) -> list[str]:
    return [f"output{number}" for number in range(count)]


@operator("SliceChannel", "split", outputs=lambda attributes: _numbered(attributes["num_outputs"]))
def split(
    data: Tensor,
    *,
    num_outputs: Annotated[int, AtLeast(1), AtMost(_MOST_PARTS)],
    axis: int = 1,
    squeeze_axis: bool = False,
) -> list[Tensor]:
    """Cut an axis into `num_outputs` equal parts. `squeeze_axis` drops it from parts of size 1."""
    size = data.shape[P.normalize_axis(axis, data.ndim)]
    if size % num_outputs:
        raise ShapeError(f"axis {axis} of {data.shape} cannot be cut in {num_outputs} equal parts")
    bounds = [size // num_outputs * number for number in range(num_outputs + 1)]
    return _cut(data, axis, bounds, squeeze_axis)


@split.constraints
def _(solver: Solver, shapes: Shapes, *, num_outputs: int, axis: int, squeeze_axis: bool) -> None:
    data, (first, *others) = shapes.data, shapes.outputs
    if data.is_known:
        return
    with solver.attempt():
        at = P.normalize_axis(axis, len(data))
        part = () if squeeze_axis else (data[at] // num_outputs,)
        solver.equal(first, (*data[:at], *part, *data[at + 1 :]) or (1,))
    for other in others * 2:
        solver.equal(other, first)
    if squeeze_axis and data.sizes is not None and len(data) == 1:
        solver.equal(data, (num_outputs,))
        return
    at = P.normalize_axis(axis, len(first) + squeeze_axis)
    whole = num_outputs if squeeze_axis else first[at] * num_outputs
    solver.equal(data, (*first[:at], whole, *first[at + (not squeeze_axis) :]))


def _split_v2_outputs(attributes: Attributes) -> list[str]:
    return _numbered(attributes["sections"] or len(attributes["indices"]))


@operator("_split_v2", outputs=_split_v2_outputs)
def split_v2(
    data: Tensor,
    *,
    indices: Ints,
    axis: int = 1,
    squeeze_axis: bool = False,
    sections: Sections = 0,
) -> list[Tensor]:
    """Cut an axis into parts that start at `indices`, or into `sections` parts.

    Where sections cannot be equal, the first ones get one more element each.
    """
    size = data.shape[P.normalize_axis(axis, data.ndim)]
    if sections:
        each, extra = divmod(size, sections)
        bounds = [each * number + min(number, extra) for number in range(sections + 1)]
    elif indices:
        bounds = [*indices, size]
    else:
        raise MXNetValueError("either indices or sections must be given")
    return _cut(data, axis, bounds, squeeze_axis)

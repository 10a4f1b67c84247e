"""Operators that join arrays, cut one into several, or pad one."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import is_float
from remx.operators.attributes import Count, Ints
from remx.operators.numpy.promotion import numpy_operator, promoted
from remx.operators.numpy.shapes import at_least
from remx.operators.schema import Attributes
from remx.operators.tensor.creation import Number
from remx.operators.tensor.joining import Sections, split_v2
from remx.operators.tensor.repeating import Sizes, pad_from_inside
from remx.primitives import Tensor


@numpy_operator("_npi_concatenate", counted_by="num_args")
def concatenate(*data: Tensor, num_args: Count, axis: int | None = 0) -> Tensor:
    """Join arrays along `axis`, or if that is None, flattened."""
    parts = [x.reshape(x.size) for x in data] if axis is None else data
    return P.concatenate(promoted(parts), axis or 0)


@numpy_operator("_npi_stack", counted_by="num_args")
def stack(*data: Tensor, num_args: Count, axis: int = 0) -> Tensor:
    """Join arrays of one shape along a new axis."""
    return P.stack(promoted(data), axis)


def _stacking(name: str, prepare: Callable[[Tensor], Tensor], axis: int, how: str) -> None:
    def body(*data: Tensor, num_args: Count) -> Tensor:
        parts = [prepare(x) for x in promoted(data)]
        return P.concatenate(parts, min(axis, parts[0].ndim - 1))

    numpy_operator(f"_npi_{name}", counted_by="num_args", doc=f"Join arrays {how}.")(body)


def _as_columns(x: Tensor) -> Tensor:
    return x if x.ndim > 1 else x.reshape(x.size, 1)


_stacking("vstack", lambda x: at_least(x, 2), 0, "along the first axis; a vector is a row")
_stacking("hstack", lambda x: at_least(x, 1), 1, "along the second axis, or vectors end to end")
_stacking("dstack", lambda x: at_least(x, 3), 2, "along the third axis")
_stacking("column_stack", _as_columns, 1, "along the second axis; a vector is a column")


def _parts(attributes: Attributes) -> Sequence[str]:
    return split_v2.output_names(attributes)


def _splitting(name: str, least_rank: int, usual_axis: int) -> None:
    def body(
        data: Tensor,
        *,
        indices: Ints,
        axis: int = usual_axis,
        squeeze_axis: bool = False,
        sections: Sections = 0,
    ) -> list[Tensor]:
        if data.ndim < least_rank:
            raise ShapeError(f"data has shape {data.shape}, expected {least_rank} axes or more")
        axis = 0 if name == "hsplit" and axis == data.ndim == 1 else axis
        if sections and data.shape[P.normalize_axis(axis, data.ndim)] % sections:
            raise ShapeError(f"axis {axis} of {data.shape} cannot be cut in {sections} equal parts")
        return split_v2(
            data, indices=indices, axis=axis, squeeze_axis=squeeze_axis, sections=sections
        )

    doc = "Cut an axis into parts that start at `indices`, or into equal `sections`."
    numpy_operator(f"_npi_{name}", outputs=_parts, doc=doc)(body)


_splitting("split", 1, 1)
_splitting("hsplit", 1, 1)
_splitting("dsplit", 3, 2)

_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": P.reduce_max,
    "minimum": P.reduce_min,
    "mean": lambda x, *how: (
        P.mean(x, *how) if is_float(x.dtype) else P.rint(P.mean(P.widen(x), *how)).astype(x.dtype)
    ),
}


def _repeated(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """Extend one axis with its own elements, however far that reaches."""
    size = x.shape[axis]
    if mode == "edge" or (mode == "reflect" and (size == 1 or max(before, after) < size)):
        return pad_from_inside(x, axis, before, after, mode == "reflect" and size != 1)
    period = {"wrap": size, "symmetric": 2 * size, "reflect": 2 * size - 2}[mode]

    def border(start: int, count: int) -> Tensor:
        phase = (P.iota(count) + start) % period
        if mode != "wrap":
            phase = P.minimum(phase, period - (mode == "symmetric") - phase)
        return P.take(x, phase, axis)

    return P.concatenate([border(-before, before), x, border(size, after)], axis)


def _odd(x: Tensor, padded: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Turn a mirror image upside down about the values at the ends."""
    size = x.shape[axis]
    low = 2 * P.slice_axis(x, axis, 0, 1) - P.slice_axis(padded, axis, 0, before)
    high = 2 * P.slice_axis(x, axis, -1, None) - P.slice_axis(padded, axis, before + size, None)
    return P.concatenate([low, x, high], axis)


@numpy_operator("_npi_pad")
def pad(
    data: Tensor,
    *,
    pad_width: Sizes | tuple[Sizes, ...],
    mode: Literal[
        "constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum", "mean"
    ] = "constant",
    constant_value: Number | tuple[tuple[Number, ...], ...] = 0,
    reflect_type: Literal["even", "odd"] = "even",
) -> Tensor:
    """Extend each axis by its pair of `pad_width`, as NumPy does. One pair serves every axis."""
    widths = _pairs(pad_width, data.ndim, "pad_width")
    if mode == "constant" and not isinstance(constant_value, tuple):
        return P.pad(data, widths, constant_value)
    for axis, (before, after) in enumerate(widths):
        size = data.shape[axis]
        if not (before or after):
            continue
        if mode == "constant":
            low, high = _pairs(constant_value, data.ndim, "constant_values")[axis]
            for width, value in (((before, 0), low), ((0, after), high)):
                data = P.pad(
                    data, [width if a == axis else (0, 0) for a in range(data.ndim)], value
                )
        elif size == 0:
            raise ShapeError(f"the empty axis {axis} can be padded only with a constant")
        elif mode in _STATISTICS:
            border = pad_from_inside(
                _STATISTICS[mode](data, axis, True), axis, before, after, False
            )
            low, high = (P.slice_axis(border, axis, 0, width) for width in (before, after))
            data = P.concatenate([low, data, high], axis)
        elif reflect_type == "odd" and mode in ("reflect", "symmetric"):
            if max(before, after) > size - (mode == "reflect"):
                raise ShapeError(f"axis {axis} of {data.shape} is too short for an odd reflection")
            data = _odd(data, _repeated(data, axis, before, after, mode), axis, before, after)
        else:
            data = _repeated(data, axis, before, after, mode)
    return data


def _pairs(given: Any, ndim: int, name: str) -> list[tuple[Any, Any]]:
    rows = given if given and isinstance(given[0], tuple) else (given,)
    if len(rows) not in (1, ndim) or (ndim and any(len(row) not in (1, 2) for row in rows)):
        raise MXNetValueError(f"{name} is {given}, expected a pair, or one for each of {ndim} axes")
    return [(rows[axis % len(rows)][0], rows[axis % len(rows)][-1]) for axis in range(ndim)]

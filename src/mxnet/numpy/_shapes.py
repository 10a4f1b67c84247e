"""Functions that rearrange, join, split, repeat and pad arrays."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as onp

from mxnet.numpy._dispatch import (
    Function,
    call,
    generated,
    is_number,
    is_symbol,
    is_tensor,
    labelled,
    listed,
    operand,
)
from remx.errors import MXNetTypeError, MXNetValueError

__all__ = [
    "append", "apply_along_axis", "apply_over_axes", "array_split", "atleast_1d", "atleast_2d",
    "atleast_3d", "broadcast_arrays", "broadcast_to", "column_stack", "concatenate", "copy",
    "diag", "diagflat", "diagonal", "dsplit", "dstack", "expand_dims", "flip", "fliplr", "flipud",
    "hsplit", "hstack", "moveaxis", "ndim", "pad", "ravel", "repeat", "reshape", "resize", "roll",
    "rollaxis", "rot90", "row_stack", "shape", "size", "split", "squeeze", "stack", "swapaxes",
    "tile", "transpose", "tril", "triu", "vsplit", "vstack",
]  # fmt: skip

copy = generated("copy", "_np_copy")
reshape = generated("reshape", "_np_reshape")
squeeze = generated("squeeze", "_np_squeeze")
transpose = generated("transpose", "_np_transpose")
moveaxis = generated("moveaxis", "_np_moveaxis")
roll = generated("roll", "_np_roll", "a")
rot90 = generated("rot90", "_npi_rot90", "m")
resize = generated("resize", "_npi_resize")
broadcast_to = generated("broadcast_to", "_npi_broadcast_to")
diag = generated("diag", "_np_diag", "v")
diagflat = generated("diagflat", "_np_diagflat", "v")
diagonal = generated("diagonal", "_np_diagonal", "a")
tril = generated("tril", "_npi_tril", "m")
triu = generated("triu", "_npi_triu", "m")
tile = generated("tile", "_npi_tile", "A")


def shape(a: Any) -> tuple[int, ...]:
    """The size of each axis."""
    return a.shape if is_tensor(a) else onp.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements, in all or along one axis."""
    return int(onp.prod(shape(a), dtype="int64")) if axis is None else shape(a)[axis]


def ravel(x: Any, order: str = "C") -> Any:
    """The elements as a vector, in C order or in Fortran's."""
    return reshape(x, -1, "F" if order == "F" else "C" if order in "CKA" else order)


def expand_dims(a: Any, axis: Any) -> Any:
    """Insert an axis of size 1, or several. `axis` counts in the result."""
    if not isinstance(axis, tuple | list):
        return call("_npi_expand_dims", a, axis=axis)
    for _ in axis:
        a = call("_npi_expand_dims", a, axis=0)
    return moveaxis(a, tuple(range(len(axis))), axis)


def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    """Exchange two axes."""
    return call("_npi_swapaxes", a, dim1=axis1, dim2=axis2)


def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    """Move `axis` so that it lies before the axis that is now at `start`."""
    rank = ndim(a)
    if not (-rank <= axis < rank and -rank <= start <= rank):
        raise MXNetValueError(f"axis {axis} or start {start} is out of range for {rank} axes")
    start = start + rank if start < 0 else start
    return moveaxis(a, axis, start - (axis % rank < start))


def flip(m: Any, axis: Any = None, out: Any = None) -> Any:
    """Reverse the order of the elements along `axis`, or along every axis."""
    return call("_npi_flip", m, axis=axis, out=out)  # MXNet wants `axis` in a file, even as None.


def flipud(m: Any) -> Any:
    """Reverse the order of the rows."""
    return flip(m, 0)


def fliplr(m: Any) -> Any:
    """Reverse the order of the columns."""
    return flip(m, 1)


def broadcast_arrays(*args: Any) -> list[Any]:
    """Copies of the arrays, stretched to one shape."""
    return listed(call("_npi_broadcast_arrays", *args)) if args else []


def _at_least(name: str) -> Function:
    def function(*arys: Any) -> Any:
        return call(f"_np_{name}", *arys) if arys else []

    return labelled(
        function, name, f"Each array, with axes of size 1 added until it is {name[-2:]}."
    )


atleast_1d, atleast_2d, atleast_3d = (_at_least(f"atleast_{rank}d") for rank in (1, 2, 3))


def _members(arrays: Any) -> list[Any]:
    if not isinstance(arrays, Iterable):
        raise MXNetTypeError(f"a sequence of arrays is needed, not {type(arrays).__name__}")
    if not (members := list(arrays)):
        raise MXNetValueError("there must be at least one array to join")
    return members


def concatenate(seq: Sequence[Any], axis: int | None = 0, out: Any = None) -> Any:
    """Join arrays along `axis`, or if that is None, flattened."""
    return call("_npi_concatenate", *_members(seq), axis=axis, out=out)


def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    """`arr` followed by `values` along `axis`, by default flattened."""
    return concatenate([arr, values], axis)


def stack(arrays: Sequence[Any], axis: int = 0, out: Any = None) -> Any:
    """Join arrays of one shape along a new axis."""
    return call("_npi_stack", *_members(arrays), axis=axis, out=out)


def _stacking(name: str, how: str) -> Function:
    def function(arrays: Sequence[Any], out: Any = None) -> Any:
        return call(f"_npi_{name}", *_members(arrays), out=out)

    return labelled(function, name, f"Join arrays {how}.")


vstack = row_stack = _stacking("vstack", "along the first axis; a vector is a row")
hstack = _stacking("hstack", "along the second axis, or vectors end to end")
dstack = _stacking("dstack", "along the third axis")
column_stack = _stacking("column_stack", "along the second axis; a vector is a column")


def _cut(operator_name: str, ary: Any, where: Any, axis: int) -> list[Any]:
    where = where.tolist() if hasattr(where, "tolist") else where
    if not is_number(where):
        return listed(call(operator_name, ary, indices=(0, *where), axis=axis, sections=0))
    if where < 1:
        raise MXNetValueError(f"an array cannot be split into {where} parts")
    return listed(call(operator_name, ary, indices=(), axis=axis, sections=where))


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """Cut `axis` into a number of equal parts, or at a list of positions."""
    return _cut("_npi_split", ary, indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """`split`, in which the first parts may have one more element than the others."""
    return _cut("_split_v2", ary, indices_or_sections, axis)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along the second axis, or along a vector."""
    return _cut("_npi_hsplit", ary, indices_or_sections, 1)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along the first of two or more axes."""
    if not is_symbol(ary) and ndim(ary) < 2:
        raise MXNetValueError(f"vsplit needs two axes or more; the shape is {shape(ary)}")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along the third axis."""
    return _cut("_npi_dsplit", ary, indices_or_sections, 2)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Each element several times in a row: one count for all, or one for each along `axis`."""
    counts = onp.asarray(repeats).astype("int64").ravel()
    if counts.size == 1:
        return call("_np_repeat", a, repeats=int(counts[0]), axis=axis)
    a = ravel(a) if axis is None else operand(a)
    if not is_symbol(a) and counts.size != a.shape[axis or 0]:
        raise MXNetValueError(f"there are {counts.size} counts for {a.shape[axis or 0]} elements")
    return call(
        "_npi_take", a, onp.arange(counts.size).repeat(counts), axis=axis or 0, mode="raise"
    )


def _nested_tuples(values: Any) -> Any:
    values = values.tolist() if hasattr(values, "tolist") else values
    return tuple(map(_nested_tuples, values)) if isinstance(values, list | tuple) else values


def pad(
    x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None,
    reflect_type: str | None = None, stat_length: None = None,
) -> Any:  # fmt: skip
    """Extend each axis by a pair of widths.

    `mode` is 'constant', 'edge', 'reflect', 'symmetric', 'wrap', 'maximum', 'minimum' or 'mean'.
    """
    options: dict[str, Any] = {"pad_width": _nested_tuples(pad_width), "mode": mode}
    if stat_length is not None:
        raise NotImplementedError("stat_length is not supported: the whole axis is used")
    if constant_values is not None:
        if mode != "constant":
            raise MXNetValueError(f"constant_values has no meaning in the mode {mode!r}")
        values = _nested_tuples(constant_values)
        is_pair = isinstance(values, tuple) and not isinstance(values[0], tuple)
        options["constant_value"] = (values,) if is_pair else values
    if reflect_type is not None:
        if mode not in ("reflect", "symmetric"):
            raise MXNetValueError(f"reflect_type has no meaning in the mode {mode!r}")
        options["reflect_type"] = reflect_type
    return call("_npi_pad", x, **options)


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    """Call a function on each vector along `axis`. Its results take the place of that axis."""
    rows = moveaxis(arr, axis, -1)
    others, axis = rows.shape[:-1], axis % rows.ndim
    results = stack([func1d(rows[index], *args, **kwargs) for index in onp.ndindex(others)])
    new = range(len(others), len(others) + results.ndim - 1)
    grid = reshape(results, (*others, *results.shape[1:]))
    return moveaxis(grid, tuple(new), tuple(range(axis, axis + len(new))))


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    """Call `func(a, axis)` for one axis after the other, keeping each with size 1."""
    rank = ndim(a)
    for axis in (axes,) if is_number(axes) else axes:
        a = func(a, axis)
        a = a if ndim(a) == rank else expand_dims(a, axis)
    return a

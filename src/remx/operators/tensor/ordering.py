"""Sorting, the greatest elements, and histograms."""

from typing import Annotated, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim
from remx.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, is_float, largest_position
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.operators.schema import Attributes, When
from remx.operators.solver import Shapes, Solver
from remx.operators.tensor.classic import DTypes, link_dtypes
from remx.operators.tensor.creation import linspace
from remx.primitives import Tensor
from remx.primitives.sorting import argsort as sorting_order
from remx.primitives.sorting import search_sorted
from remx.primitives.sorting import sort as in_order


def _along(data: Tensor, axis: int | None) -> tuple[Tensor, int]:
    if axis is None or not data.ndim:
        return data.reshape(data.size), 0
    return data, P.normalize_axis(axis, data.ndim)


def _as_positions(order: Tensor, extent: Dim, dtype: DType) -> Tensor:
    if extent - 1 > largest_position(dtype):
        raise MXNetValueError(f"{dtype} cannot tell {extent} positions apart; pass a wider `dtype`")
    return order.astype(dtype)


def _keeps_shape(solver: Solver, shapes: Shapes, *, axis: int | None) -> None:
    if axis is not None and len(shapes.data):
        solver.equal(shapes.output, shapes.data)


@operator("sort", "_npi_sort", outputs=("output0",), hidden=2, constraints=_keeps_shape)
def sort(data: Tensor, *, axis: int | None = -1, is_ascend: bool = True) -> Tensor:
    """Sort along `axis`, or flattened if it is None. NaN counts as the greatest value."""
    x, axis = _along(data, axis)
    return in_order(x, axis, not is_ascend)


@operator("argsort", "_npi_argsort", constraints=_keeps_shape)
def argsort(
    data: Tensor, *, axis: int | None = -1, is_ascend: bool = True, dtype: np.dtype = FLOAT32
) -> Tensor:
    """Give the positions in the order of `sort`. Equal elements keep their order."""
    x, axis = _along(data, axis)
    return _as_positions(sorting_order(x, axis, not is_ascend), x.shape[axis], dtype)


def _topk_outputs(attributes: Attributes) -> tuple[str, ...]:
    return ("output0", "output1") if attributes["ret_typ"] == "both" else ("output",)


@operator("topk", "_npx_topk", outputs=_topk_outputs)
def topk(
    data: Tensor,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices",
    is_ascend: bool = False,
    dtype: np.dtype = FLOAT32,
) -> list[Tensor]:
    """Find the `k` greatest elements along `axis` (the least if `is_ascend`; all if `k < 1`).

    `ret_typ` asks for their positions as `dtype`, their values, both, or a mask of ones on them.
    """
    x, axis = _along(data, axis)
    if k > x.shape[axis]:
        raise MXNetValueError(f"k is {k}, but there are only {x.shape[axis]} elements to choose")
    if k == 1 and not is_ascend:
        order = P.argmax(x, axis, keepdims=True)
    else:
        order = sorting_order(x, axis, not is_ascend, k if k > 0 else None)
    if ret_typ == "mask":
        grid = [order if a == axis else P.positions(x.shape, a) for a in range(x.ndim)]
        return [P.scatter(P.zeros_like(x), grid, 1, accumulate=False).reshape(data.shape)]
    results = [] if ret_typ == "indices" else [P.take_along_axis(x, order, axis)]
    return results if ret_typ == "value" else [*results, _as_positions(order, x.shape[axis], dtype)]


@topk.dtypes
def _(inputs: DTypes, outputs: DTypes, *, ret_typ: str, dtype: DType) -> None:
    if ret_typ != "indices":
        link_dtypes((inputs, 0), (outputs, 0))
    if ret_typ in ("indices", "both"):
        outputs[-1] = dtype


def bin_counts(x: Tensor, edges: Tensor) -> Tensor:
    """How many elements fall between each two edges. Only the last bin holds its right edge."""
    bins = edges.size - 1
    edges = P.require(edges, edges[:-1] <= edges[1:], "bin edges must not fall", MXNetValueError)
    inside = (x >= edges[0]) & (x <= edges[-1])
    found = search_sorted(edges, x, right=True) - 1
    return P.scatter(P.full((bins,), 0, INT64), [found], inside.astype(INT64), accumulate=True)


@operator("_histogram", "_npi_histogram", outputs=("output0", "output1"))
def histogram(
    data: Tensor,
    bins: Annotated[Tensor | None, When(lambda attributes: attributes["bin_cnt"] is None)] = None,
    *,
    bin_cnt: Count | None = None,
    range: tuple[float, ...] | None = None,
) -> list[Tensor]:
    """Count the elements between the edges `bins`, or in `bin_cnt` equal parts of `range`.

    The results are the counts, as int64, and the edges.
    """
    if bins is not None:
        if bins.ndim != 1 or bins.size < 2 or range is not None:
            raise ShapeError("bins must be a vector of two edges or more, and excludes `range`")
        return [bin_counts(*P.unify(data, bins)), bins]
    if bin_cnt is None or range is None or len(range) != 2 or not range[0] <= range[1]:
        raise MXNetValueError(f"range is {range}; it must be the lowest and the highest value")
    margin = 0.5 if range[0] == range[1] else 0
    edges = linspace(
        start=range[0] - margin, stop=range[1] + margin, num=bin_cnt + 1, dtype=FLOAT64
    )
    compared = data if is_float(data.dtype) else data.astype(FLOAT64)
    return [bin_counts(compared, edges.astype(compared.dtype)), edges.astype(data.dtype)]


@histogram.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    link_dtypes(*[(inputs, number) for number, _ in enumerate(inputs)], (outputs, 1))
    outputs[0] = INT64

"""Matrix products as register tiles over packed panels."""

from typing import Any, NamedTuple

import numpy as np

import remx.primitives as P
from remx.compiler.contractions import summed
from remx.compiler.layout import dense
from remx.cpu.accumulation import Accumulation, Floats, accumulation_for, sum_dtype, word_size
from remx.cpu.launch import blocks
from remx.cpu.target import Target
from remx.graph import Dim, Kind, Primitive, Spec, hint, product
from remx.graph.dtypes import (
    INT32,
    UINT32,
    DType,
    is_float,
    is_narrow_float,
    working_dtype,
)
from remx.kernel import expr
from remx.kernel.index import Index
from remx.primitives import Tensor
from remx.primitives.contraction import Contract
from remx.primitives.elementwise import Cast

_MOST_ROWS = 8  # Each takes a general register for its pointer.
_PACKING_CYCLES = 0.7
_OVERLAP_PENALTY = 1.3


class Tile(NamedTuple):
    """The block of the result that is held in registers."""

    rows: int
    vectors: int
    width: int

    @property
    def columns(self) -> int:
        return self.vectors * self.width

    def first_columns(self, columns: int) -> np.ndarray:
        """Where each vector of each panel starts. Those at the end move back to fit."""
        starts = np.arange(blocks(columns, self.columns) * self.vectors) * self.width
        return np.minimum(starts, columns - self.width).reshape(-1, self.vectors)


@P.primitive
class Panels(Primitive):
    """`[batch, depth, column]` as `[batch, panel, depth, vector, lane]`; see `first_columns`."""

    kind = Kind.REINDEX
    batch: int
    tile: Tile

    def memory_order(self, ndim: int) -> tuple[int, ...]:
        return tuple(range(ndim))

    def infer(self, b: Spec) -> Spec:
        *rest, columns = b.shape
        count = (columns + self.tile.columns - 1) // self.tile.columns
        return Spec((*rest[: self.batch], count, *rest[self.batch :], *self.tile[1:]), b.dtype)

    def evaluate(self, b: Any) -> Any:
        columns = self.tile.first_columns(b.shape[-1])[..., None] + np.arange(self.tile.width)
        return np.moveaxis(b[..., columns], -3, self.batch)

    def lower(self, index: tuple[Index, ...], b: expr.Operand) -> expr.Expr:
        *rest, vector, lane = index
        start = rest.pop(self.batch) * self.tile.columns + vector * self.tile.width
        first = expr.minimum(expr.position(start), b.shape[-1] - self.tile.width)
        return b.at((*rest, Index.of(first) + lane))


@P.primitive
class Words(Primitive):
    """`[..., step, column]` as `[..., column]`, with the bits of the steps side by side."""

    kind = Kind.REINDEX
    cost = 4

    def memory_order(self, ndim: int) -> tuple[int, ...]:
        return tuple(range(ndim))

    def infer(self, b: Spec) -> Spec:
        return Spec((*b.shape[:-2], b.shape[-1]), UINT32)

    def evaluate(self, b: Any) -> Any:
        return np.ascontiguousarray(b.swapaxes(-1, -2)).view(UINT32)[..., 0]

    def lower(self, index: tuple[Index, ...], b: expr.Operand) -> expr.Expr:
        *rest, column = index
        steps = [b.at((*rest, Index({}, step), column)) for step in range(b.shape[-2])]
        size = steps[0].dtype.itemsize
        word, *others = (x.bits_as(np.dtype(f"u{size}")).cast(UINT32) for x in steps)
        for number, bits in enumerate(others, 1):
            word |= bits << (8 * size * number)
        return word


@P.primitive
class Tiled(Primitive):
    """`Contract`, with its second operand packed as by `Panels` from `columns` columns.

    A narrow first operand has one more axis, which runs through a word; the panels are of `Words`.
    """

    kind = Kind.CONTRACT
    batch: int
    depth: int
    columns: Dim
    tile: Tile
    rows_outermost: bool = False
    accumulation: Accumulation = Floats()

    def memory_order(self, ndim: int) -> tuple[int, ...]:
        batch, rows = range(self.batch), range(self.batch, ndim - 1)
        return (*rows, *batch, ndim - 1) if self.rows_outermost else tuple(range(ndim))

    def infer(self, a: Spec, panels: Spec) -> Spec:
        kept = len(a.shape) - self.depth - (word_size(a.dtype) > 1)
        return Spec((*a.shape[:kept], self.columns), sum_dtype(a.dtype))

    def evaluate(self, a: Any, panels: Any) -> Any:
        packed = np.moveaxis(panels, self.batch, -3)
        b = np.empty((*packed.shape[:-3], self.columns), panels.dtype)
        b[..., self.tile.first_columns(self.columns)[..., None] + np.arange(self.tile.width)] = (
            packed
        )
        if word_size(a.dtype) == 1:
            return Contract(self.batch, self.depth).evaluate(a, b)
        b = b[..., None].view(a.dtype if is_float(a.dtype) else np.int8).swapaxes(-1, -2)
        wide = sum_dtype(a.dtype)
        rows = a.astype(wide) + 128 * (a.dtype.kind == "i")
        return Contract(self.batch, self.depth + 1).evaluate(rows, b.astype(wide))


def _vector_width(columns: Dim, dtype: DType, target: Target) -> int:
    width = target.lanes(dtype)
    while width > columns:
        width //= 2
    return width


def best_tile(
    rows: Dim, columns: Dim, dtype: DType, target: Target, exact: bool = False
) -> tuple[float, Tile]:
    """The tile that covers the result soonest, and the cycles that takes for one step of depth.

    `exact` prefers one whose panels do not overlap, unless it is much slower.
    """
    width = _vector_width(columns, dtype, target)
    # The last tile overlaps the one before, so there must be rows for a whole one.
    most_rows = _MOST_ROWS if rows >= _MOST_ROWS else int(rows)
    # Sizes that vary are taken to be large, and so to fit any tile.
    m, n = (size if type(size) is int else 960 for size in (rows, columns))
    options = []
    for vectors in range(1, 5):
        tallest = min((target.registers - 1 - vectors) // vectors, most_rows)
        for height in range(max(tallest - 1, 1), tallest + 1):
            # Two multiply-adds or two loads to a cycle, and four cycles before a sum is ready.
            cycles = max(height * vectors, height + vectors + 1, 8) / 2 + 0.3 * vectors
            tile = Tile(height, vectors, width)
            cycles *= _OVERLAP_PENALTY if exact and n % tile.columns else 1
            options.append((cycles * blocks(m, height) * blocks(n, tile.columns), tile))
    cycles, tile = min(options)
    return cycles * (hint(rows) / m) * (hint(columns) / n), tile


def multiply(
    a: Tensor,
    b: Tensor,
    batch: int,
    depth: int,
    target: Target,
    rows_outermost: bool = False,
    in_words: bool = False,
) -> Tensor:
    """`P.contract(a, b, batch, depth)` in what the back end has kernels for, `b` being packed.

    Bytes are summed in int32. `in_words` promises that `a` is a view of what `whole_words` gave.
    """
    kept, start = a.shape[: a.ndim - depth], batch + depth
    rows, columns = product(kept[batch:]), product(b.shape[start:])
    sums, result_shape = sum_dtype(a.dtype), (*kept, *b.shape[start:])
    dtype = a.dtype if is_float(a.dtype) else sums
    if rows == 1 or columns == 1 or depth == 0 or not (is_float(dtype) or a.dtype.itemsize == 1):
        return summed(a.astype(sums), b.astype(sums), batch, depth).astype(dtype)
    accumulation = accumulation_for(a.dtype, _vector_width(columns, sums, target), target)
    if accumulation is None:
        wide = a.astype(sums), b.astype(sums)
        return multiply(*wide, batch, depth, target, rows_outermost).astype(dtype)
    b = matrix = b.reshape(*b.shape[:start], columns)
    if sums != a.dtype:
        a = _split_words(a if in_words else dense(whole_words(a, -1)), a.ndim - 1)
        b = Tensor(Words(), (_split_words(whole_words(b, start - 1), start - 1),))
    registers = target.registers - accumulation.spare_registers
    tile = best_tile(rows, columns, sums, target._replace(registers=registers))[1]
    tiled = Tiled(batch, depth, columns, tile, rows_outermost, accumulation)
    result = Tensor(tiled, (a, dense(panels_of(b, batch, tile))))
    if a.dtype.kind == "i":  # The tile has added 128 to each of its bytes.
        excess = P.reduce_sum(matrix.astype(sums), range(batch, start)) * 128
        result -= excess.reshape(*kept[:batch], *[1] * (len(kept) - batch), columns)
    return result.astype(dtype).reshape(result_shape)


def whole_words(x: Tensor, axis: int) -> Tensor:
    """Lengthen an axis with zeros to a whole number of words."""
    size, widths = word_size(x.dtype), [(0, 0)] * x.ndim
    widths[axis] = 0, (x.shape[axis] + size - 1) // size * size - x.shape[axis]
    return P.pad(x, widths)


def _split_words(x: Tensor, axis: int) -> Tensor:
    size = word_size(x.dtype)
    return x.reshape(*x.shape[:axis], x.shape[axis] // size, size, *x.shape[axis + 1 :])


def as_bytes(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor] | None:
    """The bytes that two int32 operands were cast from, if those of the second are signed."""

    def source(x: Tensor) -> Tensor | None:
        if type(x.primitive) is Cast:
            return x.inputs[0] if x.inputs[0].dtype in (np.int8, np.uint8) else None
        viewed = source(x.inputs[0]) if x.primitive.kind is Kind.VIEW else None
        return None if viewed is None else Tensor(x.primitive, (viewed,))

    left, right = (source(x) if x.dtype == INT32 else None for x in (a, b))
    return None if left is None or right is None or right.dtype != np.int8 else (left, right)


def panels_of(b: Tensor, batch: int, tile: Tile) -> Tensor:
    *rest, columns = b.shape
    if type(columns) is int and columns % tile.columns == 0:
        return P.move_axis(b.reshape(*rest, columns // tile.columns, *tile[1:]), len(rest), batch)
    return Tensor(Panels(batch, tile), (b,))


def contract(node: Tensor, fixed: list[bool], target: Target) -> Tensor:
    """Pack whichever operand makes the product cheaper; one that is `fixed` costs nothing."""
    contraction = node.primitive
    assert isinstance(contraction, Contract)
    (a, b), batch, depth = node.inputs, contraction.batch, contraction.depth
    narrow, kept = as_bytes(a, b), a.shape[: a.ndim - depth]
    if fixed[1] and (narrow or is_narrow_float(a.dtype)) and product(kept[batch:]) == 1:
        # The loop generator would keep a widened copy of the weight, and reading it is the cost.
        a, b = narrow or (a, b)
        twice = P.broadcast_to(P.expand_dims(a, batch), (*kept[:batch], 2, *a.shape[batch:]))
        return P.slice_axis(multiply(twice, b, batch, depth, target), batch, 0, 1).reshape(
            node.shape
        )
    if not is_float(a.dtype):
        return multiply(*narrow, batch, depth, target) if narrow else summed(a, b, batch, depth)
    row_axes, column_axes = a.ndim - batch - depth, b.ndim - batch - depth
    rows, columns = product(node.shape[batch : batch + row_axes]), product(b.shape[batch + depth :])
    if row_axes == 1 and rows > 1 and columns > 1:
        steps = hint(product(b.shape[batch : batch + depth]))

        def cycles(tall: Dim, wide: Dim, is_fixed: bool) -> float:
            packing = 0 if is_fixed else _PACKING_CYCLES * hint(wide)
            return steps * (best_tile(tall, wide, working_dtype(a.dtype), target)[0] + packing)

        transposing = _PACKING_CYCLES * hint(rows) * hint(columns)
        if cycles(columns, rows, fixed[0]) + transposing < 0.95 * cycles(rows, columns, fixed[1]):
            left, right = contraction.exchanged(b, depth), contraction.exchanged(a, row_axes)
            return contraction.exchanged(multiply(left, right, batch, depth, target), column_axes)
    return multiply(a, b, batch, depth, target)

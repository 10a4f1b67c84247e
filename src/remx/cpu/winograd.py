"""Winograd's minimal filtering: 3x3 convolution with a quarter of the multiplications.

A tile of the result is `A' [(G g G') * (B' d B)] A` for a filter `g` and a tile `d` of the image;
summed over channels, the product in the middle is one matrix product for each of its positions.
See Lavin and Gray, "Fast algorithms for convolutional neural networks" (2016).
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import remx.primitives as P
from remx.compiler.layout import dense
from remx.cpu.products import Tiled, best_tile, panels_of
from remx.cpu.target import Target
from remx.graph import Dim, Kind, Primitive, Shape, Spec, hint, product
from remx.kernel.expr import Expr, Operand, fma
from remx.kernel.index import Index
from remx.primitives import Geometry, Tensor

type Matrix = tuple[tuple[float, ...], ...]
type Padding = Sequence[tuple[Dim, Dim]]

# Points close to the unit circle keep the error near that of the direct sum.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_LEAST_CHANNELS = 16
# Cycles for each transformed value, which goes to memory and comes back.
_IMAGE_CYCLES, _FIXED_WEIGHT_CYCLES, _WEIGHT_CYCLES = 0.55, 0.5, 1.6
_LEAST_GAIN = 1.15
_LEAST_SUMS = 4


class _Matrices(NamedTuple):
    image: np.ndarray  # B'
    kernel: np.ndarray  # G
    result: np.ndarray  # A'


@cache
def _matrices(size: int) -> _Matrices:
    """Toom and Cook's method: evaluate at the points and at infinity, multiply, interpolate."""
    points = np.array(_POINTS[size])

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(size + 2)).T
    leading = np.array([row[abs(row) > 1e-9][-1] for row in interpolation])[:, None]
    image = np.round(interpolation / leading, 12)
    return _Matrices(image, evaluation(3) * leading, evaluation(size).T)


def _weighted(row: Sequence[float], values: Sequence[Expr]) -> Expr:
    terms = sorted(((w, v) for w, v in zip(row, values) if w), key=lambda term: term[0] != 1)
    total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
    for weight, value in terms[1:]:
        total = total + value if weight == 1 else fma(value, weight, total)
    return total


def _times(matrix: Matrix, values: list[Expr]) -> list[Expr]:
    """A matrix times a vector. Rows or columns that belong to opposite points share work."""
    rows = [list(row) for row in matrix]
    for at in range(1, len(values) - 2, 2):
        if all(abs(row[at]) == abs(row[at + 1]) for row in rows):
            values = [
                *values[:at],
                values[at] + values[at + 1],
                values[at] - values[at + 1],
                *values[at + 2 :],
            ]
            for row in rows:
                row[at : at + 2] = (row[at], 0) if row[at] == row[at + 1] else (0, row[at])
    results: list[Expr] = []
    while rows:
        row = rows.pop(0)
        if results and rows and list(map(abs, row)) == list(map(abs, rows[0])):
            twin = rows.pop(0)
            even = _weighted([a * (a == b) for a, b in zip(row, twin)], values)
            odd = _weighted([a * (a != b) for a, b in zip(row, twin)], values)
            results += [even + odd, even - odd]
        else:
            results.append(_weighted(row, values))
    return results


@P.primitive
class Transform(Primitive):
    """`matrix @ x @ matrix.T` over two axes. A kernel makes a whole tile at a time."""

    kind = Kind.REINDEX
    matrix: Matrix
    unrolled: tuple[int, int]

    def memory_order(self, ndim: int) -> tuple[int, ...]:
        return tuple(range(ndim))

    def infer(self, x: Spec) -> Spec:
        shape = (len(self.matrix) if axis in self.unrolled else n for axis, n in enumerate(x.shape))
        return Spec(tuple(shape), x.dtype)

    def evaluate(self, x: Any) -> Any:
        for axis in self.unrolled:
            x = np.moveaxis(np.tensordot(np.array(self.matrix, x.dtype), x, (1, axis)), 0, axis)
        return x

    def lower(
        self, index: tuple[Index, ...], x: Operand
    ) -> Iterator[tuple[tuple[Index, ...], Expr]]:
        """Each element of the tile, with its position."""

        def at(*place: int) -> tuple[Index, ...]:
            fixed = dict(zip(self.unrolled, place))
            return tuple(
                Index({}, fixed[axis]) if axis in fixed else i for axis, i in enumerate(index)
            )

        side = range(len(self.matrix[0]))
        columns = [_times(self.matrix, [x.at(at(row, column)) for row in side]) for column in side]
        for row, values in enumerate(zip(*columns)):
            for column, value in enumerate(_times(self.matrix, list(values))):
                yield at(row, column), value


def _transform(x: Tensor, matrix: np.ndarray, axes: tuple[int, int]) -> Tensor:
    return Tensor(Transform(tuple(map(tuple, np.round(matrix, 12).tolist())), axes), (x,))


def _counts(space: Shape, size: int) -> list[Dim]:
    return [(extent + size - 1) // size for extent in space]


def tile_size(
    output: Shape, weight: Spec, geometry: Geometry, fixed: bool, target: Target
) -> int | None:
    """The side of a tile for a result of shape `output`; None if the direct sum is quicker."""
    outputs, inputs, *kernel = weight.shape
    plain = (geometry.strides, geometry.dilations, geometry.groups) == ((1, 1), (1, 1), 1)
    if not plain or kernel != [3, 3] or weight.dtype.kind != "f" or weight.dtype.itemsize < 4:
        return None
    if min(inputs, outputs) < _LEAST_CHANNELS or (
        output[0] == 1 and all(n <= 4 for n in output[2:])
    ):
        return None
    batch, _, *space = map(hint, output)
    inputs, outputs = hint(inputs), hint(outputs)

    def multiplying(rows: int) -> float:
        return inputs * best_tile(rows, outputs, weight.dtype, target)[0]

    options: dict[int | None, float] = {None: 9 * multiplying(batch * product(space)) / _LEAST_GAIN}
    for size in _POINTS:
        tiles = batch * product(_counts(tuple(space), size))
        moving = tiles * (inputs + outputs) * _IMAGE_CYCLES
        moving += inputs * outputs * (_FIXED_WEIGHT_CYCLES if fixed else _WEIGHT_CYCLES)
        options[size] = (size + 2) ** 2 * (multiplying(tiles) + moving)
    return min(options, key=options.__getitem__)


def _tiles(image: Tensor, padding: Padding, counts: list[Dim], size: int, side: int) -> Tensor:
    """`[batch, *counts, side, side, channels]`: squares that start `size` apart."""
    # Where sizes vary, pad for the worst case: a last tile that has a single pixel.
    widths = [
        (low, (count - 1) * size + side - low - n if type(n) is int else high + size - 1)
        for (low, high), count, n in zip(padding, counts, image.shape[1:])
    ]
    padded = P.pad(dense(image), [(0, 0), *widths, (0, 0)])
    windows = P.windows(padded, (1, 2), (side, side), (size, size))
    return P.move_axis(windows[:, : counts[0], : counts[1]], 3, -1)


def _spectra(image: Tensor, padding: Padding, counts: list[Dim], size: int) -> Tensor:
    tiles = _tiles(image, padding, counts, size, size + 2)
    return _transform(tiles, _matrices(size).image, (3, 4))


def convolve(
    image: Tensor,
    filters: Tensor,
    padding: Padding,
    size: int,
    target: Target,
    fixed: bool = False,
    flipped: bool = False,
) -> Tensor:
    """`image` is `[batch, height, width, inputs]` and `filters` `[3, 3, inputs, outputs]`."""
    space = [n + sum(pad) - 2 for n, pad in zip(image.shape[1:], padding)]
    counts, matrices = _counts(tuple(space), size), _matrices(size)
    spectra = _spectra(image, padding, counts, size).transpose(3, 4, 0, 1, 2, 5)
    rows, outputs = product(spectra.shape[2:5]), filters.shape[-1]
    kernel = matrices.kernel[:, ::-1] if flipped else matrices.kernel
    # A transformed weight that outweighs the image is made and used one panel at a time.
    by_panels = not fixed and type(outputs) is int and hint(rows) <= outputs
    tile = best_tile(rows, outputs, image.dtype, target, exact=by_panels)[1]
    # Packing first, in the order in which the weight is stored, is a plain transposition.
    packed = dense(panels_of(filters, 2, tile).transpose(2, 3, 0, 1, 4, 5))
    if by_panels and outputs % tile.columns == 0:
        panels = _transform(packed.transpose(0, 2, 3, 1, 4, 5), kernel, (1, 2))[:, :, :, None]
        repeated = P.broadcast_to(spectra, (panels.shape[0], *spectra.shape))
        products = Tensor(Tiled(3, 1, tile.columns, tile), (repeated, panels))
        products = products.transpose(3, 4, 1, 5, 2, 0, 6)
    else:
        panels = _transform(packed.transpose(2, 3, 0, 1, 4, 5), kernel, (0, 1))
        products = Tensor(Tiled(2, 1, outputs, tile, rows_outermost=True), (spectra, panels))
        products = products.transpose(2, 3, 0, 4, 1, 5)
    tiles = _transform(products, matrices.result, (2, 4))
    whole = tiles.reshape(image.shape[0], counts[0] * size, counts[1] * size, outputs)
    return whole[:, : space[0], : space[1]]


def correlate(image: Tensor, output: Tensor, padding: Padding, size: int, target: Target) -> Tensor:
    """The gradient of `convolve`'s filters. A large batch is summed in parts that fit the cache."""
    counts, matrices = _counts(output.shape[1:3], size), _matrices(size)
    batch, inputs, outputs = image.shape[0], image.shape[-1], output.shape[-1]
    samples = _samples_to_a_sum(batch, hint(product(counts)), max(hint(inputs), hint(outputs)))
    sums = 1 if samples is None else batch // samples

    def by_sums(x: Tensor) -> Tensor:
        """`[sum, *position in a tile, *tiles, channels]`."""
        return x.reshape(sums, batch // sums, *x.shape[1:]).transpose(0, 4, 5, 1, 2, 3, 6)

    spectra = by_sums(_spectra(image, padding, counts, size))
    tiles = by_sums(_tiles(output, [(0, 0), (0, 0)], counts, size, size))
    tile = best_tile(inputs, outputs, image.dtype, target)[1]
    panels = _transform(panels_of(tiles, 3, tile), matrices.result.T, (1, 2))
    tiled = Tiled(3, 3, outputs, tile, rows_outermost=samples is None)
    products = P.reduce_sum(Tensor(tiled, (P.move_axis(spectra, -1, 3), panels)), 0)
    filters = _transform(products.transpose(2, 0, 1, 3), matrices.kernel.T, (1, 2))
    return filters.transpose(1, 2, 0, 3)


def _samples_to_a_sum(batch: Dim, tiles: int, channels: int) -> int | None:
    """How many samples outweigh a partial gradient, if the batch divides into several such."""
    least = -(-2 * channels // tiles)
    sizes = range(least, batch // _LEAST_SUMS + 1) if type(batch) is int else range(least, 2)
    fitting = (n for n in sizes if n == 1 or batch % n == 0)
    return next(fitting, None) if hint(batch) >= _LEAST_SUMS else None

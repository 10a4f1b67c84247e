"""Reshaping a kernel's loops, as any back end does before it generates code."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from remx.graph import Dim, product, same
from remx.kernel.expr import Expr
from remx.kernel.index import Index, Loop
from remx.kernel.kernels import Buffer, Kernel, Store, index_of


class Axis(NamedTuple):
    """Neighbouring loops run as one, which stands in for the innermost of them."""

    loop: Loop
    extent: Dim


def indices_of(kernel: Kernel, expressions: Iterable[Expr]) -> list[Index]:
    found = [index for index in map(index_of, expressions) if index is not None]
    found += [store.address for store in (*kernel.inner_stores, *kernel.stores)]
    return [nested for index in found for nested in index.with_nested()]


def collapse(loops: Iterable[Loop], indices: Sequence[Index]) -> list[Axis]:
    """Merge each loop with the next wherever all the indices step through both evenly."""
    axes: list[Axis] = []
    for loop in loops:
        outer = axes[-1].loop if axes else None
        if outer and all(
            same(index.strides.get(outer, 0), index.strides.get(loop, 0) * loop.extent)
            for index in indices
        ):
            axes[-1] = Axis(loop, axes[-1].extent * loop.extent)
        else:
            axes.append(Axis(loop, loop.extent))
    return axes


def in_two_steps(kernel: Kernel, outer: list[Loop], count: Dim) -> tuple[Kernel, Kernel]:
    """A kernel that reduces each chunk, and one that combines their totals and goes on."""
    chunk, shape = Loop(count), (count, *(loop.extent for loop in outer))
    index = Index.combine(
        0, map(Index.of, (chunk, *outer)), [product(shape[n + 1 :]) for n in range(len(shape))]
    )
    stores, totals = [], []
    for number, total in enumerate(kernel.totals):
        buffer = Buffer(product(shape), total.value.dtype)
        stores.append(Store(buffer, index, Expr("total", buffer.dtype, detail=number)))
        totals.append(total._replace(value=Expr("load", buffer.dtype, detail=(buffer, index))))
    partial = replace(kernel, loops=[chunk, *kernel.loops], stores=stores)
    return partial, Kernel([chunk, *outer], kernel.stores, [chunk], [], totals)


def replaceable(kernel: Kernel, loads: Sequence[tuple[Buffer, Index]]) -> list[Buffer]:
    """The operands that are read only where all results go, if each position is visited once."""
    place = kernel.stores[0].address
    if kernel.reduced or any(store.address != place for store in kernel.stores):
        return []
    shifted = {buffer for buffer, index in loads if index != place}
    return [buffer for buffer, _ in loads if buffer not in shifted]

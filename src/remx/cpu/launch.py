"""What a generator makes of a kernel."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from remx.cpu.builder import Builder
from remx.graph import Binding, Dim, hint, same
from remx.kernel.kernels import Buffer

SCRATCH_BYTES = 1 << 19  # What each thread has to itself.
THREAD_NUMBER = SCRATCH_BYTES // 8 - 1  # Its last word says which thread of the pool that is.


class Recipe(Protocol):
    """A hashable value that determines a function's machine code, and whose repr is its key."""

    def generate(self, builder: Builder, name: str) -> None: ...

    def __hash__(self) -> int: ...


class Split(NamedTuple):
    """How a launch of known sizes is cut into tasks, which may run in any order on any thread."""

    tasks: int
    parameters: Sequence[int]  # Passed after the launch's own.
    work: int  # Roughly in cycles.


class Band(NamedTuple):
    """How a launch can run on a share of its outermost loop; see `remx.cpu.bands`."""

    length: Dim
    least: int  # The shortest share of `length` that is right and quick.
    grain: int  # A share that is no multiple of this repeats some work.
    extents: Sequence[Dim]  # Each is shortened in proportion, and so must divide evenly.
    spans: dict[Buffer, Dim]  # How far the whole loop steps through each buffer.


def band(
    length: Dim, least: int, grain: int, extents: Sequence[Dim], spans: Iterable[tuple[Buffer, Dim]]
) -> Band | None:
    """None if the loop goes backwards through a buffer, or through one at two rates."""
    found: dict[Buffer, Dim] = {}
    for buffer, span in spans:
        if hint(span) < 0 or not same(found.setdefault(buffer, span), span):
            return None
    return Band(length, least, grain, extents, found)


class Launch(NamedTuple):
    recipe: Recipe
    buffers: Sequence[Buffer]
    parameters: Sequence[Dim]
    # From the sizes, the number of threads, and the fraction of the band's length to cover.
    split: Callable[[Binding, int, tuple[int, int]], Split]
    written: Sequence[Buffer]
    summary: Callable[[], str]
    band: Band | None = None
    replaceable: Sequence[Buffer] = ()  # Operands whose memory any of `written` could share.
    products: Dim = 0  # The multiply-adds of a matrix product.


def blocks(extent: int, size: int) -> int:
    return -(-extent // size)


def even_block(extent: int, most: int, multiple: int = 1) -> int:
    """A size of about `most` that cuts `extent` into nearly equal blocks."""
    return blocks(blocks(extent, blocks(extent, max(most, multiple))), multiple) * multiple

"""What a generator makes of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from remx.cpu.builder import Builder
from remx.graph import Binding, Dim
from remx.kernel.kernels import Buffer

SCRATCH_BYTES = 1 << 19  # What each thread has to itself.


class Recipe(Protocol):
    """A hashable value that determines a function's machine code, and whose repr is its key."""

    def generate(self, builder: Builder, name: str) -> None: ...


class Split(NamedTuple):
    """How a launch of known sizes is cut into tasks, which may run in any order on any thread."""

    tasks: int
    parameters: Sequence[int]  # Passed after the launch's own.
    work: int  # Roughly in cycles.


class Launch(NamedTuple):
    recipe: Recipe
    buffers: Sequence[Buffer]
    parameters: Sequence[Dim]
    split: Callable[[Binding, int], Split]  # Given the sizes and the number of threads.
    written: Sequence[Buffer]
    summary: Callable[[], str]
    replaceable: Sequence[Buffer] = ()  # Operands whose memory any of `written` could share.


def blocks(extent: int, size: int) -> int:
    return -(-extent // size)


def even_block(extent: int, most: int, multiple: int = 1) -> int:
    """A size of about `most` that cuts `extent` into nearly equal blocks."""
    return blocks(blocks(extent, blocks(extent, max(most, multiple))), multiple) * multiple

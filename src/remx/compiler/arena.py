"""The memory plan: buffers that are never alive together share their bytes."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Sequence

from remx.graph import Binding
from remx.kernel.kernels import Buffer
from remx.memory import ALIGNMENT

_PAGE = 4096


class Arena:
    """Buffers, and when each is first and last used. Places follow once the sizes are known."""

    def __init__(
        self, uses: Sequence[Iterable[Buffer]], members: set[Buffer], keep: set[Buffer]
    ) -> None:
        """`uses` lists the buffers of each step. Those in `keep` stay to the end."""
        steps = [[buffer for buffer in dict.fromkeys(used) if buffer in members] for used in uses]
        last = {buffer: number for number, used in enumerate(steps) for buffer in used}
        self._events: list[tuple[Buffer, bool]] = []
        born: set[Buffer] = set()
        for number, used in enumerate(steps):
            self._events += [(buffer, True) for buffer in used if buffer not in born]
            self._events += [(b, False) for b in used if last[b] == number and b not in keep]
            born.update(used)

    def place(self, binding: Binding) -> tuple[dict[Buffer, int], int]:
        """The byte offset of each buffer, by best fit, and the size of the whole."""
        offsets: dict[Buffer, int] = {}
        gaps: list[tuple[int, int]] = []  # Sorted by start; none touches the next.
        end = 0
        for buffer, arrives in self._events:
            size = -(-binding(buffer.size) * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT
            if size and size % _PAGE == 0:
                size += 5 * ALIGNMENT  # Streams a whole number of pages apart evict each other.
            if not arrives:
                if size:
                    _release(gaps, offsets[buffer], offsets[buffer] + size)
                continue
            fitting = [
                (stop - start, at) for at, (start, stop) in enumerate(gaps) if stop - start >= size
            ]
            if fitting:
                at = min(fitting)[1]
                start, stop = gaps[at]
                gaps[at : at + 1] = [(start + size, stop)] if start + size < stop else []
            else:
                start = gaps.pop()[0] if gaps and gaps[-1][1] == end else end
                end = start + size
            offsets[buffer] = start
        return offsets, end


def _release(gaps: list[tuple[int, int]], start: int, stop: int) -> None:
    at = bisect(gaps, (start, stop))
    if at < len(gaps) and gaps[at][0] == stop:
        stop = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, stop))

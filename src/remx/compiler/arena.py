"""The memory plan: buffers that are never alive together share their bytes."""

from bisect import bisect
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from remx.graph import Binding
from remx.kernel.kernels import Buffer
from remx.memory import ALIGNMENT

_PAGE = 4096


class _Space:
    """A run of bytes, of which only `gaps` are free below `end`."""

    def __init__(self) -> None:
        self.gaps: list[tuple[int, int]] = []  # Sorted by start; none touches the next.
        self.end = 0

    def fit(self, size: int) -> int | None:
        """Take the start of the smallest gap that is large enough, if there is one."""
        gaps = self.gaps
        fitting = [
            (stop - start, at) for at, (start, stop) in enumerate(gaps) if stop - start >= size
        ]
        if not fitting:
            return None
        at = min(fitting)[1]
        start, stop = gaps[at]
        gaps[at : at + 1] = [(start + size, stop)] if start + size < stop else []
        return start

    def take(self, size: int) -> int:
        start = self.fit(size)
        if start is None:
            start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.end else self.end
            self.end = start + size
        return start

    def release(self, start: int, size: int) -> None:
        gaps, stop = self.gaps, start + size
        at = bisect(gaps, (start, stop))
        if at < len(gaps) and gaps[at][0] == stop:
            stop = gaps.pop(at)[1]
        if at and gaps[at - 1][1] == start:
            at -= 1
            start = gaps.pop(at)[0]
        gaps.insert(at, (start, stop))


class Placement(NamedTuple):
    """Byte offsets in the arena, its size, and offsets in the arena whose room it `inherited`."""

    offsets: dict[Buffer, int]
    size: int
    inherited: dict[Buffer, int]


class Arena:
    """Buffers, and when each is first and last used. Places follow once the sizes are known."""

    def __init__(
        self,
        uses: Sequence[Iterable[Buffer]],
        members: set[Buffer],
        keep: Collection[Buffer] = (),
        bequeathed: Collection[Buffer] = (),
    ) -> None:
        """`uses` lists the buffers of each step. Those in `keep` stay to the end.

        Those `bequeathed` lie in another arena, whose room is used once they are done with.
        """
        steps = [
            [b for b in dict.fromkeys(used) if b in members or b in bequeathed] for used in uses
        ]
        last = {buffer: number for number, used in enumerate(steps) for buffer in used}
        self._events: list[tuple[Buffer, bool]] = []
        born = set(bequeathed)
        for number, used in enumerate(steps):
            self._events += [(buffer, True) for buffer in used if buffer not in born]
            self._events += [(b, False) for b in used if last[b] == number and b not in keep]
            born.update(used)

    def place(self, binding: Binding, elsewhere: dict[Buffer, int] | None = None) -> Placement:
        """By best fit. `elsewhere` has the offsets of the bequeathed buffers."""
        offsets: dict[Buffer, int] = {}
        inherited, own, other = dict(elsewhere or {}), _Space(), _Space()
        for buffer, arrives in self._events:
            size = -(-binding(buffer.size) * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT
            if size and size % _PAGE == 0:
                size += 5 * ALIGNMENT  # Streams a whole number of pages apart evict each other.
            if not arrives:
                if size and buffer in offsets:
                    own.release(offsets[buffer], size)
                elif size:
                    other.release(inherited[buffer], size)
            elif (start := own.fit(size)) is not None:  # It is likelier to be in the cache.
                offsets[buffer] = start
            elif (start := other.fit(size)) is not None:
                inherited[buffer] = start
            else:
                offsets[buffer] = own.take(size)
        return Placement(offsets, own.end, inherited)

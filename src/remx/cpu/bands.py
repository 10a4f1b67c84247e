"""Running a chain of kernels band by band, so that what passes between them stays in the cache.

Rows of a softmax, heads of an attention and images of a Winograd convolution are independent. One
task takes a band of them through the whole chain, with the same machine code on a shorter loop.
A buffer that only the chain uses shrinks to one band for each thread.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remx.cpu.builder import Builder
from remx.cpu.emitter import KERNEL_PARAMETERS
from remx.cpu.launch import THREAD_NUMBER, Launch, blocks
from remx.graph import Binding, Dim, hint, same
from remx.kernel.kernels import Buffer

_WORTH_BANDING = 1 << 19  # The size in bytes of a buffer that does not stay in the cache.
_BAND_BYTES = 96 << 10  # The most that one buffer should take of a band.
_MOST_LAUNCHES = 8
_LOOK_AHEAD = 3
_MOST_WORDS = 512  # Arguments of one kernel.


class Banded(NamedTuple):
    """A band has `size` of the work's `units`. The last one overlaps the one before."""

    launches: Sequence[Launch]
    units: Dim
    size: int
    private: dict[Buffer, Buffer]  # The small stand-in for each buffer that stays inside.
    borrowed: dict[Buffer, Buffer]  # Or the result that is then made of it, in the same place.
    recipe: Any

    @property
    def buffers(self) -> list[Buffer]:
        return [self._home(buffer) for launch in self.launches for buffer in launch.buffers]

    def _home(self, buffer: Buffer) -> Buffer:
        return self.private.get(buffer) or self.borrowed.get(buffer, buffer)

    def summary(self) -> str:
        return f"by {self.size} of {self.units}: " + "; ".join(x.summary() for x in self.launches)

    def arguments(
        self,
        binding: Binding,
        places: dict[Buffer, tuple[int, int]],
        codes: dict[int, Any],
    ) -> tuple[int, list[Any], int]:
        """The number of tasks, the arguments of `BandRunner`, and the work."""
        units, work = binding(self.units), 0
        words = [self.size, units - self.size, len(self.launches)]
        for launch in self.launches:
            assert launch.band is not None
            split, own = launch.split(binding, 1, (self.size, units)), []
            for buffer in launch.buffers:
                unit = binding(launch.band.spans[buffer]) // units * buffer.dtype.itemsize
                slot, offset = places[self._home(buffer)]
                moves = (0, unit * self.size) if buffer in self.private else (unit, 0)
                own += [slot, 0, 0, offset, *moves]
            own += [
                n for p in (*map(binding, launch.parameters), *split.parameters) for n in (p, 0, 0)
            ]
            words += [codes[id(launch)], split.tasks, len(own) // 3, *own]
            work += split.work
        tasks = blocks(units, self.size)
        return tasks, words, tasks * work


class BandRunner(NamedTuple):
    """Each argument of each kernel comes with what it gains for each unit, and for each thread."""

    role: str = "bands"

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, *KERNEL_PARAMETERS) as (arguments, arrays, task, scratch):
            own = builder.emit("ptr", 1, f"alloca [{_MOST_WORDS} x i64]")
            size, last, count = (builder.load(arguments, "i64", n) for n in range(3))
            start = builder.least(builder.mul(task, size), last)
            thread = builder.load(scratch, "i64", THREAD_NUMBER)
            cursor = builder.variable(builder.offset(arguments, "i64", 3))
            with builder.loop(0, count):
                head = cursor.value
                cursor.value = builder.offset(head, "i64", 3)
                with builder.loop(0, builder.load(head, "i64", 2)) as number:
                    base, per_unit, per_thread = (
                        builder.load(cursor.value, "i64", n) for n in range(3)
                    )
                    moved = builder.add(
                        builder.mul(start, per_unit), builder.mul(thread, per_thread)
                    )
                    builder.store(builder.add(base, moved), own, number)
                    cursor.value = builder.offset(cursor.value, "i64", 3)
                with builder.loop(0, builder.load(head, "i64", 1)) as part:
                    builder.call_pointer(builder.load(head, "ptr"), own, arrays, part, scratch)


def _bytes(buffer: Buffer) -> int:
    return hint(buffer.size) * buffer.dtype.itemsize


def _common_units(extents: Sequence[Dim]) -> Dim:
    if all(type(extent) is int for extent in extents):
        return math.gcd(*extents)
    least = min(extents, key=hint)
    return least if all(same(extent % least, 0) for extent in extents) else 1


def _cut(chain: Sequence[Launch], threads: int) -> tuple[Dim, int] | None:
    """The units and the size of a band, if the launches can run that way."""
    written = {buffer for launch in chain for buffer in launch.written}
    passed = written & {b for launch in chain for b in launch.buffers if b not in launch.written}
    bands = []
    for launch in chain:
        if (
            launch.band is None
            or 2 * len(launch.buffers) + len(launch.parameters) + 64 > _MOST_WORDS
        ):
            return None
        # A band keeps to its own part of a buffer only if the cut loop steps through all of it.
        if not all(same(launch.band.spans[b], b.size) for b in launch.buffers if b in passed):
            return None
        if not all(hint(launch.band.spans[b]) for b in launch.written):
            return None
        bands.append(launch.band)
    units = _common_units([extent for band in bands for extent in band.extents])
    needs = [(band.length // units, band.least) for band in bands]
    least = max(
        1 if type(each) is not int and each >= n else blocks(n, int(each)) for each, n in needs
    )
    most = max(_BAND_BYTES * hint(units) // max(map(_bytes, written)), least)
    if units < 2 * threads * least:
        return None

    def time(size: int) -> int:
        return blocks(blocks(hint(units), size), threads) * size

    most = min(most, hint(units) // (2 * threads))
    size = min(range(most, max(most // 2, least) - 1, -1), key=time)
    return (
        (units, size) if units >= 2 * size and time(size) * threads <= 1.1 * hint(units) else None
    )


def in_bands(steps: Sequence[Any], uses: Counter[Buffer], threads: int) -> Iterator[Any]:
    """`uses` counts the steps of all stages that touch each buffer, and one more for a result."""
    start = 0
    while start < len(steps):
        chain, ahead, cut = [steps[start]], list[Launch](), None
        end = at = start + 1
        while _starts_chain(chain[0]) and at < min(len(steps), end + _LOOK_AHEAD):
            step, at = steps[at], at + 1
            if not isinstance(step, Launch) or len(chain) >= _MOST_LAUNCHES:
                break
            if any(buffer in launch.written for launch in chain for buffer in step.buffers):
                side = list(steps[end : at - 1])
                feeds = all(any(b in launch.written for b in step.buffers) for launch in side)
                if side and feeds and (longer := _cut([*chain, *side, step], threads)):
                    chain += side
                elif longer := _cut([*chain, step], threads):
                    ahead += side  # Side work, such as packing a weight, goes first.
                else:
                    break
                chain, cut, end = [*chain, step], longer, at
        yield from ahead
        yield chain[0] if cut is None else _banded(chain, *cut, uses, threads)
        start = end


def _banded(
    chain: list[Launch], units: Dim, size: int, uses: Counter[Buffer], threads: int
) -> Banded:
    inside = Counter(buffer for launch in chain for buffer in launch.buffers)
    private = {
        buffer: Buffer(buffer.size // units * size * threads, buffer.dtype)
        for launch in chain
        for buffer in launch.written
        if inside[buffer] == uses[buffer]
    }
    # The result's lines are then fetched while an earlier kernel computes, not while one waits.
    last, borrowed = chain[-1], {}
    if type(units) is int and units % size == 0 and len(last.written) == 1 and last.band:
        (result,) = last.written
        for buffer in last.replaceable if same(last.band.spans[result], result.size) else ():
            if (
                buffer in private
                and buffer.dtype == result.dtype
                and same(buffer.size, result.size)
            ):
                del private[buffer]
                borrowed[buffer] = result
                break
    return Banded(chain, units, size, private, borrowed, BandRunner())


def _starts_chain(step: Any) -> bool:
    return (
        isinstance(step, Launch)
        and bool(step.band)
        and max(map(_bytes, step.buffers)) >= _WORTH_BANDING
    )

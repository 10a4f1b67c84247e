"""Running a chain of kernels band by band, so that what passes between them stays in the cache.

Rows of a softmax, heads of an attention and images of a Winograd convolution are independent. One
task takes a band of them through the whole chain, with the same machine code on a shorter loop.
A buffer that only the chain uses shrinks to one band for each thread.
"""

import itertools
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
_BAND_BYTES = 64 << 10  # The most that one buffer should take of a band.
_MOST_LAUNCHES = 8
_LOOK_AHEAD = 3
_MOST_WORDS = 512  # Arguments of one kernel.


class Cut(NamedTuple):
    """How the `units` of a chain's work are shared out. The sizes of a band count units."""

    units: Dim
    least: int
    wanted: int
    grain: int
    threads: int

    @property
    def most(self) -> int:
        if type(self.units) is int:
            return max(stop - start for start, stop in itertools.pairwise(self.edges(self.units)))
        return max(self.wanted, 2 * (self.least + self.grain)) + 2 * self.grain

    def edges(self, units: int) -> list[int]:
        """Nearly equal bands, as many for each thread if that leaves them long enough."""
        grains = units // self.grain
        count = blocks(blocks(units, self.wanted), self.threads) * self.threads
        count = min(count, grains // blocks(self.least, self.grain))
        return [number * grains // count * self.grain for number in range(count)] + [units]


class Banded(NamedTuple):
    launches: Sequence[Launch]
    cut: Cut
    private: dict[Buffer, Buffer]  # The small stand-in for each buffer that stays inside.
    borrowed: dict[Buffer, Buffer]  # Or the result that is then made of it, in the same place.
    recipe: Any

    @property
    def buffers(self) -> list[Buffer]:
        return [self._home(buffer) for launch in self.launches for buffer in launch.buffers]

    def _home(self, buffer: Buffer) -> Buffer:
        return self.private.get(buffer) or self.borrowed.get(buffer, buffer)

    def summary(self) -> str:
        return f"by {self.cut.wanted} of {self.cut.units}: " + "; ".join(
            x.summary() for x in self.launches
        )

    def arguments(
        self,
        binding: Binding,
        places: dict[Buffer, tuple[int, int]],
        codes: dict[int, Any],
    ) -> tuple[int, list[Any], int]:
        """The number of tasks, the arguments of `BandRunner`, and the work."""
        units, most = binding(self.cut.units), self.cut.most
        edges = self.cut.edges(units)
        sizes = [stop - start for start, stop in itertools.pairwise(edges)]
        lists: list[Any] = []
        starts, works = {}, {}
        for size in dict.fromkeys(sizes):
            assert self.cut.least <= size <= most
            starts[size], works[size] = 1 + 2 * len(sizes) + len(lists), 0
            for launch in self.launches:
                split = launch.split(binding, 1, (size, units))
                own = self._moving(launch, binding, places, most)
                for parameter in (*map(binding, launch.parameters), *split.parameters):
                    own += [parameter, 0, 0]
                lists += [codes[id(launch)], split.tasks, len(own) // 3, *own]
                works[size] += split.work
        bands = [word for edge, size in zip(edges, sizes) for word in (edge, starts[size])]
        return len(sizes), [len(self.launches), *bands, *lists], sum(map(works.__getitem__, sizes))

    def _moving(
        self, launch: Launch, binding: Binding, places: dict[Buffer, tuple[int, int]], most: int
    ) -> list[int]:
        assert launch.band is not None
        words, units = [], binding(self.cut.units)
        for buffer in launch.buffers:
            unit = binding(launch.band.spans[buffer]) // units * buffer.dtype.itemsize
            slot, offset = places[self._home(buffer)]
            moves = (0, unit * most) if buffer in self.private else (unit, 0)
            words += [slot, 0, 0, offset, *moves]
        return words


class BandRunner(NamedTuple):
    """A band has a start, and shares a list of calls with the others of its size.

    Each argument of each call comes with what it gains for each unit, and for each thread.
    """

    role: str = "bands"

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, *KERNEL_PARAMETERS) as (arguments, arrays, task, scratch):
            own = builder.emit("ptr", 1, f"alloca [{_MOST_WORDS} x i64]")
            band = builder.offset(arguments, "i64", builder.mul(task, 2))
            start, calls = (builder.load(band, "i64", n) for n in (1, 2))
            thread = builder.load(scratch, "i64", THREAD_NUMBER)
            cursor = builder.variable(builder.offset(arguments, "i64", calls))
            with builder.loop(0, builder.load(arguments, "i64")):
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


def _cut(chain: Sequence[Launch], threads: int) -> Cut | None:
    """None unless the launches can run band by band."""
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
    if units < 2 * threads * least:
        return None
    wanted = max(_BAND_BYTES * hint(units) // max(map(_bytes, written)), least)
    wanted = min(wanted, hint(units) // (2 * threads))
    grain = math.lcm(*(b.grain // math.gcd(b.grain, hint(b.length) // hint(units)) for b in bands))
    for each in (grain, 1) if 2 * grain <= least else (1,):
        cut = Cut(units, least, wanted, each, threads)
        count = len(cut.edges(hint(units))) - 1
        if blocks(count, threads) * threads <= 1.1 * count:
            return cut
    return None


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
        yield chain[0] if cut is None else _banded(chain, cut, uses)
        start = end


def _banded(chain: list[Launch], cut: Cut, uses: Counter[Buffer]) -> Banded:
    inside = Counter(buffer for launch in chain for buffer in launch.buffers)
    private = {
        buffer: Buffer(buffer.size // cut.units * cut.most * cut.threads, buffer.dtype)
        for launch in chain
        for buffer in launch.written
        if inside[buffer] == uses[buffer]
    }
    # The result's lines are then fetched while an earlier kernel computes, not while one waits.
    last, borrowed = chain[-1], {}
    if len(last.written) == 1 and last.band:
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
    return Banded(chain, cut, private, borrowed, BandRunner())


def _starts_chain(step: Any) -> bool:
    return (
        isinstance(step, Launch)
        and bool(step.band)
        and max(map(_bytes, step.buffers)) >= _WORTH_BANDING
    )

"""Native routines on int64 keys that are not negative: grouping, finding and merging them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from remx.graph.dtypes import INT32, INT64
from remx.kernel.expr import Expr, minimum, select
from remx.kernel.routines import Code, Memory
from remx.memory import allocate
from remx.runtime.routines import routine

CHUNK = 1 << 14  # The keys of one task.
_DIGIT_BITS = 11  # The counters of one pass stay in the first-level cache.
_MOST_SORTERS = 16
_MOST_ENTRIES_TO_A_KEY = 4


class Groups(NamedTuple):
    """`keys[i]` occurs at the positions `order[starts[i] : starts[i + 1]]`. Both ascend."""

    keys: np.ndarray
    starts: np.ndarray
    order: np.ndarray


def integers(count: int) -> np.ndarray:
    return allocate((count,), INT64)


def tasks_for(count: int, chunk: int = CHUNK) -> int:
    return max(1, -(-count // chunk))


@contextmanager
def own_share(code: Code, count: Expr, chunk: Expr | int = CHUNK) -> Iterator[Expr]:
    """Loop over the positions below `count` that belong to this task."""
    first = code.task * chunk
    with code.loop(first, minimum(first + chunk, count)) as at:
        yield at


@routine
def _count_digits(
    code: Code, source: Memory, counts: Memory, chunk: Expr, *, shift: int, bits: int
) -> None:
    with own_share(code, source.size, chunk) as at:
        counts[(code.task << bits) + ((source[at] >> shift) & ((1 << bits) - 1))] += 1


@routine
def _counts_to_places(code: Code, counts: Memory, tasks: Expr, digits: Expr) -> None:
    total = code.variable(0)
    with code.loop(0, digits) as digit, code.loop(0, tasks) as task:
        count = counts[task * digits + digit]
        counts[task * digits + digit] = total.value
        total.value += count


@routine
def _place_by_digit(
    code: Code,
    source: Memory,
    places: Memory,
    target: Memory,
    chunk: Expr,
    *,
    shift: int,
    bits: int,
    tag_bits: int,
) -> None:
    """With `tag_bits`, each key takes its position along in its low bits."""
    with own_share(code, source.size, chunk) as at:
        key = source[at]
        counter = (code.task << bits) + ((key >> shift) & ((1 << bits) - 1))
        place = places[counter]
        places[counter] = place + 1
        target[place] = (key << tag_bits) | at if tag_bits else key


@routine
def _split_runs(
    code: Code, tagged: Memory, keys: Memory, starts: Memory, found: Memory, *, tag_bits: int
) -> None:
    """List the runs of equal keys, without a branch, and leave only the tags."""
    runs, previous = code.variable(0), code.variable(-1)
    with code.loop(0, tagged.size) as at:
        both, run = tagged[at], runs.value
        key = both >> tag_bits
        keys[run], starts[run], tagged[at] = key, at, both & ((1 << tag_bits) - 1)
        runs.value = run + (key > previous.value).cast(INT64)
        previous.value = key
    starts[runs.value], found[0] = tagged.size, runs.value


def group(keys: np.ndarray, limit: int) -> Groups:
    """Gather equal keys, all below `limit`, by a stable radix sort."""
    count, key_bits = keys.size, max(1, (limit - 1).bit_length())
    tag_bits = 24 if count <= 1 << 24 else 36
    if key_bits + tag_bits > 63 or not count:
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        return Groups(distinct, np.append(starts, count), order)
    passes = -(-key_bits // _DIGIT_BITS)
    bits, tasks = -(-key_bits // passes), min(tasks_for(count), _MOST_SORTERS)
    chunk = -(-count // tasks)
    for number in range(passes):
        digit = {"shift": number * bits + (tag_bits if number else 0), "bits": bits}
        counts, target = np.zeros(tasks << bits, INT64), integers(count)
        _count_digits(keys, counts, chunk, tasks=tasks, **digit)
        _counts_to_places(counts, tasks, 1 << bits)
        tag = 0 if number else tag_bits
        _place_by_digit(keys, counts, target, chunk, tasks=tasks, tag_bits=tag, **digit)
        keys = target
    distinct, starts, found = integers(count), integers(count + 1), integers(1)
    _split_runs(keys, distinct, starts, found, tag_bits=tag_bits)
    return Groups(distinct[: found[0]], starts[: found[0] + 1], keys)


def fits_a_table(count: int, limit: int) -> bool:
    """Whether an entry for each possible key costs less than sorting the keys."""
    return 0 < limit <= _MOST_ENTRIES_TO_A_KEY * count < 1 << 31


@routine
def _number_keys(
    code: Code, keys: Memory, table: Memory, distinct: Memory, ranks: Memory, found: Memory
) -> None:
    """Mark the keys in a table of zeros, then list and number them without a branch."""
    with code.loop(0, keys.size) as at:
        table[keys[at]] = 1
    count = code.variable(0)
    with code.loop(0, table.size) as key:
        rank, mark = count.value, table[key]
        distinct[rank], table[key] = key, rank
        count.value = rank + mark.cast(INT64)
    found[0] = count.value
    with code.loop(0, keys.size) as at:
        ranks[at] = table[keys[at]]


def ranked(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in ascending order, and each key's place among them, through a table."""
    ranks = integers(keys.size)
    table, distinct, found = allocate((limit,), INT32), integers(keys.size + 1), integers(1)
    table.fill(0)
    _number_keys(keys, table, distinct, ranks, found)
    return distinct[: found.item()], ranks


@routine
def _number_runs(code: Code, starts: Memory, numbers: Memory, chunk: Expr) -> None:
    with (
        own_share(code, starts.size - 1, chunk) as run,
        code.loop(starts[run], starts[run + 1]) as at,
    ):
        numbers[at] = run


def run_numbers(starts: np.ndarray) -> np.ndarray:
    """For each position, the number of the run that it lies in."""
    numbers, runs = integers(int(starts[-1])), starts.size - 1
    tasks = tasks_for(numbers.size + runs, 4 * CHUNK)
    _number_runs(starts, numbers, -(-runs // tasks), tasks=tasks)
    return numbers


@routine
def _locate(code: Code, held: Memory, wanted: Memory, places: Memory) -> None:
    """Gallop on from the last find, so that ascending keys cost little more than a merge."""
    low, previous = code.variable(0), code.variable(0)
    with own_share(code, wanted.size) as at:
        key = wanted[at]
        behind = key < previous.value
        low.value, previous.value = select(behind, 0, low.value), key
        span = code.variable(select(behind, held.size, 1))
        with code.forever() as leave_if:
            probe = low.value + span.value
            leave_if((probe >= held.size) | (held[probe] > key))
            low.value, span.value = probe, span.value * 2
        span.value = minimum(span.value, held.size - low.value)
        with code.forever() as leave_if:
            leave_if(span.value <= 1)
            half = span.value >> 1
            low.value = select(held[low.value + half] <= key, low.value + half, low.value)
            span.value -= half
        places[at] = select(held[low.value].equals(key), low.value, -1)


def locate(held: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key is among the distinct, ascending keys `held`, or -1."""
    if not (held.size and wanted.size):
        return np.full(wanted.size, -1, INT64)
    places = integers(wanted.size)
    _locate(held, wanted, places, tasks=tasks_for(wanted.size))
    return places


@routine
def _merge(code: Code, left: Memory, right: Memory, merged: Memory, found: Memory) -> None:
    i, j, count = code.variable(0), code.variable(0), code.variable(0)
    beyond = np.iinfo(INT64).max
    with code.forever() as leave_if:
        leave_if((i.value >= left.size) & (j.value >= right.size))
        a = select(i.value < left.size, left[i.value], beyond)
        b = select(j.value < right.size, right[j.value], beyond)
        merged[count.value] = minimum(a, b)
        i.value += (a <= b).cast(INT64)
        j.value += (b <= a).cast(INT64)
        count.value += 1
    found[0] = count.value


def union(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The keys of two ascending lists of distinct keys, as one such list."""
    merged, found = integers(left.size + right.size), integers(1)
    _merge(left, right, merged, found)
    return merged[: found.item()]

"""Summing and broadcasting many arrays in few messages, with few copies.

Dense arrays meet the transport here alone. Those on a GPU are staged through the host.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet.context import cpu
from mxnet.kvstore.transport import BUCKET_BYTES, Transport
from mxnet.ndarray import NDArray
from remx.graph.dtypes import FLOAT32, INT64, DType
from remx.memory import ALIGNMENT, allocate
from remx.operators.sparse.arrays import as_dtype, dense, sparse, storage_of
from remx.operators.sparse.pattern import ROW_SPARSE, Pattern


def on_host(array: NDArray) -> Any:
    return array if array.context.device_type != "gpu" else array.as_in_context(cpu())


def host_values(array: NDArray) -> Any:
    """What travels of an array, to be read at once: its values, or its row ids and rows."""
    if storage_of(array) == ROW_SPARSE:
        pattern, values = on_host(array)._parts()
        return pattern.indices, values
    return on_host(array)._read()


def from_host(values: Any, shape: tuple[int, ...]) -> NDArray:
    """An array that takes over what `host_values` gave. Repeated rows add up."""
    if isinstance(values, np.ndarray):
        return dense(values)
    return sparse(*sparse(Pattern(shape, values[0], canonical=False), values[1])._parts())


def _summable(dtype: DType) -> DType:
    """MPI adds neither bools nor 16-bit floats, which would also round at every hop."""
    if dtype.kind in "iu" or dtype.itemsize > 2:
        return dtype
    return INT64 if dtype.kind == "b" else FLOAT32


def _padded(values: np.ndarray, dtype: DType) -> int:
    line = ALIGNMENT // dtype.itemsize
    return -(-values.size // line) * line


def fill(sizes: Mapping[int, int]) -> Iterator[list[int]]:
    """Group numbered sizes into buckets of up to `BUCKET_BYTES`. Half of that travels alone."""
    bucket: list[int] = []
    used = 0
    for number, size in sizes.items():
        if 2 * size >= BUCKET_BYTES:
            yield [number]
            continue
        if used + size > BUCKET_BYTES - ALIGNMENT * len(bucket):
            yield bucket
            bucket, used = [], 0
        bucket.append(number)
        used += size
    if bucket:
        yield bucket


def _exchange(
    collective: Callable[[np.ndarray], None],
    travels_as: Callable[[DType], DType],
    sources: Sequence[np.ndarray],
    targets: Sequence[NDArray] | None,
) -> list[NDArray]:
    """Run a collective on copies of `sources`. Results go to `targets`, or stay in the buckets."""
    results: list[Any] = list(targets or sources)
    by_dtype = defaultdict(list)
    for number, source in enumerate(sources):
        by_dtype[source.dtype].append(number)
    for dtype, numbers in by_dtype.items():
        wide, start = travels_as(dtype), 0
        # One block, of which only the pages in use are ever touched.
        space = allocate((sum(_padded(sources[number], wide) for number in numbers),), wide)
        for bucket in fill({number: sources[number].size * wide.itemsize for number in numbers}):
            first = bucket[0]
            if targets and len(bucket) == 1 and _is_writable_as(targets[first], wide):
                memory = targets[first]._write()
                if memory is not sources[first]:
                    memory[...] = sources[first]
                collective(memory.reshape(-1))
                continue
            end, views = start, []
            for source in (sources[number] for number in bucket):
                place = space[end : (end := end + _padded(source, wide))]
                views.append(place[: source.size].reshape(source.shape))
                views[-1][...], place[source.size :] = source, 0
            collective(space[start:end])
            for number, view in zip(bucket, views):
                if targets:
                    _deliver(as_dtype(view, dtype), targets[number])
                else:
                    results[number] = dense(as_dtype(view, dtype))
            start = 0 if targets else end  # Emptied buckets are used again, while in the cache.
    return results


def _is_writable_as(target: NDArray, dtype: DType) -> bool:
    on_cpu = target.context.device_type != "gpu"
    return on_cpu and target._pattern is None and target._spec.dtype == dtype


def _deliver(values: np.ndarray, target: NDArray) -> None:
    if _is_writable_as(target, values.dtype):
        target._write()[...] = values
    else:
        dense(values).copyto(target)


def summed(
    transport: Transport, sources: Sequence[np.ndarray], into: Sequence[NDArray] | None = None
) -> list[NDArray]:
    """The sums over the workers. An array of `into` may be the one that its source came from."""
    return _exchange(transport.all_reduce, _summable, sources, into)


def summed_rows(
    transport: Transport, parts: Sequence[tuple[np.ndarray, np.ndarray]], shapes: Sequence[Any]
) -> list[NDArray]:
    """The sums of row_sparse arrays. Only the rows that they hold travel."""
    counts = zip(*transport.gathered([len(rows) for rows, _ in parts])) if parts else ()
    return [
        from_host([transport.concatenate(half, list(each)) for half in part], shape)
        for part, each, shape in zip(parts, counts, shapes)
    ]


def broadcast(transport: Transport, arrays: Sequence[NDArray]) -> None:
    """Give arrays the values that they have on worker 0."""
    whole = [array for array in arrays if storage_of(array) != ROW_SPARSE]
    _exchange(transport.broadcast, np.dtype, list(map(host_values, whole)), whole)
    for array in arrays:
        if storage_of(array) == ROW_SPARSE:
            values = transport.from_first(None if transport.rank else host_values(array))
            if transport.rank:
                from_host(values, array.shape).copyto(array)

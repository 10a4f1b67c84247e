"""Reading samples at a fixed interval."""

from collections.abc import Iterator

from mxnet.gluon.data.sampler import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Every `interval`-th index below `length` from 0, then with `rollover` from 1, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 0 < interval <= length:
            raise AssertionError(f"interval must be from 1 to the length {length}, not {interval}")
        starts = range(interval if rollover else 1)
        self._passes = [range(start, length, interval) for start in starts]

    def __iter__(self) -> Iterator[int]:
        return (index for indices in self._passes for index in indices)

    def __len__(self) -> int:
        return sum(map(len, self._passes))

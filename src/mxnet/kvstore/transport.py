"""What the distributed stores need of a communication library."""

from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
BUCKET_BYTES = 4 << 20  # So much, and the scratch space to sum it, stays in the cache.


class Intent(NamedTuple):
    """What a worker is about to do with the others, in words that fit an error message."""

    action: str
    details: tuple[tuple[str, Hashable], ...] = ()


class Transport:
    """Collective operations, which every worker calls in the same order. This is a world of one.

    Dense values travel only through `all_reduce` and `broadcast`, in flat buckets.
    """

    rank, size, local_rank = 0, 1, 0

    def agree(self, intent: Intent, opinion: str = "", objection: bool = False) -> bool:
        """Wait for all workers, and raise on each unless they have the same intent.

        The result is whether they also have the same `opinion`, and none has an `objection`.
        """
        return not objection

    def all_reduce(self, bucket: np.ndarray) -> None:
        """Replace a flat array by its sum over the workers, the same bits on each."""

    def broadcast(self, bucket: np.ndarray) -> None:
        """Replace a flat array by that of worker 0."""

    def all_to_all(self, parts: np.ndarray) -> np.ndarray:
        """Send row `n` to worker `n`, and return the rows received."""
        return parts

    def concatenate(self, rows: np.ndarray, counts: list[int]) -> np.ndarray:
        """The rows of all workers in order of rank, given how many each has."""
        return rows.copy()

    def gathered(self, value: T) -> list[T]:
        """A small Python value from each worker."""
        return [value]

    def from_first(self, value: Any) -> Any:
        """The Python value of worker 0."""
        return value

"""Random draws that are searches or loops, and so do not fuse."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.errors import MXNetValueError
from remx.graph import Dim, Primitive, Shape, Spec
from remx.graph.dtypes import FLOAT64, INT64
from remx.primitives.gradients import stop_gradient
from remx.primitives.indexing import require
from remx.primitives.random import generator, random_uniform
from remx.primitives.reductions import cumulative_sum
from remx.primitives.sorting import count_leading
from remx.primitives.sources import iota
from remx.primitives.tensor import Tensor, primitive, results
from remx.primitives.trace import current_trace


@primitive
class Permute(Primitive):
    """A vector in random order."""

    stream: int

    def infer(self, key: Spec, vector: Spec) -> Spec:
        return vector

    def evaluate(self, key: Any, vector: Any) -> Any:
        return generator(key, self.stream).permutation(vector)


@primitive
class Multinomial(Primitive):
    """How often each outcome comes in `trials` draws. The last has whatever chance is left."""

    stream: int
    trials: int
    shape: Shape

    def infer(self, key: Spec, chances: Spec) -> Spec:
        return Spec((*self.shape, *chances.shape), INT64)

    def evaluate(self, key: Any, chances: Any) -> Any:
        if not chances.size:
            return np.zeros((*self.shape, 0), INT64)
        leading = chances[:-1].astype(FLOAT64)
        rounding = 1e-3 if chances.dtype.itemsize < 4 else 1e-6
        if not ((chances >= 0).all() and leading.sum() <= 1 + rounding):
            raise MXNetValueError("pvals must not be negative, nor sum to more than 1")
        leading /= max(leading.sum(), 1)
        draw = generator(key, self.stream).multinomial
        return draw(self.trials, np.append(leading, 0), self.shape)

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return None, None


@primitive
class UniqueZipfian(Primitive):
    """Rows of distinct log-uniform integers below `classes`, and how many draws each row took."""

    stream: int
    classes: int
    rows: int
    wanted: int

    def infer(self, key: Spec) -> list[Spec]:
        return [Spec((self.rows, self.wanted), INT64), Spec((self.rows,), INT64)]

    def evaluate(self, key: Any) -> Any:
        draw = generator(key, self.stream).random
        samples, trials = np.empty((self.rows, self.wanted), INT64), np.zeros(self.rows, INT64)
        for row in range(self.rows if self.wanted else 0):
            drawn = first_seen = np.empty(0, INT64)
            while len(first_seen) < self.wanted:
                uniform = draw(max(2 * self.wanted, len(drawn)))
                more = np.expm1(uniform * np.log1p(self.classes)).astype(INT64)
                drawn = np.concatenate([drawn, np.minimum(more, self.classes - 1)])
                first_seen = np.unique(drawn, return_index=True)[1]
            kept = np.sort(first_seen)[: self.wanted]
            samples[row], trials[row] = drawn[kept], kept[-1] + 1
        return samples, trials


def permutation(count: Dim) -> Tensor:
    """The integers below `count` in random order."""
    key, stream = current_trace().random_stream()
    return Tensor(Permute(stream), (key, iota(count)))


def categorical(weights: Tensor, draws: Dim) -> Tensor:
    """`draws` class numbers for each row of a matrix, in proportion to its weights."""
    weights = stop_gradient(weights).astype(FLOAT64)
    message = "probabilities must be finite, not negative and not all zero"
    edges = cumulative_sum(require(weights, weights >= 0, message, MXNetValueError), 1)
    totals = edges[:, -1:]
    totals = require(totals, (totals > 0) & (totals < np.inf), message, MXNetValueError)
    targets = random_uniform((weights.shape[0], draws), FLOAT64) * totals
    return count_leading(edges[:, :-1], targets.shape, lambda edge: edge <= targets)


def multinomial(trials: int, chances: Tensor, shape: Shape) -> Tensor:
    """See `Multinomial`."""
    key, stream = current_trace().random_stream()
    return Tensor(Multinomial(stream, trials, shape), (key, chances))


def unique_zipfian(classes: int, rows: int, wanted: int) -> tuple[Tensor, ...]:
    key, stream = current_trace().random_stream()
    return results(Tensor(UniqueZipfian(stream, classes, rows, wanted), (key,)))

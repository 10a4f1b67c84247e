"""Counter-based random numbers, the same in either tier and on any number of threads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.errors import MXNetValueError
from remx.graph import Kind, Primitive, Shape, Spec
from remx.graph.dtypes import FLOAT32, FLOAT64, INT32, UINT32, UINT64, DType
from remx.kernel.expr import Expr
from remx.primitives.arithmetic import minimum
from remx.primitives.sources import constant, iota
from remx.primitives.tensor import Tensor, primitive
from remx.primitives.trace import current_trace
from remx.primitives.transcendental import cos, log, sqrt
from remx.threads import in_parallel

# Philox2x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers" (2011).
_MULTIPLIER, _KEY_STEP, _ROUNDS = 0xD256D193, 0x9E3779B9, 10
_LOW = 0xFFFFFFFF
_STREAM_SPACING = 0x9E3779B97F4A7C15
_DRAWS_TO_A_PART = 1 << 16


def _philox(counter: Any, key: Any, number: Any) -> tuple[Any, Any]:
    """Two words of 32 bits, from uint64 arrays or expressions alike; `number` makes a constant."""
    low, half = number(_LOW), number(32)
    left, right = counter & low, counter >> half
    for step in range(_ROUNDS):
        wide = left * number(_MULTIPLIER)
        round_key = key + number(step * _KEY_STEP)
        left, right = ((wide >> half) ^ round_key ^ right) & low, wide
    return left, right & low


@primitive
class Uniform(Primitive):
    """A multiple of 2**-24 (float32) or 2**-53 (float64) in [0, 1), from a counter and a key."""

    kind = Kind.ELEMENTWISE
    cost = 100
    dtype: DType

    def infer(self, counter: Spec, key: Spec) -> Spec:
        return Spec(counter.shape, self.dtype)

    def evaluate(self, counter: Any, key: Any) -> Any:
        left, right = _philox(counter, key, np.uint64)
        if self.dtype == FLOAT32:
            return (left >> np.uint64(8)).astype(FLOAT32) * np.float32(2**-24)
        return (left >> np.uint64(5)) * 2.0**-27 + (right >> np.uint64(6)) * 2.0**-53

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return None, None

    def lower(self, counter: Expr, key: Expr) -> Expr:
        def leading(word: Expr, bits: int) -> Expr:
            return (word.cast(UINT32) >> (32 - bits)).cast(INT32).cast(self.dtype)

        left, right = _philox(counter, key, int)
        if self.dtype == FLOAT32:
            return leading(left, 24) * 2**-24
        return leading(left, 27) * 2**-27 + leading(right, 26) * 2**-53

    def work(self, result: Spec, *operands: Spec) -> Any:
        return result.size * 5 * _ROUNDS


def generator(key: Any, stream: int, part: int = 0) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([*key.tolist(), stream, part]))


@primitive
class Sample(Primitive):
    """Draws from a method of NumPy's `Generator`, for the laws that need rejection sampling."""

    method: str
    stream: int
    spec: Spec

    def infer(self, *_: Spec) -> Spec:
        return self.spec

    def evaluate(self, key: Any, *parameters: Any) -> Any:
        result = np.empty(self.spec.shape, self.spec.dtype)
        flat = result.reshape(-1)
        spread = [
            x.reshape(()) if x.size == 1 else np.broadcast_to(x, result.shape).reshape(-1)
            for x in parameters
        ]

        def draw(start: int) -> None:
            part = slice(start, start + _DRAWS_TO_A_PART)
            method = getattr(generator(key, self.stream, start), self.method)
            flat[part] = method(*(x[part] if x.ndim else x for x in spread), size=len(flat[part]))

        try:
            in_parallel(draw, range(0, flat.size, _DRAWS_TO_A_PART))
        except ValueError as error:
            raise MXNetValueError(f"{self.method} cannot be sampled: {error}") from None
        return result

    def gradient(self, grad: Tensor, result: Tensor, *operands: Tensor) -> Sequence[Any]:
        return [None] * len(operands)


def random_uniform(shape: Shape, dtype: DType = FLOAT32) -> Tensor:
    """Values in [0, 1)."""
    key, stream = current_trace().random_stream()
    first = key[0] + constant(np.uint64(stream * _STREAM_SPACING % 2**64), UINT64)
    counter = iota(*shape).astype(UINT64) + first
    drawn = Tensor(Uniform(FLOAT64 if dtype == FLOAT64 else FLOAT32), (counter, key[1]))
    return drawn if drawn.dtype == dtype else minimum(drawn, 1 - 2**-11).astype(dtype)


def random_normal(shape: Shape, dtype: DType = FLOAT32) -> Tensor:
    """Standard normal values, by Box and Muller's transform."""
    wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
    radius = sqrt(-2 * log(1 - random_uniform(shape, wide)))
    return (radius * cos(math.pi * random_uniform(shape, wide))).astype(dtype)


def random_sample(method: str, parameters: Sequence[Tensor], shape: Shape, dtype: DType) -> Tensor:
    """See `Sample`. The parameters broadcast to `shape`."""
    key, stream = current_trace().random_stream()
    return Tensor(Sample(method, stream, Spec(shape, dtype)), (key, *parameters))

"""Seeded random graphs of primitives, with awkward shapes and values."""

import random

import numpy as np

import remx.primitives as P

SIZES = [0, 1, 1, 2, 3, 5, 7, 8, 9, 16, 17, 33, 70]
UNARY = [P.negative, P.absolute, P.relu, P.tanh, P.sigmoid, P.erf, P.softplus, P.sin, P.sign]
EXACT_UNARY = [P.negative, P.absolute, P.relu, P.sign, P.floor, P.rint]
BINARY = [P.add, P.subtract, P.multiply, P.maximum, P.minimum]
INTEGER_BINARY = [*BINARY, P.divide, P.remainder, P.floor_divide, P.bitwise_xor]


def _axes(rng, x):
    return [axis - rng.choice([0, x.ndim]) for axis in range(x.ndim) if rng.random() < 0.5]


def _slice(rng, x, pool):
    def bound():
        return rng.choice([None, None, -5, -2, -1, 0, 1, 3, 100])

    return x[tuple(slice(bound(), bound(), rng.choice([1, 1, 1, 2, -1, -3])) for _ in x.shape)]


def _partner(rng, x, pool):
    """A tensor that broadcasts with `x`."""
    for other in rng.sample(pool, len(pool)):
        pairs = zip(x.shape[::-1], other.shape[::-1])
        if all(a == b or a == 1 or b == 1 for a, b in pairs) and other.size * x.size < 10**7:
            return other
    return x


def _unary(rng, x, pool):
    return rng.choice(UNARY if x.dtype.kind == "f" else EXACT_UNARY)(x)


def _binary(rng, x, pool):
    other = _partner(rng, x, pool) if rng.random() < 0.8 else rng.choice([0, 1, -1, 3])
    return rng.choice(BINARY if x.dtype.kind == "f" else INTEGER_BINARY)(x, other)


def _where(rng, x, pool):
    other = _partner(rng, x, pool)
    return P.where(_partner(rng, x + other, pool[:3]) < 0.25, x, other)


def _reduce(rng, x, pool):
    axes, keepdims = _axes(rng, x), rng.random() < 0.6
    extreme = all(x.shape[axis] != 0 for axis in axes) and rng.random() < 0.4
    return (rng.choice([P.reduce_max, P.reduce_min]) if extreme else P.reduce_sum)(
        x, axes, keepdims
    )


def _argmax(rng, x, pool):
    x = rng.choice(pool[:3])  # A computed value may round differently in the two tiers.
    return P.argmax(x, _axes(rng, x), True).astype(x.dtype) if x.size else x


def _transpose(rng, x, pool):
    return x.transpose(rng.sample(range(x.ndim), x.ndim))


def _reshape(rng, x, pool):
    cut = rng.randint(0, x.ndim)
    if x.ndim and x.shape[0] % 2 == 0 and rng.random() < 0.5:
        return x.reshape(x.shape[0] // 2, 2, *x.shape[1:])
    return (
        x.reshape((*x.shape[:cut], x.size // max(np.prod(x.shape[:cut], dtype=object), 1)))
        if x.size
        else x
    )


def _broadcast(rng, x, pool):
    return P.broadcast_to(x, [rng.choice([2, 9]) if size == 1 else size for size in x.shape])


def _pad(rng, x, pool):
    widths = [(rng.choice([0, 0, 1, 2]), rng.choice([0, 0, 3])) for _ in x.shape]
    return P.pad(x, widths, rng.choice([0, 2]), [rng.choice([1, 1, 1, 2]) for _ in x.shape])


def _concatenate(rng, x, pool):
    return P.concatenate([x, -x, x], rng.randrange(-x.ndim, x.ndim)) if x.ndim else x


def _roll(rng, x, pool):
    return P.roll(x, [rng.choice([0, 1, -4]) for _ in x.shape])


def _windows(rng, x, pool):
    axes = [axis for axis, size in enumerate(x.shape) if size >= 5][:2]
    if not axes:
        return x
    sizes, strides, dilations = (
        [rng.choice(among) for _ in axes] for among in ([2, 3], [1, 2, 3], [1, 2])
    )
    return P.reduce_sum(P.windows(x, axes, sizes, strides, dilations), range(-len(axes), 0))


def _take(rng, x, pool):
    if not x.size or not x.ndim:
        return x
    indices = P.constant(
        np.array([rng.randint(-3, 40) for _ in range(rng.choice([1, 3, 19]))]), "int64"
    )
    return P.take(x, indices, rng.randrange(x.ndim))


def _cast(rng, x, pool):
    return x.astype(
        "float64" if x.dtype.kind == "f" else rng.choice(["int64", "bool", "uint8"])
    ).astype(x.dtype)


def _product(rng, x, pool):
    return x @ P.swap_axes(x, -1, -2) if x.ndim >= 2 else x


STEPS = [
    *[_unary, _binary, _binary, _reduce] * 3,
    *[_slice, _where, _argmax, _transpose, _transpose, _reshape, _broadcast, _pad, _concatenate],
    *[_roll, _windows, _take, _cast, _product],
]


def random_body(seed, steps=9):
    def body(*inputs):
        rng, pool = random.Random(seed), list(inputs)
        for _ in range(steps):
            result = rng.choice(STEPS)(rng, rng.choice(pool[-3:]), pool)
            if result.size < 200_000 and result.ndim < 6:
                pool.append(result)
        return [pool[-1], rng.choice(pool)]

    return body


def random_inputs(seed, dtype, special=False, grow=0):
    """Three arrays that broadcast together. `grow` changes the sizes and keeps the ranks."""
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    shape = [
        rng.choice(SIZES[rng.random() < 0.85 :]) for _ in range(rng.choice([0, 1, 2, 2, 3, 3]))
    ]
    shape = [size + grow * (size > 1) for size in shape]
    shapes = [shape, [rng.choice([1, size]) for size in shape][rng.randint(0, 1) :], shape]
    arrays = []
    for each in shapes:
        values = generator.uniform(-2, 2, each) * (1 if np.dtype(dtype).kind == "f" else 20)
        if special:
            odd = generator.choice([np.nan, np.inf, -np.inf, -0.0], each)
            values = np.where(generator.random(each) < 0.05, odd, values)
        arrays.append(np.asarray(values).astype(dtype))
    return arrays

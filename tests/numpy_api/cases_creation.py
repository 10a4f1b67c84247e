"""Functions that make arrays or indices, or that tell something about an array."""

import numpy
from numpy_api.cases import EVERY, FLOATS, Case

UNTRACED = {"smooth": False, "traced": False}
MATRIX = {"least_rank": 2, "most_rank": 2}


def made(name, function, dtypes=EVERY, **options):
    return Case(name, function, dtypes, **UNTRACED, **options)


def told(name, function, **options):
    """For a function that gives Python values."""
    return made(name, lambda np, x: np.array(numpy.array(function(np, x), "int64")), **options)


def window(name):
    return made(name, lambda np, x: getattr(np, name)(x.size).astype(x.dtype), ("float32",))


def counted(name, function, **options):
    """For a function that gives indices."""
    return made(name, lambda np, x: [i.astype("int64") for i in function(np, x)], **options)


CASES = [
    made("array", lambda np, x: np.array(x)),
    made("asarray", lambda np, x: np.asarray(x)),
    made("zeros", lambda np, x: np.zeros(x.shape, x.dtype)),
    made("ones", lambda np, x: np.ones(x.shape, x.dtype)),
    made("full", lambda np, x: np.full(x.shape, 3, x.dtype)),
    made("empty", lambda np, x: np.ones_like(np.empty(x.shape, x.dtype))),
    made("empty_like", lambda np, x: np.ones_like(np.empty_like(x))),
    made("arange", lambda np, x: np.arange(x.size, 0, -2, dtype=x.dtype), EVERY[:-1]),
    made("eye", lambda np, x: np.eye(x.size, 3, -1, dtype=x.dtype)),
    made("identity", lambda np, x: np.identity(x.size, x.dtype)),
    made("tri", lambda np, x: np.tri(x.size, 3, -1, dtype=x.dtype)),
    made("linspace", lambda np, x: np.linspace(-1, 2, x.size, dtype=x.dtype), FLOATS),
    made("logspace", lambda np, x: np.logspace(-1, 2, x.size, False, 3, x.dtype), FLOATS),
    *map(window, ("blackman", "hamming", "hanning")),
    counted("indices", lambda np, x: [np.indices(x.shape)], least_rank=1),
    counted("tril_indices", lambda np, x: np.tril_indices(x.size, -1, 3)),
    counted("triu_indices", lambda np, x: np.triu_indices(x.size, -1, 3)),
    counted("tril_indices_from", lambda np, x: np.tril_indices_from(x), **MATRIX),
    counted("triu_indices_from", lambda np, x: np.triu_indices_from(x), **MATRIX),
    counted("diag_indices_from", lambda np, x: np.diag_indices_from(np.outer(x, x))),
    counted(
        "unravel_index",
        lambda np, x: np.unravel_index(np.abs(x).astype("int64"), (2, 3)),
        nan=False,
    ),
    made("packbits", lambda np, x: np.packbits(x, axis=-1), ("bool", "uint8"), least_rank=1),
    made("unpackbits", lambda np, x: np.unpackbits(x, axis=-1), ("uint8",), least_rank=1),
    told("shape", lambda np, x: [np.ndim(x), np.size(x), *np.shape(x)]),
    told("allclose", lambda np, x: [bool(np.allclose(x, y)) for y in (x, x * 2)]),
    told("array_equal", lambda np, x: [bool(np.array_equal(x, y)) for y in (x, x[None], x * 2)]),
    told("array_equiv", lambda np, x: [bool(np.array_equiv(x, y)) for y in (x, x[None], x * 2)]),
    told("shares_memory", lambda np, x: [np.shares_memory(x, y) for y in (x, x.copy())]),
    told("may_share_memory", lambda np, x: [np.may_share_memory(x, y) for y in (x, x.copy())]),
]

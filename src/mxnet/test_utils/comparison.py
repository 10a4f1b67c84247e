"""Comparing arrays, within tolerances that suit their dtypes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet.ndarray.conversion import numpy_values

__all__ = [
    "almost_equal", "assert_allclose", "assert_almost_equal", "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err", "checkShapes", "compare_ndarray_tuple", "default_atols",
    "default_numeric_eps", "default_rtols", "effective_dtype", "get_atol", "get_etol", "get_rtol",
    "get_tolerance", "get_tols", "locationError", "same", "same_array",
]  # fmt: skip

type Tolerance = float | Mapping[Any, float] | None  # A number, or one for each dtype.
_EXACT = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def as_numpy(data: Any) -> np.ndarray:
    values = np.asarray(data.asnumpy() if hasattr(data, "asnumpy") else data)
    return numpy_values(values) if values.dtype.names == ("bfloat16",) else values


def _for_floats(*values: float) -> dict[np.dtype[Any], float]:
    return dict(zip(map(np.dtype, ("float16", "float32", "float64")), values))


def default_rtols() -> dict[np.dtype[Any], float]:
    """The relative tolerance of each dtype."""
    return _for_floats(1e-2, 1e-4, 1e-5) | dict.fromkeys(map(np.dtype, _EXACT), 0)


def default_atols() -> dict[np.dtype[Any], float]:
    """The absolute tolerance of each dtype."""
    return _for_floats(1e-1, 1e-3, 1e-20) | dict.fromkeys(map(np.dtype, _EXACT), 0)


def default_numeric_eps() -> dict[np.dtype[Any], float]:
    """The step of finite differences in each dtype."""
    return _for_floats(2.0**-6, 2.0**-9, 2.0**-14)


def effective_dtype(dat: Any) -> np.dtype[Any]:
    """The dtype whose precision `dat` was computed in."""
    return np.dtype(dat.dtype if hasattr(dat, "dtype") else np.asarray(dat).dtype)


def get_tolerance(dat: Any, tol: Tolerance, default_tol: Mapping[Any, float]) -> float:
    """`tol` if it is a number, else its entry or the default one for the dtype of `dat`."""
    if tol is not None and not isinstance(tol, Mapping):
        return tol
    table = {np.dtype(key): value for key, value in (*default_tol.items(), *(tol or {}).items())}
    dtype = effective_dtype(dat)
    return table[dtype if dtype in table else np.dtype("float64")]


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and absolute tolerances of whichever array is the less precise."""
    relative, absolute = (
        max(get_tolerance(each, given, defaults) for each in (x, y))
        for given, defaults in ((rtol, default_rtols()), (atol, default_atols()))
    )
    return relative, absolute


def get_atol(atol: float | None = None, dtype: Any = np.float64) -> float:
    """`atol`, or the default for `dtype`."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: Any = np.float64) -> float:
    """`rtol`, or the default for `dtype`."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ: none by default."""
    return etol or 0


def same(a: Any, b: Any) -> bool:
    """Whether two arrays have the same shape and values."""
    return np.array_equal(as_numpy(a), as_numpy(b))


def same_array(array1: Any, array2: Any) -> bool:
    """Whether a write to one NDArray shows in the other. Both end with the values they had."""
    if not same(array1, array2):
        return False
    original = as_numpy(array1).copy()
    try:
        array1[:] = (original == 0).astype(original.dtype)  # Differs in every element.
        return same(array1, array2)
    finally:
        array1[:] = original


def checkShapes(a: Any, b: Any) -> None:
    """Fail unless the shapes are equal."""
    if a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")


def locationError(
    a: Any, b: Any, index: tuple[int, ...], names: Sequence[str], maxError: bool = False
) -> str:
    """One line that shows both arrays at `index`."""
    which = "maximum error" if maxError else "error"
    return f"Location of {which}: {index}, {names[0]}={a[index]:.8f}, {names[1]}={b[index]:.8f}"


class _Difference:
    """Where `|a - b| <= atol + rtol * |b|` does not hold."""

    def __init__(
        self, a: Any, b: Any, rtol: Tolerance, atol: Tolerance, equal_nan: bool, broadcast: bool
    ) -> None:
        a, b = as_numpy(a), as_numpy(b)
        if not broadcast:
            checkShapes(a, b)
        self.rtol, self.atol = get_tols(a, b, rtol, atol)
        wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
        self.a, self.b = np.broadcast_arrays(a.astype(wide), b.astype(wide))
        stretched = a.ndim == b.ndim and a.shape == self.a.shape  # `b` has size 1 where `a` has 0.
        if self.a.size == 0 and (a.size > 1 or b.size > 1) and not stretched:
            checkShapes(a, b)
        if self.rtol == self.atol == 0 and {a.dtype.kind, b.dtype.kind} <= set("biu"):
            self.wrong = np.asarray(a != b)  # float64 would lose digits of large integers.
        else:
            self.wrong = np.asarray(~np.isclose(self.a, self.b, self.rtol, self.atol, equal_nan))

    def failure(self, names: Sequence[str], shown: int) -> AssertionError:
        with np.errstate(all="ignore"):
            excess = abs(self.a - self.b) / (self.atol + self.rtol * abs(self.b))
        excess = np.where(self.wrong, np.where(np.isnan(excess), np.inf, excess), -1).ravel()
        count = int(self.wrong.sum())
        lines = [
            f"{count} of {self.wrong.size} elements differ, by up to {excess.max():.4g} times the "
            f"tolerance (rtol={self.rtol:g}, atol={self.atol:g})"
        ]
        for rank, flat in enumerate(np.argsort(-excess)[: min(count, shown)]):
            index = tuple(map(int, np.unravel_index(flat, self.wrong.shape)))
            lines.append(locationError(self.a, self.b, index, names, rank == 0))
        return AssertionError("\n".join([*lines, f"{names[0]}: {self.a}", f"{names[1]}: {self.b}"]))


def almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` everywhere."""
    return not _Difference(a, b, rtol, atol, equal_nan, use_broadcast).wrong.any()


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Fail unless `almost_equal`, showing the worst `mismatches[0]` elements under `names`."""
    difference = _Difference(a, b, rtol, atol, equal_nan, use_broadcast)
    if difference.wrong.any():
        raise difference.failure(names, mismatches[0])


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal` with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """`assert_almost_equal`, but a share `etol` of the elements may differ."""
    difference = _Difference(a, b, rtol, atol, equal_nan, broadcast=True)
    if difference.wrong.sum() > get_etol(etol) * difference.wrong.size:
        raise difference.failure(names, mismatches[0])


def assert_almost_equal_ignore_nan(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
) -> None:
    """`assert_almost_equal` for the positions at which neither array is NaN."""
    a, b = as_numpy(a), as_numpy(b)
    skipped = np.isnan(a) | np.isnan(b)
    a, b = (np.where(skipped, x.dtype.type(0), x) for x in (a, b))
    assert_almost_equal(a, b, rtol, atol, names)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """Compare nested tuples of arrays, such as optimizer states, wherever both have an array."""
    if isinstance(t1, tuple | list) and t2 is not None:
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)

"""The hand-written functions of `mx.sym`, each of which picks an operator."""

from typing import Any

from mxnet._wrappers import BINARY, Wrappers
from mxnet.base import mx_real_t
from mxnet.symbol.register import make_function
from mxnet.symbol.symbol import Symbol
from remx.operators import find

__all__ = [
    "arange", "eye", "full", "histogram", "hypot", "linspace", "maximum", "minimum", "ones", "pow",
    "power", "split_v2", "zeros",
]  # fmt: skip

_WITH_SCALAR = {name for entry in BINARY.values() for name in (entry.with_scalar, entry.reflected)}


def _call(operator_name: str, /, *inputs: Any, **attributes: Any) -> Symbol:
    alias = operator_name
    if alias in _WITH_SCALAR:  # MXNet names these results `_powerscalar0` and so on.
        alias = alias.replace("_scalar", "scalar")
    return make_function(find(operator_name), alias)(*inputs, **attributes)


def _create(operator_name: str, dtype: Any, **attributes: Any) -> Symbol:
    return _call(operator_name, dtype=mx_real_t if dtype is None else dtype, **attributes)


wrappers = Wrappers(Symbol, _call, broadcasting=False)
pow = power = wrappers.binary("power", "base", "exp")
maximum = wrappers.binary("maximum", "left", "right")
minimum = wrappers.binary("minimum", "left", "right")
hypot = wrappers.binary("hypot", "left", "right")
histogram = wrappers.histogram
split_v2 = wrappers.split_v2


def zeros(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Zeros. A size of 0 is inferred from how the result is used."""
    return _create("_zeros", dtype, shape=shape, **kwargs)


def ones(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Ones. A size of 0 is inferred from how the result is used."""
    return _create("_ones", dtype, shape=shape, **kwargs)


def full(shape: Any, val: float, dtype: Any = None, **kwargs: Any) -> Symbol:
    """`val` everywhere. A size of 0 is inferred from how the result is used."""
    return _create("_full", dtype, shape=shape, value=val, **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **kwargs: Any) -> Symbol:
    """`N` rows and `M` columns (0: as many as rows), with ones on diagonal `k` alone."""
    return _create("_eye", dtype, N=N, M=M, k=k, **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """The numbers `step` apart from `start` to before `stop`, each `repeat` times.

    With no `stop` they run from 0 to before `start`, unless `infer_range` asks for as many from
    `start` on as the use of the result demands.
    """
    limits = {"start": start, "stop": stop, "step": step}
    return _create("_arange", dtype, **limits, repeat=repeat, infer_range=infer_range, name=name)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last one if `endpoint`."""
    return _create(
        "_linspace", dtype, start=start, stop=stop, num=num, endpoint=endpoint, name=name
    )

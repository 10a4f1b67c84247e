# Written by tools/stubs.py from the operators. Do not edit.
# fmt: off
# ruff: noqa
from collections.abc import Sequence
from typing import Any, TypeAlias

from mxnet.ndarray import NDArray

_In: TypeAlias = NDArray | None
_Ints: TypeAlias = int | Sequence[int]
_Floats: TypeAlias = float | Sequence[float]

def exponential_like(data: _In = ..., lam: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...
def gamma_like(data: _In = ..., alpha: float = ..., beta: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...
def generalized_negative_binomial_like(data: _In = ..., mu: float = ..., alpha: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...
def negative_binomial_like(data: _In = ..., k: float = ..., p: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...
def normal_like(data: _In = ..., loc: float = ..., scale: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...
def poisson_like(data: _In = ..., lam: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...
def uniform_like(data: _In = ..., low: float = ..., high: float = ..., *, out: Any = ..., name: str | None = ..., **kwargs: Any) -> NDArray: ...

__all__ = [
    "exponential_like", "gamma_like", "generalized_negative_binomial_like", "negative_binomial_like", "normal_like", "poisson_like",
    "uniform_like",
]

# Written by tools/stubs.py from the operators. Do not edit.
# fmt: off
# ruff: noqa
from collections.abc import Sequence
from typing import Any, TypeAlias

from mxnet.symbol import Symbol

_In: TypeAlias = Symbol | None
_Ints: TypeAlias = int | Sequence[int]
_Floats: TypeAlias = float | Sequence[float]

def exponential_like(data: _In = ..., lam: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...
def gamma_like(data: _In = ..., alpha: float = ..., beta: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...
def generalized_negative_binomial_like(data: _In = ..., mu: float = ..., alpha: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...
def negative_binomial_like(data: _In = ..., k: float = ..., p: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...
def normal_like(data: _In = ..., loc: float = ..., scale: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...
def poisson_like(data: _In = ..., lam: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...
def uniform_like(data: _In = ..., low: float = ..., high: float = ..., *, name: str | None = ..., **kwargs: Any) -> Symbol: ...

__all__ = [
    "exponential_like", "gamma_like", "generalized_negative_binomial_like", "negative_binomial_like", "normal_like", "poisson_like",
    "uniform_like",
]

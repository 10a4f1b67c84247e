"""Random arrays."""

from typing import TYPE_CHECKING

from mxnet.ndarray.ndarray import wrappers as _wrappers

if TYPE_CHECKING:  # The package adds the operators.
    from mxnet._stubs.ndarray.random import *  # noqa: F403

__all__ = [
    "exponential", "gamma", "generalized_negative_binomial", "multinomial", "negative_binomial",
    "normal", "poisson", "randint", "randn", "shuffle", "uniform",
]  # fmt: skip

exponential = _wrappers.exponential
gamma = _wrappers.gamma
generalized_negative_binomial = _wrappers.generalized_negative_binomial
multinomial = _wrappers.multinomial
negative_binomial = _wrappers.negative_binomial
normal = _wrappers.normal
poisson = _wrappers.poisson
randint = _wrappers.randint
randn = _wrappers.randn
shuffle = _wrappers.shuffle
uniform = _wrappers.uniform

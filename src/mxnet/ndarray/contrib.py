"""Operators that MXNet counts as experimental."""

from typing import TYPE_CHECKING

from mxnet.ndarray import control_flow as _control_flow
from mxnet.ndarray.ndarray import NDArray, wrappers

if TYPE_CHECKING:  # The package adds the operators.
    from mxnet._stubs.ndarray.contrib import *  # noqa: F403


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN, else 0."""
    return data != data


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite, else 0."""
    return 1 - isfinite(data) - isnan(data)


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither infinite nor NaN, else 0."""
    return data - data == 0


rand_zipfian = wrappers.rand_zipfian
adamw_update = wrappers.adamw_update
mp_adamw_update = wrappers.mp_adamw_update
multi_adamw_update = wrappers.multi_adamw_update
multi_mp_adamw_update = wrappers.multi_mp_adamw_update
multi_lamb_update = wrappers.multi_lamb_update
multi_mp_lamb_update = wrappers.multi_mp_lamb_update
cond, foreach, while_loop = _control_flow.cond, _control_flow.foreach, _control_flow.while_loop

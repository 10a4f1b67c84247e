"""The function of each public operator, even where `mx.nd` has another of that name."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.ndarray.op import *  # noqa: F403

"""The function of each public operator, even where `mx.sym` has another of that name."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.symbol.op import *  # noqa: F403

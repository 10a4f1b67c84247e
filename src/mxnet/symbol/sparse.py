"""The operators that MXNet also defines for sparse arrays."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.symbol.sparse import *  # noqa: F403

"""Operators on images."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.symbol.image import *  # noqa: F403

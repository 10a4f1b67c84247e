"""The operators whose names start with an underscore."""

from typing import TYPE_CHECKING

from mxnet.ndarray.decoding import _cvimdecode, _cvimread  # noqa: F401

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.ndarray._internal import *  # noqa: F403

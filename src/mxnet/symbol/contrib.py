"""Operators that MXNet counts as experimental."""

from typing import TYPE_CHECKING

from mxnet.symbol import control_flow as _control_flow
from mxnet.symbol.functions import wrappers as _wrappers

if TYPE_CHECKING:  # The package adds the operators.
    from mxnet._stubs.symbol.contrib import *  # noqa: F403


rand_zipfian = _wrappers.rand_zipfian
adamw_update = _wrappers.adamw_update
mp_adamw_update = _wrappers.mp_adamw_update
multi_adamw_update = _wrappers.multi_adamw_update
multi_mp_adamw_update = _wrappers.multi_mp_adamw_update
cond, foreach, while_loop = _control_flow.cond, _control_flow.foreach, _control_flow.while_loop

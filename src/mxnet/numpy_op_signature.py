"""From the name of an operator to its function in `mx.np` or `mx.npx`."""

from typing import Any

from mxnet import numpy, numpy_extension


def _get_builtin_op(op_name: str) -> Any:
    """The function of a `_np_` or `_npx_` operator, or None for any other."""
    for prefix, module in (("_np_", numpy), ("_npx_", numpy_extension)):
        if op_name.startswith(prefix):
            return getattr(module, op_name.removeprefix(prefix))
    return None

"""What NumPy lacks: the operators of neural networks, contexts, files, and the NumPy mode."""

import typing as _typing

from mxnet.context import (
    Context,
    cpu,
    cpu_pinned,
    current_context,
    gpu,
    gpu_memory_info,
    num_gpus,
)
from mxnet.ndarray import waitall
from mxnet.numpy._dispatch import operator_function as _operator_function
from mxnet.numpy_extension import image, random
from mxnet.numpy_extension.utils import (
    from_dlpack,
    from_numpy,
    load,
    save,
    savez,
    to_dlpack_for_read,
    to_dlpack_for_write,
)
from mxnet.random import seed
from mxnet.util import is_np_array, is_np_shape, reset_np, set_np, use_np
from remx.operators import OPERATORS as _OPERATORS

Device, current_device = Context, current_context

for _name in _OPERATORS:
    if _name.startswith("_npx_") and not _name.startswith("_npx__"):
        globals().setdefault(_name[5:], _operator_function(_name[5:], _name))

if _typing.TYPE_CHECKING:
    from mxnet._stubs.numpy_extension import *

"""Arrays, and the operators that compute on them at once."""

import functools as _functools
import typing as _typing

from mxnet import _fluent, _namespaces
from mxnet.ndarray import _internal, contrib, dispatch, image, linalg, op, random, sparse, utils
from mxnet.ndarray.cached_op import CachedOp
from mxnet.ndarray.creation import (
    arange,
    array,
    empty,
    eye,
    from_dlpack,
    from_numpy,
    full,
    linspace,
    ones,
    zeros,
)
from mxnet.ndarray.decoding import imdecode
from mxnet.ndarray.functions import *
from mxnet.ndarray.ndarray import NDArray, waitall
from mxnet.ndarray.sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from mxnet.ndarray.utils import load, load_frombuffer, save

if _typing.TYPE_CHECKING:  # `install` adds the operators.
    from mxnet._stubs.ndarray import *

__getattr__ = _namespaces.numpy_modules(__name__, "mxnet")

_namespaces.install(__name__, _functools.partial(dispatch.generate, NDArray))
for _name in _fluent.FLUENT_METHODS:
    if not hasattr(NDArray, _name) and hasattr(op, _name):
        setattr(NDArray, _name, getattr(op, _name))

"""NumPy's interface, with gradients. Every function takes arrays or symbols alike."""

import typing as _typing

from numpy import (
    bool_,
    dtype,
    e,
    euler_gamma,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    set_printoptions,
    uint8,
    uint16,
    uint32,
    uint64,
)

from mxnet.numpy import _internal, _symbol, fallback, linalg, random
from mxnet.numpy._creation import *
from mxnet.numpy._editing import *
from mxnet.numpy._elementwise import *
from mxnet.numpy._indexing import *
from mxnet.numpy._polynomials import *
from mxnet.numpy._products import *
from mxnet.numpy._reductions import *
from mxnet.numpy._shapes import *
from mxnet.numpy._sorting import *
from mxnet.numpy._statistics import *
from mxnet.numpy.fallback import *
from mxnet.numpy.multiarray import ndarray

NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0
bool = bool_

if _typing.TYPE_CHECKING:
    from mxnet._stubs.numpy._elementwise import *

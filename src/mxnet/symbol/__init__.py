"""Symbols: graphs of operators that are declared first, and run by binding them to arrays."""

import typing as _typing

from mxnet import _namespaces
from mxnet.symbol import _internal, contrib, image, linalg, op, random, register, sparse
from mxnet.symbol.functions import *
from mxnet.symbol.symbol import Group, Symbol, Variable, load, load_json, var

if _typing.TYPE_CHECKING:  # `install` adds the operators.
    from mxnet._stubs.symbol import *

__getattr__ = _namespaces.numpy_modules(__name__, __name__)

_namespaces.install(__name__, register.make_function)

"""`mx.sym.np`: the functions of `mx.np`. Those with no inputs, such as `zeros`, give symbols."""

import mxnet.numpy
from mxnet.numpy._symbol import _Symbol
from mxnet.symbol._symbolic_view import symbolic_view

__all__ = ["_Symbol"]
__getattr__ = symbolic_view(mxnet.numpy)

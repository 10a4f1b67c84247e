"""`mx.sym.npx`: the functions of `mx.npx`. Those with no inputs give symbols."""

import mxnet.numpy_extension
from mxnet.symbol._symbolic_view import symbolic_view

__getattr__ = symbolic_view(mxnet.numpy_extension)

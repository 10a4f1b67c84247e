"""Parameters, and dictionaries of them."""

from mxnet.gluon._parameter import Constant, DeferredInitializationError, Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

tensor_types = (Symbol, NDArray)

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

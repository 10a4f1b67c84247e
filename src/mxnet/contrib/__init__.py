"""Interfaces that MXNet counts as experimental."""

from mxnet.contrib import autograd, ndarray, symbol
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym

"""Another name for the functions of `mx.nd.contrib`."""

from mxnet.ndarray.contrib import *  # noqa: F403

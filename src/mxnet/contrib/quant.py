"""The short name of `mxnet.contrib.quantization`."""

from mxnet.contrib.quantization import *  # noqa: F403

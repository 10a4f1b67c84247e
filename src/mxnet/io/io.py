"""The path by which MXNet's pickles and some libraries name the iterators."""

from mxnet.io import *  # noqa: F403

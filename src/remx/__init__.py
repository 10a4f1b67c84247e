"""The engine under the `mxnet` package: graphs, a fusing compiler and its back ends."""

__version__ = "0.1.0"

"""Further layers, cells and data sets, and the Estimator's training loop."""

from mxnet._on_demand import on_demand as _on_demand

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]
__getattr__ = _on_demand(__name__, *__all__)

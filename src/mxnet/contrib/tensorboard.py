"""Metrics as TensorBoard's event files."""

import os
from typing import Any


class LogMetricsCallback:
    """A callback for `Module.fit` that writes each metric to `logging_dir`, by epoch.

    A metric is named `prefix-name` if there is a prefix. It needs the package tensorboardX.
    """

    def __init__(self, logging_dir: str | os.PathLike[str], prefix: str | None = None) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise ImportError("LogMetricsCallback needs `pip install tensorboardX`") from error
        self.prefix = prefix
        self.summary_writer = SummaryWriter(os.fspath(logging_dir))

    def __call__(self, param: Any) -> None:
        if param.eval_metric is None:
            return
        for name, value in param.eval_metric.get_name_value():
            tag = name if self.prefix is None else f"{self.prefix}-{name}"
            self.summary_writer.add_scalar(tag, value, global_step=param.epoch)

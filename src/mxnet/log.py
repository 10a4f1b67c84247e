"""Loggers whose lines start with the level, the time, the process and the place."""

import logging
import warnings
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_LINE = "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d] %(message)s"
_HANDLER_NAME = "mxnet.log"


def get_logger(
    name: str | None = None,
    filename: str | None = None,
    filemode: str | None = None,
    level: int = WARNING,
) -> logging.Logger:
    """The logger `name`, which its first call sets to write to `filename` or standard error.

    Without a name it is the root logger, as it is.
    """
    logger = logging.getLogger(name)
    if name is not None and all(handler.name != _HANDLER_NAME for handler in logger.handlers):
        handler: logging.Handler = logging.StreamHandler()
        if filename:
            handler = logging.FileHandler(filename, filemode or "a", encoding="utf-8")
        handler.name = _HANDLER_NAME
        handler.setFormatter(logging.Formatter(_LINE, "%m%d %H:%M:%S"))
        logger.addHandler(handler)
        logger.setLevel(level)
    return logger


def getLogger(
    name: str | None = None,
    filename: str | None = None,
    filemode: str | None = None,
    level: int = WARNING,
) -> logging.Logger:
    """The former name of `get_logger`."""
    warnings.warn("getLogger is now get_logger", DeprecationWarning, stacklevel=2)
    return get_logger(name, filename, filemode, level)

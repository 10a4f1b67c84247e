"""The version of the API, and the check that Apache's files are not mixed with ours.

This is a package because a package hides a module of the same name. Apache's `mxnet` imports
`libinfo` before anything else, so the check runs whichever of the two was installed last.
"""

import os
from typing import NoReturn

from remx.errors import MXNetError

__version__ = "1.9.1"

_FOLDER = os.path.dirname(os.path.dirname(__file__))
if os.path.exists(os.path.join(_FOLDER, "libinfo.py")):
    # Not an ImportError, which libraries take to mean that MXNet is absent.
    raise RuntimeError(
        f"{_FOLDER} holds files of both Apache MXNet and remx. Run `pip uninstall mxnet` (or "
        "mxnet-cu112, or whichever `pip list` shows), and install remx again with "
        "`--force-reinstall --no-deps`. If another package requires mxnet, also install the "
        "placeholder in remx's folder packaging/mxnet."
    )


def _no_c_api() -> NoReturn:
    raise MXNetError(
        "remx has no libmxnet and no C API to build against. Write operators with "
        "mx.operator.CustomOp, and train on several machines with the 'dist_sync' kvstore."
    )


def find_lib_path(prefix: str = "libmxnet") -> NoReturn:
    """Refused: there is no shared library."""
    _no_c_api()


def find_include_path() -> NoReturn:
    """Refused: there are no C headers."""
    _no_c_api()


def find_conf_path(prefix: str = "tvmop") -> NoReturn:
    """Refused: there are no TVM operators to configure."""
    _no_c_api()

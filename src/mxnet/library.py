"""Libraries of C++ extensions, which need MXNet's C API."""

import os
from typing import NoReturn

from remx.errors import MXNetError


def load(path: str | os.PathLike[str], verbose: bool = True) -> NoReturn:
    """Refused: write the operator in Python instead."""
    raise MXNetError(
        f"cannot load {os.fspath(path)!r}: C++ extensions need MXNet's C API, which remx does not "
        "have. Write the operator as a HybridBlock, which is compiled, or as mx.operator.CustomOp."
    )

"""Automatic mixed precision is always off. Libraries ask this module whether it is on."""

from __future__ import annotations

from typing import Any, NoReturn

_amp_initialized = False


def init(*args: Any, **kwargs: Any) -> NoReturn:
    """Refuse to turn mixed precision on."""
    raise NotImplementedError(
        "remx has no automatic mixed precision. Use net.cast('float16') and an optimizer with "
        "multi_precision=True"
    )

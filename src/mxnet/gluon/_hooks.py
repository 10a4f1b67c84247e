"""Functions that are called around a block's forward pass."""

from collections.abc import Callable
from typing import Any


class HookHandle:
    """Removes one hook, by `detach` or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[Any, Callable[..., Any]] | None = None

    def attach(self, hooks_dict: dict[Any, Callable[..., Any]], hook: Callable[..., Any]) -> None:
        """Put `hook` among the hooks of a block."""
        if self._hooks is not None:
            raise AssertionError("A handle can hold only one hook")
        self._hooks, self._key = hooks_dict, object()
        hooks_dict[self._key] = hook

    def detach(self) -> None:
        """Remove the hook."""
        if self._hooks is not None:
            self._hooks.pop(self._key, None)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.detach()

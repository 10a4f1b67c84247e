"""The function of each public operator, even where `mx.sym` has another of that name."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The package fills this module in from the operators.

    def __getattr__(name: str) -> Any: ...

"""Linear algebra on batches of matrices."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The package fills this module in from the operators.

    def __getattr__(name: str) -> Any: ...

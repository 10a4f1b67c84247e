"""Arrays, and running traced functions on them: the tiers, the caches and the tape."""

from remx.runtime.array import Array, pending_failures, wait_for_all
from remx.runtime.function import Function
from remx.runtime.mode import MODE
from remx.runtime.seeds import seed
from remx.runtime.steps import CONSTANT, Step, Variable
from remx.runtime.tape import backward

__all__ = [
    "CONSTANT", "MODE", "Array", "Function", "Step", "Variable", "backward", "pending_failures",
    "seed", "wait_for_all",
]  # fmt: skip

"""Seeding the random numbers, and drawing arrays of them."""

from mxnet.base import integer_types
from mxnet.context import Context, usable
from mxnet.ndarray.random import *  # noqa: F403
from remx import runtime


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Make the random numbers of operators and initializers repeat from run to run.

    By default each context gets a sequence of its own. Contexts that are seeded one by one with
    the same number get the same sequence.
    """
    if not isinstance(seed_state, integer_types):
        raise ValueError(f"seed_state must be an integer, not {type(seed_state).__name__}")
    runtime.seed(int(seed_state), None if ctx == "all" else usable(ctx))

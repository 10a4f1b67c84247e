"""The CPU back end: kernels to machine code, and running a plan."""

from remx.cpu.plan_cache import compile_program

__all__ = ["compile_program"]

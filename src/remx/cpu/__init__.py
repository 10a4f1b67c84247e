"""The CPU back end: kernels to machine code, and running a plan."""

from typing import Any

from remx.graph import Program


def compile_program(program: Program) -> Any:
    return None

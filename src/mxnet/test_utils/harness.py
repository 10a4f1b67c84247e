"""The surroundings of a test: its context, its environment, its retries and its failures."""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.context import Context, current_context, num_gpus
from mxnet.util import getenv, setenv

__all__ = [
    "assert_exception", "default_context", "default_dtype", "discard_stderr", "environment",
    "get_im2rec_path", "has_tvm_ops", "is_aarch64_run", "is_cd_run", "is_op_runnable", "list_gpus",
    "retry", "set_default_context",
]  # fmt: skip


def default_context() -> Context:
    """The context in which the checks run unless they are given one."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Make `ctx` the current context of this thread."""
    ctx.__enter__()


def default_dtype() -> type[np.float32]:
    """The dtype of test data unless another is asked for."""
    return np.float32


def list_gpus() -> range:
    """The numbers of the usable GPUs."""
    return range(num_gpus())


def assert_exception(
    f: Callable[..., Any], exception_type: type[BaseException], *args: Any, **kwargs: Any
) -> None:
    """Fail unless `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f!r} did not raise {exception_type!r}")


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a random test, so that it fails only if all of `n` attempts fail an assertion."""
    if n < 1:
        raise ValueError(f"a test needs at least one attempt, not {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def attempts(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                try:
                    return test(*args, **kwargs)
                except AssertionError:
                    mx.nd.waitall()
            return test(*args, **kwargs)

        return attempts

    return decorate


@contextmanager
def discard_stderr() -> Iterator[None]:
    """Drop what Python or a library writes to standard error inside the block."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set variables inside a block, from a name and a value or from a dict. None unsets one."""
    settings = {args[0]: args[1]} if len(args) == 2 else args[0] if len(args) == 1 else None
    if not isinstance(settings, Mapping):
        raise ValueError(f"environment takes a name and a value, or a dict of them, not {args}")
    before = {name: getenv(name) for name in settings}
    try:
        for name, value in settings.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


def get_im2rec_path(home_env: str = "MXNET_HOME") -> str:
    """Find `tools/im2rec.py` under the folder that the variable names, or beside the package."""
    home = Path(os.environ.get(home_env) or Path(mx.__file__).parent).resolve()
    for folder in (home, home.parent.parent):
        if (script := folder / "tools" / "im2rec.py").is_file():
            return str(script)
    raise OSError(f"there is no tools/im2rec.py under {home}; set {home_env} to where it is")


def is_cd_run() -> bool:
    """Whether the variable CD_JOB marks this run as part of a release pipeline."""
    return os.environ.get("CD_JOB") == "1"


def is_aarch64_run() -> bool:
    """Whether this is a 64-bit ARM machine."""
    return platform.machine() == "aarch64"


def has_tvm_ops() -> bool:
    """False, as no operator comes from TVM."""
    return False


def is_op_runnable() -> bool:
    """True: only operators from TVM could be missing on a device."""
    return True

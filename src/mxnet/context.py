"""Contexts: the devices that arrays live on."""

import re
import threading
from operator import index
from typing import Any, ClassVar

from remx.cuda import devices
from remx.errors import MXNetTypeError
from remx.memory import release_idle

_CPU, _GPU = 1, 2


class _ContextClass(type):
    @property
    def default_ctx(cls) -> Context:
        """The same as `current_context()`, but it can be set."""
        return _current.value

    @default_ctx.setter
    def default_ctx(cls, ctx: Context) -> None:
        _current.value = ctx


class Context(metaclass=_ContextClass):
    """A device. Inside `with context:`, new arrays of this thread are made on it.

    All CPU contexts use the same memory and cores, whatever their number.
    """

    devtype2str: ClassVar = {_CPU: "cpu", _GPU: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar = {name: code for code, name in devtype2str.items()}
    _default_ctx: ClassVar[_Current]
    device_typeid: int
    device_id: int

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise KeyError(f"device type {device_type!r} is none of {', '.join(self.devstr2type)}")
        self.device_typeid, self.device_id = self.devstr2type[device_type], index(device_id)
        self._gpu = self.device_id if self.device_typeid == _GPU else None
        # Where results go: what is computed from pinned or shared memory is in ordinary memory.
        self._results: Context = self if self.device_typeid <= _GPU else cpu(device_id)

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    def empty_cache(self) -> None:
        """Give the memory that is kept for reuse back to the system."""
        if self._gpu is None:
            release_idle()
        else:
            devices.gpu(self._gpu).release_idle()

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Context)
            and (self.device_typeid, self.device_id) == (other.device_typeid, other.device_id)
        )

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Context, (self.device_type, self.device_id)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Apache MXNet pickles a context as its attributes."""
        Context.__init__(self, self.devtype2str[state["device_typeid"]], state["device_id"])

    def __enter__(self) -> Context:
        current = self._default_ctx
        current.outer.append(current.value)
        current.value = self
        return self

    def __exit__(self, *_: Any) -> None:
        self._default_ctx.value = self._default_ctx.outer.pop()


def cpu(device_id: int = 0) -> Context:
    """The processor."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Main memory that is meant for transfers to a GPU."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """An NVIDIA GPU. Computing on one needs the `cuda` extra."""
    return Context("gpu", device_id)


DEFAULT = cpu()


class _Current(threading.local):
    def __init__(self) -> None:
        self.value = DEFAULT
        self.outer: list[Context] = []


Context._default_ctx = _current = _Current()


def current_context() -> Context:
    """The context on which this thread makes arrays when none is named."""
    return _current.value


def num_gpus() -> int:
    """How many GPUs can be computed on."""
    return devices.count()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a GPU."""
    return devices.gpu(device_id).memory_info()


def usable(ctx: Context | str | None = None) -> Context:
    """The context that a `ctx` argument means, provided that arrays can live on it."""
    if ctx is None or ctx == "":
        ctx = _current.value
    elif isinstance(ctx, str) and (match := re.fullmatch(r"(\w+)\((\d+)\)", ctx)):
        ctx = Context(match[1], int(match[2]))
    if not isinstance(ctx, Context):
        raise MXNetTypeError(f"ctx must be a Context such as mx.cpu(), not {ctx!r:.100}")
    devices.gpu_of(ctx)
    return ctx

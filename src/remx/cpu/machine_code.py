"""From recipes to callable machine code, through a cache in memory and one on disk."""

import hashlib
import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from remx import disk_cache
from remx.cpu import compiling
from remx.cpu.compiling import ENTRY
from remx.cpu.emitter import ABI
from remx.cpu.launch import Recipe
from remx.cpu.target import Target

_MOST_LOADED = 2048  # Code that a plan still uses stays loaded beyond this.
_loaded: OrderedDict[str, Code] = OrderedDict()
_libraries = itertools.count()
_lock = threading.RLock()


class Code:
    """A kernel in memory. It is unloaded with the last reference to this."""

    __slots__ = ("_library", "address", "key")

    def __init__(self, key: str, image: bytes) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        self._library = builder.export_symbol(ENTRY).link(_linker(), f"kernel{next(_libraries)}")
        self.key, self.address = key, self._library[ENTRY]

    def __index__(self) -> int:
        return self.address

    def __repr__(self) -> str:
        return self.key


def load(recipe: Recipe, target: Target) -> Code:
    return load_all([recipe], target)[0]


def load_all(recipes: Sequence[Recipe], target: Target) -> list[Code]:
    numbers: dict[Recipe, int] = {}
    order = [numbers.setdefault(recipe, len(numbers)) for recipe in recipes]
    distinct = list(numbers)
    keys = [hashlib.sha256(repr((fingerprint(), target, x)).encode()).hexdigest() for x in distinct]
    with _lock:
        codes: list[Any] = [recall(key) for key in keys]
        if missing := [number for number, code in enumerate(codes) if code is None]:
            images = compiling.object_codes([distinct[number] for number in missing], target)
            for number, image in zip(missing, images):
                disk_cache.write(keys[number], image)
                codes[number] = _keep(keys[number], image)
    return [codes[number] for number in order]


def recall(key: str) -> Code | None:
    """The code with this key, if it is in memory or on disk."""
    with _lock:
        if key in _loaded:
            _loaded.move_to_end(key)
            return _loaded[key]
        image = disk_cache.read(key)
        return None if image is None else _keep(key, image)


def _keep(key: str, image: bytes) -> Code:
    code = _loaded[key] = Code(key, image)
    if len(_loaded) > _MOST_LOADED:
        _loaded.popitem(last=False)
    return code


@cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


@cache
def fingerprint() -> tuple[Any, ...]:
    """All that machine code depends on besides its recipe and its target."""
    generators = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(generators).hexdigest(), llvm.llvm_version_info, ABI


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # No thread may be inside LLVM at the moment of a fork.
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_new_lock,
    )

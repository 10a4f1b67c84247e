"""From recipes to callable machine code, through a cache in memory and one on disk."""

import hashlib
import itertools
import os
import threading
from collections import OrderedDict
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from remx import disk_cache
from remx.cpu.builder import Builder
from remx.cpu.emitter import ABI
from remx.cpu.launch import Recipe
from remx.cpu.target import Target

_ENTRY = "kernel"
_MOST_LOADED = 2048  # Code that a plan still uses stays loaded beyond this.
_loaded: OrderedDict[str, Code] = OrderedDict()
_libraries = itertools.count()
_lock = threading.RLock()


class Code:
    """A kernel in memory. It is unloaded with the last reference to this."""

    __slots__ = ("_library", "address", "key")

    def __init__(self, key: str, image: bytes) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        self._library = builder.export_symbol(_ENTRY).link(_linker(), f"kernel{next(_libraries)}")
        self.key, self.address = key, self._library[_ENTRY]

    def __index__(self) -> int:
        return self.address

    def __repr__(self) -> str:
        return self.key


def load(recipe: Recipe, target: Target) -> Code:
    key = hashlib.sha256(repr((fingerprint(), target, recipe)).encode()).hexdigest()
    with _lock:
        code = recall(key)
        if code is None:
            image = object_code(recipe, target)
            disk_cache.write(key, image)
            code = _keep(key, image)
        return code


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


def source(recipe: Recipe) -> str:
    builder = Builder()
    recipe.generate(builder, _ENTRY)
    return builder.text()


def object_code(recipe: Recipe, target: Target) -> bytes:
    text, machine = source(recipe), _machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # The generators hoist and vectorise by themselves; more passes would only cost time.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        # Strength reduction takes half of the time to compile, and makes tiles spill registers.
        # The option is the process's, so it is put back for LLVM's other users.
        llvm.set_option("remx", "-disable-lsr=true")
        try:
            return machine.emit_object(module)
        finally:
            llvm.set_option("remx", "-disable-lsr=false")


@cache
def _machine(target: Target) -> Any:
    if target.triple == llvm.get_process_triple():  # The others' pages need never be read.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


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

"""From recipes to object code, through LLVM on several threads."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from remx.cpu.builder import Builder
from remx.cpu.launch import Recipe
from remx.cpu.target import Target
from remx.threads import in_parallel

ENTRY = "kernel"
_idle_machines: dict[Target, list[Any]] = defaultdict(list)


def source(recipe: Recipe) -> str:
    builder = Builder()
    recipe.generate(builder, ENTRY)
    return builder.text()


def object_codes(recipes: Sequence[Recipe], target: Target) -> list[bytes]:
    """One call at a time: it changes an option of the whole process, and then puts it back."""
    if target.triple == llvm.get_process_triple():  # The others' pages need never be read.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # Strength reduction takes half of the time to compile, and makes tiles spill registers.
    llvm.set_option("remx", "-disable-lsr=true")
    try:
        return in_parallel(lambda recipe: _object_code(source(recipe), target), recipes)
    finally:
        llvm.set_option("remx", "-disable-lsr=false")


def _object_code(text: str, target: Target) -> bytes:
    try:
        machine = _idle_machines[target].pop()
    except IndexError:
        machine = llvm.Target.from_triple(target.triple).create_target_machine(
            target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
        )
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # The generators hoist and vectorise by themselves; more passes would only cost time.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        image = _emitted(machine, module)
    _idle_machines[target].append(machine)
    return image


def _emitted(machine: Any, module: Any) -> bytes:
    """`emit_object` without llvmlite's one lock: LLVM needs none between separate contexts."""
    locked = ffi.lib.LLVMPY_TargetMachineEmitToMemory
    with ffi.OutputString() as error:
        buffer = getattr(locked, "_cfn", locked)(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)

"""From CUDA C to machine code, through the cache on disk. No device is needed."""

import hashlib
from collections.abc import Sequence

from cupy.cuda import nvrtc

from remx import disk_cache
from remx.errors import MXNetError
from remx.threads import in_parallel

ENTRY = "kernel"
# CUDA's own headers for 16-bit floats would take longer to compile than any kernel.
_PRELUDE = """
__device__ inline float from_half(unsigned short x) {
  float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y;
}
__device__ inline unsigned short to_half(float x) {
  unsigned short y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y;
}
"""


class CompileError(MXNetError):
    """The message holds NVRTC's log."""


def compile_all(sources: Sequence[str], architecture: str) -> list[bytes]:
    return in_parallel(lambda source: _image(source, architecture), sources)


def _image(source: str, architecture: str) -> bytes:
    options = [f"--gpu-architecture=sm_{architecture}", "--fmad=false", "--std=c++17"]
    text = _PRELUDE + source
    key = hashlib.sha256(repr((nvrtc.getVersion(), options, text)).encode()).hexdigest()
    image = disk_cache.read(key)
    if image is None:
        image = build(text, options)[0]
        disk_cache.write(key, image)
    return image


def build(
    text: str, options: Sequence[str], names: Sequence[str] = ()
) -> tuple[bytes, dict[str, str]]:
    """The machine code, and the symbol of each of the C++ `names`."""
    program = nvrtc.createProgram(text, "kernel.cu", (), ())
    try:
        for name in names:
            nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, list(options))
        return nvrtc.getCUBIN(program), {n: nvrtc.getLoweredName(program, n) for n in names}
    except nvrtc.NVRTCError as error:
        raise CompileError(f"{error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)

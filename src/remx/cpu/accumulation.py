"""The multiply-accumulate step of a tile, for each type of operand.

Operands narrower than 32 bits come in words: two bfloat16 or four bytes that are neighbours in
depth. One step multiplies a word of a row by a vector of words, and adds up within each word.
"""

from typing import NamedTuple

from remx.cpu.builder import Builder, Value, constant
from remx.cpu.target import Target
from remx.graph.dtypes import FLOAT32, INT32, DType, is_float

_LEAST_NATIVE_WIDTH = 4
_HALVES_REGISTERS = 6  # Without VNNI, each word is taken apart first.


def word_size(dtype: DType) -> int:
    """How many steps of depth one word holds."""
    return max(4 // dtype.itemsize, 1)


def sum_dtype(dtype: DType) -> DType:
    return dtype if dtype.itemsize >= 4 else FLOAT32 if is_float(dtype) else INT32


class Floats(NamedTuple):
    name: str = "floats"
    spare_registers: int = 0

    def add_products(self, builder: Builder, total: Value, row: Value, column: Value) -> Value:
        return builder.intrinsic("fma", row, column, total)


class Bfloats(NamedTuple):
    """`vdpbf16ps`, which takes denormal numbers for zero."""

    name: str = "bfloats"
    spare_registers: int = 0

    def add_products(self, builder: Builder, total: Value, row: Value, column: Value) -> Value:
        pairs = [builder.reinterpret(x, "bfloat", 2 * x.width) for x in (row, column)]
        name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * total.width}"
        return builder.call(name, total, total, *pairs)


class Bytes(NamedTuple):
    """Unsigned bytes times signed ones, as `vpdpbusd` takes them: signed rows get 128 added."""

    signed_rows: bool
    has_vnni: bool

    @property
    def spare_registers(self) -> int:
        return int(self.signed_rows) if self.has_vnni else _HALVES_REGISTERS

    def add_products(self, builder: Builder, total: Value, row: Value, column: Value) -> Value:
        width = total.width
        if self.signed_rows:
            row = builder.binary("xor", row, constant("i32", 0x80808080 - (1 << 32), width))
        if self.has_vnni and width >= _LEAST_NATIVE_WIDTH:
            return builder.call(f"llvm.x86.avx512.vpdpbusd.{32 * width}", total, total, row, column)
        # In 16 bits, where nothing saturates. LLVM makes `vpmaddwd` of each half.
        eight = constant("i16", 8, 2 * width)
        for upper in (False, True):
            halves = []
            for words, shift in ((row, "lshr"), (column, "ashr")):
                pairs = builder.reinterpret(words, "i16", 2 * width)
                moved = pairs if upper else builder.binary("shl", pairs, eight)
                halves.append(builder.convert("sext", builder.binary(shift, moved, eight), "i32"))
            products = builder.mul(*halves)
            even, odd = (builder.shuffle(products, None, range(n, 2 * width, 2)) for n in (0, 1))
            total = builder.add(total, builder.add(even, odd))
        return total


Accumulation = Floats | Bfloats | Bytes


def accumulation_for(dtype: DType, width: int, target: Target) -> Accumulation | None:
    """For rows of `dtype` and vectors of `width` sums; None if the target has no such step."""
    if dtype.kind in "iu" and dtype.itemsize == 1:
        return Bytes(dtype.kind == "i", target.has("avx512vnni") or target.has("avxvnni"))
    if dtype.kind == "V" and width >= _LEAST_NATIVE_WIDTH and target.has("avx512bf16"):
        return Bfloats()
    return Floats() if is_float(dtype) and dtype.itemsize >= 4 else None

"""From a listing to LLVM IR. Each value is computed in the outermost loop that determines it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from remx.cpu.builder import TRUE, Builder, Value, constant, element_of
from remx.cpu.listing import Instruction, Write

# A kernel is handed a tuple of NumPy arrays and finds their memory itself, at no cost in Python.
# Both offsets are fixed by the public headers of CPython and NumPy.
_TUPLE_ITEMS = tuple.__basicsize__ // 8
_ARRAY_DATA = object.__basicsize__ // 8
ABI = (_TUPLE_ITEMS, _ARRAY_DATA)
KERNEL_PARAMETERS = ("ptr", "ptr", "i64", "ptr")  # Arguments, arrays, task and scratch memory.

_BOUND = ("counter", "total", "operand")  # These get their values from the generator.
_INTRINSICS = {"fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round", "copysign", "fma"}
_PREDICATES = {
    "eq": ("oeq", "eq", "eq"),
    "ne": ("une", "ne", "ne"),
    "lt": ("olt", "slt", "ult"),
    "le": ("ole", "sle", "ule"),
}
_OPERATIONS = {  # For floats, signed integers and unsigned ones.
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "shr": ("", "ashr", "lshr"),
}
_BFLOAT16 = "V2"
_FAMILY = {"f": 0, "i": 1, "u": 2, "b": 2}


def in_memory(dtype: str) -> str:
    return "i8" if dtype[0] == "b" else element_of(dtype)


def _is_zero(instruction: Instruction) -> bool:
    return instruction.op == "constant" and instruction.detail in ("0", "0.0")


class _Scope:
    def __init__(self, lines: list[str], bound: int, width: int) -> None:
        self.lines, self.bound, self.width = lines, bound, width
        self.values: dict[Any, Value] = {}


class Emitter:
    """The arguments are a slot and a byte offset for each buffer, then the parameters.

    `versioned` lists conditions that a scope may bind, to take them as true or to compute them.
    """

    def __init__(
        self,
        builder: Builder,
        instructions: Sequence[Instruction],
        arguments: Value,
        arrays: Value,
        versioned: Sequence[int] = (),
    ) -> None:
        self._builder, self._instructions = builder, instructions
        self._arguments, self._arrays = arguments, arrays
        self._first_parameter = 2 * sum(i.op == "buffer" for i in instructions)
        self._scopes = [_Scope(builder.lines, 0, 1)]
        self._shares_indices = False
        self._advances: dict[str, tuple[Value, Value]] = {}
        self._sources: dict[Any, int] = {}
        self._needs: list[int] = []  # For each instruction, a bit for each source behind it.
        for number, (op, _, args, detail, _) in enumerate(instructions):
            needs = 0
            if op in _BOUND or number in versioned:
                self._sources[(op, detail) if op in _BOUND else number] = number
                needs = 1 << number
            for arg in args:
                needs |= self._needs[arg]
            self._needs.append(needs)

    @contextmanager
    def scope(self, values: dict[Any, Value | None], width: int | None = None) -> Iterator[None]:
        """Bind sources, named as `(op, detail)`, at the builder's current place."""
        outer = self._scopes[-1]
        scope = _Scope(self._builder.lines, outer.bound, width or outer.width)
        for name, value in values.items():
            if (number := self._sources.get(name)) is not None:
                scope.bound |= 1 << number
                if value is not None:
                    scope.values[number] = value
        self._scopes.append(scope)
        yield
        self._scopes.pop()

    @contextmanager
    def sharing_indices(self) -> Iterator[None]:
        """For a loop inside the one across lanes: accesses share an index, not a pointer."""
        self._shares_indices = True
        yield
        self._shares_indices = False

    def parameter(self, number: int) -> Value:
        with self._writing_to(self._scopes[0]):
            return self._builder.load(self._arguments, "i64", self._first_parameter + number)

    def __call__(self, root: int, width: int = 1) -> Value:
        """The value of an instruction, repeated to `width` lanes if it has only one."""
        pending = [root]
        while pending:
            number = pending[-1]
            home = self._home(number)
            if number not in home.values:
                instruction = self._instructions[number]
                missing = [arg for arg in instruction.args if arg not in self._home(arg).values]
                if missing:
                    pending += reversed(missing)
                    continue
                with self._writing_to(home):
                    home.values[number] = self._emit(
                        instruction, home.width if instruction.varies else 1
                    )
            pending.pop()
        return self._value(root, width)

    def write(self, writes: Iterable[Write], counter: Value | None) -> None:
        """Every value is computed before any is stored, so that a result may replace an operand."""
        builder, lanes = self._builder, self._scopes[-1].width
        for write, value in [(w, self(w.value, lanes if w.varies else 1)) for w in writes]:
            pointer = self(write.pointer)
            if value.element == "i1":
                value = builder.convert("zext", value, "i8")
            if not write.varies or counter is None:
                builder.store(value, pointer)
            elif write.stride is None:
                builder.store(value, *self._place(pointer, counter))
            else:
                stride = self(write.stride)
                first = builder.offset(pointer, value.element, builder.mul(counter, stride))
                for lane in range(lanes):
                    builder.store(builder.lane(value, lane), first, builder.mul(stride, lane))

    def depends_only_on_bound(self, number: int) -> bool:
        return not self._needs[number] & ~self._scopes[-1].bound

    def _home(self, number: int) -> _Scope:
        needs = self._needs[number]
        for scope in self._scopes:
            if not needs & ~scope.bound:
                return scope
        raise AssertionError(f"{self._instructions[number]} is used outside its loop")

    @contextmanager
    def _writing_to(self, scope: _Scope) -> Iterator[None]:
        before, self._builder.lines = self._builder.lines, scope.lines
        yield
        self._builder.lines = before

    def _value(self, number: int, width: int) -> Value:
        home = self._home(number)
        value = home.values[number]
        if value.width >= width:
            return value
        if (number, width) not in home.values:
            with self._writing_to(home):
                home.values[number, width] = self._builder.splat(value, width)
        return home.values[number, width]

    def _emit(self, instruction: Instruction, width: int) -> Value:
        op, dtype, args, detail, _ = instruction
        builder, narrow = self._builder, [self._value(arg, 1) for arg in args]
        if op == "constant" and dtype == _BFLOAT16:
            return constant("i16", int(np.float32(detail).view(np.int32)) >> 16)
        if op == "constant":
            number = (
                float(detail)
                if dtype[0] == "f"
                else detail == "True"
                if dtype[0] == "b"
                else int(detail)
            )
            return constant(element_of(dtype), number)
        if op == "parameter":
            return self.parameter(detail)
        if op == "buffer":
            slot, offset = (builder.load(self._arguments, "i64", 2 * detail + n) for n in (0, 1))
            array = builder.load(self._arrays, "ptr", builder.add(slot, _TUPLE_ITEMS))
            return builder.offset(builder.load(array, "ptr", _ARRAY_DATA), "i8", offset)
        if op == "advance":
            pointer = builder.offset(narrow[0], in_memory(detail), self._value(args[1], width))
            self._advances[pointer.name] = narrow[0], narrow[1]
            return pointer
        if op == "lanes":
            return builder.ramp(narrow[0], width)
        if op in ("scalar", "vector", "masked", "gather"):
            if detail:
                value = builder.spaced_load(narrow[0], in_memory(dtype), narrow[1], detail, width)
            else:
                value = self._load(op, in_memory(dtype), narrow, width)
            return (
                builder.compare("ne", value, constant("i8", 0, width)) if dtype[0] == "b" else value
            )
        width = max(value.width for value in narrow)
        if op in ("select", "and") and narrow[0] == TRUE:
            return narrow[1]
        if op == "select" and narrow[0].width < width and _is_zero(self._instructions[args[2]]):
            return self._kept_if(args[0], self._value(args[1], width), dtype)
        values = [self._value(arg, width) for arg in args]
        return self._arithmetic(op, dtype, self._instructions[args[0]].dtype, detail, values)

    def _kept_if(self, condition: int, value: Value, dtype: str) -> Value:
        """`value` or zeros. A mask of whole words leaves a loop, where one of bits would not."""
        builder, home = self._builder, self._home(condition)
        bits = value.element if value.element[0] == "i" else f"i{8 * int(dtype[1])}"
        if (key := (condition, bits, value.width)) not in home.values:
            with self._writing_to(home):
                word = builder.select(home.values[condition], constant(bits, -1), constant(bits, 0))
                home.values[key] = builder.splat(word, value.width)
        kept = builder.binary("and", builder.convert("bitcast", value, bits), home.values[key])
        return builder.convert("bitcast", kept, value.element)

    def _place(self, pointer: Value, counter: Value) -> tuple[Value, Value]:
        if not self._shares_indices or pointer.name not in self._advances:
            return pointer, counter
        base, offset = self._advances[pointer.name]
        return base, self._builder.add(offset, counter)

    def _load(self, op: str, element: str, args: list[Value], width: int) -> Value:
        builder, pointer = self._builder, args[0]
        if op == "scalar":
            return builder.load(pointer, element)
        if op == "vector":
            if len(args) == 2:
                base, at = self._place(pointer, args[1])
                return builder.load(base, element, at, width)
            first = builder.offset(pointer, element, builder.mul(args[1], args[2]))
            lanes = [builder.load(first, element, builder.mul(args[2], n)) for n in range(width)]
            return builder.gather_lanes(lanes, width)
        start, guard = args[1], args[2] if len(args) > 2 else None
        if op == "masked":
            pointer = builder.offset(pointer, element, args[3])
            if guard and width > 1:
                # Masked lanes on a page that is not mapped cost hundreds of cycles.
                pointer = builder.select(self._any(guard), pointer, start)
                return builder.masked_load(pointer, element, guard)
        if guard:
            pointer, start, guard = (
                builder.splat(value, width) for value in (pointer, start, guard)
            )
            pointer = builder.select(guard, pointer, start)
        lanes = [builder.load(builder.lane(pointer, n), element) for n in range(width)]
        return builder.gather_lanes(lanes, width)

    def _arithmetic(
        self, op: str, dtype: str, source: str, detail: Any, values: list[Value]
    ) -> Value:
        builder, first = self._builder, values[0]
        if op == "select":
            return builder.select(*values)
        if op == "within":
            return builder.compare("ult", *values)
        if op == "cast":
            return self._cast(first, source, dtype)
        if op == "bitcast":
            return builder.convert(op, first, element_of(dtype))
        if source == _BFLOAT16:
            wide = [self._cast(value, source, "f4") for value in values]
            answer = self._arithmetic(op, "f4", "f4", detail, wide)
            return self._cast(answer, "f4", dtype) if dtype == source else answer
        if op == "call":
            return self._call(detail, values)
        if op == "rarely":
            rare, result = values[0], builder.variable(values[1])
            with builder.when(self._any(rare)):
                result.value = builder.select(rare, self._call(detail, values[2:]), values[1])
            return result.value
        if op in _INTRINSICS:
            return builder.intrinsic(op, *values)
        if op in _PREDICATES:
            return builder.compare(_PREDICATES[op][_FAMILY[source[0]]], *values)
        if op == "neg":
            if dtype[0] == "f":
                return builder.emit(first.element, first.width, f"fneg {first}")
            return builder.sub(constant(first.element, 0, first.width), first)
        return builder.binary(
            _OPERATIONS[op][_FAMILY[dtype[0]]] if op in _OPERATIONS else op, *values
        )

    def _any(self, flags: Value) -> Value:
        bits = self._builder.emit(f"i{flags.width}", 1, f"bitcast {flags} to i{flags.width}")
        return self._builder.compare("ne", bits, 0)

    def _call(self, name: str, values: list[Value]) -> Value:
        builder, width = self._builder, values[0].width
        name += "f" * (values[0].element == "float")
        lanes = [[builder.lane(value, n) for value in values] for n in range(width)]
        return builder.gather_lanes([builder.call(name, lane[0], *lane) for lane in lanes], width)

    def _to_bfloat16(self, value: Value) -> Value:
        """Round a float32 to its upper half, ties to even. A NaN must not carry into infinity."""
        builder = self._builder
        one, half, shift, nan = (constant("i32", n, value.width) for n in (1, 0x7FFF, 16, 0x7FC0))
        bits = builder.convert("bitcast", value, "i32")
        odd = builder.binary("and", builder.binary("lshr", bits, shift), one)
        rounded = builder.binary("lshr", builder.add(builder.add(bits, half), odd), shift)
        return builder.convert(
            "trunc", builder.select(builder.compare("uno", value, value), nan, rounded), "i16"
        )

    def _cast(self, value: Value, source: str, dtype: str) -> Value:
        builder, element = self._builder, element_of(dtype)
        if source == dtype:
            return value
        if source == _BFLOAT16:
            bits = builder.convert("zext", value, "i32")
            bits = builder.binary("shl", bits, constant("i32", 16, value.width))
            return self._cast(builder.convert("bitcast", bits, "float"), "f4", dtype)
        if dtype == _BFLOAT16:
            return self._to_bfloat16(self._cast(value, source, "f4"))
        if dtype[0] == "b":
            zero = Value(value.element, value.width, "zeroinitializer")
            return builder.compare("une" if source[0] == "f" else "ne", value, zero)
        if "f2" in (source, dtype) and "f4" not in (source, dtype):  # Processors go by float32.
            between = self._cast(value, source, "f4")
            return self._cast(builder.emit("float", value.width, f"freeze {between}"), "f4", dtype)
        wider = int(dtype[1]) > int(source[1]) or source[0] == "b"
        if source[0] == "f" and dtype[0] == "f":
            return builder.convert("fpext" if wider else "fptrunc", value, element)
        if (
            source[0] == "f"
        ):  # Out of range it would be poison, which could undo an index's clipping.
            result = builder.convert("fptosi" if dtype[0] == "i" else "fptoui", value, element)
            return builder.emit(element, value.width, f"freeze {result}")
        if dtype[0] == "f":
            return builder.convert("sitofp" if source[0] == "i" else "uitofp", value, element)
        if element == value.element:
            return value
        return builder.convert(
            ("sext" if source[0] == "i" else "zext") if wider else "trunc", value, element
        )

"""Writing LLVM IR as text, with loops and branches as `with` blocks."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

_SUFFIXES = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}


class Value(NamedTuple):
    """A register or a constant: `width` lanes of the scalar type `element`."""

    element: str
    width: int
    name: str

    @property
    def type(self) -> str:
        return type_of(self.element, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Integer = Value | int
TRUE = Value("i1", 1, "true")


def type_of(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def element_of(dtype: str) -> str:
    """The LLVM type of a NumPy dtype that is given by kind and size, such as "f4".

    bfloat16, which is "V2", is carried as its bits.
    """
    if dtype[0] == "f":
        return {"2": "half", "4": "float", "8": "double"}[dtype[1]]
    return "i1" if dtype[0] == "b" else f"i{8 * int(dtype[1])}"


def constant(element: str, value: Any, width: int = 1) -> Value:
    if element == "half":
        text = f"0xH{int(np.array(value, np.float16).view(np.uint16)):04X}"
    elif element in ("float", "double"):
        text = "0x" + struct.pack(">d", value).hex()
    else:
        text = str(bool(value)).lower() if element == "i1" else str(value)
    return Value(element, width, text if width == 1 else f"splat ({element} {text})")


def _integer(value: Integer) -> Value:
    return Value("i64", 1, str(value)) if isinstance(value, int) else value


def _lanes(numbers: Sequence[int], element: str = "i32") -> Value:
    return Value(element, len(numbers), f"<{', '.join(f'{element} {n}' for n in numbers)}>")


class Builder:
    """One module. `lines` is where instructions go.

    A block's lines join the enclosing ones when it ends, so whatever is appended to those in the
    meantime comes before the block: that is how invariant code is hoisted.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._entry = self.lines
        self._functions: list[str] = []
        self._declarations: dict[str, None] = {}
        self._numbers = itertools.count()

    def text(self) -> str:
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'
        return "\n".join([*self._declarations, *self._functions, attributes])

    @contextmanager
    def function(self, name: str, *elements: str) -> Iterator[list[Value]]:
        parameters = [Value(element, 1, f"%a{n}") for n, element in enumerate(elements)]
        self.lines, self._entry = [], []
        yield parameters
        head = f"define void @{name}({', '.join(map(str, parameters))}) #0 {{"
        self._functions.append("\n".join([head, *self._entry, *self.lines, "ret void", "}"]))

    def emit(self, element: str, width: int, instruction: str) -> Value:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(element, width, name)

    # Control flow

    @contextmanager
    def _block(self) -> Iterator[None]:
        outer, self.lines = self.lines, []
        yield
        outer += self.lines
        self.lines = outer

    @contextmanager
    def loop(
        self, start: Integer, stop: Integer, step: Integer = 1, *, entered: bool = False
    ) -> Iterator[Value]:
        """Count from `start` while below `stop`. `entered` promises at least one turn."""
        start, stop, label = _integer(start), _integer(stop), f"L{next(self._numbers)}"
        with self._block():
            self.lines.append(f"br label %{label}.enter\n{label}.enter:")
            go = TRUE if entered else self.compare("slt", start, stop)
            self.lines.append(f"br {go}, label %{label}, label %{label}.end\n{label}:")
            counter = self.emit(
                "i64", 1, f"phi i64 [{start.name}, %{label}.enter], [%{label}.n, %{label}.next]"
            )
            yield counter
            self.lines.append(f"br label %{label}.next\n{label}.next:")
            self.lines.append(f"%{label}.n = add nsw {counter}, {_integer(step).name}")
            again = self.compare("slt", Value("i64", 1, f"%{label}.n"), stop)
            self.lines.append(f"br {again}, label %{label}, label %{label}.end\n{label}.end:")

    @contextmanager
    def when(self, condition: Value, expected: bool = True) -> Iterator[None]:
        label = f"L{next(self._numbers)}"
        targets = [f"label %{label}", f"label %{label}.end"][:: 1 if expected else -1]
        with self._block():
            self.lines.append(f"br {condition}, {', '.join(targets)}\n{label}:")
            yield
            self.lines.append(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def forever(self) -> Iterator[Any]:
        """Repeat the block. It is given a function that leaves it if a condition holds."""
        label = f"L{next(self._numbers)}"

        def leave_if(condition: Value) -> None:
            stay = f"L{next(self._numbers)}"
            self.lines.append(f"br {condition}, label %{label}.end, label %{stay}\n{stay}:")

        with self._block():
            self.lines.append(f"br label %{label}\n{label}:")
            yield leave_if
            self.lines.append(f"br label %{label}\n{label}.end:")

    def variable(self, initial: Integer) -> Variable:
        slot = Value("ptr", 1, f"%v{next(self._numbers)}")
        initial = _integer(initial)
        self._entry.append(f"{slot.name} = alloca {initial.type}")
        self.lines.append(f"store {initial}, {slot}")
        return Variable(self, slot, initial)

    # Arithmetic

    def binary(self, op: str, a: Integer, b: Integer) -> Value:
        a = _integer(a)
        return self.emit(a.element, a.width, f"{op} {a}, {_integer(b).name}")

    def add(self, a: Integer, b: Integer) -> Value:
        return self.binary("add", a, b)

    def sub(self, a: Integer, b: Integer) -> Value:
        return self.binary("sub", a, b)

    def mul(self, a: Integer, b: Integer) -> Value:
        return self.binary("mul", a, b)

    def least(self, a: Integer, b: Integer) -> Value:
        return self.select(self.compare("slt", a, b), a, b)

    def unravel(self, number: Value, extents: Sequence[Integer]) -> list[Value]:
        """The digits of a position in C order. The first extent is not read."""
        digits = []
        for extent in extents[:0:-1]:
            digits.append(self.binary("urem", number, extent))
            number = self.binary("udiv", number, extent)
        return [number, *digits[::-1]][: len(extents)]

    def compare(self, predicate: str, a: Integer, b: Integer) -> Value:
        a = _integer(a)
        family = "icmp" if a.element[0] in "ip" else "fcmp"
        return self.emit("i1", a.width, f"{family} {predicate} {a}, {_integer(b).name}")

    def select(self, condition: Value, a: Integer, b: Integer) -> Value:
        a = _integer(a)
        return self.emit(a.element, a.width, f"select {condition}, {a}, {_integer(b)}")

    def convert(self, op: str, value: Value, element: str) -> Value:
        return self.emit(element, value.width, f"{op} {value} to {type_of(element, value.width)}")

    def reinterpret(self, value: Value, element: str, width: int) -> Value:
        return self.emit(element, width, f"bitcast {value} to {type_of(element, width)}")

    def call(self, name: str, like: Value | None, *arguments: Value) -> Value:
        """Call a function from outside the module, whose result has the type of `like`."""
        result = like.type if like else "void"
        self._declarations[f"declare {result} @{name}({', '.join(a.type for a in arguments)})"] = (
            None
        )
        instruction = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if like is None:
            self.lines.append(instruction)
            return TRUE
        return self.emit(like.element, like.width, instruction)

    def call_pointer(self, function: Value, *arguments: Value) -> None:
        self.lines.append(f"call void {function.name}({', '.join(map(str, arguments))})")

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        return self.call(f"llvm.{name}.{mangled(arguments[0])}", arguments[0], *arguments)

    # Vectors

    def splat(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        if value.name[0] != "%":
            return Value(value.element, width, f"splat ({value})")
        return self.shuffle(self.gather_lanes([value], width), None, [0] * width)

    def ramp(self, first: Value, width: int) -> Value:
        """`first`, `first + 1` and so on."""
        return (
            first if width == 1 else self.add(self.splat(first, width), _lanes(range(width), "i64"))
        )

    def shuffle(self, a: Value, b: Value | None, lanes: Sequence[int]) -> Value:
        if len(lanes) == 1:
            return self.lane(a, lanes[0])
        other = b or f"{a.type} poison"
        return self.emit(a.element, len(lanes), f"shufflevector {a}, {other}, {_lanes(lanes)}")

    def lane(self, vector: Value, number: int) -> Value:
        if vector.width == 1:
            return vector
        return self.emit(vector.element, 1, f"extractelement {vector}, i32 {number}")

    def gather_lanes(self, scalars: Sequence[Value], width: int) -> Value:
        if width == 1:
            return scalars[0]
        vector = Value(scalars[0].element, width, "poison")
        for number, scalar in enumerate(scalars):
            vector = self.emit(
                vector.element, width, f"insertelement {vector}, {scalar}, i32 {number}"
            )
        return vector

    def transpose_quads(self, quads: Sequence[Value]) -> list[Value]:
        """Vector `i` of the four results holds lane `i` of each quad. No shuffle crosses a quad."""

        def joined(parts: Sequence[Value]) -> Value:
            if len(parts) == 1:
                return parts[0]
            low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
            return self.shuffle(low, high, range(2 * low.width))

        def mixed(a: Value, b: Value, *pattern: int) -> Value:
            lanes = [
                quad + n % 4 + a.width * (n // 4) for quad in range(0, a.width, 4) for n in pattern
            ]
            return self.shuffle(a, b, lanes)

        a, b, c, d = (joined(quads[n::4]) for n in range(4))
        halves = [(mixed(a, b, *p), mixed(c, d, *p)) for p in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mixed(*half, *p) for half in halves for p in ((0, 1, 4, 5), (2, 3, 6, 7))]

    # Memory

    def offset(self, pointer: Value, element: str, count: Integer) -> Value:
        count = _integer(count)
        return self.emit("ptr", count.width, f"getelementptr {element}, {pointer}, {count}")

    def load(self, pointer: Value, element: str, at: Integer = 0, width: int = 1) -> Value:
        address = self.offset(pointer, element, at) if at != 0 else pointer
        return self.emit(element, width, f"load {type_of(element, width)}, {address}, align 1")

    def store(self, value: Integer, pointer: Value, at: Integer = 0) -> None:
        value = _integer(value)
        address = self.offset(pointer, value.element, at) if at != 0 else pointer
        self.lines.append(f"store {value}, {address}, align 1")

    def spaced_load(
        self, pointer: Value, element: str, at: Value, stride: int, width: int
    ) -> Value:
        """Elements `stride * (at + lane)`. Nothing before or after them is read."""
        first = self.offset(pointer, element, self.mul(at, stride))
        if width == 1:
            return self.load(first, element)
        if stride == -1:
            return self.shuffle(
                self.load(first, element, 1 - width, width), None, range(width)[::-1]
            )
        last = (width - 1) * stride
        result = Value(element, width, "poison")
        for start in range(0, last + 1, width):
            start = min(start, last + 1 - width)
            places = [lane * stride - start for lane in range(width)]
            lanes = [width + n if 0 <= n < width else lane for lane, n in enumerate(places)]
            result = self.shuffle(result, self.load(first, element, start, width), lanes)
        return result

    def masked_load(self, pointers: Value, element: str, mask: Value) -> Value:
        """Consecutive lanes from one pointer, or each from its own. Masked lanes are not read."""
        zeros = Value(element, mask.width, "zeroinitializer")
        name = f"llvm.masked.{'load' if pointers.width == 1 else 'gather'}"
        name += f".{mangled(zeros)}.{mangled(pointers)}"
        return self.call(name, zeros, pointers, constant("i32", 1), mask, zeros)

    def keep_order(self) -> None:
        """Stop LLVM from moving later loads above this place. It costs no instruction."""
        self.lines.append('call void asm sideeffect "", "~{memory}"()')

    def prefetch(self, pointer: Value) -> None:
        """Start bringing a line into the second-level cache. No address can make this fault."""
        self.call("llvm.prefetch.p0", None, pointer, *(constant("i32", n) for n in (0, 2, 1)))


def mangled(value: Value) -> str:
    suffix = _SUFFIXES.get(value.element, value.element)
    return suffix if value.width == 1 else f"v{value.width}{suffix}"


class Variable:
    """A value that changes. LLVM turns it into registers."""

    def __init__(self, builder: Builder, slot: Value, like: Value) -> None:
        self._builder, self._slot, self._like = builder, slot, like

    @property
    def value(self) -> Value:
        like = self._like
        return self._builder.emit(like.element, like.width, f"load {like.type}, {self._slot}")

    @value.setter
    def value(self, value: Integer) -> None:
        self._builder.lines.append(f"store {_integer(value)}, {self._slot}")

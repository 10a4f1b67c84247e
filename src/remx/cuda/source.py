"""A kernel's expressions as statements of CUDA C, for one element or for a few in a row."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from remx.graph import Dim, same
from remx.graph.dtypes import BOOL, FLOAT16, FLOAT32, DType, is_float, is_narrow_float
from remx.kernel.expr import Expr
from remx.kernel.index import Division, Index, Loop
from remx.kernel.kernels import Buffer, Store, index_of, operands, ordered

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^", "shl": "<<",
    "shr": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
}  # fmt: skip
_WRAPPING = ("add", "sub", "mul", "shl")  # C defines their overflow only for unsigned types.
_HELPERS = """\
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };
template <class To, class From> __device__ inline To bits_as(From x) {
  To y; memcpy(&y, &x, sizeof y); return y;
}
__device__ inline float from_brain(unsigned short x) { return bits_as<float>((unsigned)x << 16); }
__device__ inline unsigned short to_brain(float x) {
  unsigned bits = bits_as<unsigned>(x);
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
"""


def in_register(dtype: DType) -> str:
    """16-bit floats are held as float32 values that they can represent."""
    if is_float(dtype):
        return "double" if dtype.itemsize == 8 else "float"
    if dtype == BOOL:
        return "bool"
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}"


def _in_memory(dtype: DType) -> str:
    if is_narrow_float(dtype):
        return "unsigned short"
    return "unsigned char" if dtype == BOOL else in_register(dtype)


def _converted(direction: str, dtype: DType, value: str) -> str:
    """A value on its way "from" or "to" memory."""
    if not is_narrow_float(dtype):
        return value
    return f"{direction}_{'half' if dtype == FLOAT16 else 'brain'}({value})"


def _literal(value: Any, dtype: DType) -> str:
    kind = in_register(dtype)
    if not is_float(dtype):
        return f"({kind}){int(value) % 2**64:#x}ull"
    number = np.array(value, dtype if dtype.itemsize == 8 else FLOAT32)
    if np.isfinite(number):
        return f"({float(number).hex()}{'f' * (kind == 'float')})"
    bits = int(number.view(f"u{number.itemsize}"))
    return f"bits_as<{kind}>({bits:#x}{'u' if kind == 'float' else 'ull'})"


class Source:
    """One kernel. Its arguments are `buffers`, then `parameters`: offsets, and sizes that vary.

    `counters` names the variable of each loop. With `lanes` above one, a thread takes that many
    consecutive turns of the loop `vector`.
    """

    def __init__(self, index_type: str, aligned: bool) -> None:
        self.index_type, self._aligned = index_type, aligned
        self.buffers: dict[Buffer, str] = {}
        self.parameters: list[Dim] = []
        self.counters: dict[Loop, str] = {}
        self.vector: Loop | None = None
        self.lanes = 1
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._sizes: dict[int, str] = {}
        self._values: dict[Any, list[str]] = {}  # One name for each lane, or one for all.

    def text(self, threads: int, written: Iterable[Buffer], disjoint: bool) -> str:
        """The buffers are `disjoint` if no result may take an operand's place."""
        arguments = [
            f"{'const ' * (buffer not in written)}{_in_memory(buffer.dtype)}* "
            f"{'__restrict__ ' * disjoint}{name}"
            for buffer, name in self.buffers.items()
        ]
        arguments += [f"long long p{number}" for number in range(len(self.parameters))]
        head = f'extern "C" __global__ void __launch_bounds__({threads}) kernel'
        head += f"({', '.join(arguments)})"
        return "\n".join([_HELPERS + head + " {", *self._lines, "}\n"])

    def line(self, text: str) -> None:
        self._lines.append(text)

    def define(self, kind: str, text: str) -> str:
        name = f"v{next(self._numbers)}"
        self.line(f"{kind} {name} = {text};")
        return name

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        known, counters = dict(self._values), dict(self.counters)
        self.line(head + " {")
        yield
        self.line("}")
        self._values, self.counters = known, counters

    def parameter(self, value: Dim) -> str:
        """Kernels that differ only in such values share their code."""
        self.parameters.append(value)
        return f"p{len(self.parameters) - 1}"

    def size(self, value: Dim) -> str:
        if type(value) is int:
            return f"({value})"
        if id(value) not in self._sizes:
            self._sizes[id(value)] = self.parameter(value)
        return self._sizes[id(value)]

    def bind(self, op: str, number: int, names: list[str]) -> None:
        """Say what the expressions "total" or "operand" with this number stand for."""
        self._values[op, number] = names

    def values(self, roots: Sequence[Expr]) -> list[list[str]]:
        """Each root's value in each lane."""
        for expression in ordered(roots):
            if expression not in self._values:
                self._values[expression] = self._expression(expression)
        return [self._spread(self._values[root]) for root in roots]

    def store(self, stores: Sequence[Store], atomic: str | None = None) -> None:
        """Every value is computed before any is stored, so that a result may replace an operand."""
        for (buffer, index, _), lanes in zip(stores, self.values([s.value for s in stores])):
            self.values([atom for atom in index.strides if isinstance(atom, Expr)])
            kind, places = _in_memory(buffer.dtype), self._places(buffer, index)
            stored = [_converted("to", buffer.dtype, value) for value in lanes]
            if self._is_packed(index):
                pack = f"Pack<{kind}, {self.lanes}>"
                items = ", ".join(f"({kind}){value}" for value in stored)
                self.line(f"*({pack}*)({places[0]}) = {pack}{{{{{items}}}}};")
                continue
            for place, value in zip(places, stored):
                if atomic is None:
                    self.line(f"*({place}) = {value};")
                else:  # CUDA adds 64-bit integers only as unsigned ones.
                    own = (
                        kind
                        if is_float(buffer.dtype) or atomic != "atomicAdd"
                        else "unsigned long long"
                    )
                    self.line(f"{atomic}(({own}*)({place}), ({own}){value});")

    def _spread(self, names: list[str]) -> list[str]:
        return names * (self.lanes // len(names))

    def _varies(self, index: Index) -> bool:
        return self.lanes > 1 and any(
            atom is self.vector or (isinstance(atom, Expr) and len(self._values[atom]) > 1)
            for nested in index.with_nested()
            for atom in nested.strides
        )

    def _is_packed(self, index: Index) -> bool:
        """Whether the lanes are neighbours in memory, from a multiple of their number."""
        others = {atom: stride for atom, stride in index.strides.items() if atom is not self.vector}
        return (
            self._aligned
            and self.lanes > 1
            and same(index.strides.get(self.vector, 0), 1)
            and not self._varies(Index(others))
            and all(
                step % self.lanes == 0
                for step in (index.offset, *(s for a, s in others.items() if self._is_live(a)))
            )
        )

    def _is_live(self, atom: Any) -> bool:
        """A loop that was merged into the one inside it has no counter of its own."""
        return not isinstance(atom, Loop) or atom in self.counters

    def _position(self, index: Index, lane: int, kind: str, offset: str | None = None) -> str:
        terms = [f"({kind}){offset or self.size(index.offset)}"]
        for atom, stride in index.strides.items():
            if isinstance(atom, Division):
                dividend = self._position(atom.dividend, lane, kind)
                term = (
                    f"((unsigned {kind})({dividend}) {'%' if atom.remainder else '/'} "
                    f"(unsigned {kind}){self.size(atom.divisor)})"
                )
            elif isinstance(atom, Expr):
                term = self._spread(self._values[atom])[lane]
            elif atom in self.counters:
                term = f"({self.counters[atom]} + {lane * (atom is self.vector)})"
            else:
                continue
            terms.append(f"({kind}){term} * ({kind}){self.size(stride)}")
        return " + ".join(terms)

    def _places(self, buffer: Buffer, index: Index) -> list[str]:
        name = self.buffers.setdefault(buffer, f"b{len(self.buffers)}")
        offset = None if same(index.offset, 0) else self.parameter(index.offset)
        lanes = range(self.lanes if self._varies(index) else 1)
        return [f"{name} + ({self._position(index, n, self.index_type, offset)})" for n in lanes]

    def _load(self, expression: Expr) -> list[str]:
        (buffer, index), dtype = expression.detail, expression.dtype
        kind, places = _in_memory(dtype), self._places(buffer, index)
        guards = self._values[expression.args[0]] if expression.args else []
        if len(guards) < 2 and self._is_packed(index):
            pack = f"Pack<{kind}, {self.lanes}>"
            read = f"*(const {pack}*)({places[0]})"
            name = self.define(pack, f"{guards[0]} ? {read} : {pack}{{}}" if guards else read)
            loaded = [f"{name}.at[{lane}]" for lane in range(self.lanes)]
        elif guards:
            pairs = zip(self._spread(guards), self._spread(places))
            loaded = [f"({guard} ? *({place}) : 0)" for guard, place in pairs]
            loaded = loaded[: max(len(guards), len(places))]
        else:
            loaded = [f"*({place})" for place in places]
        return [self.define(in_register(dtype), _converted("from", dtype, x)) for x in loaded]

    def _expression(self, expression: Expr) -> list[str]:
        op, dtype, detail = expression.op, expression.dtype, expression.detail
        if op in ("total", "operand"):
            return self._values[op, detail]
        if op == "constant":
            return [_literal(detail, dtype)]
        if op == "size":
            return [self.size(detail)]
        if op == "load":
            return self._load(expression)
        if (index := index_of(expression)) is not None:
            kind, lanes = self.index_type, range(self.lanes if self._varies(index) else 1)
            if op == "position":
                return [
                    self.define("long long", self._position(index, n, "long long")) for n in lanes
                ]
            limit = f"(unsigned {kind}){self.size(detail[1])}"
            tests = [
                f"(unsigned {kind})({self._position(index, n, kind)}) < {limit}" for n in lanes
            ]
            return [self.define("bool", test) for test in tests]
        given = [self._values[operand] for operand in operands(expression)]
        lanes = range(max(map(len, given)))
        texts = [_formula(expression, *(self._spread(x)[lane] for x in given)) for lane in lanes]
        return [self.define(in_register(dtype), text) for text in texts]


def _formula(expression: Expr, *args: str) -> str:
    op, dtype, kind = expression.op, expression.dtype, in_register(expression.dtype)
    suffix, unsigned = "f" * (kind == "float"), f"unsigned {_INTEGERS[max(dtype.itemsize, 4)]}"
    if op == "select":
        return "{} ? {} : {}".format(*args)
    if op == "cast":
        return _converted("from", dtype, _converted("to", dtype, f"({kind}){args[0]}"))
    if op == "bitcast":
        return f"bits_as<{kind}>({args[0]})"
    if op == "rarely":
        return f"{args[0]} ? {expression.detail}{suffix}({', '.join(args[2:])}) : {args[1]}"
    if op == "neg":
        return f"-{args[0]}" if is_float(dtype) else f"({kind})(0 - ({unsigned}){args[0]})"
    if op in _WRAPPING and not is_float(dtype):
        return f"({kind})(({unsigned}){args[0]} {_SYMBOLS[op]} ({unsigned}){args[1]})"
    if op in _SYMBOLS:
        return f"{args[0]} {_SYMBOLS[op]} {args[1]}"
    return f"{expression.detail if op == 'call' else op}{suffix}({', '.join(args)})"

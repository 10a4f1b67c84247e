"""A kernel's expressions as a flat list, with every size taken out as a run-time parameter.

The list is all that code generation sees, so it is also the key under which the code is cached:
kernels that differ in sizes, strides or buffers alone share their machine code.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from remx.graph import Dim, same
from remx.graph.dtypes import DType
from remx.kernel.expr import Expr
from remx.kernel.index import Division, Index, Loop
from remx.kernel.kernels import Buffer, Kernel, Store, index_of
from remx.kernel.nests import Axis

MOST_SHUFFLED = 4  # Elements up to this far apart are loaded as whole vectors, and picked out.
INDEX, POINTER, CONDITION = "i8", "p8", "b1"


class Instruction(NamedTuple):
    op: str
    dtype: str  # NumPy's kind and size, such as "f4".
    args: tuple[int, ...]
    detail: Any
    varies: bool  # From lane to lane.

    @property
    def is_plain_load(self) -> bool:
        """Of consecutive elements."""
        return self.op == "vector" and len(self.args) == 2 and not self.detail


class Write(NamedTuple):
    """A store: `value` goes to `pointer + counter * stride`, or `+ counter` with no stride."""

    value: int
    pointer: int
    stride: int | None
    varies: bool


def short_name(dtype: DType) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


def spans_of(
    kernel: Kernel, expressions: Iterable[Expr], axis: Axis
) -> list[tuple[Buffer, Dim]] | None:
    """How far a loop steps in each access; None if it does anything else than step."""
    accesses = [store[:2] for store in (*kernel.inner_stores, *kernel.stores)]
    accesses += [expression.detail for expression in expressions if expression.op == "load"]
    others = [index_of(expression) for expression in expressions if expression.op != "load"]
    others += [nested for _, index in accesses for nested in list(index.with_nested())[1:]]
    if any(
        axis.loop in nested.strides for index in others if index for nested in index.with_nested()
    ):
        return None
    return [(buffer, index.strides.get(axis.loop, 0) * axis.extent) for buffer, index in accesses]


def counted(instructions: Iterable[Instruction], stores: int) -> str:
    """How many of each operation run on vectors, by the names of LLVM and of `Listing._load`."""
    counts = Counter(i.op for i in instructions if i.varies and i.op != "operand")
    return ", ".join(f"{count} {op}" for op, count in (*counts.items(), ("store", stores)))


@lru_cache(maxsize=32)
def _shared(instructions: tuple[Instruction, ...]) -> tuple[Instruction, ...]:
    """A network's layers repeat their kernels, whose lists are most of a plan's memory."""
    return instructions


class Listing:
    """Loops are numbered by their place in `axes`. `vector` is the one that runs across lanes."""

    def __init__(self, axes: Sequence[Axis], vector: Axis | None, totals_vary: bool) -> None:
        self.instructions: list[Instruction] = []
        self.buffers: dict[Buffer, int] = {}
        self.parameters: list[Dim] = []
        self._numbers = {axis.loop: number for number, axis in enumerate(axes)}
        self._vector = vector and vector.loop
        self._totals_vary = totals_vary
        self._known: dict[Any, int] = {}

    def add(self, op: str, dtype: str, *args: int, detail: Any = None, varies: bool = False) -> int:
        key = op, dtype, args, detail
        number = self._known.get(key)
        if number is None:
            varies = varies or any(self.instructions[arg].varies for arg in args)
            number = self._known[key] = len(self.instructions)
            self.instructions.append(Instruction(op, dtype, args, detail, varies))
        return number

    def parameter(self, value: Dim, use: Any = None) -> int:
        """Equal values share a parameter only within one `use`, lest chance change the key."""
        key = use, value if type(value) is int else str(id(value))
        if use is None or key not in self._known:
            self._known[key] = self.add("parameter", INDEX, detail=len(self.parameters))
            self.parameters.append(value)
        return self._known[key]

    def buffer(self, buffer: Buffer) -> int:
        return self.add(
            "buffer", POINTER, detail=self.buffers.setdefault(buffer, len(self.buffers))
        )

    def extend(self, expressions: Iterable[Expr]) -> None:
        """List expressions, each of which comes after those that it uses."""
        known = self._known
        for expression in expressions:
            if expression not in known:
                known[expression] = self._expression(expression)

    def __getitem__(self, expression: Expr) -> int:
        return self._known[expression]

    def finished(self) -> tuple[Instruction, ...]:
        return _shared(tuple(self.instructions))

    def write(self, store: Store, across_lanes: bool) -> Write:
        pointer, stride = self.address(store.buffer, store.address)
        unit = stride is None or same(stride, 1)
        step = None if unit else self.parameter(stride)
        return Write(self[store.value], pointer, step, across_lanes and stride is not None)

    def address(self, buffer: Buffer, index: Index) -> tuple[int, Dim | None]:
        """A pointer to the element with the vector loop at 0, and that loop's stride, if any."""
        dtype, pointer = short_name(buffer.dtype), self.buffer(buffer)
        if not same(index.offset, 0):
            pointer = self.add(
                "advance", POINTER, pointer, self.parameter(index.offset, pointer), detail=dtype
            )
        rest = self._sum({atom: s for atom, s in index.strides.items() if atom is not self._vector})
        if rest is not None:
            pointer = self.add("advance", POINTER, pointer, rest, detail=dtype)
        return pointer, index.strides.get(self._vector)

    def _expression(self, expression: Expr) -> int:
        op, dtype, detail = expression.op, short_name(expression.dtype), expression.detail
        args = [self._known[arg] for arg in expression.args]
        if op == "load":
            return self._load(dtype, detail[0], detail[1], args)
        if op == "position":
            return self._position(detail)
        if op == "size":
            return self.parameter(detail, "size")
        if op == "within":
            position = self._position(detail[0])
            return self.add(op, dtype, position, self.parameter(detail[1], ("extent", position)))
        if op == "constant":
            return self.add(op, dtype, detail=repr(detail))
        varies = op == "operand" or (op == "total" and self._totals_vary)
        return self.add(op, dtype, *args, detail=detail, varies=varies)

    def _load(self, dtype: str, buffer: Buffer, index: Index, guards: list[int]) -> int:
        pointer, stride = self.address(buffer, index)
        varies = any(self.instructions[part].varies for part in (pointer, *guards))
        is_close = type(stride) is int and (
            1 < stride <= MOST_SHUFFLED or (stride == -1 and not guards)
        )
        spacing = stride if is_close and not varies else None
        step = (
            []
            if stride is None or spacing or same(stride, 1)
            else [self.parameter(stride, "stride")]
        )
        if varies:
            if self.instructions[pointer].varies or stride is None or step:
                if stride is not None:
                    lanes = self._sum({self._vector: stride})
                    assert lanes is not None
                    pointer = self.add("advance", POINTER, pointer, lanes, detail=dtype)
                return self.add("gather", dtype, pointer, self.buffer(buffer), *guards)
            return self.add("masked", dtype, pointer, self.buffer(buffer), *guards, self._counter())
        for guard in guards:
            # Read the start of the buffer instead. It holds a whole run of the vector loop.
            pointer = self.add("select", POINTER, guard, pointer, self.buffer(buffer))
            zero = self.add("constant", INDEX, detail="0")
            step = [self.add("select", INDEX, guard, number, zero) for number in step]
        if stride is None:
            return self.add("scalar", dtype, pointer)
        return self.add(
            "vector", dtype, pointer, self._counter(), *step, detail=spacing, varies=True
        )

    def _counter(self) -> int:
        assert self._vector is not None
        return self.add("counter", INDEX, detail=self._numbers[self._vector])

    def _position(self, index: Index) -> int:
        total = self._sum(index.strides)
        if total is not None and same(index.offset, 0):
            return total
        offset = self.parameter(index.offset, ("offset", total))
        return offset if total is None else self.add("add", INDEX, total, offset)

    def _sum(self, strides: dict[Any, Dim]) -> int | None:
        """Outer loops come first, so that their part is computed outside the inner ones."""
        total = None
        loops = sorted(
            (atom for atom in strides if atom in self._numbers), key=self._numbers.__getitem__
        )
        for atom in (*loops, *(atom for atom in strides if not isinstance(atom, Loop))):
            term = self._atom(atom)
            if not same(strides[atom], 1):
                term = self.add("mul", INDEX, term, self.parameter(strides[atom], term))
            total = term if total is None else self.add("add", INDEX, total, term)
        return total

    def _atom(self, atom: Any) -> int:
        if isinstance(atom, Loop):
            counter = self.add("counter", INDEX, detail=self._numbers[atom])
            return (
                self.add("lanes", INDEX, counter, varies=True) if atom is self._vector else counter
            )
        if not isinstance(atom, Division):
            return self[atom]
        if type(atom.divisor) is int:  # Dividing by a constant is many times quicker.
            divisor = self.add("constant", INDEX, detail=repr(atom.divisor))
        else:
            divisor = self.parameter(atom.divisor, "divisor")
        return self.add(
            "urem" if atom.remainder else "udiv", INDEX, self._position(atom.dividend), divisor
        )

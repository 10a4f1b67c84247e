"""Machine code for routines."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from remx.cpu import machine_code
from remx.cpu.builder import Builder, Value, constant
from remx.cpu.emitter import KERNEL_PARAMETERS, Emitter, array_memory, in_memory
from remx.cpu.listing import Instruction, Listing, short_name
from remx.cpu.pool import current_pool
from remx.cpu.scheduler import STEP_WORDS
from remx.cpu.target import baseline_target, host_target
from remx.graph.dtypes import FLOAT64, INT64
from remx.kernel.kernels import ordered
from remx.kernel.routines import Code, Memory, Statement


class Routine(NamedTuple):
    """Each argument is one word: a number, or the size of the array at that place of the tuple."""

    instructions: tuple[Instruction, ...]
    statements: tuple[Statement, ...]
    dtypes: tuple[str, ...]

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, *KERNEL_PARAMETERS) as parameters:
            _Generator(self, builder, *parameters).block(self.statements)


class _Generator:
    def __init__(
        self,
        routine: Routine,
        builder: Builder,
        arguments: Value,
        arrays: Value,
        task: Value,
        scratch: Value,
    ):
        self.builder, self.dtypes = builder, routine.dtypes
        self.arguments, self.arrays, self.task, self.scratch = arguments, arrays, task, scratch
        self.emit = Emitter(builder, routine.instructions, arguments, arrays)
        self.places: dict[int, Any] = {}  # Variables, and ways out of loops.
        self.memories: dict[int, tuple[Value, Value]] = {}

    def block(self, statements: Sequence[Statement]) -> None:
        with ExitStack() as stack:
            stack.enter_context(self.emit.scope({}))
            for statement in statements:
                defined = self._statement(statement)
                if defined is not None:
                    stack.enter_context(self.emit.scope({("operand", statement.register): defined}))

    def _statement(self, statement: Statement) -> Value | None:
        op, numbers, place, register, lanes, body = statement
        builder = self.builder
        if op in ("load", "store", "prefetch"):
            return self._access(statement)
        values = [self.emit(number, lanes) for number in numbers]
        if op == "task":
            return self.task
        if op == "argument":
            word = builder.load(
                self.arguments, "double" if self.dtypes[place] == "float" else "i64", place
            )
            if self.dtypes[place] not in ("int", "float"):
                self.memories[place] = array_memory(builder, self.arrays, place), word
            return word
        if op == "get":
            return self.places[place].value
        if op == "sum":
            total = values[0]
            while total.width > 1:
                half = total.width // 2
                low, high = (builder.shuffle(total, None, range(at, at + half)) for at in (0, half))
                total = builder.binary("add" if total.element[0] == "i" else "fadd", low, high)
            return total
        if op == "variable":
            self.places[place] = builder.variable(values[0])
        elif op == "set":
            self.places[place].value = values[0]
        elif op == "leave":
            self.places[place](values[0])
        elif op == "loop":
            start, stop, step = values
            with (
                builder.loop(start, stop, step) as counter,
                self.emit.scope({("operand", register): counter}),
            ):
                self.block(body)
        elif op == "when":
            with builder.when(values[0]):
                self.block(body)
        else:
            with builder.forever() as self.places[place]:
                self.block(body)
        return None

    def _access(self, statement: Statement) -> Value | None:
        op, numbers, place, _, lanes, _ = statement
        builder, (memory, size), dtype = self.builder, self.memories[place], self.dtypes[place]
        position = self.emit(numbers[0])
        pointer = builder.offset(memory, in_memory(dtype), position)
        if op == "prefetch":
            builder.prefetch(pointer)
            return None
        starts = builder.sub(size, builder.least(size, lanes - 1)) if lanes > 1 else size
        pointer = builder.select(builder.compare("ult", position, starts), pointer, self.scratch)
        if op == "load":
            value = builder.load(pointer, in_memory(dtype), 0, lanes)
            return (
                builder.compare("ne", value, constant("i8", 0, lanes)) if dtype == "b1" else value
            )
        value = self.emit(numbers[1], lanes)
        assert value.width == lanes, f"{value.width} lanes are stored as {lanes}"
        builder.store(builder.convert("zext", value, "i8") if dtype == "b1" else value, pointer)
        return None


def _listed(statements: Sequence[Statement], listing: Listing) -> tuple[Statement, ...]:
    result = []
    for statement in statements:
        listing.extend(ordered(statement.values))
        values = tuple(listing[value] for value in statement.values)
        result.append(statement._replace(values=values, body=_listed(statement.body, listing)))
    return tuple(result)


class CompiledRoutine:
    """`kinds` has a dtype for each array argument, and `int` or `float` for each number."""

    def __init__(
        self, body: Callable[..., None], kinds: Sequence[Any], constants: dict[str, Any]
    ) -> None:
        self._target = host_target() or baseline_target()
        code = Code(self._target.vector_bytes)
        arguments = [
            Memory(code, place, kind)
            if isinstance(kind, np.dtype)
            else code.define("argument", INT64 if kind is int else FLOAT64, place=place)
            for place, kind in enumerate(kinds)
        ]
        body(code, *arguments, **constants)
        listing = Listing([], None, totals_vary=False)
        statements = _listed(code.statements, listing)
        dtypes = tuple(
            short_name(kind) if isinstance(kind, np.dtype) else kind.__name__ for kind in kinds
        )
        self._code = machine_code.load(
            Routine(tuple(listing.instructions), statements, dtypes), self._target
        )
        self._layout = struct.Struct(
            "=qqq" + "".join("d" if kind is float else "q" for kind in kinds)
        )
        self._table = ctypes.c_char * self._layout.size

    def __call__(self, arguments: tuple[Any, ...], tasks: int) -> None:
        table = self._table()
        start = ctypes.addressof(table)
        words = [x.size if type(x) is np.ndarray else x for x in arguments]
        self._layout.pack_into(table, 0, self._code.address, tasks, start + 8 * STEP_WORDS, *words)
        current_pool(self._target).run(start, start + 8 * STEP_WORDS, arguments, tasks > 1)

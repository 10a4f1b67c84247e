"""Machine code for routines."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from remx.cpu import machine_code
from remx.cpu.builder import Builder, Value, constant
from remx.cpu.emitter import KERNEL_PARAMETERS, Emitter, in_memory
from remx.cpu.irregular import Routed
from remx.cpu.launch import Launch, Split
from remx.cpu.listing import Instruction, Listing, short_name
from remx.cpu.pool import current_pool
from remx.cpu.scheduler import STEP_WORDS
from remx.cpu.target import Target, baseline_target, host_target
from remx.graph import Binding, product
from remx.graph.dtypes import FLOAT64, INT64
from remx.kernel.index import Index
from remx.kernel.kernels import Buffer, Evaluation, View, ordered
from remx.kernel.routines import Code, Memory, Statement


class Routine(NamedTuple):
    """`arguments` has the instruction of each number, or of each array's size and its pointer."""

    instructions: tuple[Instruction, ...]
    statements: tuple[Statement, ...]
    arguments: tuple[tuple[int, int | None, str], ...]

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
        self.builder, self.arguments = builder, routine.arguments
        self.task, self.scratch = task, scratch
        self.emit = Emitter(builder, routine.instructions, arguments, arrays)
        self.places: dict[int, Any] = {}  # Variables, and ways out of loops.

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
            number, pointer, dtype = self.arguments[place]
            is_float = pointer is None and dtype == "f8"
            return (
                builder.convert("bitcast", self.emit(number), "double")
                if is_float
                else self.emit(number)
            )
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
        builder, (length, start, dtype) = self.builder, self.arguments[place]
        assert start is not None
        memory, size, position = self.emit(start), self.emit(length), self.emit(numbers[0])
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


def _record(
    body: Callable[..., None], arguments: Sequence[Any], target: Target
) -> tuple[Routine, Listing]:
    """An argument is a dense view, a size, or a float. The listing has a parameter for each."""
    code, listing = Code(target.vector_bytes), Listing([], None, totals_vary=False)
    handles: list[Any] = []
    described: list[tuple[int, int | None, str]] = []
    for place, argument in enumerate(arguments):
        if isinstance(argument, View):
            dtype = argument.buffer.dtype
            handles.append(Memory(code, place, dtype))
            pointer = listing.address(argument.buffer, Index({}, argument.offset))[0]
            described.append(
                (listing.parameter(product(argument.shape)), pointer, short_name(dtype))
            )
        else:
            dtype = FLOAT64 if isinstance(argument, float) else INT64
            handles.append(code.define("argument", dtype, place=place))
            described.append((listing.parameter(argument), None, short_name(dtype)))
    body(code, *handles)
    statements = _listed(code.statements, listing)
    return Routine(tuple(listing.instructions), statements, tuple(described)), listing


def routine_launch(step: Evaluation, target: Target) -> Launch:
    routed, (result,) = step.primitive, step.results
    assert isinstance(routed, Routed) and result is not None
    recipe, listing = _record(routed.routine, [result, *step.operands, *routed.sizes(), 1], target)

    def split(binding: Binding, threads: int, _: tuple[int, int]) -> Split:
        tasks = routed.tasks(threads, *binding.shape(routed.sizes()))
        return Split(
            tasks, [tasks], sum(binding(product(x.shape)) for x in (result, *step.operands))
        )

    buffers, parameters = list(listing.buffers), listing.parameters[:-1]
    return Launch(recipe, buffers, parameters, split, [result.buffer], lambda: f"routine {routed}")


class CompiledRoutine:
    """`kinds` has a dtype for each array argument, and `int` or `float` for each number."""

    def __init__(
        self, body: Callable[..., None], kinds: Sequence[Any], constants: dict[str, Any]
    ) -> None:
        self._target = host_target() or baseline_target()
        arguments = [
            View(Buffer(1, k), 0, (), ()) if isinstance(k, np.dtype) else k() for k in kinds
        ]
        self._code = machine_code.load(
            _record(partial(body, **constants), arguments, self._target)[0], self._target
        )
        self._places = [
            n for slot, x in enumerate(arguments) if isinstance(x, View) for n in (slot, 0)
        ]
        numbers = "".join("d" if kind is float else "q" for kind in kinds)
        self._layout = struct.Struct(f"={STEP_WORDS + len(self._places)}q{numbers}")
        self._table = ctypes.c_char * self._layout.size

    def __call__(self, arguments: tuple[Any, ...], tasks: int) -> None:
        table = self._table()
        start = ctypes.addressof(table)
        end, words = (
            start + 8 * STEP_WORDS,
            [x.size if type(x) is np.ndarray else x for x in arguments],
        )
        self._layout.pack_into(table, 0, self._code.address, tasks, end, *self._places, *words)
        current_pool(self._target).run(start, end, arguments, tasks > 1)

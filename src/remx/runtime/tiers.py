"""Choosing between the interpreter and the compiler, and which sizes to make symbolic.

The choice depends on the graph, its sizes and the calls so far; never on a clock or on what the
disk holds, so a seeded run repeats bit for bit. Costs are in rough nanoseconds of interpreting.
"""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from remx.errors import MXNetValueError
from remx.graph import Binding, Program, Size, SizeScope, Spec
from remx.runtime.interpreter import Interpreter
from remx.runtime.tracing import Traced

_NUMPY_CALL = 1_000
_TRACING_A_NODE = 40_000
_NATIVE_CALL = 5_000  # What is interpreted faster than this gains nothing from compiling.
# Each pair is a cost for the graph and one for each of its nodes.
_SUBSTANTIAL = 200_000, 5_000  # This much work compiles at its first call.
_COMPILING = 20_000_000, 200_000  # Less work compiles once it has cost this much in all.
IN_A_LOOP = 0.1  # The patience of what is called either a few times or very many.
_MOST_PLANS = 16
_WORTH_DEFERRING = 1 << 16  # Elements.


def forced_tier() -> str | None:
    tier = os.environ.get("REMX_TIER") or None
    if tier not in (None, "compile", "interpret"):
        raise MXNetValueError(f"REMX_TIER is {tier!r}; it may be 'compile' or 'interpret'")
    return tier


class Variant:
    """A function made ready for inputs of one set of specs."""

    __slots__ = (
        "cost",
        "executable",
        "family",
        "fusable",
        "in_place",
        "random",
        "results",
        "updated",
        "visible",
    )

    def __init__(
        self,
        executable: Any,
        traced: Traced,
        specs: Sequence[Spec],
        results: list[Spec],
        family: Family,
    ) -> None:
        self.executable, self.family, self.results = executable, family, results
        self.updated, self.random = traced.updated, traced.random
        self.visible = len(results) - len(traced.updated)
        # It has no results but updates, each of which may overwrite its array, as in an optimizer.
        self.in_place = (
            not self.visible
            and executable.overwritable is not None
            and all(n in harmless for n, harmless in zip(self.updated, executable.overwritable))
        )
        is_large = bool(specs) and max(spec.size for spec in (*specs, *results)) >= _WORTH_DEFERRING
        self.fusable = is_large and traced.is_fusable() and forced_tier() != "interpret"
        self.cost = 0  # Of one call, if calls count towards compiling.


class _Compiled:
    """A plan, and how to read the values of its symbols off the inputs."""

    def __init__(self, traced: Traced, plan: Any, scope: SizeScope, specs: list[Spec]) -> None:
        self.traced, self.plan, self.scope = traced, plan, scope
        self.sizes = [size for spec in specs for size in spec.shape]

    def bind(self, sizes: list[int]) -> Binding | None:
        symbols: dict[int, int] = {}  # Filled in the order in which the symbols were made.
        for own, size in zip(self.sizes, sizes):
            if (symbols.setdefault(id(own), size) if type(own) is Size else own) != size:
                return None
        return self.scope.bind(list(symbols.values()))


def _plan(program: Program, gpu: Any) -> Any:
    """Each back end takes a while to load."""
    if gpu is not None:
        from remx.cuda.plan import Plan

        return Plan(program, gpu)
    from remx.cpu import compile_program

    return compile_program(program)


class Family:
    """The variants of one function that differ in sizes alone."""

    def __init__(
        self,
        trace: Callable[[Sequence[Spec]], Traced],
        specs: Sequence[Spec],
        gpu: Any,
        patience: float,
    ) -> None:
        self._trace, self._gpu, self._patience = trace, gpu, patience
        self._first = [size for spec in specs for size in spec.shape]
        self._varied = [False] * len(self._first)
        self._compiled: list[_Compiled] = []
        self._spent, self._budget = 0, 0.0

    def variant(self, specs: Sequence[Spec]) -> Variant:
        sizes = [size for spec in specs for size in spec.shape]
        for compiled in self._compiled:
            if binding := compiled.bind(sizes):
                return self._bound(compiled, binding, specs)
        self._varied = [was or a != b for was, a, b in zip(self._varied, sizes, self._first)]
        traced = self._trace(specs)
        calls, work = traced.program.cost()
        # On a GPU, NumPy's place would be CuPy's, which compiles more kernels than a plan does.
        tier = forced_tier() or ("compile" if self._gpu else None)
        self._spent += calls * _TRACING_A_NODE * any(self._varied)
        self._budget = self._patience * (_COMPILING[0] + _COMPILING[1] * calls)
        is_substantial = work >= _SUBSTANTIAL[0] + _SUBSTANTIAL[1] * calls
        wanted = tier == "compile" or is_substantial or self._spent >= self._budget
        if wanted and tier != "interpret" and (variant := self.compile(specs, traced)):
            return variant
        results = [output.spec for output in traced.program.outputs]
        variant = Variant(Interpreter(traced.program), traced, specs, results, self)
        if not wanted and tier is None and calls * _NUMPY_CALL + work > _NATIVE_CALL:
            variant.cost = calls * _NUMPY_CALL + work
        return variant

    @property
    def has_plan(self) -> bool:
        return bool(self._compiled)

    def is_hot(self, variant: Variant) -> bool:
        """Count a call of an interpreted variant, and say whether it is time to compile."""
        self._spent += variant.cost
        return self._spent >= self._budget

    def compile(self, specs: Sequence[Spec], traced: Traced | None = None) -> Variant | None:
        """None if this processor or a dtype has no back end."""
        self._spent = 0
        scope = SizeScope()
        general = self._generalise(specs, scope)
        if traced is None or scope.symbols:
            traced = self._trace(general)
        plan = _plan(traced.program, self._gpu)
        if plan is None:
            return None
        compiled = _Compiled(traced, plan, scope, general)
        self._compiled = [compiled, *self._compiled[: _MOST_PLANS - 1]]
        binding = compiled.bind([size for spec in specs for size in spec.shape])
        assert binding is not None
        return self._bound(compiled, binding, specs)

    def _generalise(self, specs: Sequence[Spec], scope: SizeScope) -> list[Spec]:
        """Make symbols of the sizes that have varied; one for those that did so in step."""
        history = zip(self._first, self._varied)
        symbols: dict[tuple[int, int, int], Size] = {}
        general = []
        for spec in specs:
            shape, earlier = [], Counter[tuple[int, int]]()
            for size, (first, varied) in zip(spec.shape, history):
                if varied and size > 1:
                    earlier[first, size] += 1  # A square image need not stay square.
                    key = first, size, earlier[first, size]
                    if key not in symbols:
                        symbols[key] = scope.symbol(size)
                    size = symbols[key]
                shape.append(size)
            general.append(Spec(tuple(shape), spec.dtype))
        return general

    def _bound(self, compiled: _Compiled, binding: Binding, specs: Sequence[Spec]) -> Variant:
        outputs = compiled.traced.program.outputs
        results = [Spec(binding.shape(output.shape), output.dtype) for output in outputs]
        return Variant(compiled.plan.bind(binding), compiled.traced, specs, results, self)

"""Operators: typed functions over primitives, from which every front end is generated."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import remx.primitives as P
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.graph import Spec
from remx.graph.dtypes import FLOAT32, DType
from remx.operators.attributes import to_text
from remx.operators.schema import REQUIRED, Attributes, InputSlot, Schema
from remx.operators.solver import PartialShape, ShapeOf, Shapes, Solver, Undetermined
from remx.primitives import Tensor

Names = Sequence[str] | Callable[[Attributes], Sequence[str]]
OPERATORS: dict[str, Operator] = {}  # By every name and alias.


def find(name: str) -> Operator:
    if name not in OPERATORS:
        raise MXNetError(f"there is no operator named {name!r}")
    return OPERATORS[name]


def operator(*names: str, **options: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Register a function under MXNet's name for it, and its aliases. See `Operator`."""

    def register(body: Callable[..., Any]) -> Operator:
        made = Operator(names, body, **options)
        for name in names:
            assert name not in OPERATORS, f"{name} is registered twice"
            OPERATORS[name] = made
        return made

    return register


class Operator:
    """One operator. Calling it calls its body, so that operators can be built on each other.

    Args:
        outputs: The names of the results, or a function from the attributes to them.
        hidden: How many results MXNet counts in a symbol file, if more than it shows.
        constraints: See the decorator of that name.
        counted_by: The attribute that says how many arrays `*args` holds. Front ends fill it in.
        slots: For `*args`, a function from the attributes to the inputs' descriptions.
        doc: A docstring, for a body that is shared between operators.
    """

    def __init__(
        self,
        names: Sequence[str],
        body: Callable[..., Any],
        *,
        outputs: Names = ("output",),
        hidden: int = 0,
        constraints: Callable[..., None] | None = None,
        counted_by: str | None = None,
        slots: Callable[[Attributes], Sequence[InputSlot]] | None = None,
        doc: str | None = None,
    ) -> None:
        self.name, self.names, self.body = names[0], tuple(names), body
        self.hidden, self.counted_by, self.doc = hidden, counted_by, doc or body.__doc__
        self._outputs, self._constraints, self._slots = outputs, constraints, slots
        self._dtypes: Callable[..., None] | None = None
        self._measure: Callable[..., Attributes] | None = None

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        return self.body(*inputs, **attributes)

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name,)

    def constraints(self, rule: Callable[..., None]) -> Callable[..., None]:
        """Decorate `rule(solver, shapes, *, any attributes)`.

        The body infers forwards from inputs that are all known. Constraints also fill in unknown
        inputs, and check the known ones before the body runs.
        """
        self._constraints = rule
        return rule

    def dtypes(self, rule: Callable[..., None]) -> Callable[..., None]:
        """Decorate `rule(inputs, outputs, *, any attributes)`, which fills in two lists of dtypes.

        It replaces the usual rule: one dtype for all, but for inputs marked OwnDType, and for the
        outputs if there is a `dtype` attribute.
        """
        self._dtypes = rule
        return rule

    def measure(self, rule: Callable[..., Attributes]) -> Callable[..., Attributes]:
        """Decorate `rule(*NumPy arrays, *, any attributes)`, for shapes that depend on values.

        It gives further attributes for the body, whose names start with an underscore. A symbol
        is run in pieces around such an operator.
        """
        self._measure = rule
        return rule

    @property
    def is_dynamic(self) -> bool:
        return self._measure is not None

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.body)

    @contextmanager
    def blame(self, node: str | None = None) -> Iterator[None]:
        """Put the operator's name, and the node's, before the message of an error."""
        try:
            yield
        except MXNetError as error:
            where = self.name if node is None else f"{self.name} {node!r}"
            raise type(error)(f"{where}: {error}").with_traceback(error.__traceback__) from None

    def parse(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Typed values for all attributes, from Python values or text. `__names__` are skipped."""
        slots, parsed = self.schema.attributes, {}
        for name, value in given.items():
            if name in slots:
                try:
                    parsed[name] = slots[name].parse(value)
                except ValueError as wanted:
                    if value is not None or slots[name].default is REQUIRED:
                        problem = f"argument {name!r} is {value!r:.200}; it must be {wanted}"
                        raise MXNetValueError(problem) from None
            elif name.startswith("__") and name.endswith("__"):
                continue
            elif self.schema.open:
                parsed[name] = to_text(value)
            else:
                known = ", ".join(n for n in slots if not n.startswith("_")) or "none"
                raise MXNetTypeError(f"unknown argument {name!r}; the arguments are: {known}")
        for name, slot in slots.items():
            if parsed.setdefault(name, slot.default) is REQUIRED:
                raise MXNetTypeError(f"argument {name!r} is required")
        return parsed

    def input_slots(self, attributes: Attributes, count: int | None = None) -> list[InputSlot]:
        """The inputs under these attributes; optional ones as far as `count` has room."""
        if self._slots:
            return list(self._slots(attributes))
        schema = self.schema
        slots = [s for s in schema.inputs if s.when is None or s.when.holds(attributes)]
        while slots and slots[-1].optional and len(slots) > (count or 0):
            slots.pop()
        if schema.variadic:
            total = attributes[self.counted_by] if self.counted_by else (count or 0) - len(slots)
            if self.counted_by and total > (count or 1 << 16):
                raise MXNetValueError(f"{self.counted_by} is {total}, but there are {count} inputs")
            own = schema.variadic.own_dtype
            slots += [InputSlot(f"arg{number}", own_dtype=own) for number in range(total)]
        return slots

    def output_names(self, attributes: Attributes) -> Sequence[str]:
        return self._outputs(attributes) if callable(self._outputs) else self._outputs

    def apply(self, inputs: Sequence[Tensor], attributes: Attributes) -> tuple[Tensor, ...]:
        """Check the inputs and expand the operator into primitives."""
        slots = self.input_slots(attributes, len(inputs))
        if len(slots) != len(inputs):
            names = ", ".join(slot.name for slot in slots)
            raise MXNetTypeError(f"expected {len(slots)} inputs ({names}), got {len(inputs)}")
        if self._constraints:
            self._solve(slots, [x.shape for x in inputs], [], attributes)
        present, given = {slot.name for slot in slots}, iter(inputs)
        fixed = [next(given) if slot.name in present else None for slot in self.schema.inputs]
        outer = P.CHECK_PREFIX.set(f"{self.name}: ")
        try:
            results = self.body(*fixed, *given, **attributes)
        finally:
            P.CHECK_PREFIX.reset(outer)
        return (results,) if isinstance(results, Tensor) else tuple(results)

    def measured(self, values: Sequence[Any], attributes: Attributes) -> Attributes:
        assert self._measure is not None
        return _call_with(self._measure, values, attributes)

    def infer_shapes(
        self,
        inputs: Sequence[PartialShape],
        outputs: Sequence[PartialShape],
        attributes: Attributes,
    ) -> tuple[list[PartialShape], list[PartialShape]]:
        """All that follows from what is known of the shapes."""
        shapes = self._solve(self.input_slots(attributes, len(inputs)), inputs, outputs, attributes)
        if all(shape.is_known for shape in shapes.inputs) and not self.is_dynamic:
            with suppress(Undetermined), P.Trace():  # A creation operator may lack its shape.
                dtypes = self.infer_dtypes([None] * len(inputs), [None] * len(outputs), attributes)[
                    0
                ]
                tensors = [
                    P.placeholder(Spec(tuple(shape), FLOAT32 if dtype is None else dtype))
                    for shape, dtype in zip(shapes.inputs, dtypes)
                ]
                for shape, result in zip(shapes.outputs, self.apply(tensors, attributes)):
                    Solver().equal(shape, result.shape, "what the inputs give")
        return [s.partial for s in shapes.inputs], [s.partial for s in shapes.outputs]

    def infer_dtypes(
        self,
        inputs: Sequence[DType | None],
        outputs: Sequence[DType | None],
        attributes: Attributes,
    ) -> tuple[list[DType | None], list[DType | None]]:
        """All that follows from what is known of the dtypes."""
        ins, outs = list(inputs), list(outputs)
        if self._dtypes:
            _call_with(self._dtypes, (ins, outs), attributes)
            return ins, outs
        slots = self.input_slots(attributes, len(ins))
        linked = [(ins, i) for i, slot in enumerate(slots) if not slot.own_dtype]
        if attributes.get("dtype") is None:
            linked += [(outs, i) for i in range(len(outs))]
        else:
            outs = [attributes["dtype"]] * len(outs)
        known = list(dict.fromkeys(side[i] for side, i in linked if side[i] is not None))
        if len(known) > 1:
            raise MXNetTypeError(f"the dtypes {known[0]} and {known[1]} must be the same")
        for side, i in linked if known else ():
            side[i] = known[0]
        return ins, outs

    def _solve(
        self,
        slots: Sequence[InputSlot],
        inputs: Sequence[PartialShape],
        outputs: Sequence[PartialShape],
        attributes: Attributes,
    ) -> Shapes:
        names = self.output_names(attributes)
        shapes = Shapes(
            [ShapeOf(slot.name, shape) for slot, shape in zip(slots, inputs)],
            [ShapeOf(name, shape) for name, shape in zip(names, outputs or [None] * len(names))],
        )
        with suppress(Undetermined):
            self.constrain(Solver(), shapes, attributes)
        return shapes

    def constrain(self, solver: Solver, shapes: Shapes, attributes: Attributes) -> None:
        """Apply this operator's constraints, to its own shapes or to those of one like it."""
        if self._constraints:
            _call_with(self._constraints, (solver, shapes), attributes)


def _call_with(rule: Callable[..., Any], arguments: Sequence[Any], attributes: Attributes) -> Any:
    """Call a rule with those attributes that it names."""
    code = rule.__code__
    if code.co_flags & inspect.CO_VARKEYWORDS:
        return rule(*arguments, **attributes)
    names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    return rule(*arguments, **{name: attributes[name] for name in names})

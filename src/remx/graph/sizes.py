"""Symbolic sizes, which let one plan serve many input shapes.

A `Size` behaves like the integer it had while tracing, its hint. Arithmetic builds a polynomial;
a comparison answers from the hint and records a guard. Whatever was derived holds for all sizes
that pass the guards, so code written for plain integers needs no change.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

# An int or a Size. The two are interchangeable, which a union could not tell the type checker.
type Dim = Any
type Shape = tuple[Dim, ...]
type Monomial = tuple[int, ...]  # The sorted numbers of the atoms that are multiplied.
type Terms = dict[Monomial, int]


def hint(size: Dim) -> int:
    """The size while tracing, with no guard: for choices that affect speed alone."""
    return size.hint if type(size) is Size else size


def same(a: Dim, b: Dim) -> bool:
    """Whether two sizes are equal for every input, which needs no guard."""
    return a is b if type(a) is Size or type(b) is Size else a == b


def product(sizes: Iterable[Dim]) -> Dim:
    return math.prod(sizes)


class SizeScope:
    """The symbols of one trace, and the guards that it met."""

    def __init__(self) -> None:
        self.symbols = 0
        self.atoms: list[int | tuple[Dim, Dim]] = []  # A symbol's number, or a floor division.
        self.guards: dict[tuple[Callable[[int, int], bool], int], tuple[Size, bool]] = {}
        self._atom_hints: list[int] = []
        self._sizes: dict[tuple[tuple[Monomial, int], ...], Size] = {}
        self._quotients: dict[tuple[Any, ...], Size] = {}

    def symbol(self, value: int) -> Size:
        """A new size, which now is `value` and may be anything from 1 up."""
        self.symbols += 1
        return self._atom(self.symbols - 1, value)

    def bind(self, values: Sequence[int]) -> Binding | None:
        """Give each symbol a value, or return None if a guard refuses them."""
        if not all(values):
            return None
        binding = Binding(self, values)
        for (compare, _), (size, expected) in self.guards.items():
            if compare(binding(size), 0) is not expected:
                return None
        return binding

    def polynomial(self, terms: Terms) -> Dim:
        key = tuple(sorted(term for term in terms.items() if term[1]))
        if not key or not key[-1][0]:
            return key[0][1] if key else 0
        if key not in self._sizes:
            value = sum(c * math.prod(self._atom_hints[a] for a in atoms) for atoms, c in key)
            self._sizes[key] = Size(self, dict(key), value)
        return self._sizes[key]

    def quotient(self, dividend: Dim, divisor: Dim) -> Size:
        key = tuple(tuple(_terms(size).items()) for size in (dividend, divisor))
        if key not in self._quotients:
            self._quotients[key] = self._atom((dividend, divisor), hint(dividend) // hint(divisor))
        return self._quotients[key]

    def _atom(self, definition: int | tuple[Dim, Dim], value: int) -> Size:
        self.atoms.append(definition)
        self._atom_hints.append(value)
        return self.polynomial({(len(self.atoms) - 1,): 1})


class Binding:
    """Turns the sizes of a scope into integers, for one value of each symbol."""

    def __init__(self, scope: SizeScope, values: Sequence[int]) -> None:
        self._definitions = scope.atoms
        self._symbols, self.is_symbolic = values, bool(values)
        self._atoms: dict[int, int] = {}
        self._sizes: dict[int, int] = {}

    def __call__(self, size: Dim) -> int:
        if type(size) is not Size:
            return size
        total = self._sizes.get(id(size))
        if total is None:
            total = 0
            for atoms, term in size.terms.items():
                for atom in atoms:
                    term *= self._atoms.get(atom) or self._evaluate(atom)
                total += term
            self._sizes[id(size)] = total
        return total

    def shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(map(self, shape))

    def _evaluate(self, atom: int) -> int:
        definition = self._definitions[atom]
        if isinstance(definition, int):
            value = self._symbols[definition]
        else:
            value = self(definition[0]) // self(definition[1])
        self._atoms[atom] = value
        return value


def _terms(size: Dim) -> Terms:
    return size.terms if type(size) is Size else {(): int(size)}


def _is_size(value: object) -> bool:
    return type(value) is int or type(value) is Size or isinstance(value, Integral)


class Size:
    """A polynomial in symbols. Equal polynomials are one object."""

    __slots__ = ("hint", "scope", "terms")
    __array_ufunc__ = None

    def __init__(self, scope: SizeScope, terms: Terms, value: int) -> None:
        self.scope, self.terms, self.hint = scope, terms, value

    def __add__(self, other: Any) -> Any:
        if not _is_size(other):
            return self._specialised(operator.add, other)
        terms = dict(self.terms)
        for atoms, factor in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return self.scope.polynomial(terms)

    def __mul__(self, other: Any) -> Any:
        if not _is_size(other):
            return self._specialised(operator.mul, other)
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                atoms = tuple(sorted(left + right))
                terms[atoms] = terms.get(atoms, 0) + a * b
        return self.scope.polynomial(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __abs__(self) -> Dim:
        return self if self >= 0 else -self

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        if not _is_size(other):
            return self._specialised(operator.floordiv, other)
        if other == 0:
            raise ZeroDivisionError("a size is divided by zero")
        if type(other) is Size:
            exact = self._exact_quotient(other)
            return self.scope.quotient(self, other) if exact is None else exact
        divisor = int(other)
        whole = {atoms: c // divisor for atoms, c in self.terms.items() if c % divisor == 0}
        rest = self.scope.polynomial({a: c for a, c in self.terms.items() if a not in whole})
        part = self.scope.quotient(rest, divisor) if type(rest) is Size else rest // divisor
        return self.scope.polynomial(whole) + part

    def __rfloordiv__(self, other: Any) -> Any:
        if not _is_size(other) or self == 0:
            return other // int(self)
        return self.scope.quotient(int(other), self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __truediv__(self, other: Any) -> Any:
        return self._specialised(operator.truediv, other)

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __pow__(self, other: Any) -> Any:
        return self._specialised(operator.pow, other)

    def __eq__(self, other: object) -> bool:
        return self._compare(operator.eq, other)

    def __ge__(self, other: Any) -> bool:
        return self._compare(operator.ge, other)

    def __le__(self, other: Any) -> bool:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> bool:
        return self._compare(operator.gt, other)

    def __lt__(self, other: Any) -> bool:
        return self._compare(operator.lt, other)

    def __bool__(self) -> bool:
        return self != 0

    def __hash__(self) -> int:
        return id(self)

    def __index__(self) -> int:
        """The hint, which the guards from now on demand."""
        self._compare(operator.eq, self.hint)
        return self.hint

    def __repr__(self) -> str:
        return repr(self.hint)

    def _compare(self, compare: Callable[[int, int], bool], other: Any) -> bool:
        if not _is_size(other):
            return self._specialised(compare, other)
        difference = self - other
        answer = bool(compare(hint(difference), 0))
        if type(difference) is Size:
            self.scope.guards[compare, id(difference)] = difference, answer
        return answer

    def _specialised(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        if isinstance(other, float | Size | Integral):
            return function(int(self), other)
        return NotImplemented

    def _exact_quotient(self, divisor: Size) -> Dim | None:
        """Long division of polynomials; None if it leaves a remainder."""

        def leading(size: Dim) -> tuple[Monomial, int]:
            return max(_terms(size).items(), key=lambda term: (len(term[0]), term[0]))

        divisor_atoms, divisor_factor = leading(divisor)
        quotient: Dim = 0
        rest: Dim = self
        while not same(rest, 0):
            atoms, factor = leading(rest)
            remaining = list(atoms)
            for atom in divisor_atoms:
                if atom not in remaining or factor % divisor_factor:
                    return None
                remaining.remove(atom)
            term = self.scope.polynomial({tuple(remaining): factor // divisor_factor})
            quotient, rest = quotient + term, rest - term * divisor
        return quotient

"""Operator attributes: from what users pass, or symbol files hold, to typed values and back."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class AtLeast:
    """A lower bound on a number, or on each number of a tuple."""

    bound: float


@dataclass(frozen=True)
class AtMost:
    bound: float


class AtRunTime:
    """Marks a number that changes from call to call without changing the graph."""


# In an eager call the body gets a weak 0-d tensor for it, in a symbol a plain number.
Scalar = Annotated[Any, AtRunTime]
Scalars = Annotated[tuple[float, ...], AtRunTime]
Ints = tuple[int, ...]
Count = Annotated[int, AtLeast(1)]

_DTYPE_CODES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")
_DTYPES = {np.dtype(name) for name in (*_DTYPE_CODES, "int16", "uint16", "uint32", "uint64")}
_BFLOAT16_CODE = "12"
_LONGEST_TEXT = 1 << 20


def parse_dtype(value: Any) -> np.dtype[Any]:
    """One of the supported dtypes, from its name, its NumPy form or its number in MXNet's files."""
    if type(value) in (int, str) and str(value) == _BFLOAT16_CODE:
        value = "bfloat16"
    if type(value) is int or (isinstance(value, str) and value.isdigit()):
        if not 0 <= int(value) < len(_DTYPE_CODES):
            raise ValueError("a dtype")
        return np.dtype(_DTYPE_CODES[int(value)])
    if "bfloat16" in str(value) if not isinstance(value, type | np.dtype) else _is_bfloat16(value):
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    try:
        dtype = np.dtype(value)
    except TypeError, ValueError, SyntaxError:  # NumPy parses "(2,)f4" as Python.
        raise ValueError("a dtype") from None
    if dtype not in _DTYPES:
        raise ValueError("a float, integer or bool dtype")
    return dtype


def _is_bfloat16(value: Any) -> bool:
    dtype = np.dtype(value)
    return dtype.kind == "V" and "bfloat16" in str(dtype)


def _number(value: Any) -> int | float:
    """An int stays one, so that it keeps every digit."""
    if isinstance(value, str):
        text = value.strip().removesuffix("L")
        if text in ("True", "False"):
            return int(text == "True")
        try:
            return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
        except ValueError:
            raise ValueError("a number") from None
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    raise ValueError("a number")


def _integer(value: Any) -> int:
    try:
        number = _number(value)
        if number == int(number) and abs(number) < 2**63:
            return int(number)
    except ValueError, OverflowError:
        pass
    raise ValueError("an integer")


def _boolean(value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError("True or False")
    return text in ("true", "1")


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, str):
        if len(value) > _LONGEST_TEXT:
            raise ValueError("a shorter tuple")
        text = value.strip()
        if len(re.findall(r"[(\[]", text)) > 1:
            try:
                nested = ast.literal_eval(re.sub(r"(?<=\d)L", "", text))
            except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
                nested = None
            if not isinstance(nested, tuple | list):
                raise ValueError("a tuple")
            return nested
        if text[:1] + text[-1:] in ("()", "[]"):
            text = text[1:-1]
        return text.strip().removesuffix(",").split(",") if text.strip() else ()
    return value if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0 else (value,)


def _is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip() == "None")


def _first_of(parsers: list[Parser], optional: bool) -> Parser:
    def parse(value: Any) -> Any:
        if optional and _is_none(value):
            return None
        wanted = []
        for parser in parsers:
            try:
                return parser(value)
            except ValueError as error:
                wanted.append(str(error))
        raise ValueError(" or ".join(wanted))

    return parse


def _tuple_of(item: Parser) -> Parser:
    def parse(value: Any) -> tuple[Any, ...]:
        items = _items(value)
        try:
            return tuple(item(each) for each in items)
        except ValueError as error:
            raise ValueError(f"a tuple in which each item is {error}") from None

    return parse


def _one_of(choices: tuple[Any, ...]) -> Parser:
    def parse(value: Any) -> Any:
        for choice in choices:
            if str(choice) == str(value):
                return choice
        raise ValueError("one of " + ", ".join(map(repr, choices)))

    return parse


def _bounded(inner: Parser, marks: list[Any]) -> Parser:
    def parse(value: Any) -> Any:
        parsed = inner(value)
        for number in parsed if isinstance(parsed, tuple) else () if parsed is None else (parsed,):
            for mark in marks:
                if isinstance(mark, AtLeast) and not number >= mark.bound:
                    raise ValueError(f"at least {mark.bound}")
                if isinstance(mark, AtMost) and not number <= mark.bound:
                    raise ValueError(f"at most {mark.bound}")
        return parsed

    return parse


_SIMPLE: dict[Any, Parser] = {
    int: _integer,
    float: lambda value: float(_number(value)),
    bool: _boolean,
    str: str,
    np.dtype: parse_dtype,
    object: lambda value: value,
}


def parser_for(annotation: Any) -> Parser:
    """A parser raises ValueError with a phrase for what it expected."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner, *marks = arguments
        return _bounded(_number if inner is Any else parser_for(inner), marks)
    if origin in (Union, UnionType):
        return _first_of(
            [parser_for(a) for a in arguments if a is not NoneType], NoneType in arguments
        )
    if origin is tuple:
        return _tuple_of(parser_for(arguments[0]))
    if origin is Literal:
        return _one_of(arguments)
    return _SIMPLE[origin or annotation]


_TYPE_NAMES: dict[Any, str] = {bool: "boolean", str: "string", Any: "number", NoneType: "None"}


def type_name(annotation: Any) -> str:
    """An attribute's type in the words of MXNet's operator reference."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_name(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(map(type_name, arguments))
    if origin is tuple:
        item = type_name(arguments[0])
        return "Shape(tuple)" if item == "int" else f"tuple of <{item}>"
    if origin is Literal:
        return "{" + ", ".join(sorted(map(repr, arguments))) + "}"
    return _TYPE_NAMES.get(annotation) or (origin or annotation).__name__


def is_run_time(annotation: Any) -> bool:
    return AtRunTime in getattr(annotation, "__metadata__", ())


def to_text(value: Any) -> str:
    """An attribute as symbol files spell it."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and value is not str):
        return parse_dtype(value).name
    if isinstance(value, np.ndarray):
        return to_text(value.tolist())
    if isinstance(value, list):
        return f"[{', '.join(map(to_text, value))}]"
    if isinstance(value, tuple | range):
        return f"({', '.join(map(to_text, value))}{',' if len(value) == 1 else ''})"
    return str(value)

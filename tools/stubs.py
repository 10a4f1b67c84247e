"""Write the type stubs of the functions that are generated from operators.

    python tools/stubs.py

A stub beside a module would hide the module's own code from type checkers. So the stubs live in
`src/mxnet/_stubs`, hold only generated functions, and are imported under `TYPE_CHECKING`.
"""

import importlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from mxnet._namespaces import NAMESPACES
from mxnet.numpy._elementwise import UFUNCS
from remx.operators import OPERATORS, Operator
from remx.operators.schema import Schema

FOLDER = Path(__file__).resolve().parents[1] / "src" / "mxnet" / "_stubs"
HEADER = "# Written by tools/stubs.py from the operators. Do not edit.\n# fmt: off\n# ruff: noqa\n"


class FrontEnd(NamedTuple):
    """`extras` are the keywords that it adds to every operator."""

    package: str
    namespaces: tuple[str, ...]
    array: str
    extras: dict[str, str]
    lists_results: bool


FRONT_ENDS = [
    FrontEnd("mxnet.ndarray", NAMESPACES, "NDArray", {"out": "Any", "name": "str | None"}, True),
    FrontEnd("mxnet.symbol", NAMESPACES, "Symbol", {"name": "str | None"}, False),
]
# One function of `npx` serves arrays and symbols.
NPX = FrontEnd("typing", (), "Any", {"out": "Any", "name": "str | None"}, False)


def type_text(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return "float" if arguments[0] is Any else type_text(arguments[0])
    if origin in (Union, UnionType):
        parts = dict.fromkeys(map(type_text, arguments))
        return "Any" if "Any" in parts else " | ".join(parts)
    if origin is tuple:
        return {"int": "_Ints", "float": "_Floats"}.get(type_text(arguments[0]), "Any")
    if origin is Literal:
        return " | ".join(dict.fromkeys(type_text(type(choice)) for choice in arguments))
    simple = {NoneType: "None", int: "int", float: "float", bool: "bool", str: "str"}
    return simple.get(annotation, "Any")


def parameters(schema: Schema, front_end: FrontEnd) -> Iterator[str]:
    """Everything is optional: a symbol makes up missing inputs, and keywords may come in a dict."""
    yield from (f"{slot.name}: _In = ..." for slot in schema.inputs)
    if schema.variadic:
        yield f"*{schema.variadic.name}: _In"
    for name, slot in schema.attributes.items():
        if not name.startswith("_"):
            yield f"{name}: {type_text(slot.annotation)} = ..."
    extras = {
        name: text for name, text in front_end.extras.items() if name not in schema.attributes
    }
    if extras and not schema.variadic:
        yield "*"
    yield from (f"{name}: {text} = ..." for name, text in extras.items())
    yield "**kwargs: Any"


def result(operator: Operator, front_end: FrontEnd) -> str:
    outputs = operator._outputs
    if front_end.lists_results and (callable(outputs) or len(outputs) != 1):
        return "Any" if callable(outputs) or not outputs else f"list[{front_end.array}]"
    return front_end.array


def generated(module: ModuleType) -> dict[str, Operator]:
    """The operator behind each generated function. Hand-written functions have none."""
    found = {
        name: getattr(getattr(value, "__wrapped__", None), "operator", None)
        for name, value in sorted(vars(module).items())
        if callable(value) and getattr(value, "__name__", None) == name
    }
    return {name: operator for name, operator in found.items() if isinstance(operator, Operator)}


def exports(names: list[str]) -> str:
    return "__all__ = [\n" + "".join(
        "    " + " ".join(f'"{name}",' for name in names[start : start + 6]) + "\n"
        for start in range(0, len(names), 6)
    ) + "]\n"  # fmt: skip


def operators_after(prefix: str) -> dict[str, Operator]:
    """The operators whose names start with `prefix`, by the rest, if that is a public name."""
    rests = sorted(name.removeprefix(prefix) for name in OPERATORS if name.startswith(prefix))
    return {rest: OPERATORS[prefix + rest] for rest in rests if not rest.startswith("_")}


def ufunc_stub() -> str:
    lines = ["from typing import Any\n"]
    for name, function in sorted(UFUNCS.items()):
        *inputs, _out, _options = inspect.signature(function).parameters
        operands = "".join(f"{x}: Any, " for x in inputs)
        lines.append(f"def {name}({operands}out: Any = ..., **options: Any) -> Any: ...")
    return "\n".join([*lines, "", exports(sorted(UFUNCS))])


def namespace_stub(functions: dict[str, Operator], front_end: FrontEnd) -> str:
    lines = [
        "from collections.abc import Sequence",
        "from typing import Any, TypeAlias\n",
        f"from {front_end.package} import {front_end.array}\n",
        f"_In: TypeAlias = {front_end.array} | None",
        "_Ints: TypeAlias = int | Sequence[int]",
        "_Floats: TypeAlias = float | Sequence[float]\n",
    ]
    for name, operator in functions.items():
        signature = ", ".join(parameters(operator.schema, front_end))
        lines.append(f"def {name}({signature}) -> {result(operator, front_end)}: ...")
    return "\n".join([*lines, "", exports(list(functions))])


def stubs() -> dict[Path, str]:
    """The text of every stub. The stub of `mxnet.a.b` is `mxnet._stubs.a.b`."""
    texts = {FOLDER / "__init__.pyi": ""}
    for front_end in FRONT_ENDS:
        folder = FOLDER.joinpath(*front_end.package.split(".")[1:])
        package = importlib.import_module(front_end.package)
        texts[folder / "__init__.pyi"] = "from .op import *\n\n" + exports(list(generated(package)))
        for name in front_end.namespaces:
            module = importlib.import_module(f"{front_end.package}.{name}")
            texts[folder / f"{name}.pyi"] = namespace_stub(generated(module), front_end)
    texts[FOLDER / "numpy" / "_elementwise.pyi"] = ufunc_stub()
    for name, prefix in (("__init__", "_npx_"), ("image", "_npx__image_")):
        path = FOLDER / "numpy_extension" / f"{name}.pyi"
        texts[path] = namespace_stub(operators_after(prefix), NPX)
    return {path: HEADER + text for path, text in texts.items()}


def main() -> None:
    texts = stubs()
    for path in set(FOLDER.rglob("*.pyi")) - texts.keys():
        path.unlink()
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
    print(f"Wrote {len(texts)} stubs to {FOLDER}", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Write the API reference, docs/reference, from the package's signatures and docstrings."""

import importlib
import inspect
import re
from annotationlib import Format
from pathlib import Path

from remx.operators import OPERATORS
from remx.operators.attributes import to_text, type_name
from remx.operators.schema import REQUIRED

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "reference"
PAGES = {
    "arrays": "ndarray ndarray.random ndarray.sparse ndarray.contrib autograd context random",
    "numpy": "numpy numpy.linalg numpy.random numpy_extension",
    "symbols": "symbol symbol.contrib executor module model rnn operator callback monitor",
    "gluon": "gluon gluon.nn gluon.rnn gluon.loss gluon.utils gluon.model_zoo.vision "
    "gluon.contrib.nn gluon.contrib.cnn gluon.contrib.rnn gluon.contrib.estimator",
    "training": "optimizer lr_scheduler initializer metric kvstore",
    "data": "io recordio image gluon.data gluon.data.vision gluon.data.vision.transforms "
    "contrib.io contrib.text.vocab contrib.text.embedding",
    "utilities": "util log error runtime contrib.tensorboard contrib.amp test_utils "
    "contrib.quantization profiler visualization onnx",
}


def _entry(name, value, indent=""):
    """A list item with the call, less its annotations, and the docstring as one paragraph."""
    try:
        signature = inspect.signature(value, annotation_format=Format.STRING)
        parameters = [
            parameter.replace(annotation=parameter.empty)
            for parameter in signature.parameters.values()
            if parameter.name != "self"
        ]
        name += re.sub(r"<[^>]*( at 0x| from )[^>]*>", "...", str(inspect.Signature(parameters)))
    except TypeError, ValueError:  # A property, or a class with a built-in constructor.
        pass
    return f"{indent}- `{name}` {' '.join((value.__doc__ or '').split())}".rstrip()


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith(("mxnet", "remx"))


def _is_operator(value):
    return hasattr(getattr(value, "__wrapped__", None), "operator")


def _members(cls, listed):
    """The documented methods and properties, but for those of a base that has its own entry."""
    inherited = {base for parent in cls.__mro__[1:] if parent in listed for base in parent.__mro__}
    members = {}
    for owner in reversed(cls.__mro__):
        if _is_ours(owner) and owner not in inherited:
            members |= {name: getattr(cls, name, None) for name in vars(owner) if name[0] != "_"}
    for name, member in sorted(members.items()):
        is_code = inspect.isroutine(member) or isinstance(member, property)
        if is_code and member.__doc__ and not _is_operator(member):
            yield _entry(name, member, "  ")


def _contents(names):
    """For each module, its public classes and functions by name."""
    modules = [importlib.import_module(f"mxnet.{name}") for name in names.split()]
    return {
        module: {
            name: value
            for name in sorted(getattr(module, "__all__", vars(module)))
            if name[0] != "_" and callable(value := getattr(module, name))
            if _is_ours(value) and not _is_operator(value)
            if hasattr(module, "__all__") or hasattr(module, "__path__")
            or value.__module__ == module.__name__
        }
        for module in modules
    }  # fmt: skip


def module_page(names):
    everything = _contents(" ".join(PAGES.values())).values()
    classes = {x for values in everything for x in values.values() if inspect.isclass(x)}
    for module, values in _contents(names).items():
        yield from ("", f"## `{module.__name__}`", "", inspect.getdoc(module) or "", "")
        for name, value in values.items():
            yield _entry(name, value)
            yield from _members(value, classes) if inspect.isclass(value) else ()


def operator_page():
    yield ""
    yield "Each is a function of `mx.nd` and of `mx.sym`: `_contrib_x` is `contrib.x`, and likewise"
    yield "for `linalg` and `image`. Other names that start with `_` are in `_internal`."
    yield ""
    for name, operator in sorted(OPERATORS.items(), key=lambda item: item[0].lower()):
        if name != operator.name or name.startswith("_np"):
            continue
        schema = operator.schema
        parts = [slot.name for slot in schema.inputs]
        parts += [f"*{schema.variadic.name}"] if schema.variadic else []
        for key, slot in schema.attributes.items():
            default = "" if slot.default is REQUIRED else f" = {to_text(slot.default)}"
            parts += [] if key[0] == "_" else [f"{key}: {type_name(slot.annotation)}{default}"]
        aliases = ", ".join(f"`{alias}`" for alias in operator.names[1:] if alias[0] != "_")
        text = " ".join(operator.doc.split()) + (f" Also called {aliases}." if aliases else "")
        yield f"- `{name}({', '.join(parts)})` {text}"


def pages():
    """The text of each file."""
    bodies = {name: list(module_page(modules)) for name, modules in PAGES.items()}
    bodies["operators"] = list(operator_page())
    bodies["README"] = ["", *(f"- [{name.capitalize()}]({name}.md)" for name in bodies)]
    texts = {}
    for name, body in bodies.items():
        title = "# API reference" + ("" if name == "README" else f": {name}")
        lines = [title, "", "Generated by `python tools/reference.py`.", *body, ""]
        texts[FOLDER / f"{name}.md"] = "\n".join(lines)
    return texts


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")

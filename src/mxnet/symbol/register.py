"""The function that `mx.sym` offers for each operator."""

from collections.abc import Callable
from typing import Any

from mxnet._namespaces import public_names, split_arguments
from mxnet.symbol._compose import apply_operator
from mxnet.symbol.symbol import Symbol
from remx.errors import MXNetTypeError
from remx.operators import Operator


def _is_symbol(value: Any) -> bool:
    return isinstance(value, Symbol)


def make_function(operator: Operator, alias: str) -> Callable[..., Symbol]:
    """`alias` is the name under which the operator is called, from which the result's comes."""
    hint = next((name for _, name in public_names(alias)), alias).lower()

    def function(*args: Any, name: str | None = None, attr: Any = None, **kwargs: Any) -> Symbol:
        out = kwargs.pop("out", None)  # Naming an input only hints that its memory can be reused.
        if out is not None and not any(out is x for x in (*args, *kwargs.values())):
            raise MXNetTypeError(f"{operator.name}: a symbol cannot be written to `out`")
        inputs, named, attributes = split_arguments(operator, args, kwargs, _is_symbol)
        with operator.blame():
            entries = [x._only_entry() for x in inputs]
            named = {key: x._only_entry() for key, x in named.items()}
        node = apply_operator(operator, hint, entries, named, attributes, name, attr)
        return Symbol(node.outputs())

    return function

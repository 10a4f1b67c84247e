"""Blocks made of other blocks, or of a function."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon.block import Block, HybridBlock


class _Stack(Block):
    """Children in a row, which can be counted, indexed and sliced."""

    def add(self, *blocks: Block) -> None:
        """Put blocks at the end."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            return list(self)[key]
        part = type(self)(prefix=self.prefix)
        part.add(*list(self)[key])
        return part


class Sequential(_Stack):
    """Runs its blocks one after another."""

    def forward(self, x: Any) -> Any:
        for layer in self._children.values():
            x = layer(x)
        return x

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        if active and len(self) and all(isinstance(layer, HybridBlock) for layer in self):
            warnings.warn(
                f"All children of this Sequential layer '{self.prefix}' are HybridBlocks. "
                "A HybridSequential would compile them together, and run faster",
                stacklevel=2,
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Stack, HybridBlock):
    """Runs its hybrid blocks one after another."""

    _forwards_only = True

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        for layer in self._children.values():
            x = layer(x)
        return x


def _function_name(function: Any, *modules: Any) -> str:
    if not isinstance(function, str):
        if not callable(function):
            raise ValueError(f"Expected a function or the name of an operator, got {function!r}")
        return getattr(function, "__name__", repr(function))
    for module in modules:
        if not hasattr(module, function):
            raise AssertionError(f"There is no function '{function}' in {module.__name__}")
    return function


class Lambda(Block):
    """A function of arrays, or the name of one in `mx.nd`, as a block."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func, self._func_name = function, _function_name(function, ndarray)

    def forward(self, *args: Any) -> Any:
        return (getattr(ndarray, self._func) if isinstance(self._func, str) else self._func)(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


class HybridLambda(HybridBlock):
    """A `function(F, x, ...)`, or the name of an operator, as a hybrid block."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func, self._func_name = function, _function_name(function, ndarray, symbol)

    _forwards_only = True

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._func, str):
            return getattr(F, self._func)(x, *args)
        return self._func(F, x, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"

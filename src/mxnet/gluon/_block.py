"""`Block`: a tree of layers and their parameters."""

import os
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Self

from mxnet import ndarray
from mxnet.gluon._hooks import HookHandle
from mxnet.gluon._parameter import DEFAULT_INITIALIZER, Contexts, Parameter
from mxnet.gluon._parameter_dict import ParameterDict, Path, full_names, load_arrays, read_arrays
from mxnet.gluon._scope import BlockScope, name_block
from mxnet.gluon._summary import summarize


def _indent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


class Block:
    """The base of all layers and models. A subclass defines `forward`.

    Blocks and parameters that are assigned to attributes are registered. Create them inside
    `with self.name_scope():` to have their names start with this block's `prefix`. Parameters
    found in `params` are shared, and not created.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = name_block(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._scope = BlockScope(self)
        self._children: OrderedDict[str, Any] = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: OrderedDict[Any, Callable[..., Any]] = OrderedDict()
        self._forward_pre_hooks: OrderedDict[Any, Callable[..., Any]] = OrderedDict()

    def __repr__(self) -> str:
        lines = [f"  ({key}): {_indent(repr(child), 2)}" for key, child in self._children.items()]
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(lines))

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        for kind in Block, Parameter:
            if isinstance(old, kind) and not isinstance(value, kind):
                raise TypeError(
                    f"Attribute '{name}' holds a {kind.__name__}, and cannot be replaced by "
                    f"{type(value).__name__}"
                )
        if isinstance(value, (Block, Parameter)) and "_children" not in self.__dict__:
            raise AttributeError(f"Call super().__init__() before assigning to '{name}'")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            if self._reg_params.get(name, value) is not value:
                raise AssertionError(
                    f"Parameter attribute '{name}' cannot be replaced. To share a parameter, "
                    "pass `params` when creating the block"
                )
            self._reg_params[name] = value
        object.__setattr__(self, name, value)

    def _alias(self) -> str:
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        """What the names of this block's parameters and operators start with."""
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters, without those of its children."""
        return self._params

    def name_scope(self) -> BlockScope:
        """A context inside which new blocks are named after this one."""
        return self._scope

    def _walk(self) -> Iterator[Block]:
        """This block and all below it, parents first. A shared block comes once for each use."""
        pending = [self]
        while pending:
            block = pending.pop()
            yield block
            pending += reversed(block._children.values())

    def _warn_of_unregistered_blocks(self) -> None:
        children = set(map(id, self._children.values()))
        for name, value in self.__dict__.items():
            if name == "_children" or name.startswith("__") or isinstance(value, Block):
                continue
            if any(id(block) not in children for block in _blocks_in(value)):
                warnings.warn(
                    f"'{type(self).__name__}.{name}' holds blocks that are not registered, so "
                    "their parameters are not found. Use nn.Sequential or nn.HybridSequential, "
                    "or call register_child",
                    stacklevel=3,
                )

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """The parameters of this block and all below it whose names match the regex `select`."""
        self._warn_of_unregistered_blocks()
        found = ParameterDict(self._params.prefix)
        found.update({k: p for k, p in self.params.items() if not select or re.match(select, k)})
        for child in self._children.values():
            found.update(child.collect_params(select=select))
        return found

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attributes, such as 'features.0.weight'."""
        path = f"{prefix}." if prefix else ""
        found = {path + name: param for name, param in self._reg_params.items()}
        for name, child in self._children.items():
            found.update(child._collect_params_with_prefix(path + name))
        return found

    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Write the parameters, but not the structure, for `load_parameters`.

        With `deduplicate`, a shared parameter is written once.
        """
        params = self._collect_params_with_prefix()
        if deduplicate:
            last_paths = {param: path for path, param in params.items()}
            params = {path: param for param, path in last_paths.items()}
        ndarray.save(os.fspath(filename), {path: p._reduce() for path, p in params.items()})

    def load_parameters(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
        *,
        device: Contexts = None,
    ) -> None:
        """Read parameters written by `save_parameters`, `save_params` or `export`.

        The options are those of `ParameterDict.load`. After an error no parameter has changed.
        """
        arrays, params = read_arrays(filename), self._collect_params_with_prefix()
        ctx = ctx or device
        has_paths = any("." in name and not name.startswith(("arg:", "aux:")) for name in arrays)
        if not has_paths and not arrays.keys() <= params.keys():
            params = dict(self.collect_params().items())
            exported = full_names(arrays, "")
            arrays = exported if exported.keys() & params else full_names(arrays, self.prefix)
        load_arrays(
            params, arrays, filename, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source,
            owned=True,
        )  # fmt: skip

    def save_params(self, filename: Path) -> None:
        """Write the parameters by their names. Deprecated: use `save_parameters`."""
        warnings.warn("save_params is deprecated: use save_parameters or export", stacklevel=2)
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_params(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """Deprecated: use `load_parameters`."""
        warnings.warn("load_params is deprecated: use load_parameters", stacklevel=2)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: Path) -> None:
        """Write the traced graphs to `prefix-model.json`, the values to `prefix-model.params`."""
        from mxnet.gluon._snapshot import save

        save(self, prefix)

    def load(self, prefix: Path) -> None:
        """Read what `save` wrote into a network that was built in the same way."""
        from mxnet.gluon._snapshot import load

        load(self, prefix)

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Make `block` a child, as assigning it to an attribute does."""
        self._children[str(len(self._children)) if name is None else name] = block

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs)` before each forward pass."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each forward pass."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """In hybridized blocks, call `callback(name, operator, array)` on each operator's output.

        The names are bytes. With `monitor_all`, the inputs are reported too.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on every block below this one, children first, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def initialize(
        self,
        init: Any = DEFAULT_INITIALIZER,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
        *,
        device: Contexts = None,
    ) -> None:
        """Initialize all parameters, by `init` where they have no initializer of their own."""
        self.collect_params().initialize(init, ctx or device, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Have the hybrid blocks below this one run as compiled graphs, or stop doing so."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert all parameters to another type."""
        for child in self._children.values():
            child.cast(dtype)
        for param in self.params.values():
            param.cast(dtype)

    def __call__(self, *args: Any) -> Any:
        """Run `forward` between the hooks."""
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                hook(self, args)
        output = self.forward(*args)
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, output)
        return output

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output from the inputs, which are passed by position."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def summary(self, *inputs: Any) -> None:
        """Run on `inputs` and print each layer's output shape and number of parameters."""
        print(summarize(self, inputs))


def _blocks_in(value: Any) -> Iterator[Block]:
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Block):
            yield item
        elif isinstance(item, (list, tuple, dict)) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item

"""Parameters by name: creating, sharing, saving and loading them."""

import os
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from mxnet import initializer, ndarray
from mxnet.context import Context
from mxnet.gluon._parameter import DEFAULT_INITIALIZER, Constant, Contexts, Parameter
from mxnet.ndarray import NDArray

type Path = str | os.PathLike[str]


class ParameterDict:
    """Parameters whose names start with `prefix`. `get` looks in `shared` before it creates one."""

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: OrderedDict[str, Parameter] = OrderedDict()

    def __repr__(self) -> str:
        lines = "\n".join(f"  {param}" for param in self.values())
        return f"{self._prefix} (\n{lines}\n)".lstrip()

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    @property
    def prefix(self) -> str:
        """What `get` puts before each name."""
        return self._prefix

    def _get_impl(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """Find the parameter `prefix + name`, which must agree with `kwargs`, or create it."""
        name = self._prefix + name
        param = self._get_impl(name)
        if param is None:
            param = self._params[name] = Parameter(name, **kwargs)
            param._is_listed = True
            return param
        for key, wanted in kwargs.items():
            attribute = key if hasattr(param, key) else f"_{key}"
            stored = getattr(param, attribute)
            if wanted is None or key in ("allow_deferred_init", "differentiable"):
                continue
            if stored is None or key == "shape":
                setattr(param, attribute, wanted)
            elif not _agree(key, stored, wanted):
                raise AssertionError(
                    f"Cannot share Parameter '{name}': its {key} is {stored!r}, not {wanted!r}"
                )
        return param

    def get_constant(self, name: str, value: Any = None) -> Constant:
        """Find the constant `prefix + name`, or create it with `value`."""
        name = self._prefix + name
        param = self._get_impl(name)
        if param is None:
            if value is None:
                raise KeyError(f"There is no constant '{name}'; pass a value to create it")
            param = self._params[name] = Constant(name, value)
            param._is_listed = True
        elif not isinstance(param, Constant):
            raise AssertionError(f"Parameter '{name}' exists already and is not a constant")
        elif value is not None:
            given = ndarray.array(value, dtype=param.value.dtype)
            if not np.array_equal(given.asnumpy(), param.value.asnumpy()):
                raise AssertionError(f"Constant '{name}' exists already with another value")
        return param

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Add the parameters of `other`."""
        for name, param in other.items():
            if self._params.get(name, param) is not param:
                raise AssertionError(
                    f"Two different parameters are named '{name}': give their blocks different "
                    "prefixes, or create them inside name_scope()"
                )
        self._params.update(other.items())

    def initialize(
        self,
        init: Any = DEFAULT_INITIALIZER,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialize every parameter, by `init` if it has no initializer of its own."""
        if verbose:
            init = initializer.Uniform() if init is DEFAULT_INITIALIZER else init
            init = initializer.create(init).set_verbosity(verbose=True)
        for param in self.values():
            param.initialize(None, ctx, init, force_reinit=force_reinit)

    def zero_grad(self) -> None:
        """Set every gradient to zero."""
        for param in self.values():
            param.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move every parameter to other contexts."""
        for param in self.values():
            param.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """Every context that holds one of the parameters."""
        return list(dict.fromkeys(ctx for param in self.values() for ctx in param.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        for param in self.values():
            setattr(param, name, value)

    def _check_prefix(self, prefix: str) -> None:
        for name in self:
            if not name.startswith(prefix):
                raise ValueError(
                    f"Parameter '{name}' does not start with the prefix '{prefix}': it is shared "
                    "with another block, or was created outside name_scope()"
                )

    def save(self, filename: Path, strip_prefix: str = "") -> None:
        """Write the values to a file, under their names less `strip_prefix`."""
        self._check_prefix(strip_prefix)
        arrays = {name[len(strip_prefix) :]: param._reduce() for name, param in self.items()}
        ndarray.save(os.fspath(filename), arrays)

    def load(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read the values from a file, whose names lack `restore_prefix`.

        With `cast_dtype`, a value of another type is converted to the 'current' type of its
        parameter, or the parameter takes the 'saved' type, as `dtype_source` says.
        """
        self._check_prefix(restore_prefix)
        arrays = full_names(read_arrays(filename), restore_prefix)
        load_arrays(
            self._params, arrays, filename, ctx, allow_missing, ignore_extra, cast_dtype,
            dtype_source, owned=True,
        )  # fmt: skip

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: Path | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Like `load`, from a dictionary of arrays. `filename` is only for messages."""
        self._check_prefix(restore_prefix)
        load_arrays(
            self._params, full_names(param_dict, restore_prefix), filename, ctx, allow_missing,
            ignore_extra, cast_dtype, dtype_source, owned=False,
        )  # fmt: skip


def _agree(key: str, stored: Any, wanted: Any) -> bool:
    if key == "dtype":
        return np.dtype(stored) == np.dtype(wanted)
    return bool(stored == wanted)


def read_arrays(filename: Path) -> dict[str, NDArray]:
    arrays = ndarray.load(os.fspath(filename))
    if isinstance(arrays, dict):
        return arrays
    if arrays:
        raise ValueError(f"'{filename}' holds arrays without names, not parameters")
    return {}


def full_names(arrays: Mapping[str, NDArray], prefix: str) -> dict[str, NDArray]:
    """Put `prefix` before each name, in place of the 'arg:' or 'aux:' of a checkpoint."""
    return {
        prefix + (name[4:] if name.startswith(("arg:", "aux:")) else name): array
        for name, array in arrays.items()
    }


def brief_list(names: Iterable[str], limit: int = 6) -> str:
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return (", ".join(quoted[:limit]) or "nothing") + more


def load_arrays(
    params: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    filename: Path | None,
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
    *,
    owned: bool,
) -> None:
    """Give each parameter the array of its name, or else change none of them."""
    source = "the dictionary" if filename is None else f"file '{filename}'"
    matches = {params[name]: array for name, array in arrays.items() if name in params}
    missing = [name for name, param in params.items() if param not in matches]
    if missing and not allow_missing:
        raise AssertionError(
            f"Parameter {brief_list(missing)} is missing in {source}, which holds "
            f"{brief_list(arrays)}. Pass allow_missing=True to load the others"
        )
    extra = [name for name in arrays if name not in params]
    if extra and not ignore_extra:
        raise AssertionError(
            f"Parameter {brief_list(extra)} from {source} is not present in the network, which "
            f"has {brief_list(params)}. Pass ignore_extra=True to load the others"
        )
    for param, array in matches.items():
        param._check_loadable(array, ctx, cast_dtype, dtype_source)
    for param, array in matches.items():
        param._load_init(array, ctx, cast_dtype, dtype_source, owned)

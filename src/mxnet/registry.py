"""Registries that let a class be chosen by name, or rebuilt from a JSON description."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from remx.errors import MXNetTypeError, MXNetValueError

_REGISTRY: defaultdict[type, dict[str, Any]] = defaultdict(dict)


class NotRegisteredError(MXNetValueError, AssertionError):
    """No class has the name. Code written for MXNet catches this as an AssertionError."""


def get_registry(base_class: type) -> dict[str, Any]:
    """A copy of the table from names to the registered subclasses of `base_class`."""
    return dict(_REGISTRY[base_class])


def enter(table: dict[str, Any], klass: type, name: str | None, nickname: str) -> None:
    """Put a class in a table under its lower-case name, with a warning if it displaces another."""
    name = (klass.__name__ if name is None else name).lower()
    if (old := table.get(name, klass)) is not klass:
        warnings.warn(
            f"the {nickname} name {name!r} now means {klass.__module__}.{klass.__name__}, "
            f"overriding {old.__module__}.{old.__name__}",
            stacklevel=3,
        )
    table[name] = klass


def look_up(table: dict[str, Any], name: str, nickname: str) -> Any:
    if not isinstance(name, str):
        raise MXNetTypeError(f"the name of a {nickname} must be a string, not {name!r:.100}")
    if name.lower() not in table:
        known = ", ".join(sorted(table))
        raise NotRegisteredError(f"{name!r} is not a registered {nickname}; there are: {known}")
    return table[name.lower()]


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Make `register(klass, name=None)` for the subclasses of `base_class`."""

    def register(klass: type, name: str | None = None) -> type:
        """Make a class available by name. Use it as a decorator."""
        if not issubclass(klass, base_class):
            raise MXNetTypeError(f"{klass.__name__} must derive from {base_class.__name__}")
        enter(_REGISTRY[base_class], klass, name, nickname)
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Make `alias(*names)`, whose result is a decorator that registers a class under each name."""
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[type], type]:
        def decorate(klass: type) -> type:
            for name in aliases:
                register(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Make `create`, which builds a registered subclass of `base_class`."""

    def create(*args: Any, **kwargs: Any) -> Any:
        """Build from a name and the constructor's arguments, or from a description.

        A description is a dict with the name among the arguments, that dict as JSON, or the JSON
        list `[name, arguments]`. An instance is returned as it is.
        """
        wanted, *rest = args or (kwargs.pop(nickname, None),)
        if isinstance(wanted, str) and wanted.lstrip().startswith(("[", "{")):
            wanted = json.loads(wanted)
        elif not isinstance(wanted, base_class | dict):
            return look_up(_REGISTRY[base_class], wanted, nickname)(*rest, **kwargs)
        if rest or kwargs:
            raise MXNetTypeError(f"this {nickname} is complete, and takes no further arguments")
        if isinstance(wanted, base_class):
            return wanted
        if isinstance(wanted, dict):
            return create(**wanted)
        name, arguments = wanted
        return create(name, **arguments)

    return create

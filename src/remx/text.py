"""Showing text that came from a file."""

from collections.abc import Iterable
from itertools import takewhile


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot steer a terminal or break a layout."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def common_prefix(names: Iterable[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names))
    return "".join(letters[0] for letters in shared)

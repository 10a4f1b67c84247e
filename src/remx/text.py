"""Showing text that came from a file."""


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot steer a terminal or break a layout."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

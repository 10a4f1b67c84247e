"""Switches in the environment."""

import os


def switch(name: str, default: bool) -> bool:
    value = os.environ.get(name, "").strip().lower()
    return value not in ("0", "false", "off", "no") if value else default

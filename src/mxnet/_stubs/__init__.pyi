# Written by tools/stubs.py from the operators. Do not edit.
# fmt: off
# ruff: noqa

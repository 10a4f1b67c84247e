"""The `remx` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence

from remx import __version__
from remx.cli import converting, doctor, explaining, im2rec, inspecting, launch, running
from remx.errors import MXNetError
from remx.text import printable

_COMMANDS = {
    "inspect": inspecting,
    "run": running,
    "convert": converting,
    "explain": explaining,
    "doctor": doctor,
    "im2rec": im2rec,
    "launch": launch,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("remx", description="Tools for MXNet's files.")
    parser.add_argument("--version", action="version", version=f"remx {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    options = parser.parse_args(arguments)
    try:
        _COMMANDS[options.command].run(options)
    except (MXNetError, OSError, MemoryError) as error:
        print(f"remx {options.command}: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

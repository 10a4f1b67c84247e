"""Start the workers of a distributed job through mpiexec, on this machine or on several."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

from remx.errors import MXNetError, MXNetValueError

_HOST = re.compile(r"(\w[\w.@-]*)(?:\s+slots\s*=\s*([1-9]\d*))?", re.IGNORECASE)
_MOST_WORKERS = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", "--num-workers", type=int, required=True, metavar="N", help="how many to start")
    add("-H", "--hostfile", help="a host on each line, as NAME or NAME slots=N")
    add(
        "--launcher",
        choices=["local", "ssh", "mpi", "sge", "yarn"],
        help="local: all on this machine; ssh or mpi: on the hosts. sge and yarn are refused",
    )
    add("--sync-dst-dir", metavar="DIR", help="rsync this folder to DIR on each host; run there")
    add("--env", action="append", default=[], metavar="NAME", help="pass a variable on")
    add("--env-worker", action="append", default=[], metavar="NAME:VALUE", help="set a variable")
    add("words", metavar="COMMAND", nargs=argparse.REMAINDER, help="what each worker runs")
    add = parser.add_argument_group("accepted without effect, as there are no servers").add_argument
    add("-s", "--num-servers", type=int, metavar="N")
    add("--env-server", action="append", metavar="NAME:VALUE")
    add("--p3", action="store_true")


def run(options: argparse.Namespace) -> None:
    command, variables = _command(options.words), _variables(options.env_worker)
    if not 1 <= options.num_workers <= _MOST_WORKERS:
        raise MXNetValueError(f"-n must be from 1 to {_MOST_WORKERS}, not {options.num_workers}")
    if options.launcher in ("sge", "yarn"):
        raise MXNetValueError(
            f"jobs cannot be submitted to {options.launcher}; ask it for machines, and run "
            "remx launch on one of them"
        )
    if options.launcher == "ssh" and not options.hostfile:
        raise MXNetValueError("--launcher ssh needs a hostfile: -H FILE")
    for name in options.env:
        if name not in os.environ:
            raise MXNetValueError(f"--env {name}: that variable is not set")
    hosts: Counter[str] = Counter()
    if options.hostfile and options.launcher != "local":
        hosts = _placed(_read_hosts(options.hostfile), options.num_workers)
    elif options.sync_dst_dir:
        raise MXNetValueError("--sync-dst-dir needs hosts to copy to: -H FILE")
    mpiexec = _find_mpiexec()
    if options.num_servers or options.env_server or options.p3:
        note = "there are no servers, so -s, --env-server and --p3 have no effect"
        print(f"remx launch: {note}", file=sys.stderr)

    arguments = [mpiexec, *_placement_flags(mpiexec, hosts, options)]
    if options.sync_dst_dir:
        _copy_folder(hosts, options.sync_dst_dir)
        arguments += ["-wdir", options.sync_dst_dir]
    # One argument holds the command, as mpiexec would take a ':' in it for the start of another.
    rank = [sys.executable, "-m", "remx.ranks", json.dumps([command, variables])]
    sys.stderr.flush()
    os.execv(mpiexec, [*arguments, "-n", str(options.num_workers), *rank])


def _command(words: list[str]) -> list[str]:
    words = words[1:] if words[:1] == ["--"] else words
    if len(words) == 1 and not shutil.which(words[0]):  # A whole command in quotes.
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise MXNetValueError(f"cannot read the command {words[0]!r}: {error}") from None
    if not words:
        raise MXNetValueError("give a command to run, as in: remx launch -n 2 python train.py")
    return words


def _variables(settings: list[str]) -> dict[str, str]:
    variables = {}
    for setting in settings:
        if not (match := re.fullmatch(r"(\w+)[:=](.*)", setting, re.DOTALL)):
            raise MXNetValueError(f"--env-worker takes NAME:VALUE, not {setting!r}")
        variables[match[1]] = match[2]
    return variables


def _read_hosts(path: str) -> list[str]:
    """Each host, once for each of its slots."""
    hosts = []
    for number, line in enumerate(Path(path).read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (entry := line.partition("#")[0].strip()):
            continue
        if not (match := _HOST.fullmatch(entry)):
            hint = "; a port belongs in ~/.ssh/config" if ":" in entry else ""
            raise MXNetValueError(
                f"{path}, line {number}: expected NAME or NAME slots=N, not {entry!r:.100}{hint}"
            )
        hosts += [match[1]] * min(int(match[2] or 1), _MOST_WORKERS)
    if not hosts:
        raise MXNetValueError(f"{path} names no host")
    return hosts


def _placed(slots: list[str], workers: int) -> Counter[str]:
    """How many workers each host gets, going round the slots as often as it takes."""
    return Counter(slots[worker % len(slots)] for worker in range(workers))


def _find_mpiexec() -> str:
    """That of this Python environment comes first: it belongs to the MPI that mpi4py loads."""
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if found is None:
        raise MXNetError("mpiexec was not found; install it with: pip install 'remx[mpi]'")
    return found


def _placement_flags(mpiexec: str, hosts: Counter[str], options: argparse.Namespace) -> list[str]:
    version = subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout
    if options.launcher == "local":
        hosts = Counter(localhost=options.num_workers)
    listed = ",".join(f"{host}:{count}" for host, count in hosts.items())
    if "Open MPI" in version or "OpenRTE" in version:
        flags = ["--oversubscribe", "--bind-to", "none", *(["--host", listed] if hosts else [])]
        names = [name for name in ("PATH", "PYTHONPATH", *options.env) if name in os.environ]
        return flags + [word for name in names for word in ("-x", name)]
    flags = ["-hosts", listed] if hosts else []  # MPICH passes every variable on by itself.
    return flags + (["-launcher", "ssh"] if options.launcher == "ssh" else [])


def _copy_folder(hosts: Counter[str], destination: str) -> None:
    for host in hosts:
        if subprocess.call(["rsync", "-az", "--protect-args", "./", f"{host}:{destination}/"]):
            raise MXNetError(f"rsync could not copy this folder to {host}:{destination}")

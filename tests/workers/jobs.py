"""Starting real ranks. Each runs a script of this folder."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
LAUNCH = [sys.executable, "-m", "remx", "launch"]
ON_LOOPBACK = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo", "OMP_NUM_THREADS": "1"}
needs_mpi = pytest.mark.skipif(MPIEXEC is None, reason="needs the mpi extra")


def script(name, *arguments):
    return [sys.executable, FOLDER / name, *arguments]


def run(*command, cwd=None, **variables):
    with subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | ON_LOOPBACK | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output = process.communicate(timeout=150)[0]
        finally:
            process.terminate()  # mpiexec passes this on to its ranks.
    return process.returncode, output

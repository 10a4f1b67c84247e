"""Joining the job that a launcher has started, and failing in a way that ends all of it."""

import os
import shlex
import sys
from functools import cache
from typing import Any

from mxnet.kvstore.transport import Transport
from remx import ranks
from remx.errors import MXNetError

_connection: Any = None


def prepare() -> None:
    """What cannot wait for the first distributed store. It runs at `import mxnet`."""
    if os.environ.get("DMLC_ROLE") in ("server", "scheduler"):
        sys.exit(_old_launch_message())
    ranks.share_cores()
    if (launcher := ranks.hydra_socket()) is not None:
        _end_job_on_exceptions()
        _keep_from_children(launcher)


def _old_launch_message() -> str:
    command = shlex.join([os.path.basename(sys.executable), *sys.orig_argv[1:]])
    return (
        f"DMLC_ROLE is {os.environ['DMLC_ROLE']!r}, but remx has no parameter server or scheduler. "
        "Unset it and start all workers at once, with -H HOSTFILE for several machines:\n"
        f"    remx launch -n {os.environ.get('DMLC_NUM_WORKER', 'N')} {command}"
    )


def _keep_from_children(launcher: int) -> None:
    """The launcher learns of a death when this socket closes, so no data loader may hold it."""

    def release() -> None:
        if ranks.hydra_socket() == launcher:
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), launcher)

    os.register_at_fork(after_in_child=release)


def _end_job_on_exceptions() -> None:
    report, process = sys.excepthook, os.getpid()

    def report_and_end(*exception: Any) -> None:
        try:
            report(*exception)
        finally:
            if os.getpid() == process and _connection is not None:
                _connection.abort()
            elif (launcher := ranks.hydra_socket()) is not None:
                ranks.end_job(launcher, 1)

    sys.excepthook = report_and_end


@cache
def _connect() -> Transport:
    global _connection
    try:
        from mxnet.kvstore.mpi import MPITransport
    except (ImportError, RuntimeError) as error:  # The latter: mpi4py finds no MPI library.
        raise MXNetError(f"several workers need MPI: pip install 'remx[mpi]' ({error})") from error
    _connection = MPITransport()
    _end_job_on_exceptions()
    return _connection


def join() -> Transport:
    """The way to the other workers. Without a launcher there are none, and MPI is not loaded."""
    if os.environ.get("DMLC_ROLE"):
        raise MXNetError(_old_launch_message())
    return _connect() if ranks.is_launched() else Transport()

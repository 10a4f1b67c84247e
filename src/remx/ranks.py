"""A process as one rank of a job: what its launcher tells it, and how its failure ends the job.

`remx launch` runs this module on each host, in front of the user's command.
"""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress

# Of MPICH and its kin, Open MPI, and srun. SLURM_NTASKS is also set where no task was started.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_SIGNS = ("PMI_SIZE", "PMI_PORT", "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE")
_LOCAL_SIZES = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
_TIME_TO_FORWARD_OUTPUT = 0.2


def _first_number(names: tuple[str, ...]) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name)), None)


def announced_size() -> int | None:
    """How many ranks the launcher says that it started."""
    return _first_number(_SIZES)


def is_launched() -> bool:
    return any(name in os.environ for name in _SIGNS) or (announced_size() or 1) > 1


def share_cores() -> None:
    """Give this rank its part of the host's cores, unless the user has chosen a number."""
    neighbours = _first_number(_LOCAL_SIZES) or 1
    if neighbours == 1 or os.environ.get("OMP_NUM_THREADS"):
        return
    own = everyone = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):  # A launcher that binds ranks is itself not bound.
        own, everyone = len(os.sched_getaffinity(0)), len(os.sched_getaffinity(os.getppid()))
    os.environ["OMP_NUM_THREADS"] = str(max(1, min(own, everyone // neighbours)))


def hydra_socket() -> int | None:
    """The connection to MPICH's `mpiexec`, if that started this process and not its parent."""
    if "MPI_LOCALNRANKS" in os.environ and "PMI_FD" in os.environ:
        descriptor = int(os.environ["PMI_FD"])
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                return descriptor
    return None


def let_output_through() -> None:
    """A launcher that ends a job drops the output which it has not yet read."""
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError, ValueError):
            stream.flush()
    time.sleep(_TIME_TO_FORWARD_OUTPUT)


def end_job(launcher: int, status: int) -> None:
    """Ask MPICH's `mpiexec` to end all ranks. By itself it overlooks a failure before MPI_Init."""
    let_output_through()
    with suppress(OSError):
        os.write(launcher, b"cmd=abort exitcode=%d\n" % status)


def _supervise(command: list[str], variables: dict[str, str]) -> int:
    os.environ.update(variables)
    share_cores()
    launcher = hydra_socket()
    signal.signal(signal.SIGINT, lambda *_: None)  # The command gets it too, and decides.
    try:
        status = subprocess.call(command, close_fds=False)
    except OSError as error:
        print(f"remx launch: {error}", file=sys.stderr)
        status = 127
    if status < 0:
        print(f"remx launch: a rank ended on signal {-status}", file=sys.stderr)
        status = 128 - status
    if status and launcher is not None:
        end_job(launcher, status)
    return status


if __name__ == "__main__":
    sys.exit(_supervise(*json.loads(sys.argv[1])))

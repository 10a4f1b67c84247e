import re
import shlex
import shutil
import time

import pytest
from workers.jobs import FOLDER, LAUNCH, MPIEXEC, needs_mpi, run, script

pytestmark = needs_mpi
SCENARIOS = re.findall(r"@scenario\ndef (\w+)", (FOLDER / "scenarios.py").read_text())


@pytest.fixture(scope="module", params=[(LAUNCH, 2), ([MPIEXEC], 3)], ids=["launch", "mpiexec"])
def job(request, tmp_path_factory):
    launcher, size = request.param
    folder = tmp_path_factory.mktemp("job")
    return size, *run(*launcher, "-n", size, *script("scenarios.py"), cwd=folder)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(job, name):
    size, status, output = job
    for rank in range(size):
        assert f"passed {name} on {rank} of {size}" in output, output
    assert status == 0, output


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    status, output = run(MPIEXEC, "-n", 2, *script("failing.py", "none"), cwd=folder)
    assert status == 0, output
    return (folder / "8.params").read_bytes()


def fails(launcher, fate, folder):
    status, output = run(*launcher, "-n", 2, *script("failing.py", fate), cwd=folder)
    assert status != 0 and time.time() - (folder / "failed").stat().st_mtime < 10, output
    return output


@pytest.mark.parametrize(("launcher", "fate"), [(LAUNCH, "raise"), ([MPIEXEC], "kill")])
def test_a_failure_ends_the_job_which_then_resumes(launcher, fate, undisturbed, tmp_path):
    assert ("a bad batch" in fails(launcher, fate, tmp_path)) == (fate == "raise")
    status, output = run(*launcher, "-n", 2, *script("failing.py", "none"), cwd=tmp_path)
    assert status == 0 and "resuming after step 4" in output, output
    assert (tmp_path / "8.params").read_bytes() == undisturbed


@pytest.mark.parametrize(
    ("fate", "message"), [("early", "a bad batch"), ("exit", "worker 1 has left the program")]
)
def test_nobody_waits_for_a_worker_that_is_gone(fate, message, tmp_path):
    assert message in fails([MPIEXEC], fate, tmp_path)


# Both namespaces are new, and vanish with their processes: the machine's network is not touched.
# Each mounts a /sys of its own, where MPI looks for network devices.
TWO_MACHINES = """
set -e
mkfifo ready
unshare --net --mount sh -c 'echo >ready; exec sleep 150' >/dev/null 2>&1 &
export OTHER=$!
trap 'kill $OTHER' EXIT
read _ <ready
ip link add wire type veth peer name wire netns $OTHER || exit 77
UP='mount -t sysfs none /sys; ip link set lo up; ip link set wire up
ip address add dev wire 198.51.100'
sh -ec "$UP.1/24" || exit 77
nsenter -t $OTHER --net --mount sh -ec "$UP.2/24"
{job}
grep wire /proc/net/dev
"""
# mpiexec reaches the second host through this in the place of ssh.
REMOTE_SHELL = """#!/bin/sh
while [ "$1" != 198.51.100.2 ]; do shift; done
shift
exec nsenter -t $OTHER --net --mount sh -c "$*"
"""


def test_workers_in_two_network_namespaces(tmp_path):
    private = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])) or run(*private, "true")[0]:
        pytest.skip("may not make network namespaces")
    (tmp_path / "hosts").write_text("198.51.100.1\n198.51.100.2\n")
    (tmp_path / "shell").write_text(REMOTE_SHELL)
    (tmp_path / "shell").chmod(0o700)
    worker = script("scenarios.py", "sums_of_every_size_and_dtype", "gluon_dense")
    job = shlex.join(map(str, [*LAUNCH, "-n", 2, "-H", "hosts", "--launcher", "ssh", *worker]))
    status, output = run(
        *[*private, "sh", "-c", TWO_MACHINES.format(job=job)],
        cwd=tmp_path,
        HYDRA_LAUNCHER_EXEC=str(tmp_path / "shell"),
        HYDRA_IFACE="wire",
        UCX_NET_DEVICES="wire",
        UCX_TLS="tcp,self",
        FI_TCP_IFACE="wire",
    )
    if status == 77:
        pytest.skip("may not make a virtual cable")
    assert status == 0 and output.count("passed gluon_dense") == 2, output
    assert int(re.search(r"wire:\s*(\d+)", output)[1]) > 20e6  # The bytes that crossed.

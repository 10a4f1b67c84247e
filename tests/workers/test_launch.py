import json
import os
import sys

import pytest
from workers.jobs import LAUNCH, needs_mpi, run

import mxnet as mx
from remx import ranks
from remx.cli import main


@pytest.mark.parametrize("name", ["dist_sync", "dist_device_sync", "dist_async", "horovod"])
def test_without_a_launcher_the_world_is_one(name):
    store, weight = mx.kv.create(name), mx.gluon.Parameter("weight", shape=2, init="ones")
    weight.initialize()
    trainer = mx.gluon.Trainer([weight], "sgd", {"learning_rate": 1}, store)
    for batch_size in 1, 2:
        with mx.autograd.record():
            loss = 4 * weight.data()
        loss.backward()
        trainer.step(batch_size)
    assert weight.data().asnumpy().tolist() == [-5, -5]
    assert (store.type, store.rank, store.num_workers, store.local_rank) == (name, 0, 1, 0)
    assert "mpi4py.MPI" not in sys.modules


def test_the_old_launch_stops_with_the_new_command(monkeypatch):
    status, output = run(sys.executable, "-c", "import mxnet", DMLC_ROLE="server")
    assert status == 1 and "remx launch -n N python" in output and "'import mxnet'" in output
    monkeypatch.setenv("DMLC_ROLE", "worker")
    monkeypatch.setenv("DMLC_NUM_WORKER", "4")
    with pytest.raises(mx.MXNetError, match="remx launch -n 4"):
        mx.kv.create("dist_sync")


@needs_mpi
def test_a_launcher_of_another_mpi_does_not_leave_workers_alone():
    program = "import mxnet; mxnet.kv.create('dist_sync')"
    status, output = run(sys.executable, "-c", program, SLURM_STEP_NUM_TASKS="4")
    assert status != 0 and "started 4 workers, but MPI connects 1" in output


@pytest.mark.parametrize(
    ("own", "neighbours", "chosen", "threads"),
    [(16, 4, "", "4"), (16, 32, "", "1"), (2, 4, "", "2"), (16, 4, "7", "7"), (16, 1, "", "")],
)
def test_local_ranks_share_the_cores(monkeypatch, own, neighbours, chosen, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16 if pid else own), False)
    monkeypatch.setenv("MPI_LOCALNRANKS", str(neighbours))
    monkeypatch.setenv("OMP_NUM_THREADS", chosen)
    ranks.share_cores()
    assert os.environ["OMP_NUM_THREADS"] == threads


@needs_mpi
def test_the_command_arrives_as_given_and_its_failure_ends_the_job():
    program = 'if [ $PMI_RANK = 0 ]; then exec sleep 100; fi; echo "$A|$0|$1|$2"; exit 3'
    flags = ["-n", 2, "-s", 2, "--launcher", "local", "--env-worker", "A:b:c"]
    status, output = run(*LAUNCH, *flags, "sh", "-c", program, ":", "-n", "$HOME x")
    assert status != 0 and "b:c|:|-n|$HOME x" in output and "no servers" in output


@needs_mpi
def test_workers_go_round_the_hosts(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "execv", lambda _, arguments: calls.append(arguments))
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbf# ours\r\na  SLOTS=2\r\n\r\n b # spare\r\n")
    assert main(["launch", "-n", "5", "-H", str(tmp_path / "hosts"), "python 'my job.py'"]) == 0
    assert calls[0][1:5] == ["-hosts", "a:4,b:1", "-n", "5"]
    assert json.loads(calls[0][-1])[0] == ["python", "my job.py"]


@pytest.mark.parametrize(
    ("arguments", "hosts", "message"),
    [
        ("-n 0 true", "", "-n must be"),
        ("-n 2", "", "give a command"),
        ("-n 2 --launcher yarn true", "", "yarn"),
        ("-n 2 --launcher ssh true", "", "needs a hostfile"),
        ("-n 2 --env-worker A true", "", "NAME:VALUE"),
        ("-n 2 --sync-dst-dir there true", "", "needs hosts"),
        ("-n 2 -H absent true", "", "absent"),
        ("-n 2 -H hosts true", "# none\n", "names no host"),
        ("-n 2 -H hosts true", "a\nb:22\n", "line 2"),
        ("-n 2 -H hosts true", "-option\n", "line 1"),
    ],
)
def test_bad_launches_are_refused(arguments, hosts, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(os, "execv")
    (tmp_path / "hosts").write_text(hosts)
    assert main(["launch", *arguments.split()]) == 1
    assert message in capsys.readouterr().err

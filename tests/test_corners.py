"""Logging, old schedules, contrib's adapters, and what is refused with an alternative."""

import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx


def test_a_logger_is_set_up_once(tmp_path):
    for _ in range(2):
        logger = mx.log.get_logger("corners", tmp_path / "log", level=mx.log.INFO)
    logger.info("kept")
    logger.debug("dropped")
    assert re.fullmatch(r"I\d{4} [\d:]+ \d+ .*\] kept\n", (tmp_path / "log").read_text())


def test_the_old_schedule_steps_down():
    assert [mx.misc.FactorScheduler(2, 0.5)(n) for n in (1, 2, 4)] == [0.01, 0.005, 0.0025]


def test_a_loader_becomes_an_iterator_with_a_padded_last_batch():
    dataset = mx.gluon.data.ArrayDataset(np.arange(10).reshape(5, 2), np.arange(5))
    batches = mx.contrib.io.DataLoaderIter(mx.gluon.data.DataLoader(dataset, 3))
    assert batches.provide_data == [("data", (3, 2))]
    for _ in range(2):
        first, last = batches
        assert (first.pad, last.pad, last.data[0].dtype) == (0, 1, np.float32)
        assert last.data[0].asnumpy().tolist() == [[6, 7], [8, 9], [0, 0]]
        assert last.label[0].asnumpy().tolist() == [3, 4, 0]
        batches.reset()


def test_metrics_reach_an_event_file(tmp_path):
    pytest.importorskip("tensorboardX")
    metric = mx.metric.MAE()
    metric.update([mx.nd.array([1])], [mx.nd.array([3.5])])
    callback = mx.contrib.tensorboard.LogMetricsCallback(tmp_path, "train")
    callback(mx.model.BatchEndParam(3, 0, metric, None))
    callback.summary_writer.close()
    (events,) = tmp_path.iterdir()
    assert b"train-mae\x15" + struct.pack("<f", 2.5) in events.read_bytes()


def test_the_c_api_is_refused_with_the_alternative():
    for call in mx.libinfo.find_lib_path, lambda: mx.library.load("ops.so"):
        with pytest.raises(mx.MXNetError, match="CustomOp"):
            call()


@pytest.mark.parametrize(
    "use",
    [
        mx.nd.load,
        mx.sym.load,
        mx.image.imread,
        lambda path: mx.nd.save(path, [mx.nd.ones(1)]),
        lambda path: mx.sym.var("x").save(path),
        lambda path: mx.recordio.MXRecordIO(path, "r"),
        lambda path: mx.recordio.MXRecordIO(path, "w"),
        lambda path: mx.gluon.nn.Dense(1).load_parameters(path),
        lambda path: mx.gluon.nn.Dense(1).load(path),
        lambda path: mx.gluon.Trainer([], "sgd").load_states(path),
        lambda path: mx.kv.create().load_optimizer_states(path),
        lambda path: mx.model.load_checkpoint(path, 1),
        lambda path: mx.io.CSVIter(data_csv=path, data_shape=(1,), batch_size=1),
        lambda path: mx.io.LibSVMIter(data_libsvm=path, data_shape=(1,), batch_size=1),
        lambda path: mx.io.MNISTIter(image=path, label=path),
        lambda path: mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 4, 4), batch_size=1),
    ],
)
def test_remote_paths_are_refused_with_the_alternative(use):
    for path, advice in ("s3://bucket/file", "aws s3 cp"), ("hdfs:///file", "hdfs dfs"):
        with pytest.raises(mx.MXNetError, match=advice):
            use(path)


def test_a_file_address_is_a_path(tmp_path):
    mx.nd.save(f"file://{tmp_path}/x", [mx.nd.ones(1)])
    assert mx.nd.load(f"file://{tmp_path}/x")[0] == mx.nd.load(tmp_path / "x")[0] == 1


def test_another_mxnet_written_over_ours_is_reported(tmp_path):
    shutil.copytree(Path(mx.libinfo.__file__).parent, tmp_path / "mxnet/libinfo")
    (tmp_path / "mxnet/libinfo.py").touch()
    (tmp_path / "mxnet/__init__.py").write_text("from . import libinfo")
    run = subprocess.run([sys.executable, "-c", "import mxnet"], cwd=tmp_path, capture_output=True)
    assert b"pip uninstall mxnet" in run.stderr


def test_functions_are_found_in_the_modules_where_mxnet_defines_them():
    assert mx.ndarray.ndarray.array is mx.nd.array and mx.symbol.symbol.zeros is mx.sym.zeros

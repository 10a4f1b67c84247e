import numpy as np
import pytest

from benchmarks import networks, report
from benchmarks.contestants import Contestant
from benchmarks.layers import leaves, with_weights
from benchmarks.sweep import cases, summary
from benchmarks.sweep.processes import Worker
from benchmarks.workloads import WORKLOADS, Sizes


@pytest.mark.parametrize(
    ("network", "shape", "classes", "parameters"),
    [
        (networks.mlp, (2, 784), 10, 235_146),
        (networks.lenet, (2, 1, 28, 28), 10, 431_080),
        (networks.thumbnail_resnet18, (2, 3, 32, 32), 10, 11_173_962),
        (networks.lstm_classifier, (2, 50, 128), 10, 397_834),
        (networks.encoder_classifier, (2, 64, 256), 10, 1_582_090),
        (networks.resnet50, (2, 3, 224, 224), 1000, 25_557_032),
        (networks.mobilenet_v2, (2, 3, 224, 224), 1000, 3_504_872),
    ],
)
def test_networks_have_their_usual_size(network, shape, classes, parameters):
    layers, output_shape = with_weights(network(), shape, np.random.default_rng(0))
    weights = [item for layer in leaves(layers) for item in layer.weights.items()]
    assert sum(values.size for name, values in weights if "running" not in name) == parameters
    assert output_shape == (2, classes)


def test_workload_follows_the_sizes_and_repeats():
    first, second = (WORKLOADS["lenet-step"](Sizes(batch=3, image=17)) for _ in range(2))
    assert first.inputs[0].shape == (3, 1, 17, 17)
    np.testing.assert_array_equal(first.inputs, second.inputs)
    np.testing.assert_equal(first.layers[-1].weights, second.layers[-1].weights)


@pytest.mark.parametrize("ours", [[[1.0, 2.01]], [[1.0, np.nan]], [[[1.0, 2.0]]], []])
def test_wrong_result_earns_no_ratio(ours):
    results = {"remx": {"median_ms": 1.0}, "jax": {"median_ms": 2.0}}
    report.check(results, {"remx": list(map(np.array, ours)), "jax": [np.array([1.0, 2.0])]})
    assert report.verdict(results["remx"]).startswith("DIFFERS from jax")
    assert report.speedups(results) == {}


def test_means_cover_the_workloads_that_each_peer_ran():
    def timed(**times):
        return {name: {"median_ms": time} for name, time in times.items()}

    workloads = {"a": timed(remx=1, mxnet=8, jax=2), "b": timed(remx=2, mxnet=1)}
    workloads["b"]["jax"] = {"error": "killed"}
    assert report.geometric_means(workloads) == {
        "mxnet": {"speedup": pytest.approx(2), "workloads": 2},
        "jax": {"speedup": pytest.approx(2), "workloads": 1},
        "best peer": {"speedup": pytest.approx(1), "workloads": 2},
    }
    assert "| geometric mean     | 2.00  | 2.00 | 1.00 " in report.summary_table(
        workloads, ["mxnet", "jax"]
    )


def test_sweep_gives_no_ratio_for_a_failure_or_other_shapes():
    def timed(ms, shape=(2,)):
        return {"median_ms": ms, "shapes": [shape]}

    theirs = {"a": timed(8), "b": timed(0.5), "c": timed(9, (3,)), "d": {"error": "died"}}
    sweep = {name: {"large": {"remx": timed(1), "mxnet": one}} for name, one in theirs.items()}
    record = summary.summarize(sweep, ["mxnet"])
    assert record["geometric_means"]["mxnet"]["large"] == {
        "speedup": pytest.approx(2),
        "operators": 2,
    }
    text = summary.text(sweep, record)
    assert "Slower than mxnet, large (1): b 0.500" in text
    assert "- c (large): the shapes differ" in text and "- d (large): mxnet: died" in text


def test_sweep_outlives_its_worker(tmp_path):
    call, arrays = cases.describe(cases.first_rows()["FullyConnected"], "small")
    np.savez(tmp_path / "inputs.npz", *arrays)
    job = call | {"inputs": str(tmp_path / "inputs.npz"), "seconds": 0}
    job |= {"numpy": False, "backward": True}
    worker = Worker(Contestant("remx", "on_mxnet"), tmp_path)
    try:
        worker._process.kill()
        assert "died" in worker.measure(job)["error"]
        assert worker.measure(job)["shapes"] == [[7, 5], *(list(x.shape) for x in arrays)]
        assert "no such operator" in worker.measure(job | {"names": ["nothing"]})["error"]
    finally:
        worker.stop()

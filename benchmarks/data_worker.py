"""Times one data pipeline, in plain MXNet code, and prints the result as JSON."""

from __future__ import annotations

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import mxnet as mx

PIPELINES = ("records-train", "records-validate", "loader-train", "loader-inline")
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Pass = Callable[[], Iterator[Any]]


def _records(train: bool, path: str, crop: int, batch_size: int, threads: int) -> Pass:
    options: dict[str, Any] = {"resize": crop * 8 // 7}
    if train:
        options = dict.fromkeys(["shuffle", "random_resized_crop", "rand_mirror"], True)
        options |= {"min_random_area": 0.08, "min_aspect_ratio": 3 / 4, "max_aspect_ratio": 4 / 3}
    for channel, mean, std in zip("rgb", _MEAN, _STD):
        options |= {f"mean_{channel}": 255 * mean, f"std_{channel}": 255 * std}
    batches = mx.io.ImageRecordIter(
        path_imgrec=path,
        path_imgidx=path.removesuffix("rec") + "idx",
        data_shape=(3, crop, crop),
        batch_size=batch_size,
        preprocess_threads=threads,
        **options,
    )

    def one_pass() -> Iterator[Any]:
        yield from (batch.data[0] for batch in batches)
        batches.reset()

    return one_pass


def _loader(path: str, crop: int, batch_size: int, workers: int) -> Pass:
    vision = mx.gluon.data.vision
    steps = vision.transforms
    transform = steps.Compose(
        [
            steps.RandomResizedCrop(crop),
            steps.RandomFlipLeftRight(),
            steps.ToTensor(),
            steps.Normalize(_MEAN, _STD),
        ]
    )
    dataset = vision.ImageRecordDataset(path).transform_first(transform)
    loader = mx.gluon.data.DataLoader(dataset, batch_size, shuffle=True, num_workers=workers)
    return lambda: (data for data, _ in loader)


def main(pipeline: str, path: str, crop: int, batch_size: int, threads: int, passes: int) -> None:
    if pipeline.startswith("records"):
        one_pass = _records(pipeline == "records-train", path, crop, batch_size, threads)
    else:
        one_pass = _loader(path, crop, batch_size, 0 if pipeline == "loader-inline" else threads)
    rates, peaks = [], []
    for _ in range(1 + passes):  # The first warms up.
        start, count = time.perf_counter(), 0
        for data in one_pass():
            data.wait_to_read()
            count += len(data)
        rates.append(count / (time.perf_counter() - start))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peaks.append(peak / (1e6 if sys.platform == "darwin" else 1e3))
    print(json.dumps({"images_per_second": statistics.median(rates[1:]), "peak_megabytes": peaks}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))

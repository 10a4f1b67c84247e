"""Images per second from a `.rec` file of JPEGs: `python -m benchmarks.data`.

Both contestants run `benchmarks.data_worker` on the same file of synthetic photographs.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.contestants import OURS, add_options, chosen, positive
from benchmarks.data_worker import PIPELINES
from mxnet import recordio
from remx import images


def make_records(path: Path, count: int, side: int) -> None:
    """Pictures of varied sizes with detail at every scale, which compress as photographs do."""
    generator = np.random.default_rng(0)
    with recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "w") as records:
        for number in range(count):
            width, height = generator.permutation([side, int(side * generator.uniform(1, 1.5))])
            pixels = np.full((height, width, 3), 128, np.float32)
            for cells, strength in (4, 50), (16, 25), (64, 12), (side // 2, 8):
                noise = generator.normal(0, strength, (cells, cells, 3)).astype(np.float32)
                pixels += images.resize(noise, width, height)
            header = recordio.IRHeader(0, number % 1000, number, 0)
            picture = pixels.clip(0, 255).astype(np.uint8)
            records.write_idx(number, recordio.pack_img(header, picture, quality=90))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.data", description=__doc__)
    parser.add_argument("--pipelines", nargs="+", choices=PIPELINES, default=PIPELINES)
    for name, default in ("images", 1024), ("side", 256), ("batch-size", 32), ("passes", 5):
        parser.add_argument(f"--{name}", type=positive, default=default, help=f"default: {default}")
    add_options(parser, ["mxnet"])
    options = parser.parse_args(arguments)
    contestants, results = chosen(parser, options, ["mxnet"]), []
    print(f"{'pipeline':20}{'':8}{'images/s':>10}{'remx is':>9}  peak MB, first and last pass")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "images.rec")
        make_records(path, options.images, options.side)
        for pipeline in options.pipelines:
            for contestant in contestants:
                sizes = (
                    options.side * 7 // 8,
                    options.batch_size,
                    contestant.threads,
                    options.passes,
                )
                command = ["-m", "benchmarks.data_worker", pipeline, str(path), *map(str, sizes)]
                result = json.loads(contestant.execute(command, folder).splitlines()[-1])
                results.append({"pipeline": pipeline, "contestant": contestant.name, **result})
                rate, peaks = result["images_per_second"], result["peak_megabytes"]
                if contestant.name == OURS:
                    ours = rate
                print(
                    f"{pipeline:20}{contestant.name:8}{rate:10.0f}{ours / rate:8.2f}x"
                    f"  {peaks[0]:.0f}, {peaks[-1]:.0f}"
                )
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()

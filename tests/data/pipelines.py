"""Small synthetic files, and plain MXNet code that reads them.

Run with MXNet 1.9.1, this file prints `from_mxnet.json`.
"""

import base64
import json
import os
import random
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

import mxnet as mx

T = mx.gluon.data.vision.transforms
JPEG = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAYEBQYFBAYGBQYHBwYIChAKCgkJChQODwwQFxQYGBcUFhYaHSUfGhsjHBYW"
    "ICwgIyYnKSopGR8tMC0oMCUoKSj/2wBDAQcHBwoIChMKChMoGhYaKCgoKCgoKCgoKCgoKCgoKCgoKCgoKCgoKCgoKCgo"
    "KCgoKCgoKCgoKCgoKCgoKCgoKCj/wAARCAAIAAgDASIAAhEBAxEB/8QAFQABAQAAAAAAAAAAAAAAAAAAAAb/xAAbEAAC"
    "AQUAAAAAAAAAAAAAAAAAEQYHEhQjYf/EABUBAQEAAAAAAAAAAAAAAAAAAAQF/8QAGhEAAgMBAQAAAAAAAAAAAAAAAQIA"
    "AwUEIf/aAAwDAQACEQMRAD8Aio5TDKt0N8AA3E3OxOVQGkXNsa+gPZ6Z/9k="
)


def picture(number=0):
    y, x = np.mgrid[:12, :16]
    return np.dstack([x * y + 15 * number, y * 20, x * 15 + number]).astype("uint8")


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">II5B", *pixels.shape[1::-1], 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, rows, b"IEND"]))


def write_files():
    """Five images with their number as the label, and the same with objects."""
    for name in "plain", "objects":
        out = mx.recordio.MXIndexedRecordIO(f"{name}.idx", f"{name}.rec", "w")
        for n in range(5):
            label = n if name == "plain" else [2, 5] + [n, 0.125, 0.25, 0.5, 0.75] * (1 + n % 2)
            out.write_idx(n, mx.recordio.pack((0, label, n + 10, 0), png(picture(n))))
        out.close()
    Path("table.csv").write_text("1,2\n3,4\n5,6\n7,8\n9,10\n")
    Path("digits").write_bytes(struct.pack(">4I", 0x803, 5, 2, 2) + bytes(range(0, 200, 10)))
    Path("classes").write_bytes(struct.pack(">2I", 0x801, 5) + bytes(range(5)))


def records(data_shape=(3, 3, 4), batch_size=1, **options):
    return mx.io.ImageRecordIter(
        path_imgrec="plain.rec", data_shape=data_shape, batch_size=batch_size, **options
    )


def scenes(data_shape=(3, 4, 4), **options):
    return mx.io.ImageDetRecordIter(
        path_imgrec="objects.rec", data_shape=data_shape, batch_size=1, **options
    )


def first(batches):
    batch = batches.next()
    return [batch.data[0], batch.label[0]]


def passes(batches, part="label"):
    seen = []
    for _ in range(3):
        for batch in batches:
            seen += [*getattr(batch, part)[0].asnumpy().flat, batch.pad]
        seen.append(-1)
        batches.reset()
    return [seen]


def small(dtype="uint8"):
    return mx.nd.array(picture(3)[::4, ::4], dtype=dtype)


def whole():
    return mx.nd.array(picture(1), dtype="uint8")


def listed(handle):
    return mx.image.ImageIter(
        3, (3, 2, 2), path_imgrec="plain.rec", path_imgidx="plain.idx", last_batch_handle=handle
    )


def table(**options):
    return mx.io.CSVIter(data_csv="table.csv", data_shape=(2,), batch_size=3, **options)


# Each case has the difference that it allows: 1 or 2 where OpenCV's versions round differently.
CASES = {
    "jpeg": (2, lambda: [mx.image.imdecode(JPEG)[::3, ::3]]),
    "jpeg in grey": (1, lambda: [mx.image.imdecode(JPEG, 0)[::3, ::3]]),
    "jpeg in BGR": (2, lambda: [mx.image.imdecode(JPEG, to_rgb=0)[::3, ::3]]),
    "records": (0, lambda: first(records())),
    "records in grey": (1, lambda: first(records((1, 3, 4)))),
    "records normalised": (1e-4, lambda: first(records(mean_r=9, mean_b=3, std_g=4, scale=0.5))),
    "records mirrored": (0, lambda: first(records(mirror=True, dtype="uint8"))),
    "records as int8": (0, lambda: first(records(mean_r=100, dtype="int8"))),
    "records resized": (1, lambda: first(records(resize=5))),
    "records padded": (0, lambda: first(records((3, 14, 1), pad=2, fill_value=7))),
    "records enlarged": (1, lambda: first(records((3, 15, 1)))),
    "records rotated": (1, lambda: first(records(rotate=30))),
    "records scaled": (1, lambda: first(records(min_random_scale=0.5, max_random_scale=0.5))),
    "records cropped": (1, lambda: first(records(min_crop_size=8, max_crop_size=8))),
    "records less a mean image": (1e-4, lambda: first(records(mean_img="mean.bin"))),
    "passes over records": (0, lambda: passes(records(batch_size=3))),
    "scenes": (1, lambda: first(scenes())[:1]),
    "scenes fitted": (1, lambda: first(scenes(resize_mode="fit", mean_r=5))[:1]),
    "labels of scenes": (0, lambda: first(scenes(rand_mirror_prob=1, resize_mode="fit"))[1:]),
    "passes over a table": (0, lambda: passes(table(), "data")),
    "passes over a table, not round": (0, lambda: passes(table(round_batch=False), "data")),
    "mnist": (
        0,
        lambda: first(
            mx.io.MNISTIter(image="digits", label="classes", batch_size=2, shuffle=False)
        ),
    ),
    "ImageIter": (0, lambda: first(listed("pad"))),
    "ImageIter pads": (0, lambda: passes(listed("pad"))),
    "ImageIter discards": (0, lambda: passes(listed("discard"))),
    "ImageIter rolls over": (0, lambda: passes(listed("roll_over"))),
    "ImageDetIter": (0, lambda: first(mx.image.ImageDetIter(2, (3, 2, 2), "objects.rec"))[1:]),
    "resize_short": (1, lambda: [mx.image.resize_short(whole(), 3)]),
    "random_crop": (0, lambda: mx.image.random_crop(whole(), (3, 2))),
    "center_crop": (1, lambda: mx.image.center_crop(whole(), (2, 15))),
    "random_size_crop": (1, lambda: mx.image.random_size_crop(whole(), (3, 2), 0.1, (0.7, 1.3))),
    "border": (0, lambda: [mx.image.copyMakeBorder(small(), 1, 0, 0, 1, values=(1, 2, 3))]),
    "brightness": (1e-3, lambda: [mx.image.BrightnessJitterAug(0.5)(small("float32"))]),
    "contrast": (1e-3, lambda: [mx.image.ContrastJitterAug(0.5)(small("float32"))]),
    "saturation": (1e-3, lambda: [mx.image.SaturationJitterAug(0.5)(small("float32"))]),
    "hue": (0.5, lambda: [mx.image.HueJitterAug(0.5)(small("float32"))]),  # MXNet's YIQ is rounded.
    "grey": (1e-3, lambda: [mx.image.RandomGrayAug(1)(small("float32"))]),
    "augmenters": (
        1e-3,
        lambda: first(
            mx.image.ImageIter(
                1, (3, 2, 2), path_imgrec="plain.rec", mean=True, std=True, pca_noise=0.1
            )
        ),
    ),
    "Rotate": (1e-5, lambda: [T.Rotate(30)(T.ToTensor()(small()))]),
    "Rotate in": (1e-5, lambda: [T.Rotate(-20, zoom_in=True)(T.ToTensor()(small()))]),
    "Rotate out": (1e-5, lambda: [T.Rotate(110, zoom_out=True)(T.ToTensor()(small()))]),
    "Resize": (1, lambda: [T.Resize(3, keep_ratio=True)(whole())]),
    "CropResize": (1, lambda: [T.CropResize(1, 2, 8, 6, (3, 2), 1)(whole())]),
    "RandomResizedCrop": (1, lambda: [T.RandomResizedCrop(3)(whole())]),
    "Compose": (
        1e-5,
        lambda: [
            T.Compose([T.CenterCrop(3), T.ToTensor(), T.Normalize((0.1, 0.2, 0.3), 0.5)])(whole())
        ],
    ),
}


def results(name):
    random.seed(0)
    np.random.seed(0)
    arrays = [x.asnumpy() if hasattr(x, "asnumpy") else np.array(x) for x in CASES[name][1]()]
    return [
        [list(x.shape), x.dtype.name, x.ravel().astype(float).round(6).tolist()] for x in arrays
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files()
        lines = [f"{json.dumps(name)}: {json.dumps(results(name))}" for name in CASES]
        print("{\n" + ",\n".join(lines) + "\n}")

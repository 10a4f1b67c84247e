"""Train a small convolutional network, export it, load it again and predict.

    python examples/digits.py                  # scikit-learn's 8x8 handwritten digits
    python examples/digits.py --data FOLDER    # MNIST or Fashion-MNIST as IDX files

This is plain MXNet code: it runs unchanged on Apache MXNet 1.9.1.
"""

from __future__ import annotations

import argparse
import gzip
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from tqdm import tqdm

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn

Split = tuple[np.ndarray, np.ndarray]
"""Images of shape (count, 1, height, width) with values from 0 to 1, and their labels."""

BATCH_SIZE = 64
PREDICTION_BATCH_SIZE = 500


def load_digits(seed: int) -> tuple[Split, Split]:
    """The UCI optical digits (Alpaydin and Kaynak), with a random quarter held out."""
    from sklearn import datasets

    digits = datasets.load_digits()
    order = np.random.default_rng(seed).permutation(len(digits.target))
    images = digits.images[order, None].astype("float32") / 16
    labels = digits.target[order].astype("float32")
    held_out = len(labels) // 4
    return (images[held_out:], labels[held_out:]), (images[:held_out], labels[:held_out])


def read_idx(folder: Path, name: str, rank: int) -> np.ndarray:
    path = next((p for p in (folder / name, folder / f"{name}.gz") if p.is_file()), None)
    if path is None:
        sys.exit(f"{folder} has neither {name} nor {name}.gz")
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if not content.startswith(bytes([0, 0, 8, rank])):
            raise ValueError(f"it is not an IDX file of bytes in {rank} dimensions")
        shape = np.frombuffer(content, ">u4", count=rank, offset=4)
        return np.frombuffer(content, "uint8", offset=4 + 4 * rank).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        sys.exit(f"Cannot read {path}: {error}")


def load_idx_split(folder: Path, prefix: str) -> Split:
    images = read_idx(folder, f"{prefix}-images-idx3-ubyte", rank=3)
    labels = read_idx(folder, f"{prefix}-labels-idx1-ubyte", rank=1)
    if len(images) != len(labels):
        sys.exit(f"{folder} has {len(images)} {prefix} images but {len(labels)} labels")
    return images[:, None].astype("float32") / 255, labels.astype("float32")


def make_network(classes: int) -> nn.HybridSequential:
    net = nn.HybridSequential()
    with net.name_scope():
        for channels in (32, 64):
            net.add(
                nn.Conv2D(channels, kernel_size=3, padding=1, use_bias=False),
                nn.BatchNorm(),
                nn.Activation("relu"),
                nn.MaxPool2D(2),
            )
        net.add(nn.Flatten(), nn.Dense(128, activation="relu"), nn.Dense(classes))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    return net


def train(net: gluon.HybridBlock, split: Split, epochs: int) -> None:
    batches = gluon.data.DataLoader(
        gluon.data.ArrayDataset(*split), batch_size=BATCH_SIZE, shuffle=True, last_batch="rollover"
    )
    steps = epochs * len(split[1]) // BATCH_SIZE
    schedule = mx.lr_scheduler.CosineScheduler(max(steps, 1), base_lr=0.002)
    trainer = gluon.Trainer(
        net.collect_params(), "adam", {"learning_rate": schedule.base_lr, "lr_scheduler": schedule}
    )
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    cross_entropy.hybridize()
    with tqdm(total=steps, unit="batch") as progress:
        for epoch in range(1, epochs + 1):
            progress.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            for images, labels in batches:
                with autograd.record():
                    loss = cross_entropy(net(images), labels)
                loss.backward()
                trainer.step(BATCH_SIZE)
                progress.set_postfix(loss=f"{loss.mean().asscalar():.4f}", refresh=False)
                progress.update()


def predict(net: gluon.Block, images: np.ndarray) -> np.ndarray:
    """One row of class scores for each image."""
    batches = np.split(images, range(PREDICTION_BATCH_SIZE, len(images), PREDICTION_BATCH_SIZE))
    return np.concatenate([net(mx.nd.array(batch)).asnumpy() for batch in batches])


def export_and_reload(net: gluon.HybridBlock, prefix: str) -> gluon.SymbolBlock:
    net.export(prefix)
    return gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, help="default: 15, or 3 with --data")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--export", metavar="PREFIX", help="keep the exported files here")
    options = parser.parse_args()
    epochs = (3 if options.data else 15) if options.epochs is None else options.epochs
    if epochs < 1:
        parser.error("--epochs must be at least 1")

    np.random.seed(options.seed)  # DataLoader shuffles with NumPy's generator.
    mx.random.seed(options.seed)
    if options.data:
        training, held_out = (load_idx_split(options.data, name) for name in ("train", "t10k"))
    else:
        training, held_out = load_digits(options.seed)
    net = make_network(classes=int(training[1].max()) + 1)
    train(net, training, epochs)

    images, labels = held_out
    scores = predict(net, images)
    accuracy = (scores.argmax(axis=1) == labels).mean()
    print(f"Accuracy on {len(labels)} held-out images: {accuracy:.2%}")

    with tempfile.TemporaryDirectory() as folder:
        reloaded = export_and_reload(net, options.export or f"{folder}/digits")
    reloaded_scores = predict(reloaded, images)
    print("Reloaded network predicts:", reloaded_scores[:12].argmax(axis=1))
    print("The true labels are:      ", labels[:12].astype(int))
    if not np.allclose(reloaded_scores, scores, rtol=1e-4, atol=1e-4):
        sys.exit("The reloaded network disagrees with the one that was exported.")


if __name__ == "__main__":
    main()

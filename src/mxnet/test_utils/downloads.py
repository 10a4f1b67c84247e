"""Fetching the data sets and models that examples use."""

import bz2
import gzip
import os
import shutil
import zipfile
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import numpy as np

import mxnet as mx
from remx.files import atomic_write

__all__ = [
    "download", "download_model", "get_bz2_data", "get_cifar10", "get_mnist", "get_mnist_iterator",
    "get_mnist_pkl", "get_mnist_ubyte", "get_zip_data",
]  # fmt: skip

DATA_URL = "http://data.mxnet.io"
_MNIST_FILES = {
    "train_data": "train-images-idx3-ubyte",
    "train_label": "train-labels-idx1-ubyte",
    "test_data": "t10k-images-idx3-ubyte",
    "test_label": "t10k-labels-idx1-ubyte",
}
_MODELS = {  # The common start of the addresses of a model's two files.
    "imagenet1k-inception-bn": "imagenet/inception-bn/Inception-BN",
    **{
        f"imagenet1k-resnet-{n}": f"imagenet/resnet/{n}-layers/resnet-{n}"
        for n in (18, 34, 50, 101, 152)
    },
    **{f"imagenet1k-resnext-{n}": f"imagenet/resnext/{n}-layers/resnext-{n}" for n in (50, 101)},
    "imagenet1k-resnext-101-64x4d": "imagenet/resnext/101-layers/resnext-101-64x4d",
    "imagenet11k-resnet-152": "imagenet-11k/resnet-152/resnet-152",
    **{
        f"imagenet11k-place365ch-resnet-{n}": f"imagenet-11k-place365-ch/resnet-{n}"
        for n in (50, 152)
    },
}


def download(
    url: str,
    fname: str | None = None,
    dirname: str | None = None,
    overwrite: bool = False,
    retries: int = 5,
) -> str:
    """Save `url` as `dirname/fname`, by default under its own name, and give that path.

    A file that is already there is kept unless `overwrite`. A failure leaves no partial file.
    """
    from mxnet.gluon import _download

    name = fname or urlsplit(url).path.rpartition("/")[2]
    if not name:
        raise ValueError(f"{url} does not end in a file name: pass one as `fname`")
    return _download.download(url, os.path.join(dirname or "", name), overwrite, retries=retries)


def download_model(
    model_name: str, dst_dir: str = "./", meta_info: Mapping[str, Mapping[str, str]] | None = None
) -> tuple[str, int] | tuple[None, int]:
    """Fetch a checkpoint and give its prefix and epoch, or `(None, 0)` for an unknown name.

    `meta_info` maps names to the addresses of their "symbol" and "params".
    """
    if meta_info is None:
        meta_info = {
            name: {
                "symbol": f"{DATA_URL}/models/{stem}-symbol.json",
                "params": f"{DATA_URL}/models/{stem}-{126 if 'inception' in name else 0:04}.params",
            }
            for name, stem in _MODELS.items()
        }
    if model_name not in meta_info:
        return None, 0
    prefix = os.path.join(dst_dir, model_name)
    download(meta_info[model_name]["symbol"], f"{prefix}-symbol.json")
    download(meta_info[model_name]["params"], f"{prefix}-0000.params")
    return prefix, 0


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Fetch a zip archive as `data_origin_name`, and unpack it into `data_dir`."""
    with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
        archive.extractall(data_dir)


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Fetch a bz2 file, and leave its content in `data_dir` as `data_name`."""
    target = os.path.join(data_dir, data_name)
    if not os.path.exists(target):
        packed = download(url, data_origin_name, data_dir)
        with bz2.open(packed) as source, atomic_write(target) as file:
            shutil.copyfileobj(source, file)
        os.remove(packed)


def get_mnist() -> dict[str, np.ndarray]:
    """MNIST, by LeCun, Cortes and Burges: "train_data", "train_label", and the same for "test".

    Images are float32 in [0, 1], of shape (count, 1, 28, 28). The files go to the current folder.
    """
    parts = {}
    for key, name in _MNIST_FILES.items():
        with gzip.open(download(f"{DATA_URL}/data/mnist/{name}.gz")) as file:
            shape = np.frombuffer(file.read(4 * file.read(4)[3]), ">u4")
            values = np.frombuffer(file.read(), np.uint8).reshape(shape.tolist())
        is_image = values.ndim == 3
        parts[key] = (
            values[:, None].astype(np.float32) / 255 if is_image else values.astype(np.int8)
        )
    return parts


def get_mnist_pkl() -> None:
    """Fetch MNIST as `data/mnist.pkl.gz`."""
    download("http://deeplearning.net/data/mnist/mnist.pkl.gz", dirname="data")


def _unpack_if_missing(archive: str, *files: str) -> None:
    if not all(os.path.exists(os.path.join("data", name)) for name in files):
        get_zip_data("data", f"{DATA_URL}/mxnet/data/{archive}", archive)


def get_mnist_ubyte() -> None:
    """Fetch MNIST's four idx files into `data`."""
    _unpack_if_missing("mnist.zip", *_MNIST_FILES.values())


def get_cifar10() -> None:
    """Fetch Krizhevsky's CIFAR-10 as RecordIO files in `data/cifar`."""
    names = (f"cifar/{part}.{kind}" for part in ("train", "test") for kind in ("rec", "lst"))
    _unpack_if_missing("cifar10.zip", *names)


def get_mnist_iterator(
    batch_size: int, input_shape: tuple[int, ...], num_parts: int = 1, part_index: int = 0
) -> tuple[Any, ...]:
    """Iterators over MNIST for training and validation; flat unless `input_shape` has 3 axes."""
    get_mnist_ubyte()
    return tuple(
        mx.io.MNISTIter(  # type: ignore[attr-defined]
            image=f"data/{_MNIST_FILES[f'{part}_data']}",
            label=f"data/{_MNIST_FILES[f'{part}_label']}",
            batch_size=batch_size,
            flat=len(input_shape) != 3,
            num_parts=num_parts,
            part_index=part_index,
        )
        for part in ("train", "test")
    )

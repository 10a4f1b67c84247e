"""Data sets of uint8 images of shape `(height, width, channels)`, with their labels.

A `transform` takes the image and the label, and gives the sample.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet.base import data_dir
from mxnet.gluon._download import _get_repo_file_url, check_sha1, download
from mxnet.gluon.data.dataset import Dataset, RecordFileDataset, _DownloadedDataset
from mxnet.image.functions import adopted, imdecode, imread
from remx import images
from remx.errors import MXNetError
from remx.files import atomic_write
from remx.formats.recordio import split

__all__ = [
    "CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset",
]  # fmt: skip
type Transform = Callable[..., Any] | None


class _Published(_DownloadedDataset):
    """Its files are given as pairs of a name and a SHA-1 hash."""

    _namespace: str

    def __init__(self, root: Any = None, train: bool = True, transform: Transform = None) -> None:
        self._train = train
        super().__init__(root or os.path.join(data_dir(), "datasets", self._namespace), transform)

    def _fetch(self, name: str, sha1: str) -> str:
        url = _get_repo_file_url(f"gluon/dataset/{self._namespace}", name)
        try:
            return download(url, self._root, sha1_hash=sha1)
        except (OSError, RuntimeError, UserWarning) as error:
            raise MXNetError(f"cannot download {url}: {error}. Put it in {self._root}") from error


class MNIST(_Published):
    """Handwritten digits of 28 by 28 pixels, by LeCun, Cortes and Burges.

    They are downloaded to `root`, by default `datasets/mnist` under MXNET_HOME.
    """

    _namespace = "mnist"
    _train_data = "train-images-idx3-ubyte.gz", "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d"
    _train_label = "train-labels-idx1-ubyte.gz", "2a80914081dc54586dbdf242f9805a6b8d2a15fc"
    _test_data = "t10k-images-idx3-ubyte.gz", "c3a25af1f52dad7f726cce8cacb138654b760d48"
    _test_label = "t10k-labels-idx1-ubyte.gz", "763e7fa3757d93b0cdec073cef058b2004252c17"

    def _get_data(self) -> None:
        from remx.formats.idx import read_idx

        data = self._train_data if self._train else self._test_data
        label = self._train_label if self._train else self._test_label
        self._data = adopted(read_idx(self._fetch(*data), 3)[..., None])
        self._label = read_idx(self._fetch(*label), 1).astype(np.int32)


class FashionMNIST(MNIST):
    """Zalando's pictures of clothing, in the form of `MNIST`."""

    _namespace = "fashion-mnist"
    _train_data = "train-images-idx3-ubyte.gz", "0cf37b0d40ed5169c6b3aba31069a9770ac9043d"
    _train_label = "train-labels-idx1-ubyte.gz", "236021d52f1e40852b06a4c3008d8de8aef1e40b"
    _test_data = "t10k-images-idx3-ubyte.gz", "626ed6a7c06dd17c0eec72fa3be1740f146a2863"
    _test_label = "t10k-labels-idx1-ubyte.gz", "17f9ab60e7257a1620f4ad76bbbaf857c3920701"


class CIFAR10(_Published):
    """Krizhevsky's colour pictures of 32 by 32 pixels in ten classes, downloaded to `root`."""

    _namespace = "cifar10"
    _archive_file = "cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891"
    _train_data = [
        ("data_batch_1.bin", "aadd24acce27caa71bf4b10992e9e7b2d74c2540"),
        ("data_batch_2.bin", "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795"),
        ("data_batch_3.bin", "1dd00a74ab1d17a6e7d73e185b69dbf31242f295"),
        ("data_batch_4.bin", "aab85764eb3584312d3c7f65fd2fd016e36a258e"),
        ("data_batch_5.bin", "26e2849e66a845b7f1e4614ae70f4889ae604628"),
    ]
    _test_data = [("test_batch.bin", "67eb016db431130d61cd03c7ad570b013799c88c")]
    _label_bytes, _fine_label = 1, False

    def _get_data(self) -> None:
        files = self._train_data if self._train else self._test_data
        paths = {os.path.join(self._root, name): sha1 for name, sha1 in files}
        if not all(os.path.exists(path) and check_sha1(path, sha1) for path, sha1 in paths.items()):
            self._unpack(self._fetch(*self._archive_file))
        pictures, labels = zip(*map(self._read_batch, paths))
        self._data = adopted(np.ascontiguousarray(np.concatenate(pictures)))
        self._label = np.concatenate(labels)

    def _unpack(self, path: str) -> None:
        """Only the expected names are written, whatever paths the archive holds."""
        import tarfile

        wanted = dict(self._train_data + self._test_data)
        with tarfile.open(path) as archive:
            for member in archive:
                name = os.path.basename(member.name)
                if name in wanted and (content := archive.extractfile(member)):
                    with atomic_write(os.path.join(self._root, name)) as file:
                        file.write(content.read())

    def _read_batch(self, filename: str) -> tuple[np.ndarray, np.ndarray]:
        rows = np.fromfile(filename, np.uint8).reshape(-1, self._label_bytes + 3 * 32 * 32)
        pictures = rows[:, self._label_bytes :].reshape(-1, 3, 32, 32)
        return np.moveaxis(pictures, 1, -1), rows[:, int(self._fine_label)].astype(np.int32)


class CIFAR100(CIFAR10):
    """Like `CIFAR10`, with 20 classes, or 100 if `fine_label`."""

    _namespace = "cifar100"
    _archive_file = "cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b"
    _train_data = [("train.bin", "e207cd2e05b73b1393c74c7f5e7bea451d63e08e")]
    _test_data = [("test.bin", "8fb6623e830365ff53cf14adec797474f5478006")]
    _label_bytes = 2

    def __init__(
        self,
        root: Any = None,
        fine_label: bool = False,
        train: bool = True,
        transform: Transform = None,
    ) -> None:
        self._fine_label = bool(fine_label)
        super().__init__(root, train, transform)


class ImageRecordDataset(RecordFileDataset):
    """The images of a `.rec` file: RGB for `flag` 1, and grey for 0."""

    def __init__(self, filename: Any, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform
        images.opencv()  # Forked workers then need not import it for each pass.

    def __getitem__(self, idx: Any) -> Any:
        record = super().__getitem__(idx)
        try:
            header, content = split(record)
            sample = imdecode(content, self._flag), header.label
        except MXNetError as error:
            raise MXNetError(f"{self.filename}, key {self._record.keys[idx]}: {error}") from None
        return sample if self._transform is None else self._transform(*sample)


class ImageFolderDataset(Dataset):
    """The JPEG and PNG files in the folders under `root`, with a class for each folder.

    `synsets` names the classes, and `items` holds each image's path and class.
    """

    def __init__(self, root: Any, flag: int = 1, transform: Transform = None) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._exts = [".jpg", ".jpeg", ".png"]
        self._list_images(self._root)
        images.opencv()  # Forked workers then need not import it for each pass.

    def _list_images(self, root: str) -> None:
        def paths_in(folder: str) -> list[str]:
            return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]

        folders = list(filter(os.path.isdir, paths_in(root)))
        found = [(path, label) for label, folder in enumerate(folders) for path in paths_in(folder)]
        self.synsets = list(map(os.path.basename, folders))
        self.items = [item for item in found if os.path.splitext(item[0])[1].lower() in self._exts]
        if others := {*paths_in(root), *dict(found)} - {*folders, *dict(self.items)}:
            warnings.warn(
                f"Leaving out {len(others)} paths such as {min(others)}: images must lie in a "
                f"class's folder and end in one of {self._exts}",
                stacklevel=3,
            )

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        sample = imread(path, self._flag), label
        return sample if self._transform is None else self._transform(*sample)

    def __len__(self) -> int:
        return len(self.items)

"""Published models, data sets and embeddings, kept on disk and checked against their hashes."""

import logging
import os
import shutil
import tempfile
import zipfile

from mxnet.base import MXNetError, data_dir
from mxnet.gluon._download import check_sha1, download
from mxnet.gluon._parameter_dict import Path
from remx.files import atomic_write


class DownloadError(MXNetError):
    """A published file is not on disk, and could not be fetched."""


def folder(root: Path | None, *default: str) -> str:
    """`root`, or else the folder `default` under MXNET_HOME."""
    return os.path.expanduser(os.path.join(data_dir(), *default) if root is None else root)


def obtain(path: str, sha1: str, url: str, archive_sha1: str | None = None) -> str:
    """Make sure that `path` has the hash `sha1`, fetching it from `url` if need be.

    From a zip archive only the file of that name is taken, so the archive has no say in where
    anything is written. An archive that lies beside `path` is used in place of a download.
    """
    if os.path.exists(path):
        if check_sha1(path, sha1):
            return path
        logging.warning("%s does not have the SHA-1 hash %s: fetching it again", path, sha1)
    directory, name = os.path.split(os.path.abspath(path))
    os.makedirs(directory, exist_ok=True)
    source = os.path.join(directory, url.rpartition("/")[2])
    is_archive = source.endswith(".zip")
    try:
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            if not (is_archive and os.path.exists(source)):
                source = download(url, scratch, sha1_hash=archive_sha1)
            if is_archive:
                source = _extract(source, name, os.path.join(scratch, name))
            if not check_sha1(source, sha1):
                raise ValueError("the file that came has another hash")
            os.replace(source, path)
    except (OSError, RuntimeError, UserWarning, ValueError, zipfile.BadZipFile) as error:
        raise DownloadError(
            f"Cannot get {name} from {url}: {error}\nPut that file (SHA-1 {sha1}) at {path}, or "
            "set MXNET_GLUON_REPO to a mirror."
        ) from error
    return path


def _extract(archive_path: str, name: str, target: str) -> str:
    with zipfile.ZipFile(archive_path) as archive:
        found = [entry for entry in archive.namelist() if entry.rpartition("/")[2] == name]
        if not found:
            raise ValueError(f"{archive_path} holds no file of that name")
        with archive.open(found[0]) as packed, atomic_write(target) as file:
            shutil.copyfileobj(packed, file)
    return target

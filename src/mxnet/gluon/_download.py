"""Fetching files, and checking them."""

import hashlib
import logging
import os
import warnings

from mxnet.gluon._parameter_dict import Path
from remx.files import atomic_write

_DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_PATIENCE = 60  # Seconds that a server may stay silent.
_QUIET = 1  # Seconds after which a download shows its progress.


def check_sha1(filename: Path, sha1_hash: str) -> bool:
    """Whether the file has this SHA-1 hash, given in hexadecimal."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash.lower()


def download(
    url: str,
    path: Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Save `url` to a file, or under its own name in a directory, and give the file's path.

    A file that is there already is kept, unless `overwrite` or it does not have `sha1_hash`.
    A download that fails, after `retries` further attempts, leaves the path as it was.
    """
    import requests

    if retries < 0:
        raise AssertionError(f"retries cannot be negative, got {retries}")
    target = os.path.expanduser("" if path is None else path)
    if not target or os.path.isdir(target):
        name = url.rpartition("/")[2]
        if not name:
            raise AssertionError(f"{url} does not end in a file name: pass one as `path`")
        target = os.path.join(target, name)
    if not verify_ssl:
        warnings.warn("Unverified HTTPS request: verify_ssl=False trusts any server", stacklevel=2)
    if (
        not overwrite
        and os.path.exists(target)
        and (not sha1_hash or check_sha1(target, sha1_hash))
    ):
        return target
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    for _ in range(retries):
        try:
            return _fetch(url, target, sha1_hash, verify_ssl)
        except (requests.RequestException, RuntimeError, UserWarning) as error:
            logging.warning("Trying %s again after: %s", url, error)
    return _fetch(url, target, sha1_hash, verify_ssl)


def _fetch(url: str, target: str, sha1_hash: str | None, verify_ssl: bool) -> str:
    import requests
    from tqdm import tqdm

    logging.info("Downloading %s from %s", target, url)
    digest = hashlib.sha1()
    with (
        requests.get(url, stream=True, verify=verify_ssl, timeout=_PATIENCE) as response,
        atomic_write(target) as file,
    ):
        if response.status_code != 200:
            raise RuntimeError(f"Failed downloading {url}: status {response.status_code}")
        name, size = os.path.basename(target), int(response.headers.get("Content-Length", 0))
        with tqdm(desc=name, total=size, unit="B", unit_scale=True, delay=_QUIET) as progress:
            for chunk in response.iter_content(1 << 16):
                digest.update(chunk)
                progress.update(file.write(chunk))
        if sha1_hash and digest.hexdigest() != sha1_hash.lower():
            raise UserWarning(f"{url} has the SHA-1 hash {digest.hexdigest()}, not {sha1_hash}")
    return target


def _get_repo_url() -> str:
    """Where models and data sets are kept: MXNET_GLUON_REPO, or else Apache's bucket."""
    return os.environ.get("MXNET_GLUON_REPO", _DEFAULT_REPO).removesuffix("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"

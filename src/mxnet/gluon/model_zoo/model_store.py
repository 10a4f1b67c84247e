"""The files of published weights. `root` is `models` under MXNET_HOME unless it is given."""

import json
import os
import pathlib

from mxnet.gluon._download import _get_repo_file_url
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon._repository import folder, obtain

__all__ = ["get_model_file", "purge"]

# GluonNLP adds its own models to this table.
_model_sha1: dict[str, str] = json.loads(
    pathlib.Path(__file__).with_name("hashes.json").read_bytes()
)


def short_hash(name: str) -> str:
    """The start of a model's hash, which is part of its file's name."""
    if name not in _model_sha1:
        raise ValueError(f"No weights are published for {name!r}")
    return _model_sha1[name][:8]


def get_model_file(name: str, root: Path | None = None) -> str:
    """The path of a model's weights, which are downloaded if they are missing or damaged."""
    stem = f"{name}-{short_hash(name)}"
    path = os.path.join(folder(root, "models"), f"{stem}.params")
    return obtain(path, _model_sha1[name], _get_repo_file_url("gluon/models", f"{stem}.zip"))


def purge(root: Path | None = None) -> None:
    """Delete every `.params` file in the folder."""
    for file in pathlib.Path(folder(root, "models")).glob("*.params"):
        file.unlink()

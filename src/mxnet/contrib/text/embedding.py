"""Vectors for tokens, read from text files."""

import codecs
import json
import os
import pathlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray, registry
from mxnet.base import _as_list
from mxnet.contrib.text.vocab import Vocabulary
from mxnet.gluon._download import _get_repo_file_url
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon._repository import folder, obtain
from mxnet.ndarray import NDArray

_HASHES = json.loads(pathlib.Path(__file__).with_name("hashes.json").read_bytes())


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a vector for each token."""

    pretrained_file_name_sha1: dict[str, str] = {}
    pretrained_archive_name_sha1: dict[str, str] = {}
    _idx_to_vec: Any = None

    @property
    def idx_to_vec(self) -> Any:
        """The vectors, as the rows of an array."""
        return self._idx_to_vec

    @property
    def vec_len(self) -> int:
        """The length of each vector."""
        return self._idx_to_vec.shape[1]

    @classmethod
    def _check_pretrained_file_names(cls, pretrained_file_name: str) -> None:
        if pretrained_file_name not in cls.pretrained_file_name_sha1:
            known = ", ".join(cls.pretrained_file_name_sha1)
            raise KeyError(f"{cls.__name__} has no file {pretrained_file_name!r}. It has: {known}")

    @classmethod
    def _get_download_file_name(cls, pretrained_file_name: str) -> str:
        """The archive that holds a file, or the file itself if it is published unpacked."""
        archives = cls.pretrained_archive_name_sha1
        holders = [
            name for name in archives if pretrained_file_name.startswith(name[: -len("zip")])
        ]
        return max(holders, key=len, default=pretrained_file_name)

    @classmethod
    def _get_pretrained_file(cls, embedding_root: Path | None, pretrained_file_name: str) -> str:
        family, source = cls.__name__.lower(), cls._get_download_file_name(pretrained_file_name)
        return obtain(
            os.path.join(folder(embedding_root, "embeddings"), family, pretrained_file_name),
            cls.pretrained_file_name_sha1[pretrained_file_name],
            _get_repo_file_url(f"gluon/embeddings/{family}", source),
            cls.pretrained_archive_name_sha1.get(source),
        )

    def _load_embedding(
        self,
        pretrained_file_path: Path,
        elem_delim: str,
        init_unknown_vec: Callable[..., NDArray],
        encoding: str = "utf8",
    ) -> None:
        vectors = _read_vectors(os.path.expanduser(pretrained_file_path), elem_delim, encoding)
        unknown = init_unknown_vec(shape=len(next(iter(vectors.values())))).asnumpy()
        self._number(dict.fromkeys([*self._idx_to_token, *vectors]))
        rows = [vectors.get(token, unknown) for token in self._idx_to_token]
        self._idx_to_vec = ndarray.array(np.stack(rows))

    def _build_embedding_for_vocabulary(self, vocabulary: Vocabulary | None) -> None:
        if vocabulary is not None:
            self._gather(vocabulary, [self])

    def _gather(self, vocabulary: Vocabulary, sources: Sequence[_TokenEmbedding]) -> None:
        """Take the tokens of `vocabulary`, each with its vectors in all `sources` end to end."""
        if not isinstance(vocabulary, Vocabulary):
            raise AssertionError(f"Expected a Vocabulary, got {type(vocabulary).__name__}")
        known = vocabulary.idx_to_token[1:]
        parts = [source.get_vecs_by_tokens([source.unknown_token, *known]) for source in sources]
        self._idx_to_vec = ndarray.concat(*parts, dim=1)
        self._unknown_token = vocabulary.unknown_token
        self._reserved_tokens = vocabulary.reserved_tokens
        self._number(vocabulary.idx_to_token)

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> NDArray:
        """The vector of a token, or a row for each of a list of tokens.

        With `lower_case_backup`, a token that is not known is looked up again in lower case.
        """
        if not isinstance(tokens, list):
            return self.get_vecs_by_tokens([tokens], lower_case_backup)[0]
        if lower_case_backup:
            tokens = [token if token in self._token_to_idx else token.lower() for token in tokens]
        return ndarray.take(self._idx_to_vec, ndarray.array(self.to_indices(tokens), dtype="int64"))

    def update_token_vectors(self, tokens: Any, new_vectors: NDArray) -> None:
        """Replace the vector of a known token, or those of a list of known tokens."""
        tokens = tokens if isinstance(tokens, list) else [tokens]
        rows = new_vectors.reshape(1, -1) if new_vectors.ndim == 1 else new_vectors
        if rows.shape != (expected := (len(tokens), self.vec_len)):
            raise AssertionError(f"new_vectors has the shape {new_vectors.shape}, not {expected}")
        if unknown := [token for token in tokens if token not in self._token_to_idx]:
            raise ValueError(
                f"{unknown[0]!r} is not in the vocabulary. The vector of all unknown tokens is "
                f"that of {self.unknown_token!r}"
            )
        self._idx_to_vec[ndarray.array(self.to_indices(tokens), dtype="int64")] = rows


def _read_vectors(path: str, delimiter: str, encoding: str) -> dict[Any, np.ndarray]:
    """A line holds a token and its numbers. fastText's first line, of two counts, is skipped."""
    if not os.path.isfile(path):
        raise ValueError(f"There is no file of embeddings at {path}")
    vectors: dict[Any, np.ndarray] = {}
    length = 0
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    with open(path, encoding="utf-8-sig" if is_utf8 else encoding) as file:
        for number, line in enumerate(file, 1):
            token, *values = line.rstrip().split(delimiter)
            is_header = number == 1 and len(values) == 1 and (token + values[0]).isdecimal()
            if is_header or not (token or values):
                continue
            length = length or len(values)
            if not values or len(values) != length:
                raise AssertionError(
                    f"{path}, line {number}: expected a token and {length or 'some'} numbers, "
                    f"separated by {delimiter!r}, but found {len(values)} numbers"
                )
            if token in vectors:
                warnings.warn(f"{path}, line {number}: {token!r} is repeated", stacklevel=2)
                continue
            try:
                vectors[token] = np.array(values, np.float32)
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
    if not vectors:
        raise ValueError(f"{path} holds no vectors")
    return vectors


def register(embedding_cls: type) -> type:
    """Let `create` find a class of embeddings by its name. Use it as a decorator."""
    return registry.get_register_func(_TokenEmbedding, "token embedding")(embedding_cls)


def create(embedding_name: str, **kwargs: Any) -> Any:
    """Make the registered embedding of this name, such as 'glove' or 'fasttext'."""
    return registry.get_create_func(_TokenEmbedding, "token embedding")(embedding_name, **kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """The published files of one embedding, or a dict of those of each."""
    classes = registry.get_registry(_TokenEmbedding)
    files = {name: list(cls.pretrained_file_name_sha1) for name, cls in classes.items()}
    if embedding_name is not None and embedding_name.lower() not in files:
        raise KeyError(f"There is no embedding {embedding_name!r}. There are: {', '.join(files)}")
    return files if embedding_name is None else files[embedding_name.lower()]


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a file with a line for each token: the token, then its numbers.

    Tokens without a line get `init_unknown_vec(shape=...)`. With `vocabulary`, its tokens and
    indices are taken in place of the file's. Further arguments are those of `Vocabulary`.
    """

    def __init__(
        self,
        pretrained_file_path: Path,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Callable[..., NDArray] = ndarray.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        self._build_embedding_for_vocabulary(vocabulary)


class _PublishedEmbedding(CustomEmbedding):
    _default_file: str

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: Path | None = None,
        init_unknown_vec: Callable[..., NDArray] = ndarray.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        name = pretrained_file_name or self._default_file
        self._check_pretrained_file_names(name)
        path = self._get_pretrained_file(embedding_root, name)
        super().__init__(path, " ", "utf8", init_unknown_vec, vocabulary, **kwargs)


def _hashes(family: str, suffix: str) -> dict[str, str]:
    return {name: sha1 for name, sha1 in _HASHES[family].items() if name.endswith(suffix)}


@register
class GloVe(_PublishedEmbedding):
    """The vectors of Pennington and others (2014), under the licence PDDL."""

    _default_file = "glove.840B.300d.txt"
    pretrained_file_name_sha1 = _hashes("glove", ".txt")
    pretrained_archive_name_sha1 = _hashes("glove", ".zip")


@register
class FastText(_PublishedEmbedding):
    """The vectors of Bojanowski and others (2016), under the licence CC BY-SA 3.0."""

    _default_file = "wiki.simple.vec"
    pretrained_file_name_sha1 = _hashes("fasttext", ".vec")
    pretrained_archive_name_sha1 = _hashes("fasttext", ".zip")


class CompositeEmbedding(_TokenEmbedding):
    """The tokens of `vocabulary`, each with its vectors in all `token_embeddings` end to end."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        super().__init__()
        self._gather(vocabulary, _as_list(token_embeddings))

"""The WikiText corpora of Merity and others (2016), under the licence CC BY-SA."""

import os
from collections import Counter
from typing import Any

from mxnet import ndarray
from mxnet.contrib.text.vocab import Vocabulary
from mxnet.gluon._download import _get_repo_file_url
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon._repository import folder, obtain
from mxnet.gluon.data import Dataset

__all__ = ["WikiText2", "WikiText103"]

EOS_TOKEN = "<eos>"
_SEGMENTS = {"train": "train", "validation": "valid", "test": "test"}


class _WikiText(Dataset):
    """A sample is `seq_len` word indices, and the indices of the words that follow each.

    `segment` is 'train', 'validation' or 'test'. Without `vocab`, one is built from the segment.
    """

    _name: str
    _archive_sha1: str
    _segment_sha1: dict[str, str]

    def __init__(
        self,
        root: Path | None = None,
        segment: str = "train",
        vocab: Vocabulary | None = None,
        seq_len: int = 35,
    ) -> None:
        if segment not in _SEGMENTS:
            raise ValueError(f"segment must be one of {list(_SEGMENTS)}, not {segment!r}")
        name = f"wiki.{_SEGMENTS[segment]}.tokens"
        path = os.path.join(folder(root, "datasets", self._name), name)
        url = _get_repo_file_url(f"gluon/dataset/{self._name}", f"{self._name}-v1.zip")
        obtain(path, self._segment_sha1[segment], url, self._archive_sha1)
        with open(path, encoding="utf-8") as file:
            words = [w for line in map(str.split, file) if line for w in (*line, EOS_TOKEN)]
        self.frequencies = Counter(words)
        del self.frequencies[EOS_TOKEN]
        if vocab is None:
            vocab = Vocabulary(self.frequencies, reserved_tokens=[EOS_TOKEN])
        self.vocabulary = vocab
        indices = ndarray.array(vocab.to_indices(words), dtype="int32")
        used = (len(words) - 1) // seq_len * seq_len
        self._data = indices[:used].reshape(-1, seq_len)
        self._label = indices[1 : used + 1].reshape(-1, seq_len)

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        return self._data[idx], self._label[idx]

    def __len__(self) -> int:
        return len(self._label)


class WikiText2(_WikiText):
    """Two million words of Wikipedia."""

    _name, _archive_sha1 = "wikitext-2", "3c914d17d80b1459be871a5039ac23e752a53cbe"
    _segment_sha1 = {
        "train": "863f29c46ef9d167fff4940ec821195882fe29d1",
        "validation": "0418625c8b4da6e4b5c7a0b9e78d4ae8f7ee5422",
        "test": "c7b8ce0aa086fb34dab808c5c49224211eb2b172",
    }


class WikiText103(_WikiText):
    """103 million words of Wikipedia."""

    _name, _archive_sha1 = "wikitext-103", "0aec09a7537b58d4bb65362fee27650eeaba625a"
    _segment_sha1 = {
        "train": "b7497e2dfe77e72cfef5e3dbc61b7b53712ac211",
        "validation": "c326ac59dc587676d58c422eb8a03e119582f92b",
        "test": "8a5befc548865cec54ed4273cf87dbbad60d1e47",
    }

"""Sentences as numbers, in batches of similar length."""

import itertools
import logging
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from mxnet.io import DataBatch, DataDesc, DataIter
from mxnet.rnn.base import nd
from remx.errors import MXNetValueError


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable | None = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Replace each token by its number, and give the vocabulary too.

    With no `vocab`, one is made: `invalid_key` gets `invalid_label`, and tokens get the other
    numbers from `start_label` up. A token that a given `vocab` lacks counts as `unknown_token`,
    which is added to it if need be.
    """
    growing = vocab is None
    numbers = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *numbers.values()}
    free = (number for number in itertools.count(start_label) if number not in taken)

    def encode(token: Hashable) -> int:
        if token not in numbers and not growing:
            if unknown_token is None:
                raise MXNetValueError(f"{token!r} is not in vocab, and there is no unknown_token")
            token = unknown_token
        if token not in numbers:
            numbers[token] = next(free)
        return numbers[token]

    return [list(map(encode, sentence)) for sentence in sentences], numbers


class BucketSentenceIter(DataIter):
    """Shuffled batches for a language model: the label of each token is the next one.

    Each sentence is padded with `invalid_label` to the shortest of the lengths in `buckets` that
    holds it; longer ones are dropped, as are those that do not fill a batch. By default each
    length that fills a batch is a bucket. `layout` is 'NT' or 'TN'.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        self.major_axis = layout.find("N")
        if self.major_axis not in (0, 1):
            raise MXNetValueError(f"layout is {layout!r}; it must be 'NT' or 'TN'")
        self.invalid_label, self.dtype, self.layout = invalid_label, dtype, layout
        self.data_name, self.label_name = data_name, label_name

        counts = Counter(map(len, sentences))
        lengths = sorted(buckets or [n for n, count in counts.items() if n and count >= batch_size])
        members: dict[int, list[np.ndarray]] = {}
        for sentence in sentences:
            if (place := bisect_left(lengths, len(sentence))) < len(lengths):
                row = np.full(lengths[place], invalid_label, dtype)
                row[: len(sentence)] = sentence
                members.setdefault(len(row), []).append(row)
        if not members:
            raise MXNetValueError(f"no sentence fits a bucket; the buckets are {lengths}")
        if dropped := len(sentences) - sum(map(len, members.values())):
            logging.warning("Dropped %d sentences longer than %d tokens", dropped, lengths[-1])

        self.buckets = sorted(members)
        self.data = [np.stack(members[length]) for length in self.buckets]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data = self._described(data_name, self.default_bucket_key)
        self.provide_label = self._described(label_name, self.default_bucket_key)
        self.idx = [
            (bucket, batch * batch_size)
            for bucket, rows in enumerate(self.data)
            for batch in range(len(rows) // batch_size)
        ]
        self.reset()

    def reset(self) -> None:
        random.shuffle(self.idx)
        for rows in self.data:
            np.random.shuffle(rows)
        self.curr_idx = 0

    def next(self) -> DataBatch:
        if self.curr_idx >= len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        tokens, length = self.data[bucket][start : start + self.batch_size], self.buckets[bucket]
        following = np.pad(tokens[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, label = (
            [nd.array(x.T if self.major_axis else x, dtype=self.dtype)] for x in (tokens, following)
        )
        return DataBatch(
            data,
            label,
            pad=0,
            bucket_key=length,
            provide_data=self._described(self.data_name, length),
            provide_label=self._described(self.label_name, length),
        )

    def _described(self, name: str, length: int) -> list[DataDesc]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [DataDesc(name, shape, np.dtype(self.dtype).type, self.layout)]

"""Vocabularies and word embeddings."""

from mxnet.contrib.text import embedding, utils, vocab

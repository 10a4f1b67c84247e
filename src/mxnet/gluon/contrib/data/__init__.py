"""Data sets and a sampler for language models."""

from mxnet.gluon.contrib.data import sampler, text
from mxnet.gluon.contrib.data.sampler import *

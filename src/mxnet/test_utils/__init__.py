"""Tools for testing code that uses MXNet: comparisons, gradient checks and random data."""

# ruff: noqa: I001
# Tests written for MXNet also get the names of this first group from a star import.
import bz2
import errno
import gzip
import json
import logging
import numbers
import os
import platform
import struct
import sys
import time
import traceback
import zipfile
from collections import OrderedDict
from contextlib import contextmanager

import numpy as np
import numpy.random as rnd
import numpy.testing as npt

import mxnet as mx
from mxnet.context import Context, current_context
from mxnet.ndarray import array
from mxnet.runtime import Features
from mxnet.symbol import Symbol
from mxnet.util import getenv, setenv, use_np

from mxnet.test_utils.comparison import *
from mxnet.test_utils.dense_data import *
from mxnet.test_utils.downloads import *
from mxnet.test_utils.harness import *
from mxnet.test_utils.randomness import *
from mxnet.test_utils.sparse_data import *
from mxnet.test_utils.symbolic import *
from mxnet.test_utils.training import *

__all__ = [
    name
    for name, value in list(globals().items())
    if not name.startswith("_") and getattr(value, "__package__", None) != __name__
]

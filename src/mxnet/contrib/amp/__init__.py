"""Automatic mixed precision, which remx does not have."""

from mxnet.contrib.amp import amp
from mxnet.contrib.amp.amp import init

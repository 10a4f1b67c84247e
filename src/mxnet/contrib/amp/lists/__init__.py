"""Which operators run in which precision."""

from mxnet.contrib.amp.lists import symbol_bf16, symbol_fp16
from mxnet.contrib.amp.lists import symbol_fp16 as symbol

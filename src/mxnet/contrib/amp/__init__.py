"""Automatic mixed precision: heavy operators in 16 bits, delicate ones in float32."""

from mxnet.contrib.amp import amp, lists, loss_scaler
from mxnet.contrib.amp.amp import *

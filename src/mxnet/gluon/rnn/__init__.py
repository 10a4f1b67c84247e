"""Recurrent networks: fused layers over whole sequences, and cells that take one step."""

from mxnet.gluon.rnn import rnn_cell, rnn_layer
from mxnet.gluon.rnn.rnn_cell import *
from mxnet.gluon.rnn.rnn_layer import *

"""Every recurrent cell."""

from mxnet.gluon.rnn.basic_cells import GRUCell, LSTMCell, RNNCell
from mxnet.gluon.rnn.compound_cells import (
    BidirectionalCell,
    DropoutCell,
    HybridSequentialRNNCell,
    ModifierCell,
    ResidualCell,
    SequentialRNNCell,
    ZoneoutCell,
)
from mxnet.gluon.rnn.recurrent_cell import HybridRecurrentCell, RecurrentCell

__all__ = [
    "BidirectionalCell", "DropoutCell", "GRUCell", "HybridRecurrentCell",
    "HybridSequentialRNNCell", "LSTMCell", "ModifierCell", "RNNCell", "RecurrentCell",
    "ResidualCell", "SequentialRNNCell", "ZoneoutCell",
]  # fmt: skip

"""Tables and pictures of a symbol."""

from mxnet.visualization.picture import plot_network
from mxnet.visualization.summary import print_summary

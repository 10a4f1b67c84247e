"""Data sets, the orders in which to read them, and loading them in batches."""

from mxnet.gluon.data import dataloader, dataset, sampler, vision
from mxnet.gluon.data.dataloader import DataLoader
from mxnet.gluon.data.dataset import *
from mxnet.gluon.data.sampler import *

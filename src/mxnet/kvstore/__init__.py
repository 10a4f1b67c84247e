"""Key-value stores, which sum gradients and share weights between devices and workers."""

from mxnet.kvstore import base, job, kvstore
from mxnet.kvstore.base import KVStoreBase, create
from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "create"]

job.prepare()

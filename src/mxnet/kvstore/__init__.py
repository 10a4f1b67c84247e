"""Key-value stores, which sum gradients and share weights between devices."""

from mxnet.kvstore import base, kvstore
from mxnet.kvstore.base import KVStoreBase, create
from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "create"]

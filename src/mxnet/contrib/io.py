"""A Gluon DataLoader as an iterator for Module."""

from typing import Any

from mxnet import ndarray as nd
from mxnet.io import DataDesc, DataIter


class DataLoaderIter(DataIter):
    """The `(data, label)` batches of `loader` as `dtype`. Zeros fill a short last batch."""

    def __init__(
        self,
        loader: Any,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
    ) -> None:
        self._loader, self.dtype = loader, dtype
        first = next(iter(loader), None)
        if first is None:
            raise ValueError("the loader gives no batch")
        data, label = first
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]
        self.reset()

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def iter_next(self) -> bool:
        self._batch: Any = next(self._batches, None)
        return self._batch is not None

    def getdata(self) -> list[nd.NDArray]:
        return [self._filled(self._batch[0])]

    def getlabel(self) -> list[nd.NDArray]:
        return [self._filled(self._batch[1])]

    def getpad(self) -> int:
        return self.batch_size - len(self._batch[0])

    def _filled(self, array: nd.NDArray) -> nd.NDArray:
        filled = nd.zeros((self.batch_size, *array.shape[1:]), array.context, self.dtype)
        filled[: len(array)] = array.astype(self.dtype, copy=False)
        return filled

"""Image resizing by OpenCV, whose filters and rounding trained models have come to expect."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.errors import MXNetError, MXNetValueError
from remx.graph import Dim, Primitive, Spec
from remx.primitives.tensor import Tensor, primitive


@primitive
class Resize(Primitive):
    """`cv2.resize` of each `(height, width, channels)` image on the last three axes."""

    height: Dim
    width: Dim
    interpolation: int

    def infer(self, images: Spec) -> Spec:
        return Spec((*images.shape[:-3], self.height, self.width, images.shape[-1]), images.dtype)

    def evaluate(self, images: Any) -> Any:
        import cv2

        result = np.empty(*self.infer(Spec(images.shape, images.dtype)))
        for index in np.ndindex(images.shape[:-3]):
            image = np.ascontiguousarray(images[index])
            try:
                resized = cv2.resize(
                    image, (self.width, self.height), interpolation=self.interpolation
                )
            except cv2.error as error:
                problem = f"{images.dtype} images of shape {image.shape} cannot be resized: {error}"
                raise MXNetValueError(problem) from None
            result[index] = resized.reshape(result.shape[-3:])
        return result

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        raise MXNetError("resizing has a gradient only for float images with interp=1")

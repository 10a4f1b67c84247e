"""Convolution and its two adjoints, which are each other's gradients.

Images are `[batch, channels, *space]` and weights `[filters, channels / groups, *kernel]`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.errors import ShapeError
from remx.graph import Dim, Kind, Primitive, Shape, Spec, product
from remx.primitives.contraction import PRODUCTS_PER_ELEMENT, multiply_matrices
from remx.primitives.elementwise import unify
from remx.primitives.movement import Overlay, Windows
from remx.primitives.tensor import Tensor, primitive


class Geometry(NamedTuple):
    """How a kernel moves over an image."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[tuple[Dim, Dim], ...]  # Zeros before and after each spatial axis.
    groups: int = 1

    def windows(self, kernel: Shape) -> Windows:
        return Windows(tuple(range(2, 2 + len(kernel))), kernel, self.strides, self.dilations)

    def padded(self, image: Shape) -> Shape:
        return (*image[:2], *(n + sum(pad) for n, pad in zip(image[2:], self.padding)))

    def interior(self, image: Shape) -> tuple[Any, ...]:
        """Where the image lies in the padded one."""
        return ..., *(slice(low, low + n) for n, (low, _) in zip(image[2:], self.padding))

    def output_shape(self, image: Shape, weight: Shape) -> Shape:
        rank = 2 + len(self.strides)
        fits = len(image) == len(weight) == rank and image[1] == weight[1] * self.groups
        if not fits or weight[0] % self.groups:
            raise ShapeError(
                f"data of shape {image} and a weight of shape {weight} do not make a "
                f"{rank - 2}-D convolution in {self.groups} groups"
            )
        counts = self.windows(weight[2:]).infer(Spec(self.padded(image), np.dtype(bool))).shape
        return (image[0], weight[0], *counts[2:rank])

    def patches(self, image: Any, kernel: Shape) -> Any:
        """A NumPy image as `[batch, group, values under the kernel, output positions]`."""
        padded = np.zeros(self.padded(image.shape), image.dtype)
        padded[self.interior(image.shape)] = image
        view, rank = self.windows(kernel).evaluate(padded), image.ndim
        depth = image.shape[1] // self.groups * product(kernel)
        ordered = view.transpose(0, 1, *range(rank, view.ndim), *range(2, rank))
        return ordered.reshape(len(image), self.groups, depth, product(view.shape[2:rank]))

    def grouped(self, array: Any, axis: int) -> Any:
        """Split an axis of a NumPy array into groups, and flatten those after it."""
        shape = array.shape
        split = self.groups, shape[axis] // self.groups
        return array.reshape(*shape[:axis], *split, product(shape[axis + 1 :]))


def _work(output: Spec, weight: Spec) -> Dim:
    under_kernel = product(weight.shape[1:])
    return output.size + output.size * under_kernel // (PRODUCTS_PER_ELEMENT // 2)


@primitive
class Convolve(Primitive):
    kind = Kind.CONTRACT
    geometry: Geometry

    def infer(self, image: Spec, weight: Spec) -> Spec:
        return Spec(self.geometry.output_shape(image.shape, weight.shape), image.dtype)

    def evaluate(self, image: Any, weight: Any) -> Any:
        patches = self.geometry.patches(image, weight.shape[2:])
        result = multiply_matrices(self.geometry.grouped(weight, 0), patches)
        return result.reshape(self.geometry.output_shape(image.shape, weight.shape))

    def gradient(self, grad: Tensor, _: Tensor, image: Tensor, weight: Tensor) -> Sequence[Any]:
        return (
            Tensor(ConvolveBack(self.geometry, image.shape), (grad, weight)),
            Tensor(Correlate(self.geometry, weight.shape), (image, grad)),
        )

    def work(self, result: Spec, *operands: Spec) -> Dim:
        return _work(result, operands[1])


@primitive
class ConvolveBack(Primitive):
    """The gradient of the image, which has `shape`; also known as deconvolution."""

    kind = Kind.CONTRACT
    geometry: Geometry
    shape: Shape

    def infer(self, output: Spec, weight: Spec) -> Spec:
        if self.geometry.output_shape(self.shape, weight.shape) != output.shape:
            raise ShapeError(
                f"data of shape {output.shape} and a weight of shape {weight.shape} "
                f"do not give the shape {self.shape}"
            )
        return Spec(self.shape, output.dtype)

    def evaluate(self, output: Any, weight: Any) -> Any:
        geometry, kernel, rank = self.geometry, weight.shape[2:], len(self.shape)
        filters = geometry.grouped(weight, 0).swapaxes(1, 2)
        patches = multiply_matrices(filters, geometry.grouped(output, 1))
        patches = patches.reshape(*self.shape[:2], *kernel, *output.shape[2:])
        patches = patches.transpose(0, 1, *range(rank, patches.ndim), *range(2, rank))
        padded = Overlay(geometry.windows(kernel), geometry.padded(self.shape)).evaluate(patches)
        return padded[geometry.interior(self.shape)]

    def gradient(self, grad: Tensor, _: Tensor, output: Tensor, weight: Tensor) -> Sequence[Any]:
        return (
            Tensor(Convolve(self.geometry), (grad, weight)),
            Tensor(Correlate(self.geometry, weight.shape), (grad, output)),
        )

    def work(self, result: Spec, *operands: Spec) -> Dim:
        return _work(*operands)


@primitive
class Correlate(Primitive):
    """The gradient of the weight, which has `shape`."""

    kind = Kind.CONTRACT
    geometry: Geometry
    shape: Shape

    def infer(self, image: Spec, output: Spec) -> Spec:
        return Spec(self.shape, image.dtype)

    def evaluate(self, image: Any, output: Any) -> Any:
        patches = self.geometry.patches(image, self.shape[2:]).swapaxes(2, 3)
        each = multiply_matrices(self.geometry.grouped(output, 1), patches)
        return each.sum(0, image.dtype).reshape(self.shape)

    def gradient(self, grad: Tensor, _: Tensor, image: Tensor, output: Tensor) -> Sequence[Any]:
        return (
            Tensor(ConvolveBack(self.geometry, image.shape), (output, grad)),
            Tensor(Convolve(self.geometry), (image, grad)),
        )

    def work(self, result: Spec, *operands: Spec) -> Dim:
        return _work(operands[1], result)


def convolve(image: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    return Tensor(Convolve(geometry), unify(image, weight))


def convolve_back(output: Tensor, weight: Tensor, geometry: Geometry, shape: Shape) -> Tensor:
    """The transposed convolution: from an output to an image of `shape`."""
    return Tensor(ConvolveBack(geometry, shape), unify(output, weight))

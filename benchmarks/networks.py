"""The networks that the workloads run, each described once."""

from __future__ import annotations

from benchmarks.layers import (
    LSTM,
    Attention,
    BatchNorm,
    Conv,
    Dense,
    Flatten,
    Gelu,
    GlobalAverage,
    Layer,
    LayerNorm,
    MaxPool,
    Relu,
    Relu6,
    Residual,
    TokenAverage,
    TokenDense,
)


def mlp() -> list[Layer]:
    return [Dense(256), Relu(), Dense(128), Relu(), Dense(10)]


def lenet() -> list[Layer]:
    layers: list[Layer] = []
    for channels in (20, 50):
        layers += [Conv(channels, 5, bias=True), Relu(), MaxPool(2, 2)]
    return [*layers, Flatten(), Dense(500), Relu(), Dense(10)]


def thumbnail_resnet18() -> list[Layer]:
    """ResNet-18 for small images: a 3x3 stem and no max-pool."""
    layers = [*_normalized(64, 3), Relu()]
    for width, stride in _blocks((64, 2, 1), (128, 2, 2), (256, 2, 2), (512, 2, 2)):
        body = [*_normalized(width, 3, stride), Relu(), *_normalized(width, 3)]
        layers += [Residual(body, _normalized(width, 1, stride) if stride > 1 else []), Relu()]
    return layers + _classifier(10)


def resnet50() -> list[Layer]:
    """Version 1: a block's stride is in its first 1x1 convolution."""
    layers = [*_normalized(64, 7, 2), Relu(), MaxPool(3, 2, 1)]
    channels = 64
    for width, stride in _blocks((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        body = [*_normalized(width, 1, stride), Relu(), *_normalized(width, 3), Relu()]
        shortcut = [] if channels == 4 * width else _normalized(4 * width, 1, stride)
        channels = 4 * width
        layers += [Residual(body + _normalized(channels, 1), shortcut), Relu()]
    return layers + _classifier(1000)


def mobilenet_v2() -> list[Layer]:
    layers = [*_normalized(32, 3, 2), Relu6(), *_normalized(32, 3, groups=32), Relu6()]
    channels = 16
    layers += _normalized(channels, 1)
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for width, stride in _blocks(*stages):
        expanded = 6 * channels
        body = [*_normalized(expanded, 1), Relu6()]
        body += [*_normalized(expanded, 3, stride, groups=expanded), Relu6()]
        body += _normalized(width, 1)
        layers += [Residual(body)] if width == channels else body
        channels = width
    return [*layers, *_normalized(1280, 1), Relu6(), *_classifier(1000)]


def lstm_classifier() -> list[Layer]:
    return [LSTM(256), Dense(10)]


def encoder(depth: int, width: int) -> list[Layer]:
    """Transformer layers as BERT has them, without dropout."""
    attention = [TokenDense(3 * width), Attention(width // 64, 64), TokenDense(width)]
    feed_forward = [TokenDense(4 * width), Gelu(), TokenDense(width)]
    return [Residual(attention), LayerNorm(), Residual(feed_forward), LayerNorm()] * depth


def encoder_classifier() -> list[Layer]:
    return [*encoder(2, 256), TokenAverage(), Dense(10)]


def small_detector() -> list[Layer]:
    """A fully convolutional network, like those that scan each level of an image pyramid."""
    layers = [Conv(10, 3, bias=True), Relu(), MaxPool(2, 2)]
    for channels in (16, 32):
        layers += [Conv(channels, 3, bias=True), Relu()]
    return [*layers, Conv(6, 1, bias=True)]


def _normalized(channels: int, kernel: int, stride: int = 1, groups: int = 1) -> list[Layer]:
    return [Conv(channels, kernel, stride, kernel // 2, groups), BatchNorm()]


def _blocks(*stages: tuple[int, int, int]) -> list[tuple[int, int]]:
    """Each block's (width, stride), from each stage's (width, blocks, first block's stride)."""
    return [(width, 1 if i else stride) for width, count, stride in stages for i in range(count)]


def _classifier(classes: int) -> list[Layer]:
    return [GlobalAverage(), Flatten(), Dense(classes)]

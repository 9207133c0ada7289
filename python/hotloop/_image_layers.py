"""Layers for images, by PyTorch's definitions. A model's rows are flat, so it begins with Unflatten."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from hotloop import _core
from hotloop._layers import Layer

__all__ = ["AvgPool2d", "Conv2d", "Flatten", "MaxPool2d", "Unflatten"]


@dataclass(frozen=True)
class Unflatten(Layer):
    """Gives each row a shape, such as (channels, height, width)."""

    shape: Sequence[int]

    def _make(self) -> _core.Layer:
        return _core.image_layer("Unflatten", self)


@dataclass(frozen=True)
class Flatten(Layer):
    """Makes each row flat again."""

    def _make(self) -> _core.Layer:
        return _core.image_layer("Flatten", self)


@dataclass(frozen=True)
class Conv2d(Layer):
    """With "weight" [filters, channels, size, size] and "bias" [filters], which start as PyTorch's do."""

    channels: int
    filters: int
    size: int
    _: KW_ONLY
    stride: int = 1
    padding: int = 0
    """Zeros on each side."""
    bias: bool = True

    _has_weights = True

    def _make(self) -> _core.Layer:
        return _core.image_layer("Conv2d", self)


@dataclass(frozen=True)
class MaxPool2d(Layer):
    """The largest in each window. The stride is the size unless given, and the padding at most half of it."""

    size: int
    _: KW_ONLY
    stride: int | None = None
    padding: int = 0

    def _make(self) -> _core.Layer:
        return _core.image_layer("MaxPool2d", self)


@dataclass(frozen=True)
class AvgPool2d(Layer):
    """As MaxPool2d, for the mean. The padding counts as zeros."""

    size: int
    _: KW_ONLY
    stride: int | None = None
    padding: int = 0

    def _make(self) -> _core.Layer:
        return _core.image_layer("AvgPool2d", self)

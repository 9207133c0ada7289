"""The layers, by PyTorch's definitions. A layer is a description: the model holds the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from hotloop import _core
from hotloop._var import Var, of_var
from hotloop.init import Initializer

if TYPE_CHECKING:
    from hotloop._model import Sequential
    from hotloop._module import Module

    AnyLayer: TypeAlias = "Layer | Module | Sequential"

__all__ = [
    "ELU", "GELU", "BatchNorm", "Dropout", "Embedding", "FourierFeatures", "GELUTanh", "HashGrid", "Layer",
    "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax", "Mish", "RMSNorm", "ReLU", "Residual", "SiLU",
    "Sigmoid", "Sine", "Softmax", "Softplus", "Tanh",
]  # fmt: skip


class Link:
    """What a chain of layers may hold: a layer, a module, or a whole model."""

    _has_weights = True  # Or may have.

    def _make(self) -> _core.Layer:
        raise NotImplementedError

    def __call__(self, x: Var) -> Var:
        """Makes it a part of the Module or the Objective that is being traced."""
        name = type(self).__name__
        if self._has_weights:
            raise TypeError(
                f"{name} describes a layer, and holds no parameters; put it into a Sequential and call that, "
                "or in a Module use self.layer(name, layer, x)"
            )
        native = of_var(x, f"outside a Sequential, the input of {name}")._native
        return _core.apply_layer("", self._make(), native)


@dataclass(frozen=True)
class Layer(Link):
    """The base of the built-in layers. For your own, see Module.

    One that has no parameters, such as an activation, can be called on a Var.
    """

    _has_weights = False

    def __post_init__(self) -> None:
        self._make()  # Refuses senseless arguments at once.

    def _make(self) -> _core.Layer:
        return _core.layer(type(self).__name__, astuple(self))


def make_layer(layer: object) -> _core.Layer:
    if not isinstance(layer, Link):
        raise TypeError(f"expected a layer, such as hotloop.ReLU(), but got {layer!r}")
    return layer._make()


@dataclass(frozen=True)
class Linear(Layer):
    """input @ weight.T + bias. Without an initializer, values start uniform in +-1 / sqrt(inputs)."""

    inputs: int
    outputs: int
    _: KW_ONLY
    bias: bool = True
    weight_init: Initializer | None = None
    bias_init: Initializer | None = None

    _has_weights = True

    def _make(self) -> _core.Layer:
        return _core.linear(self)


@dataclass(frozen=True, init=False)
class Residual(Layer):
    """input + layers(input)."""

    layers: tuple[AnyLayer, ...]

    _has_weights = True

    def __init__(self, *layers: AnyLayer) -> None:
        object.__setattr__(self, "layers", layers)
        self._make()

    def _make(self) -> _core.Layer:
        return _core.residual([make_layer(layer) for layer in self.layers])


@dataclass(frozen=True)
class Embedding(Layer):
    """Replaces each categorical column by a learned vector, and passes the others on. It must come first."""

    inputs: int
    columns: Sequence[tuple[int, int, int]]
    """For each: its index, its number of categories, and the width of its vectors."""

    _has_weights = True

    def _make(self) -> _core.Layer:
        if any(len(column) != 3 for column in self.columns):
            raise ValueError("Embedding: each column is (index, categories, width)")
        return _core.layer("Embedding", [self.inputs, *(part for column in self.columns for part in column)])


@dataclass(frozen=True)
class FourierFeatures(Layer):
    """sin(2 pi B x), then cos(2 pi B x). B is [frequencies, inputs], normal times `scale`, and fixed."""

    inputs: int
    frequencies: int
    scale: float = 1.0

    _has_weights = True


@dataclass(frozen=True)
class HashGrid(Layer):
    """A multiresolution hash encoding of points in the unit cube, with tiny-cuda-nn's settings.

    It has n_levels * n_features_per_level outputs. Coordinates are clamped to [0, 1].
    """

    dimensions: int
    _: KW_ONLY
    n_levels: int = 16
    n_features_per_level: int = 2
    log2_hashmap_size: int = 19
    base_resolution: int = 16
    per_level_scale: float = 2.0
    interpolation: Literal["Linear", "Smoothstep", "linear", "smoothstep"] = "Linear"

    _has_weights = True

    def _make(self) -> _core.Layer:
        *numbers, interpolation = astuple(self)
        kind = {"linear": 0, "smoothstep": 1}.get(str(interpolation).lower())
        if kind is None:
            raise ValueError(
                f"HashGrid: interpolation must be Linear or Smoothstep, but is {interpolation!r}"
            )
        return _core.layer("HashGrid", [*numbers, kind])


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zeroes each element with probability `rate` and scales up the rest."""

    rate: float = 0.5


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Normalizes each row, and then applies a weight and a bias."""

    width: int
    eps: float = 1e-5

    _has_weights = True


@dataclass(frozen=True)
class RMSNorm(Layer):
    """Divides each row by its root mean square, and then applies a weight."""

    width: int
    eps: float = 2.0**-23

    _has_weights = True


@dataclass(frozen=True)
class BatchNorm(Layer):
    """Normalizes each column over the batch, and tracks running statistics for evaluation."""

    width: int
    eps: float = 1e-5
    momentum: float = 0.1

    _has_weights = True


@dataclass(frozen=True)
class Softmax(Layer):
    """Over each row. To classify, end a model with Linear instead: CrossEntropy takes logits."""


@dataclass(frozen=True)
class LogSoftmax(Layer):
    """The logarithm of Softmax."""


@dataclass(frozen=True)
class ReLU(Layer):
    """max(x, 0)."""


@dataclass(frozen=True)
class LeakyReLU(Layer):
    """x if x > 0, else slope * x."""

    slope: float = 0.01


@dataclass(frozen=True)
class ELU(Layer):
    """x if x > 0, else alpha * (exp(x) - 1)."""

    alpha: float = 1.0


@dataclass(frozen=True)
class GELU(Layer):
    """The exact form, with erf."""


@dataclass(frozen=True)
class GELUTanh(Layer):
    """The approximation of GELU with tanh."""


@dataclass(frozen=True)
class SiLU(Layer):
    """x * sigmoid(x)."""


@dataclass(frozen=True)
class Softplus(Layer):
    """log(1 + exp(beta * x)) / beta."""

    beta: float = 1.0


@dataclass(frozen=True)
class Mish(Layer):
    """x * tanh(softplus(x))."""


@dataclass(frozen=True)
class Sigmoid(Layer):
    """1 / (1 + exp(-x))."""


@dataclass(frozen=True)
class Tanh(Layer):
    """The hyperbolic tangent."""


@dataclass(frozen=True)
class Sine(Layer):
    """sin(frequency * x). A SIREN uses 30, with init.siren."""

    frequency: float = 1.0

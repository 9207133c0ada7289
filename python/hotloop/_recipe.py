"""Losses, optimizers and schedules, by PyTorch's definitions. A Trainer checks their settings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

__all__ = [
    "L1", "MSE", "SGD", "Adam", "AdamW", "BinaryCrossEntropy", "Constant", "Cosine", "CrossEntropy",
    "GivenGradient", "Huber", "Loss", "OneCycle", "Optimizer", "RMSprop", "Schedule", "StepDecay",
]  # fmt: skip


@dataclass(frozen=True)
class CrossEntropy:
    """Softmax and negative log-likelihood, on logits and class labels."""

    _: KW_ONLY
    label_smoothing: float = 0.0
    class_weights: Sequence[float] | None = None


@dataclass(frozen=True)
class MSE:
    """The mean squared error over all elements."""


@dataclass(frozen=True)
class L1:
    """The mean absolute error over all elements."""


@dataclass(frozen=True)
class Huber:
    """Squared up to an error of `delta`, and linear beyond."""

    delta: float = 1.0


@dataclass(frozen=True)
class BinaryCrossEntropy:
    """On logits, with a target from 0 to 1 for each output."""

    positive_weight: float = 1.0


@dataclass(frozen=True)
class GivenGradient:
    """For a loss of your own: the targets are its gradient with respect to what Trainer.forward gave."""


@dataclass(frozen=True)
class SGD:
    """Gradient descent. The weight decay joins the gradient."""

    lr: float = 1e-2
    _: KW_ONLY
    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


@dataclass(frozen=True)
class Adam:
    """The weight decay joins the gradient."""

    lr: float = 1e-3
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0


@dataclass(frozen=True)
class AdamW:
    """Adam, where each step first scales the weights by 1 - rate * weight_decay."""

    lr: float = 1e-3
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 1e-2


@dataclass(frozen=True)
class RMSprop:
    """The weight decay joins the gradient."""

    lr: float = 1e-2
    _: KW_ONLY
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0


@dataclass(frozen=True)
class Constant:
    """Keeps the optimizer's rate."""


@dataclass(frozen=True)
class Cosine:
    """Falls from lr to floor * lr along half a cosine. With 0 steps it spans each call of `fit`."""

    steps: int = 0
    floor: float = 0.0


@dataclass(frozen=True)
class StepDecay:
    """Multiplies the rate by gamma after each `every` steps."""

    every: int
    gamma: float = 0.1


@dataclass(frozen=True)
class OneCycle:
    """Rises from lr / divisor to lr over a fraction `rise` of the steps, and then falls.

    It ends at lr / divisor / final_divisor. With 0 steps it spans each call of `fit`.
    """

    steps: int = 0
    rise: float = 0.3
    divisor: float = 25.0
    final_divisor: float = 1e4


Loss: TypeAlias = CrossEntropy | MSE | L1 | Huber | BinaryCrossEntropy | GivenGradient
Optimizer: TypeAlias = SGD | Adam | AdamW | RMSprop
Schedule: TypeAlias = Constant | Cosine | StepDecay | OneCycle

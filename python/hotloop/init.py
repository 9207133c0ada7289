"""Ways to draw a parameter's first values. Those that look at widths take weights as [outputs, inputs]."""

import math
from dataclasses import dataclass

__all__ = [
    "Initializer", "constant", "kaiming_normal", "kaiming_uniform", "normal", "orthogonal", "siren",
    "siren_first", "uniform", "xavier_normal", "xavier_uniform",
]  # fmt: skip

_RELU_GAIN = math.sqrt(2.0)


@dataclass(frozen=True, repr=False)
class Initializer:
    """What the functions of this module return."""

    _name: str
    _argument: float = 0.0

    def __repr__(self) -> str:
        return f"init.{self._name}({'' if self._name == 'siren_first' else self._argument})"


def constant(value: float) -> Initializer:
    """The same value everywhere."""
    return Initializer("constant", value)


def uniform(bound: float) -> Initializer:
    """Between -bound and bound."""
    return Initializer("uniform", bound)


def normal(deviation: float = 1.0) -> Initializer:
    """Normal, with a mean of 0."""
    return Initializer("normal", deviation)


def kaiming_uniform(gain: float = _RELU_GAIN) -> Initializer:
    """Uniform, with a deviation of gain / sqrt(inputs). The default gain suits ReLU."""
    return Initializer("kaiming_uniform", gain)


def kaiming_normal(gain: float = _RELU_GAIN) -> Initializer:
    """Normal, with a deviation of gain / sqrt(inputs). The default gain suits ReLU."""
    return Initializer("kaiming_normal", gain)


def xavier_uniform(gain: float = 1.0) -> Initializer:
    """Uniform, with a deviation of gain * sqrt(2 / (inputs + outputs))."""
    return Initializer("xavier_uniform", gain)


def xavier_normal(gain: float = 1.0) -> Initializer:
    """Normal, with a deviation of gain * sqrt(2 / (inputs + outputs))."""
    return Initializer("xavier_normal", gain)


def orthogonal(gain: float = 1.0) -> Initializer:
    """Orthonormal rows, or columns if there are fewer of those, times the gain."""
    return Initializer("orthogonal", gain)


def siren_first() -> Initializer:
    """For the first layer before a Sine: uniform in +-1 / inputs."""
    return Initializer("siren_first")


def siren(frequency: float = 30.0) -> Initializer:
    """For the other layers before Sine(frequency): uniform in +-sqrt(6 / inputs) / frequency."""
    return Initializer("siren", frequency)

"""Optimizers that look at a whole parameter at once: Muon, and your own. _recipe.py has the usual ones."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from hotloop._arrays import Tensor
from hotloop._checks import require_strings
from hotloop._recipe import SGD, Optimizer

# The threads that are inside a TensorOptimizer's `update`.
updating: set[int] = set()


def require_outside_update(operation: str) -> None:
    """For calls that would begin a step within a step, or wait for the step that they are in."""
    if updating and threading.get_ident() in updating:
        raise ValueError(f"{operation}: cannot be called from an optimizer's update")


@dataclass(frozen=True)
class Muon:
    """Momentum whose singular values are brought close to 1, for every matrix. AdamW takes the rest.

    It follows PyTorch's definition, but its Newton-Schulz iterations are in float32.
    """

    lr: float = 1e-3
    _: KW_ONLY
    weight_decay: float = 0.1
    """Decoupled, as in AdamW."""
    momentum: float = 0.95
    nesterov: bool = True
    iterations: int = 5
    match_adamw: bool = True
    """Scales a matrix's rate by 0.2 sqrt(max(rows, columns)), so that rates that suit AdamW suit it too.

    Otherwise the factor is sqrt(max(1, rows / columns)).
    """
    except_: Sequence[str] = ()
    """Matrices that are left to AdamW, named as in a Trainer's `frozen`."""

    def __post_init__(self) -> None:
        require_strings(self.except_, "except_")


@dataclass(frozen=True, eq=False)
class ParameterUpdate:
    """One parameter's update. The tensors are on the training device, and serve this call alone."""

    name: str
    weight: Tensor
    """Overwrite it, as with `copy_from`."""
    gradient: Tensor
    """Already clipped, if the trainer clips."""
    state: tuple[Tensor, ...]
    """Overwrite these too. They start at zero, and checkpoints keep them."""
    lr: float
    """That of the parameter's group, after the schedule."""
    weight_decay: float
    number: int
    """Of this update, counted from 1."""


class TensorOptimizer(ABC):
    """The base of optimizers that are written in Python. They run on the eager executor.

    Args:
        rest: Updates the parameters that this one does not take. Its rate and decay serve both.
    """

    rest: Optimizer = SGD()

    def __init__(self, rest: Optimizer = rest) -> None:
        self.rest = rest

    def name(self) -> str:
        """A checkpoint fits only an optimizer of the same name. By default, that of the class."""
        return type(self).__name__

    def takes(self, name: str, shape: tuple[int, ...]) -> bool:
        """Whether it updates this parameter. By default, it takes all."""
        return True

    def state(self, shape: tuple[int, ...]) -> Sequence[Sequence[int]]:
        """The shapes of the tensors that it keeps for a parameter. By default, none."""
        return ()

    @abstractmethod
    def update(self, parameter: ParameterUpdate) -> None:
        """Overwrites `parameter.weight` and `parameter.state`.

        Keep nothing in `self`: a Population calls one optimizer for all its members, from several threads.
        If it raises, the step is not applied to any parameter, and the trainer can go on.
        """

    def _run(self, parameter: ParameterUpdate) -> None:
        update: Callable[[ParameterUpdate], object] = self.update
        try:
            updating.add(threading.get_ident())
            result = update(parameter)
        finally:
            updating.discard(threading.get_ident())
        if result is not None:
            raise TypeError(f"{self.name()}.update must overwrite parameter.weight, and return nothing")


AnyOptimizer: TypeAlias = Optimizer | Muon | TensorOptimizer

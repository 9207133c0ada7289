"""Trains many models of one architecture at once, on one copy of the data."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop import _core
from hotloop._arrays import Dataset, as_dataset, borrow_rows, warn_of_conversions
from hotloop._cells import require_unmasked
from hotloop._model import Sequential, native_of
from hotloop._optimizer import AnyOptimizer, require_outside_update
from hotloop._recipe import CrossEntropy, Loss, Schedule
from hotloop._trainer import Epoch, Executor, ParameterGroup, Placed, Precision, options_among

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from hotloop._arrays import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Member:
    """What sets one model of a population apart. What is None is the population's."""

    seed: int | None = None
    """Of its parameters, shuffle and dropout. If None, the population's seed plus its index."""
    lr: float | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    """The rate of every Dropout layer. The architecture must have one."""
    rows: ArrayLike | None = None
    """The indices of the rows that it trains on; they may repeat. If None, all."""
    validation_rows: ArrayLike | None = None
    """Those that it is judged on after each epoch."""


@dataclass(frozen=True)
class MemberResult:
    """How one member's training went."""

    outcome: str
    """One of "unfinished", "finished", "stopped early" and "diverged"."""
    epochs: list[Epoch]
    steps: int
    best: Epoch | None
    """With `patience`, the epoch whose weights its model has."""


@dataclass(frozen=True)
class PopulationFitResult:
    """What a call of `Population.fit` did."""

    seconds: float
    """Spent in steps and validation."""
    setup_seconds: float
    """Spent in all else."""
    waves: int
    """The groups in which the members took turns on the GPU."""
    stopped: bool


def indices(rows: ArrayLike) -> NDArray[np.int32]:
    require_unmasked(rows, "a member's indices")
    array = np.asarray(rows)
    if array.size > 0 and array.dtype.kind not in "iu":
        raise TypeError(f"a member's rows are integer indices, but their type is {array.dtype}")
    return np.ascontiguousarray(array.astype(np.int64).clip(-1, 2**31 - 1), dtype=np.int32)


def describe(members: Iterable[Member]) -> list[dict[str, Any]]:
    """Members that were given the same rows still share one array afterwards."""
    converted: dict[int, NDArray[np.int32]] = {}
    described = []
    for member in list(members):
        if not isinstance(member, Member):
            raise TypeError(f"expected a hotloop.Member, but got {member!r}")
        fields = dict(vars(member))
        for name in ("rows", "validation_rows"):
            if (rows := fields[name]) is not None:
                if id(rows) not in converted:
                    converted[id(rows)] = indices(rows)
                fields[name] = converted[id(rows)]
        described.append(fields)
    return described


class Population(Placed):
    """Trains many models at once. Each reaches, up to rounding, what a Trainer with its settings would.

    It takes the layers of `architecture` and leaves its parameters alone. The options are Trainer's.
    A population does not pickle; the models that `model` gives do.
    """

    _native: _core.Population

    def __init__(
        self,
        architecture: Sequential,
        loss: Loss,
        optimizer: AnyOptimizer,
        members: Iterable[Member],
        *,
        batch: int = 256,
        schedule: Schedule | None = None,
        seed: int = 0,
        device: str = "auto",
        executor: Executor = "auto",
        precision: Precision = "auto",
        warmup: int = 0,
        clip_norm: float = 0.0,
        average_decay: float = 0.0,
        frozen: Sequence[str] = (),
        groups: Sequence[ParameterGroup] = (),
    ) -> None:
        options = options_among(locals())
        self._native = _core.Population(native_of(architecture), loss, optimizer, describe(members), options)
        self._optimizer = optimizer  # The native population only borrows a TensorOptimizer from here.
        self._has_labels = isinstance(loss, CrossEntropy)
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return self._native.size

    def fit(
        self,
        data: Dataset | Array,
        targets: Array | None = None,
        *,
        epochs: int = 1,
        shuffle: bool = True,
        patience: int = 0,
        on_member: Callable[[int], object] | None = None,
        stop: threading.Event | None = None,
        memory_budget: int = 0,
    ) -> PopulationFitResult:
        """Trains every member from the parameters that its seed gives. A later call starts anew.

        After Ctrl-C or `stop`, members that have ended keep their results.

        Args:
            patience: As for a Trainer. Every member then needs validation rows.
            on_member: Called with the index of each member that ends. It may call `result` and `model`.
            memory_budget: The bytes of GPU memory that the members may take at a time. 0 stands for what the
                GPU can spare.
        """
        options = {
            "epochs": epochs,
            "shuffle": shuffle,
            "patience": patience,
            "on_member": on_member,
            "stop": stop,
            "memory_budget": memory_budget,
        }
        require_outside_update("fit")
        data = as_dataset(data, targets)
        with self._lock:
            rows = borrow_rows(data, data.input_scale, self._has_labels)
            warn_of_conversions(data, self._has_labels)
            return self._native.fit(rows, options)

    def _index(self, member: int) -> int:
        if not -len(self) <= operator.index(member) < len(self):
            raise IndexError(f"there is no member {member} among {len(self)}")
        return operator.index(member) % len(self)

    def result(self, member: int) -> MemberResult:
        """How a member's training went."""
        require_outside_update("result")
        with self._lock:
            return self._native.result(self._index(member))

    def model(self, member: int) -> Sequential:
        """A copy of a member on the CPU, with the weights of its best epoch if it has one."""
        require_outside_update("model")
        with self._lock:
            return Sequential._of(self._native.model(self._index(member)))

"""From a table of raw cells to a model that answers in its labels or units."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import numpy as np

from hotloop import _core, _files, _pickles
from hotloop._checks import of_type, string
from hotloop._doubts import warn
from hotloop._files import PathLike
from hotloop._sources import ReadOptions, Task, as_file, options_of, to_train_on
from hotloop._trainer import Epoch, Executor, Precision

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from hotloop._sources import Source

T = TypeVar("T")


@dataclass(frozen=True)
class Score:
    """How a table model does. A measure is NaN for the other task."""

    rows: int
    """Those that have a target."""
    unseen: int
    """Those among them whose label training never saw. They count as wrong."""
    accuracy: float
    rmse: float
    mae: float
    metrics: dict[str, float] = field(default_factory=dict, compare=False)
    """accuracy, balanced_accuracy, f1, auc and log_loss; or rmse, mae and r2."""
    baselines: dict[str, float] = field(default_factory=dict, compare=False)
    """For each of `metrics`, the best that one answer for all rows scores."""
    targets: dict[str, Score] = field(default_factory=dict, compare=False)
    """The score of each target, if there are several."""
    weighted: bool = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Score(**state)))  # Earlier releases had fewer fields.


@dataclass(frozen=True)
class Importance:
    """How much worse a metric is once a column is shuffled."""

    column: str
    mean: float
    deviation: float
    """Over the shuffles."""


class CommonSettings(TypedDict, total=False):
    """Those of `train_table`, `sweep` and `auto` alike."""

    drop: Sequence[str]
    task: Task
    numeric_bins: int
    max_categories: int
    hidden: Sequence[int]
    activation: str
    norm: str
    dropout: float
    residual: bool
    loss: str
    label_smoothing: float
    balance: bool
    optimizer: str
    lr: float
    momentum: float
    weight_decay: float
    schedule: str
    warmup: int
    clip_norm: float
    average_decay: float
    batch: int
    epochs: int
    seed: int
    binning: str
    ramp_scale: float
    category_means: bool
    input_scale: float
    beta2: float
    metric: str
    weight: str
    group: str
    time: str
    validation_file: Source


class Settings(CommonSettings, total=False):
    patience: int
    validation: float


def is_guess(note: str) -> bool:
    """All notes are worth a warning but those that repeat what was asked for, or what leaves no doubt."""
    is_plain = note.startswith(("The task is", "Held out ", "Each fold holds out ", "Searching "))
    return not is_plain or "--task" in note


class TableModel:
    """A network or an ensemble, with its preprocessing. It comes from a training, a sweep or `load`.

    A table is the path of a CSV, Parquet, xlsx, NPY, NPZ or IDX file, or a pandas, polars or Arrow frame.
    Predictions are in float32.
    """

    def __init__(self, native: _core.TableModel) -> None:
        if not isinstance(native, _core.TableModel):
            raise TypeError("a TableModel comes from TableModel.load(path) or from train_table(...).model")
        self._native = native
        self._lock = threading.RLock()

    @classmethod
    def load(cls, path: PathLike) -> TableModel:
        """Reads a file that `save` or the `hotloop` program wrote."""
        return cls(_core.TableModel.load(_files.existing(path)))

    @property
    def target(self) -> str:
        """The name of the column that is predicted: the first of `targets`."""
        return self._native.target

    @property
    def targets(self) -> list[str]:
        """The names of all columns that are predicted."""
        return self._native.targets

    @property
    def calibrated(self) -> bool:
        """Whether held-out rows have calibrated the probabilities, or given the errors for intervals."""
        return self._native.calibrated

    @property
    def task(self) -> str:
        """Either "classify" or "regress"."""
        return self._native.task

    @property
    def classes(self) -> list[str]:
        """The labels, as the training table spelled them. Empty for regression."""
        return self._native.classes

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the model reads."""
        return self._native.columns

    @property
    def members(self) -> int:
        """The number of networks: more than one for an ensemble."""
        return self._native.members

    def _apply(
        self, method: Callable[[_core.Table, str], T], table: Source, reading: ReadOptions | None, device: str
    ) -> T:
        with self._lock, as_file(table, options_of(reading)) as (path, options):
            native = self._native.read(path, options)
            for note in native.notes:
                warn(note)
            return method(native, string(device, "device"))

    def predict(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[Any]:
        """For every row, one of `classes`; or a number for each of `targets`, in its units."""
        answers = self._apply(self._native.predict, table, reading, device)
        flat = np.array(answers, dtype=str if self.task == "classify" else np.float64)
        return flat if len(self.targets) == 1 else flat.reshape(-1, len(self.targets))

    def predict_interval(
        self, table: Source, level: float = 0.9, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lower and upper bounds of conformal intervals, each shaped like `predict`'s answer.

        They hold at least the share `level` of the amounts of rows that are like the held-out ones.
        """
        margins = self._native.margins(of_type(level, Real, "level must be a number"))
        middle = self.predict(table, reading=reading, device=device)
        return middle - margins, middle + margins

    def predict_proba(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[np.float32]:
        """The probability of each of `classes`: [rows, classes]. See `calibrated`."""
        if self.task != "classify":
            raise ValueError(f"the model regresses {self.target!r}, so it has no probabilities")
        return self._apply(self._native.probabilities, table, reading, device)

    def spread(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[np.float32]:
        """For every row, the members' standard deviation: of the number, or of the class's probability."""
        return self._apply(self._native.spread, table, reading, device)

    def evaluate(self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto") -> Score:
        """Scores the model on the rows that have a target."""
        return self._apply(self._native.evaluate, table, reading, device)

    def importance(
        self,
        table: Source,
        *,
        metric: str | None = None,
        repeats: int = 5,
        seed: int = 0,
        reading: ReadOptions | None = None,
        device: str = "auto",
    ) -> list[Importance]:
        """Permutation importance, the most important column first. Give it rows that were not trained on.

        The metric is by default AUC for two classes, log loss for more, RMSE for one amount and R² for
        several. Of more than 5,000 rows, as many are drawn.
        """
        options = {"metric": metric, "repeats": repeats, "seed": seed}
        return self._apply(
            lambda rows, on: self._native.importance(rows, on, options), table, reading, device
        )

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file that also holds the preprocessing."""
        with self._lock:
            self._native.save(_files.checked(path))

    def export_onnx(self, path: PathLike) -> None:
        """Writes the model and its preprocessing for ONNX runtimes."""
        with self._lock:
            self._native.export_onnx(_files.checked(path))

    def export_c_header(self, path: PathLike, *, prefix: str = "model") -> None:
        """Writes the model and its preprocessing as C99. `prefix` begins every name that it defines."""
        with self._lock:
            self._native.export_c_header(_files.checked(path), string(prefix, "prefix"))

    def __repr__(self) -> str:
        return (
            f"<TableModel: {self.task} {', '.join(map(repr, self.targets))} from {len(self.columns)} columns>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(file=_files.to_bytes(self.save))

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        vars(self).update(vars(_files.from_bytes(self.load, state["file"])))


@dataclass(frozen=True)
class TableTraining:
    """What `train_table` made, and how."""

    model: TableModel
    validation: Score | None
    """On the rows that were held out. None if there are none, or after a stop."""
    settings: dict[str, Any]
    """With nothing left unset."""
    notes: list[str]
    """What was skipped, inferred or resumed, in sentences."""
    epochs: list[Epoch]
    best_epoch: int
    """The number of the epoch whose weights early stopping restored; 0 if the model has the last."""
    stopped: bool
    seconds: float
    """Spent in steps."""


def require_known(settings: Iterable[str], known: type, function: str) -> None:
    if unknown := sorted(set(settings) - known.__annotations__.keys()):
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")


def run_on_table(
    work: Callable[[_core.Table, dict[str, Any]], T],
    table: Source,
    target: str | Sequence[str],
    reading: ReadOptions | None,
    options: dict[str, Any],
) -> tuple[T, list[str]]:
    """Reads the tables for a native call that trains. Gives its result, and the notes on a frame's types."""
    targets = [str(name) for name in (target if np.ndim(target) else [target])]
    if not targets:
        raise ValueError("target must name a column, but is empty")
    held_out = options.get("validation_file")
    inputs = {"the table": table, "the validation file": held_out}
    _files.require_apart(
        {name: options.get(name) for name in ("out", "journal", "report")},
        {name: path for name, path in inputs.items() if isinstance(path, str | os.PathLike)},
    )
    reading = options_of(reading)
    with ExitStack() as files:
        rows, task, notes = files.enter_context(
            to_train_on(table, targets, reading, options.get("task", "auto"))
        )
        if held_out is not None:
            # The encoder knows the columns' types, and this table may order them otherwise.
            held_out = files.enter_context(as_file(held_out, replace(reading, categorical=(), numeric=())))
        own = {"target": targets[0], "more_targets": targets[1:], "task": task, "validation_file": held_out}
        return work(rows, options | own), notes


def train_table(
    table: Source,
    target: str | Sequence[str],
    *,
    reading: ReadOptions | None = None,
    device: str = "auto",
    executor: Executor = "auto",
    precision: Precision = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    report: PathLike | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    stop: threading.Event | None = None,
    **settings: Unpack[Settings],
) -> TableTraining:
    """Does what `hotloop train` does. The settings are its flags, and follow from the table where unset.

    What the program would print as a note comes as a warning.

    Args:
        table: The path of a CSV, Parquet, xlsx, NPY, NPZ or IDX file, or a pandas, polars or Arrow frame,
            whose types are believed.
        target: The column to predict, by name or index, or a list of several that hold amounts.
        reading: The program's flags for reading a file, such as `--separator` and `--categorical`.
        out: Gets the model at the end, and before that a checkpoint at intervals and at Ctrl-C.
        resume: Goes on from `out`, if that exists.
        report: Gets an HTML page on the training.
    """
    require_known(settings, Settings, "train_table")
    options = {
        "device": device,
        "executor": executor,
        "precision": precision,
        "out": out,
        "resume": resume,
        "report": report,
        "on_epoch": on_epoch,
        "stop": stop,
    }
    (native, *rest), notes = run_on_table(_core.train_table, table, target, reading, {**options, **settings})
    training = TableTraining(TableModel(native), *rest)
    training.notes.extend(notes)
    for note in filter(is_guess, training.notes):
        warn(note)
    return training

"""From a table of raw cells to a model that answers in its labels or units."""

from __future__ import annotations

import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np

from hotloop import _core, _files
from hotloop._files import PathLike
from hotloop._trainer import Epoch, Executor, Precision

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    class Frame(Protocol):
        def to_csv(self, path: Any, /, *, index: bool) -> object: ...

    Source: TypeAlias = PathLike | Frame


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. What is left unset is inferred. Errors name each field by the program's flag."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    missing: Sequence[str] = ()
    """Spellings of a missing value, besides the usual ones."""
    categorical: Sequence[str] = ()
    """Columns whose cells are categories even if they look like numbers."""
    numeric: Sequence[str] = ()
    """Columns in which whatever is not a number is missing."""
    date_order: Literal["auto", "dmy", "mdy"] = "auto"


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


class Settings(TypedDict, total=False):
    drop: Sequence[str]
    task: Literal["auto", "classify", "regress"]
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
    patience: int
    seed: int
    validation: float


def is_frame(table: Source) -> bool:
    return hasattr(table, "to_csv") and hasattr(table, "columns")


def without_point(cell: object) -> object:
    if isinstance(cell, float | np.floating) and (number := float(cell)).is_integer() and abs(number) < 2**63:
        return int(number)
    return cell


def write_csv(frame: Any, path: Path) -> None:
    """Writes 7.0 as 7. A missing cell turns integers into floats, which must stay the same categories."""
    frame = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, index]
        if dtype.kind == "O" or (dtype.kind == "f" and (column == column.round()).any()):
            frame.isetitem(index, np.fromiter(map(without_point, column.array), dtype=object))
    frame.to_csv(path, index=False)


def with_categories(options: ReadOptions, frame: Any, target: str) -> ReadOptions:
    """Adds the inputs of pandas' category type to `categorical`, unless they are in `numeric`."""
    names = [str(name) for name in frame.columns]
    others = {str(names.index(own)) if own in names else own for own in (target, *options.numeric)}
    found = [
        # The reader renames a column whose name is padded, empty or repeated.
        name if name == name.strip() != "" and names.count(name) == 1 else str(index)
        for index, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
        if dtype.name == "category" and str(index) not in others
    ]
    return replace(options, categorical=[*options.categorical, *found]) if found else options


def read(
    reader: Callable[[PathLike, dict[str, Any]], _core.Table], table: Source, options: ReadOptions | None
) -> _core.Table:
    given = vars(options or ReadOptions())
    if isinstance(table, str | os.PathLike):
        return reader(_files.existing(table), given)
    if not is_frame(table):
        raise TypeError(f"a table is a path or a pandas DataFrame, but got {type(table).__name__}")
    # Through CSV, so that a frame and its file give the same model.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "DataFrame")
        write_csv(table, path)
        return reader(path, given | {"separator": ",", "decimal": ".", "header": True, "skip_lines": 0})


class TableModel:
    """A network or an ensemble, with its preprocessing. It comes from `train_table` or from `load`.

    A table is the path of a CSV, NPY, NPZ or IDX file, or a pandas DataFrame. Predictions are in float32.
    """

    def __init__(self, native: _core.TableModel) -> None:
        self._native = native
        self._lock = threading.RLock()

    @classmethod
    def load(cls, path: PathLike) -> TableModel:
        """Reads a file that `save` or the `hotloop` program wrote."""
        return cls(_core.TableModel.load(_files.existing(path)))

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self._native.target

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
        """The number of networks: more than one for an ensemble from `hotloop sweep`."""
        return self._native.members

    def _read(self, table: Source, reading: ReadOptions | None) -> _core.Table:
        native = read(self._native.read, table, reading)
        for note in native.notes:
            warnings.warn(note, stacklevel=3)
        return native

    def predict(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[Any]:
        """For every row, one of `classes`, or a number in the target's units."""
        with self._lock:
            answers = self._native.predict(self._read(table, reading), device)
        return np.array(answers, dtype=str if self.task == "classify" else np.float64)

    def predict_proba(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[np.float32]:
        """The probability of each of `classes`: [rows, classes]."""
        if self.task != "classify":
            raise ValueError(f"the model regresses {self.target!r}, so it has no probabilities")
        with self._lock:
            return self._native.probabilities(self._read(table, reading), device)

    def spread(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[np.float32]:
        """For every row, the members' standard deviation: of the number, or of the class's probability."""
        with self._lock:
            return self._native.spread(self._read(table, reading), device)

    def evaluate(self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto") -> Score:
        """Scores the model on the rows that have a target."""
        with self._lock:
            return self._native.evaluate(self._read(table, reading), device)

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file that also holds the preprocessing."""
        with self._lock:
            self._native.save(path)

    def export_onnx(self, path: PathLike) -> None:
        """Writes the model and its preprocessing for ONNX runtimes."""
        with self._lock:
            self._native.export_onnx(path)

    def export_c_header(self, path: PathLike, *, prefix: str = "model") -> None:
        """Writes the model and its preprocessing as C99. `prefix` begins every name that it defines."""
        with self._lock:
            self._native.export_c_header(path, prefix)

    def __repr__(self) -> str:
        return f"<TableModel: {self.task} {self.target!r} from {len(self.columns)} columns>"

    def __getstate__(self) -> dict[str, bytes]:
        return {"file": _files.to_bytes(self.save)}

    def __setstate__(self, state: dict[str, bytes]) -> None:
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


def train_table(
    table: Source,
    target: str,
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

    Args:
        table: The path of a CSV, NPY, NPZ or IDX file, or a pandas DataFrame. A frame's input columns of
            the category type count as `categorical`.
        target: The column to predict, by name or index.
        out: Gets the model at the end, and before that a checkpoint at intervals and at Ctrl-C.
        resume: Goes on from `out`, if that exists.
        report: Gets an HTML page on the training.
    """
    if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
        raise TypeError(f"train_table() got an unexpected keyword argument {unknown[0]!r}")
    options = {
        "target": str(target),
        "device": device,
        "executor": executor,
        "precision": precision,
        "out": out,
        "resume": resume,
        "report": report,
        "on_epoch": on_epoch,
        "stop": stop,
    }
    if is_frame(table):
        reading = with_categories(reading or ReadOptions(), table, str(target))
    native, *rest = _core.train_table(read(_core.read_table, table, reading), {**options, **settings})
    return TableTraining(TableModel(native), *rest)

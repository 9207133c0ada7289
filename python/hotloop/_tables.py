"""From a table of raw cells to a model that answers in its labels or units."""

from __future__ import annotations

import csv
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np

from hotloop import _core, _files, _pickles
from hotloop._checks import of_type, require_strings, string
from hotloop._files import PathLike
from hotloop._trainer import Epoch, Executor, Precision

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    class Frame(Protocol):
        def to_csv(self, path: Any, /, *, index: bool) -> object: ...

    Source: TypeAlias = PathLike | Frame

T = TypeVar("T")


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

    def __post_init__(self) -> None:
        for name in ("missing", "categorical", "numeric"):
            require_strings(getattr(self, name), name)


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
    if frame.columns.nlevels > 1:
        raise ValueError(f"a DataFrame needs one level of column names, but has {frame.columns.nlevels}")
    frame = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, index]
        if dtype.kind == "O" or (dtype.kind == "f" and (column == column.round()).any()):
            frame.isetitem(index, np.fromiter(map(without_point, column.array), dtype=object))
    # Unquoted, a cell could pass for a blank line, a comment or the end of its row.
    frame.to_csv(path, index=False, quoting=csv.QUOTE_ALL)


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


def options_of(reading: ReadOptions | None) -> ReadOptions:
    return of_type(reading, ReadOptions | None, "reading must be a hotloop.ReadOptions") or ReadOptions()


@contextmanager
def opened(
    reader: Callable[[PathLike, dict[str, Any]], _core.Table], table: Source, options: ReadOptions
) -> Iterator[_core.Table]:
    """The table, for a block whose errors call a frame "DataFrame"."""
    if isinstance(table, str | os.PathLike):
        yield reader(_files.existing(table), vars(options))
        return
    if not is_frame(table):
        raise TypeError(f"a table is a path or a pandas DataFrame, but got {type(table).__name__}")
    # Through CSV, so that a frame and its file give the same model.
    with _files.scratch("DataFrame") as path:
        write_csv(table, path)
        native = reader(path, vars(replace(options, separator=",", decimal=".", header=True, skip_lines=0)))
        path.unlink()
        yield native


class TableModel:
    """A network or an ensemble, with its preprocessing. It comes from `train_table` or from `load`.

    A table is the path of a CSV, NPY, NPZ or IDX file, or a pandas DataFrame. Predictions are in float32.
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

    def _apply(
        self, method: Callable[[_core.Table, str], T], table: Source, reading: ReadOptions | None, device: str
    ) -> T:
        with self._lock, opened(self._native.read, table, options_of(reading)) as native:
            for note in native.notes:
                warnings.warn(note, stacklevel=3)
            return method(native, string(device, "device"))

    def predict(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[Any]:
        """For every row, one of `classes`, or a number in the target's units."""
        answers = self._apply(self._native.predict, table, reading, device)
        return np.array(answers, dtype=str if self.task == "classify" else np.float64)

    def predict_proba(
        self, table: Source, *, reading: ReadOptions | None = None, device: str = "auto"
    ) -> NDArray[np.float32]:
        """The probability of each of `classes`: [rows, classes]."""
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
        return f"<TableModel: {self.task} {self.target!r} from {len(self.columns)} columns>"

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
        reading: The program's flags for reading a file, such as `--separator` and `--categorical`.
        out: Gets the model at the end, and before that a checkpoint at intervals and at Ctrl-C.
        resume: Goes on from `out`, if that exists.
        report: Gets an HTML page on the training.
    """
    if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
        raise TypeError(f"train_table() got an unexpected keyword argument {unknown[0]!r}")
    inputs = {"the table": table} if isinstance(table, str | os.PathLike) else {}
    _files.require_apart({"out": out, "report": report}, inputs)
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
    reading = options_of(reading)
    if is_frame(table):
        reading = with_categories(reading, table, str(target))
    with opened(_core.read_table, table, reading) as rows:
        native, *rest = _core.train_table(rows, {**options, **settings})
    return TableTraining(TableModel(native), *rest)

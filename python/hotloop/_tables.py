"""From a table of raw cells to a model that answers in its labels or units."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np

from hotloop import _core, _files, _frames, _pickles
from hotloop._checks import of_type, require_strings, string
from hotloop._files import PathLike
from hotloop._trainer import Epoch, Executor, Precision

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    class Frame(Protocol):
        def to_csv(self, path: Any, /, *, index: bool) -> object: ...

    class PolarsFrame(Protocol):
        def write_csv(self, path: Any, /) -> object: ...

    Source: TypeAlias = PathLike | Frame | PolarsFrame

T = TypeVar("T")
Task: TypeAlias = Literal["auto", "classify", "regress"]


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
    not_missing: Sequence[str] = ()
    """Usual spellings of a missing value, such as NA, that are categories in this table."""
    first_year: int | None = None
    """A year of two digits is one of the hundred that start with this."""
    encoding: str | None = None
    """Of a text file, as `iconv -l` names it. UTF-8, UTF-16 and Windows-1252 need none."""

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing", "categorical", "numeric"):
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
    patience: int
    seed: int
    validation: float


def options_of(reading: ReadOptions | None) -> ReadOptions:
    return of_type(reading, ReadOptions | None, "reading must be a hotloop.ReadOptions") or ReadOptions()


@contextmanager
def as_file(table: Source, options: ReadOptions) -> Iterator[tuple[PathLike, ReadOptions]]:
    """The table's file and how to read it, for a block whose errors call a frame "DataFrame"."""
    if isinstance(table, str | os.PathLike):
        yield _files.existing(table), options
        return
    if not _frames.is_frame(table):
        kind = type(table)
        origin = "" if kind.__module__ == "builtins" else kind.__module__.partition(".")[0] + "."
        raise TypeError(
            f"a table is a path, or a polars or pandas DataFrame, but got {origin}{kind.__name__}"
        )
    with _files.scratch("DataFrame") as path:
        _frames.write_csv(table, path)
        yield path, replace(options, separator=",", decimal=".", header=True, skip_lines=0, encoding=None)


def read_typed(
    columns: list[_frames.FrameColumn], path: PathLike, options: ReadOptions, target: str, task: Task
) -> tuple[_core.Table, Task, list[str]]:
    """Reads a frame's file under the frame's types. Gives the table, the task, and further notes."""
    names = [column.name for column in columns]

    def indices(given: Sequence[str]) -> set[str]:
        return {str(names.index(own)) if own in names else own for own in given}

    def declaring(found: list[int]) -> ReadOptions:
        # The reader renames a column whose name is padded, empty or repeated.
        plain = {i for i in found if names[i] == names[i].strip() != "" and names.count(names[i]) == 1}
        return replace(
            options, categorical=[*options.categorical, *(names[i] if i in plain else str(i) for i in found)]
        )

    settled = indices([*options.numeric, *options.categorical])
    for index, column in enumerate(columns):
        if str(index) not in indices([target]):
            continue
        if task == "auto" and column.is_category:
            task = "classify"
        if task == "regress" or column.holds_numbers:  # Labels that are numbers keep their order.
            settled.add(str(index))
    open_columns = [(index, column) for index, column in enumerate(columns) if str(index) not in settled]
    trimmed = [{cell.strip(" \t") for cell in column.strings} for column in columns]
    kept = set().union(*trimmed).intersection(_core.missing_spellings()) - {"", *options.missing}
    options = replace(options, not_missing=sorted({*options.not_missing, *kept}))
    options = declaring([index for index, column in open_columns if column.is_category])
    table = _core.read_table(path, vars(options))

    notes = [
        f"Column {column.name!r} has strings that are empty, and count as missing, or that differ only in "
        "the blanks around them, and count as one."
        for column, cells in zip(columns, trimmed, strict=True)
        if "" in cells or len(cells) < len(column.strings)
    ]
    types = table.types
    if digits := [index for index, column in open_columns if column.strings and types[index] == "numeric"]:
        table = _core.read_table(path, vars(declaring(digits)))
        notes += [
            f"Column {names[index]!r} holds strings that look like numbers, and was read as categories; "
            "to read numbers, name it in ReadOptions.numeric."
            for index in digits
        ]
    return table, task, notes


def is_guess(note: str) -> bool:
    """All notes are worth a warning but that on a task which the target leaves in no doubt."""
    return not note.startswith("The task is") or "--task" in note


class TableModel:
    """A network or an ensemble, with its preprocessing. It comes from `train_table` or from `load`.

    A table is the path of a CSV, NPY, NPZ or IDX file, or a pandas or polars DataFrame. Predictions are in
    float32.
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
        with self._lock, as_file(table, options_of(reading)) as (path, options):
            native = self._native.read(path, vars(options))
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

    What the program would print as a note comes as a warning.

    Args:
        table: The path of a CSV, NPY, NPZ or IDX file, or a pandas or polars DataFrame, whose types are
            believed.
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
    with as_file(table, options_of(reading)) as (path, reading):
        notes: list[str] = []
        if _frames.is_frame(table):
            task = settings.get("task", "auto")
            rows, task, notes = read_typed(_frames.columns_of(table), path, reading, str(target), task)
            settings["task"] = task
        else:
            rows = _core.read_table(path, vars(reading))
        native, *rest = _core.train_table(rows, {**options, **settings})
    training = TableTraining(TableModel(native), *rest)
    training.notes.extend(notes)
    for note in filter(is_guess, training.notes):
        warnings.warn(note, stacklevel=2)
    return training

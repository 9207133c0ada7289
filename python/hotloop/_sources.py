"""Files and frames, as the library's tables."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from hotloop import _core, _files, _formats, _frames
from hotloop._checks import of_type, require_strings
from hotloop._doubts import warn
from hotloop._files import PathLike

if TYPE_CHECKING:

    class Frame(Protocol):
        def to_csv(self, path: Any, /, *, index: bool) -> object: ...

    class PolarsFrame(Protocol):
        def write_csv(self, path: Any, /) -> object: ...

    class ArrowTable(Protocol):
        def append_column(self, name: Any, column: Any, /) -> object: ...

    Source: TypeAlias = PathLike | Frame | PolarsFrame | ArrowTable | _frames.Columns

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


def options_of(reading: ReadOptions | None) -> ReadOptions:
    return of_type(reading, ReadOptions | None, "reading must be a hotloop.ReadOptions") or ReadOptions()


@contextmanager
def as_file(table: Source, options: ReadOptions) -> Iterator[tuple[PathLike, dict[str, Any]]]:
    """The table's file and how to read it, for a block whose errors call a frame "DataFrame"."""
    if isinstance(table, str | os.PathLike):
        with _formats.converted(_files.existing(table), warn) as copy:
            yield table, vars(options) | {"converted": copy and {table: copy}}
        return
    if not _frames.is_frame(table):
        kind = type(table)
        origin = "" if kind.__module__ == "builtins" else kind.__module__.partition(".")[0] + "."
        raise TypeError(
            f"a table is a path, or a pandas, polars or Arrow frame, but got {origin}{kind.__name__}"
        )
    with _files.scratch("DataFrame") as path:
        _frames.write_csv(table, path)
        own = replace(options, separator=",", decimal=".", header=True, skip_lines=0, encoding=None)
        yield path, vars(own)


def read_typed(
    columns: list[_frames.FrameColumn], path: PathLike, options: ReadOptions, targets: list[str], task: Task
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
        if str(index) not in indices(targets):
            continue
        if task == "auto" and column.is_category:
            task = "classify"
        if (
            task == "regress" or len(targets) > 1 or column.holds_numbers
        ):  # Labels that are numbers keep their order.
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


@contextmanager
def to_train_on(
    table: Source, targets: list[str], options: ReadOptions, task: Task
) -> Iterator[tuple[_core.Table, Task, list[str]]]:
    """As `read_typed`, for any table."""
    with as_file(table, options) as (path, reading):
        if _frames.is_frame(table):
            yield read_typed(_frames.columns_of(table), path, ReadOptions(**reading), targets, task)
        else:
            yield _core.read_table(path, reading), task, []

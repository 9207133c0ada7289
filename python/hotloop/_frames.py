"""Frames of pandas, polars and Arrow as tables. They go through CSV, so a frame reads as its file does."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hotloop._cells import missing_in


@dataclass(frozen=True)
class FrameColumn:
    """What a frame knows of a column, and its CSV would not show."""

    name: str
    is_category: bool
    """Its type is pandas' category, polars' Categorical or Enum, or Arrow's dictionary."""
    holds_numbers: bool
    strings: set[str]
    """Its different cells, if all are strings."""


@dataclass(frozen=True)
class Columns:
    """A frame that needs no library: NumPy arrays of one axis, by name."""

    arrays: dict[str, Any]


def is_arrow(table: object) -> bool:
    return hasattr(table, "append_column") and hasattr(table, "schema")


def is_polars(table: object) -> bool:
    return hasattr(table, "write_csv") and hasattr(table, "schema")


def is_frame(table: object) -> bool:
    is_pandas = hasattr(table, "to_csv") and hasattr(table, "columns")
    return is_pandas or is_polars(table) or is_arrow(table) or isinstance(table, Columns)


def arrow_columns(frame: Any) -> list[tuple[str, Any]]:
    """Leaves out the row numbers that come with a filtered or shuffled frame of pandas."""
    named = zip(frame.column_names, frame.columns, strict=True)
    return [(name, column) for name, column in named if not re.fullmatch(r"__index_level_\d+__", name)]


def names_of(frame: Any) -> list[Any]:
    if isinstance(frame, Columns):
        return list(frame.arrays)
    return [name for name, _ in arrow_columns(frame)] if is_arrow(frame) else list(frame.columns)


def with_columns(frame: Any, more: dict[str, Any]) -> Any:
    """A frame of the same kind with further columns, which are NumPy arrays."""
    if isinstance(frame, Columns):
        return Columns(frame.arrays | more)
    if is_polars(frame):
        return frame.hstack(type(frame)(more))
    if is_arrow(frame):
        import pyarrow as pa

        return pa.table([*frame.columns, *more.values()], names=[*frame.column_names, *more])
    joined = frame.copy(deep=False)
    for name, values in more.items():
        joined[name] = values
    return joined


def polars_column(column: Any) -> FrameColumn:
    kind = column.dtype.base_type().__name__
    is_category = kind in ("Categorical", "Enum")
    strings = set(column.drop_nulls().unique()) if is_category or kind == "String" else set()
    return FrameColumn(column.name, is_category, column.dtype.is_numeric(), strings)


def pandas_column(column: Any) -> FrameColumn:
    is_category = column.dtype.name == "category"
    kind = (column.dtype.categories if is_category else column).dtype.kind
    cells = column.dropna().tolist() if kind in "OU" else []
    strings = set(cells) if all(isinstance(cell, str) for cell in cells) else set()
    return FrameColumn(str(column.name), is_category, kind in "iuf", strings)


def arrow_column(name: str, column: Any) -> FrameColumn:
    import pyarrow as pa

    is_category = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if is_category else column.type
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    strings = set(column.unique().to_pylist()) - {None} if is_text else set()
    holds_numbers = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return FrameColumn(name, is_category, holds_numbers, strings)


def array_column(name: str, array: Any) -> FrameColumn:
    cells = array[~missing_in(array)].tolist() if array.dtype.kind in "OU" else []
    strings = set(cells) if all(isinstance(cell, str) for cell in cells) else set()
    return FrameColumn(name, False, array.dtype.kind in "iuf", strings)


def columns_of(frame: Any) -> list[FrameColumn]:
    if isinstance(frame, Columns):
        return [array_column(*own) for own in frame.arrays.items()]
    if is_arrow(frame):
        return [arrow_column(*own) for own in arrow_columns(frame)]
    if is_polars(frame):
        return [polars_column(column) for column in frame.iter_columns()]
    return [pandas_column(frame.iloc[:, index]) for index in range(frame.shape[1])]


def without_point(cell: object) -> object:
    if isinstance(cell, float | np.floating) and (number := float(cell)).is_integer() and abs(number) < 2**63:
        return int(number)
    return cell


def write_pandas(frame: Any, path: Path) -> None:
    """Writes 7.0 as 7, since a missing cell turns integer labels into floats."""
    if frame.columns.nlevels > 1:
        raise ValueError(f"a DataFrame needs one level of column names, but has {frame.columns.nlevels}")
    frame = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, index]
        if dtype.kind == "m":
            frame.isetitem(index, column.dt.total_seconds())
        elif dtype.kind == "O" or (
            # pandas would widen a float32, whose 0.1 must be 0.1 whatever the other rows hold.
            dtype.kind == "f" and (dtype != np.float64 or (column == column.round()).any())
        ):
            frame.isetitem(index, np.fromiter(map(without_point, column.array), dtype=object))
    frame.to_csv(path, index=False, quoting=csv.QUOTE_ALL)


def plain_polars(column: Any) -> Any:
    if column.dtype.base_type().__name__ == "Duration":
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_nested() or column.dtype.base_type().__name__ in ("Binary", "Object"):
        raise TypeError(f"column {column.name!r} has the type {column.dtype}, which a table cannot hold")
    return column.fill_nan(None) if column.dtype.is_float() else column


def arrow_text(name: str, column: Any) -> Any:
    """The cells as strings, of which a missing one is empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        if pa.types.is_dictionary(kind := column.type):
            column = pa.chunked_array(column if isinstance(column, pa.ChunkedArray) else [column])
            decoded = [own.dictionary.cast(pa.large_string()).take(own.indices) for own in column.chunks]
            column = pa.chunked_array(decoded, pa.large_string())
        elif pa.types.is_duration(kind):
            ticks = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
            column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), ticks)
        elif pa.types.is_timestamp(kind):
            column = column.cast(pa.timestamp(kind.unit))  # In UTC, which needs no database of zones.
        elif pa.types.is_floating(kind):
            column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(pa.large_string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise TypeError(f"column {name!r} has the type {kind}, which a table cannot hold") from None


def write_arrow(names: list[str], batches: Iterable[Any], file: Any) -> None:
    import pyarrow as pa
    import pyarrow.csv

    schema = pa.schema([(name, pa.large_string()) for name in names])
    with pyarrow.csv.CSVWriter(file, schema) as writer:
        for batch in batches:
            writer.write(pa.table([arrow_text(*own) for own in arrow_columns(batch)], schema=schema))


def write_arrays(arrays: dict[str, Any], path: Path) -> None:
    def cells(array: Any) -> Iterable[object]:
        if array.dtype.kind == "m":
            array = array / np.timedelta64(1, "s")
        return (
            "" if gap else str(without_point(own)) for own, gap in zip(array, missing_in(array), strict=True)
        )

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(arrays)
        writer.writerows(zip(*map(cells, arrays.values()), strict=True))


def write_csv(frame: Any, path: Path) -> None:
    """Writes durations as seconds. Unquoted, a cell could pass for a blank line, a comment or a row's end."""
    if isinstance(frame, Columns):
        write_arrays(frame.arrays, path)
    elif is_arrow(frame):
        write_arrow(names_of(frame), [frame], str(path))
    elif is_polars(frame):
        plain = frame.select([plain_polars(column) for column in frame.iter_columns()])
        plain.write_csv(path, quote_style="always")
    else:
        write_pandas(frame, path)

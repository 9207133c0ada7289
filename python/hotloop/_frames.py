"""The data frames of pandas and polars as tables. They go through CSV, so a frame reads as its file does."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class FrameColumn:
    """What a frame knows of a column, and its CSV would not show."""

    name: str
    is_category: bool
    """Its type is pandas' category, or polars' Categorical or Enum."""
    holds_numbers: bool
    strings: set[str]
    """Its different cells, if all are strings."""


def is_polars(table: object) -> bool:
    return hasattr(table, "write_csv") and hasattr(table, "schema")


def is_frame(table: object) -> bool:
    return is_polars(table) or (hasattr(table, "to_csv") and hasattr(table, "columns"))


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


def columns_of(frame: Any) -> list[FrameColumn]:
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


def write_csv(frame: Any, path: Path) -> None:
    """Writes durations as seconds. Unquoted, a cell could pass for a blank line, a comment or a row's end."""
    if is_polars(frame):
        plain = frame.select([plain_polars(column) for column in frame.iter_columns()])
        plain.write_csv(path, quote_style="always")
    else:
        write_pandas(frame, path)

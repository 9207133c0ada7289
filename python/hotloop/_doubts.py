"""Warnings about arrays that can be used, but perhaps not as their owner means."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import numpy as np

# They look at this many rows, spread evenly, so that they cost nothing beside the work.
SAMPLE = 64
# The types of pandas' and polars' columns that convert to numbers without being any, in lower case.
NOT_NUMBERS = ("categor", "enum", "date", "time", "duration", "period")


def warn(message: str) -> None:
    """Blames the nearest caller outside the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("hotloop."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def column_names(values: Any) -> list[Any] | None:
    return list(values.columns) if hasattr(values, "columns") else None


def sample_of(values: Any) -> Any:
    """Some rows as a float64 matrix, if they are on the host. Otherwise none."""
    if isinstance(values, np.ndarray | list | tuple) or hasattr(values, "to_numpy"):
        try:
            rows = np.asarray(values[:: len(values) // SAMPLE + 1], dtype=np.float64)
            return rows.reshape(len(rows), -1)
        except (TypeError, ValueError):  # The check of the whole array says what is wrong.
            pass
    return np.zeros((1, 0))


def some_columns(values: Any, indices: Any) -> str:
    names = column_names(values)
    first = repr(names[indices[0]]) if names else indices[0]
    return f"column {first}" + (f" and {len(indices) - 1} more" if len(indices) > 1 else "")


def warn_of_conversion(values: Any, name: str) -> None:
    """Of columns that mean something else, or say much less, as float32."""
    if str(getattr(values, "dtype", "")) in ("float32", "uint8"):
        return
    kinds = values.dtypes if hasattr(values, "columns") else ()
    if others := [index for index, kind in enumerate(kinds) if str(kind).lower().startswith(NOT_NUMBERS)]:
        warn(
            f"in {name}, the categories or times of {some_columns(values, others)} are taken as plain "
            "numbers; encode them first, or use train_table"
        )
    exact = sample_of(values)
    with np.errstate(all="ignore"):
        spread, error = np.ptp(exact, axis=0), np.abs(exact.astype(np.float32) - exact).max(axis=0)
        # A spread in float64's last digits is itself rounding.
        is_lost = np.isfinite(error) & (error > spread / 100) & (spread > 1e-14 * np.abs(exact[0]))
    if is_lost.any():
        warn(
            f"in {name}, the values of {some_columns(values, np.flatnonzero(is_lost))} are too close for "
            "float32, which merges them; subtract their mean first"
        )


def narrowed(exact: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    try:
        with np.errstate(over="raise"):
            return exact.astype(np.float32, copy=False)
    except FloatingPointError:
        warn("some of the values are too large for float32, and become infinite")
        return exact


def warn_if_unscaled(values: np.ndarray[Any, Any], scale: float) -> None:
    """For floats, which count as multiplied by the model's `scale` already."""
    rows = np.atleast_1d(values)[:4]
    if (np.abs(rows) > 1).any() and (rows == rows.round()).all():
        warn(
            f"the model was trained with input_scale={scale:g}, and floats count as scaled already, but "
            "these are whole numbers; if they are raw, use Dataset(inputs, input_scale=model.input_scale)"
        )

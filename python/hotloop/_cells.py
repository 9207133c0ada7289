"""Finds the cells of an array on the host that hold no usable value."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop._errors import DataError

if TYPE_CHECKING:
    from numpy.typing import NDArray


def refuse_marked(marks: NDArray[Any], name: str, fault: str) -> None:
    """Names the first marked cell. Further axes count as columns."""
    if marks.any():
        row, column = divmod(int(np.argmax(marks)), math.prod(marks.shape[1:]))
        raise DataError(f"row {row}, column {column} of {name} is {fault}")


def require_finite(array: NDArray[Any], name: str) -> None:
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        refuse_marked(~finite, name, "NaN" if np.isnan(array.flat[np.argmin(finite)]) else "infinite")


def require_unmasked(values: object, name: str) -> None:
    """A conversion would drop the mask, and bare the values under it."""
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(values, masked.MaskedArray):
        refuse_marked(masked.getmaskarray(values), name, "masked")


def missing_in(objects: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks None, NaN and pandas' NA."""
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    marks = [
        cell is None or cell is absent or (isinstance(cell, float | np.floating) and math.isnan(cell))
        for cell in objects.flat
    ]
    return np.array(marks, dtype=bool).reshape(objects.shape)


def as_floats(values: Any) -> NDArray[np.float64]:
    """What is missing becomes NaN, which later checks name."""
    try:
        return np.asarray(values, dtype=np.float64)
    except TypeError:
        objects = np.asarray(values, dtype=object)
        return np.where(missing_in(objects), np.nan, objects).astype(np.float64)

"""A classifier's labels as a table's cells, and back."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop._errors import DataError
from hotloop._frames import without_point

if TYPE_CHECKING:
    from numpy.typing import NDArray


def are_numbers(labels: NDArray[Any]) -> bool:
    """Whether they are read as numbers, which keep their order. Doubles would merge larger ones."""
    return labels.dtype.kind in "iuf" and bool((np.abs(labels.astype(np.float64)) < 2**53).all())


def cells_of(labels: NDArray[Any]) -> NDArray[Any]:
    return labels if are_numbers(labels) else np.array([str(without_point(label)) for label in labels])


def key_of(cell: object) -> str:
    """The same for all cells that the reader takes as one category."""
    text = unicodedata.normalize("NFC", str(without_point(cell)).strip(" \t"))
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return re.sub(r"^(-?\d+)(\.0|\.00|\.000000|,0|,00)$", r"\1", text)


def classes_in(labels: NDArray[Any]) -> NDArray[Any]:
    """Refuses labels that would not come back as they are."""
    if labels.ndim != 1:
        raise ValueError(f"y must have one label a row, but its shape is {labels.shape}")
    try:
        classes = np.unique(labels)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"Unknown label type: y mixes {' and '.join(kinds)}") from None
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError("Unknown label type: continuous. To predict numbers, use TableRegressor")
    seen: dict[str, object] = {}
    for label, key in zip(classes.tolist(), map(key_of, cells_of(classes)), strict=True):
        if key in ("", "NaT") and not (key and isinstance(label, str)):
            raise DataError(f"y has the label {label!r}, which counts as missing; leave its rows out")
        if seen.setdefault(key, label) is not label:
            raise DataError(
                f"y has the labels {seen[key]!r} and {label!r}, which count as one; rename either"
            )
    return classes


def indices_of(cells: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    """For each of a model's spellings, its place among `classes`."""
    places = {key_of(cell): place for place, cell in enumerate(cells_of(classes))}
    different, inverse = np.unique(cells, return_inverse=True)
    return np.array([places[key_of(cell)] for cell in different], dtype=np.intp)[inverse]

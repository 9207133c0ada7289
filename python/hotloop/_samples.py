"""The estimators' checks of `y` and `sample_weight`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop._cells import as_floats, missing_in, refuse_marked, require_finite, require_unmasked
from hotloop._doubts import warn
from hotloop._errors import DataError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    require_unmasked(sample_weight, "sample_weight")
    weights = as_floats(sample_weight)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {rows} rows")
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(f"row {np.argmin(valid)} of sample_weight is negative or not finite")
    if not weights.any():
        raise DataError("every sample_weight is zero")
    return np.broadcast_to(weights, (rows,))


def weights_among(weights: NDArray[Any] | None, chosen: NDArray[np.bool_], part: str) -> NDArray[Any] | None:
    if weights is None:
        return None
    if not weights[chosen].any():
        raise DataError(f"every sample_weight of the {part} rows is zero")
    return np.asarray(weights[chosen])


def checked_targets(y: ArrayLike | None, rows: int) -> NDArray[Any]:
    """[rows], or [rows, outputs] for several outputs."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    require_unmasked(y, "y")
    targets = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if targets.ndim not in (1, 2) or len(targets) != rows or targets.size == 0:
        raise ValueError(f"X has {rows} rows, which is inconsistent with y's shape {targets.shape}")
    # In a list of strings, NumPy would take NaN for the label "nan".
    if targets.dtype.kind == "O" or (targets.dtype.kind == "U" and isinstance(y, list | tuple)):
        cells = np.asarray(y, dtype=object)
        refuse_marked(missing_in(cells), "y", "missing")
        if targets.dtype.kind == "U" and not all(isinstance(cell, str) for cell in cells.flat):
            warn("y mixes strings and numbers, and all are taken as strings: 1 and '1' are one label")
    require_finite(targets, "y")
    return targets[:, 0] if targets.shape[1:] == (1,) else targets


def checked_values(y: ArrayLike | None, rows: int) -> NDArray[np.float64]:
    """A regressor's targets: [rows, outputs]."""
    targets = checked_targets(y, rows).astype(np.float64)
    require_finite(targets, "y")  # It may have been an array of objects.
    return targets.reshape(rows, -1)

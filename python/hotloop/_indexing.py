"""NumPy's basic indexing, as slices and a new shape. In a shape, None stands for the rows."""

from __future__ import annotations

import operator
from numbers import Integral
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int | None, ...]


def spelled_out(key: Any, shape: Shape) -> list[Any]:
    """An index for each axis, and the Nones among them."""
    parts = list(key) if isinstance(key, tuple) else [key]
    for part in parts:
        if isinstance(part, bool) or not (part is None or part is ... or isinstance(part, Integral | slice)):
            raise TypeError(
                f"a Var takes integers, slices, None and ... as indices, but got {type(part).__name__}; "
                "use hotloop.gather or hotloop.where"
            )
    unnamed = len(shape) - sum(part is not None and part is not ... for part in parts)
    if unnamed < 0:
        raise IndexError(f"too many indices for a Var of shape {shape}")
    if parts.count(...) > 1:
        raise IndexError("an index can have only one ellipsis")
    at = parts.index(...) if ... in parts else len(parts)
    return [*parts[:at], *[slice(None)] * unnamed, *parts[at + 1 :]]


def range_of(part: Any, axis: int, extent: int) -> tuple[int, int]:
    if not isinstance(part, slice):
        if not -extent <= operator.index(part) < extent:
            raise IndexError(f"index {part} is out of range for axis {axis}, of length {extent}")
        return part % extent, part % extent + 1
    begin, end, step = part.indices(extent)
    if step != 1:
        raise IndexError(f"a slice of a Var has a step of 1, but got {step}; use reshape or hotloop.gather")
    if begin >= end:
        raise IndexError(f"the slice {begin}:{end} of axis {axis}, of length {extent}, is empty")
    return begin, end


def resolved(key: Any, shape: Shape) -> tuple[list[tuple[int, int, int]], Shape]:
    """The axis, the beginning and the end of each slice to take, and the shape of the result."""
    slices: list[tuple[int, int, int]] = []
    result: list[int | None] = []
    axes = enumerate(shape)
    for part in spelled_out(key, shape):
        if part is None:
            result.append(1)
            continue
        axis, extent = next(axes)
        if extent is None:
            if part != slice(None):
                raise IndexError(f"axis {axis} of {shape} is the rows, which take only ':', as in x[:, 0]")
            result.append(None)
            continue
        begin, end = range_of(part, axis, extent)
        if end - begin < extent:
            slices.append((axis, begin, end))
        if isinstance(part, slice):
            result.append(end - begin)
    return slices, tuple(result)

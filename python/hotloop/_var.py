"""Symbolic values, and the way from an operation's name into the library."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from hotloop import _core
from hotloop._arrays import borrow_operand
from hotloop._checks import of_type
from hotloop._indexing import Shape, resolved
from hotloop._operators import Operators

Axes: TypeAlias = int | Sequence[int] | None


class Var(Operators):
    """Stands for an array of floats while a Module or an Objective is traced: a shape, but no elements.

    Operations on it add to a graph, and raise at once if the shapes do not fit. Numbers and arrays that meet
    it are constants of that graph. Comparisons give 1 or 0. It serves until its trace ends.
    """

    __array_ufunc__ = None  # NumPy then leaves `array * var` to this class.
    __hash__ = object.__hash__

    def __init__(self, native: _core.Var) -> None:
        if not isinstance(native, _core.Var):
            raise TypeError(
                "a Var is given to a Module's forward or an Objective's function. "
                "There, arrays serve as constants, and Module.parameter makes a parameter"
            )
        self._native = native

    @property
    def shape(self) -> Shape:
        """The extents, with None for the rows of the batch, however many they are."""
        return tuple(None if extent == _core.ROWS else extent for extent in self._native.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def width(self) -> int:
        """The extent of the last axis."""
        if not self.shape or (extent := self.shape[-1]) is None:
            raise ValueError(f"a Var of shape {self.shape} has no width")
        return extent

    @property
    def T(self) -> Var:  # noqa: N802
        """The transpose of a matrix."""
        if self.ndim > 2:
            raise ValueError(f"T needs a matrix, but the shape is {self.shape}; use transpose(first, second)")
        return self.transpose() if self.ndim == 2 else self

    def reshape(self, *shape: int | Sequence[int | None] | None) -> Var:
        """The same elements in another shape. The rows stay an axis of their own, given as None or -1."""
        extents = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
        return self._with("reshape", *(_core.ROWS if extent is None else extent for extent in extents))

    def transpose(self, first: int = -2, second: int = -1) -> Var:
        """With two axes exchanged."""
        return self._with("transpose", first, second)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Var:
        """As hotloop.sum."""
        return of_var(reduced("sum", self, axis, keepdims), "the sum")

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Var:
        """As hotloop.mean."""
        return of_var(reduced("mean", self, axis, keepdims), "the mean")

    def __getitem__(self, key: Any) -> Var:
        slices, shape = resolved(key, self.shape)
        result = self
        for bounds in slices:
            result = result._with("slice", *bounds)
        return result if result.shape == shape else result.reshape(shape)

    def _with(self, name: str, *arguments: Any) -> Var:
        return of_var(call(name, [self], arguments), name)

    def _operate(self, name: str, *operands: Any) -> Any:
        return call(name, operands)

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, str | None) else call("equal", [self, other])

    def __ne__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, str | None) else call("not_equal", [self, other])

    def _refuse(self, what: str, advice: str) -> NoReturn:
        raise TypeError(f"{self!r} has no elements while the graph is built, so it cannot {what}; {advice}")

    def __bool__(self) -> NoReturn:
        self._refuse("decide a branch", "use hotloop.where, hotloop.maximum or hotloop.minimum")

    def __float__(self) -> NoReturn:
        self._refuse("become a number", "use hotloop's functions, such as hotloop.exp")

    __int__ = __float__

    def __len__(self) -> NoReturn:
        self._refuse("be counted", "use its shape, or hotloop.mean for a mean over the rows")

    def __iter__(self) -> NoReturn:
        self._refuse("be iterated over", "use hotloop.sum, hotloop.split or an index such as x[:, 0]")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        self._refuse("be assigned to", "use hotloop.where or hotloop.concat")

    def __reduce__(self) -> NoReturn:
        self._refuse("be pickled or copied", "do not keep it after its trace")

    if not TYPE_CHECKING:  # Type checkers would take a Var for an array.

        def __array__(self, *arguments, **options):
            self._refuse("become an array", "use hotloop's functions, such as hotloop.concat")

    def __repr__(self) -> str:
        return f"Var(shape={self.shape})"


def of_var(value: Any, subject: str) -> Var:
    var: Var = of_type(value, Var, f"{subject} must be a hotloop.Var")
    return var


def call(name: str, operands: Sequence[Any], arguments: Sequence[Any] = ()) -> Any:
    """Traces the operation if an operand is a Var, and otherwise runs it and gives a Tensor."""
    natives = [own._native if isinstance(own, Var) else borrow_operand(own, name) for own in operands]
    return _core.call(name, natives, arguments)


def reduced(name: str, x: Any, axis: Axes, keepdims: bool) -> Any:
    """Along each of the axes in turn."""
    if axis is None and not keepdims:
        return call(name, [x])
    keep = int(of_type(keepdims, bool | np.bool_, f"{name}: keepdims must be True or False"))
    if isinstance(axis, Integral):
        return call(name, [x], [axis, keep])
    rank = len(x.shape) if hasattr(x, "shape") else np.ndim(x)
    given = range(rank) if axis is None else axis
    if not isinstance(given, Sequence) or not all(isinstance(own, Integral) for own in given):
        raise TypeError(f"{name}: axis must be an integer, a tuple of them or None, but got {axis!r}")
    axes = {own + rank if -rank <= own < 0 else own for own in given}
    if len(axes) < len(given):
        raise ValueError(f"{name}: {axis} names an axis twice")
    for own in sorted(axes, reverse=True):
        x = call(name, [x], [own, keep])
    return x if axes else call("multiply", [x, 1.0])

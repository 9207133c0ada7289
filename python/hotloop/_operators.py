"""The operators that Tensor and Var have in common."""

from __future__ import annotations

from typing import Any, TypeVar

T = TypeVar("T", bound="Operators")


class Operators:
    """Turns each operator into an operation of the library."""

    def _operate(self: T, name: str, *operands: Any) -> T:
        """May give NotImplemented, which leaves the operator to the other operand."""
        raise NotImplementedError

    def __add__(self: T, other: Any) -> T:
        return self._operate("add", self, other)

    def __radd__(self: T, other: Any) -> T:
        return self._operate("add", other, self)

    def __sub__(self: T, other: Any) -> T:
        return self._operate("subtract", self, other)

    def __rsub__(self: T, other: Any) -> T:
        return self._operate("subtract", other, self)

    def __mul__(self: T, other: Any) -> T:
        return self._operate("multiply", self, other)

    def __rmul__(self: T, other: Any) -> T:
        return self._operate("multiply", other, self)

    def __truediv__(self: T, other: Any) -> T:
        return self._operate("divide", self, other)

    def __rtruediv__(self: T, other: Any) -> T:
        return self._operate("divide", other, self)

    def __pow__(self: T, other: Any) -> T:
        return self._operate("pow", self, other)

    def __rpow__(self: T, other: Any) -> T:
        return self._operate("pow", other, self)

    def __matmul__(self: T, other: Any) -> T:
        return self._operate("matmul", self, other)

    def __rmatmul__(self: T, other: Any) -> T:
        return self._operate("matmul", other, self)

    def __neg__(self: T) -> T:
        return self._operate("multiply", -1.0, self)

    def __pos__(self: T) -> T:
        return self

    def __abs__(self: T) -> T:
        return self._operate("abs", self)

    def __lt__(self: T, other: Any) -> T:
        return self._operate("less", self, other)

    def __gt__(self: T, other: Any) -> T:
        return self._operate("less", other, self)

    def __le__(self: T, other: Any) -> T:
        return self._operate("less_equal", self, other)

    def __ge__(self: T, other: Any) -> T:
        return self._operate("less_equal", other, self)

"""Refusals of arguments that the native module would misread, or refuse in its own terms."""

from collections.abc import Collection
from numbers import Integral
from typing import Any, TypeVar

T = TypeVar("T")


def of_type(value: T, kind: Any, rule: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{rule}, but got {type(value).__name__}")
    return value


def string(value: str, name: str) -> str:
    return of_type(value, str, f"{name} must be a string")


def listed(values: Any) -> Any:
    """Lets one integer stand for a list of one."""
    return [values] if isinstance(values, Integral) else values


def require_strings(values: Any, name: str) -> None:
    is_list = isinstance(values, Collection) and not isinstance(values, str)
    if not is_list or not all(isinstance(value, str) for value in values):
        raise TypeError(f"{name} must be a list of strings, but got {values!r}")

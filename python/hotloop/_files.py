"""Paths, and the library's files as bytes for pickles."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

PathLike: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")


def existing(path: PathLike) -> PathLike:
    """Raises the OSError that Python's own readers would."""
    Path(path).stat()
    return path


def to_bytes(save: Callable[[Path], None]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled")
        save(path)
        return path.read_bytes()


def from_bytes(load: Callable[[Path], T], contents: bytes) -> T:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled")
        path.write_bytes(contents)
        return load(path)

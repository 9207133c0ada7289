"""Paths, and the library's files as bytes for pickles."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar

from hotloop._checks import of_type

PathLike: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")


def checked(path: PathLike, name: str = "path") -> PathLike:
    return of_type(path, str | os.PathLike, f"{name} must be a string or a Path")


def existing(path: PathLike) -> PathLike:
    """Raises the OSError that Python's own readers would."""
    Path(checked(path)).stat()
    return path


def is_same(one: PathLike, other: PathLike) -> bool:
    """Sees through links and other spellings, also where the file is yet to be written."""
    try:
        return Path(one).samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def require_apart(outputs: dict[str, PathLike | None], inputs: dict[str, PathLike]) -> None:
    """Refuses an output that would overwrite an input or another output."""
    taken = dict(inputs)
    for name, path in outputs.items():
        if path is None or not checked(path, name):
            continue
        for other_name, other in taken.items():
            if is_same(path, other):
                raise ValueError(f"{name}={os.fspath(path)!r} would overwrite {other_name}")
        taken[name] = path


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    """The path of a temporary file, which errors call by `name` alone."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Path(folder, name)
        except ValueError as error:
            error.args = tuple(
                part.replace(folder + os.sep, "") if isinstance(part, str) else part for part in error.args
            )
            raise


def to_bytes(save: Callable[[Path], None]) -> bytes:
    with scratch("pickled") as path:
        save(path)
        return path.read_bytes()


def from_bytes(load: Callable[[Path], T], contents: bytes) -> T:
    with scratch("pickled") as path:
        path.write_bytes(contents)
        return load(path)

"""Turns Parquet and xlsx files into CSV, through the libraries that read them."""

import csv
import io
import os
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import IO, TypeAlias

from hotloop import _frames
from hotloop._errors import DataError
from hotloop._extras import library
from hotloop._files import PathLike

Note: TypeAlias = Callable[[str], object]


def write_parquet(path: Path, out: IO[bytes], note: Note) -> None:
    with library("pyarrow.parquet", f"{path}: reading Parquet").ParquetFile(path) as file:
        _frames.write_arrow(_frames.names_of(file.schema_arrow.empty_table()), file.iter_batches(), out)


def plain_cell(cell: object) -> object:
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    return cell.total_seconds() if isinstance(cell, timedelta) else cell


def write_xlsx(path: Path, out: IO[bytes], note: Note) -> None:
    openpyxl = library("openpyxl", f"{path}: reading xlsx")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and the like.
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheets[0].reset_dimensions()  # Some programs write wrong ones.
            rows = [list(map(plain_cell, row)) for row in sheets[0].values]
    if len(sheets) > 1:
        note(f"{path} has {len(sheets)} sheets; read the first, {sheets[0].title!r}.")
    # Cells that have nothing but a style do not extend the table.
    for row in rows:
        while row and row[-1] is None:
            row.pop()
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    text = io.TextIOWrapper(out, encoding="utf-8", newline="")
    csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)
    text.detach()


def writer_for(path: Path) -> Callable[[Path, IO[bytes], Note], None] | None:
    """By the contents, as for every format. A pipe is left unread."""
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    with path.open("rb") as file:
        head = file.read(5)
    if head == b"PAR1\x15":  # PAR1 alone might be a column's name.
        return write_parquet
    if head.startswith(b"PK\3\4") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return write_xlsx if "xl/workbook.xml" in archive.namelist() else None
    return None


@contextmanager
def converted(path: PathLike, note: Note) -> Iterator[Path | None]:
    """The file's table as CSV, or None if it is neither Parquet nor xlsx.

    The copy has no name in any folder, so that nothing is left of it however the process ends. Its path also
    holds after an `exec`.
    """
    try:
        write = writer_for(Path(path))
    except zipfile.BadZipFile:
        write = None  # The reader of NPZ names the damage.
    if write is None:
        yield None
        return
    with tempfile.TemporaryFile() as copy:
        try:
            write(Path(path), copy, note)
        except (ImportError, MemoryError, Warning):
            raise
        except Exception as error:  # The libraries have no one type for a damaged file.
            raise DataError(f"{os.fspath(path)}: cannot be read: {error}") from error
        copy.flush()
        os.set_inheritable(copy.fileno(), True)
        yield Path(f"/proc/self/fd/{copy.fileno()}")

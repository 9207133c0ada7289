"""Runs the hotloop program, and makes tables for it."""

import csv
import io
import math
import os
import subprocess
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
PROGRAM = Path(os.environ.get("HOTLOOP_BUILD_DIR", ROOT / "build")).resolve() / "bin" / "hotloop"
QUICK = ("--hidden", "24,24", "--epochs", "15")

# Each would be code in a page, a C header or a spreadsheet.
ODD_NAME = '<img src=x onerror="a">*/ ??/'
ODD_WORDS = ['=1+1"', "</td><script>é\\", "@SUM(A1),x"]


def run(*arguments: object, code: int = 0) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == code, result.stderr
    return result


def write_csv(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def parse_csv(text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text)))


def shop_rows(count: int = 300) -> list[list[str]]:
    """Every type of column, missing cells, and two targets."""
    rows = [["size", "day", ODD_NAME, "stamp", "label", "price"]]
    for i in range(count):
        size = 5 + 3 * math.sin(i * 1.7)
        rows.append(
            [
                "" if i % 11 == 0 else f"{size:.3f}",
                "" if i % 13 == 0 else str(date(2020, 1, 1) + timedelta(days=i * 5)),
                "" if i % 17 == 0 else ODD_WORDS[i % 3],
                str(1_700_000_000 + i * i % 97),
                ODD_WORDS[(i + 1) % 3],
                f"{1000 + 20 * size + 50 * (i % 3):.2f}",
            ]
        )
    return rows

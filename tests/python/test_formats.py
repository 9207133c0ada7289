"""A Parquet or xlsx file gives what its table gives as CSV."""

import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import hotloop as hl
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from customers import customers
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COLUMNS, LEFT, BILL = customers()
FRAME = (
    pd.DataFrame(COLUMNS).assign(left=np.where(LEFT, "yes", "no"), bill=BILL).sample(frac=1, random_state=0)
)
QUICK = {"hidden": [8], "epochs": 2, "device": "cpu"}
FLAGS = ["--target", "bill", "--hidden", "8", "--epochs", "2", "--device", "cpu"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    FRAME.to_parquet("t.parquet")
    FRAME.to_excel("t.xlsx", index=False)


def command(*arguments, code=0, before="pass"):
    source = f"import sys; {before}; from hotloop.__main__ import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", source, *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_a_file_gives_the_bytes_that_its_csv_gives(name):
    for table in ("t.csv", name):
        hl.train_table(table, "bill", out=f"{table}.python", validation_file=table, **QUICK)
    assert Path("t.csv.python").read_bytes() == Path(f"{name}.python").read_bytes()
    model = hl.TableModel.load("t.csv.python")
    assert_array_equal(model.predict(name), model.predict("t.csv"))

    command("train", name, *FLAGS, f"--validation-file={name}", "--out", "model")
    assert Path("model").read_bytes() == Path("t.csv.python").read_bytes()
    assert command("predict", "model", name) == command("predict", "model", "t.csv")


def test_each_command_reads_them_whatever_their_name():
    Path("t.xlsx").rename("a=b.data")
    for search, table in [(hl.sweep, "t.parquet"), (hl.auto, "a=b.data")]:
        command(search.__name__, table, *FLAGS, "--trials", "2", "--folds", "2", "--out", "model")
        model = search("t.csv", "bill", trials=2, folds=2, **QUICK).model
        assert_array_equal(hl.TableModel.load("model").predict("t.csv"), model.predict("t.csv"))
    scored = json.loads(command("eval", "model", "a=b.data", "--json", "--device", "cpu"))
    assert scored["rmse"] == model.evaluate("t.csv", device="cpu").rmse


def test_flags_for_text_leave_them_alone():
    reading = hl.ReadOptions(separator=";", decimal=",", encoding="ISO-8859-2")
    model = hl.train_table("t.csv", "bill", **QUICK).model
    assert_array_equal(model.predict("t.xlsx", reading=reading), model.predict("t.csv"))


def test_a_workbook_as_people_save_it():
    book = openpyxl.load_workbook("t.xlsx")
    book.active.insert_rows(1, 2)
    book.active["A1"] = "Customers of 2021"
    book.active["Z400"].number_format = "0.00"
    book.create_sheet("notes")["A1"] = "by the sales team"
    book.create_sheet("hidden", 0).sheet_state = "hidden"
    book.active = 1
    book.save("real.xlsx")
    with pytest.warns(UserWarning, match="real.xlsx has 2 sheets; read the first, 'Sheet1'"):
        model = hl.train_table("real.xlsx", "bill", **QUICK).model
    assert_array_equal(
        model.predict("real.xlsx"), hl.train_table("t.csv", "bill", **QUICK).model.predict("t.csv")
    )


def test_the_types_of_arrow_read_as_those_of_pandas():
    start = datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    rows = range(200)
    frame = pd.DataFrame(
        {
            "small": np.array([np.nan if i % 9 == 0 else i / 10 for i in rows], np.float32),
            "at": [start + timedelta(hours=i * 37 % 200, milliseconds=i) for i in rows],
            "wait": [timedelta(seconds=i * 1.5) for i in rows],
            "price": [Decimal(i) / 4 for i in rows],
            "kind": pd.Categorical([None if i % 5 == 0 else "ab"[i % 2] for i in rows]),
            "flag": [i % 3 == 0 for i in rows],
            "y": np.sin(rows),
        }
    )
    frame.to_parquet("pandas.parquet")
    pl.from_pandas(frame.drop(columns="at")).with_columns(
        at=pl.Series(frame["at"].dt.tz_convert("UTC"))
    ).write_parquet("polars.parquet")
    model = hl.train_table(frame, "y", **QUICK).model
    assert len(model.columns) == 6
    for table in (pa.table(frame), "pandas.parquet", "polars.parquet"):
        assert_array_equal(model.predict(table), model.predict(frame))
    assert_array_equal(
        hl.train_table(pa.table(frame.set_index(np.arange(200) ** 2)), "y", **QUICK).model.predict(frame),
        model.predict(frame),
    )
    lone = hl.train_table(frame[["kind", "y"]], "y", **QUICK).model
    assert len(lone.predict(pa.table(frame[["kind"]]))) == 200


@pytest.mark.parametrize(("name", "library"), [("t.parquet", "pyarrow"), ("t.xlsx", "openpyxl")])
def test_errors_name_the_file_and_the_cause(name, library):
    before = Path(name).read_bytes()
    train = ["train", name, *FLAGS, "--out"]
    message = command(*train, "model", code=3, before=f"sys.modules['{library}'] = None")
    assert message.startswith(f"hotloop: {name}: reading ")
    assert message.endswith(f"needs {library}; install it, or hotloop with the extra [tables]\n")
    assert "overwrite" in command(*train, name, code=2)
    assert Path(name).read_bytes() == before
    model = hl.train_table(FRAME.assign(more=BILL), "bill", **QUICK).model
    with pytest.raises(hl.DataError, match=f"^{name}: .*more"):
        model.predict(name)
    Path(name).write_bytes(before[: len(before) // 2])
    with pytest.raises(hl.DataError, match=f"^{name}: "):
        model.predict(name)


def test_a_column_of_lists_is_named():
    FRAME.assign(tags=[[1, 2]] * len(FRAME)).to_parquet("t.parquet")
    with pytest.raises(hl.DataError, match=r"t\.parquet: .*column 'tags' has the type list"):
        hl.train_table("t.parquet", "bill")

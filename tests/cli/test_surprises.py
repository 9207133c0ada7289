"""Files that can be read without an error, and still not mean what they seem to."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from program import PROGRAM, QUICK, run, write_csv

ROWS = [[f"{i % 7 + 0.5}", f"{i * 3 % 50}%", str(i % 2 == 0), f"{i % 7 * 10 + i / 100}"] for i in range(120)]
HEADER = ["a", "share", "flag", "y"]


@pytest.fixture
def trained(tmp_path: Path) -> Path:
    run(
        "train",
        write_csv(tmp_path / "t.csv", [HEADER, *ROWS]),
        "--target",
        "y",
        "--out",
        tmp_path / "m",
        *QUICK,
    )
    return tmp_path / "m"


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([HEADER, ["1.5", "4%", "Yes", "1"]], "does not know in 1 of 1 rows, such as 'Yes'"),
        ([HEADER, ["1.5", "4%", "TRUE", "1"]], "another way in 1 of 1 rows, such as 'TRUE'"),
        ([HEADER, ["1.5", "0.04", "True", "1"]], "% sign"),
        (ROWS, "matched by position, as the training file's 'a', 'share'"),
    ],
)
def test_a_difference_is_noted(trained: Path, tmp_path: Path, rows: list[list[str]], note: str) -> None:
    assert note in run("predict", trained, write_csv(tmp_path / "new.csv", rows)).stderr
    assert note not in run("predict", trained, tmp_path / "t.csv").stderr


def test_the_index_of_pandas_is_not_taken_for_a_feature(tmp_path: Path) -> None:
    rows = [[i % 7 + 0.5, i % 5 + 0.25, i % 7 * 10 + i / 100] for i in range(120)]
    plain = write_csv(tmp_path / "plain.csv", rows)
    run("train", plain, "--target", 2, "--out", tmp_path / "m", *QUICK)
    indexed = write_csv(tmp_path / "i.csv", [["", 0, 1], *([i, *row[:2]] for i, row in enumerate(rows))])
    assert run("predict", tmp_path / "m", indexed).stdout == run("predict", tmp_path / "m", plain).stdout


def test_skipped_titles_do_not_cost_the_test_file_its_header(tmp_path: Path) -> None:
    titled = write_csv(tmp_path / "t.csv", [["Report"], ["2021"], HEADER, *ROWS])
    for test in (titled, write_csv(tmp_path / "e.csv", [row[::-1] for row in [HEADER, *ROWS]])):
        options = ("--skip-lines", 2, "--test", test, "--json", *QUICK)
        result = run("train", titled, "--target", "y", "--out", tmp_path / "m", *options)
        assert json.loads(result.stdout)["test"]["rows"] == len(ROWS)


def test_a_header_in_another_case_is_not_a_row(tmp_path: Path) -> None:
    rows = [["colour", "y"], *([word, i % 2 + i / 500] for i, word in enumerate(["red", "blue"] * 60))]
    run("train", write_csv(tmp_path / "t.csv", rows), "--target", "y", "--out", tmp_path / "m", *QUICK)
    new = write_csv(tmp_path / "new.csv", [["Colour"], ["red"]])
    assert "lacks the column 'colour'" in run("predict", tmp_path / "m", new, code=3).stderr


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("km;kind\n402;a\n1.485;b\n12.300;a\n", "if the point groups thousands"),
        (
            'n\tw\tk\n1\t"big\ta\n2\tx\tb\n3\ty\ta\n4\tpipe 5"\tb\n5\tz\ta\n6\tz\ta\n',
            "line 2 looks like rows",
        ),
    ],
)
def test_a_doubtful_reading_is_noted(tmp_path: Path, text: str, note: str) -> None:
    (tmp_path / "a.txt").write_text(text)
    assert note in run("inspect", tmp_path / "a.txt").stderr


def test_the_short_header_of_r(tmp_path: Path) -> None:
    (tmp_path / "r.txt").write_text('"a" "b"\n"1" 0.5 7.5\n"2" 1.5 8.5\n"3" 2.5 9.5\n')
    columns = json.loads(run("inspect", tmp_path / "r.txt", "--json").stdout)["columns"]
    assert [(column["name"], column["mean"]) for column in columns[1:]] == [("a", 1.5), ("b", 8.5)]


def test_an_interrupted_run_keeps_the_model_that_it_replaces(trained: Path, tmp_path: Path) -> None:
    before = trained.read_bytes()
    command = [PROGRAM, "train", tmp_path / "t.csv", "--target", "y", "--out", trained]
    with subprocess.Popen(
        [*command, "--epochs", "1000000", "--patience", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        assert any("will be replaced" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    assert trained.read_bytes() != before
    assert (tmp_path / "m.previous").read_bytes() == before

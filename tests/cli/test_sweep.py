"""hotloop sweep and hotloop auto, alone and under mpirun."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from program import PROGRAM, parse_csv, run, shop_rows, write_csv
from safetensors import safe_open


def sweeping(data: Path, out: Path, *more: object) -> list[str]:
    flags = "--target price --search hidden=8,16 --search lr=1e-3..1e-1 --trials 6 --folds 3 --json"
    return ["sweep", str(data), "--out", str(out), *flags.split(), *map(str, more)]


def under_mpirun(ranks: int, arguments: list[str]) -> subprocess.CompletedProcess[str]:
    if shutil.which("mpirun") is None:
        pytest.skip("needs Open MPI")
    # The ranks talk through shared memory.
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "^tcp,openib"]
    command = [*launcher, "-n", str(ranks), str(PROGRAM), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)


def test_the_default_space_varies_widths_and_depths(data: Path, tmp_path: Path) -> None:
    out, report = tmp_path / "m", tmp_path / "m.html"
    flags = ("--trials", 6, "--folds", 2, "--epochs", 8, "--ensemble", 2, "--report", report)
    result = run("sweep", data, "--target", "label", "--out", out, *flags)
    assert "ended" in result.stderr
    header, *lines, saved = result.stdout.splitlines()
    assert header.split()[:5] == ["rank", "trial", "accuracy", "deviation", "hidden"]
    assert {line.split()[4] for line in lines} == {"128-128", "256-256", "256-256-256"}
    assert "an ensemble of trials" in saved

    page = report.read_text()
    plots = page.split("Score against each setting")[1].split("<h2>")[0]
    assert plots.count("<svg") == len(header.split()[4:])
    assert "<script" not in page
    assert "<img" not in page

    assert json.loads(run("eval", out, data, "--json").stdout)["accuracy"] > 0.9
    names, *rows = parse_csv(run("predict", out, data, "--probabilities").stdout)
    assert names[:2] == ["prediction", "spread"]
    numbers = np.array([row[1:] for row in rows], float)
    assert 0 < numbers[:, 0].max() <= 0.5
    np.testing.assert_allclose(numbers[:, 1:].sum(axis=1), 1, rtol=1e-5)


def test_the_file_records_the_winner_and_train_takes_its_spelling(data: Path, tmp_path: Path) -> None:
    out = tmp_path / "m"
    result = json.loads(run(*sweeping(data, out)).stdout)
    with safe_open(out, "numpy") as file:
        (member,) = json.loads(file.metadata()["hotloop.sweep"])["members"]
    assert member == {name: result["leaderboard"][0][name] for name in ("trial", "settings")}
    assert result["validation"]["rows"] == result["rows"]
    assert result["validation"]["rmse"] >= result["leaderboard"][0]["score"]
    assert "-8-4-1 network" in run("train", data, "--target", "price", "--out", out, "--hidden", "8-4").stderr


def test_test_rows_steer_nothing(data: Path, tmp_path: Path) -> None:
    header, *rows = shop_rows(50)
    test = write_csv(tmp_path / "test.csv", [header, *([*row[:-1], 5] for row in rows)])
    plain = json.loads(run(*sweeping(data, tmp_path / "plain")).stdout)
    tested = json.loads(run(*sweeping(data, tmp_path / "tested", "--test", test)).stdout)
    assert tested["test"]["rmse"] > 1000
    assert tested["leaderboard"] == plain["leaderboard"]
    assert (tmp_path / "tested").read_bytes() == (tmp_path / "plain").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_sweep_resumes(data: Path, tmp_path: Path, number: signal.Signals) -> None:
    out, whole = tmp_path / "cut", tmp_path / "whole"
    long = ("--epochs", 1500)
    with subprocess.Popen(
        [PROGRAM, *sweeping(data, out, *long)], stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        assert any("1 trial ended" in line for line in process.stderr)
        process.send_signal(number)
        process.stderr.read()
    assert not out.exists()
    assert json.loads(run(*sweeping(data, out, *long, "--resume")).stdout)["resumed"] >= 1
    run(*sweeping(data, whole, *long))
    assert out.read_bytes() == whole.read_bytes()
    assert set(tmp_path.iterdir()) == {data, out, whole}


@pytest.mark.parametrize("ranks", [2, 7])
def test_ranks_end_with_the_leaderboard_of_one(data: Path, tmp_path: Path, ranks: int) -> None:
    alone = json.loads(run(*sweeping(data, tmp_path / "alone", "--ensemble", 2)).stdout)
    if os.environ.get("HOTLOOP_REQUIRE_GPU") == "1":
        assert alone["executor"] == "fused"
    result = under_mpirun(ranks, sweeping(data, tmp_path / "shared", "--ensemble", 2))
    assert result.returncode == 0, result.stderr
    assert len({line.split()[1] for line in result.stderr.splitlines() if "1 trial ended" in line}) > 1
    assert json.loads(result.stdout)["leaderboard"] == alone["leaderboard"]
    assert (tmp_path / "shared").read_bytes() == (tmp_path / "alone").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {data.name, "alone", "shared"}


def automating(data: Path, out: Path, *more: object) -> list[str]:
    flags = "--target label --drop price --hidden 8 --activation relu --trials 9 --folds 2 --ensemble 3"
    return ["auto", str(data), "--out", str(out), *flags.split(), *map(str, more)]


def test_auto_reports_on_rows_that_it_did_not_train_on(data: Path, tmp_path: Path) -> None:
    out, report = tmp_path / "m", tmp_path / "m.html"
    result = json.loads(run(*automating(data, out, "--json", "--report", report)).stdout)
    assert result["measure"] == "log_loss"
    assert result["validation"]["accuracy"] > 0.9
    assert len(result["weights"]) == len(result["chosen"]) == 3
    assert sum(result["weights"]) == pytest.approx(1)
    page = report.read_text()
    assert "300 out-of-fold rows" in page
    assert "class='bars'" in page
    assert "also chose its settings" not in page
    assert "out of fold:" in run(*automating(data, tmp_path / "plain")).stdout
    assert (tmp_path / "plain").read_bytes() == out.read_bytes()


def test_a_sweep_counts_the_rows_that_it_scored(data: Path, tmp_path: Path) -> None:
    other = write_csv(tmp_path / "other.csv", shop_rows(40))
    days = write_csv(tmp_path / "days.csv", [["day", "x", "price"], *([i, i % 7, i / 3] for i in range(80))])
    report = tmp_path / "m.html"
    for table, flags, rows in [
        (data, (), 300),
        (data, ("--validation-file", other), 40),
        (days, ("--time", "day"), 60),
    ]:
        result = run(*sweeping(table, tmp_path / "m", "--epochs", 1, "--report", report, *flags))
        assert json.loads(result.stdout)["validation"]["rows"] == rows
        assert "also chose its settings" in report.read_text()


def test_the_time_left_is_within_the_limit(data: Path, tmp_path: Path) -> None:
    flags = ("--hidden", 8, "--trials", 10, "--epochs", 1, "--ensemble", 1, "--time-limit", 1e-6)
    result = run("auto", data, "--target", "price", "--out", tmp_path / "m", *flags)
    assert "1 trial ended" in result.stderr
    assert "s left" not in result.stderr
    assert ": 1 network from 1 trial," in result.stdout


def test_auto_under_mpirun_ends_with_the_bytes_of_one_rank(data: Path, tmp_path: Path) -> None:
    run(*automating(data, tmp_path / "alone"))
    result = under_mpirun(2, automating(data, tmp_path / "shared"))
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "shared").read_bytes() == (tmp_path / "alone").read_bytes()


def test_a_refusal_ends_every_rank(data: Path, tmp_path: Path) -> None:
    result = under_mpirun(2, sweeping(data, tmp_path / "m", "--test", tmp_path / "absent.csv"))
    assert result.returncode == 3
    assert "absent.csv" in result.stderr


def test_refusals_come_before_training(data: Path, tmp_path: Path) -> None:
    command = ("sweep", data, "--target", "label", "--out", tmp_path / "m")
    assert "has only 100 rows" in run(*command, "--folds", 101, code=2).stderr
    assert "empty" in run(*command, "--search", "lr=", code=2).stderr
    fixed = ("--hidden", 8, "--lr", 0.1, "--weight-decay", 0, "--dropout", 0)
    assert "search space is empty" in run(*command, *fixed, code=2).stderr
    assert "input" in run("sweep", data, "--target", "label", "--out", data, code=2).stderr
    assert list(tmp_path.iterdir()) == [data]


def test_an_ensemble_of_several_encodings_knows_the_gaps_that_it_trained_on(data: Path) -> None:
    out = data.with_name("auto.safetensors")
    run("auto", data, "--target", "price", "--out", out, "--epochs", 3)
    assert "missing" not in run("predict", out, data).stderr

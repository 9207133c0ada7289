"""A table reads the same on any number of threads, and when a run is resumed."""

from pathlib import Path

import pytest
from program import QUICK, run, shop_rows, write_csv


def test_threads_do_not_change_a_table(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    rows = shop_rows(30_000)
    for row in rows[1::3]:
        row[4] = "two\nlines"
    rows[-1][0] = "oops"
    data = write_csv(tmp_path / "long.csv", rows)
    outputs = set()
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        outputs.add(run("inspect", data, "--json").stdout)
    assert len(outputs) == 1
    assert "line 40001 has 'oops'" in outputs.pop()


def test_resuming_remembers_the_reading_flags_and_knows_columns_by_either_spelling(tmp_path: Path) -> None:
    rows = shop_rows()
    rows[5][0] = "unknown"
    rows[6][5] = "ask"
    data = write_csv(tmp_path / "shop.csv", [["1", "2", "3"], *rows])
    first, second = tmp_path / "first", tmp_path / "second"
    flags = ["--skip-lines", 1, "--missing", "unknown", "--numeric", "price", "--categorical", "stamp"]
    spelled = ["--target", "price", "--drop", "label,day"]
    run("train", data, "--out", first, *spelled, *flags, *QUICK)
    second.write_bytes(first.read_bytes())

    resume = ["train", data, "--resume", "--epochs", 200, "--out"]
    assert "trained with" in run(*resume, second, "--target", 0, code=2).stderr
    assert "other reading flags" in run(*resume, second, "--missing", "unknown,1700000000", code=3).stderr
    run(*resume, first, *spelled, *flags)
    assert "Going on" in run(*resume, second, "--target", 5, "--drop", "1,4", "--test", data).stderr
    assert first.read_bytes() == second.read_bytes()
    assert "has finished" in run("train", data, "--resume", "--out", second).stderr
    assert "--target" in run("train", data, "--resume", "--out", tmp_path / "absent", code=2).stderr


def test_a_named_encoding_serves_every_command_and_is_remembered_for_resuming(tmp_path: Path) -> None:
    text = "幅,都市\n" + "".join(f"{i % 50},{'東京' if i % 50 < 25 else '大阪'}\n" for i in range(200))
    data, plain, model = tmp_path / "sjis.csv", tmp_path / "utf8.csv", tmp_path / "model"
    data.write_text(text, encoding="shift_jis")
    plain.write_text(text, encoding="utf-8")
    named = ["--encoding", "SHIFT_JIS"]
    run("train", data, "--target", "都市", "--out", model, *named, *QUICK)
    assert "Going on" in run("train", data, "--resume", "--epochs", 30, "--out", model).stderr
    answers = run("predict", model, data, *named).stdout
    assert "東京" in answers
    assert answers == run("predict", model, plain).stdout
    assert "'Klingon'" in run("inspect", data, "--encoding", "Klingon", code=2).stderr
    assert "not valid UTF-8 at byte 1;" in run("inspect", data, "--encoding", "UTF-8", code=3).stderr

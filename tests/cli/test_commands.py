"""What each command prints, and how it fails."""

import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from program import ODD_NAME, ODD_WORDS, PROGRAM, QUICK, parse_csv, run, shop_rows, write_csv


def test_inspect(tmp_path: Path) -> None:
    path = tmp_path / "a.csv"
    path.write_text("n;kind\n1,5;a\nNA;b\x1b[2J\n2,5;a\n")
    result = json.loads(run("inspect", path, "--json").stdout)
    assert result["rows"] == 3
    assert result["columns"] == [
        {"name": "n", "type": "numeric", "missing": 1, "mean": 2.0},
        {"name": "kind", "type": "categorical", "missing": 0, "categories": 2},
    ]
    assert "3 rows, 2 columns" in run("inspect", path).stdout
    assert "\x1b" not in run("inspect", path, "--skip-lines", 2, "--separator", ";", "--header").stdout


def test_train_and_eval_agree(data: Path, tmp_path: Path) -> None:
    out = tmp_path / "m"
    trained = run("train", data, "--target", 5, "--out", out, "--test", data, "--json", *QUICK)
    assert "regress" in trained.stderr.lower()
    assert "epoch 1" in trained.stderr
    score = json.loads(run("eval", out, data, "--json").stdout)
    assert json.loads(trained.stdout)["test"] == score
    predictions = parse_csv(run("predict", out, data).stdout)[1:]
    errors = [float(p[0]) - float(row[5]) for p, row in zip(predictions, shop_rows()[1:], strict=True)]
    assert score["rows"] == 300
    assert score["rmse"] == pytest.approx((sum(e * e for e in errors) / 300) ** 0.5, rel=1e-4)


def test_predict_takes_any_order_and_new_categories(model: Path, data: Path, tmp_path: Path) -> None:
    rows = [row[3::-1] for row in shop_rows()] + [["", "never seen", "", ""]]
    lines = parse_csv(run("predict", model, write_csv(tmp_path / "new.csv", rows)).stdout)
    assert lines[0] == ["prediction"]
    assert len(lines) == len(rows)
    run("predict", model, data, "--out", tmp_path / "p.csv")
    assert lines[:-1] == parse_csv((tmp_path / "p.csv").read_text())
    assert (
        "size" in run("predict", model, write_csv(tmp_path / "few.csv", [r[:3] for r in rows]), code=3).stderr
    )


def test_predictions_are_no_formulas(tmp_path: Path) -> None:
    labels = ["=A1", "+A1", "-2+3", "@x", "-1", "+", "<=50K"]
    data = write_csv(tmp_path / "a.csv", [["x", "y"]] + [[f"k{i}", y] for i, y in enumerate(labels)] * 9)
    run("train", data, "--target", "y", "--out", tmp_path / "m")
    lines = parse_csv(run("predict", tmp_path / "m", data).stdout)
    assert [line[0] for line in lines[1:8]] == ["'=A1", "'+A1", "'-2+3", "'@x", "-1", "+", "<=50K"]


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.names: set[str] = set()
        self.texts: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.names |= {tag, *(name for name, _ in attrs)}

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


@pytest.mark.parametrize(("target", "heading"), [("label", "Confusion matrix"), ("price", "Residuals")])
def test_report_is_self_contained_and_keeps_text_text(data: Path, target: str, heading: str) -> None:
    report = data.with_name("run.html")
    run("train", data, "--target", target, "--out", data.with_name("m"), "--report", report, *QUICK)
    page = Page(report)
    assert not page.names & {"script", "img", "link", "src", "href", "onerror"}
    assert "polyline" in page.names
    assert {f"{heading} of the validation rows", ODD_NAME, "24,24"} <= set(page.texts)
    assert target != "label" or set(ODD_WORDS) <= set(page.texts)


def test_no_output_overwrites_an_input(model: Path, data: Path, tmp_path: Path) -> None:
    before = data.read_bytes(), model.read_bytes()
    (tmp_path / "soft").symlink_to(data)
    (tmp_path / "hard").hardlink_to(data)
    train = ("train", data, "--target", "label", "--out")
    for arguments in [
        (*train, data),
        (*train, tmp_path / "soft"),
        (*train, tmp_path / "hard"),
        (*train, model, "--test", model),
        (*train, tmp_path / "new", "--report", data),
        (*train, tmp_path / "new", "--report", f"{tmp_path}/./new"),
        ("predict", model, data, "--out", data),
        ("export", model, "--onnx", model),
        ("export", model, "--c-header", model),
    ]:
        assert "would overwrite" in run(*arguments, code=2).stderr
    assert (data.read_bytes(), model.read_bytes()) == before


def test_only_a_table_replaces_a_table(model: Path, data: Path) -> None:
    other = write_csv(data.with_name("other.csv"), shop_rows(5))
    before = other.read_bytes()
    for arguments in [
        ("train", data, "--target", "label", "--out", other),
        ("train", data, "--target", "label", "--out", model, "--report", other),
        ("sweep", data, "--target", "label", "--out", other),
        ("auto", data, "--target", "label", "--out", other),
        ("export", model, "--onnx", other),
    ]:
        assert "would overwrite a table" in run(*arguments, code=2).stderr
    assert other.read_bytes() == before
    run("predict", model, data, "--out", other)
    assert other.read_bytes() != before


def test_a_model_with_a_tables_name_is_replaced(data: Path) -> None:
    train = ("train", data, "--target", "label", "--out", data.with_name("model.csv"), "--epochs", 1)
    run(*train)
    assert "after 1 epoch," in run(*train).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--taget", "label", "--out", "m"), "there is no flag '--taget'"),
        (("--target", "label", "-o", "m"), "there is no flag '-o'"),
        (("--target", "Label", "--out", "m"), "shop.csv: there is no column 'Label'"),
    ],
)
def test_a_slip_is_named(data: Path, arguments, message, monkeypatch) -> None:
    monkeypatch.chdir(data.parent)
    assert message in run("train", data, *arguments, code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "word"),
    [
        (("--report", "absent/r.html"), 3, "cannot be written"),
        (("--report", "."), 3, "folder"),
        (("--test", "absent.csv"), 3, "absent.csv"),
        (("--drop", "colour"), 2, "colour"),
        (("--seed", "-1"), 2, "--seed"),
        (("--epochs", "0"), 2, "--epochs"),
        (("--hidden", "8,x"), 2, "--hidden"),
        (("--task", "guess"), 2, "regress"),
        (("--memory-budget", "2X"), 2, "--memory-budget"),
        (("--device", "cuda:99"), 4, "cuda"),
        (("--optimizer", "sgd", "--lr", "1e30"), 5, "not finite"),
    ],
)
def test_mistakes_end_before_an_epoch(data: Path, arguments: tuple[str, ...], code: int, word: str) -> None:
    result = run("train", data, "--target", "price", "--out", data.with_name("m"), *arguments, code=code)
    assert word in result.stderr.lower()
    assert "epoch 1" not in result.stderr
    assert not result.stdout
    assert list(data.parent.iterdir()) == [data]


def test_an_unwritable_out_is_found_before_the_data_is_read(tmp_path: Path) -> None:
    result = run("train", tmp_path / "absent.csv", "--target", "y", "--out", tmp_path / "no" / "m", code=3)
    assert "cannot be written" in result.stderr


@pytest.mark.parametrize(
    ("name", "misleads"), [("out.parquet", True), ("out.xlsx", True), ("out.txt", False)]
)
def test_predictions_are_csv_whatever_the_name(model: Path, data: Path, name: str, misleads: bool) -> None:
    out = data.with_name(name)
    assert ("is a CSV file" in run("predict", model, data, "--out", out).stderr) == misleads
    assert out.read_text() == run("predict", model, data).stdout


def test_a_full_stdout_is_an_error(model: Path, data: Path) -> None:
    with Path("/dev/full").open("w") as full:
        assert subprocess.run([PROGRAM, "predict", model, data], stdout=full, check=False).returncode == 3


@pytest.mark.parametrize(
    "options",
    [
        "--hidden none --validation 0 --optimizer sgd --schedule constant --average-decay 0",
        "--hidden 16,16 --residual --norm layer --activation gelu --schedule one-cycle --balance",
        "--hidden 16 --norm batch --optimizer rmsprop --lr 0.01 --schedule step --clip-norm 1",
        "--hidden 16 --optimizer adam --label-smoothing 0.1 --numeric-bins 4 --warmup 5 --batch 7",
    ],
)
def test_other_recipes_learn(data: Path, options: str) -> None:
    out = data.with_name("m")
    run("train", data, "--target", "label", "--drop", "price", "--out", out, *options.split())
    assert json.loads(run("eval", out, data, "--json").stdout)["accuracy"] > 0.9


def test_info_and_usage() -> None:
    result = json.loads(run("info", "--json").stdout)
    assert len(result["devices"]) == 1 + result["gpus"]
    assert "driver: " in run("info").stdout
    assert "--target" in run("train", "--help").stdout
    assert "predict" in run(code=2).stderr
    assert "no command 'evaluate'" in run("evaluate", "m", "t.csv", code=2).stderr

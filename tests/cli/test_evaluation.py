"""Scores agree with scikit-learn, validation is honest, and probabilities and intervals hold."""

import json
import struct
import zlib
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from program import FIXTURES, parse_csv, run, write_csv
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn import metrics
from test_exports import TOLERANCE, printed_by_c, session_for

SMALL = ("--hidden", 16, "--epochs", 20, "--dropout", 0, "--lr", 0.01)
Columns = dict[str, Any]


def save(path: Path, columns: Mapping[str, Any], names: str) -> Path:
    header = names.split(",")
    return write_csv(path, [header, *zip(*(columns[name] for name in header), strict=True)])


def drawn(rows: int, seed: int) -> Columns:
    """x matters most, z a little, and noise not at all."""
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows)).round(1)
    chance = 1 / (1 + np.exp(2.5 - 1.5 * x - 0.6 * z))
    return {
        "x": x,
        "z": z,
        "noise": noise,
        "w": random.integers(0, 4, rows),
        "chance": chance,
        "rare": np.where(random.random(rows) < chance, "yes", "no"),
        "kind": np.array(["a", "b", "c"])[np.digitize(x + random.normal(size=rows), [-1, 0.3])],
        "amount": 50 + 6 * x + 2 * z + 2 * random.standard_t(4, rows),
        "other": z / 100 + random.normal(size=rows) / 1000,
    }


def train(folder: Path, columns: Columns, names: str, *options: object) -> tuple[Path, Any, str]:
    model = folder / "model"
    result = run("train", save(folder / "train.csv", columns, names), "--out", model, "--json", *options)
    return model, json.loads(result.stdout), result.stderr


def predicted(model: Path, data: Path, *options: object) -> Columns:
    header, *rows = parse_csv(run("predict", model, data, *options).stdout)
    return dict(zip(header, np.array(rows).T, strict=True))


def version_of(model: Path) -> str:
    with safe_open(model, "numpy") as file:
        return str(file.metadata()["hotloop.format_version"])


def join(models: list[Path], weights: list[float], path: Path) -> None:
    """Write the ensemble of models that share an encoder, as docs/files.md describes it."""
    members, tensors = [], {}
    for i, model in enumerate(models):
        with safe_open(model, "numpy") as file:
            metadata = file.metadata()
        members.append(json.loads(metadata["hotloop.members"])[0] | {"prefix": f"member{i}."})
        tensors |= {f"member{i}.{name}": tensor for name, tensor in load_file(model).items()}
    for member in members[1:]:
        del member["encoder"]
    metadata = {
        "hotloop.calibration": metadata["hotloop.calibration"],
        "hotloop.format_version": "2",
        "hotloop.members": json.dumps(members, separators=(",", ":")),
        "hotloop.weights": json.dumps(weights),
    }
    fields = [word.encode() for entry in metadata.items() for word in entry]
    for name, tensor in sorted(tensors.items()):
        fields += [name.encode(), b"F32", np.array(tensor.shape, "<i8").tobytes(), tensor.tobytes()]
    checksum = zlib.crc32(b"".join(struct.pack("<Q", len(field)) + field for field in fields))
    save_file(tensors, path, metadata | {"hotloop.checksum": f"crc32:{checksum:08x}"})


def class_scores(right: Any, labels: Any, chances: Any, weights: Any) -> dict[str, float]:
    two = chances.shape[1] == 2
    average = {"pos_label": "yes"} if two else {"average": "macro"}
    return {
        "accuracy": metrics.accuracy_score(right, labels, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(right, labels, sample_weight=weights),
        "f1": metrics.f1_score(right, labels, sample_weight=weights, **average),
        "auc": metrics.roc_auc_score(
            right, chances[:, 1] if two else chances, multi_class="ovr", sample_weight=weights
        ),
        "log_loss": metrics.log_loss(right, chances, sample_weight=weights),
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", ["rare", "kind"])
def test_class_scores_are_scikit_learns(tmp_path: Path, target: str, weighted: bool) -> None:
    # With x alone, many rows tie.
    model, _, _ = train(tmp_path, drawn(600, 0), f"x,w,{target}", "--target", target, "--weight", "w", *SMALL)
    new = drawn(500, 1)
    test = save(tmp_path / "test.csv", new, f"{target},w,x" if weighted else f"{target},x")
    result = run("eval", model, test, "--json")
    assert ("count alike" in result.stderr) != weighted
    score = json.loads(result.stdout)
    right, weights = new[target], new["w"] if weighted else np.ones(500)
    labels, *chances = predicted(model, test, "--probabilities").values()
    expected = class_scores(right, labels, np.array(chances, np.float32).T, weights)
    assert {key: score[key] for key in expected} == pytest.approx(expected, rel=1e-6)

    classes = np.unique(right)
    shares = np.tile([np.average(right == label, weights=weights) for label in classes], (500, 1))
    constants = [class_scores(right, np.full(500, label), shares, weights) for label in classes]
    assert score["baseline"] == pytest.approx({key: max(own[key] for own in constants) for key in expected})


@pytest.mark.parametrize("targets", ["amount", "other,amount"])
def test_amount_scores_are_scikit_learns(tmp_path: Path, targets: str) -> None:
    names = "x,z,w," + ",".join(sorted(targets.split(",")))
    model, _, _ = train(tmp_path, drawn(600, 0), names, "--target", targets, "--weight", "w", *SMALL)
    new = drawn(500, 1)
    test = save(tmp_path / "test.csv", new, names)
    score = json.loads(run("eval", model, test, "--json").stdout)
    right = np.array([new[name] for name in targets.split(",")]).T
    given = np.array(list(predicted(model, test).values()), float).T
    mean = np.tile(np.average(right, 0, new["w"]), (500, 1))
    median = np.tile(np.median(np.repeat(right, new["w"], 0), 0), (500, 1))
    for key, metric, constant in [
        ("rmse", metrics.root_mean_squared_error, mean),
        ("mae", metrics.mean_absolute_error, median),
        ("r2", metrics.r2_score, mean),
    ]:
        assert score[key] == pytest.approx(metric(right, given, sample_weight=new["w"]), rel=1e-5)
        baseline = metric(right, constant, sample_weight=new["w"])
        assert score["baseline"][key] == pytest.approx(baseline, rel=1e-5, abs=1e-9)
        if "," in targets:
            each = metric(right, given, sample_weight=new["w"], multioutput="raw_values")
            assert [own[key] for own in score["targets"].values()] == pytest.approx(each, rel=1e-5)
    assert all(own["r2"] > 0.7 for own in score.get("targets", {"": score}).values())


def test_weights_decide_what_is_learned(tmp_path: Path) -> None:
    columns = drawn(400, 0) | {"y": np.arange(400) % 2 * 10.5, "w": np.arange(400) % 2 * 8 + 1}
    model, _, _ = train(
        tmp_path, columns, "x,w,y", "--target", "y", "--task", "regress", "--weight", "w", *SMALL
    )
    given = predicted(model, save(tmp_path / "new.csv", columns, "x"))["prediction"].astype(float)
    assert given.mean() == pytest.approx(9.45, abs=0.5)


def test_groups_are_held_out_whole(tmp_path: Path) -> None:
    # A person's height gives the person away, and says nothing about anyone else's target.
    height, target = np.random.default_rng(0).normal(size=(2, 40)).repeat(15, 1)
    columns = {"person": np.arange(600) // 15, "height": [f"h{h}" for h in height], "y": target}
    flags = ("--target", "y", *SMALL)
    assert train(tmp_path, columns, "person,height,y", *flags)[1]["validation"]["r2"] > 0.9
    model, result, notes = train(tmp_path, columns, "person,height,y", "--group", "person", *flags)
    assert result["validation"]["r2"] < 0.1
    assert "8 whole groups" in notes
    assert len(predicted(model, save(tmp_path / "new.csv", columns, "height"))["prediction"]) == 600


def test_the_latest_rows_are_held_out_and_later_dates_are_harmless(tmp_path: Path) -> None:
    days = np.random.default_rng(0).permutation(100).repeat(4)
    columns = drawn(400, 0) | {"day": [date(2020, 1, 1) + timedelta(int(day)) for day in days], "y": days / 2}
    model, result, notes = train(tmp_path, columns, "x,day,y", "--target", "y", "--time", "day", *SMALL)
    assert (result["rows"], result["validation"]["rows"]) == (360, 40)
    assert "2020-03-31 or later" in notes
    later = {"x": [0] * 3, "day": [date(2020, 3, 30) + timedelta(weeks=count) for count in (1, 10, 500)]}
    given = predicted(model, save(tmp_path / "new.csv", later, "x,day"))["prediction"].astype(float)
    assert given == pytest.approx([given[0]] * 3, rel=1e-5)
    assert "range, 2020-01-01 to 2020-03-30, in 2 of 3" in run("predict", model, tmp_path / "new.csv").stderr


@pytest.mark.parametrize("flags", [(), ("--time", "day")])
def test_a_season_is_not_taken_for_a_trend(tmp_path: Path, flags: tuple[str, ...]) -> None:
    def season(days: Any) -> Columns:
        dates = [date(2016, 7, 1) + timedelta(int(day)) for day in days]
        return {"day": dates, "year": 2016.5 + days / 365.25, "y": 100 + 40 * np.cos(2 * np.pi * days / 365)}

    model, _, notes = train(
        tmp_path, season(np.arange(900) // 3), "day,year,y", "--target", "y", *flags, *SMALL
    )
    assert ("no trend" in notes) == bool(flags)
    assert "'year' was left out: it repeats the dates in 'day'" in notes
    next_year = save(tmp_path / "test.csv", season(np.arange(365, 665)), "day,y")
    assert json.loads(run("eval", model, next_year, "--json").stdout)["r2"] > 0.7


def test_validation_from_a_file(tmp_path: Path) -> None:
    held_out = save(tmp_path / "held.csv", drawn(150, 1), "kind,x")
    flags = ("--target", "kind", "--validation-file", held_out, *SMALL)
    model, result, _ = train(tmp_path, drawn(300, 0), "x,kind", *flags, "--report", tmp_path / "r.html")
    assert result["rows"] == 300
    assert result["validation"] == json.loads(run("eval", model, held_out, "--json").stdout)
    assert "On 150 validation rows" in (tmp_path / "r.html").read_text()
    assert (
        train(tmp_path, drawn(300, 0), "x,kind", *flags, "--resume")[1]["validation"] == result["validation"]
    )
    assert (
        "--validation-file" in run("train", tmp_path / "train.csv", "--out", model, "--resume", code=2).stderr
    )


@pytest.mark.parametrize("flags", [("--balance",), ("--label-smoothing", 0.3), ("--metric", "f1")])
def test_probabilities_are_calibrated(tmp_path: Path, flags: tuple[object, ...]) -> None:
    new = drawn(2000, 1)
    test = save(tmp_path / "test.csv", new, "x,z")
    # The true chances are smooth, and ramps would add an error that is not the calibration's.
    fixed = ("--target", "rare", "--validation", 0.4, "--numeric-bins", 0)
    model, _, _ = train(tmp_path, drawn(4000, 0), "x,z,rare", *fixed, *flags, *SMALL)
    answers = predicted(model, test, "--probabilities")
    assert np.abs(answers["probability_yes"].astype(float) - new["chance"]).mean() < 0.03
    if flags[0] != "--label-smoothing":  # These two are there to predict the rare class more often.
        assert (answers["prediction"] == "yes").mean() > 1.5 * (new["chance"] > 0.5).mean()


def test_uncalibrated_probabilities_come_with_a_note(tmp_path: Path) -> None:
    model, _, notes = train(
        tmp_path, drawn(200, 0), "x,rare", "--target", "rare", "--validation", 0, "--balance", *SMALL
    )
    assert "not calibrated; under --balance" in notes
    assert "not calibrated" in run("predict", model, tmp_path / "train.csv", "--probabilities").stderr
    assert version_of(model) == "1"


@pytest.mark.parametrize(("metric", "gain"), [("f1", 0.05), ("balanced-accuracy", 0.05)])
def test_the_metric_is_optimized(tmp_path: Path, metric: str, gain: float) -> None:
    flags = ("--target", "rare", "--test", save(tmp_path / "test.csv", drawn(4000, 1), "x,z,rare"), *SMALL)
    usual, chosen = (
        train(tmp_path, drawn(2000, 0), "x,z,rare", *flags, *more)[1] for more in ((), ("--metric", metric))
    )
    key = chosen["metric"]
    assert chosen["test"][key] > usual["test"][key] + gain
    assert chosen["test"]["log_loss"] == pytest.approx(usual["test"]["log_loss"], rel=1e-5)


def test_intervals_cover(tmp_path: Path) -> None:
    names = "x,z,amount,other"
    flags = ("--target", "amount", "--target", "other", "--validation", 0.5, *SMALL)
    model, _, _ = train(tmp_path, drawn(4000, 0), names, *flags)
    new = drawn(4000, 1)
    test = save(tmp_path / "test.csv", new, names)
    for level in (0.5, 0.9, 0.99):
        bounds = predicted(model, test, "--interval", level)
        # Three standard errors, from 2,000 held-out rows and 4,000 new ones.
        error = 3 * (level * (1 - level) * (1 / 2000 + 1 / 4000)) ** 0.5
        for name in ("amount", "other"):
            low, high = (bounds[f"{side}_{name}"].astype(float) for side in ("lower", "upper"))
            assert ((low <= new[name]) & (new[name] <= high)).mean() == pytest.approx(level, abs=error)
    assert "at most 0.999" in run("predict", model, test, "--interval", 0.9999, code=2).stderr
    old = (FIXTURES / "version1-table.safetensors", FIXTURES / "version1-table.csv")
    assert "earlier version" in run("predict", *old, "--interval", 0.9, code=2).stderr


@pytest.mark.parametrize("target", ["amount", "rare"])
def test_importance_ranks_the_columns(tmp_path: Path, target: str) -> None:
    names, report = f"noise,z,x,{target}", tmp_path / "r.html"
    model, _, _ = train(tmp_path, drawn(2000, 0), names, "--target", target, "--report", report, *SMALL)
    test = save(tmp_path / "test.csv", drawn(2000, 1), names)
    x, z, noise = json.loads(run("eval", model, test, "--importance", "--json").stdout)["importance"]
    assert [own["column"] for own in (x, z, noise)] == ["x", "z", "noise"]
    assert abs(noise["mean"]) < z["mean"] / 5
    page = report.read_text()
    order = [page.index(words) for words in ("best constant", "Importance", "Effect of", "Learning")]
    assert order == sorted(order)
    assert ("ROC and calibration" in page) == (target == "rare")


@pytest.mark.parametrize(
    ("flags", "version"),
    [
        ("--target amount", "1"),
        ("--target amount,other", "2"),
        ("--target amount --weight w", "2"),
        ("--target amount --time z", "2"),
        ("--target rare --balance", "2"),
        ("--target kind --metric balanced-accuracy", "2"),
    ],
)
@pytest.mark.parametrize("ensemble", [False, True])
def test_exports_and_the_format_version(tmp_path: Path, flags: str, version: str, ensemble: bool) -> None:
    names = "x,z," + flags.split()[1] + (",w" if "--weight" in flags else "")
    model, _, _ = train(tmp_path, drawn(300, 0), names, *flags.split(), *SMALL)
    assert version_of(model) == version
    if ensemble:
        run(
            "train",
            tmp_path / "train.csv",
            "--out",
            tmp_path / "other",
            *flags.split(),
            "--hidden",
            4,
            "--epochs",
            2,
        )
        join([tmp_path / "other", model], [0.25, 0.75], model)
    new, classifies = drawn(60, 1), "amount" not in flags
    answers = predicted(model, save(tmp_path / "new.csv", new, "x,z"), *["--probabilities"] * classifies)
    spread = np.array([answers.pop(key) for key in list(answers) if key.startswith("spread")], float).T
    expected = np.array(list(answers.values())[classifies:], float).T
    numbers = np.array([new["x"], new["z"]]).T
    outputs = session_for(model, tmp_path).run(None, {"numbers": numbers})
    if ensemble:
        np.testing.assert_allclose(
            outputs.pop().reshape(spread.shape), spread, atol=TOLERANCE * expected.max()
        )
    # An amount near 0 has the error of its standardized value.
    error = 0 if classifies else TOLERANCE * expected.std(0).min()
    np.testing.assert_allclose(outputs[-1].reshape(expected.shape), expected, rtol=TOLERANCE, atol=error)
    if classifies:
        assert list(outputs[0]) == list(answers["prediction"])
        calls = [
            f'float y[net_outputs]; if (strcmp(net_classes[net_predict(n, NULL, y)], "{label}")) return 1;'
            for label in outputs[0]
        ]
    else:
        calls = [
            "double y[net_outputs]; "
            + ("net_predict(n, NULL, y);" if "," in flags else "y[0] = net_predict(n, NULL);")
        ] * 60
    body = "".join(
        f"{{ const double n[] = {{{x}, {z}}}; {call}\n"
        'for (int i = 0; i < net_outputs; ++i) printf("%.17g ", y[i]); }\n'
        for (x, z), call in zip(numbers, calls, strict=True)
    )
    np.testing.assert_allclose(
        printed_by_c(model, tmp_path, body), expected.ravel(), rtol=TOLERANCE, atol=error
    )
    if ensemble and "," in flags:
        printed = printed_by_c(model, tmp_path, body.replace("net_predict", "net_spread"))
        np.testing.assert_allclose(printed, spread.ravel(), atol=TOLERANCE * expected.max())


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--target amount --metric auc", 2, "choose among rmse, mae, r2"),
        ("--target amount --metric best", 2, "unknown metric"),
        ("--target amount,rare", 2, "'rare' was read as categorical"),
        ("--target amount,amount", 2, "a target already"),
        ("--target amount,w --task classify", 2, "one --target"),
        ("--target amount --weight x", 3, "must be a number from 0 up"),
        ("--target amount --weight rare", 2, "--weight must hold numbers"),
        ("--target amount --weight zero", 3, "0 in every training row"),
        ("--target amount --time rare", 2, "--time needs dates or numbers"),
        ("--target amount --time gap", 3, "'gap' is missing in data row"),
        ("--target amount --group zero", 2, "at least 2 different"),
        ("--target amount --group absent", 2, "--group"),
        ("--target rare --group rare", 2, "--group names the target"),
        ("--target amount --group w --time x", 2, "only one"),
    ],
)
def test_mistakes(tmp_path: Path, flags: str, code: int, words: str) -> None:
    columns = drawn(200, 0) | {"zero": [0] * 200, "gap": ["", *range(199)]}
    data = save(tmp_path / "train.csv", columns, "x,w,rare,amount,zero,gap")
    assert words in run("train", data, "--out", tmp_path / "m", *flags.split(), code=code).stderr
    assert list(tmp_path.iterdir()) == [data]

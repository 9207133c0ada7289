import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import hotloop as hl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

X, Y = blobs()
FRAME = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(
    kind=np.array(["red", "green", "blue"])[Y], price=1000 + 50 * X[:, 0]
)
QUICK = {"hidden": (16,), "epochs": 200, "batch": 32, "lr": 0.01, "dropout": 0}


@pytest.fixture
def file(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_a_frame_gives_labels_and_probabilities(device):
    training = hl.train_table(FRAME, "kind", drop=["price"], device=device, **QUICK)
    model = training.model
    assert (model.task, model.target, model.columns) == ("classify", "kind", ["a", "b", "c"])
    assert (training.settings["hidden"], training.settings["task"]) == ([16], "classify")
    assert training.validation.accuracy > 0.95
    predicted, probabilities = model.predict(FRAME, device=device), model.predict_proba(FRAME, device=device)
    assert model.evaluate(FRAME, device=device).accuracy == np.mean(predicted == FRAME["kind"])
    assert_array_equal(np.array(model.classes)[probabilities.argmax(axis=1)], predicted)
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


CODES = pd.DataFrame({"zip": 7 + 1000 * (np.arange(300) % 20), "odd": np.arange(300) % 2})


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64", "Int64", "object", "category"])
def test_a_missing_cell_leaves_the_other_categories_alone(dtype):
    model = hl.train_table(CODES, "odd", reading=hl.ReadOptions(categorical=["zip"]), **QUICK).model
    holed = CODES.mask(CODES.index.to_series() == 0, axis=0).astype(dtype)
    before = holed.copy()
    assert_array_equal(model.predict_proba(holed)[1:], model.predict_proba(CODES)[1:])
    assert model.evaluate(holed).accuracy == 1
    pd.testing.assert_frame_equal(holed, before)


@pytest.mark.parametrize("name", ["zip", " zip", 1])
def test_inputs_of_the_category_type_are_categorical(name):
    def predictions(frame, **reading):
        frame = frame.rename(columns={"zip": name})
        training = hl.train_table(frame, "odd", task="regress", epochs=2, reading=hl.ReadOptions(**reading))
        return training.model.predict(frame)

    typed = CODES.astype("category")
    assert_array_equal(predictions(typed), predictions(CODES, categorical=["0"]))
    assert_array_equal(predictions(typed, numeric=["0"]), predictions(CODES, numeric=["0"]))


def test_the_command_makes_the_same_model(file):
    flags = ["--hidden", "16", "--epochs", "200", "--batch", "32", "--lr", "0.01", "--dropout", "0"]
    out = file.with_name("model.safetensors")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "hotloop",
            "train",
            file,
            "--target",
            "price",
            "--out",
            out,
            "--device",
            "cpu",
            *flags,
        ],
        check=True,
    )
    model = hl.train_table(FRAME, "price", device="cpu", **QUICK).model
    assert model.evaluate(file).rmse < 0.2 * FRAME["price"].std()
    for other in (hl.TableModel.load(out), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict(file), model.predict(FRAME))


def test_reading_options_report_and_exports(tmp_path):
    FRAME.to_csv(tmp_path / "odd.csv", index=False, sep="~", decimal=",")
    reading = hl.ReadOptions(separator="~", decimal=",")
    model = hl.train_table(
        tmp_path / "odd.csv", "price", reading=reading, report=tmp_path / "page", **QUICK
    ).model
    model.export_onnx(tmp_path / "onnx")
    model.export_c_header(tmp_path / "header", prefix="shop")
    assert model.columns == ["a", "b", "c", "kind"]
    for name, part in [("page", b"<html"), ("onnx", b"Gemm"), ("header", b"shop_")]:
        assert part in (tmp_path / name).read_bytes()


def test_ctrl_c_leaves_a_checkpoint_to_resume(file):
    out, stop = file.with_name("model"), threading.Event()
    options = {"out": out, "resume": True, "epochs": 10**6, "patience": 0, "device": "cpu"}
    with pytest.raises(KeyboardInterrupt):
        hl.train_table(file, "kind", on_epoch=lambda _: os.kill(os.getpid(), signal.SIGINT), **options)
    training = hl.train_table(file, "kind", on_epoch=lambda _: stop.set(), stop=stop, **options)
    assert (training.stopped, [epoch.number for epoch in training.epochs]) == (True, [1, 2])


def test_an_ensemble_gives_its_mean_and_spread():
    fixtures = Path(__file__).parents[1] / "fixtures"
    model = pickle.loads(pickle.dumps(hl.TableModel.load(fixtures / "version1-ensemble.safetensors")))
    expected = pd.read_csv(fixtures / "version1-ensemble.csv")
    assert model.members == 2
    with pytest.warns(UserWarning, match="elm"):
        assert_allclose(model.predict(fixtures / "version1-table.csv"), expected.prediction, rtol=1e-5)
    with pytest.warns(UserWarning, match="elm"):
        assert_allclose(model.spread(fixtures / "version1-table.csv"), expected.spread, atol=1e-2)


def test_errors_name_the_cause(file):
    with pytest.raises(TypeError, match="'hiden'"):
        hl.train_table(file, "kind", hiden=[3])
    with pytest.raises(ValueError, match="cost"):
        hl.train_table(file, "cost")
    model = hl.train_table(file, "price", epochs=1).model
    with pytest.raises(hl.DataError, match="kind"):
        model.predict(FRAME.drop(columns="kind"))
    with pytest.raises(ValueError, match="no probabilities"):
        model.predict_proba(file)


@pytest.mark.parametrize("argument", ["out", "report"])
@pytest.mark.parametrize("spelling", ["table.csv", "folder/../table.csv", "symbolic", "hard"])
def test_no_output_overwrites_the_table(file, argument, spelling, monkeypatch):
    monkeypatch.chdir(file.parent)
    Path("folder").mkdir()
    Path("symbolic").symlink_to(file)
    Path("hard").hardlink_to(file)
    before = file.read_bytes()
    with pytest.raises(ValueError, match=f"{argument}='{spelling}' would overwrite the table"):
        hl.train_table(file, "kind", epochs=1, **{argument: spelling})
    assert file.read_bytes() == before


def test_the_report_does_not_overwrite_the_model(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match=r"report=.* would overwrite out"):
        hl.train_table(FRAME, "kind", epochs=1, out=tmp_path / "model", report=tmp_path / "link" / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.filterwarnings("ignore:Column 'text' has categories")
@pytest.mark.parametrize("cell", [" ", "", None, "a\rb", "a\nb", "#a", '"', "a,b"])
def test_every_row_of_a_frame_gets_its_answer(cell):
    model = hl.train_table(pd.DataFrame({"text": ["a", "b"] * 50, "y": [0, 1] * 50}), "y", epochs=5).model
    known = model.predict_proba(pd.DataFrame({"text": ["a", "b"]}))
    answers = model.predict_proba(pd.DataFrame({"text": [cell, "a", cell, "b", cell]}))
    assert_allclose(answers[1::2], known, atol=1e-6)
    assert_allclose(model.predict_proba(pd.DataFrame({"text": [cell] * 3})), answers[::2], atol=1e-6)


def test_numbers_dates_and_gaps_of_a_frame_are_read_as_in_its_file(file):
    frame = FRAME.assign(day=pd.date_range("2020-01-01", periods=300), flag=Y == 0)
    frame.loc[::7, ["a", "kind", "day"]] = None
    frame.to_csv(file, index=False)
    models = [hl.train_table(table, "price", epochs=3, device="cpu").model for table in (frame, file)]
    assert_array_equal(models[0].predict(frame), models[1].predict(file))


def test_column_names_in_several_levels_are_refused():
    with pytest.raises(ValueError, match="one level of column names, but has 2"):
        hl.train_table(pd.concat({"top": FRAME}, axis=1), "0")


def test_errors_name_a_frame_and_no_temporary_file():
    model = hl.train_table(FRAME, "price", epochs=1).model
    for call in (
        lambda: hl.train_table(FRAME[:0], "price"),
        lambda: hl.train_table(FRAME.assign(price=None), "price"),
        lambda: model.predict(FRAME.drop(columns="kind")),
        lambda: model.evaluate(FRAME.drop(columns="price")),
    ):
        with pytest.raises(hl.DataError, match=r"^DataFrame: "):
            call()


@pytest.mark.parametrize("name", ["missing", "categorical", "numeric"])
@pytest.mark.parametrize("value", ["year", [3], None])
def test_reading_options_take_lists_of_strings(name, value):
    with pytest.raises(TypeError, match=f"{name} must be a list of strings"):
        hl.ReadOptions(**{name: value})


def test_arguments_of_another_type_are_named(file):
    model = hl.train_table(file, "price", epochs=1).model
    for call, message in [
        (lambda: hl.TableModel(file), r"TableModel\.load"),
        (lambda: hl.train_table(FRAME, "price", drop="abc"), "drop cannot be 'abc'"),
        (lambda: hl.train_table(FRAME, "price", reading={}), "ReadOptions, but got dict"),
        (lambda: hl.train_table(FRAME, "price", out=3), "out must be a string or a Path, but got int"),
        (lambda: model.predict(file, reading={"header": True}), "ReadOptions, but got dict"),
        (lambda: model.predict(file, device=0), "device must be a string"),
        (lambda: model.save(None), "path must be"),
        (lambda: model.export_onnx(None), "path must be"),
        (lambda: model.export_c_header(None), "path must be"),
        (lambda: model.export_c_header(file.with_name("header"), prefix=None), "prefix must be"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_rows_that_equal_the_column_names_are_answered():
    frame = pd.DataFrame([[a, b, "pq"[a ^ b]] for a in (0, 1) for b in (0, 1)] * 20, columns=[0, 1, "y"])
    model = hl.train_table(frame, "y", hidden=[16], epochs=200, lr=0.02, device="cpu").model
    with pytest.warns(UserWarning, match="kept as data: 20"):
        assert list(model.predict(frame[[0, 1]], device="cpu")) == list(frame["y"])


def test_an_encoding_applies_to_a_file_and_not_to_a_frame(tmp_path):
    frame = pd.DataFrame({"x": np.arange(200) % 2, "miasto": ["Łódź", "Płock"] * 100})
    frame.to_csv(tmp_path / "cities.csv", index=False, encoding="iso-8859-2")
    reading = hl.ReadOptions(encoding="ISO-8859-2")
    for table in (tmp_path / "cities.csv", frame):
        model = hl.train_table(table, "miasto", reading=reading, **QUICK).model
        assert sorted(model.classes) == ["Płock", "Łódź"]

"""A frame's types are believed, and what is guessed comes as a warning."""

import warnings
from datetime import date, timedelta

import hotloop as hl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

QUICK = {"hidden": [8], "epochs": 2, "device": "cpu"}
ROW = np.arange(300)


@pytest.fixture(params=["pandas", "polars"])
def frame_of(request):
    return pytest.importorskip(request.param).DataFrame


@pytest.mark.parametrize("codes", [ROW % 30, (ROW % 30).astype(str), ROW % 30 / 4])
def test_a_category_target_is_classified(codes):
    model = hl.train_table(pd.DataFrame({"x": ROW % 7, "y": pd.Categorical(codes)}), "y", **QUICK).model
    assert (model.task, len(model.classes)) == ("classify", 30)


def test_a_string_is_never_missing(frame_of):
    regions = [["EU", "NA", "null", None][i % 4] for i in ROW]
    frame = frame_of({"from": regions, "to": regions})
    model = hl.train_table(frame, "to", **{**QUICK, "epochs": 50, "lr": 0.05}).model
    assert model.classes == ["EU", "NA", "null"]
    assert list(model.predict(frame)[:3]) == regions[:3]
    assert model.evaluate(frame).rows == 225
    with pytest.warns(UserWarning, match="'N/A' that counted as missing"):
        model.predict(frame_of({"from": ["N/A"]}))


def test_strings_of_digits_are_categories(frame_of):
    labels = [["007", "7", "1.1", "1.10"][i % 4] for i in ROW]
    frame = frame_of({"x": labels, "y": labels})
    with pytest.warns(UserWarning, match="strings that look like numbers"):
        model = hl.train_table(frame, "y", **{**QUICK, "epochs": 50, "lr": 0.05}).model
    assert list(model.predict(frame)) == labels
    assert hl.train_table(frame, "y", task="regress", **QUICK).model.task == "regress"


def test_polars_reads_as_pandas(tmp_path):
    pl = pytest.importorskip("polars")
    columns = {
        "x": [None if i % 9 == 0 else i / 7 for i in range(300)],
        "flag": [i % 3 == 0 for i in range(300)],
        "day": [date(2020, 1, 1) + timedelta(i * 37 % 300) for i in range(300)],
        "wait": [timedelta(hours=i) for i in range(300)],
        "kind": [None if i % 5 == 0 else "ab"[i % 2] for i in range(300)],
        "y": np.sin(ROW),
    }
    frames = [pd.DataFrame(columns), pl.DataFrame(columns).cast({"kind": pl.Categorical})]
    models = [hl.train_table(frame, "y", **QUICK).model for frame in frames]
    assert models[0].columns == ["x", "flag", "day", "wait", "kind"]
    for model in models:
        for frame in frames:
            assert_array_equal(model.predict(frame), models[0].predict(frames[0]))
    lone = hl.train_table(frames[1].select("kind", "y"), "y", **QUICK).model
    assert len(lone.predict(frames[1].select("kind"))) == 300
    with pytest.raises(TypeError, match=r"but got polars\.LazyFrame"):
        lone.predict(frames[1].lazy())
    with pytest.raises(TypeError, match="column 'kind' has the type List"):
        lone.predict(pl.DataFrame({"kind": [[1]]}))


@pytest.mark.parametrize(
    ("column", "warning"),
    [
        ([f"user{i}" for i in ROW], "left out"),
        (["1", "1.0", "a"] * 100, "count as one"),
        (["a", " a", "b"] * 100, "blanks around"),
        (["a", "", "b"] * 100, "empty"),
        ([1e9, *ROW[1:].astype(float)], "far-out"),
    ],
)
def test_training_warns_of_what_it_changes(frame_of, column, warning):
    clean = {"x": ROW % 7, "y": ["p", "q"] * 150}
    with pytest.warns(UserWarning, match=warning):
        hl.train_table(frame_of({**clean, "z": column}), "y", **QUICK)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        frame = frame_of({**clean, "x": np.sin(ROW)})
        hl.train_table(frame, "y", **QUICK).model.predict(frame)


def test_prediction_warns_of_values_far_from_training(frame_of):
    model = hl.train_table(frame_of({"age": 20 + ROW % 61, "y": np.sin(ROW)}), "y", **QUICK).model
    with pytest.warns(UserWarning, match="'age' is far outside the training range, 20 to 80, in 2 of 3 rows"):
        model.predict(frame_of({"age": [3000, 50, 7000]}))

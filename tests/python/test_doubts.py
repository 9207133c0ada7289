"""Where an array or a setting is not taken as given, there is a warning."""

import datetime

import hotloop as hl
import numpy as np
import pandas as pd
import pytest
from support import blobs, classifier, network

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = blobs()
COLUMNS = dict(zip("abcdefgh", X.T.astype(float), strict=True))
SECONDS = 1_700_000_000 + np.arange(300)
DAYS = [datetime.date(2020, 1, 1 + day) for day in Y.tolist()]

FITS = {
    "trainer": lambda inputs: classifier().fit(inputs, Y),
    "population": lambda inputs: hl.Population(network(), hl.CrossEntropy(), hl.SGD(0), [hl.Member()]).fit(
        inputs, Y
    ),
    "estimator": lambda inputs: hl.MLPClassifier(max_iter=1).fit(inputs, Y),
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (np.column_stack([X[:, :7], SECONDS]), "column 7 are too close"),
        (pd.DataFrame(COLUMNS | {"c": SECONDS}), "column 'c' are too close"),
        (COLUMNS | {"c": SECONDS}, "column 'c' are too close"),
        (pd.DataFrame(COLUMNS | {"c": pd.Categorical(Y)}), "column 'c' are taken as plain numbers"),
        (COLUMNS | {"c": DAYS}, "column 'c' are taken as plain numbers"),
    ],
)
def test_a_column_that_suffers_is_named(fit, inputs, words):
    if isinstance(inputs, dict):
        inputs = pytest.importorskip("polars").DataFrame(inputs)
    with pytest.warns(UserWarning, match=words) as caught:
        FITS[fit](inputs)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("fit", FITS)
def test_ordinary_columns_pass_in_silence(fit):
    odd = {
        "a": np.full(300, 0.1),
        "b": np.where(Y, 0.3, 0.1 + 0.2),
        "c": SECONDS * 1.0 + 1e4 * np.arange(300),
    }
    for library in (pd, pytest.importorskip("polars")):
        assert FITS[fit](library.DataFrame(COLUMNS | odd)) is not None


def test_columns_in_another_order():
    trainer, frame = classifier(), pd.DataFrame(COLUMNS)
    trainer.fit(frame, Y)
    trainer.predict(frame)
    trainer.predict(X)
    with pytest.warns(UserWarning, match="taken by position"):
        trainer.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("targets, the values of column 0", lambda: hl.MLPRegressor(max_iter=1).fit(X, SECONDS)),
        ("become infinite", lambda: network().parameters()["0.bias"].copy_from(1e300)),
        ("clipped to the 300", lambda: hl.MLPRegressor(max_iter=1, batch_size=301).fit(X, Y)),
        ("no effect", lambda: hl.MLPRegressor(max_iter=1, learning_rate="adaptive").fit(X, Y)),
        ("one label", lambda: hl.MLPClassifier(max_iter=1).fit(X[:3], [1, "1", "a"])),
        (
            "never learned",
            lambda: hl.MLPClassifier(max_iter=1, early_stopping=True).fit(X[:20], [0] * 5 + [1] + [2] * 14),
        ),
        (
            "ignores changes",
            lambda: hl.MLPRegressor().partial_fit(X, Y).set_params(beta_1=0.5).partial_fit(X, Y),
        ),
    ],
)
def test_what_is_not_taken_as_given(words, call):
    with pytest.warns(UserWarning, match=words):
        call()


def test_a_huge_unsigned_label_does_not_wrap_around():
    with pytest.raises(hl.DataError, match="row 0 has label"):
        classifier().fit(X, Y.astype(np.uint64) + np.uint64(2**63))

import pickle

import hotloop as hl
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from customers import FRAMES, TINY, customers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COLUMNS, LEFT, BILL = customers()
X = pd.DataFrame(COLUMNS)
NEW_COLUMNS, NEW_LEFT, NEW_BILL = customers(1000, seed=1)
NEW = pd.DataFrame(NEW_COLUMNS)


def classifier(**own):
    return hl.TableClassifier(**{"method": "train", "settings": TINY, "device": "cpu"} | own)


def regressor(**own):
    return hl.TableRegressor(**{"method": "train", "settings": TINY, "device": "cpu"} | own)


def test_every_kind_of_frame_gives_the_same_model():
    frames = [make(COLUMNS) for make in FRAMES.values()]
    labels = [pd.Series(LEFT, index=np.arange(len(X))[::-1]), pl.Series(LEFT), pa.chunked_array([LEFT])]
    fitted = [classifier().fit(frame, y) for frame, y in zip(frames, labels, strict=True)]
    expected = fitted[0].predict_proba(X)
    assert fitted[0].score(NEW, NEW_LEFT) > 0.95
    assert list(frames[0]) == list(COLUMNS)
    for own in fitted:
        assert own.feature_names_in_.tolist() == own.model_.columns == list(COLUMNS)
        for frame in [*frames, X.iloc[:, ::-1], X.to_numpy(), pa.record_batch(COLUMNS)]:
            assert_array_equal(own.predict_proba(frame), expected)


@pytest.mark.parametrize(
    "pair",
    [
        np.array([False, True]),
        np.array([10, 2], np.int8),
        np.array([-1.0, 1.0], np.float32),
        np.array([2**60, 2**60 + 1]),
        np.array(["007", "7"]),
        np.array(["NA", " null"], object),
        np.array(["=1+1", 'a,\n"b"'], object),
        np.array(["2020-01-02", "2021-03-04"], "datetime64[D]"),
    ],
    ids=str,
)
def test_labels_keep_their_type(pair):
    y = pair[LEFT.astype(int)]
    fitted = classifier().fit(X, y)
    assert_array_equal(fitted.classes_, np.sort(pair), strict=True)
    assert_array_equal(fitted.predict(X), y, strict=True)
    assert_array_equal(fitted.classes_[fitted.predict_proba(X).argmax(axis=1)], y)
    assert fitted.evaluate(X, y).accuracy == 1


def test_metrics_are_those_of_scikit_learn():
    noisy = np.where(NEW_LEFT ^ (np.arange(len(NEW)) % 5 == 0), 10, 2)
    fitted = classifier().fit(NEW[:500], noisy[:500])
    rows, y = NEW[500:], noisy[500:]
    score, chances = fitted.evaluate(rows, y), fitted.predict_proba(rows)
    assert fitted.model_.calibrated
    assert score.metrics == pytest.approx(
        {
            "accuracy": fitted.score(rows, y),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, fitted.predict(rows)),
            "f1": metrics.f1_score(y, fitted.predict(rows), pos_label=10),
            "auc": metrics.roc_auc_score(y, chances[:, 1]),
            "log_loss": metrics.log_loss(y, chances),
        },
        abs=1e-4,
    )
    assert (score.baselines["auc"], score.baselines["accuracy"]) == (0.5, pytest.approx(np.mean(y == 2)))


@pytest.mark.parametrize("method", ["auto", "sweep"])
def test_a_search_works_in_cross_validation_and_pickles(method):
    settings = {"trials": 2, "folds": 2, "ensemble": 2, **TINY}
    estimator = classifier(method=method, settings=settings, metric="log_loss", random_state=3)
    assert is_classifier(estimator)
    assert clone(estimator).get_params() == estimator.get_params()
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.drop(columns="age")), estimator)
    assert cross_val_score(pipeline, X, LEFT, cv=2, scoring="roc_auc", error_score="raise").min() > 0.95
    copy = pickle.loads(pickle.dumps(estimator.fit(X, LEFT)))
    assert_array_equal(copy.predict_proba(NEW), estimator.predict_proba(NEW))
    assert (copy.result_.measure, copy.result_.model is copy.model_) == ("log_loss", True)


def test_arrays_work_in_a_pipeline_and_a_grid():
    grid = {"tableregressor__settings": [TINY | {"lr": 1e-6}, TINY]}
    search = GridSearchCV(make_pipeline(StandardScaler(), regressor()), grid, cv=2, error_score="raise")
    assert search.fit(X[["hours", "age"]], BILL).best_index_ == 1
    assert search.score(NEW[["hours", "age"]], NEW_BILL) > 0.9


def test_weights_decide_between_rows_that_disagree():
    rows, y = pd.concat([X, X]), np.concatenate([BILL, BILL + 1000])
    for weights, shift in [([1, 0], 0), ([0, 1], 1000)]:
        fitted = regressor().fit(rows, y, sample_weight=np.repeat(weights, len(X)))
        assert abs(np.mean(fitted.predict(NEW) - NEW_BILL) - shift) < 100
        assert fitted.model_.columns == list(COLUMNS)


def test_groups_and_times_are_held_out():
    groups = np.array([f"shop {row % 10}" for row in range(len(X))])
    passed = regressor().fit(X, BILL, groups=groups)
    named = regressor(group="shop").fit(X.assign(shop=groups), BILL)
    for own in (passed, named):
        assert (own.model_.columns, own.result_.validation.rows) == (list(COLUMNS), 48)
        assert any("2 whole groups" in note for note in own.result_.notes)
    late = np.where(X["joined"] >= X["joined"].sort_values().iloc[-20], 1000, 0)
    assert regressor(time="joined").fit(X, BILL + late).result_.validation.mae > 600
    with sklearn.config_context(enable_metadata_routing=True):
        routed = regressor().set_fit_request(groups=True)
        folds = cross_validate(
            routed, X, BILL, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    assert [own.result_.settings["group"] for own in folds["estimator"]] == ["groups"] * 2


def test_several_targets_have_their_intervals_and_scores():
    def both(rows, bill):
        return pd.DataFrame({"bill": bill, "hours": -3 * rows["hours"]})

    fitted = regressor().fit(NEW, both(NEW, NEW_BILL))
    truth = both(X, BILL)
    lower, upper = fitted.predict_interval(X, 0.8)
    assert_allclose((lower + upper) / 2, fitted.predict(X))
    # With 100 held-out rows and 240 new ones, the coverage has a deviation of 0.05.
    assert_allclose(((lower <= truth) & (truth <= upper)).mean(), [0.8, 0.8], atol=0.15)
    score = fitted.evaluate(X, truth)
    assert list(score.targets) == ["bill", "hours_"]
    assert score.metrics["r2"] == pytest.approx(fitted.score(X, truth), abs=1e-5)
    assert score.targets["bill"].mae == pytest.approx(np.abs(fitted.predict(X)[:, 0] - BILL).mean(), rel=1e-4)


@pytest.mark.parametrize("make", FRAMES.values())
def test_several_targets_are_matched_by_name(make):
    model = regressor().fit(X, pd.DataFrame({"bill": BILL, "hours": -X["hours"]}))
    truth = {"bill": NEW_BILL, "hours": -NEW["hours"].to_numpy()}
    expected = metrics.r2_score(pd.DataFrame(truth), model.predict(NEW))
    swapped = make(dict(reversed(truth.items())))
    for y in (
        swapped,
        make(dict(zip("ab", truth.values(), strict=True))),
        np.column_stack([*truth.values()]),
    ):
        assert model.score(NEW, y) == pytest.approx(expected)
        assert model.evaluate(NEW, y).metrics["r2"] == pytest.approx(expected, abs=1e-5)
    assert model.importance(NEW, swapped) == model.importance(NEW, make(truth))


def expected_failures(_):
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, "repeated rows make other batches and bins than weights do")


@parametrize_with_checks([classifier(), regressor()], expected_failed_checks=expected_failures)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_importance_finds_the_column_that_decides():
    for fitted, y, column in [
        (classifier().fit(X, LEFT), NEW_LEFT, "plan"),
        (regressor().fit(X, BILL), NEW_BILL, "hours"),
    ]:
        ranked = pd.DataFrame(fitted.importance(NEW, y, repeats=2))
        assert (ranked["column"][0], set(ranked["column"])) == (column, set(COLUMNS))
        assert ranked["mean"][0] > 10 * ranked["mean"][1]


def test_exports_answer_as_the_estimator_does(tmp_path):
    fitted = regressor().fit(X[["hours"]], BILL)
    fitted.export_onnx(tmp_path / "bill.onnx")
    fitted.export_c_header(tmp_path / "bill.h", prefix="bill")
    session = onnxruntime.InferenceSession(tmp_path / "bill.onnx")
    answers = session.run(None, {session.get_inputs()[0].name: X[["hours"]].to_numpy()})[0]
    assert_allclose(answers.ravel(), fitted.predict(X), rtol=1e-5)
    assert "bill_predict" in (tmp_path / "bill.h").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda own: own.fit(X, BILL), "continuous"),
        (lambda own: own.fit(X, LEFT[1:]), "240 rows"),
        (lambda own: own.fit(X, [None, *LEFT[1:]]), "row 0, column 0 of y is missing"),
        (lambda own: own.fit(X, np.where(LEFT, "a", "a ")), "'a' and 'a ', which count as one"),
        (lambda own: own.fit(X, np.where(LEFT, "1", "1.0")), "count as one"),
        (lambda own: own.fit(X, np.where(LEFT, "a", "")), "counts as missing"),
        (lambda own: own.fit(X, np.array([1, "a"] * 120, object)), "mixes int and str"),
        (lambda own: own.fit(X, LEFT, sample_weight=-BILL), "sample_weight is negative"),
        (lambda own: own.fit(X, LEFT, groups=X["town"]), "of groups is missing"),
        (lambda own: own.fit(X["hours"], LEFT), "Series of shape"),
        (lambda own: own.set_params(group="town").fit(X, LEFT, groups=LEFT), "already names a column"),
        (lambda own: own.set_params(method="best").fit(X, LEFT), "method must be"),
        (lambda own: own.set_params(time_limit=3).fit(X, LEFT), "time_limit is for method='auto'"),
        (lambda own: own.set_params(metric="rmse").fit(X, LEFT), "rmse"),
        (lambda own: own.set_params(settings={"device": "cpu"}).fit(X, LEFT), "settings has 'device'"),
        (lambda own: own.predict(X.drop(columns="plan")), "plan"),
        (lambda own: own.predict(np.zeros((3, 2))), "X has 2 features"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model(call, message):
    fitted = classifier(settings={"hidden": [4], "epochs": 1}).fit(X, LEFT)
    before = fitted.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        call(fitted)
    assert_array_equal(fitted.predict_proba(X), before)


def test_an_estimator_says_that_it_is_not_fitted():
    for call in (classifier().predict, classifier().predict_proba, regressor().predict_interval):
        with pytest.raises(NotFittedError):
            call(X)


def test_numpy_alone_is_enough():
    source = """
        import sys
        sys.modules.update(dict.fromkeys(["sklearn", "pandas", "polars", "pyarrow", "tqdm"]))
        import hotloop as hl
        rows, y = [[i % 7, "ab"[i % 2]] for i in range(200)], [i % 2 for i in range(200)]
        fitted = hl.TableClassifier(method="train", settings={"hidden": [8], "lr": 0.05}).fit(rows, y)
        print(fitted.score(rows, y))
    """
    assert run_python(source) == "1.0\n"

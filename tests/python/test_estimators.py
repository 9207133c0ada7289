import inspect
import pickle

import hotloop as hl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, neural_network
from sklearn.datasets import load_digits
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from support import blobs, run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = blobs()
NAMES = np.array(["red", "green", "blue"])[Y]


def expected_failures(estimator):
    names = [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ]
    names += ["check_methods_subset_invariance"] if isinstance(estimator, hl.MLPRegressor) else []
    return dict.fromkeys(names, "it compares to 1e-7, which is finer than float32")


@parametrize_with_checks(
    [hl.MLPClassifier(device="cpu"), hl.MLPRegressor(device="cpu")], expected_failed_checks=expected_failures
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_arguments_and_frames_are_scikit_learns(name):
    ours, theirs = (getattr(module, name)().get_params() for module in (hl, neural_network))
    assert ours == theirs | {"device": "auto", "precision": "auto"}
    assert "alpha" in inspect.signature(getattr(hl, name)).parameters
    check_dataframe_column_names_consistency(name, getattr(hl, name)(max_iter=5))


TASKS = {
    "classes": ("MLPClassifier", NAMES),
    "binary": ("MLPClassifier", Y == 0),
    "multilabel": ("MLPClassifier", (X[:, :4] > 0).astype(int)),
    "regression": ("MLPRegressor", X[:, 0] * X[:, 1]),
    "multioutput": ("MLPRegressor", X[:, :3] ** 2),
}


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("task", TASKS)
def test_training_follows_scikit_learns_from_the_same_weights(task, solver, device):
    name, y = TASKS[task]
    # Their Adam adds epsilon at another point, so here it is too small to matter.
    settings = {
        "hidden_layer_sizes": (16, 8),
        "activation": "tanh",
        "solver": solver,
        "alpha": 0,
        "epsilon": 1e-15,
    }
    settings |= {"batch_size": 50, "shuffle": False, "max_iter": 5, "warm_start": True, "random_state": 0}
    weights = 1 + np.arange(300) % 4
    ours = getattr(hl, name)(**settings, device=device, precision="fp32").fit(X, y)
    theirs = getattr(neural_network, name)(**settings).fit(X.astype(float), y)
    theirs.coefs_ = [array.astype(float) for array in ours.coefs_]
    theirs.intercepts_ = [array.astype(float) for array in ours.intercepts_]
    ours.fit(X, y, sample_weight=weights)
    theirs.fit(X.astype(float), y, sample_weight=weights)

    assert_allclose(ours.loss_curve_[5:], theirs.loss_curve_[5:], rtol=1e-3)
    method = "predict_proba" if name == "MLPClassifier" else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)
    metric = metrics.accuracy_score if name == "MLPClassifier" else metrics.r2_score
    assert ours.score(X, y, weights) == pytest.approx(metric(y, ours.predict(X), sample_weight=weights))


def test_a_weight_is_worth_a_repeated_row():
    inputs, names, counts = X[:60], NAMES[:60], np.arange(60) % 4
    model = hl.MLPClassifier(alpha=1, max_iter=30, random_state=0, device="cpu")
    weighted = model.fit(inputs, names, sample_weight=counts).predict_proba(X)
    repeated = model.fit(inputs.repeat(counts, axis=0), names.repeat(counts)).predict_proba(X)
    assert_allclose(weighted, repeated, atol=1e-5)


def test_a_row_gets_the_same_prediction_alone():
    model = hl.MLPRegressor(max_iter=30, random_state=0, device="cpu").fit(X, X[:, 0])
    assert_allclose([model.predict([row])[0] for row in X[:20]], model.predict(X[:20]), atol=1e-5)


def test_alpha_shrinks_the_weights_as_in_scikit_learn():
    settings = {"hidden_layer_sizes": (), "alpha": 100, "max_iter": 300, "solver": "sgd", "batch_size": 300}
    settings |= {"learning_rate_init": 0.02, "tol": 0, "n_iter_no_change": 300}
    centred = X - X.mean(axis=0)
    ours, theirs = (own.MLPRegressor(**settings).fit(centred, centred[:, 0]) for own in (hl, neural_network))
    assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=0.01)


def test_a_pipeline_in_a_grid_search_with_worker_processes(device):
    digits = load_digits(as_frame=True)
    pipeline = make_pipeline(StandardScaler(), hl.MLPClassifier(max_iter=60, random_state=0, device=device))
    search = GridSearchCV(pipeline, {"mlpclassifier__learning_rate_init": [1e-6, 3e-3]}, cv=2, n_jobs=2)
    search.fit(digits.data, digits.target)
    assert search.best_params_ == {"mlpclassifier__learning_rate_init": 3e-3}
    assert search.best_score_ > 0.88


def test_partial_fit_goes_on_exactly_after_a_pickle(device):
    model = hl.MLPClassifier(random_state=0, learning_rate_init=0.01, device=device)
    model.partial_fit(X[Y < 2], NAMES[Y < 2], classes=["red", "green", "blue"])
    restored = pickle.loads(pickle.dumps(model))
    for _ in range(10):
        model.partial_fit(X, NAMES)
        restored.partial_fit(X, NAMES)
    assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    assert (model.score(X, NAMES) > 0.95, model.n_iter_) == (True, 1)
    assert (len(model.loss_curve_), model.validation_scores_) == (11, None)
    with pytest.raises(ValueError, match="pink"):
        model.partial_fit(X[:1], ["pink"])


def test_early_stopping_restores_the_best_weights(device):
    noise = np.random.default_rng(0).normal(size=300)
    settings = {"early_stopping": True, "learning_rate_init": 0.01, "random_state": 0, "device": device}
    model = hl.MLPRegressor(**settings).fit(X, noise)
    best = int(np.argmax(model.validation_scores_)) + 1
    assert best < model.n_iter_ < 200
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert_array_equal(model.predict(X), hl.MLPRegressor(**settings, max_iter=best).fit(X, noise).predict(X))


def test_partial_fit_recovers_from_a_tiny_first_chunk(device):
    inputs, labels = load_digits(return_X_y=True)
    model = hl.MLPClassifier(alpha=1, random_state=0, device=device)
    model.partial_fit(inputs[:1] / 16, labels[:1], classes=range(10))
    for _ in range(30):
        model.partial_fit(inputs / 16, labels)
    assert model.score(inputs / 16, labels) > 0.9


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_partial_fit_follows_scikit_learns_over_chunks_of_any_size(solver, device):
    settings = {"hidden_layer_sizes": (16,), "activation": "tanh", "solver": solver, "epsilon": 1e-15}
    settings |= {"alpha": 0, "batch_size": 250, "shuffle": False, "max_iter": 1, "warm_start": True}
    ours = hl.MLPClassifier(**settings, random_state=0, device=device, precision="fp32").fit(X, Y)
    theirs = neural_network.MLPClassifier(**settings, random_state=0).fit(X.astype(float), Y)
    ours.coefs_, ours.intercepts_ = theirs.coefs_, theirs.intercepts_
    for model in (ours, theirs):
        model.set_params(batch_size=10).fit(X[:10].astype(float), Y[:10])
        for rows, batch in [(300, 250), (30, 250), (300, 40), (300, 300)]:
            model.set_params(batch_size=min(rows, batch)).partial_fit(X[:rows].astype(float), Y[:rows])
    for own, other in zip(ours.coefs_, theirs.coefs_, strict=True):
        assert_allclose(own, other, atol=1e-5)


def test_partial_fit_rarely_builds_a_trainer():
    model = hl.MLPRegressor(batch_size=50).partial_fit(X, Y)
    trainer = model._trainer
    for rows, weight in [(50, 1), (299, 1.05), (77, 0.95)]:
        assert model.partial_fit(X[:rows], Y[:rows], sample_weight=weight)._trainer is trainer
    model.partial_fit(X, Y, sample_weight=4)
    assert model._trainer._optimizer.weight_decay == trainer._optimizer.weight_decay / 4


def test_a_fitted_estimator_follows_its_device_and_precision(device):
    model = hl.MLPRegressor(random_state=0, device="cpu").partial_fit(X, Y)
    unmoved = pickle.loads(pickle.dumps(model))
    with pytest.raises(hl.DeviceError, match="cuda:99"):
        model.set_params(device="cuda:99").predict(X)
    assert_allclose(
        model.set_params(device=device, precision="bf16").predict(X), unmoved.predict(X), atol=1e-5
    )
    assert model.model_.parameters()["0.bias"].device.startswith(device)
    assert model._trainer.precision == "bf16"
    model.set_params(device="cpu", precision="fp32")
    assert_array_equal(model.partial_fit(X, Y).predict(X), unmoved.partial_fit(X, Y).predict(X))


def test_an_estimator_from_a_gpu_predicts_without_one(device, tmp_path, monkeypatch):
    model = hl.MLPClassifier(max_iter=5, device=device).fit(X, Y)
    expected = model.predict_proba(X)
    model.device = model._placement["device"] = model._trainer._options["device"] = "cuda"  # If it was not.
    (tmp_path / "pickle").write_bytes(pickle.dumps((model, X, Y, expected)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    source = """
        import pickle, sys
        import numpy as np, pytest
        with pytest.warns(UserWarning, match="runs on the CPU"):
            model, x, y, expected = pickle.load(open(sys.argv[1], "rb"))
        np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-5)
        model.partial_fit(x[:9], y[:9])
    """
    run_python(source, tmp_path / "pickle")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("inputs", [X * 1e30, np.where(X > 3, np.nan, X)], ids=["diverges", "nan"])
def test_a_failed_first_fit_leaves_no_model(method, inputs):
    model = hl.MLPRegressor()
    with pytest.raises(ValueError, match="NaN"):
        getattr(model, method)(inputs, Y)
    assert vars(model) == vars(hl.MLPRegressor())
    model.partial_fit(X[:, :2], Y)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(inputs[:, :2], Y)
    assert np.isfinite(model.predict(X[:, :2])).all()


@pytest.mark.parametrize("labels", [NAMES, Y == 0], ids=["classes", "binary"])
def test_probabilities_sum_to_one_in_float64(labels):
    probabilities = hl.MLPClassifier(max_iter=20).fit(X, labels).predict_proba(X)
    assert probabilities.dtype == np.float64
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)


def test_weights_are_assigned_whole_or_not_at_all(device):
    model = hl.MLPRegressor((4,), device=device).partial_fit(X, Y)
    with pytest.raises(TypeError, match="item assignment"):
        model.coefs_[0] = np.zeros((8, 4))
    with pytest.raises(ValueError, match="read-only"):
        model.intercepts_[0][0] = 1
    model.coefs_, model.intercepts_ = [np.eye(8, 4), np.ones((4, 1))], [np.zeros(4), [2]]
    with pytest.raises(ValueError, match="shapes"):
        model.coefs_ = [np.zeros((8, 4)), np.ones((1, 4))]
    assert_array_equal(model.predict(X), X[:, :4].clip(0).sum(axis=1) + 2)


@pytest.mark.parametrize(("fitted", "scored"), [(NAMES, Y), (Y, NAMES), (NAMES.astype(object), Y)])
def test_score_refuses_labels_of_the_other_kind(fitted, scored):
    with pytest.raises(ValueError, match="string and number"):
        hl.MLPClassifier(max_iter=1).fit(X, fitted).score(X, scored)


def test_a_warm_start_goes_on_with_the_validation_scores(capsys):
    model = hl.MLPRegressor(max_iter=5, early_stopping=True, warm_start=True, random_state=0).fit(X, Y)
    scores, predictions = list(model.validation_scores_), model.predict(X)
    model.set_params(max_iter=1, learning_rate_init=10, verbose=True).fit(X, Y)
    assert (model.validation_scores_[:-1], model.best_validation_score_) == (scores, max(scores))
    assert (model.predict(X) != predictions).any()  # Only this call's epochs can be restored.
    assert f"Validation score: {model.validation_scores_[-1]:f}\n" in capsys.readouterr().out
    assert model.set_params(early_stopping=False).fit(X, Y).best_loss_ == model.loss_


def test_ctrl_c_leaves_the_scores_and_the_best_weights(monkeypatch):
    noise = np.random.default_rng(0).normal(size=300)
    settings = {"early_stopping": True, "learning_rate_init": 0.01, "random_state": 0, "device": "cpu"}
    whole = hl.MLPRegressor(**settings).fit(X, noise)
    model = hl.MLPRegressor(**settings, verbose=True)

    def interrupt(line):
        if line.startswith(f"Iteration {whole.n_iter_},"):
            raise KeyboardInterrupt

    monkeypatch.setattr("hotloop._mlp.print", interrupt, raising=False)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, noise)
    assert model.validation_scores_ == whole.validation_scores_[:-1]
    assert_array_equal(model.predict(X), whole.predict(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "lbfgs"},
        {"loss": "poisson"},
        {"solver": "sgd", "learning_rate": "adaptive"},
        {"alpha": -1},
        {"learning_rate_init": 0},
        {"epsilon": 0},
        {"power_t": -1},
        {"max_fun": 0},
        {"verbose": "no"},
        {"early_stopping": "no"},
        {"shuffle": None},
        {"warm_start": 1},
        {"nesterovs_momentum": "no"},
        {"momentum": 1.0},
    ],
)
def test_what_is_not_supported_is_refused_by_name(settings):
    name, value = list(settings.items())[-1]
    with pytest.raises(ValueError, match=f"{name}={value!r} is not supported"):
        hl.MLPRegressor(**settings).fit(X, Y)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_nan_is_named(early_stopping):
    frame = pd.DataFrame(X, copy=True)
    frame.iloc[250, 6] = np.nan
    with pytest.raises(ValueError, match=r"row 250, column 6 of .* is NaN"):
        hl.MLPClassifier(early_stopping=early_stopping).fit(frame, Y)


def test_scikit_learn_is_not_needed():
    source = """
        import pickle, sys
        sys.modules["sklearn"] = None
        import numpy as np
        from hotloop import MLPClassifier
        x = np.random.default_rng(0).normal(size=(200, 2))
        model = MLPClassifier(random_state=0).set_params(learning_rate_init=0.01).fit(x, x[:, 0] > 0)
        print(model, pickle.loads(pickle.dumps(model)).score(x, x[:, 0] > 0) > 0.95)
    """
    assert run_python(source) == "MLPClassifier(learning_rate_init=0.01, random_state=0) True\n"


def test_a_scikit_learn_from_before_validate_data_knows_the_estimators():
    source = """
        from sklearn import base, datasets, model_selection, utils
        del utils.validation.validate_data
        from hotloop import MLPClassifier, MLPRegressor
        assert base.is_classifier(MLPClassifier()) and base.is_regressor(MLPRegressor())
        model = MLPClassifier(learning_rate_init=0.01, random_state=0, device="cpu")
        print(model_selection.cross_val_score(model, *datasets.load_iris(return_X_y=True), cv=3).min() > 0.9)
    """
    assert run_python(source) == "True\n"


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_polars_frames_serve_as_pandas_frames_do(name):
    columns = {f"c{index}": column for index, column in enumerate(X.T)} | {"n": Y, "flag": Y == 1}
    y, weights = NAMES if name == "MLPClassifier" else X[:, 0], 1.0 + Y
    answers = []
    for library in (pd, pytest.importorskip("polars")):
        frame, model = library.DataFrame(columns), getattr(hl, name)(max_iter=3, random_state=0, device="cpu")
        model.fit(frame, library.Series(y), sample_weight=library.Series(weights))
        answers.append((model.predict(frame).tolist(), model.score(frame, library.Series(y))))
        assert model.feature_names_in_.tolist() == list(columns)
        with pytest.raises(ValueError, match="feature names"):
            model.predict(frame[list(columns)[::-1]])
        with pytest.raises(ValueError, match=r"row 1, column 0 of .* is NaN"):
            model.fit(library.DataFrame({"a": [1, None]}), y[:2])
    assert answers[0] == answers[1]


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_a_refit_on_bad_rows_keeps_the_model(name, warm_start):
    model = getattr(hl, name)(max_iter=3, warm_start=warm_start, random_state=0, device="cpu").fit(X, Y)
    untouched = pickle.loads(pickle.dumps(model))
    for inputs, y in [(X, Y[1:]), (X[:, :2], Y[1:]), (np.where(X > 3, np.nan, X), Y)]:
        with pytest.raises(ValueError, match=r"inconsistent|features|NaN"):
            model.fit(inputs, y)
    assert (model.n_iter_, model.n_features_in_) == (3, 8)
    assert_array_equal(model.predict(X), untouched.predict(X))
    assert model.partial_fit(X, Y).loss_curve_ == untouched.partial_fit(X, Y).loss_curve_


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_going_on_needs_the_same_network(method):
    settings = {"hidden_layer_sizes": [4], "activation": "relu"}
    model = hl.MLPRegressor(**settings, max_iter=3, warm_start=True).fit(X, X[:, :3])
    expected = model.predict(X)
    with pytest.raises(ValueError, match="y has 1 outputs, but the fitted network has 3"):
        getattr(model, method)(X, Y)
    for name, value in [("hidden_layer_sizes", (4, 4)), ("activation", "tanh")]:
        with pytest.raises(ValueError, match=f"{name}=.* the fitted network has"):
            getattr(model.set_params(**settings | {name: value}), method)(X, X[:, :3])
    assert (model.n_outputs_, model.n_layers_) == (3, 3)
    assert_array_equal(model.predict(X), expected)
    assert model.set_params(hidden_layer_sizes=(4, 4), warm_start=False).fit(X, Y).n_layers_ == 4


def test_early_stopping_needs_weight_in_both_parts():
    model, parts = hl.MLPRegressor(early_stopping=True, validation_fraction=0.5, random_state=0), []
    for weights in np.eye(4):
        with pytest.raises(ValueError, match=r"every sample_weight of the \w+ rows is zero") as caught:
            model.fit(X[:4], Y[:4], sample_weight=weights)
        parts.append(str(caught.value).split()[4])
    assert sorted(parts) == ["training", "training", "validation", "validation"]


def test_scores_that_mean_nothing_are_not_given():
    with pytest.raises(ValueError, match="continuous"):
        hl.MLPClassifier(max_iter=1).fit(X, Y).score(X, Y + 0.5)
    with pytest.warns(UndefinedMetricWarning, match="less than two samples"):
        assert np.isnan(hl.MLPRegressor(max_iter=1).fit(X, Y).score(X[:1], Y[:1]))


@pytest.mark.parametrize("scale", [2.0**123, 2.0**-140])
@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_the_scale_of_the_weights_only_divides_the_penalty(name, scale):
    weights, settings = 1.0 + np.arange(300) % 4, {"max_iter": 5, "random_state": 0, "device": "cpu"}
    plain = getattr(hl, name)(alpha=1, **settings).fit(X, Y, sample_weight=weights)
    scaled = getattr(hl, name)(alpha=scale, **settings).fit(X, Y, sample_weight=weights * scale)
    assert scaled.loss_curve_ == plain.loss_curve_
    assert scaled.score(X, Y, weights * 2.0**1020) == plain.score(X, Y, weights)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
@pytest.mark.parametrize("kind", [list, pd.Series, lambda labels: pd.Series(labels, dtype="category")])
def test_a_missing_label_is_named(gap, kind):
    with pytest.raises(hl.DataError, match="row 7, column 0 of y is missing"):
        hl.MLPClassifier().fit(X, kind([*NAMES[:7], gap, *NAMES[8:]]))


def test_a_masked_cell_is_named():
    inputs, numbers, model = np.ma.array(X), np.ma.array(Y), hl.MLPRegressor(()).partial_fit(X, Y)
    inputs[7, 1] = numbers[9] = np.ma.masked
    for call, place in [
        (lambda: model.fit(inputs, Y), "row 7, column 1 of X"),
        (lambda: model.predict(inputs), "row 7, column 1 of X"),
        (lambda: model.score(X, numbers), "row 9, column 0 of y"),
        (lambda: model.partial_fit(X, Y, numbers), "row 9, column 0 of sample_weight"),
        (lambda: setattr(model, "coefs_", [inputs[:8, 1:2]]), "row 7, column 0 of array 0"),
    ]:
        with pytest.raises(hl.DataError, match=f"{place} is masked"):
            call()


def test_a_missing_cell_is_named_without_scikit_learn():
    source = """
        import sys
        sys.modules["sklearn"] = None
        import hotloop as hl, pandas as pd, pytest
        frame = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": pd.array([1, 2, pd.NA], dtype="Int64")})
        with pytest.raises(hl.DataError, match="row 2, column 1 of the inputs is NaN"):
            hl.MLPRegressor().fit(frame, [1, 2, 3])
    """
    run_python(source)

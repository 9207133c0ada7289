import inspect
import pickle

import hotloop as hl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, neural_network
from sklearn.datasets import load_digits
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
    assert (model.score(X, NAMES) > 0.95, model.n_iter_) == (True, 11)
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


@pytest.mark.parametrize(
    "settings",
    [{"solver": "lbfgs"}, {"loss": "poisson"}, {"solver": "sgd", "learning_rate": "adaptive"}, {"alpha": -1}],
)
def test_what_is_not_supported_is_refused_by_name(settings):
    name, value = list(settings.items())[-1]
    with pytest.raises(ValueError, match=f"{name}={value!r} is not supported"):
        hl.MLPRegressor(**settings).fit(X, Y)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_nan_is_named(early_stopping):
    frame = pd.DataFrame(X)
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

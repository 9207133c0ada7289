"""Holds every release to the pickles of the earlier ones."""

import json
import pickle

import hotloop as hl
import pytest
from hotloop import _pickles
from numpy.testing import assert_allclose
from stored import FIXTURES, FRAME, NAMES, X, answers, objects
from support import run_python

PICKLES = sorted(FIXTURES.glob("*.pickle"))


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_a_stored_pickle_predicts_and_trains_on(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_allclose(answers(pickle.loads(path.read_bytes())), expected, atol=1e-5)


def test_stored_estimators_keep_their_labels_and_start_warm():
    classifier, regressor = (
        pickle.loads((FIXTURES / f"format1-{name}.pickle").read_bytes())
        for name in ("classifier", "regressor")
    )
    assert classifier.classes_.tolist() == sorted(set(NAMES))
    assert classifier.feature_names_in_.tolist() == list(FRAME)
    with pytest.warns(UserWarning, match="Maximum iterations"):
        curve = regressor.set_params(max_iter=3).fit(X, X[:, :2]).loss_curve_
    assert (len(curve), curve[-1] < curve[0]) == (4, True)


def test_a_score_pickled_without_metrics_has_none():
    score = hl.Score.__new__(hl.Score)
    score.__setstate__({"rows": 3, "unseen": 0, "accuracy": 0.5, "rmse": 1.0, "mae": 1.0})
    assert (score, score.metrics, score.baselines) == (hl.Score(3, 0, 0.5, 1.0, 1.0), {}, {})


def test_stored_pickles_need_neither_scikit_learn_nor_pandas():
    source = """
        import pickle, sys
        sys.modules["sklearn"] = sys.modules["pandas"] = None
        for path in sys.argv[1:]:
            pickle.load(open(path, "rb"))
    """
    run_python(source, *PICKLES)


def test_the_present_format_is_stored_and_has_not_changed():
    for name, made in objects().items():
        kept = pickle.loads((FIXTURES / f"format{_pickles.FORMAT}-{name}.pickle").read_bytes())
        assert vars(kept).keys() == vars(made).keys()


def test_a_newer_format_is_refused(monkeypatch):
    newer = _pickles.FORMAT + 1
    for made in objects().values():
        with monkeypatch.context() as patch:
            patch.setattr(_pickles, "FORMAT", newer)
            pickled = pickle.dumps(made)
        with pytest.raises(hl.DataError, match=f"pickled in format {newer}, .* upgrade hotloop"):
            pickle.loads(pickled)
        state, kind = made.__getstate__() | {"format": newer}, type(made)
        with pytest.raises(hl.DataError, match=f"this {kind.__name__} was pickled"):
            kind.__new__(kind).__setstate__(state)

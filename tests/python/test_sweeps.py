import json
import subprocess
import sys
import threading

import hotloop as hl
import pandas as pd
import pytest
from customers import customers
from numpy.testing import assert_array_equal
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COLUMNS, LEFT, BILL = customers()
FRAME = pd.DataFrame(COLUMNS).assign(left=LEFT, bill=BILL).replace({"plan": {"NA": "none"}})
SMALL = {"trials": 3, "folds": 2, "epochs": 5, "hidden": [8], "device": "cpu"}


@pytest.fixture
def file(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.mark.parametrize("name", ["sweep", "auto"])
def test_a_function_does_what_its_command_does(file, name, capfd):
    out, page = file.with_name("model"), file.with_name("page.html")
    flags = ["--trials", "3", "--folds", "2", "--epochs", "5", "--hidden", "8", "--device", "cpu", "--json"]
    command = [sys.executable, "-m", "hotloop", name, file, "--target", "bill", "--out", out, *flags]
    told = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    done = getattr(hl, name)(FRAME, "bill", report=page, **SMALL)
    assert_array_equal(done.model.predict(FRAME), hl.TableModel.load(out).predict(FRAME))
    assert (done.validation, done.chosen) == (told["validation"][done.measure], told["chosen"])
    assert [own.scores for own in done.trials] == [own["scores"] for own in told["leaderboard"]]
    assert name == "sweep" or done.score.metrics[done.measure] == done.validation
    assert "<html" in page.read_text()
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("holding", [{}, {"time": "joined"}, {"group": "joined"}])
def test_what_was_asked_for_is_no_warning(holding):
    frame = FRAME[["hours", "joined", "bill"]]
    assert hl.sweep(frame, "bill", task="regress", **holding, **SMALL).notes
    assert hl.train_table(frame, "bill", task="regress", epochs=1, **holding).notes


def test_a_search_is_a_dict_of_grids_and_ranges():
    search = {"hidden": [[], [4, 4]], "residual": [True, False], "weight_decay": "0.01..0.1"}
    done = hl.sweep(FRAME, "left", search=search, trials=4, folds=2, epochs=2, metric="auc", device="cpu")
    tried = [own.settings for own in done.trials]
    assert {(len(own["hidden"]), own["residual"]) for own in tried} == {(0, 0), (0, 1), (2, 0), (2, 1)}
    assert all(0.01 <= own["weight_decay"] <= 0.1 for own in tried)
    assert done.measure == "auc"


def test_the_bar_runs_to_its_end(capsys):
    hl.auto(FRAME, "left", progress=True, **SMALL)
    assert "auto: 100%" in capsys.readouterr().err


def test_a_stop_gives_no_model_and_a_later_call_resumes(file):
    stop, out = threading.Event(), file.with_name("model")
    stop.set()
    done = hl.sweep(file, "left", stop=stop, out=out, **SMALL)
    assert (done.stopped, done.model, out.exists()) == (True, None, False)
    hl.sweep(file, "left", out=out, **SMALL)
    assert hl.sweep(file, "left", out=out, resume=True, **SMALL | {"trials": 4}).resumed == 3


@pytest.mark.parametrize("name", ["sweep", "auto"])
def test_ctrl_c_ends_a_search_of_many_hours(file, name):
    source = """
        import os, signal, sys, threading
        import hotloop as hl
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            getattr(hl, sys.argv[2])(sys.argv[1], "left", epochs=10**6, device="cpu")
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(source, file, name) == "interrupted\n"


def test_a_validation_file_may_be_a_frame(file):
    held_out = FRAME[200:]
    training = hl.train_table(
        FRAME[:200], ["bill", "hours"], validation_file=held_out, epochs=3, device="cpu"
    )
    assert training.validation.metrics == training.model.evaluate(held_out, device="cpu").metrics
    assert (training.validation.rows, training.settings["target"]) == (40, ["bill", "hours"])
    with pytest.warns(UserWarning, match="Cork"):
        done = hl.auto(file, "bill", validation_file=held_out.assign(town="Cork"), **SMALL)
    assert done.score.rows == 40


def test_errors_name_the_cause(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    journal = file.with_name("model.trials")
    journal.write_bytes(file.read_bytes())
    for call, kind, message in [
        (lambda: hl.auto(file, "left", patience=3), TypeError, r"auto\(\) .* 'patience'"),
        (lambda: hl.auto(file, "left", time_limit=-1), ValueError, "time-limit"),
        (lambda: hl.auto(file, "left", time_limit="1m"), TypeError, "time_limit cannot be '1m'"),
        (lambda: hl.auto(file, []), ValueError, "target must name a column"),
        (lambda: hl.auto(file, "left", progress=True), ImportError, r"needs tqdm.*\[tables\]"),
        (lambda: hl.sweep(file, "left", search=["lr=1"]), TypeError, "search must be a dict"),
        (lambda: hl.sweep(file, "left", search={"speed": 1}), ValueError, "speed"),
        (lambda: hl.sweep(journal, "left", out=file.with_name("model")), ValueError, "overwrite the table"),
        (lambda: hl.sweep(FRAME, "left", validation_file=file, out=file), ValueError, "the validation file"),
    ]:
        with pytest.raises(kind, match=message):
            call()

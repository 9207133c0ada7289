import dataclasses
import inspect
import os
import pickle

import hotloop as hl
import pytest
from support import blobs, run_python


def test_importing_and_training_on_the_cpu_load_nothing_heavy():
    source = """
        import sys
        import hotloop as hl
        hl.Trainer(hl.Sequential(hl.Linear(1, 1)), hl.MSE(), hl.SGD(), device="cpu").fit([[1.0]], [1.0])
        maps = open("/proc/self/maps").read()
        print([name for name in ("sklearn", "pandas", "torch", "scipy") if name in sys.modules],
              [name for name in ("libcuda.", "libcublas", "libnvrtc.") if name in maps])
    """
    assert run_python(source) == "[] []\n"


@pytest.mark.parametrize("name", sorted(set(hl.__all__) - {"AnyOptimizer", "Loss", "Optimizer", "Schedule"}))
def test_all_that_is_public_has_a_docstring(name):
    value = getattr(hl, name)
    assert value.__doc__
    assert not value.__doc__.startswith(f"{name}(")  # What a dataclass makes up.
    members = vars(value).items() if inspect.isclass(value) else ()
    methods = {
        key: own for key, own in members if key[0] != "_" and isinstance(own, property | type(run_python))
    }
    assert [key for key, own in methods.items() if not own.__doc__] == []


@pytest.mark.parametrize("module", [hl._image_layers, hl._layers, hl._recipe])
def test_every_layer_loss_and_optimizer_is_public(module):
    defined = {name for name, value in vars(module).items() if dataclasses.is_dataclass(value)}
    assert defined - {"Initializer"} <= set(hl.__all__)


def test_pickles_name_no_private_module():
    classes = [value for name in hl.__all__ if inspect.isclass(value := getattr(hl, name))]
    assert {own.__module__ for own in classes} == {"hotloop"}
    estimator = hl.MLPRegressor().partial_fit(*blobs())
    assert b"hotloop._" not in pickle.dumps([classes, estimator, estimator.model_.parameters()])


def test_the_sample_digits_come_with_the_package(monkeypatch, tmp_path):
    monkeypatch.delenv("MNIST_DIR", raising=False)
    monkeypatch.setenv("HOTLOOP_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.warns(UserWarning, match="sample"):
        digits = hl.load_mnist()
    trainer = hl.Trainer(hl.Sequential(hl.Linear(784, 10)), hl.CrossEntropy(), hl.Adam(1e-2))
    trainer.fit(digits.train, epochs=5)
    assert (digits.source, trainer.evaluate(digits.test).accuracy > 0.8) == ("sample", True)


DAEMON = """
    import sys, threading, time
    import hotloop as hl, numpy as np
    x = np.random.default_rng(0).random((200, 16), np.float32)
    model = hl.Sequential(hl.Linear(16, 32), hl.ReLU(), hl.Linear(32, 1))
    trainer = hl.Trainer(model, hl.MSE(), hl.Adam(), device=sys.argv[1])
    trainer.fit(x, x[:, 0])

    def work():
        while True:
            eval(sys.argv[2])

    class SlowExit:
        def __del__(self, sleep=time.sleep):
            sleep(0.2)  # The thread asks for the GIL while the interpreter is exiting.

    sys.modules["slow_exit"] = SlowExit()
    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.1)
"""


@pytest.mark.parametrize(
    "call",
    [
        "trainer.fit(x, x[:, 0], epochs=10**9)",
        "trainer.fit(x, x[:, 0], epochs=10**9, on_epoch=lambda _: time.sleep(0.01))",
        "trainer.step(x, x[:, 0])",
        "trainer.predict(x)",
        "model.clone()",
    ],
)
def test_the_process_exits_cleanly_while_a_daemon_thread_works(call, device):
    run_python(DAEMON, device, call)


EXITS_DURING_A_READ = """
    import subprocess, sys, threading
    import hotloop as hl
    threading.Thread(target=hl.train_table, args=(sys.argv[1],), kwargs={"target": "y"}, daemon=True).start()
    # This returns once the thread has opened the pipe. The writer lives on only if the thread still reads.
    with open(sys.argv[1], "w") as pipe:
        subprocess.Popen(["sh", "-c", 'sleep 0.5; echo x,y && touch "$0"', sys.argv[2]], stdout=pipe)
"""


def test_the_exit_waits_for_a_daemon_threads_call(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    run_python(EXITS_DURING_A_READ, tmp_path / "pipe", tmp_path / "done")
    assert (tmp_path / "done").exists()

"""Ctrl-C ends predictions that would otherwise take many minutes, and so outlast run_python."""

import pytest
from support import run_python

SOURCE = """
    import os, signal, sys, threading, warnings
    import hotloop as hl, numpy as np
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, y = np.zeros((2_000_000, 1), np.float32), np.zeros(2_000_000, np.float32)
    model = hl.Sequential(hl.Linear(1, 4096), hl.Linear(4096, 4096), hl.Linear(4096, 1))
    trainer = hl.Trainer(model, hl.MSE(), hl.SGD(), device="cpu")
    members = [hl.Member(rows=[0], validation_rows=np.arange(len(x)))]
    population = hl.Population(model, hl.MSE(), hl.SGD(), members, device="cpu")
    if "estimator" in sys.argv[1]:
        estimator = hl.MLPRegressor((4096, 4096), solver="sgd", device="cpu").partial_fit(x[:1], y[:1])
    try:
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        eval("lambda: " + sys.argv[1])()
    except KeyboardInterrupt:
        print(trainer.predict(x[:2]).shape)
"""


@pytest.mark.parametrize(
    "call",
    [
        "trainer.predict(x)",
        "trainer.evaluate(x, y)",
        "trainer.fit(x[:1], y[:1], validation=(x, y))",
        "trainer.fit(x[:1], y[:1], on_epoch=lambda _: trainer.predict(x))",
        "population.fit(x, y)",
        "estimator.predict(x)",
    ],
)
def test_ctrl_c_ends_a_long_prediction(call):
    assert run_python(SOURCE, call) == "(2, 1)\n"

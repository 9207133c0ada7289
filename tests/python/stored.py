"""The objects whose pickles are kept in fixtures/, and what is asked of them.

Run this file to store a new format or object. The files of a released format are never written again.
"""

import json
import pickle
from pathlib import Path

import hotloop as hl
import numpy as np
import pandas as pd
from hotloop._pickles import FORMAT

FIXTURES = Path(__file__).parent / "fixtures"
# No random generator, whose draws may change with NumPy's version.
X = (np.arange(72).reshape(24, 3) ** 2 % 17 / 8 - 1).astype(np.float32)
Y = X.argmax(axis=1)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
NAMES = np.array(["red", "green", "blue"])[Y]


class Gate(hl.Module):
    def forward(self, x):
        return x * hl.sigmoid(x[:, :1] * self.parameter("slope", 4, hl.init.normal()) + np.arange(4))


def objects():
    model = hl.Sequential(
        hl.Linear(3, 4, weight_init=hl.init.xavier_normal()),
        hl.Residual(hl.LayerNorm(4), hl.Tanh(), hl.Dropout(0.1)),
        hl.Linear(4, 3),
    )
    options = {"batch": 8, "schedule": hl.StepDecay(5, 0.5), "average_decay": 0.9, "device": "cpu"}
    trainer = hl.Trainer(model, hl.CrossEntropy(label_smoothing=0.1), hl.AdamW(0.05), **options)
    trainer.fit(X, Y, epochs=2)
    settings = {"batch_size": 8, "learning_rate_init": 0.05, "random_state": 0, "device": "cpu"}
    classifier = hl.MLPClassifier((4,), **settings)
    regressor = hl.MLPRegressor((4,), solver="sgd", warm_start=True, **settings)
    table = hl.train_table(FRAME.assign(name=NAMES), "name", hidden=[4], epochs=2, device="cpu")
    encoder = hl.Sequential(hl.Linear(3, 4), hl.Tanh())
    nested = hl.Sequential(encoder, hl.Residual(hl.Sequential(hl.Linear(4, 4))), hl.Linear(4, 3))
    groups = [hl.ParameterGroup(["0"], lr=0.01), hl.ParameterGroup(["*.bias"], weight_decay=0.0)]
    muon = hl.Trainer(nested, hl.CrossEntropy(), hl.Muon(0.05), batch=8, groups=groups, device="cpu")
    muon.fit(X, Y)
    muon.set_lr(0.02, group=0)
    traced = hl.Sequential(
        hl.Unflatten((1, 1, 3)), hl.Conv2d(1, 1, 2, padding=1), hl.Flatten(), hl.Linear(8, 4), Gate()
    )
    traced.initialize(1, device="cpu")
    small = {"hidden": [4], "epochs": 2, "numeric_bins": 0}
    search = small | {"trials": 2, "folds": 2}
    return {
        "table-classifier": hl.TableClassifier(method="sweep", settings=search, device="cpu").fit(FRAME, Y),
        "table-regressor": hl.TableRegressor(method="train", settings=small, device="cpu").fit(X, X[:, :2]),
        "modules": traced,
        "muon-trainer": muon,
        "classifier": classifier.partial_fit(FRAME, NAMES, classes=NAMES),
        "regressor": regressor.partial_fit(X, X[:, :2]),
        "trainer": trainer,
        "sequential": model,
        "tensor": trainer.predict(X[:4]),
        "table-model": table.model,
    }


def answers(kept):
    """Its outputs for four rows; for what can train, also those after one more epoch."""
    match kept:
        case hl.MLPClassifier():
            return [kept.predict_proba(FRAME[:4]), kept.partial_fit(FRAME, NAMES).predict_proba(FRAME[:4])]
        case hl.MLPRegressor():
            return [kept.predict(X[:4]), kept.partial_fit(X, X[:, :2]).predict(X[:4])]
        case hl.Sequential():
            return answers(hl.Trainer(kept, hl.CrossEntropy(), hl.SGD(0.1), device="cpu"))
        case hl.Trainer():
            before = kept.predict(X[:4]).numpy()
            kept.fit(X, Y)
            return [before, kept.predict(X[:4]).numpy()]
        case hl.TableClassifier():
            return [np.column_stack([kept.predict_proba(FRAME[:4]), kept.predict(FRAME[:4])])]
        case hl.TableRegressor():
            return [kept.predict(X[:4])]
        case hl.TableModel():
            return [kept.predict_proba(FRAME[:4], device="cpu")]
    return [kept.numpy()]


if __name__ == "__main__":
    for name, made in objects().items():
        path, pickled = FIXTURES / f"format{FORMAT}-{name}.pickle", pickle.dumps(made, protocol=4)
        if path.exists():
            continue
        path.write_bytes(pickled)
        expected = np.array(answers(pickle.loads(pickled)), dtype=float).round(7)
        path.with_suffix(".json").write_text(json.dumps(expected.tolist()) + "\n")

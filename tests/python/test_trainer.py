import copy
import math
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, classifier, network, weights_of

X, Y = blobs()


def test_fit_learns(device):
    trainer = classifier(device)
    seen = []
    result = trainer.fit(X, Y, epochs=20, validation=blobs(seed=1), on_epoch=seen.append)
    assert seen == result.epochs
    assert (result.steps, trainer.steps(), trainer.epochs(), result.stopped) == (100, 100, 20, False)
    assert result.epochs[-1].validation.accuracy > 0.97
    logits = trainer.predict(X)
    assert (logits.shape, logits.device) == ((300, 3), trainer.device)
    assert trainer.evaluate(X, Y).accuracy == np.mean(logits.numpy().argmax(axis=1) == Y)


def test_a_list_a_numpy_bool_and_whole_floats_serve_as_arguments():
    loose = classifier().fit(X, Y.astype(float), validation=[X, Y.astype(np.float16)], shuffle=np.False_)
    assert loose.epochs == classifier().fit(X, Y, validation=(X, Y), shuffle=False).epochs


LOSSES = {
    hl.MSE(): lambda out, y: np.mean((out - y) ** 2),
    hl.L1(): lambda out, y: np.mean(abs(out - y)),
    hl.Huber(0.25): lambda out, y: np.mean(
        np.where(abs(out - y) < 0.25, (out - y) ** 2 / 2, (abs(out - y) - 0.125) / 4)
    ),
    hl.BinaryCrossEntropy(3): lambda out, y: np.mean(
        3 * y * np.logaddexp(0, -out) + (1 - y) * np.logaddexp(0, out)
    ),
    hl.GivenGradient(): lambda out, y: np.mean(out * y),
}


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_losses_get_their_settings(loss):
    trainer = hl.Trainer(network(), loss, hl.SGD(), device="cpu")
    targets = np.eye(3)[Y]
    assert_allclose(
        trainer.evaluate(X, targets).loss, LOSSES[loss](trainer.predict(X).numpy(), targets), rtol=1e-5
    )


def test_cross_entropy_gets_class_weights_and_row_weights():
    classes, rows = np.array([1.0, 2.0, 5.0]), np.arange(300) % 7
    trainer = hl.Trainer(network(), hl.CrossEntropy(class_weights=classes), hl.SGD(), device="cpu")
    logits = trainer.predict(X * 0.5).numpy()
    each = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(300), Y]
    loss = trainer.evaluate(hl.Dataset(X, Y, input_scale=0.5, weights=rows)).loss
    assert_allclose(loss, np.average(each, weights=classes[Y] * rows), rtol=1e-5)


def lone_weight_after(steps, optimizer, **options):
    """The weight starts at 1, and its gradient is always 2."""
    model = hl.Sequential(hl.Linear(1, 1, bias=False, weight_init=hl.init.constant(1)))
    trainer = hl.Trainer(model, hl.GivenGradient(), optimizer, device="cpu", **options)
    for _ in range(steps):
        trainer.step([[1.0]], [[2.0]])
    return weights_of(model).item()


@pytest.mark.parametrize(
    ("steps", "optimizer", "options", "expected"),
    [
        (1, hl.SGD(0.1, weight_decay=0.5), {}, 0.75),
        (1, hl.SGD(0.1, momentum=0.5, nesterov=True), {}, 0.7),
        (1, hl.Adam(0.1, eps=1, weight_decay=1), {}, 0.925),
        (1, hl.AdamW(0.1, eps=2, weight_decay=0.5), {}, 0.9),
        (2, hl.RMSprop(0.1, alpha=0, eps=2, momentum=0.5), {}, 0.875),
        (1, hl.SGD(0.1), {"clip_norm": 1}, 0.9),
        (1, hl.SGD(0.1), {"warmup": 4}, 0.95),
        (2, hl.SGD(0.1), {"schedule": hl.Constant()}, 0.6),
        (2, hl.SGD(0.1), {"schedule": hl.Cosine(2, floor=0.5)}, 0.65),
        (2, hl.SGD(0.1), {"schedule": hl.StepDecay(1, gamma=0.25)}, 0.75),
        (1, hl.SGD(0.1), {"schedule": hl.OneCycle(10, divisor=4)}, 0.95),
    ],
)
def test_optimizers_and_schedules_get_their_settings(steps, optimizer, options, expected):
    assert lone_weight_after(steps, optimizer, **options) == pytest.approx(expected, abs=1e-5)


def test_frozen_layers_stay_and_the_average_lags():
    trainer = classifier(frozen=["0"], average_decay=0.9)
    before = trainer.model.clone().parameters()
    trainer.fit(X, Y)
    after = trainer.model.parameters()
    assert_array_equal(after["0.weight"], before["0.weight"])
    moved = [
        np.abs(np.subtract(own["2.weight"], before["2.weight"])).sum()
        for own in (trainer.average().parameters(), after)
    ]
    assert 0 < moved[0] < moved[1]


def test_patience_restores_the_best_epoch():
    trainer = classifier()
    wrong = hl.Dataset(X, (Y + 1) % 3)
    result = trainer.fit(X, Y, epochs=50, validation=wrong, patience=2)
    assert (result.best.number, len(result.epochs)) == (1, 3)
    assert trainer.evaluate(wrong) == result.best.validation


def test_gradients_of_the_inputs(device):
    model = hl.Sequential(hl.Linear(8, 3))
    trainer = hl.Trainer(model, hl.MSE(), hl.SGD(), device=device, precision="fp32")
    weight, outputs = model.parameters()["0.weight"].numpy(), trainer.forward(X).numpy()
    assert_allclose(trainer.input_gradient(X, output_gradient=outputs), outputs @ weight, atol=1e-5)
    assert_allclose(trainer.input_gradient(X, 0 * outputs), outputs @ weight * 2 / outputs.size, atol=1e-7)


def test_every_method_takes_a_dataset_with_a_scale(device):
    trainer = hl.Trainer(network(), hl.MSE(), hl.SGD(), device=device, precision="fp32")
    pixels = (X * 16 + 100).astype(np.uint8)
    scaled = hl.Dataset(pixels, input_scale=1 / 256)
    for method in (trainer.predict, trainer.forward):
        assert_array_equal(method(scaled), method(pixels / 256))
    outputs = trainer.predict(scaled).numpy()
    assert_allclose(
        trainer.input_gradient(scaled, output_gradient=2 * outputs / outputs.size),
        trainer.input_gradient(hl.Dataset(pixels, 0 * outputs, input_scale=1 / 256)),
        atol=1e-10,
    )
    with pytest.raises(TypeError, match="the Dataset has none"):
        trainer.fit(scaled)
    with pytest.raises(ValueError, match="input_scale must be finite"):
        trainer.forward(hl.Dataset(pixels, input_scale=math.nan))


@pytest.mark.parametrize("through", ["pickle", "deepcopy", "checkpoint"])
def test_a_restored_trainer_goes_on_exactly(device, through, tmp_path):
    trainer = classifier(device, seed=3)
    trainer.fit(X, Y, epochs=2)
    if through == "checkpoint":
        trainer.save_checkpoint(tmp_path / "state")
        restored = classifier(device, seed=3)
        restored.load_checkpoint(tmp_path / "state")
    else:
        restored = copy.deepcopy(trainer) if through == "deepcopy" else pickle.loads(pickle.dumps(trainer))
    assert restored.fit(X, Y).epochs[0].loss == trainer.fit(X, Y).epochs[0].loss
    assert_array_equal(weights_of(restored.model), weights_of(trainer.model))


@pytest.mark.parametrize("options", [{"device": "cuda:99"}, {"device": "auto", "executor": "fused"}])
def test_a_trainer_unpickles_on_the_cpu_where_its_gpu_is_absent(options, monkeypatch):
    monkeypatch.setattr(hl._core, "gpu_count", lambda: 0)
    trainer = classifier()
    trainer.fit(X, Y)
    trainer._options |= options
    with pytest.warns(UserWarning, match="runs on the CPU"):
        restored = pickle.loads(pickle.dumps(trainer))
    assert (restored.device, restored.fit(X, Y).epochs) == ("cpu", trainer.fit(X, Y).epochs)


def test_stop_and_a_failing_callback_end_training_cleanly(device):
    trainer, stop = classifier(device), threading.Event()
    result = trainer.fit(X, Y, epochs=9, stop=stop, on_epoch=lambda epoch: epoch.number == 2 and stop.set())
    assert (result.stopped, len(result.epochs)) == (True, 2)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(X, Y, epochs=7, on_epoch=lambda epoch: 1 / 0)
    trainer.fit(X, Y, epochs=6)
    unbroken = classifier(device)
    unbroken.fit(X, Y, epochs=9)
    assert_array_equal(weights_of(trainer.model), weights_of(unbroken.model))


def interrupt_once_training(model):
    """Sends Ctrl-C from a thread, which can only run if training has let go of the GIL."""
    bias = model.parameters()["2.bias"]
    first = bias.numpy().copy()

    def watch():
        while np.array_equal(bias.numpy(), first):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def test_training_releases_the_gil_and_answers_ctrl_c(device):
    trainer = classifier(device)
    interrupt_once_training(trainer.model)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(X, Y, epochs=10**12)
    assert trainer.steps() > 0
    assert math.isfinite(trainer.fit(X, Y).epochs[0].loss)


def test_threads_take_turns_on_one_trainer(device):
    shared, alone = classifier(device), classifier(device)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.fit(X, Y, epochs=5), range(4)))
    alone.fit(X, Y, epochs=20)
    assert_array_equal(weights_of(shared.model), weights_of(alone.model))


def test_divergence_names_the_step(device):
    trainer = hl.Trainer(network(1), hl.MSE(), hl.SGD(1e6), device=device)
    with pytest.raises(hl.NonFiniteLossError, match="not finite") as caught:
        trainer.fit(X, Y, epochs=100)
    assert pickle.loads(pickle.dumps(caught.value)).step == trainer.steps() + 1
    assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, ArithmeticError)


def test_a_callback_may_save_the_model_but_no_checkpoint(tmp_path):
    trainer = classifier()
    trainer.fit(X, Y, on_epoch=lambda _: trainer.model.save(tmp_path / "model"))
    with pytest.raises(ValueError, match="save_checkpoint: cannot be called from a callback"):
        trainer.fit(X, Y, on_epoch=lambda _: trainer.save_checkpoint(tmp_path / "state"))


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, r"needs \[rows, 8\]", lambda: classifier().fit(X[:, :5], Y)),
        (TypeError, "whole numbers as class labels, but got 0.5", lambda: classifier().fit(X, Y * 0.5)),
        (TypeError, "integer type, but got float32", lambda: classifier().fit(X, classifier().predict(X))),
        (hl.DataError, "row 2, .* targets is NaN", lambda: classifier().fit(X, np.where(Y == 2, np.nan, Y))),
        (hl.DataError, "row 0 has label", lambda: classifier().fit(X, Y + 2.0**32)),
        (TypeError, "validation must be", lambda: classifier().fit(X, Y, validation=X)),
        (TypeError, "stop must be a threading.Event", lambda: classifier().fit(X, Y, stop=True)),
        (hl.DataError, "row 2 has label 3", lambda: classifier().fit(X, Y + 1)),
        (TypeError, "both inputs and targets", lambda: classifier().fit(X)),
        (TypeError, "epochs cannot be 1.5", lambda: classifier().fit(X, Y, epochs=1.5)),
        (ValueError, "batch must be at least 1", lambda: classifier(batch=0)),
        (TypeError, "seed cannot be -1", lambda: classifier(seed=-1)),
        (TypeError, "frozen cannot be '0'", lambda: classifier(frozen="0")),
        (ValueError, "fp8", lambda: classifier(precision="fp8")),
        (hl.DeviceError, "cuda:99", lambda: classifier("cuda:99")),
        (TypeError, "expected a loss", lambda: hl.Trainer(network(), hl.MSE, hl.SGD())),
        (TypeError, "expected an optimizer", lambda: hl.Trainer(network(), hl.MSE(), None)),
        (TypeError, "expected a layer", lambda: hl.Sequential(hl.ReLU)),
        (ValueError, r"Linear\(5, 1\)", lambda: hl.Sequential(hl.Linear(2, 3), hl.Linear(5, 1))),
        (ValueError, "Dropout", lambda: hl.Dropout(2)),
        (
            MemoryError,
            "out of memory",
            lambda: hl.Sequential(hl.Linear(2**24, 2**24)).initialize(0, device="cpu"),
        ),
        (FileNotFoundError, "absent", lambda: hl.Sequential.load("absent")),
        (hl.DataError, "test_trainer.py", lambda: hl.Sequential.load(__file__)),
        (OSError, "cannot be written", lambda: network().save("absent/model")),
    ],
)
def test_errors_arrive_as_fitting_exceptions(error, words, call):
    with pytest.raises(error, match=words):
        call()

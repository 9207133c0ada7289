"""Trainers of a function of several models and inputs."""

import copy
import pickle

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import CLOSE, assert_gradients, dense, differences, exact, normal
from support import weights_of

X, Y, Z = normal(12, 2), normal(12, 2, seed=1), normal(12, seed=2)


def network():
    return hl.Sequential(hl.Linear(2, 4), hl.Tanh(), hl.Linear(4, 2))


def outputs(x, weights, model="0"):
    return dense(np.tanh(dense(x, weights, f"{model}.0")), weights, f"{model}.2")


def trainer_of(objective, device="cpu", **options):
    return hl.Trainer(objective, hl.Adam(1e-2), device=device, precision="fp32", **options)


def autoencoder(**options):
    encoder, decoder = network(), network()

    def loss(x):
        code = encoder(x)
        return (decoder(code + 0.1 * hl.is_training(x) * hl.normal_like(code)) - x) ** 2

    objective = hl.Objective([2], loss)
    return trainer_of(objective, batch=4, **options), objective, encoder


def test_models_share_weights_and_take_extras(device):
    first, second = network(), network()

    def loss(x, y, z):
        return hl.sum((first(x) - second(first(y))) ** 2, 1) * hl.exp(z[:, 0] * hl.Module.parameter("s", ()))

    def expected(w, x=X):
        return ((outputs(x, w) - outputs(outputs(Y, w), w, "1")) ** 2).sum(1) * np.exp(Z * w["s"])

    objective = hl.Objective([2, 2, 1], loss)
    trainer, weights = trainer_of(objective, device), exact(objective)
    by_inputs = trainer.backward(hl.Dataset(X, Y, extras=[Z]), input_gradient=True)
    assert list(trainer.gradients()) == list(weights)
    assert_gradients(trainer, weights, expected)
    assert_allclose(by_inputs, differences(lambda x: expected(weights, x).mean(), X), **CLOSE)
    trainer.apply()
    assert_array_equal(second.parameters()["0.bias"], objective.parameters()["1.0.bias"])
    assert not np.array_equal(second.parameters()["0.bias"], weights["1.0.bias"])


def test_frozen_and_stopped_values_are_constants(device):
    model, target = network(), network()
    objective = hl.Objective([2], lambda x: hl.frozen(target, model(x)) * hl.stop_gradient(model(x)))
    trainer, start = trainer_of(objective, device), exact(objective)
    trainer.backward(X)
    assert [name[0] for name in trainer.gradients()] == ["0"] * 4
    assert_gradients(trainer, start, lambda w: outputs(outputs(X, w), start, "1") * outputs(X, start))


def by_columns(x, w):
    """The first and second derivatives of `outputs`: [rows, 2, 2] and [rows, 2, 2, 2]."""
    hidden, inner, outer = np.tanh(dense(x, w, "0.0")), w["0.0.weight"], w["0.2.weight"]
    return (
        np.einsum("oh,rh,hi->roi", outer, 1 - hidden**2, inner),
        np.einsum("oh,rh,hi,hj->roij", outer, -2 * hidden * (1 - hidden**2), inner, inner),
    )


@pytest.mark.parametrize(
    ("derived", "expected"),
    [
        (hl.gradient, lambda first, second: first.sum(1)),
        (hl.jacobian, lambda first, second: first),
        (lambda y, x: hl.derivative(y, x, 1), lambda first, second: first[..., 1]),
        (lambda y, x: hl.derivative(y, x, (0, 1)), lambda first, second: second[..., 0, 1]),
        (hl.laplacian, lambda first, second: second[..., 0, 0] + second[..., 1, 1]),
        (lambda y, x: hl.laplacian(y, x, [1]), lambda first, second: second[..., 1, 1]),
    ],
)
def test_derivatives_can_be_trained_on(derived, expected, device):
    model = network()
    objective = hl.Objective([2], lambda x: (derived(model(x), x) - [1, 2]) ** 2)
    trainer = trainer_of(objective, device)
    trainer.backward(X)
    assert_gradients(trainer, exact(objective), lambda w: (expected(*by_columns(X, w)) - [1, 2]) ** 2)


def test_powers_have_derivatives_at_zero_and_below():
    x = np.array([[0.0], [-2.0]])
    objective = hl.Objective(1, lambda x: hl.laplacian(x**2 + x**3 + x**1, x) + hl.Module.parameter("s", ()))
    assert trainer_of(objective).evaluate(x).loss == np.mean(2 + 6 * x)


def test_random_numbers_follow_from_the_seed_and_the_step():
    def losses(seed):
        objective = hl.Objective([1], lambda x: hl.uniform_like(x) + 0 * hl.Module.parameter("s", ()))
        epochs = trainer_of(objective, seed=seed, batch=4096).fit(np.zeros(4096), epochs=2).epochs
        return [epoch.loss for epoch in epochs]

    assert losses(1) == losses(1)
    assert len({*losses(1), *losses(2)}) == 4
    assert_allclose(losses(1), 0.5, atol=4 / np.sqrt(12 * 4096))


def test_an_objective_trains_as_the_same_loss_does(device):
    plain, traced, labels = network(), network(), (Z > 0).astype(np.int64)
    objective = hl.Objective([2, 1], lambda x, y: hl.cross_entropy(traced(x), y))
    options = {"optimizer": hl.SGD(0.1), "batch": 5, "device": device, "precision": "fp32"}
    results = []
    for trainer in (
        hl.Trainer(model=plain, loss=hl.CrossEntropy(), **options),
        hl.Trainer(objective, **options),
    ):
        fit = trainer.fit(hl.Dataset(X, labels, weights=abs(Z)), epochs=3, validation=(Y, labels))
        trainer.step(X[:3], labels[:3].astype(np.uint8))
        losses = [[epoch.loss, epoch.validation.loss] for epoch in fit.epochs]
        results.append([*np.ravel(losses), trainer.last_loss(), trainer.evaluate(Y, labels).loss])
    assert_allclose(*results, **CLOSE)
    assert_allclose(weights_of(traced), weights_of(plain), **CLOSE)


def test_data_needs_no_targets():
    trainer, objective, _ = autoencoder()
    result = trainer.fit(X, epochs=20, validation=hl.Dataset(Y))
    weights = exact(objective)
    assert result.epochs[-1].loss < result.epochs[0].loss / 2
    expected = np.mean((outputs(outputs(Y, weights), weights, "1") - Y) ** 2)
    assert_allclose([result.epochs[-1].validation.loss, trainer.evaluate(Y).loss], expected, **CLOSE)


def test_integers_take_the_scale_of_training():
    trainer, pixels = autoencoder()[0], np.arange(24).reshape(12, 2)
    trainer.fit(hl.Dataset(pixels, input_scale=1 / 16))
    assert trainer.evaluate(pixels).loss == trainer.evaluate(pixels / 16).loss


def test_a_checkpoint_goes_on_to_the_bit(tmp_path):
    (trainer, objective, _), (resumed, twin, _) = autoencoder(), autoencoder()
    trainer.fit(X)
    trainer.save_checkpoint(tmp_path / "checkpoint")
    resumed.load_checkpoint(tmp_path / "checkpoint")
    trainer.fit(X)
    resumed.fit(X)
    assert_array_equal(weights_of(twin), weights_of(objective))


def test_the_average_is_of_one_of_the_models():
    plain, traced = network(), network()
    options = {"average_decay": 0.8, "batch": 4, "device": "cpu"}
    one = hl.Trainer(plain, hl.MSE(), hl.SGD(0.1), **options)
    other = hl.Trainer(hl.Objective([2, 2], lambda x, y: (traced(x) - y) ** 2), hl.SGD(0.1), **options)
    one.fit(X, Y, epochs=2)
    other.fit(X, Y, epochs=2)
    assert_allclose(weights_of(other.average(traced)), weights_of(one.average()), **CLOSE)
    with pytest.raises(ValueError, match="no part of what the trainer trains"):
        other.average(plain)


def test_an_optimizer_in_python_may_use_the_operators():
    class Descent(hl.TensorOptimizer):
        def update(self, parameter):
            weight = parameter.weight
            weight -= parameter.lr * parameter.gradient

    def trained(optimizer):
        model = network()
        hl.Trainer(hl.Objective([2], lambda x: model(x) ** 2), optimizer, device="cpu").fit(X, epochs=3)
        return weights_of(model)

    assert_allclose(trained(Descent(hl.SGD(0.1))), trained(hl.SGD(0.1)), **CLOSE)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy, copy.copy])
def test_a_pickle_is_refused_in_favour_of_a_checkpoint(duplicate):
    for own in autoencoder()[:2]:
        with pytest.raises(TypeError, match=r"cannot be pickled.*save_checkpoint"):
            duplicate(own)


def test_an_exception_in_the_function_comes_through():
    with pytest.raises(ZeroDivisionError):
        hl.Objective([2], lambda x: x * (1 / 0))


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda t, o: hl.Objective(abs, [2]), TypeError, "widths and then a function"),
        (lambda t, o: hl.Objective([2.5], abs), TypeError, r"widths cannot be \[2.5\]"),
        (lambda t, o: hl.Objective([], abs), ValueError, "at least one input"),
        (lambda t, o: hl.Objective([0], abs), ValueError, r"cannot take rows of \[0\]"),
        (lambda t, o: hl.Objective([2], lambda x, y: x), TypeError, "missing 1 required positional"),
        (lambda t, o: hl.Objective([2], lambda x: 1.0), TypeError, "result must be a hotloop.Var"),
        (lambda t, o: hl.Objective([2], lambda x: x.T), ValueError, "rows as its first axis"),
        (lambda t, o: hl.frozen(network(), X), TypeError, "frozen: x must be a hotloop.Var"),
        (lambda t, o: trainer_of(hl.Objective([2], abs)), ValueError, "no parameter a gradient"),
        (lambda t, o: hl.Trainer(o, hl.MSE(), hl.SGD()), TypeError, r"Trainer\(objective, optimizer\)"),
        (lambda t, o: hl.Trainer(o), TypeError, "expected an optimizer"),
        (lambda t, o: hl.Trainer(network(), hl.MSE()), TypeError, "expected an optimizer"),
        (lambda t, o: hl.Trainer(network(), hl.SGD()), TypeError, "expected a loss"),
        (lambda t, o: t.fit(X), ValueError, "takes 3 inputs, but the data set has 1"),
        (lambda t, o: t.fit(hl.Dataset(X, extras=[Z])), ValueError, "targets are undefined"),
        (lambda t, o: t.fit(hl.Dataset(X, Y, extras=[Y])), ValueError, r"extras\[0\] are \[12, 2\]"),
        (lambda t, o: t.fit(hl.Dataset(X, Y, extras=[Z[:5]])), ValueError, "differ in their rows"),
        (lambda t, o: t.fit(hl.Dataset(X, Y, extras=[Z * np.nan])), hl.DataError, r"extras\[0\] is NaN"),
        (lambda t, o: hl.Dataset(X, Y, extras=Z), TypeError, "extras must be a list"),
        (lambda t, o: t.predict(X), ValueError, "has an objective"),
        (lambda t, o: t.forward(X), ValueError, "has an objective"),
        (lambda t, o: t.average(), ValueError, "has an objective"),
        (lambda t, o: t.model, AttributeError, "has an Objective"),
    ],
)
def test_a_misuse_is_named(misuse, error, message):
    objective = hl.Objective([2, 2, 1], lambda x, y, z: network()(x) * y * z)
    with pytest.raises(error, match=message):
        misuse(trainer_of(objective), objective)


def test_only_an_objective_takes_extras():
    data = hl.Dataset(X, Y, extras=[Z])
    with pytest.raises(ValueError, match="only an Objective takes"):
        hl.Trainer(network(), hl.MSE(), hl.SGD()).fit(data)
    with pytest.raises(ValueError, match="only an Objective takes"):
        hl.Population(network(), hl.MSE(), hl.SGD(), [hl.Member()]).fit(data)

"""A step in two halves, rates that change, and groups of parameters."""

import copy
import gc
import pickle

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, classifier, network, weights_of

X, Y = blobs(64)
TARGETS = np.eye(3, dtype=np.float32)[Y]
# Sums of at most 64 products in float32, of numbers around 1.
CLOSE = {"rtol": 0, "atol": 64 * 2.0**-23}


def linear(device, optimizer=None, **options):
    model = hl.Sequential(hl.Linear(8, 3))
    return hl.Trainer(model, hl.MSE(), optimizer or hl.SGD(0.5), device=device, precision="fp32", **options)


def values_of(named):
    return {name: value.numpy().astype(np.float64) for name, value in named.items()}


def exact_gradients(model, inputs=X, targets=TARGETS):
    """Those of the parameters of `linear`, and that of its inputs."""
    weight, bias = values_of(model.parameters()).values()
    slopes = 2 * (inputs @ weight.T + bias - targets) / targets.size
    return {"0.weight": slopes.T @ inputs, "0.bias": slopes.sum(axis=0)}, slopes @ weight


def test_passes_add_up_in_the_views_and_change_no_weight(device):
    trainer = linear(device)
    views, start = trainer.gradients(), weights_of(trainer.model)
    expected, of_inputs = exact_gradients(trainer.model)
    assert trainer.backward(X, TARGETS) is None
    assert_allclose(trainer.backward(hl.Dataset(X, TARGETS), input_gradient=True), of_inputs, **CLOSE)
    assert list(views) == ["0.weight", "0.bias"]
    for name, view in views.items():
        assert view.device == trainer.device
        assert_allclose(view.numpy() / 2, expected[name], **CLOSE)
    assert_array_equal(weights_of(trainer.model), start)
    assert trainer.steps() == 0


def test_accumulated_halves_make_one_step(device):
    whole, halves = linear(device), linear(device)
    whole.step(X, TARGETS)
    halves.backward(X[:32], TARGETS[:32])
    halves.backward(X[32:], TARGETS[32:])
    halves.apply(0.5)
    assert_allclose(weights_of(halves.model), weights_of(whole.model), **CLOSE)
    assert (halves.steps(), np.count_nonzero(halves.gradients()["0.weight"])) == (1, 0)


def test_the_default_executor_trains_in_halves(device):
    trainer = classifier(device)
    for _ in range(30):
        trainer.backward(X, Y)
        trainer.apply()
    assert trainer.evaluate(X, Y).accuracy == 1


def test_numpy_shares_the_gradients_beyond_the_trainers_life():
    trainer = linear("cpu", frozen=["0.weight"])
    before = trainer.model.parameters()["0.bias"].numpy().copy()
    (shared,) = (np.from_dlpack(view) for view in trainer.gradients().values())
    trainer.backward(X, TARGETS)
    trainer.gradients()["0.bias"].numpy()[:] = 2
    assert_array_equal(shared, [2, 2, 2])
    trainer.apply()
    assert_array_equal(trainer.model.parameters()["0.bias"], before - 1)
    trainer.gradients()["0.bias"].copy_from(7)
    del trainer
    gc.collect()
    others = [linear("cpu").gradients() for _ in range(8)]  # They would take the memory if it were free.
    assert_array_equal([shared, others[0]["0.bias"]], [[7, 7, 7], [0, 0, 0]])


def test_gradients_pass_between_two_trainers(device):
    def parts():
        made = hl.Sequential(hl.Linear(8, 16), hl.Tanh()), hl.Sequential(hl.Linear(16, 3))
        for seed, part in enumerate(made):
            part.initialize(seed, device=device)
        return made

    options = {"device": device, "precision": "fp32"}
    encoder, decoder = parts()
    first = hl.Trainer(encoder, hl.GivenGradient(), hl.SGD(), **options)
    second = hl.Trainer(decoder, hl.MSE(), hl.SGD(), **options)
    first.backward(X, second.backward(first.forward(X), TARGETS, input_gradient=True))
    whole = hl.Trainer(hl.Sequential(*parts()), hl.MSE(), hl.SGD(), **options)
    whole.backward(X, TARGETS)
    assert_allclose(first.gradients()["0.weight"], whole.gradients()["0.0.weight"], **CLOSE)


@pytest.mark.parametrize("call", [pickle.dumps, copy.deepcopy, lambda trainer: trainer.fit(X, Y)])
def test_pending_gradients_are_not_lost_in_silence(call):
    trainer = classifier()
    trainer.backward(X, Y)
    with pytest.raises(ValueError, match="backward has left gradients; call apply or clear_gradients"):
        call(trainer)
    trainer.clear_gradients()
    call(trainer)
    assert not trainer.gradients()["2.bias"].numpy().any()


def test_a_gradient_that_is_not_finite_changes_nothing(device):
    trainer = linear(device)
    start = weights_of(trainer.model)
    trainer.gradients()["0.bias"].copy_from(np.inf)
    trainer.apply()
    with pytest.raises(hl.NonFiniteLossError, match="gradient"):
        trainer.last_loss()
    assert_array_equal(weights_of(trainer.model), start)


def test_each_group_has_its_rate_and_decay(device):
    groups = [hl.ParameterGroup(["*.bias"], lr=0.25, weight_decay=0.0), hl.ParameterGroup(["0"])]
    trainer = linear(device, hl.SGD(1.0, weight_decay=0.5), groups=groups)
    trainer.set_lr(0.125)
    trainer.set_lr(0.5, group=0)
    assert [trainer.lr(), trainer.lr(0), trainer.lr(1)] == [0.125, 0.5, 0.125]
    weight, bias = values_of(trainer.model.parameters()).values()
    gradients, _ = exact_gradients(trainer.model)
    trainer.step(X, TARGETS)
    after = trainer.model.parameters()
    assert_allclose(after["0.weight"], weight - 0.125 * (gradients["0.weight"] + 0.5 * weight), **CLOSE)
    assert_allclose(after["0.bias"], bias - 0.5 * gradients["0.bias"], **CLOSE)


def test_a_callback_may_set_the_rate():
    halved, scheduled = linear("cpu"), linear("cpu", schedule=hl.StepDecay(1, 0.5))
    halved.fit(X, TARGETS, epochs=3, on_epoch=lambda _: halved.set_lr(halved.lr() / 2))
    scheduled.fit(X, TARGETS, epochs=3)
    assert_allclose(weights_of(halved.model), weights_of(scheduled.model), **CLOSE)


def test_a_population_takes_groups(device):
    still = [hl.ParameterGroup(["0"], lr=0.0)]
    population = hl.Population(
        network(), hl.CrossEntropy(), hl.SGD(0.1), [hl.Member(seed=3)], groups=still, device=device
    )
    population.fit(X, Y)
    start = network()
    start.initialize(3, device="cpu")
    trained = population.model(0).parameters()
    moved = [name for name, value in start.parameters().items() if not np.array_equal(value, trained[name])]
    assert moved == ["2.weight", "2.bias"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: hl.ParameterGroup("0.bias"), TypeError, "parameters must be a list of strings"),
        (lambda: classifier(groups=[["0"]]), TypeError, "ParameterGroup"),
        (lambda: classifier(groups=hl.ParameterGroup(["0"])), TypeError, "groups cannot be"),
        (lambda: classifier(groups=[hl.ParameterGroup(["1"])]), ValueError, "group 0 names '1'"),
        (lambda: classifier(groups=[hl.ParameterGroup(["0"], lr="low")]), TypeError, "lr cannot be 'low'"),
        (lambda: classifier().set_lr(-1), ValueError, "set_lr: lr"),
        (lambda: classifier().set_lr(None), TypeError, "lr cannot be None"),
        (lambda: classifier().set_lr(1, group=0), ValueError, "no group 0"),
        (lambda: classifier().lr("0"), TypeError, "group cannot be '0'"),
        (lambda: classifier().apply(np.nan), ValueError, "scale"),
        (lambda: classifier().apply("half"), TypeError, "scale cannot be 'half'"),
        (lambda: classifier().apply(stream="side"), TypeError, "CUDA stream"),
        (lambda: classifier(batch=8).backward(X, Y), ValueError, "backward: takes 1 to 8 rows"),
        (lambda: classifier().backward(X * np.nan, Y), hl.DataError, "row 0, column 0 of the inputs is NaN"),
    ],
)
def test_what_makes_no_sense_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()

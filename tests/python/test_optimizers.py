"""Muon, and optimizers that are written in Python."""

import copy
import gc
import pickle
import weakref

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, network, run_python, weights_of

X, Y = blobs(64)
LIKE_MOMENTUM = hl.SGD(0.05, momentum=0.5, weight_decay=0.1)
EPSILON = 2.0**-23
# Twelve steps, each with a few roundings of weights below 1.
CLOSE = {"rtol": 0, "atol": 12 * 4 * EPSILON}


class Momentum(hl.TensorOptimizer):
    """LIKE_MOMENTUM again, for the matrices."""

    def __init__(self):
        super().__init__(LIKE_MOMENTUM)

    def takes(self, name, shape):
        return len(shape) == 2

    def state(self, shape):
        return [shape]

    def update(self, parameter):
        weight, (kept,) = parameter.weight.numpy(), parameter.state
        momentum = 0.5 * kept.numpy() + parameter.gradient.numpy() + parameter.weight_decay * weight
        kept.copy_from(momentum)
        parameter.weight.copy_from(weight - parameter.lr * momentum)


class Watched(Momentum):
    """Calls `watch` before each update."""

    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def update(self, parameter):
        self.watch(parameter)
        super().update(parameter)


def trainer_with(optimizer, device="cpu", **options):
    options = {"batch": 16, "precision": "fp32"} | options
    return hl.Trainer(network(), hl.CrossEntropy(), optimizer, device=device, **options)


def population_with(optimizer, device="cpu"):
    members = [hl.Member(lr=lr) for lr in (0.05, 0.02, 0.01, 0.005)]
    options = {"batch": 16, "precision": "fp32", "device": device}
    return hl.Population(network(), hl.CrossEntropy(), optimizer, members, **options)


def test_a_rule_in_python_matches_the_built_in_one(device):
    options = {"schedule": hl.Cosine(), "clip_norm": 0.5, "groups": [hl.ParameterGroup(["2"], lr=0.1)]}
    own, built_in = (trainer_with(rule, device, **options) for rule in (Momentum(), LIKE_MOMENTUM))
    for trainer in (own, built_in):
        trainer.fit(X, Y, epochs=3)
    assert own.executor == "eager"
    assert_allclose(weights_of(own.model), weights_of(built_in.model), **CLOSE)


def test_a_rule_is_told_each_parameters_name_rate_and_step():
    seen = []
    rule = Watched(lambda own: seen.append((own.name, own.number, own.lr, own.weight_decay)))
    groups = [hl.ParameterGroup(["2"], lr=0.5, weight_decay=0.25)]
    trainer_with(rule, batch=32, warmup=2, groups=groups, frozen=["0.weight"]).fit(X, Y)
    assert seen == [("2.weight", 1, 0.25, 0.25), ("2.weight", 2, 0.5, 0.25)]


def test_a_population_calls_a_rule_from_its_threads(device):
    own, built_in = (population_with(rule, device) for rule in (Momentum(), LIKE_MOMENTUM))
    gc.collect()  # The population alone keeps the rule alive.
    for population in (own, built_in):
        population.fit(X, Y, epochs=3)
    for i in range(len(own)):
        assert_allclose(weights_of(own.model(i)), weights_of(built_in.model(i)), **CLOSE)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_step_whose_rule_raises_is_not_applied(device, error):
    failures = [("2.weight", 3)]

    def fail_once(own):
        if (own.name, own.number) in failures:
            failures.clear()
            raise error("in the rule")

    upset, sound = trainer_with(Watched(fail_once), device), trainer_with(Momentum(), device)
    with pytest.raises(error, match="in the rule"):
        upset.fit(X, Y, epochs=2)
    assert upset.steps() == 2
    assert upset.fit(X, Y, epochs=2).epochs == sound.fit(X, Y, epochs=2).epochs
    assert_array_equal(weights_of(upset.model), weights_of(sound.model))


def test_an_exception_comes_out_of_a_populations_threads(device):
    with pytest.raises(ZeroDivisionError):
        population_with(Watched(lambda _: 1 / 0), device).fit(X, Y)


def test_a_rule_never_sees_a_gradient_that_is_not_finite(device):
    seen = []
    trainer = trainer_with(Watched(seen.append), device)
    trainer.model.parameters()["2.bias"].copy_from(np.nan)
    with pytest.raises(hl.NonFiniteLossError):
        trainer.fit(X, Y)
    assert seen == []


def test_a_rule_cannot_call_back_into_training():
    trainer = trainer_with(Watched(lambda _: trainer.apply()))
    with pytest.raises(ValueError, match="apply: cannot be called from an optimizer's update"):
        trainer.fit(X, Y)
    population = population_with(Watched(lambda _: population.result(0)))
    with pytest.raises(ValueError, match="result: cannot be called from an optimizer's update"):
        population.fit(X, Y)


@pytest.mark.parametrize("make", [trainer_with, population_with])
def test_a_rule_that_refers_to_its_owner_is_collected(make):
    rule = Momentum()
    rule.owner = make(rule)
    rule.owner.fit(X, Y)
    alive = weakref.ref(rule)
    del rule
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("make", ["trainer_with", "population_with"])
def test_the_process_exits_cleanly_while_a_daemon_thread_runs_a_rule(make, request):
    source = """
        import sys, threading, time
        sys.path.insert(0, sys.argv[1])
        import test_optimizers as own

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        sys.modules["slow_exit"] = SlowExit()
        began = threading.Event()
        owner = getattr(own, sys.argv[2])(own.Watched(lambda _: began.set()))
        threading.Thread(target=lambda: owner.fit(own.X, own.Y, epochs=10**9), daemon=True).start()
        print(began.wait(60))
    """
    assert run_python(source, request.path.parent, make) == "True\n"


@pytest.mark.parametrize("optimizer", [Momentum(), hl.Muon(0.02, except_=["2"])], ids=["own", "Muon"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_keeps_the_state_the_groups_and_the_set_rates(device, optimizer, duplicate):
    trainer = trainer_with(optimizer, device, groups=[hl.ParameterGroup(["*.bias"], lr=0.1)])
    trainer.fit(X, Y)
    trainer.set_lr(0.01)
    trainer.set_lr(0.03, group=0)
    twin = duplicate(trainer)
    for own in (trainer, twin):
        own.fit(X, Y)
    assert (twin.lr(), twin.lr(0)) == (0.01, 0.03)
    assert_array_equal(weights_of(twin.model), weights_of(trainer.model))


def test_a_checkpoint_fits_only_a_rule_of_its_name(tmp_path):
    trainer_with(Momentum()).save_checkpoint(tmp_path / "saved")
    with pytest.raises(hl.DataError, match=r"Momentum.*Watched"):
        trainer_with(Watched(print)).load_checkpoint(tmp_path / "saved")


def muon_change(shape, optimizer, gradients, device):
    """How far the gradients move a matrix of zeros."""
    model = hl.Sequential(hl.Linear(shape[1], shape[0], bias=False, weight_init=hl.init.constant(0)))
    trainer = hl.Trainer(model, hl.MSE(), optimizer, device=device)
    for gradient in gradients:
        trainer.gradients()["0.weight"].copy_from(gradient)
        trainer.apply()
    return model.parameters()["0.weight"].numpy()


def relative_distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


MUON_CASES = pytest.mark.parametrize(
    ("shape", "usual"), [((48, 16), True), ((16, 48), True), ((48, 16), False)]
)


@MUON_CASES
def test_muon_matches_its_definition_on_singular_values(device, shape, usual):
    gradients = np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)
    iterations = 5 if usual else 3
    factor = 0.2 * np.sqrt(max(shape)) if usual else np.sqrt(shape[0] / shape[1])
    weight, momentum = np.zeros(shape), np.zeros(shape)
    for gradient in gradients:
        momentum = 0.8 * momentum + 0.2 * gradient
        left, values, right = np.linalg.svd(0.8 * momentum + 0.2 * gradient if usual else momentum, False)
        values /= np.linalg.norm(values)
        for _ in range(iterations):
            values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
        weight = weight * (1 - 0.05 * 0.5) - 0.05 * factor * (left * values) @ right
    muon = hl.Muon(
        0.05, weight_decay=0.5, momentum=0.8, nesterov=usual, iterations=iterations, match_adamw=usual
    )
    # Each update takes up to 15 products, of up to 48 terms.
    assert relative_distance(muon_change(shape, muon, gradients, device), weight) < 15 * 48 * EPSILON


@MUON_CASES
def test_muon_matches_pytorchs(device, shape, usual):
    torch = pytest.importorskip("torch")
    if not hasattr(torch.optim, "Muon"):
        pytest.skip("this PyTorch has no Muon")
    gradients = np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)
    settings = {"lr": 0.05, "weight_decay": 0.5, "momentum": 0.8, "nesterov": usual}
    weight = torch.nn.Parameter(torch.zeros(shape, device=device))
    theirs = torch.optim.Muon([weight], adjust_lr_fn="match_rms_adamw" if usual else "original", **settings)
    for gradient in gradients:
        weight.grad = torch.tensor(gradient, device=device)
        theirs.step()
    ours = muon_change(shape, hl.Muon(match_adamw=usual, **settings), gradients, device)
    # PyTorch rounds each of an update's 15 products to bf16, which errs by up to 2^-8.
    assert relative_distance(ours, weight.detach().cpu().numpy()) < 15 * 2.0**-8


def test_muon_leaves_biases_and_exceptions_to_adamw():
    muon, adamw = (
        trainer_with(own) for own in (hl.Muon(0.01, except_=["2"]), hl.AdamW(0.01, weight_decay=0.1))
    )
    for trainer in (muon, adamw):
        trainer.step(X[:16], Y[:16])
    theirs = adamw.model.parameters()
    differ = [
        name for name, own in muon.model.parameters().items() if not np.allclose(own, theirs[name], **CLOSE)
    ]
    assert differ == ["0.weight"]


def rule(rest=LIKE_MOMENTUM, **methods):
    return type("Rule", (hl.TensorOptimizer,), {"update": lambda *_: None} | methods)(rest)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (hl.TensorOptimizer, TypeError, "abstract.*update"),
        (lambda: Momentum, TypeError, "expected an optimizer"),
        (lambda: rule(rest=hl.Muon()), TypeError, "elementwise optimizer.* as rest"),
        (lambda: rule(name=lambda _: 3), TypeError, r"name\(\) cannot be 3"),
        (lambda: rule(takes=lambda *_: None), TypeError, "Rule.takes gives True or False"),
        (lambda: rule(state=lambda _, shape: shape), TypeError, "Rule.state gives a list of shapes"),
        (lambda: rule(state=lambda *_: [(-1,)]), ValueError, r"\[-1\]"),
        (lambda: rule(update=lambda _, own: own.weight), TypeError, "Rule.update must overwrite"),
        (lambda: hl.Muon(momentum=1.0), ValueError, "Muon: momentum"),
        (lambda: hl.Muon(iterations=2.5), TypeError, "iterations cannot be 2.5"),
        (lambda: hl.Muon(except_="0"), TypeError, "except_ must be a list of strings"),
    ],
)
def test_what_makes_no_sense_is_named(make, error, message):
    with pytest.raises(error, match=message):
        trainer_with(make()).fit(X, Y)

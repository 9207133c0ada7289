"""Layers that are written in Python, and those for images."""

import copy
import gc
import pickle
import threading
import weakref

import hotloop as hl
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import CLOSE, assert_gradients, dense, exact, normal
from support import run_python, weights_of

X, Y = normal(7, 4), normal(7, 3, seed=1)


class LowRank(hl.Module):
    def __init__(self, rank, outputs, input_width=None):
        self.rank, self.outputs, self.input_width = rank, outputs, input_width

    def forward(self, x):
        a = self.parameter("a", (x.width, self.rank))
        b = self.parameter("b", (self.rank, self.outputs), init=hl.init.normal(0.5))
        return x @ a @ b + self.parameter("shift", self.outputs, hl.init.constant(2), fixed=True)


class Lambda(hl.Module):
    def __init__(self, forward, input_width=None):
        self.function, self.input_width = forward, input_width

    def forward(self, x):
        return self.function(x)


def mixed():
    """With a constant, an infinity and a Residual, and functions that no pickle could hold."""
    encoder = hl.Sequential(hl.Linear(4, 4))
    scaled = Lambda(lambda x: hl.clamp(hl.Tanh()(x) * np.arange(4), min=-0.5))
    return hl.Sequential(encoder, hl.Residual(scaled), LowRank(2, 3)), encoder


def fitted(model, seed=0):
    hl.Trainer(model, hl.MSE(), hl.Adam(1e-2), device="cpu", seed=seed).fit(X, Y, epochs=2)
    return model


def repickled(value):
    return pickle.loads(pickle.dumps(value))


def assert_trains_as(model, function, x, device):
    trainer = hl.Trainer(model, hl.MSE(), hl.SGD(), device=device, precision="fp32")
    weights = exact(model)
    y = normal(len(x), model.output_width, seed=2)
    assert_allclose(model(x), function(weights), **CLOSE)
    trainer.backward(x, y)
    assert_gradients(trainer, weights, lambda own: (function(own) - y) ** 2)
    return trainer


def test_a_module_has_parameters_and_gradients(device):
    model = hl.Sequential(hl.Linear(4, 5), LowRank(2, 3))
    trainer = assert_trains_as(model, lambda w: dense(X, w, 0) @ w["1.a"] @ w["1.b"] + 2, X, device)
    assert list(trainer.gradients()) == ["0.weight", "0.bias", "1.a", "1.b"]
    trainer.apply()
    assert_array_equal(model.parameters()["1.shift"], [2, 2, 2])
    assert "LowRank" in repr(model)


def test_a_module_holds_layers_modules_and_models(device):
    inner = hl.Sequential(hl.Linear(4, 4), hl.Tanh())

    class Block(hl.Module):
        input_width = 4

        def forward(self, x):
            for _ in range(2):
                x = hl.Sine(2)(self.layer("twice", hl.Linear(4, 4), x))
            return self.layer("head", LowRank(2, 3), x + inner(x))

    def expected(w):
        x = np.sin(2 * dense(np.sin(2 * dense(X, w, "0.twice")), w, "0.twice"))
        return (x + np.tanh(dense(x, w, "0.0.0"))) @ w["0.head.a"] @ w["0.head.b"] + 2

    model = hl.Sequential(Block())
    assert_trains_as(model, expected, X, device).apply()
    assert_array_equal(inner.parameters()["0.weight"], model.parameters()["0.0.0.weight"])


def test_image_layers_have_pytorchs_definitions(device):
    model = hl.Sequential(
        hl.Unflatten((2, 7, 6)),
        hl.Conv2d(2, 3, 3, padding=1),
        hl.Tanh(),
        hl.MaxPool2d(3, stride=1, padding=1),
        hl.Conv2d(3, 2, 2, stride=2, bias=False),
        hl.AvgPool2d(2, padding=1),
        hl.Flatten(),
        hl.Linear(8, 2),
    )
    x = normal(3, 2, 7, 6)

    def expected(w):
        hidden = oracle.max_pool2d(np.tanh(oracle.conv2d(x, w["1.weight"], w["1.bias"], padding=1)), 3, 1, 1)
        hidden = oracle.avg_pool2d(oracle.conv2d(hidden, w["4.weight"], stride=2), 2, padding=1)
        return dense(hidden.reshape(3, -1), w, 7)

    assert_trains_as(model, expected, x, device)
    assert_allclose(repickled(model)(x), model(x), **CLOSE)


def test_a_model_needs_no_parameter():
    model, x = hl.Sequential(hl.Unflatten((1, 2, 2)), hl.MaxPool2d(2), Lambda(lambda x: 2 * x)), normal(3, 4)
    assert_array_equal(model(x), 2 * x.max(axis=1, keepdims=True))
    assert model.parameters() == {}
    assert_array_equal([repickled(model)(x), model.clone()(x)], [model(x), model(x)])


@pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy, copy.copy, hl.Sequential.clone])
def test_a_copy_is_whole_and_shares_nothing(duplicate):
    called = hl.Sequential(hl.Linear(3, 3))
    model = fitted(hl.Sequential(mixed()[0], Lambda(called), hl.Linear(3, 3)))
    start, twin = weights_of(model), duplicate(model)
    assert (list(twin.parameters()), repr(twin)) == (list(model.parameters()), repr(model))
    assert_array_equal([twin(X), repickled(twin)(X), repickled(twin.clone())(X)], [model(X)] * 3)
    fitted(twin)
    assert_array_equal(weights_of(model), start)
    assert_array_equal(weights_of(twin), weights_of(fitted(model)))


def test_files_and_pickles_open_without_the_class(tmp_path):
    model = mixed()[0]
    trainer = hl.Trainer(model, hl.MSE(), hl.Adam(), device="cpu")
    trainer.fit(X, Y)
    model.save(tmp_path / "file")
    (tmp_path / "pickle").write_bytes(pickle.dumps((trainer, X, Y)))
    source = """
        import pickle, sys
        import hotloop as hl
        trainer, x, y = pickle.load(open(sys.argv[1] + "/pickle", "rb"))
        print(hl.Sequential.load(sys.argv[1] + "/file", device="cpu")(x).numpy().tolist())
        trainer.fit(x, y)
        print(trainer.model(x).numpy().tolist())
    """
    before = model(X).numpy().tolist()
    trainer.fit(X, Y)
    assert run_python(source, tmp_path) == f"{before}\n{model(X).numpy().tolist()}\n"


def test_a_part_beside_a_module_is_still_shared_after_a_pickle():
    whole, encoder = mixed()
    new_whole, new_encoder = repickled((fitted(whole), encoder))
    new_encoder.parameters()["0.bias"].copy_from(7)
    assert_array_equal(new_whole.parameters()["0.0.bias"], np.full(4, 7))


def test_a_pickle_before_first_use_leaves_the_parameters_to_a_seed():
    model = hl.Sequential(LowRank(2, 3, input_width=4))
    twin = repickled(model)
    assert_array_equal(weights_of(fitted(twin, seed=5)), weights_of(fitted(model, seed=5)))


def test_a_population_takes_modules():
    def model():
        return hl.Sequential(hl.Linear(4, 4), LowRank(2, 3))

    population = hl.Population(model(), hl.MSE(), hl.Adam(1e-2), [hl.Member(seed=3)], device="cpu")
    population.fit(X, Y, epochs=2)
    assert_allclose(population.model(0)(X), fitted(model(), seed=3)(X), **CLOSE)


@pytest.mark.parametrize("error", [KeyError("mine"), ValueError("mine"), KeyboardInterrupt()], ids=repr)
def test_an_exception_in_forward_comes_through_unchanged(error):
    def fail(_):
        raise error

    outer = Lambda(lambda x: hl.Module.layer("inner", Lambda(fail), x))
    with pytest.raises(type(error)) as caught:
        hl.Sequential(hl.Linear(4, 4), hl.Residual(outer))
    assert (caught.value is error, caught.traceback[-1].name) == (True, "fail")
    with pytest.raises(ValueError, match="only while"):
        hl.Module.parameter("late", 3)


def test_a_module_is_let_go_with_its_model():
    module = LowRank(2, 3)
    module.model = hl.Sequential(hl.Linear(4, 4), module)
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None


def test_threads_trace_apart():
    barrier, models = threading.Barrier(2, timeout=10), {}

    def build(factor):
        def forward(x):
            barrier.wait()
            y = factor * x
            barrier.wait()
            return y

        models[factor] = hl.Sequential(Lambda(forward, 4))

    other = threading.Thread(target=build, args=[4])
    other.start()
    build(2)
    other.join()
    assert_array_equal([models[2](X), models[4](X)], [2 * X, 4 * X])


@pytest.mark.parametrize(
    "build",
    [
        lambda part: hl.Sequential(hl.Linear(4, 4), Lambda(part)),
        lambda part: hl.Sequential(Lambda(lambda x: hl.Module.layer("inner", Lambda(part), x), 4)),
        lambda part: hl.Objective([4], part),
        lambda part: hl.Objective([4], lambda x: hl.frozen(part, x)),
    ],
)
def test_what_calls_a_model_waits_for_a_thread_that_trains_it(build):
    part, events = hl.Sequential(hl.Linear(4, 3)), []
    whole = build(part)
    other = threading.Thread(target=lambda: whole.parameters() and events.append("whole"))

    def on_epoch(_):
        other.start()
        other.join(0.1)
        events.append("part")

    hl.Trainer(part, hl.MSE(), hl.SGD(), device="cpu").fit(X, Y, on_epoch=on_epoch)
    other.join()
    assert events == ["part", "whole"]


@pytest.mark.parametrize(
    ("forward", "error", "message"),
    [
        (lambda x: None, TypeError, "the result of Lambda.forward must be a hotloop.Var, but got NoneType"),
        (lambda x: x.sum(0), ValueError, r"Lambda: the result is \[4\]"),
        (lambda x: hl.Linear(4, 4)(x), TypeError, r"Linear describes a layer.*self.layer\(name, layer, x\)"),
        (lambda x: LowRank(2, 3)(x), TypeError, "LowRank describes a layer"),
        (lambda x: hl.ReLU()(X), TypeError, "the input of ReLU must be a hotloop.Var"),
        (lambda x: hl.Sequential(hl.Linear(5, 1))(x), ValueError, r"of \[rows, 4\]: needs width 5"),
        (lambda x: hl.Module.layer("a", hl.ReLU, x), TypeError, "expected a layer"),
        (lambda x: hl.Module.layer(1, hl.ReLU(), x), TypeError, "name must be a string"),
        (lambda x: hl.Module.parameter("a", x.shape), TypeError, r"shape cannot be \(None, 4\)"),
        (lambda x: hl.Module.parameter("a", 0), ValueError, "at least 1"),
        (lambda x: hl.Module.parameter("a", 4, init=1.0), TypeError, "comes from hotloop.init"),
        (lambda x: hl.Module.parameter("a", 4) + hl.Module.parameter("a", 1), ValueError, "name was used"),
    ],
)
def test_a_mistake_in_forward_is_named(forward, error, message):
    with pytest.raises(error, match=message):
        hl.Sequential(hl.Linear(4, 4), Lambda(forward))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (hl.Module, TypeError, "abstract.*forward"),
        (lambda: hl.Sequential(LowRank(2, 3)), ValueError, "LowRank: .* input_width"),
        (lambda: hl.Sequential(LowRank(2, 3, "4")), TypeError, "LowRank: input_width cannot be '4'"),
        (lambda: hl.Sequential(hl.Linear(4, 5), LowRank(2, 3, 4)), ValueError, "LowRank"),
        (lambda: hl.Sequential(hl.Linear(4, 4), hl.Conv2d(1, 1, 1)), ValueError, "Unflatten"),
        (lambda: hl.Sequential(hl.Unflatten((1, 2, 2)), hl.MaxPool2d(3)), ValueError, "does not fit"),
        (lambda: hl.Conv2d(1, 0, 3), ValueError, "at least 1"),
        (lambda: hl.Conv2d(1, 2, (3, 3)), TypeError, r"Conv2d: size cannot be \(3, 3\)"),
        (lambda: hl.Unflatten(4), TypeError, "Unflatten: shape cannot be 4"),
    ],
)
def test_a_senseless_layer_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()

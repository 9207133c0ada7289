"""Models as functions, and models within models."""

import copy
import pickle
import threading

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, classifier, network, weights_of

X, Y = blobs(64)
# Sums of at most 32 products in float32, in three layers.
CLOSE = {"rtol": 0, "atol": 3 * 32 * 2.0**-23}


def nest():
    encoder, inner = hl.Sequential(hl.Linear(8, 16), hl.Tanh()), hl.Sequential(hl.Linear(16, 16))
    return hl.Sequential(encoder, hl.Residual(inner, hl.Tanh()), hl.Linear(16, 3)), encoder, inner


def trained(model, device="cpu", seed=0):
    hl.Trainer(model, hl.CrossEntropy(), hl.Adam(1e-2), batch=16, device=device, seed=seed).fit(X, Y)
    return model


def repickled(value):
    return pickle.loads(pickle.dumps(value))


def test_a_model_is_a_function_in_evaluation_mode(device):
    model = hl.Sequential(hl.Linear(8, 4), hl.Dropout(0.5), hl.ReLU())
    model.initialize(1, device=device)
    weight, bias = (value.numpy() for value in model.parameters().values())
    assert model(X).device.startswith(device)
    assert_allclose(model(X.tolist()), np.maximum(X @ weight.T + bias, 0), **CLOSE)
    assert model(X[:0]).shape == (0, 4)
    with pytest.raises(ValueError, match=r"\[64, 5\]"):
        model(X[:, :5])
    with pytest.raises(hl.DataError, match="row 0, column 0 of the inputs is NaN"):
        model(X * np.nan)


def test_a_model_scales_its_inputs_as_a_trainer_does():
    pixels, trainer = (np.abs(X) * 16).astype(np.int64), classifier()
    trainer.fit(hl.Dataset(pixels, Y, input_scale=1 / 16))
    for inputs in (pixels, pixels.astype(np.uint8), hl.Dataset(pixels, input_scale=1 / 16), np.abs(X)):
        assert_allclose(trainer.model(inputs), trainer.predict(np.abs(X)), **CLOSE)


def test_the_whole_trains_its_parts_as_a_flat_model_would(device):
    whole, encoder, inner = nest()
    flat = hl.Sequential(
        hl.Linear(8, 16), hl.Tanh(), hl.Residual(hl.Linear(16, 16), hl.Tanh()), hl.Linear(16, 3)
    )
    assert_array_equal(weights_of(trained(whole, device)), weights_of(trained(flat, device)))
    assert_array_equal(encoder.parameters()["0.weight"], whole.parameters()["0.0.weight"])
    assert_array_equal(inner.parameters()["0.bias"], whole.parameters()["1.0.0.bias"])
    with pytest.raises(ValueError, match="same model twice"):
        hl.Sequential(inner, inner)


@pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy])
def test_models_that_are_copied_together_still_share(duplicate):
    whole, encoder, _ = nest()
    start = weights_of(trained(whole))
    new_whole, new_encoder = duplicate((whole, encoder))
    assert_array_equal(weights_of(new_whole), start)
    new_encoder.parameters()["0.bias"].copy_from(7)
    assert_array_equal(new_whole.parameters()["0.0.bias"], np.full(16, 7))
    assert_array_equal(weights_of(whole), start)


@pytest.mark.parametrize("duplicate", [copy.copy, hl.Sequential.clone])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_clone_shares_nothing_even_after_a_pickle(duplicate, from_file, tmp_path):
    part = trained(network())
    if from_file:
        part.save(tmp_path / "part")
        part = hl.Sequential.load(tmp_path / "part", device="cpu")
    whole = hl.Sequential(part, hl.Linear(3, 3))
    start = weights_of(whole)
    clone = trained(duplicate(whole))
    new_clone, new_whole = repickled((clone, whole))
    assert_array_equal(weights_of(new_clone), weights_of(clone))
    assert_array_equal([weights_of(whole), weights_of(new_whole)], [start, start])


def test_a_pickle_draws_no_parameters_that_a_seed_has_yet_to():
    def grown():
        return hl.Sequential(trained(network()), hl.Linear(3, 3))

    whole = grown()
    twin, expected = repickled(whole), weights_of(trained(grown(), seed=5))
    assert_array_equal([weights_of(trained(own, seed=5)) for own in (whole, twin)], [expected, expected])


def test_a_file_holds_the_whole(tmp_path):
    whole = trained(nest()[0])
    whole.save(tmp_path / "whole")
    loaded = hl.Sequential.load(tmp_path / "whole", device="cpu")
    assert list(loaded.parameters()) == list(whole.parameters())
    assert_array_equal(repickled(loaded)(X), whole(X))


def test_the_whole_waits_for_a_thread_that_trains_a_part():
    part, events = network(), []
    whole = hl.Sequential(hl.Sequential(hl.Linear(8, 8)), part)
    other = threading.Thread(target=lambda: events.append(whole(X).shape))

    def on_epoch(_):
        other.start()
        other.join(0.2)
        events.append(len(whole(X)))  # The waiting thread must hold none of the locks.

    hl.Trainer(part, hl.CrossEntropy(), hl.SGD(), device="cpu").fit(X, Y, on_epoch=on_epoch)
    other.join()
    assert events == [64, (64, 3)]

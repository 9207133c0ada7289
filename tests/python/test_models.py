import pickle

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, classifier, network, weights_of

X, Y = blobs()


def outputs_of(model, inputs=X):
    return hl.Trainer(model, hl.MSE(), hl.SGD(), device="cpu").predict(inputs).numpy()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


LAYERS = {
    hl.ReLU(): lambda x: np.maximum(x, 0),
    hl.LeakyReLU(0.3): lambda x: np.where(x > 0, x, 0.3 * x),
    hl.ELU(2): lambda x: np.where(x > 0, x, 2 * np.expm1(x)),
    hl.GELUTanh(): lambda x: x * sigmoid(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)),
    hl.SiLU(): lambda x: x * sigmoid(x),
    hl.Softplus(2): lambda x: np.logaddexp(0, 2 * x) / 2,
    hl.Mish(): lambda x: x * np.tanh(np.logaddexp(0, x)),
    hl.Sigmoid(): sigmoid,
    hl.Tanh(): np.tanh,
    hl.Sine(3): lambda x: np.sin(3 * x),
    hl.Softmax(): lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    hl.LogSoftmax(): lambda x: x - np.log(np.exp(x).sum(1, keepdims=True)),
    hl.LayerNorm(8, 0.5): lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5),
    hl.RMSNorm(8, 0.5): lambda x: x / np.sqrt((x**2).mean(1, keepdims=True) + 0.5),
    hl.BatchNorm(8, eps=3): lambda x: x / 2,
    hl.Dropout(0.5): lambda x: x,
    hl.Residual(hl.Tanh(), hl.ReLU()): lambda x: x + np.maximum(np.tanh(x), 0),
}


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_layers_get_their_settings(layer):
    model = hl.Sequential(hl.Linear(8, 8, bias=False), layer)
    model.parameters()["0.weight"].copy_from(np.eye(8))
    assert_allclose(outputs_of(model), LAYERS[layer](X.astype(float)), atol=1e-5)


def test_layers_for_raw_columns():
    embedding = hl.Sequential(hl.Embedding(2, [(1, 3, 4)]))
    table = embedding.parameters()["0.0.weight"].numpy()
    assert_array_equal(outputs_of(embedding, [[0.5, 2]]), [[0.5, *table[2]]])
    fourier = hl.Sequential(hl.FourierFeatures(8, 5, scale=0.1), hl.GELU())
    assert (fourier.input_width, fourier.output_width) == (8, 10)


@pytest.mark.parametrize(("interpolation", "upper"), [("Linear", 0.25), ("smoothstep", 5 / 32)])
def test_hash_grid(interpolation, upper):
    layer = hl.HashGrid(1, n_levels=1, n_features_per_level=4, base_resolution=8, interpolation=interpolation)
    model = hl.Sequential(layer)
    table = model.parameters()["0.weight"].numpy()
    expected = [(1 - upper) * table[2] + upper * table[3]]  # 0.25 stands at 0.25 * 7 + 0.5.
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(outputs_of(own, [[0.25]]), expected, atol=1e-10)
    assert pickle.loads(pickle.dumps(layer)) == layer


def test_hash_grid_refuses_senseless_settings():
    with pytest.raises(ValueError, match=r"interpolation.*'Nearest'"):
        hl.HashGrid(2, interpolation="Nearest")
    with pytest.raises(ValueError, match="n_features_per_level"):
        hl.HashGrid(2, n_features_per_level=3)


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [
        (hl.init.uniform(3), 3**0.5),
        (hl.init.normal(2), 2),
        (hl.init.kaiming_uniform(), 0.1),
        (hl.init.kaiming_normal(), 0.1),
        (hl.init.xavier_uniform(3), 3 * (2 / 300) ** 0.5),
        (hl.init.xavier_normal(), (2 / 300) ** 0.5),
        (hl.init.orthogonal(), 200**-0.5),
        (hl.init.siren_first(), 1 / 200 / 3**0.5),
        (hl.init.siren(10), 0.01),
    ],
    ids=repr,
)
def test_initializers(initializer, deviation):
    model = hl.Sequential(hl.Linear(200, 100, bias=False, weight_init=initializer))
    assert weights_of(model).std() == pytest.approx(deviation, rel=0.03)


def test_files_and_pickles_hold_the_model(device, tmp_path):
    trainer = classifier(device)
    trainer.fit(X, Y)
    model, path = trainer.model, tmp_path / "model.safetensors"
    model.save(path)
    loaded, filled = hl.Sequential.load(str(path), device=device), network()
    filled.load_parameters(path)
    for other in (loaded, filled, model.clone(), *pickle.loads(pickle.dumps([model, loaded]))):
        assert repr(other) == repr(model)
        assert_array_equal(weights_of(other), weights_of(model))


def test_pickling_does_not_draw_the_parameters():
    models = [network(), network()]
    models.append(pickle.loads(pickle.dumps(models[0])))
    for model in models:
        hl.Trainer(model, hl.MSE(), hl.SGD(), seed=5, device="cpu")
    assert_array_equal([weights_of(model) for model in models], [weights_of(models[1])] * 3)


def test_exports(tmp_path):
    network().export_onnx(tmp_path / "model.onnx")
    network().export_c_header(tmp_path / "model.h", prefix="blobs")
    assert b"Gemm" in (tmp_path / "model.onnx").read_bytes()
    assert "blobs_" in (tmp_path / "model.h").read_text()


def test_arguments_of_another_type_are_named(tmp_path):
    trainer = classifier()
    model = trainer.model
    writers = (model.save, model.export_onnx, model.export_c_header, trainer.save_checkpoint)
    for method in (*writers, model.load, model.load_parameters, trainer.load_checkpoint):
        with pytest.raises(TypeError, match="path must be a string or a Path, but got NoneType"):
            method(None)
    for call, message in [
        (lambda: hl.Tensor(X), r"Trainer\.predict"),
        (lambda: classifier(frozen="0"), "frozen cannot be '0': it takes a list"),
        (lambda: model.initialize(1.5), "seed must be an integer"),
        (lambda: model.initialize(0, device=0), "device must be a string"),
        (lambda: model.load(tmp_path, device=0), "device must be a string"),
        (lambda: model.export_c_header(tmp_path / "header", prefix=None), "prefix must be a string"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
    with pytest.raises(ValueError, match="seed must be from 0"):
        model.initialize(-1)

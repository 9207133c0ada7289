"""Arrays on the host."""

import contextlib
import copy
import gc
import pickle
import sys
from types import SimpleNamespace

import hotloop as hl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import blobs, classifier, need, network, weights_of

X, Y = blobs()


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def in_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


FORMS = {
    "wide": lambda a: a.astype(np.float64 if a.dtype.kind == "f" else np.int64),
    "narrow": lambda a: a.astype(np.float16 if a.dtype.kind == "f" else np.uint16),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "read-only": read_only,
    "misaligned": misaligned,
    "records": in_records,
    "list": lambda a: a.tolist(),
    "pandas": lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    "nullable": lambda a: pd.DataFrame(a).astype("Float64") if a.ndim == 2 else pd.Series(a, dtype="Int64"),
}


def trained_on(inputs, targets, device):
    trainer = classifier(device, batch=300)
    trainer.fit(inputs, targets, epochs=2)
    trainer.step(inputs, targets)
    return np.concatenate([weights_of(trainer.model), trainer.predict(inputs).numpy().ravel()])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_array_trains_alike(form, device):
    assert_array_equal(trained_on(FORMS[form](X), FORMS[form](Y), device), trained_on(X, Y, device))


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e300, "too large")])
def test_a_bad_cell_is_named(value, word, device):
    bad = X.astype(np.float64)
    bad[41, 5] = value
    trainer = classifier(device, batch=300)
    for call in (trainer.fit, trainer.step, trainer.evaluate, lambda inputs, _: trainer.predict(inputs)):
        with pytest.raises(hl.DataError, match=f"row 41, column 5 of the inputs is .*{word}"):
            call(bad, Y)
    with pytest.raises(hl.DataError, match="row 41, column 5 of the validation inputs"):
        trainer.fit(X, Y, validation=(bad, Y))
    with pytest.raises(hl.DataError, match="row 41, column 2 of the targets"):
        hl.Trainer(network(), hl.MSE(), hl.SGD(), device=device).fit(X, bad[:, 3:6])
    assert trainer.steps() == 0


def test_a_missing_cell_of_a_frame_is_named():
    frame = pd.DataFrame(X).astype("Float64")
    frame.iloc[7, 1] = pd.NA
    with pytest.raises(hl.DataError, match="row 7, column 1"):
        classifier().fit(frame, Y)


def test_a_huge_label_does_not_wrap_around():
    with pytest.raises(hl.DataError, match="row 0 has label"):
        classifier().fit(X, Y.astype(np.int64) + 2**32)


@pytest.mark.parametrize("inputs", [X.astype(complex), X.astype(str)])
def test_other_types_are_refused(inputs):
    with pytest.raises(TypeError, match="real numbers"):
        classifier().predict(inputs)


def test_no_rows_give_no_predictions(device):
    assert classifier(device).predict(X[:0]).numpy().shape == (0, 3)


def test_inputs_are_shared_and_not_copied():
    inputs, trainer = X.copy(), classifier()
    with pytest.raises(hl.NonFiniteLossError):
        trainer.fit(inputs, Y, epochs=2, on_epoch=lambda _: inputs.fill(np.inf))


def test_tensors_are_shared_and_outlive_their_model():
    model = classifier().model
    bias = model.parameters()["2.bias"]
    shared, copied = np.from_dlpack(bias), np.array(bias)
    bias.copy_from([1, 2, 3])
    assert shared.tolist() == [1, 2, 3] != copied.tolist()
    bias.numpy()[0] = 7
    assert model.parameters()["2.bias"].numpy().tolist() == [7, 2, 3]
    del model, bias
    gc.collect()
    classifier().fit(X, Y)
    assert shared.tolist() == [7, 2, 3]


def test_a_tensor_has_a_type_and_a_length_and_can_be_copied(device):
    weight = classifier(device).model.parameters()["0.weight"]
    assert (weight.dtype, len(weight)) == (np.float32, 32)
    before, pickled, copied = np.array(weight), pickle.loads(pickle.dumps(weight)), copy.deepcopy(weight)
    weight.copy_from(0)
    assert (pickled.device, copied.device) == ("cpu", weight.device)
    assert_array_equal([pickled.numpy(), copied.numpy()], [before, before])
    assert pickle.loads(pickle.dumps(classifier(device).predict(X[:0]))).shape == (0, 3)


def test_a_tensor_is_exported_while_its_gpu_is_current(monkeypatch):
    current = ["cuda:0"]

    @contextlib.contextmanager
    def select(device):
        current.append(device)
        yield
        current.pop()

    class Tensor:
        """Refuses as PyTorch's does."""

        is_cuda, device = True, "cuda:1"

        def __dlpack_device__(self):
            return X.__dlpack_device__()

        def __dlpack__(self, **options):
            if current[-1] != self.device:
                raise BufferError
            return X.__dlpack__(**options)

    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=select))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert_array_equal(classifier().predict(Tensor()), classifier().predict(X))
    assert current == ["cuda:0"]


def test_pytorch_tensors_on_the_cpu():
    torch = need("torch")
    expected = trained_on(X, Y, "cpu")
    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        assert_array_equal(trained_on(torch.tensor(X, dtype=dtype), torch.tensor(Y).long(), "cpu"), expected)
    outputs = classifier().predict(X)
    assert torch.from_dlpack(outputs).data_ptr() == outputs.numpy().ctypes.data


def test_a_missing_object_is_named():
    cells = X.astype(object)
    cells[7, 1] = pd.NA
    for inputs in (cells, cells.tolist(), pd.DataFrame(cells)):
        with pytest.raises(hl.DataError, match="row 7, column 1 of the inputs is NaN"):
            classifier().fit(inputs, Y)


def test_a_masked_cell_is_named():
    inputs, labels, trainer = np.ma.array(X), np.ma.array(Y), classifier()
    assert_array_equal(trained_on(inputs, labels, "cpu"), trained_on(X, Y, "cpu"))
    inputs[7, 1] = labels[9] = np.ma.masked
    members = [hl.Member(rows=labels)]
    for call, place in [
        (lambda: trainer.fit(inputs, Y), "row 7, column 1 of the inputs"),
        (lambda: trainer.predict(inputs), "row 7, column 1 of the inputs"),
        (lambda: trainer.step(X, labels), "row 9, column 0 of the targets"),
        (lambda: trainer.evaluate(hl.Dataset(X, Y, weights=labels)), "row 9, column 0 of the weights"),
        (lambda: trainer.input_gradient(X, output_gradient=inputs[:, :3]), "row 7, column 1 of the output"),
        (
            lambda: trainer.model.parameters()["0.weight"].copy_from(inputs[:32]),
            "row 7, column 1 of the values",
        ),
        (lambda: hl.Population(network(), hl.MSE(), hl.SGD(), members), "row 9, column 0 of a member's"),
    ]:
        with pytest.raises(hl.DataError, match=f"{place}.* is masked"):
            call()


@pytest.mark.parametrize("scale", [2.0**123, 2.0**900, 2.0**-140])
def test_only_the_ratios_of_row_weights_count(scale, device):
    weights, trainers = 1.0 + np.arange(300) % 4, [classifier(device), classifier(device)]
    expected = trainers[0].fit(hl.Dataset(X, Y, weights=weights)).epochs
    assert trainers[1].fit(hl.Dataset(X, Y, weights=weights * scale)).epochs == expected
    assert_array_equal(*(weights_of(trainer.model) for trainer in trainers))

"""PyTorch, JAX and CuPy in one process with hotloop, on a GPU.

The tests of stream order keep one stream busy for a long while, so that work which fails to wait for it sees
the wrong values. Each first runs all its calls once, since compiling and allocating would also wait.
"""

import gc
import os
import threading

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, classifier, need, need_gpu, run_python, weights_of

X, Y = blobs(256)
DELAY = 400_000_000  # Clock cycles: about 0.2 s.


@pytest.fixture(autouse=True)
def gpu():
    need_gpu()
    gc.collect()  # Freeing what an earlier test shared would wait for the GPU, and hide a wrong order.


@pytest.fixture
def torch():
    return need("torch")


class Torch:
    def __init__(self):
        self.own = need("torch")
        self.from_dlpack = self.own.from_dlpack

    def upload(self, array):
        return self.own.tensor(array, device="cuda")

    def download(self, array):
        return array.cpu().numpy()

    def pointer(self, array):
        return array.data_ptr()


class Jax:
    def __init__(self):
        self.own = need("jax.numpy")
        self.upload, self.from_dlpack, self.download = self.own.asarray, self.own.from_dlpack, np.asarray

    def pointer(self, array):
        return array.unsafe_buffer_pointer()


class CuPy:
    def __init__(self):
        self.own = need("cupy")
        self.upload, self.from_dlpack, self.download = (
            self.own.asarray,
            self.own.from_dlpack,
            self.own.asnumpy,
        )

    def pointer(self, array):
        return array.data.ptr


@pytest.fixture(params=[Torch, Jax, CuPy])
def library(request):
    return request.param()


def trained_on(inputs, targets):
    trainer = classifier("cuda", batch=256)
    trainer.fit(inputs, targets, epochs=2)
    trainer.step(inputs, targets)
    return weights_of(trainer.model)


@pytest.mark.parametrize(
    ("real", "whole"), [("float32", "int32"), ("float64", "int64"), ("float16", "uint8")]
)
def test_their_arrays_train_as_numpy_arrays_do(library, real, whole):
    inputs, labels = library.upload(X.astype(real)), library.upload(Y.astype(whole))
    assert inputs.__dlpack_device__()[0] == 2
    assert_array_equal(trained_on(inputs, labels), trained_on(X, Y))


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_their_arrays_on_a_gpu_that_is_not_the_current_one(name):
    if hl.gpu_count() < 2:
        pytest.skip("there is no second GPU")
    own = need(name)
    if name == "torch":
        inputs = own.tensor(X, dtype=own.float64, device="cuda:1")
    else:
        with own.cuda.Device(1):
            inputs = own.asarray(X, dtype="float64")
    trainer = classifier("cuda:1")
    assert_array_equal(trainer.predict(inputs), trainer.predict(X))


def test_their_strided_arrays(library):
    inputs = library.upload(np.repeat(X, 2, axis=1))[:, 1::2]
    assert_array_equal(trained_on(inputs, library.upload(Y)), trained_on(X, Y))


def test_a_nan_on_the_gpu_is_named(library):
    bad = X.copy()
    bad[200, 3] = np.nan
    with pytest.raises(hl.DataError, match="row 200, column 3 of the inputs is NaN"):
        classifier("cuda").fit(library.upload(bad), library.upload(Y))


def test_our_tensors_go_out_without_a_copy(library, torch):
    outputs = classifier("cuda").predict(X)
    expected = outputs.numpy()
    shared, other = library.from_dlpack(outputs), torch.from_dlpack(outputs)
    assert library.pointer(shared) == other.data_ptr()
    del outputs, other
    gc.collect()
    classifier("cuda", seed=1).predict(X)  # It would take the memory if that had been freed.
    assert_array_equal(library.download(shared), expected)


def test_their_arrays_come_in_without_a_copy(library, torch):
    inputs = library.upload(X)
    alias = torch.from_dlpack(inputs)
    assert alias.data_ptr() == library.pointer(inputs)
    trainer = hl.Trainer(hl.Sequential(hl.Linear(8, 1)), hl.MSE(), hl.SGD(), device="cuda")
    with pytest.raises(hl.NonFiniteLossError):
        trainer.fit(inputs, library.upload(X[:, 0]), epochs=2, on_epoch=lambda _: alias.fill_(np.inf))
    assert trainer.epochs() == 1


def test_a_write_through_pytorch_changes_the_model(torch):
    trainer = classifier("cuda")
    parameters = trainer.model.parameters()
    torch.from_dlpack(parameters["2.weight"]).zero_()
    torch.from_dlpack(parameters["2.bias"]).fill_(2.0)
    assert_array_equal(trainer.predict(X), np.full((256, 3), 2.0))


def test_numpy_gets_a_copy_only_if_it_asks():
    outputs = classifier("cuda").predict(X)
    assert_array_equal(np.from_dlpack(outputs, device="cpu"), outputs.numpy())
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(outputs, copy=False)


def adder():
    """Its output is the sum of a row. A step takes the sum of inputs times targets off each weight."""
    model = hl.Sequential(hl.Linear(8, 1, bias=False, weight_init=hl.init.constant(1)))
    return hl.Trainer(model, hl.GivenGradient(), hl.SGD(1.0), device="cuda", precision="fp32", batch=4)


def first_weight(trainer):
    return trainer.model.parameters()["0.weight"].numpy()[0, 0]


class Unordered:
    """Hands over an array, but ignores the stream that the reader names."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | {"stream": -1})


@pytest.mark.parametrize(
    ("wrap", "expected"), [(lambda array: array, 8.0), (Unordered, 0.0)], ids=["ordered", "control"]
)
def test_we_wait_for_the_stream_of_pytorch(torch, wrap, expected):
    trainer, inputs, side = adder(), torch.zeros(4, 8, device="cuda"), torch.cuda.Stream()
    for delay in (1, DELAY):
        inputs.fill_(0.0)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(delay)
            inputs.fill_(1.0)
            outputs = trainer.predict(wrap(inputs)).numpy()
        torch.cuda.synchronize()
    assert_array_equal(outputs, np.full((4, 1), expected))


def test_we_wait_for_the_stream_of_cupy(torch):
    cupy = need("cupy")
    trainer, inputs, side = adder(), cupy.zeros((4, 8), "float32"), cupy.cuda.Stream(non_blocking=True)
    for delay in (1, DELAY):
        inputs.fill(0.0)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(delay)
        with side:
            inputs.fill(1.0)
            outputs = trainer.predict(inputs).numpy()
    assert_array_equal(outputs, np.full((4, 1), 8.0))


def test_we_wait_for_the_stream_of_jax():
    jax = need("jax")

    @jax.jit
    def slowly(value):
        start = jax.numpy.full((4096, 4096), value)
        mean = jax.numpy.full((4096, 4096), 1 / 4096) + 0 * start
        return jax.lax.fori_loop(0, 200, lambda _, matrix: matrix @ mean, start)[:4, :8]

    trainer = adder()
    for value in (1.0, 2.0, 4.0):
        assert_allclose(trainer.predict(slowly(value)), np.full((4, 1), 8 * value), rtol=1e-3)


def late_step(torch, trainer, ones, delay):
    """Queues a step that lowers each weight by 4, behind a delay on the default stream."""
    torch.cuda.synchronize()
    torch.cuda._sleep(delay)
    trainer.step(ones[0], ones[1])


def ones_for(torch):
    return torch.ones(4, 8, device="cuda"), torch.ones(4, 1, device="cuda")


@pytest.mark.parametrize(
    ("wrap", "expected"), [(lambda array: array, -7.0), (Unordered, -3.0)], ids=["ordered", "control"]
)
def test_pytorch_waits_for_our_steps(torch, wrap, expected):
    trainer, ones, side = adder(), ones_for(torch), torch.cuda.Stream()
    weight, seen = trainer.model.parameters()["0.weight"], torch.zeros(1, 8, device="cuda")
    for delay in (1, DELAY):
        late_step(torch, trainer, ones, delay)
        with torch.cuda.stream(side):
            shared = torch.from_dlpack(wrap(weight))
            seen.copy_(shared)
        torch.cuda.synchronize()
    assert_array_equal(seen.cpu(), np.full((1, 8), expected))


def test_cupy_waits_for_our_steps(torch):
    cupy = need("cupy")
    trainer, ones, side = adder(), ones_for(torch), cupy.cuda.Stream(non_blocking=True)
    weight, seen = trainer.model.parameters()["0.weight"], cupy.zeros((1, 8), "float32")
    for delay in (1, DELAY):
        late_step(torch, trainer, ones, delay)
        with side:
            shared = cupy.from_dlpack(weight)
            cupy.add(shared, 0, out=seen)
        torch.cuda.synchronize()
    assert_array_equal(seen.get(), np.full((1, 8), -7.0))


def test_jax_waits_for_our_steps(torch):
    numpy = need("jax.numpy")
    trainer, ones = adder(), ones_for(torch)
    weight = trainer.model.parameters()["0.weight"]
    for delay in (1, DELAY):
        late_step(torch, trainer, ones, delay)
        shared = numpy.from_dlpack(weight)
        seen = np.asarray(shared * 2)
    assert_array_equal(seen, np.full((1, 8), -14.0))


def test_a_queued_step_keeps_its_rows_alive(torch):
    trainer, side = adder(), torch.cuda.Stream()
    for delay in (1, DELAY):
        with torch.cuda.stream(side):
            ones = ones_for(torch)
        late_step(torch, trainer, ones, delay)
        del ones
        with torch.cuda.stream(side):  # PyTorch would hand out the same memory again.
            zeros = [torch.zeros(4, 8, device="cuda") for _ in range(8)]
        torch.cuda.synchronize()
        del zeros
    assert first_weight(trainer) == -7.0


def test_finished_steps_let_go_of_their_rows(torch):
    trainer = adder()
    gc.collect()
    trainer.last_loss()
    before = torch.cuda.memory_allocated()
    for _ in range(100):
        trainer.step(*ones_for(torch))
    trainer.last_loss()
    assert (first_weight(trainer), torch.cuda.memory_allocated()) == (-399.0, before)


@pytest.mark.parametrize(
    ("names_stream", "expected"), [(True, -4.0), (False, 0.0)], ids=["ordered", "control"]
)
def test_a_step_on_a_stream_comes_before_an_overwrite(torch, names_stream, expected):
    trainer, (inputs, targets), side = adder(), ones_for(torch), torch.cuda.Stream()
    for delay in (1, DELAY):
        before = first_weight(trainer)
        inputs.fill_(1.0)
        torch.cuda.synchronize()
        torch.cuda._sleep(delay)
        with torch.cuda.stream(side):
            trainer.step(inputs, targets, stream=side if names_stream else None)
            inputs.fill_(0.0)
        torch.cuda.synchronize()
    assert first_weight(trainer) - before == expected


def test_a_dropped_prediction_lasts_until_pytorch_has_read_it(torch):
    trainer, side, seen = adder(), torch.cuda.Stream(), torch.zeros(4, 1, device="cuda")
    ones = np.ones((4, 8), np.float32)
    for delay in (1, DELAY):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            shared = torch.from_dlpack(trainer.predict(ones))
            torch.cuda._sleep(delay)
            seen.copy_(shared)
            del shared
        others = [trainer.predict(0 * ones) for _ in range(4)]  # These would reuse its memory.
        torch.cuda.synchronize()
        del others
    assert_array_equal(seen.cpu(), np.full((4, 1), 8.0))


def test_a_step_on_rows_of_the_gpu_does_not_wait(torch):
    trainer, ones = adder(), ones_for(torch)
    for delay in (1, DELAY):
        trainer.last_loss()
        late_step(torch, trainer, ones, delay)
    assert not torch.cuda.default_stream().query()


def test_a_step_waits_before_it_frees_dropped_predictions(torch):
    trainer, ones, side = adder(), ones_for(torch), torch.cuda.Stream()
    shared = [torch.from_dlpack(trainer.predict(ones[0])) for _ in range(3)]
    trainer.step(*ones)
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
    del shared
    trainer.step(*ones)
    assert side.query()


def test_their_arrays_go_through_backward_and_a_model(library):
    ours, theirs = classifier("cuda", batch=256), classifier("cuda", batch=256)
    inputs = library.upload(X)
    expected = ours.backward(X, Y, input_gradient=True)
    gradient = theirs.backward(inputs, library.upload(Y), input_gradient=True)
    assert_array_equal(library.download(library.from_dlpack(gradient)), expected)
    assert_array_equal(theirs.model(inputs), ours.model(X))

    shared = library.from_dlpack(theirs.gradients()["0.weight"])
    del theirs
    gc.collect()
    classifier("cuda").gradients()  # It would take the memory if that had been freed.
    assert_array_equal(library.download(shared), ours.gradients()["0.weight"])


@pytest.mark.parametrize(
    ("wrap", "expected"), [(lambda array: array, 8.0), (Unordered, 4.0)], ids=["ordered", "control"]
)
def test_pytorch_waits_for_our_gradients(torch, wrap, expected):
    trainer, ones, side = adder(), ones_for(torch), torch.cuda.Stream()
    gradient, seen, kept = trainer.gradients()["0.weight"], torch.zeros(1, 8, device="cuda"), []
    for delay in (1, DELAY):
        torch.cuda.synchronize()
        torch.cuda._sleep(delay)
        trainer.backward(*ones)
        with torch.cuda.stream(side):
            kept.append(torch.from_dlpack(wrap(gradient)))
            seen.copy_(kept[-1])
        torch.cuda.synchronize()
    assert_array_equal(seen.cpu(), np.full((1, 8), expected))


@pytest.mark.parametrize(
    ("names_stream", "expected"), [(True, -8.0), (False, -4.0)], ids=["ordered", "control"]
)
def test_apply_on_a_stream_comes_after_a_write_to_the_gradients(torch, names_stream, expected):
    trainer, ones, side = adder(), ones_for(torch), torch.cuda.Stream()
    shared = torch.from_dlpack(trainer.gradients()["0.weight"])
    for delay in (1, DELAY):
        before = first_weight(trainer)
        trainer.backward(*ones, stream=side)
        with torch.cuda.stream(side):
            torch.cuda._sleep(delay)
            shared.mul_(2.0)
        trainer.apply(stream=side if names_stream else None)
        torch.cuda.synchronize()
        trainer.clear_gradients()
    assert first_weight(trainer) - before == expected


def test_a_queued_pass_keeps_its_rows_alive_and_does_not_wait(torch):
    trainer, side = adder(), torch.cuda.Stream()
    for delay in (1, DELAY):
        with torch.cuda.stream(side):
            ones = ones_for(torch)
        torch.cuda.synchronize()
        torch.cuda._sleep(delay)
        trainer.backward(*ones)
        trainer.apply()
        is_queued = not torch.cuda.default_stream().query()
        del ones
        with torch.cuda.stream(side):  # PyTorch would hand out the same memory again.
            zeros = [torch.zeros(4, 8, device="cuda") for _ in range(8)]
        torch.cuda.synchronize()
        del zeros
    assert (first_weight(trainer), is_queued) == (-7.0, True)


def test_we_wait_for_an_optimizer_that_works_on_a_stream_of_pytorch(torch):
    side, kept = torch.cuda.Stream(), []

    class Late(hl.TensorOptimizer):
        def update(self, parameter):
            with torch.cuda.stream(side):
                weight, gradient = torch.from_dlpack(parameter.weight), torch.from_dlpack(parameter.gradient)
                torch.cuda._sleep(DELAY)
                weight.sub_(gradient, alpha=parameter.lr)
            kept.append((weight, gradient))  # Dropping them would also make hotloop wait.

    trainer = hl.Trainer(
        adder().model, hl.GivenGradient(), Late(hl.SGD(1.0)), device="cuda", precision="fp32"
    )
    for _ in range(2):
        trainer.step(*ones_for(torch))
    assert (first_weight(trainer), trainer.executor) == (-7.0, "eager")


def test_trainers_in_threads_do_not_disturb_each_other():
    results = {}
    threads = [threading.Thread(target=lambda i=i: results.update({i: trained_on(X, Y)})) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal([results[i] for i in range(3)], [trained_on(X, Y)] * 3)


def test_a_forked_child_is_told_to_use_spawn():
    source = """
        import os
        import hotloop as hl

        def train():
            hl.Trainer(hl.Sequential(hl.Linear(1, 1)), hl.MSE(), hl.SGD(), device="cuda").fit([[1.0]], [1.0])

        train()
        if os.fork() == 0:
            try:
                train()
            except hl.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run_python(source)


HOTLOOP_PART = """
import hotloop as hl, numpy as np
x = np.random.default_rng(0).normal(size=(256, 32)).astype(np.float32)
trainers = []
for executor in ("fused", "graph"):  # One needs NVRTC, and the other cuBLASLt.
    model = hl.Sequential(hl.Linear(32, 64), hl.ReLU(), hl.Linear(64, 1))
    trainers.append(hl.Trainer(model, hl.MSE(), hl.Adam(1e-2), device="cuda", executor=executor))
    epochs = trainers[-1].fit(x, x[:, 0], epochs=100).epochs
    assert epochs[-1].loss < epochs[0].loss / 10
"""
TORCH_PART = """
import torch
ones = torch.ones(64, 64, device="cuda", dtype=torch.bfloat16)
assert (torch.nn.functional.linear(ones, ones, ones[0]) == 65).all()
"""
TOGETHER = """
for trainer in trainers:
    shared = torch.from_dlpack(trainer.predict(torch.tensor(x).cuda()))
    assert (shared.cpu().numpy() == trainer.predict(x).numpy()).all()
paths = {line.split()[-1] for line in open("/proc/self/maps") if "libcublasLt" in line}
assert len(paths) == 1, paths
"""


@pytest.mark.parametrize(
    "parts", [(HOTLOOP_PART, TORCH_PART), (TORCH_PART, HOTLOOP_PART)], ids=["first", "second"]
)
def test_one_process_with_pytorch_in_either_order(torch, parts, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # So that NVRTC has to compile.
    assert run_python("".join(parts) + TOGETHER + "print('done')") == "done\n"


def test_the_libraries_of_nvidias_pip_packages_serve(tmp_path, monkeypatch):
    roots = tuple(os.path.realpath(root) for root in need("nvidia").__path__)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    paths = {
        line.split()[-1]
        for line in run_python(HOTLOOP_PART + "print(open('/proc/self/maps').read())").splitlines()
        if line
    }
    for name in ("libcublasLt.", "libnvrtc.", "libnvrtc-builtins."):
        found = [path for path in paths if name in path]
        assert found
        assert all(path.startswith(roots) for path in found), found

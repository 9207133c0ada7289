"""hotloop.torch.Module beside the same torch.nn.Sequential, which works in float64 on the CPU."""

import copy
import gc
import io
import os
import subprocess
import sys
import textwrap

import hotloop as hl
import numpy as np
import pytest
from support import need, need_gpu

# Of the largest expected value: what the C++ tests allow a pass through a few layers.
LIMITS = {"fp32": 2**-15, "bf16": 0.01}


@pytest.fixture
def torch():
    library = need("torch")
    need("hotloop.torch")
    library.manual_seed(0)
    return library


def plain(nn):
    return nn.Sequential(
        nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 16, bias=False), nn.SiLU(), nn.Linear(16, 3)
    )


def nested(nn):
    return nn.Sequential(
        nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.ReLU()), nn.Linear(16, 3), nn.Sigmoid()
    )


def normalized(nn):
    norm = nn.BatchNorm if nn is hl else nn.BatchNorm1d
    return nn.Sequential(norm(8), nn.Linear(8, 16), nn.ReLU(), norm(16), nn.Linear(16, 3))


def convolutional(nn):
    image = nn.Unflatten((2, 2, 2)) if nn is hl else nn.Unflatten(1, (2, 2, 2))
    return nn.Sequential(
        image, nn.Conv2d(2, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4, 3)
    )


def dropping(nn):
    return nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Dropout(0.5), nn.Linear(32, 3))


def pair(torch, build, device, precision="fp32"):
    twin = build(torch.nn).double()
    module = hl.torch.Module(build(hl), precision=precision).to(device)
    module.load_state_dict(twin.state_dict())
    return module, twin


def assert_near(actual, expected, precision="fp32"):
    actual, expected = (own.detach().cpu().double() for own in (actual, expected))
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= LIMITS[precision] * expected.abs().max()


def assert_same_gradients(module, twin, precision="fp32"):
    theirs = dict(twin.named_parameters())
    assert [name for name, _ in module.named_parameters()] == list(theirs)
    for name, own in module.named_parameters():
        assert (own.grad is None) == (theirs[name].grad is None), name
        if own.grad is not None:
            assert_near(own.grad, theirs[name].grad, precision)


def assert_same_state(module, twin):
    for name, own in module.state_dict().items():
        assert_near(own, twin.state_dict()[name])


def on_both(module, twin, work):
    """`work(network, put)`, where `put` copies a tensor to the network's device and type."""
    results = []
    for network in (module, twin):
        like = next(network.parameters())
        results.append(work(network, lambda tensor, like=like: tensor.to(like, copy=True)))
    return results


def shares_with_model(module):
    state = module.state_dict()
    shared = {name: sys.modules["torch"].from_dlpack(own) for name, own in module.model.parameters().items()}
    return all(own.data_ptr() == state[name].data_ptr() for name, own in shared.items())


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("build", [plain, nested, normalized, convolutional])
def test_two_calls_before_one_backward_match_pytorch(torch, device, build, training):
    module, twin = pair(torch, build, device)
    x, other, upstream = torch.randn(20, 8), torch.randn(7, 8), torch.randn(20, 3)

    def work(network, put):
        inputs = put(x).requires_grad_()
        outputs = network.train(training)(inputs)
        ((outputs * put(upstream)).sum() + network(put(other)).square().sum()).backward()
        return outputs, inputs.grad

    for ours, theirs in zip(*on_both(module, twin, work), strict=True):
        assert_near(ours, theirs)
    assert_same_state(module, twin)
    assert_same_gradients(module, twin)


class Gated(hl.Module):
    input_width = 8

    def forward(self, x):
        hidden = self.layer("norm", hl.BatchNorm(8), x @ self.parameter("mix", (8, 8)))
        return self.layer("norm", hl.BatchNorm(8), hl.tanh(hidden) * x)[:, :3] + x[:, 3:6]


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize(
    "layers",
    [
        [hl.Embedding(8, [(1, 3, 4)]), hl.Linear(11, 3)],
        [
            hl.FourierFeatures(8, 4, 0.1),
            hl.Linear(8, 8),
            hl.Residual(hl.Linear(8, 8), hl.GELU()),
            hl.Linear(8, 3),
        ],
        [hl.Linear(8, 8), hl.RMSNorm(8), hl.Linear(8, 3), hl.LogSoftmax()],
        [Gated()],
        [
            hl.Linear(8, 2),
            hl.Sigmoid(),
            hl.HashGrid(2, n_levels=3, n_features_per_level=1, base_resolution=2),
        ],
    ],
)
def test_other_layers_match_a_trainer(torch, device, layers, precision):
    module = hl.torch.Module(hl.Sequential(*layers), precision=precision).to(device)
    twin = module.model.clone()
    trainer = hl.Trainer(twin, hl.GivenGradient(), hl.SGD(), device=device, precision=precision)
    x, upstream = torch.randint(3, (40, 8), device=device).float(), torch.randn(40, 3, device=device)
    expected = trainer.backward(x, upstream, input_gradient=True)
    module(x.requires_grad_()).backward(upstream)
    assert_near(x.grad, torch.from_dlpack(expected), precision)
    for name, own in module.named_parameters():
        assert_near(own.grad, torch.from_dlpack(trainer.gradients()[name]), precision)
    for name, own in module.named_buffers():
        assert_near(own, torch.from_dlpack(twin.parameters()[name]), precision)


@pytest.mark.parametrize("rows", [100, 5000])
def test_bf16_is_fused_on_a_gpu(torch, device, rows):
    module, twin = pair(torch, plain, device, "bf16")
    assert module.unfused_reason(rows) == ("" if device == "cuda" else "the fused kernels need a GPU")
    x = torch.randn(rows, 8) + 1

    def work(network, put):
        outputs = network(put(x))
        outputs.sum().backward()
        return outputs

    assert_near(*on_both(module, twin, work), "bf16")
    assert_same_gradients(module, twin, "bf16")


def test_an_optimizer_trains_the_model_in_place_between_other_layers(torch, device):
    module, twin = pair(torch, plain, device)
    first = torch.nn.Linear(4, 8)
    x, y = torch.randn(20, 32, 4), torch.randn(20, 32, 3)

    def work(network, put):
        whole = torch.nn.Sequential(copy.deepcopy(first).to(put(x)), network, torch.nn.ELU(inplace=True))
        optimizer = torch.optim.SGD(whole.parameters(), 0.1, momentum=0.9, weight_decay=0.01)
        for inputs, targets in zip(put(x), put(y), strict=True):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(whole(inputs), targets).backward()
            torch.nn.utils.clip_grad_norm_(whole.parameters(), 0.2)
            optimizer.step()
        return whole[0].weight

    assert_near(*on_both(module, twin, work))
    assert_same_state(module, twin)
    probe = torch.randn(5, 8)
    assert_near(torch.from_dlpack(module.model(probe)), twin(probe.double()))


def test_gradients_add_up_and_frozen_parameters_get_none(torch, device):
    module, twin = pair(torch, plain, device)
    x = torch.randn(9, 8)

    def work(network, put):
        network.get_submodule("2").requires_grad_(False)
        loss = network(put(x)).square().sum()
        loss.backward(retain_graph=True)
        loss.backward()
        assert not network.requires_grad_(False)(put(x)).requires_grad
        inputs = put(x).requires_grad_()
        network(inputs).sum().backward()
        return inputs.grad

    assert_near(*on_both(module, twin, work))
    assert_same_gradients(module, twin)


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_running_statistics_move_without_gradients(torch, device, mode):
    module, twin = pair(torch, normalized, device)
    x = torch.randn(9, 8)
    with getattr(torch, mode)():
        ours, theirs = on_both(module, twin, lambda network, put: network(put(x)))
    assert not ours.requires_grad
    assert_near(ours, theirs)
    assert_same_state(module, twin)
    assert [name for name, _ in module.named_buffers()][:2] == ["0.running_mean", "0.running_var"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[0, :8],
        lambda x: x[:, :8].reshape(2, 8, 8),
        lambda x: x[:8].T,
        lambda x: x[:, ::2],
        lambda x: x.flatten()[1:25].view(3, 8),
        lambda x: x[:1, :8].expand(5, 8),
    ],
)
def test_inputs_may_have_any_leading_axes_and_strides(torch, device, view):
    module, twin = pair(torch, plain, device)
    x = torch.randn(16, 16)

    def work(network, put):
        inputs = put(x).requires_grad_()
        outputs = network(view(inputs))
        outputs.sum().backward()
        return outputs, inputs.grad

    for ours, theirs in zip(*on_both(module, twin, work), strict=True):
        assert_near(ours, theirs)
    assert_same_gradients(module, twin)


def test_images_no_rows_and_other_floats(torch, device):
    module, _ = pair(torch, convolutional, device)
    x = torch.randint(-8, 8, (5, 8), device=device) / 4
    assert torch.equal(module(x.view(5, 2, 2, 2)), module(x))
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        inputs = x.to(dtype).requires_grad_()
        assert torch.equal(module(inputs), module(x))
        assert torch.autograd.grad(module(inputs).sum(), inputs)[0].dtype == dtype
    outputs = module(x[:0])
    outputs.sum().backward()
    assert outputs.shape == (0, 3)
    assert not any(own.grad.any() for own in module.parameters())


def test_a_model_without_parameters(torch, device):
    module = hl.torch.Module(hl.Sequential(hl.Unflatten((2, 2)), hl.Flatten(), hl.Tanh())).to(device)
    x = torch.randn(5, 4, device=device, requires_grad=True)
    assert_near(torch.autograd.grad(copy.deepcopy(module)(x).sum(), x)[0], 1 - x.tanh() ** 2, "bf16")


def assert_backward_saw_the_mask(module, outputs, precision):
    """The sum of the outputs is linear in the last layer, so it is that layer times its gradient."""
    last = module.get_submodule("3")
    terms = [(own * own.grad).sum(-1) if own.dim() == 2 else own * own.grad for own in last.parameters()]
    assert_near(sum(terms), sum(own.sum(0) for own in outputs), precision)


@pytest.mark.parametrize("precision", LIMITS)
def test_each_call_has_its_own_dropout_mask_in_both_passes(torch, device, precision):
    module, twin = pair(torch, dropping, device, precision)
    x = torch.randn(4, 8, device=device)
    torch.manual_seed(1)
    first, second = module(x), module(x)
    module.eval()
    (first + second).sum().backward()
    assert not torch.equal(first, second)
    assert_backward_saw_the_mask(module, [first, second], precision)
    assert_near(module(x), twin.eval()(x.cpu().double()), precision)
    torch.manual_seed(1)
    assert torch.equal(module.train()(x), first)


def test_a_traced_module_with_noise_and_fixed_parts(torch, device):
    teacher = hl.Sequential(hl.Linear(4, 4))

    class Noisy(hl.Module):
        input_width = 4

        def forward(self, x):
            return self.parameter("gain", (4,), hl.init.constant(2)) * hl.normal_like(x) + hl.frozen(
                teacher, x
            )

    module = hl.torch.Module(hl.Sequential(Noisy()), precision="fp32").to(device)
    assert ([name for name, _ in module.named_parameters()], len(list(module.buffers()))) == (["0.gain"], 2)
    x = torch.randn(6, 4, device=device)
    outputs = module(x)
    assert not torch.equal(module(x), outputs)
    outputs.sum().backward()
    assert_near(2 * module.get_parameter("0.gain").grad, (outputs - torch.from_dlpack(teacher(x))).sum(0))


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_draws_the_same_mask_again(torch, device, reentrant):
    module, _ = pair(torch, dropping, device)
    x = torch.randn(4, 8, device=device, requires_grad=True)
    outputs = need("torch.utils.checkpoint").checkpoint(module, x, use_reentrant=reentrant)
    outputs.sum().backward()
    assert_backward_saw_the_mask(module, [outputs], "fp32")


@pytest.mark.parametrize("changed", ["inputs", "0.weight", "4.bias"])
def test_a_change_in_place_before_backward_raises(torch, device, changed):
    module, _ = pair(torch, plain, device)
    x = torch.randn(4, 8, device=device)
    loss = module(x).sum()
    with torch.no_grad():
        (x if changed == "inputs" else module.get_parameter(changed)).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_statistics_that_move_before_a_backward_in_evaluation_raise(torch, device):
    module, _ = pair(torch, normalized, device)
    x = torch.randn(4, 8, device=device)
    loss = module.eval()(x).sum()
    module.train()(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_what_is_not_finite_passes_through(torch, device):
    module, twin = pair(torch, plain, device)
    x = torch.randn(4, 8)
    x[1, 2], x[2, 0] = float("nan"), float("inf")
    ours, theirs = on_both(module, twin, lambda network, put: network(put(x)))
    assert ours.isnan().tolist() == theirs.isnan().tolist()
    assert_near(ours[2:], theirs[2:])


@pytest.mark.parametrize("precision", LIMITS)
def test_a_gradient_scaler_skips_an_overflow_and_goes_on(torch, device, precision):
    module, _ = pair(torch, plain, device, precision)
    optimizer, scaler = torch.optim.SGD(module.parameters(), 0.1), torch.amp.GradScaler(device)
    x, bias = torch.randn(4, 8, device=device), module.get_parameter("4.bias")
    expected = bias.detach() - 0.4
    for factor in (float("inf"), 1.0):
        optimizer.zero_grad()
        scaler.scale(factor * module(x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 2**15
    assert_near(bias, expected)


def test_refusals(torch, device):
    module, _ = pair(torch, normalized, device)
    x = torch.randn(4, 8, device=device)
    with pytest.raises(RuntimeError, match="no double backward"):
        torch.autograd.grad(module(x).sum(), list(module.parameters()), create_graph=True)
    with pytest.raises(ValueError, match=r"are \[4, 7\], but the model needs \[\.\.\., 8\]"):
        module(x[:, :7])
    with pytest.raises(ValueError, match=r"1 row, but layer 0, BatchNorm\(8\), needs 2"):
        module(x[:1])
    with pytest.raises(TypeError, match=r"dense floats, but are torch\.int64"):
        module(x.long())
    with pytest.raises(TypeError, match=r"must be a torch\.Tensor, but got list"):
        module(x.tolist())
    with pytest.raises(RuntimeError, match="but the inputs are on meta"):
        module(x.to("meta"))
    with pytest.raises(TypeError, match=r"cannot become torch\.float16"):
        module.half()
    with pytest.raises(hl.DeviceError, match="not on meta"):
        module.to("meta")
    with pytest.raises(RuntimeError, match=r"1\.weight must be torch\.float32 \[16, 8\] .* \[8, 16\]"):
        torch.func.functional_call(module, {"1.weight": x.new_zeros(8, 16)}, x)
    with pytest.raises(TypeError, match=r"expected a hotloop\.Sequential"):
        hl.torch.Module(hl.Linear(1, 1))
    with pytest.raises(ValueError, match="fp64"):
        hl.torch.Module(plain(hl), precision="fp64")
    assert (module(x).shape, shares_with_model(module)) == ((4, 3), True)


def test_new_parameters_follow_pytorchs_seed_and_old_ones_stay(torch, device):
    def drawn(model):
        return hl.torch.Module(model).get_parameter("0.weight")

    first, second = drawn(plain(hl)), drawn(plain(hl))
    torch.manual_seed(0)
    assert (torch.equal(drawn(plain(hl)), first), torch.equal(first, second)) == (True, False)
    model = plain(hl)
    model.initialize(3, device=device)
    before = torch.from_dlpack(model.parameters()["0.weight"]).clone()
    assert (first.device.type, torch.equal(drawn(model), before)) == ("cpu", True)


def test_moving_keeps_the_parameters_their_values_and_the_model(torch, device):
    module, twin = pair(torch, normalized, "cpu")
    parameters, x = list(module.parameters()), torch.randn(4, 8)
    for place in (device, "cpu"):
        torch.nn.Sequential(module).to(place).float()
        assert all(
            a is b and a.device.type == place for a, b in zip(module.parameters(), parameters, strict=True)
        )
        assert shares_with_model(module)
        assert_near(module(x.to(place)), twin(x.double()))
    normalized(torch.nn).load_state_dict(module.state_dict())
    assert_same_state(module, twin)


def through_a_file(module):
    torch, file = sys.modules["torch"], io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_a_file])
def test_a_copy_has_its_own_model(torch, device, duplicate):
    module, _ = pair(torch, normalized, device)
    module.eval().get_parameter("1.weight").requires_grad_(False)
    other, x = duplicate(module), torch.randn(4, 8, device=device)
    expected = module(x)
    torch.nn.init.zeros_(module.get_parameter("4.weight"))
    assert torch.equal(other(x), expected)
    assert (shares_with_model(other), other.get_parameter("1.weight").requires_grad) == (True, False)


def test_tensors_that_take_the_parameters_places_are_used(torch, device):
    module, _ = pair(torch, normalized, device)
    twin = normalized(torch.nn).double()
    module.load_state_dict(
        {name: own.float().to(device) for name, own in twin.state_dict().items()}, assign=True
    )
    x = torch.randn(9, 8)
    on_both(module, twin, lambda network, put: network(put(x)))
    on_both(module, twin, lambda network, put: network.eval()(put(x)).square().sum().backward())
    assert not shares_with_model(module)
    assert_same_state(module, twin)
    assert_same_gradients(module, twin)


def test_it_runs_inside_a_compiled_function(torch, device):
    module, twin = pair(torch, plain, device)
    x = torch.randn(9, 8)

    def work(network, put):
        torch.compile(lambda inputs: network(inputs.sin()).square().sum(), backend="aot_eager")(
            put(x)
        ).backward()

    on_both(module, twin, work)
    assert_same_gradients(module, twin)


RANK = """
    import sys
    import hotloop as hl, hotloop.torch, torch
    from test_torch_module import assert_same_state, plain, shares_with_model

    rank, store, device = int(sys.argv[1]), sys.argv[2], sys.argv[3]
    torch.distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    twin, x = plain(torch.nn).double(), torch.randn(5, 2, 6, 8)
    module = hl.torch.Module(plain(hl), precision="fp32").to(device)
    if rank == 0:
        module.load_state_dict(twin.state_dict())
    parallel = torch.nn.parallel.DistributedDataParallel(module)
    for network, batches in ((parallel, x[:, rank].to(device)), (twin, x.double())):
        optimizer = torch.optim.SGD(network.parameters(), 0.5)
        for batch in batches:
            optimizer.zero_grad()
            (network(batch) - 1).square().mean().backward()
            optimizer.step()
    assert_same_state(module, twin)
    assert shares_with_model(module)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


def test_two_ranks_train_as_one_does_on_both_batches(torch, device, tmp_path):
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", textwrap.dedent(RANK)]
    ranks = [
        subprocess.Popen([*command, rank, tmp_path / "store", device], env=os.environ | settings)
        for rank in "01"
    ]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("precision", LIMITS)
def test_both_passes_follow_a_side_stream_without_waiting(torch, precision):
    need_gpu()
    module, twin = pair(torch, plain, "cuda", precision)
    late = torch.randn(100, 8, device="cuda") + 1
    x, side = torch.zeros_like(late), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        module(x).sum().backward()  # Compiles.
        module.zero_grad()
        torch.cuda._sleep(10**9)
        outputs = module(x.copy_(late))
        outputs.sum().backward()
        assert not side.query()
    side.synchronize()
    expected = twin(late.cpu().double())
    expected.sum().backward()
    assert_near(outputs, expected, precision)
    assert_same_gradients(module, twin, precision)


def captured(torch, module, x):
    """A graph of both passes, and the outputs that it fills."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        module(x).sum().backward()
    torch.cuda.current_stream().wait_stream(side)
    module.zero_grad()
    with torch.cuda.graph(graph):
        outputs = module(x)
        outputs.sum().backward()
    return graph, outputs


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("rows", [100, 5000])
def test_a_graph_replays_on_new_inputs_and_weights(torch, precision, rows):
    need_gpu()
    module, twin = pair(torch, plain, "cuda", precision)
    x = torch.zeros(rows, 8, device="cuda")
    graph, outputs = captured(torch, module, x)
    for _ in range(2):
        twin = plain(torch.nn).double()
        module.load_state_dict(twin.state_dict())
        expected = twin(x.normal_(1).cpu().double())
        expected.sum().backward()
        graph.replay()
        assert_near(outputs, expected, precision)
        assert_same_gradients(module, twin, precision)


def fitted(executor):
    trainer = hl.Trainer(plain(hl), hl.MSE(), hl.Adam(), batch=16, device="cuda", executor=executor)
    trainer.fit(np.ones((64, 8), np.float32), np.ones((64, 3), np.float32))
    return trainer


def fitted_population():
    population = hl.Population(plain(hl), hl.MSE(), hl.Adam(), [hl.Member(), hl.Member()], device="cuda")
    population.fit(np.ones((64, 8), np.float32), np.ones((64, 3), np.float32))
    return population


@pytest.mark.parametrize(
    "make",
    [
        lambda torch: fitted("fused"),
        lambda torch: fitted("graph"),
        lambda torch: fitted("graph").model,
        lambda torch: fitted_population(),
        lambda torch: pair(torch, plain, "cuda"),
    ],
    ids=["fused", "graph", "model", "population", "module"],
)
def test_garbage_may_be_collected_during_a_capture(torch, make):
    need_gpu()
    garbage = [make(torch)]
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        garbage.clear()
        gc.collect()
        x += 1
    graph.replay()
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("precision", LIMITS)
def test_each_replay_draws_a_new_mask(torch, precision):
    need_gpu()
    module, _ = pair(torch, dropping, "cuda", precision)
    x = torch.randn(4, 8, device="cuda")
    graph, outputs = captured(torch, module, x)
    graph.replay()
    first = outputs.clone()
    graph.replay()
    assert not torch.equal(outputs, first)
    assert_backward_saw_the_mask(module, [outputs], precision)


def test_each_replay_moves_the_running_statistics(torch):
    need_gpu()
    module, twin = pair(torch, normalized, "cuda")
    x = torch.randn(9, 8, device="cuda")
    graph, _ = captured(torch, module, x)
    graph.replay()
    graph.replay()
    for _ in range(3):  # With the call before the capture.
        twin(x.cpu().double())
    assert_same_state(module, twin)

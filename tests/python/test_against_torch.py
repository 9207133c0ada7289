"""50 steps of Adam beside PyTorch, which starts from the same weights and works in float64 on the CPU."""

from itertools import pairwise

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import exact, normal
from support import need

STEPS, BATCH, RATE = 50, 16, 3e-3


@pytest.fixture
def torch():
    return need("torch")


def assert_same_training(torch, trainer, twins, loss, parts):
    """`twins` pairs each model with PyTorch's. Each of the parts has a batch for every step."""
    for model, twin in twins:
        twin.double().load_state_dict({name: torch.from_numpy(own) for name, own in exact(model).items()})
    optimizer = torch.optim.Adam([own for _, twin in twins for own in twin.parameters()], RATE)
    ours, theirs = [], []
    for batch in zip(*parts, strict=True):
        trainer.step(hl.Dataset(*batch[:2], extras=batch[2:]))
        ours.append(trainer.last_loss())
        optimizer.zero_grad()
        value = loss(*map(torch.from_numpy, batch)).mean()
        value.backward()
        optimizer.step()
        theirs.append(value.item())
    assert (trainer.steps(), np.mean(ours[-10:]) < np.mean(ours[:10])) == (STEPS, True)
    assert_allclose(ours, theirs, rtol=1e-5)
    for model, twin in twins:
        for name, own in model.parameters().items():
            # A hundredth of what one step moves a weight.
            assert_allclose(own, twin.state_dict()[name].numpy(), rtol=0, atol=RATE / 100, err_msg=name)


def trainer_of(device, *trained):
    return hl.Trainer(*trained, hl.Adam(RATE), batch=BATCH, device=device, precision="fp32")


def chain(library, activation, *widths):
    layers = [library.Linear(*widths[:2])]
    for inputs, outputs in pairwise(widths[1:]):
        layers += [getattr(library, activation)(), library.Linear(inputs, outputs)]
    return library.Sequential(*layers)


def test_a_vae(torch, device):
    encoders, decoders = (
        [chain(own, "SiLU", *widths) for own in (hl, torch.nn)] for widths in ((20, 16, 8), (4, 16, 20))
    )

    def ours(x, noise):
        mean, log_variance = hl.split(encoders[0](x), 4)
        logits = decoders[0](mean + hl.exp(0.5 * log_variance) * noise)
        divergence = 0.5 * hl.sum(mean**2 + hl.exp(log_variance) - 1 - log_variance, 1)
        return hl.sum(hl.binary_cross_entropy(logits, x), 1) + divergence

    def theirs(x, noise):
        mean, log_variance = encoders[1](x).chunk(2, dim=1)
        code = torch.distributions.Normal(mean, (0.5 * log_variance).exp())
        logits = decoders[1](mean + code.scale * noise)
        divergence = torch.distributions.kl_divergence(code, torch.distributions.Normal(0.0, 1.0))
        return divergence.sum(1) - torch.distributions.Bernoulli(logits=logits).log_prob(x).sum(1)

    parts = [(normal(STEPS, BATCH, 20) > 0.8).astype(np.float64), normal(STEPS, BATCH, 4, seed=1)]
    trainer = trainer_of(device, hl.Objective([20, 4], ours))
    assert_same_training(torch, trainer, [encoders, decoders], theirs, parts)


def test_a_convolutional_network(torch, device):
    def layers(own):
        first = [own.Conv2d(2, 4, 3, padding=1), own.ReLU(), own.MaxPool2d(2)]
        second = [own.Conv2d(4, 6, 3, stride=2, padding=2), own.Tanh(), own.AvgPool2d(2)]
        return [*first, *second, own.Flatten(), own.Linear(24, 3)]

    model = hl.Sequential(hl.Unflatten((2, 12, 10)), *layers(hl))
    twin = torch.nn.Sequential(torch.nn.Unflatten(1, (2, 12, 10)), *layers(torch.nn))
    labels = np.random.default_rng(0).integers(3, size=(STEPS, BATCH))
    images = normal(STEPS, BATCH, 240) + normal(3, 240, seed=1)[labels].round()

    def theirs(x, y):
        return torch.nn.functional.cross_entropy(twin(x), y)

    trainer = trainer_of(device, model, hl.CrossEntropy())
    assert_same_training(torch, trainer, [(model, twin)], theirs, [images, labels])


def test_a_poisson_fit(torch, device):
    model, twin = (chain(own, "Tanh", 2, 16, 16, 1) for own in (hl, torch.nn))

    def ours(x, source, edge):
        return (hl.laplacian(model(x), x) - source) ** 2 + model(edge) ** 2

    def theirs(x, source, edge):
        (slope,) = torch.autograd.grad(twin(x.requires_grad_()).sum(), x, create_graph=True)
        second = [torch.autograd.grad(slope[:, i].sum(), x, create_graph=True)[0][:, i] for i in range(2)]
        return (sum(second) - source) ** 2 + twin(edge)[:, 0] ** 2

    points = np.tanh(normal(STEPS, BATCH, 2))
    parts = [points, -np.cos(points).prod(axis=2), points / abs(points).max(axis=2, keepdims=True)]
    assert_same_training(
        torch, trainer_of(device, hl.Objective([2, 1, 2], ours)), [(model, twin)], theirs, parts
    )

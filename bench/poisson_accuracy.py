"""Solves Poisson's equation with hotloop and with fp32 PyTorch, and compares their errors.

Both start from the same weights and see the same batches. The solution is the product of sin(pi x) over
the axes of the unit cube, and each step has points inside and on the boundary.
"""

import argparse
import statistics
import sys
from itertools import pairwise
from typing import Any

import hotloop as hl
import numpy as np
import torch

BATCHES = 16
BOUNDARY_WEIGHT = 100
LEARNING_RATE = 3e-3
TEST_POINTS = 65_536


def solution(points: Any) -> Any:
    return np.sin(np.pi * points).prod(1, keepdims=True)


def draw(rng: np.random.Generator, rows: int, dimensions: int) -> tuple[Any, Any, Any]:
    """Points inside, the Laplacian there, and points on the boundary."""
    inside, boundary = rng.random((2, rows, dimensions), np.float32)
    boundary[np.arange(rows), rng.integers(dimensions, size=rows)] = rng.integers(2, size=rows)
    return inside, -dimensions * np.pi**2 * solution(inside), boundary


def network(library: Any, widths: list[int]) -> Any:
    layers = [own for pair in pairwise(widths) for own in (library.Linear(*pair), library.Tanh())]
    return library.Sequential(*layers[:-1])


def train_hotloop(net: hl.Sequential, data: tuple[Any, Any, Any], args: argparse.Namespace) -> hl.Trainer:
    def loss(x: hl.Var, f: hl.Var, boundary: hl.Var) -> hl.Var:
        return hl.square(hl.laplacian(net(x), x) - f) + BOUNDARY_WEIGHT * hl.square(net(boundary))

    trainer = hl.Trainer(
        hl.Objective([array.shape[1] for array in data], loss),
        hl.Adam(LEARNING_RATE),
        batch=args.batch,
        schedule=hl.Cosine(),
        device=args.device,
        executor=args.executor,
        precision=args.precision,
    )
    trainer.fit(hl.Dataset(data[0], data[1], extras=[data[2]]), epochs=args.epochs, shuffle=False)
    return trainer


def train_torch(net: torch.nn.Module, data: tuple[Any, Any, Any], args: argparse.Namespace) -> None:
    parts = [torch.tensor(array, device=args.device).split(args.batch) for array in data]
    adam = torch.optim.Adam(net.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, args.epochs * BATCHES)
    for inside, f, boundary in list(zip(*parts, strict=True)) * args.epochs:
        x = inside.detach().requires_grad_()
        (slopes,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
        seconds = [
            torch.autograd.grad(slope.sum(), x, create_graph=True)[0][:, axis]
            for axis, slope in enumerate(slopes.T)
        ]
        residual = torch.stack(seconds, 1).sum(1, keepdim=True) - f
        adam.zero_grad()
        (residual.square() + BOUNDARY_WEIGHT * net(boundary).square()).mean().backward()
        adam.step()
        schedule.step()


def errors(seed: int, args: argparse.Namespace) -> tuple[float, float]:
    """Those of hotloop and of PyTorch, relative and in the Euclidean norm, on fresh points."""
    rng = np.random.default_rng(seed)
    data = draw(rng, BATCHES * args.batch, args.widths[0])
    ours, theirs = network(hl, args.widths), network(torch.nn, args.widths).to(args.device)
    ours.initialize(seed, device="cpu")
    theirs.load_state_dict({name: torch.tensor(own.numpy()) for name, own in ours.parameters().items()})
    trainer = train_hotloop(ours, data, args)
    train_torch(theirs, data, args)

    points = rng.random((TEST_POINTS, args.widths[0]), np.float32)
    exact = solution(points)
    found = ours(points).numpy(), theirs(torch.tensor(points, device=args.device)).numpy(force=True)
    own, peer = (float(np.linalg.norm(values - exact) / np.linalg.norm(exact)) for values in found)
    print(
        f"seed {seed}: hotloop {own:.2e} ({trainer.executor}, {trainer.precision}), PyTorch {peer:.2e}",
        flush=True,
    )
    return own, peer


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--device", default="cuda" if hl.gpu_count() else "cpu", choices=["cpu", "cuda"], help="for both")
    add("--executor", default="auto", help="hotloop's")
    add("--precision", default="auto", help="hotloop's")
    add("--widths", type=int, nargs="+", default=[3, 64, 64, 64, 64, 1], help="the last must be 1")
    add("--batch", type=int, default=8192, help="points inside, and on the boundary")
    add("--epochs", type=int, default=125, help=f"of {BATCHES} steps each")
    add("--seeds", type=int, default=3, help="the number of runs")
    add("--limit", type=float, default=1.5, help="fail if the ratio of the errors is above this")
    args = parser.parse_args()
    torch.set_float32_matmul_precision("highest")
    runs = [errors(seed, args) for seed in range(args.seeds)]
    ratio = statistics.geometric_mean(own / peer for own, peer in runs)
    print(f"hotloop's error is {ratio:.2f} times PyTorch's, as a geometric mean.")
    return int(not ratio <= args.limit)


if __name__ == "__main__":
    sys.exit(main())

"""The shapes to benchmark: named workloads, random draws and a grid."""

import random
from dataclasses import dataclass, replace
from itertools import pairwise

DROPOUT = 0.1
IMAGE_SIDE = 28
CHANNELS = (1, 16, 32)  # each step is a padded 3x3 convolution, a ReLU and 2x2 max pooling
LOSSES = ("mse", "cross-entropy")


@dataclass(frozen=True)
class Case:
    """An MLP with biases and ReLU, and the batch it trains or predicts on."""

    name: str
    group: str  # "named", "custom", "random" or "grid"
    widths: tuple[int, ...]
    batch: int
    loss: str = "mse"
    inference: bool = False
    modern: bool = False  # LayerNorm, GELU and Dropout in place of each ReLU, and AdamW
    members: int = 0  # if not 0, a step is that of so many independent models
    # "vae", whose middle width is the sample's; "conv", with convolutions in front; or "pinn", with tanh,
    # which fits its Laplacian to the targets in tf32
    kind: str = ""

    @property
    def heavy(self) -> bool:
        """Whether a step keeps a large GPU busy for some hundreds of microseconds."""
        weights = sum(inputs * outputs for inputs, outputs in pairwise(self.widths))
        flops = 6 * max(self.members, 1) * self.batch * weights
        return flops >= 1e10 or self.batch >= 100_000 or self.kind == "pinn"

    @property
    def unrolled_steps(self) -> int:
        """Steps in one launch of a peer, each on a ready-made batch of its own."""
        return 4 if self.heavy else 20


_FIELD = Case("field", "named", (32, 64, 64, 64, 3), 262_144)
WORKLOADS = {
    case.name: case
    for case in (
        Case("mnist", "named", (784, 256, 256, 10), 256, "cross-entropy"),
        Case("table", "named", (32, 128, 128, 1), 256),
        Case("table-modern", "named", (32, 128, 128, 1), 256, modern=True),
        Case("sweep", "named", (32, 128, 128, 1), 256, members=256),
        _FIELD,
        Case("wide", "named", (1024, 4096, 4096, 4096, 1024), 8192),
        Case("vae", "named", (784, 400, 20, 400, 784), 128, kind="vae"),
        Case("conv", "named", (784, 128, 10), 256, "cross-entropy", kind="conv"),
        Case("pinn", "named", (3, 64, 64, 64, 64, 1), 8192, kind="pinn"),
        replace(_FIELD, name="field-inference", inference=True),
    )
}


def random_cases(count: int, seed: int) -> list[Case]:
    """Draws ordinary small networks, uniformly in every dimension."""
    rng = random.Random(seed)
    cases = []
    for index in range(count):
        inputs, outputs = rng.randint(1, 1024), rng.randint(1, 100)
        hidden = rng.sample(range(8, 513), rng.randint(1, 8))
        batch = rng.randint(32, 1024)
        loss = rng.choice(LOSSES) if outputs > 1 else "mse"
        widths = (inputs, *hidden, outputs)
        cases.append(Case(f"random-{index}", "random", widths, batch, loss))
    return cases


def grid_cases() -> list[Case]:
    """Three equal hidden layers, over width and batch size."""
    return [
        Case(f"grid-{width}x{batch}", "grid", (32, width, width, width, 1), batch)
        for width in (32, 128, 512)
        for batch in (32, 512, 8192, 131_072)
    ]

"""The initial weights and the learnable data that every peer starts from."""

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from cases import CHANNELS, IMAGE_SIDE, Case

LEARNING_RATE = 1e-3
_CHECKED_ROWS = 64
_TOLERANCE = 0.05


class Problem:
    """NumPy arrays: `layers` of (weight [out, in], bias), `norms` of (gain, bias), and a batch a step.

    With members, each array of `layers` has one more axis in front. They all read the same batch.
    """

    def __init__(self, case: Case) -> None:
        rng = np.random.default_rng(0)

        def uniform(bound: float, *shape: int) -> Any:
            return (2 * rng.random(shape, np.float32) - 1) * bound

        self.members = case.members
        front = (case.members,) if case.members else ()
        self.kind = case.kind
        shapes: list[tuple[int, ...]] = [(outputs, inputs) for inputs, outputs in pairwise(case.widths)]
        if case.kind == "vae":
            shapes[1] = (2 * shapes[1][0], shapes[1][1])
        if case.kind == "conv":
            shapes[0] = (shapes[0][0], CHANNELS[-1] * (IMAGE_SIDE // 2 ** (len(CHANNELS) - 1)) ** 2)
            shapes[:0] = [(filters, channels, 3, 3) for channels, filters in pairwise(CHANNELS)]
        bounds = [prod(shape[1:]) ** -0.5 for shape in shapes]
        self.layers = [
            (uniform(bound, *front, *shape), uniform(bound, *front, shape[0]))
            for shape, bound in zip(shapes, bounds, strict=True)
        ]
        hidden = case.widths[1:-1] if case.modern else ()
        self.norms = [(np.ones(width, np.float32), np.zeros(width, np.float32)) for width in hidden]
        self.inputs = uniform(1, case.unrolled_steps, case.batch, case.widths[0])
        # Each output is the difference of two inputs, scaled unequally so that it is
        # not zero where they are the same input.
        first, second = rng.integers(case.widths[0], size=(2, case.widths[-1]))
        scores = self.inputs.take(first, -1) - 0.5 * self.inputs.take(second, -1)
        self.targets = scores if case.loss == "mse" else scores.argmax(-1)
        if case.kind == "vae":
            self.inputs **= 4  # shades from 0 to 1, mostly dark
            self.targets = self.targets[..., :0]
        if case.kind == "pinn":
            self.inputs = np.abs(self.inputs)
            self.targets = np.sin(np.pi * np.square(self.inputs).sum(-1, keepdims=True))

    def check_predictions(self, outputs: list[Any]) -> None:
        """Raises unless every batch's output matches an fp32 forward pass."""
        for index, (batch, output) in enumerate(zip(self.inputs, outputs, strict=True)):
            hidden = batch[-_CHECKED_ROWS:]
            for weight, bias in self.layers:
                expected = hidden @ weight.T + bias
                hidden = np.maximum(expected, 0)
            error = np.abs(output[-_CHECKED_ROWS:] - expected).max()
            if not error <= _TOLERANCE * np.abs(expected).max():
                raise RuntimeError(f"the output of batch {index} is off by {error:.3g}")

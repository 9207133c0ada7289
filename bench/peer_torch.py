"""PyTorch at its fastest.

On a GPU: `torch.compile`, bf16 products on fp32 weights and fused Adam, with many steps
in one CUDA graph. On a CPU: eager fp32 with fused Adam.
"""

import gc
from collections.abc import Callable
from typing import Any

import torch
from cases import DROPOUT, IMAGE_SIDE, Case
from problem import LEARNING_RATE, Problem
from timing import Job
from torch import Tensor
from torch.nn import functional

Layers = list[tuple[Tensor, Tensor]]


def forward(layers: Layers, x: Tensor) -> Tensor:
    """Computes in the type of `x`. Explicit casts, unlike autocast, cache nothing."""
    for index, (weight, bias) in enumerate(layers):
        x = x.relu() if index else x
        x = functional.linear(x, weight.to(x.dtype), bias.to(x.dtype))
    return x.float()


def forward_with_epilogues(layers: Layers, x: Tensor) -> Tensor:
    """Leaves bias and ReLU to cuBLASLt, where `torch.compile` adds a kernel for them."""
    for weight, bias in layers[:-1]:
        x = torch._addmm_activation(bias, x, weight.T)
    return functional.linear(x, *layers[-1]).float()


def modern_forward(layers: Layers, norms: Layers, x: Tensor) -> Tensor:
    for layer, (gain, bias) in zip(layers, norms, strict=False):
        hidden = functional.layer_norm(forward([layer], x), gain.shape, gain, bias)
        x = functional.dropout(functional.gelu(hidden), DROPOUT).to(x.dtype)
    return forward(layers[-1:], x)


def batch_loss(layers: Layers, norms: Layers, x: Tensor, y: Tensor) -> Tensor:
    outputs = modern_forward(layers, norms, x) if norms else forward(layers, x)
    if y.is_floating_point():
        return functional.mse_loss(outputs, y.float())
    return functional.cross_entropy(outputs, y)


def vae_loss(layers: Layers, _norms: Layers, x: Tensor, _y: Tensor) -> Tensor:
    mean, log_variance = forward(layers[:2], x).chunk(2, 1)
    z = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
    logits = forward(layers[2:], z.to(x.dtype))
    divergence = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum()
    return (
        functional.binary_cross_entropy_with_logits(logits, x.float(), reduction="sum") + divergence
    ) / len(x)


def conv_loss(layers: Layers, norms: Layers, x: Tensor, y: Tensor) -> Tensor:
    x = x.view(-1, 1, IMAGE_SIDE, IMAGE_SIDE)
    for weight, bias in layers[:-2]:
        filters = weight.to(x.dtype, memory_format=torch.channels_last)
        x = functional.max_pool2d(functional.conv2d(x, filters, bias.to(x.dtype), padding=1).relu(), 2)
    return batch_loss(layers[-2:], norms, x.flatten(1), y)


def pinn_loss(layers: Layers, _norms: Layers, x: Tensor, f: Tensor) -> Tensor:
    """Carries the value, its slopes and its Laplacian forward."""
    value, slopes, laplacian = functional.linear(x, *layers[0]), layers[0][0].T[:, None], x.new_zeros(())
    for weight, bias in layers[1:]:
        y = value.tanh()
        rate = 1 - y * y
        laplacian = (rate * (laplacian - 2 * y * slopes.square().sum(0))) @ weight.T
        value, slopes = functional.linear(y, weight, bias), (rate * slopes) @ weight.T
    return functional.mse_loss(laplacian, f)


LOSSES = {"": batch_loss, "vae": vae_loss, "conv": conv_loss, "pinn": pinn_loss}


def members_loss(layers: Layers, _norms: Layers, x: Tensor, y: Tensor) -> Tensor:
    """The sum of the members' losses, from batched products."""
    members = len(layers[0][0])
    x = x.expand(members, *x.shape)
    for index, (weight, bias) in enumerate(layers):
        x = x.relu() if index else x
        x = torch.baddbmm(bias.to(x.dtype).unsqueeze(1), x, weight.to(x.dtype).mT)
    y = y.expand(members, *y.shape)
    if y.is_floating_point():
        return members * functional.mse_loss(x.float(), y.float())
    return members * functional.cross_entropy(x.float().flatten(0, 1), y.flatten())


class Peer:
    def __init__(self, device: str) -> None:
        self.device = device
        self.cuda = device == "cuda"
        self.dtype = torch.float32
        self.version = f"PyTorch {torch.__version__}"
        if self.cuda:
            # Capture needs a side stream. Using that one for everything keeps autograd's
            # nodes on it, and cuBLAS from holding a workspace for a second.
            torch.cuda.set_stream(torch.cuda.Stream())
            torch.set_float32_matmul_precision("high")  # tf32, for pinn
        else:
            # Adam's moments for dead units decay into slow denormal numbers.
            torch.set_flush_denormal(True)

    def prepare(self, case: Case) -> list[Job]:
        torch.compiler.reset()
        gc.collect()
        self.dtype = torch.bfloat16 if self.cuda and case.kind != "pinn" else torch.float32
        problem = Problem(case)
        if not case.inference:
            return [self._training(problem)]
        return [
            self._inference(problem, "compiled" if self.cuda else "eager", self._compile(forward)),
            self._inference(problem, "epilogues", forward_with_epilogues),
        ]

    def _training(self, problem: Problem) -> Job:
        layers = self._layers(problem, torch.float32)
        norms = [
            (torch.tensor(gain, device=self.device), torch.tensor(bias, device=self.device))
            for gain, bias in problem.norms
        ]
        parameters = [tensor.requires_grad_() for layer in layers + norms for tensor in layer]
        kind = torch.optim.AdamW if norms else torch.optim.Adam
        adam = kind(parameters, LEARNING_RATE, fused=True, capturable=self.cuda)
        inputs, targets = self._batches(problem.inputs), self._batches(problem.targets)
        compiled_loss = self._compile(members_loss if problem.members else LOSSES[problem.kind])

        def step(x: Tensor, y: Tensor) -> Tensor:
            # With no old gradient, backward hands over its buffer instead of adding to
            # one. Under capture that buffer has a fixed address in the graph's pool.
            adam.zero_grad(set_to_none=True)
            loss = compiled_loss(layers, norms, x, y)
            loss.backward()
            adam.step()
            return loss.detach()

        def steps() -> list[Tensor]:
            return [step(x, y) for x, y in zip(inputs, targets, strict=True)]

        first_loss = torch.stack(steps()).mean().item()
        adam.zero_grad(set_to_none=True)
        launch, losses = self._capture(steps)

        def finish() -> dict[str, Any]:
            result = {"first_loss": first_loss, "last_loss": torch.stack(losses).mean().item()}
            if self.cuda:
                result["peak_device_bytes"] = torch.cuda.max_memory_allocated()
                result["dataset_bytes"] = sum(batch.nbytes for batch in inputs + targets)
            return result

        form = "compiled" if self.cuda else "eager"
        return Job(form, len(inputs), launch, self._synchronize, finish)

    def _inference(self, problem: Problem, form: str, predict: Callable[[Layers, Tensor], Tensor]) -> Job:
        layers = self._layers(problem, self.dtype)
        inputs = self._batches(problem.inputs)

        def calls() -> list[Tensor]:
            return [predict(layers, x) for x in inputs]

        calls()
        launch, outputs = self._capture(calls)

        def finish() -> dict[str, Any]:
            problem.check_predictions([output.cpu().numpy() for output in outputs])
            return {}

        return Job(form, len(inputs), launch, self._synchronize, finish)

    def _capture(self, work: Callable[[], list[Tensor]]) -> tuple[Callable[[], None], list[Tensor]]:
        """Returns a function that repeats `work`, and the list its results appear in.

        `work` must have run once, since nothing may compile or tune under capture.
        """
        results: list[Tensor] = []

        def run() -> None:
            results[:] = work()

        if not self.cuda:
            return run, results
        torch.cuda.reset_peak_memory_stats()  # forgets the autotuner's scratch buffers
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            run()

        def replay(_owner: object = work) -> None:
            # The graph holds bare addresses; `work` owns the tensors behind them.
            graph.replay()

        return replay, results

    def _compile(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return torch.compile(function, fullgraph=True, dynamic=False) if self.cuda else function

    def _layers(self, problem: Problem, dtype: torch.dtype) -> Layers:
        def upload(array: Any) -> Tensor:
            return torch.tensor(array, device=self.device).to(dtype)

        return [(upload(weight), upload(bias)) for weight, bias in problem.layers]

    def _batches(self, arrays: Any) -> list[Tensor]:
        """One allocation a batch: compiled code would copy a misaligned view."""
        batches = (torch.tensor(array, device=self.device) for array in arrays)
        return [x.to(self.dtype) if x.is_floating_point() else x for x in batches]

    def _synchronize(self) -> None:
        if self.cuda:
            torch.cuda.synchronize()

"""A model's passes on PyTorch's tensors, and their node in its autograd."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.dlpack import to_dlpack

from hotloop import _core
from hotloop._errors import DeviceError
from hotloop._model import Sequential, native_of


class Slot(NamedTuple):
    """A parameter's place in the flat weights, and in their gradients."""

    name: str
    shape: Sequence[int]
    offset: int
    is_trained: bool
    is_tracked: bool

    def within(self, flat: torch.Tensor) -> torch.Tensor:
        return flat[self.offset : self.offset + math.prod(self.shape)].view(self.shape)


class Passes:
    """Brings the model to the device. A module's tensors are in the order of `slots`."""

    def __init__(self, model: Sequential, device: torch.device, precision: str, seed: int) -> None:
        self.require_usable(device)
        with model._lock:
            self.native = _core.ModelPasses(native_of(model), str(device), precision, seed)
        self.slots = [Slot(*own) for own in self.native.slots()]
        self.weights = torch.from_dlpack(self.native.weights())
        self.device = self.weights.device
        self.input_width, self.output_width = model.input_width, model.output_width
        self.layout = [(own.shape, own.stride(), own.data_ptr()) for own in self.views()]

    @staticmethod
    def require_usable(device: torch.device) -> None:
        if device.type not in ("cpu", "cuda"):
            raise DeviceError(f"hotloop runs on cpu and cuda, and not on {device}")

    def views(self) -> list[torch.Tensor]:
        """Of the weights. PyTorch takes them for unrelated, so it counts the changes to each apart."""
        return [torch.from_dlpack(to_dlpack(slot.within(self.weights))) for slot in self.slots]

    def empty(self, *shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def flat(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        """The model's weights, or a copy of the tensors if some other has taken the place of a view."""
        if [(own.shape, own.stride(), own.data_ptr()) for own in tensors] == self.layout:
            return self.weights
        flat = torch.zeros_like(self.weights)
        for slot, own in zip(self.slots, tensors, strict=True):
            if (list(own.shape), own.dtype, own.device) != (slot.shape, flat.dtype, flat.device):
                raise RuntimeError(
                    f"{slot.name} must be {flat.dtype} {slot.shape} on {flat.device}, "
                    f"but is {own.dtype} {list(own.shape)} on {own.device}"
                )
            slot.within(flat).copy_(own)
        return flat

    def arguments(
        self, weights: torch.Tensor, inputs: torch.Tensor, training: bool, draw: torch.Tensor | None
    ) -> tuple[object, object, bool, int, int]:
        stream = torch.cuda.current_stream(self.device).cuda_stream if weights.is_cuda else 0
        return shared(weights), shared(inputs), training, 0 if draw is None else draw.data_ptr(), stream


def shared(tensor: torch.Tensor | None) -> object:
    return None if tensor is None else to_dlpack(tensor.resolve_neg())


class Pass(torch.autograd.Function):  # type: ignore[misc]
    """It saves only what it was given: the backward pass computes the forward pass again."""

    @staticmethod
    def forward(
        ctx: Any, passes: Passes, training: bool, inputs: torch.Tensor, *tensors: torch.Tensor
    ) -> torch.Tensor:
        # PyTorch's generator obeys its seed, is restored by checkpointing, and advances in a graph's replay.
        draw = torch.randint(2**62, (), device=passes.device) if passes.native.draws(training) else None
        weights = passes.flat(tensors)
        outputs = passes.empty(inputs.shape[0], passes.output_width)
        passes.native.forward(passes.arguments(weights, inputs, training, draw), shared(outputs))

        # Running statistics move with each call in training, and its backward pass does not depend on them.
        ctx.moved = {i: tensors[i] for i, slot in enumerate(passes.slots) if training and slot.is_tracked}
        for i, own in ctx.moved.items():
            if weights is passes.weights:
                torch.autograd.graph.increment_version(own)
            else:
                own.copy_(passes.slots[i].within(weights))
        ctx.passes, ctx.training = passes, training
        ctx.save_for_backward(
            inputs, draw, *[None if i in ctx.moved else own for i, own in enumerate(tensors)]
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, output_gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "hotloop.torch.Module has no double backward, so it cannot take create_graph=True. "
                "A hotloop.Module can take derivatives inside the model"
            )
        passes: Passes = ctx.passes
        inputs, draw, *saved = ctx.saved_tensors
        weights = passes.flat([ctx.moved.get(i, own) for i, own in enumerate(saved)])
        _, _, wants_inputs, *wanted = ctx.needs_input_grad
        gradients = torch.empty_like(weights) if any(wanted) else None
        input_gradient = passes.empty(*inputs.shape) if wants_inputs else None
        passes.native.backward(
            passes.arguments(weights, inputs, ctx.training, draw),
            (shared(output_gradient), shared(gradients), shared(input_gradient)),
        )
        each = [
            gradients.as_strided(shape, strides, slot.offset) if gradients is not None and wants else None
            for slot, (shape, strides, _), wants in zip(passes.slots, passes.layout, wanted, strict=True)
        ]
        return None, None, input_gradient, *each

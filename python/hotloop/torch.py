"""A hotloop model as a module of PyTorch. `import hotloop` does not import this."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from hotloop._checks import of_type, string
from hotloop._model import Sequential, native_of
from hotloop._torch_passes import Pass, Passes

if TYPE_CHECKING:
    from typing_extensions import Self

    from hotloop._trainer import Precision

__all__ = ["Module"]


class _Branch(torch.nn.Module):  # type: ignore[misc]
    """Gives the tensors of a layer their names."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if "running_mean" in self._buffers:
            state.pop(prefix + "num_batches_tracked", None)  # PyTorch's BatchNorm has it, and ours has not.
        super()._load_from_state_dict(state, prefix, *rest)


class Module(torch.nn.Module):  # type: ignore[misc]
    """A `torch.nn.Module` whose forward and backward passes run in hotloop, on PyTorch's current stream.

    Its parameters and buffers have the model's names and share its memory, so the model follows what an
    optimizer does. It starts where the model's parameters are. Those that a model does not have yet are drawn
    on PyTorch's default device, with a seed from PyTorch's generator.

    Args:
        model: The layers and their parameters.
        precision: How matrix products round. "auto" is bf16 on a GPU that has it, and otherwise fp32.
    """

    def __init__(self, model: Sequential, *, precision: Precision = "auto") -> None:
        super().__init__()
        is_new = not native_of(model).has_parameters
        known = [] if is_new else [own.device for own in model.parameters().values()]
        device = torch.device(known[0]) if known else torch.empty(0).device
        seed = int(torch.randint(2**62, (), device="cpu")) if is_new else 0
        self._model = model
        self._precision = string(precision, "precision")
        self._passes = Passes(model, device, precision, seed)
        self._places: list[tuple[torch.nn.Module, str]] = []
        for slot, view in zip(self._passes.slots, self._passes.views(), strict=True):
            *path, name = slot.name.split(".")
            owner = self
            for step in path:
                if step not in owner._modules:
                    owner.add_module(step, _Branch())
                owner = owner._modules[step]
            if slot.is_trained:
                owner.register_parameter(name, torch.nn.Parameter(view))
            else:
                owner.register_buffer(name, view)
            self._places.append((owner, name))

    @property
    def model(self) -> Sequential:
        """The model that it shares its parameters with. A copy of the module has its own."""
        return self._model

    def unfused_reason(self, rows: int) -> str:
        """Why passes on so many rows run node by node, or "" if they are fused."""
        return self._passes.native.unfused_reason(of_type(rows, int, "rows must be an integer"))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """The outputs in float32. Inputs are [..., input width], or else rows with several axes each."""
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self._run)(inputs)
        return self._run(inputs)

    def _run(self, inputs: torch.Tensor) -> torch.Tensor:
        passes, width = self._passes, self._passes.input_width
        of_type(inputs, torch.Tensor, "the inputs must be a torch.Tensor")
        if not inputs.is_floating_point() or inputs.layout != torch.strided:
            raise TypeError(f"the inputs must be dense floats, but are {inputs.dtype} in {inputs.layout}")
        if inputs.device != passes.device:
            raise RuntimeError(f"the module is on {passes.device}, but the inputs are on {inputs.device}")
        if inputs.dtype not in (torch.float32, torch.bfloat16):
            inputs = inputs.float()
        shape = inputs.shape
        if shape[-1:] == (width,):
            rows = shape[:-1]
        elif len(shape) > 2 and math.prod(shape[1:]) == width:
            rows = shape[:1]
        else:
            raise ValueError(f"the inputs are {list(shape)}, but the model needs [..., {width}]")
        matrix = inputs if len(shape) == 2 else inputs.reshape(math.prod(rows), width)
        outputs = Pass.apply(passes, self.training, matrix, *self._tensors())
        return outputs if len(rows) == 1 else outputs.view(*rows, passes.output_width)

    def _tensors(self) -> Sequence[torch.Tensor]:
        return [getattr(owner, name) for owner, name in self._places]

    def _move_model(self, device: torch.device) -> None:
        """Gives the model the tensors' values there, and the tensors its memory."""
        self._passes = Passes(self._model, device, self._precision, 0)
        for tensor, view in zip(self._tensors(), self._passes.views(), strict=True):
            tensor.data = view.copy_(tensor.detach())

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """What `to`, `cuda`, `half` and their like call."""
        target = fn(torch.empty(0, dtype=torch.float32, device=self._passes.device))
        if target.dtype != torch.float32:
            raise TypeError(
                f"the parameters stay float32, and cannot become {target.dtype}: "
                "`precision` says how products round"
            )
        Passes.require_usable(target.device)
        super()._apply(fn, recurse)
        if target.device != self._passes.device:
            self._move_model(target.device)
        return self

    def __repr__(self) -> str:
        return "hotloop.torch.Module(\n  " + repr(self._model).replace("\n", "\n  ") + "\n)"

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_passes": str(self._passes.device)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        tensors = self._tensors()
        self._move_model(tensors[0].device if tensors else torch.device(state["_passes"]))

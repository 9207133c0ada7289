"""A chain of layers and their parameters."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

from hotloop import _core, _files, _pickles
from hotloop._arrays import Dataset, Tensor, borrow_inputs, inputs_and_scale, scale_for
from hotloop._checks import of_type, string
from hotloop._files import PathLike
from hotloop._layers import Layer, Link, Residual, make_layers
from hotloop._locks import AllOf

if TYPE_CHECKING:
    from hotloop._arrays import Array

    Chain: TypeAlias = tuple["Layer | Sequential", ...]


class Sequential(Link):
    """A model: a chain of layers and their parameters.

    The parameters come into being at first use. A Trainer draws them from its seed, on its device; any other
    first use draws them from seed 0. A pickled model comes back on the CPU.

    Models nest, as in Sequential(encoder, decoder). The whole shares the parameters of its parts, and draws
    only those that they do not have yet.
    """

    def __init__(self, *layers: Layer | Sequential) -> None:
        self._adopt(_core.Sequential(make_layers(layers)), layers)

    def _adopt(self, native: _core.Sequential, layers: Chain) -> None:
        self._native = native
        self._layers = layers  # Empty for a model from a file. They keep the initializers for a pickle.
        # Calls run without the GIL. The model's trainers share its lock, and so do the models that nest it.
        self._locks: list[threading.RLock] = [threading.RLock()]
        self._locks += (lock for part in models_in(layers) for lock in part._locks)
        self._lock = self._locks[0] if len(self._locks) == 1 else AllOf(self._locks)

    @classmethod
    def _of(cls, native: _core.Sequential, layers: Chain = ()) -> Sequential:
        """`native` has those layers, but does not share the parameters of the models among them."""
        model = cls.__new__(cls)
        model._adopt(native, tuple(map(unshared, layers)))
        return model

    def _make(self) -> _core.Layer:
        return self._native.as_layer()

    @classmethod
    def load(cls, path: PathLike, *, device: str = "auto") -> Sequential:
        """Reads a file that `save` or `Trainer.save_checkpoint` wrote."""
        return cls._of(_core.load_model(_files.existing(path), string(device, "device")))

    @property
    def input_width(self) -> int:
        """The number of features in a row."""
        return self._native.input_width

    @property
    def output_width(self) -> int:
        """The number of outputs for a row."""
        return self._native.output_width

    @property
    def input_scale(self) -> float:
        """The Dataset.input_scale of its latest training, which clones, files and pickles keep.

        A Trainer applies it to integer inputs without a scale of their own. Floats count as scaled already.
        """
        return self._native.input_scale

    def __call__(self, inputs: Dataset | Array) -> Tensor:
        """The outputs in evaluation mode, computed in float32 where the parameters are.

        `Trainer.predict` is faster on many rows, and treats inputs and their scale in the same way.
        """
        rows, given = inputs_and_scale(inputs)
        with self._lock:
            return self._native.outputs(borrow_inputs(rows, scale_for(rows, given, self.input_scale)))

    def initialize(self, seed: int, *, device: str = "auto") -> None:
        """Draws all parameters anew. A seed gives the same values on every device."""
        if not 0 <= of_type(seed, Integral, "seed must be an integer") < 2**64:
            raise ValueError(f"seed must be from 0 to below 2**64, but got {seed}")
        with self._lock:
            self._native.initialize(seed, string(device, "device"))

    def parameters(self) -> dict[str, Tensor]:
        """Views by PyTorch's names, such as "2.weight".

        They stay attached until the model moves to another device, or into a model that nests it.
        """
        with self._lock:
            return self._native.parameters()

    def clone(self) -> Sequential:
        """The same layers, with a copy of the parameters. For new ones, call `initialize` on the copy."""
        with self._lock:
            return self._of(self._native.clone(), self._layers)

    def save(self, path: PathLike) -> None:
        """Writes the layers and the parameters as safetensors. The file is replaced whole or not at all."""
        with self._lock:
            self._native.save(_files.checked(path))

    def load_parameters(self, path: PathLike) -> None:
        """Fills the model from safetensors with the same names and shapes, such as a PyTorch state dict."""
        with self._lock:
            self._native.load_parameters(_files.existing(path))

    def export_onnx(self, path: PathLike) -> None:
        """Writes the model for ONNX runtimes, in evaluation mode and float32."""
        with self._lock:
            self._native.export_onnx(_files.checked(path))

    def export_c_header(self, path: PathLike, *, prefix: str = "model") -> None:
        """Writes the model as C99. `prefix` begins every name that the header defines."""
        with self._lock:
            self._native.export_c_header(_files.checked(path), string(prefix, "prefix"))

    def __repr__(self) -> str:
        return self._native.summary().rstrip()

    def __copy__(self) -> Sequential:
        return copy.deepcopy(self)  # The state refers to nested models, which a copy must leave alone.

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            file = _files.to_bytes(self.save) if self._native.has_parameters else None
        return _pickles.stamped(layers=self._layers, file=file)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        layers, file = state["layers"], state["file"]
        if not layers:
            self._adopt(_files.from_bytes(lambda path: _core.load_model(path, "cpu"), file), ())
            return
        self._adopt(_core.Sequential(make_layers(layers)), layers)
        if file is not None:
            self.initialize(0, device="cpu")
            _files.from_bytes(self.load_parameters, file)


def models_in(layers: Chain) -> Iterator[Sequential]:
    for layer in layers:
        if isinstance(layer, Sequential):
            yield layer
        elif isinstance(layer, Residual):
            yield from models_in(layer.layers)


def unshared(layer: Layer | Sequential) -> Layer | Sequential:
    """The same description, with new models in place of nested ones."""
    if isinstance(layer, Sequential):
        return Sequential(*map(unshared, layer._layers)) if layer._layers else layer.clone()
    return Residual(*map(unshared, layer.layers)) if isinstance(layer, Residual) else layer


def native_of(model: Sequential) -> _core.Sequential:
    return of_type(model, Sequential, "expected a hotloop.Sequential")._native

"""A chain of layers and their parameters."""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from hotloop import _core, _files, _locks, _pickles
from hotloop._arrays import Dataset, Tensor, borrow_inputs, inputs_and_scale, scale_for
from hotloop._checks import of_type, string
from hotloop._files import PathLike
from hotloop._layers import Link, Residual, make_layer
from hotloop._module import Module
from hotloop._var import Var

if TYPE_CHECKING:
    from hotloop._arrays import Array
    from hotloop._layers import AnyLayer

    # None stands for a layer with a Module, of which the model has only the record.
    Chain: TypeAlias = tuple["AnyLayer | None", ...]


class Sequential(Link):
    """A model: a chain of layers and their parameters.

    The parameters come into being at first use. A Trainer draws them from its seed, on its device; any other
    first use draws them from seed 0. A pickled model comes back on the CPU.

    Models nest, as in Sequential(encoder, decoder). The whole shares the parameters of its parts, and draws
    only those that they do not have yet.
    """

    def __init__(self, *layers: AnyLayer) -> None:
        self._build(layers, ())

    def _build(self, layers: Chain, records: Sequence[_core.Layer]) -> None:
        with _locks.gathered() as locks:
            made = [
                records[i] if own is None and records else make_layer(own) for i, own in enumerate(layers)
            ]
            self._adopt(_core.Sequential(made), layers, locks)

    def _adopt(self, native: _core.Sequential, layers: Chain, locks: list[threading.RLock]) -> None:
        self._native = native
        self._layers = layers  # Empty for a model from a file. They keep the initializers for a pickle.
        # Calls run without the GIL. The model's trainers share its lock, and so do the models that nest it.
        self._locks = locks
        self._lock = _locks.all_of(locks)

    @classmethod
    def _of(cls, native: _core.Sequential, layers: Chain = ()) -> Sequential:
        """`native` has those layers, but does not share the parameters of the models among them."""
        model = cls.__new__(cls)
        model._adopt(native, tuple(map(unshared, without_modules(layers))), [threading.RLock()])
        return model

    def _make(self) -> _core.Layer:
        _locks.share(self._locks)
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

    @overload
    def __call__(self, inputs: Var) -> Var: ...
    @overload
    def __call__(self, inputs: Dataset | Array) -> Tensor: ...
    def __call__(self, inputs: Var | Dataset | Array) -> Var | Tensor:
        """The outputs in evaluation mode, computed in float32 where the parameters are.

        `Trainer.predict` is faster on many rows, and treats inputs and their scale in the same way.
        Given a Var, the model becomes a part of the Module or the Objective that is being traced.
        """
        if isinstance(inputs, Var):
            return _core.apply_layer("", self._make(), inputs._native)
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
        return _pickles.stamped(
            layers=self._layers if file is None else without_modules(self._layers), file=file
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        layers, file = state["layers"], state["file"]
        records: Sequence[_core.Layer] = ()
        if not layers or None in layers:
            loaded = _files.from_bytes(lambda path: _core.load_model(path, "cpu"), file)
            if not layers:
                self._adopt(loaded, (), [threading.RLock()])
                return
            records = loaded.layers()
        self._build(layers, records)
        if file is not None:
            self.initialize(0, device="cpu")
            _files.from_bytes(self.load_parameters, file)


def has_module(layer: AnyLayer | None) -> bool:
    """A nested model answers for its own."""
    return (
        any(map(has_module, layer.layers))
        if isinstance(layer, Residual)
        else isinstance(layer, Module | None)
    )


def without_modules(layers: Chain) -> Chain:
    return tuple(None if has_module(layer) else layer for layer in layers)


def unshared(layer: Any) -> Any:
    """The same description, with new models in place of nested ones."""
    if isinstance(layer, Sequential):
        is_described = layer._layers and not any(map(has_module, layer._layers))
        return Sequential(*map(unshared, layer._layers)) if is_described else layer.clone()
    return Residual(*map(unshared, layer.layers)) if isinstance(layer, Residual) else layer


def native_of(model: Sequential) -> _core.Sequential:
    return of_type(model, Sequential, "expected a hotloop.Sequential")._native

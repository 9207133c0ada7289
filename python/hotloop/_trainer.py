"""Trains, evaluates and runs a model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from hotloop import _core, _files, _pickles
from hotloop._arrays import (
    FLOATS,
    INTEGERS,
    Dataset,
    Tensor,
    as_dataset,
    borrow_inputs,
    borrow_rows,
    inputs_and_scale,
    scale_for,
    stream_handle,
    warn_of_conversions,
)
from hotloop._checks import require_strings
from hotloop._doubts import column_names, warn
from hotloop._errors import DeviceError
from hotloop._files import PathLike
from hotloop._model import Sequential, native_of
from hotloop._objective import Objective
from hotloop._optimizer import AnyOptimizer, require_outside_update
from hotloop._recipe import CrossEntropy, Loss, Schedule

if TYPE_CHECKING:
    import threading

    from hotloop._arrays import Array

Executor: TypeAlias = Literal["auto", "eager", "graph", "fused"]
Precision: TypeAlias = Literal["auto", "fp32", "tf32", "bf16"]


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters with a rate or a decay of their own. What is None is the optimizer's."""

    parameters: Sequence[str]
    """Named as in a Trainer's `frozen`."""
    _: KW_ONLY
    lr: float | None = None
    weight_decay: float | None = None

    def __post_init__(self) -> None:
        require_strings(self.parameters, "a group's parameters")


@dataclass(frozen=True)
class Metrics:
    """How a model does on some rows."""

    rows: int
    loss: float
    accuracy: float
    """From 0 to 1. NaN unless the loss is a cross-entropy."""


@dataclass(frozen=True)
class Epoch:
    """One pass over the training rows."""

    number: int
    """Counted from 1 over the trainer's life."""
    loss: float
    """The mean over its rows, each taken when its batch was trained."""
    validation: Metrics | None


@dataclass(frozen=True)
class FitResult:
    """What a call of `Trainer.fit` did."""

    epochs: list[Epoch]
    """Those that were completed."""
    steps: int
    seconds: float
    """Spent in steps, callbacks aside."""
    setup_seconds: float
    """Spent before the first step: upload, checks, compiling."""
    stopped: bool
    """Whether `stop` ended the call early."""
    best: Epoch | None
    """With `patience`, the epoch whose weights were restored."""


class Placed:
    """What a trainer and a population tell of where they run. None of these is ever "auto"."""

    _native: _core.Placed

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._native.device

    @property
    def executor(self) -> str:
        """How a step runs: "eager", "graph" or "fused"."""
        return self._native.executor

    @property
    def precision(self) -> str:
        """How matrix products round: "fp32", "tf32" or "bf16"."""
        return self._native.precision

    @property
    def executor_reason(self) -> str:
        """One sentence on why that executor runs."""
        return self._native.executor_reason


def options_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """Picks Trainer's keyword arguments, which a Population shares, from those of a constructor."""
    return {name: arguments[name] for name in Trainer.__init__.__kwdefaults__ or ()}


def named_stream(stream: object) -> int | None:
    return None if stream is None else stream_handle(stream)


class Trainer(Placed):
    """Trains, evaluates and runs a model. It shares the model's parameters, and moves them to `device`.

    Trainer(objective, optimizer) does the same for all the models of an Objective. They give their outputs
    themselves, so it has no `model`, and refuses `predict`, `forward` and `input_gradient`.

    Methods that take rows take a Dataset, or inputs and targets. Calls from several threads take turns.
    Unpickled where its GPU is absent, a trainer warns and runs on the CPU.

    Args:
        batch: The rows of a step.
        schedule: Changes the optimizer's rate. None is Constant().
        seed: Seeds the shuffle and dropout. It draws the parameters only if the model has none yet: any
            earlier use, even `parameters()`, has drawn them. `Sequential.initialize` draws them anew.
        device: "auto", "cpu", "cuda" or "cuda:N".
        executor: How a step runs. All do the same training, up to rounding.
        precision: How matrix products round. "auto" is bf16 on a GPU that has it, and otherwise fp32.
        warmup: Step t of the first `warmup` takes t / warmup of the rate.
        clip_norm: If above 0, the whole gradient is scaled down to at most this length.
        average_decay: If above 0, the decay of a moving average of the weights. See `average`.
        frozen: What the optimizer leaves alone: parameters such as "2.bias", layers such as "0", or all with
            one ending, such as "*.bias".
        groups: At most 15. A parameter belongs to the first that names it. The schedule applies to all.
    """

    _native: _core.Trainer

    def __init__(
        self,
        model: Sequential | Objective,
        loss: Loss | AnyOptimizer | None = None,
        optimizer: AnyOptimizer | None = None,
        *,
        batch: int = 256,
        schedule: Schedule | None = None,
        seed: int = 0,
        device: str = "auto",
        executor: Executor = "auto",
        precision: Precision = "auto",
        warmup: int = 0,
        clip_norm: float = 0.0,
        average_decay: float = 0.0,
        frozen: Sequence[str] = (),
        groups: Sequence[ParameterGroup] = (),
    ) -> None:
        self._build(model, loss, optimizer, options_among(locals()))

    def _build(
        self, model: Sequential | Objective, loss: Any, optimizer: Any, options: dict[str, Any]
    ) -> None:
        if isinstance(model, Objective):
            if loss is not None and optimizer is not None:
                raise TypeError("an Objective is its own loss: call Trainer(objective, optimizer)")
            loss, optimizer = None, loss if optimizer is None else optimizer
            with model._lock:
                self._native = _core.Trainer(model._native, optimizer, options)
        else:
            native = native_of(model)
            with model._lock:
                self._native = _core.Trainer(native, loss, optimizer, options)
        # The native trainer only borrows a TensorOptimizer from here.
        self._model, self._loss, self._optimizer, self._options = model, loss, optimizer, options
        self._has_fitted = False
        self._columns: list[Any] | None = None  # Those of the frame that it last fitted.

    def _continued(self, optimizer: AnyOptimizer, **changes: Any) -> Trainer:
        """A trainer with other settings, which takes over the model and the optimizer's state."""
        with self._model._lock:
            trainer = Trainer(self._model, self._loss, optimizer, **self._options | changes)
            trainer._native.take_over(self._native)
        return trainer

    def _scale(self, inputs: Array, given: float, trained: float) -> float:
        """Compares inputs with those that the model was trained on, and gives the scale to apply."""
        if self._columns is not None and column_names(inputs) not in (None, self._columns):
            warn("the frame's columns differ in name or order from those of fit, and are taken by position")
        return scale_for(inputs, given, trained)

    def _dataset(self, data: Dataset | Array, targets: Array | None) -> Dataset:
        return as_dataset(data, targets, needs_targets=self._loss is not None)

    def _rows(self, data: Dataset | Array, targets: Array | None, trained: float | None = None) -> _core.Rows:
        rows = self._dataset(data, targets)
        trained = self._model._native.input_scale if trained is None else trained
        scale = self._scale(rows.inputs, rows.input_scale, trained)
        kept = FLOATS + INTEGERS if self._loss is None else FLOATS
        return borrow_rows(rows, scale, isinstance(self._loss, CrossEntropy), kept)

    def _inputs(self, data: Dataset | Array, output_gradient: Array | None = None) -> _core.Rows:
        inputs, given = inputs_and_scale(data)
        scale = self._scale(inputs, given, self._model._native.input_scale)
        return borrow_inputs(inputs, scale, output_gradient)

    @property
    def model(self) -> Sequential:
        """The model that is trained."""
        if isinstance(self._model, Objective):
            raise AttributeError("this Trainer has an Objective, and no one model")
        return self._model

    def fit(
        self,
        data: Dataset | Array,
        targets: Array | None = None,
        *,
        epochs: int = 1,
        shuffle: bool = True,
        validation: Dataset | tuple[Array, Array] | None = None,
        patience: int = 0,
        on_epoch: Callable[[Epoch], object] | None = None,
        stop: threading.Event | None = None,
        data_budget: int = 0,
    ) -> FitResult:
        """Trains on every row once an epoch, without the GIL.

        Ctrl-C, `stop` or an exception in `on_epoch` ends training between two steps, or within a long
        validation. A later call on as many rows finishes the epoch that was cut short.

        Args:
            validation: Evaluated after each epoch, with the moving average of the weights if there is one.
            patience: If above 0, training ends after this many epochs without a lower validation loss, and
                the model gets back the weights that had the lowest.
            on_epoch: May call `evaluate`, `predict` and `set_lr`, and set `stop`. It may not train, save or
                load a checkpoint, or pickle the trainer.
            data_budget: The bytes of GPU memory that rows from the host may take; more are streamed. 0 stands
                for what the GPU can spare.
        """
        require_outside_update("fit")
        if isinstance(validation, tuple | list) and len(validation) == 2:
            validation = Dataset(*validation)
        if not isinstance(validation, Dataset | None):
            raise TypeError("validation must be a Dataset, or a pair of inputs and targets")
        options: dict[str, Any] = {
            "epochs": epochs,
            "shuffle": shuffle,
            "patience": patience,
            "on_epoch": on_epoch,
            "stop": stop,
            "data_budget": data_budget,
        }
        with self._model._lock:
            training = self._dataset(data, targets)
            rows = self._rows(training, None)
            if not self._has_fitted:
                warn_of_conversions(training, isinstance(self._loss, CrossEntropy))
            self._has_fitted, self._columns = True, column_names(training.inputs)
            if validation is not None:
                options["validation"] = self._rows(
                    validation, None, trained=None if rows[2] == 1 else rows[2]
                )
            return self._native.fit(rows, options)

    def step(self, data: Dataset | Array, targets: Array | None = None, *, stream: object = None) -> None:
        """Queues one step on 1 to `batch` rows. On a GPU, it may return before the step has run.

        It waits for earlier work if the rows are not on that GPU, if another library has dropped a Tensor
        that it shared, or if 32 steps are queued. An error found on the GPU is raised by a later call;
        `last_loss` always finds it. The update takes in the gradients that `backward` has left.

        Args:
            stream: A CUDA stream, or its handle, in whose order the step runs. Give it if you overwrite the
                rows in place on a stream other than the default one.
        """
        require_outside_update("step")
        handle = named_stream(stream)
        with self._model._lock:
            self._native.step(self._rows(data, targets), handle)

    @overload
    def backward(
        self,
        data: Dataset | Array,
        targets: Array | None = None,
        *,
        input_gradient: Literal[True],
        stream: object = None,
    ) -> Tensor: ...
    @overload
    def backward(
        self,
        data: Dataset | Array,
        targets: Array | None = None,
        *,
        input_gradient: bool = False,
        stream: object = None,
    ) -> Tensor | None: ...
    def backward(
        self,
        data: Dataset | Array,
        targets: Array | None = None,
        *,
        input_gradient: bool = False,
        stream: object = None,
    ) -> Tensor | None:
        """Queues a pass in training mode, as `step` does, and adds its gradients to the trainer's.

        Until `apply`, `step` or `clear_gradients`, the trainer refuses to `fit`, and to be saved or pickled.

        Args:
            input_gradient: Whether to return the loss's gradient by the inputs: [rows, features].
            stream: As for `step`. Give it also if you use the gradients on that stream.
        """
        require_outside_update("backward")
        handle = named_stream(stream)
        with self._model._lock:
            return self._native.backward(self._rows(data, targets), input_gradient, handle)

    def gradients(self) -> dict[str, Tensor]:
        """Views of the gradient of each parameter that is trained. Writing to them changes what `apply` does.

        They show every later pass too, and keep their memory after the trainer is gone.
        """
        with self._model._lock:
            return self._native.gradients(self._model._native)

    def apply(self, scale: float = 1.0, *, stream: object = None) -> None:
        """Queues an update by `scale` times the gradients, and clears them.

        After n passes, 1 / n gives their mean. Clipping follows the scaling. `stream` is as for `backward`.
        """
        require_outside_update("apply")
        with self._model._lock:
            self._native.apply(scale, named_stream(stream))

    def clear_gradients(self, *, stream: object = None) -> None:
        """Sets the gradients to zero, without an update. `stream` is as for `backward`."""
        require_outside_update("clear_gradients")
        with self._model._lock:
            self._native.clear_gradients(named_stream(stream))

    def set_lr(self, lr: float, group: int | None = None) -> None:
        """Replaces the optimizer's rate, or that of one of `groups`, from the next update on.

        The schedule still applies. Checkpoints and pickles keep the rates so set.
        """
        require_outside_update("set_lr")
        with self._model._lock:
            self._native.set_lr(lr, group)

    def lr(self, group: int | None = None) -> float:
        """The optimizer's rate, or that of one of `groups`, before the schedule."""
        with self._model._lock:
            return self._native.lr(group)

    def last_loss(self) -> float:
        """Waits for queued steps and gives the loss of the latest, or NaN before the first."""
        with self._model._lock:
            return self._native.last_loss()

    def steps(self) -> int:
        """Waits for queued steps and counts the updates made."""
        with self._model._lock:
            return self._native.steps()

    def epochs(self) -> int:
        """Counts the epochs completed."""
        with self._model._lock:
            return self._native.epochs()

    def evaluate(self, data: Dataset | Array, targets: Array | None = None) -> Metrics:
        """The loss and the accuracy, in evaluation mode."""
        with self._model._lock:
            return self._native.evaluate(self._rows(data, targets))

    def predict(self, inputs: Dataset | Array) -> Tensor:
        """The outputs in evaluation mode, on the trainer's device. A classifier's are logits."""
        with self._model._lock:
            return self._native.predict(self._inputs(inputs))

    def forward(self, inputs: Dataset | Array) -> Tensor:
        """The outputs in training mode, as the next `step` on these inputs will see them."""
        with self._model._lock:
            return self._native.forward(self._inputs(inputs))

    def input_gradient(
        self, data: Dataset | Array, targets: Array | None = None, *, output_gradient: Array | None = None
    ) -> Tensor:
        """The gradient of the loss with respect to the inputs: [rows, features].

        Given `output_gradient` in place of targets, it is that of any function of the outputs.
        """
        with self._model._lock:
            if output_gradient is None:
                return self._native.loss_input_gradient(self._rows(data, targets))
            if targets is not None:
                raise TypeError("give targets or output_gradient, but not both")
            return self._native.input_gradient(self._inputs(data, output_gradient))

    def average(self, model: Sequential | None = None) -> Sequential:
        """A new model with the moving average of the weights. It needs `average_decay`.

        Args:
            model: A part of what is trained, such as one of an Objective's models.
        """
        with self._model._lock:
            if model is None:
                return Sequential._of(self._native.average(), self.model._layers)
            return Sequential._of(self._native.average(native_of(model)), model._layers)

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes the model, and all else that the trainer has come to.

        It is refused inside `on_epoch`: set `stop`, save, and call `fit` again for the epochs that are left.
        """
        require_outside_update("save_checkpoint")
        with self._model._lock:
            self._native.save_checkpoint(_files.checked(path))

    def load_checkpoint(self, path: PathLike) -> None:
        """Puts the trainer, on any device and executor, where the saved one was."""
        require_outside_update("load_checkpoint")
        with self._model._lock:
            self._native.load_checkpoint(_files.existing(path))

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._model, Objective):
            self._model.__reduce__()  # Refuses, before a checkpoint is written in vain.
        return _pickles.stamped(
            arguments=(self._model, self._loss, self._optimizer, self._options),
            checkpoint=_files.to_bytes(self.save_checkpoint),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        model, loss, optimizer, options = state["arguments"]
        try:
            if options["executor"] in ("graph", "fused") and _core.gpu_count() == 0:
                raise DeviceError(f"the {options['executor']} executor needs a GPU")
            self._build(model, loss, optimizer, options)
        except DeviceError as error:
            warnings.warn(f"{error}; the unpickled trainer runs on the CPU", stacklevel=2)
            self._build(model, loss, optimizer, options | {"device": "cpu", "executor": "auto"})
        _files.from_bytes(self.load_checkpoint, state["checkpoint"])

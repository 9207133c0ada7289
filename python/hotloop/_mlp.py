"""What MLPClassifier and MLPRegressor share: scikit-learn's settings and stopping rules, on a Trainer."""

from __future__ import annotations

import itertools
import math
import numbers
import threading
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop import init
from hotloop._arrays import Dataset
from hotloop._errors import DataError
from hotloop._layers import Layer, Linear, ReLU, Sigmoid, Tanh
from hotloop._model import Sequential
from hotloop._recipe import MSE, SGD, Adam, Loss, Optimizer
from hotloop._trainer import Epoch, Precision, Trainer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Self

    from hotloop import _without_sklearn as scikit
else:
    from hotloop import _sklearn as scikit

ACTIVATIONS: dict[str, tuple[Layer, ...]] = {
    "identity": (),
    "logistic": (Sigmoid(),),
    "tanh": (Tanh(),),
    "relu": (ReLU(),),
}
AUTOMATIC_BATCH = 200


@dataclass(frozen=True)
class Objective:
    """A loss of hotloop's, and the factors by which scikit-learn's gradient and reported loss are larger."""

    loss: Loss
    outputs: int
    gradient_factor: float = 1.0
    loss_factor: float = 1.0


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {rows} rows")
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(f"row {np.argmin(valid)} of sample_weight is negative or not finite")
    if not weights.any():
        raise DataError("every sample_weight is zero")
    return np.broadcast_to(weights, (rows,))


def require_finite(array: NDArray[Any], name: str) -> None:
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        row, column = divmod(int(np.argmin(finite)), array.size // len(array))
        value = array.reshape(len(array), -1)[row, column]
        raise DataError(f"row {row}, column {column} of {name} is {'NaN' if np.isnan(value) else 'infinite'}")


def checked_targets(y: ArrayLike | None, rows: int) -> NDArray[Any]:
    """[rows], or [rows, outputs] for several outputs."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    targets = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if targets.ndim not in (1, 2) or len(targets) != rows or targets.size == 0:
        raise ValueError(f"X has {rows} rows, which is inconsistent with y's shape {targets.shape}")
    require_finite(targets, "y")
    return targets[:, 0] if targets.shape[1:] == (1,) else targets


@dataclass(eq=False, repr=False)
class MLP(scikit.BaseEstimator):
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15000
    device: str = "auto"
    precision: Precision = "auto"

    # What the two estimators supply.

    def _encode(
        self, y: ArrayLike | None, rows: int, is_first: bool, classes: ArrayLike | None
    ) -> NDArray[Any]:
        """The targets as the trainer takes them."""
        raise NotImplementedError

    def _objective(self, targets: NDArray[Any]) -> Objective:
        raise NotImplementedError

    def _score_outputs(
        self, outputs: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any] | None
    ) -> float:
        raise NotImplementedError

    def _strata(self, targets: NDArray[Any]) -> NDArray[Any]:
        return np.zeros(len(targets))

    # The settings.

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(
                f"{type(self).__name__}: {name}={getattr(self, name)!r} is not supported; {rule}"
            )

    def _widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        widths = list(sizes) if np.iterable(sizes) else [sizes]
        are_counts = all(isinstance(width, numbers.Integral) and int(width) > 0 for width in widths)
        self._require("hidden_layer_sizes", are_counts, "give whole numbers above 0")
        return [int(width) for width in widths]

    def _check_settings(self) -> None:
        self._widths()
        self._require("activation", self.activation in ACTIVATIONS, f"choose from {list(ACTIVATIONS)}")
        self._require("solver", self.solver in ("adam", "sgd"), "choose 'adam' or 'sgd'")
        # As in scikit-learn, Adam ignores the schedule.
        schedules = ("constant", "invscaling", "adaptive") if self.solver == "adam" else ("constant",)
        self._require("learning_rate", self.learning_rate in schedules, "choose 'constant'")
        for name in ("max_iter", "n_iter_no_change", "batch_size"):
            value = getattr(self, name)
            is_count = isinstance(value, numbers.Integral) and int(value) > 0
            is_special = (name, value) in (("batch_size", "auto"), ("n_iter_no_change", math.inf))
            self._require(name, is_count or is_special, "give a whole number above 0")
        limits = dict.fromkeys(("alpha", "tol", "learning_rate_init", "epsilon"), math.inf)
        limits |= dict.fromkeys(("momentum", "beta_1", "beta_2", "validation_fraction"), 1.0)
        for name, limit in limits.items():
            value = getattr(self, name)
            is_within = isinstance(value, numbers.Real) and 0 <= float(value) < limit
            self._require(name, is_within, f"give a number from 0 to below {limit}")

    def _draw_seed(self) -> int:
        state: Any = self.random_state
        if state is None:
            state = np.random  # NumPy's global generator, as in scikit-learn.
        elif not isinstance(state, np.random.RandomState):
            self._require("random_state", isinstance(state, numbers.Integral), "give an int or a RandomState")
            state = np.random.RandomState(state)
        return int(state.randint(2**31 - 1))

    def _network(self, inputs: int, outputs: int) -> Sequential:
        layers: list[Layer] = []
        for before, after in itertools.pairwise([inputs, *self._widths(), outputs]):
            glorot = init.uniform(math.sqrt((2 if self.activation == "logistic" else 6) / (before + after)))
            layers += ACTIVATIONS[self.activation] if layers else ()
            layers.append(Linear(before, after, weight_init=glorot, bias_init=glorot))
        return Sequential(*layers)

    def _optimizer(self, factor: float, batch_weight: float) -> Optimizer:
        """Takes scikit-learn's steps, from a gradient that is `factor` times smaller than its."""
        rate, decay = self.learning_rate_init, self.alpha / batch_weight / factor
        if self.solver == "adam":
            return Adam(
                rate, beta1=self.beta_1, beta2=self.beta_2, eps=self.epsilon / factor, weight_decay=decay
            )
        nesterov = bool(self.nesterovs_momentum and self.momentum > 0)
        return SGD(rate * factor, momentum=self.momentum, weight_decay=decay, nesterov=nesterov)

    # Training.

    def _inputs(self, given: ArrayLike, reset: bool = False) -> NDArray[Any]:
        inputs: Any = scikit.validate_data(
            self,
            given,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float32, np.uint8],
            ensure_all_finite=False,
        )
        return np.asarray(inputs.toarray() if hasattr(inputs, "toarray") else inputs)

    def _make_trainer(
        self,
        model: Sequential | None,
        targets: NDArray[Any],
        weights: NDArray[Any] | None,
        features: int,
        seed: int,
    ) -> None:
        objective = self._objective(targets)
        if model is None:
            model = self._network(features, objective.outputs)
            self.loss_curve_: list[float] = []
            self.t_ = self.n_iter_ = 0
        wanted = AUTOMATIC_BATCH if self.batch_size == "auto" else int(self.batch_size)
        batch_weight = min(wanted, len(targets)) * (1.0 if weights is None else float(weights.mean()))
        self._trainer = Trainer(
            model,
            objective.loss,
            self._optimizer(objective.gradient_factor, batch_weight),
            batch=min(wanted, max(len(targets), AUTOMATIC_BATCH)),
            seed=seed,
            device=self.device,
            precision=self.precision,
        )
        self._loss_factor = objective.loss_factor
        self._make_predictor()
        self.n_outputs_ = objective.outputs
        self.n_layers_ = len(self._widths()) + 2

    def _make_predictor(self) -> None:
        """Predictions are in fp32, so that they agree on every device."""
        trainer = self._trainer
        self._predictor = (
            trainer
            if trainer.precision == "fp32"
            else Trainer(trainer.model, MSE(), SGD(), device=trainer.device, precision="fp32")
        )

    def _record(self, epoch: Epoch, rows: int) -> None:
        self.loss_ = epoch.loss * self._loss_factor
        self.loss_curve_.append(self.loss_)
        self.n_iter_ += 1
        self.t_ += rows
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}")

    def _split(self, targets: NDArray[Any], seed: int) -> NDArray[np.bool_]:
        """Marks the validation rows, evenly over the strata."""
        rows = len(targets)
        count = math.ceil(rows * self.validation_fraction)
        self._require("validation_fraction", 2 <= count < rows, f"it holds out {count} of {rows} rows")
        shuffled = np.random.default_rng(seed).permutation(rows)
        order = shuffled[np.argsort(self._strata(targets)[shuffled], kind="stable")]
        is_held = np.zeros(rows, dtype=bool)
        is_held[order[(2 * np.arange(count) + 1) * rows // (2 * count)]] = True
        return is_held

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:  # noqa: N803
        """Trains for up to `max_iter` epochs: from new weights, or with `warm_start` from the present."""
        self._check_settings()
        model = self.model_ if self.warm_start and self.__sklearn_is_fitted__() else None
        if model is None:
            vars(self).pop("_trainer", None)  # A fit that fails must not leave the old model behind.
        inputs = self._inputs(X, reset=model is None)
        targets = self._encode(y, len(inputs), model is None, None)
        weights = checked_weights(sample_weight, len(inputs))
        seed = self._draw_seed()
        held_out = None
        if self.early_stopping:
            require_finite(inputs, "X")  # While the rows still have their numbers.
            is_held = self._split(targets, seed)
            held_out = (inputs[is_held], targets[is_held], None if weights is None else weights[is_held])
            inputs, targets = inputs[~is_held], targets[~is_held]
            weights = None if weights is None else weights[~is_held]
        self._make_trainer(model, targets, weights, inputs.shape[1], seed)
        try:
            self._train(Dataset(inputs, targets, weights=weights), len(inputs), held_out)
        except DataError:
            if model is None:
                del self._trainer
            raise
        return self

    def _train(
        self,
        data: Dataset,
        rows: int,
        held_out: tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None] | None,
    ) -> None:
        scores: list[float] = []  # The higher, the better.
        best, best_model, stalled, stop = -math.inf, None, 0, threading.Event()

        def on_epoch(epoch: Epoch) -> None:
            nonlocal best, best_model, stalled
            self._record(epoch, rows)
            if held_out is None:
                scores.append(-self.loss_)
            else:
                scores.append(
                    self._score_outputs(self._predictor.predict(held_out[0]).numpy(), *held_out[1:])
                )
            stalled = stalled + 1 if scores[-1] < best + self.tol else 0
            if scores[-1] > best:
                best, best_model = scores[-1], None if held_out is None else self.model_.clone()
            if stalled > self.n_iter_no_change:
                stop.set()

        self.n_iter_ = 0
        self._trainer.fit(
            data, epochs=int(self.max_iter), shuffle=bool(self.shuffle), on_epoch=on_epoch, stop=stop
        )
        self.best_loss_ = -best if held_out is None else None
        self.validation_scores_ = None if held_out is None else scores
        self.best_validation_score_ = None if held_out is None else best
        if best_model is not None:
            for own, kept in zip(
                self.model_.parameters().values(), best_model.parameters().values(), strict=True
            ):
                own.copy_from(kept)
        if not stop.is_set():
            message = (
                f"Maximum iterations ({self.max_iter}) reached and the optimization hasn't converged yet."
            )
            warnings.warn(message, scikit.ConvergenceWarning, stacklevel=3)

    def _partial_fit(
        self, given: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> Self:
        self._check_settings()
        self._require("early_stopping", not self.early_stopping, "partial_fit has no validation rows")
        is_first = not self.__sklearn_is_fitted__()
        inputs = self._inputs(given, reset=is_first)
        targets = self._encode(y, len(inputs), is_first, classes)
        weights = checked_weights(sample_weight, len(inputs))
        if is_first:
            self._make_trainer(None, targets, weights, inputs.shape[1], self._draw_seed())
        result = self._trainer.fit(Dataset(inputs, targets, weights=weights), shuffle=bool(self.shuffle))
        self._record(result.epochs[0], len(inputs))
        self.best_loss_ = min(self.loss_curve_)
        return self

    # The fitted model.

    def __sklearn_is_fitted__(self) -> bool:
        return "_trainer" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise scikit.NotFittedError(f"This {type(self).__name__} is not fitted yet; call 'fit' first")

    def _outputs(self, given: ArrayLike) -> NDArray[np.float32]:
        self._require_fitted()
        return self._predictor.predict(self._inputs(given)).numpy()

    def _copies(self, suffix: str) -> list[NDArray[np.float32]]:
        copies = [
            np.array(value).T for name, value in self.model_.parameters().items() if name.endswith(suffix)
        ]
        for copy in copies:
            copy.flags.writeable = False  # A write would be lost without a word.
        return copies

    @property
    def model_(self) -> Sequential:
        """The network, to save, export or change. A classifier's gives logits."""
        self._require_fitted()
        return self._trainer.model

    @property
    def coefs_(self) -> list[NDArray[np.float32]]:
        """Read-only copies of the weights, each [inputs, outputs]."""
        return self._copies(".weight")

    @property
    def intercepts_(self) -> list[NDArray[np.float32]]:
        """Read-only copies of the biases."""
        return self._copies(".bias")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.__sklearn_is_fitted__():
            self._make_predictor()

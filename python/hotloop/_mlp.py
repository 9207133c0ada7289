"""What MLPClassifier and MLPRegressor share: scikit-learn's settings and stopping rules, on a Trainer."""

from __future__ import annotations

import itertools
import math
import numbers
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hotloop import _pickles, init
from hotloop._arrays import Dataset, Tensor
from hotloop._cells import require_finite, require_unmasked
from hotloop._doubts import warn, warn_of_conversion
from hotloop._layers import Layer, Linear, ReLU, Sigmoid, Tanh
from hotloop._model import Sequential
from hotloop._recipe import MSE, SGD, Adam, Loss, Optimizer
from hotloop._samples import checked_weights, weights_among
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
# A new weight decay takes a new trainer, so partial_fit lets it be off by this share.
DECAY_TOLERANCE = 0.1


@dataclass(frozen=True)
class Objective:
    """A loss of hotloop's, and the factors by which scikit-learn's gradient and reported loss are larger."""

    loss: Loss
    outputs: int
    gradient_factor: float = 1.0
    loss_factor: float = 1.0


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
        for name in ("max_iter", "n_iter_no_change", "batch_size", "max_fun"):
            value = getattr(self, name)
            is_count = isinstance(value, numbers.Integral) and int(value) > 0
            is_special = (name, value) in (("batch_size", "auto"), ("n_iter_no_change", math.inf))
            self._require(name, is_count or is_special, "give a whole number above 0")
        limits = dict.fromkeys(("alpha", "tol", "learning_rate_init", "epsilon", "power_t"), math.inf)
        limits |= dict.fromkeys(("momentum", "beta_1", "beta_2", "validation_fraction"), 1.0)
        for name, limit in limits.items():
            value = getattr(self, name)
            is_within = isinstance(value, numbers.Real) and 0 <= float(value) < limit
            self._require(name, is_within, f"give a number from 0 to below {limit}")
        for name in ("learning_rate_init", "epsilon"):
            self._require(name, getattr(self, name) > 0, "give a number above 0")
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
            self._require(name, isinstance(getattr(self, name), bool | np.bool_), "give True or False")
        is_level = isinstance(self.verbose, numbers.Integral | np.bool_) and self.verbose >= 0
        self._require("verbose", is_level, "give True, False or a whole number from 0 up")

    def _architecture(self) -> dict[str, Any]:
        return {"hidden_layer_sizes": tuple(self._widths()), "activation": self.activation}

    def _require_same_network(self) -> None:
        for name, value in self._architecture().items():
            rule = f"the fitted network has {self._built[name]!r}; to change it, fit without warm_start"
            self._require(name, value == self._built[name], rule)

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

    def _batch(self) -> int:
        return AUTOMATIC_BATCH if self.batch_size == "auto" else int(self.batch_size)

    def _decay(self, factor: float, rows: int, weights: NDArray[Any] | None) -> float:
        """scikit-learn divides the penalty by the weight of a batch."""
        batch_weight = min(self._batch(), rows) * (1.0 if weights is None else float(weights.mean()))
        return self.alpha / batch_weight / factor

    def _optimizer(self, factor: float, decay: float) -> Optimizer:
        """Takes scikit-learn's steps, from a gradient that is `factor` times smaller than its."""
        rate = self.learning_rate_init
        if self.solver == "adam":
            return Adam(
                rate, beta1=self.beta_1, beta2=self.beta_2, eps=self.epsilon / factor, weight_decay=decay
            )
        nesterov = bool(self.nesterovs_momentum and self.momentum > 0)
        return SGD(rate * factor, momentum=self.momentum, weight_decay=decay, nesterov=nesterov)

    # Training.

    def _inputs(self, given: ArrayLike, reset: bool = False) -> NDArray[Any]:
        require_unmasked(given, "X")
        inputs: Any = scikit.validate_data(
            self,
            given,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float32, np.uint8],
            ensure_all_finite=False,
        )
        if reset:
            warn_of_conversion(given, "X")
        return np.asarray(inputs.toarray() if hasattr(inputs, "toarray") else inputs)

    def _make_trainer(
        self,
        model: Sequential | None,
        targets: NDArray[Any],
        weights: NDArray[Any] | None,
        features: int,
        seed: int,
    ) -> None:
        if self.learning_rate != "constant":
            warn(f"learning_rate={self.learning_rate!r} has no effect with solver='adam'")
        objective = self._objective(targets)
        if model is None:
            model = self._network(features, objective.outputs)
            self.loss_curve_: list[float] = []
            self.t_ = 0
            self.n_outputs_ = objective.outputs
            self.n_layers_ = len(self._widths()) + 2
            self._built = self._architecture()
        decay = self._decay(objective.gradient_factor, len(targets), weights)
        trainer = Trainer(
            model,
            objective.loss,
            self._optimizer(objective.gradient_factor, decay),
            batch=min(self._batch(), max(len(targets), AUTOMATIC_BATCH)),
            seed=seed,
            device=self.device,
            precision=self.precision,
        )
        self._adopt(trainer)
        self._loss_factor = objective.loss_factor

    def _adopt(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._placement = {"device": self.device, "precision": self.precision}
        self._predictor: Trainer | None = None

    def _follow_placement(self) -> None:
        """Applies a `device` or a `precision` that was set after the trainer was made."""
        changes = {name: new for name, old in self._placement.items() if (new := getattr(self, name)) != old}
        if changes:
            self._adopt(self._trainer._continued(self._trainer._optimizer, **changes))

    def _follow_rows(self, targets: NDArray[Any], weights: NDArray[Any] | None) -> None:
        """Fits the batch and the weight decay to the rows of a call of partial_fit."""
        trainer, rows = self._trainer, len(targets)
        factor = self._objective(targets).gradient_factor
        optimizer = cast(Optimizer, trainer._optimizer)
        if self._optimizer(factor, optimizer.weight_decay) != optimizer:
            warn(f"partial_fit ignores changes to the optimizer, and goes on with {optimizer}")
        decay = self._decay(factor, rows, weights)
        has_batch = min(trainer._options["batch"], rows) == min(self._batch(), rows)
        if has_batch and math.isclose(decay, optimizer.weight_decay, rel_tol=DECAY_TOLERANCE):
            return
        batch = min(self._batch(), max(rows, trainer._options["batch"]))
        self._adopt(trainer._continued(replace(optimizer, weight_decay=decay), batch=batch))

    def _predict(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        """Predictions are in fp32, so that they agree on every device."""
        trainer = self._trainer
        if trainer.precision != "fp32" and self._predictor is None:
            self._predictor = Trainer(trainer.model, MSE(), SGD(), device=trainer.device, precision="fp32")
        return (self._predictor or trainer).predict(inputs).numpy()

    @contextmanager
    def _fitting(self, is_first: bool) -> Iterator[None]:
        """A fit from new weights that fails leaves the estimator as it was, fitted or not."""
        if not is_first:
            self._require_same_network()
            yield
            return
        before = dict(vars(self))
        private = ("_trainer", "_predictor", "_placement", "_built", "_loss_factor", "_best", "_stalled")
        for name in before:
            if name.endswith("_") or name in private:
                delattr(self, name)
        try:
            yield
        except Exception:
            vars(self).clear()
            vars(self).update(before)
            raise

    def _begin_record(self) -> None:
        """As in scikit-learn, the best score and the count of epochs without progress outlast a call."""
        self.n_iter_ = 0
        validates = bool(self.early_stopping)
        if self.loss_curve_ and validates == (self.validation_scores_ is not None):
            return
        self.validation_scores_: list[float] | None = [] if validates else None
        self.best_validation_score_ = -math.inf if validates else None
        self.best_loss_ = None if validates else math.inf
        self._best, self._stalled = -math.inf, 0

    def _record(self, epoch: Epoch, rows: int, validation_score: float | None = None) -> bool:
        """Says whether the epoch is the best so far."""
        self.loss_ = epoch.loss * self._loss_factor
        self.loss_curve_.append(self.loss_)
        self.n_iter_ += 1
        self.t_ += rows
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}")
        score = -self.loss_ if validation_score is None else validation_score
        is_best = score > self._best
        self._stalled = self._stalled + 1 if score < self._best + self.tol else 0
        self._best = max(self._best, score)
        if self.validation_scores_ is None:
            self.best_loss_ = -self._best
        else:
            self.validation_scores_.append(score)
            self.best_validation_score_ = self._best
            if self.verbose:
                print(f"Validation score: {score:f}")
        return is_best

    def _split(self, targets: NDArray[Any], seed: int) -> NDArray[np.bool_]:
        """Marks the validation rows, evenly over the strata."""
        rows = len(targets)
        count = math.ceil(rows * self.validation_fraction)
        self._require("validation_fraction", 2 <= count < rows, f"it holds out {count} of {rows} rows")
        shuffled = np.random.default_rng(seed).permutation(rows)
        order = shuffled[np.argsort(self._strata(targets)[shuffled], kind="stable")]
        is_held = np.zeros(rows, dtype=bool)
        is_held[order[(2 * np.arange(count) + 1) * rows // (2 * count)]] = True
        strata = self._strata(targets)
        if lost := len(np.setdiff1d(strata[is_held], strata[~is_held])):
            warn(f"early_stopping holds out every row of {lost} of the classes, so they are never learned")
        return is_held

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:  # noqa: N803
        """Trains for up to `max_iter` epochs: from new weights, or with `warm_start` from the present."""
        self._check_settings()
        model = self.model_ if self.warm_start and self.__sklearn_is_fitted__() else None
        with self._fitting(model is None):
            inputs = self._inputs(X, reset=model is None)
            targets = self._encode(y, len(inputs), model is None, None)
            weights = checked_weights(sample_weight, len(inputs))
            seed = self._draw_seed()
            held_out = None
            if self.early_stopping or model is not None:
                require_finite(inputs, "X")  # Before the rows are renumbered, or a trainer is replaced.
            if self.early_stopping:
                is_held = self._split(targets, seed)
                held_out = (inputs[is_held], targets[is_held], weights_among(weights, is_held, "validation"))
                inputs, targets = inputs[~is_held], targets[~is_held]
                weights = weights_among(weights, ~is_held, "training")
            if self.batch_size != "auto" and self._batch() > len(inputs):
                warn(f"batch_size={self.batch_size} is clipped to the {len(inputs)} training rows")
            self._make_trainer(model, targets, weights, inputs.shape[1], seed)
            has_converged = self._train(Dataset(inputs, targets, weights=weights), len(inputs), held_out)
        if not has_converged:
            message = (
                f"Maximum iterations ({self.max_iter}) reached and the optimization hasn't converged yet."
            )
            warnings.warn(message, scikit.ConvergenceWarning, stacklevel=2)
        return self

    def _train(
        self,
        data: Dataset,
        rows: int,
        held_out: tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None] | None,
    ) -> bool:
        """Says whether the stopping rule ended training."""
        self._begin_record()
        best_model, stop = None, threading.Event()

        def on_epoch(epoch: Epoch) -> None:
            nonlocal best_model
            if held_out is None:
                self._record(epoch, rows)
            elif self._record(epoch, rows, self._score_outputs(self._predict(held_out[0]), *held_out[1:])):
                best_model = self.model_.clone()
            if self._stalled > self.n_iter_no_change:
                stop.set()

        try:
            self._trainer.fit(
                data, epochs=int(self.max_iter), shuffle=bool(self.shuffle), on_epoch=on_epoch, stop=stop
            )
        finally:
            if best_model is not None:
                own = self.model_.parameters()
                for name, kept in best_model.parameters().items():
                    own[name].copy_from(kept)
        return stop.is_set()

    def _partial_fit(
        self, given: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> Self:
        self._check_settings()
        self._require("early_stopping", not self.early_stopping, "partial_fit has no validation rows")
        is_first = not self.__sklearn_is_fitted__()
        with self._fitting(is_first):
            inputs = self._inputs(given, reset=is_first)
            targets = self._encode(y, len(inputs), is_first, classes)
            weights = checked_weights(sample_weight, len(inputs))
            if is_first:
                self._make_trainer(None, targets, weights, inputs.shape[1], self._draw_seed())
            self._follow_placement()
            self._follow_rows(targets, weights)
            self._begin_record()
            result = self._trainer.fit(Dataset(inputs, targets, weights=weights), shuffle=bool(self.shuffle))
            self._record(result.epochs[0], len(inputs))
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
        self._follow_placement()
        return self._predict(self._inputs(given))

    def _views(self, suffix: str) -> list[Tensor]:
        return [value for name, value in self.model_.parameters().items() if name.endswith(suffix)]

    def _copies(self, suffix: str) -> tuple[NDArray[np.float32], ...]:
        """Read-only arrays in a tuple, since a write to either would be lost without a word."""
        copies = tuple(np.array(view).T for view in self._views(suffix))
        for copy in copies:
            copy.flags.writeable = False
        return copies

    def _assign(self, suffix: str, values: Sequence[ArrayLike]) -> None:
        for index, value in enumerate(values := list(values)):
            require_unmasked(value, f"array {index}")
        views, arrays = self._views(suffix), [np.asarray(value, dtype=np.float32) for value in values]
        wanted, given = [view.shape[::-1] for view in views], [array.shape for array in arrays]
        if given != wanted:
            raise ValueError(f"expected arrays of the shapes {wanted}, but got {given}")
        for view, array in zip(views, arrays, strict=True):
            view.copy_from(array.T)

    @property
    def model_(self) -> Sequential:
        """The network, to save, export or change. A classifier's gives logits."""
        self._require_fitted()
        return self._trainer.model

    @property
    def coefs_(self) -> Sequence[NDArray[np.float32]]:
        """Read-only copies of the weights, each [inputs, outputs]. To change them, assign all at once."""
        return self._copies(".weight")

    @coefs_.setter
    def coefs_(self, values: Sequence[ArrayLike]) -> None:
        self._assign(".weight", values)

    @property
    def intercepts_(self) -> Sequence[NDArray[np.float32]]:
        """Read-only copies of the biases. To change them, assign all at once."""
        return self._copies(".bias")

    @intercepts_.setter
    def intercepts_(self, values: Sequence[ArrayLike]) -> None:
        self._assign(".bias", values)

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(attributes=vars(self) | {"_predictor": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        vars(self).update(state["attributes"])

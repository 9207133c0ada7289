"""Replacements for scikit-learn's MLPClassifier and MLPRegressor. docs/python.md lists the differences."""

# ruff: noqa: N803

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop._arrays import moderated
from hotloop._mlp import MLP, Objective
from hotloop._recipe import MSE, BinaryCrossEntropy, CrossEntropy
from hotloop._samples import checked_targets, checked_values, checked_weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Self

    from hotloop import _without_sklearn as scikit
else:
    from hotloop import _sklearn as scikit


def warn_of_column(y: Any) -> None:
    if np.asarray(y).shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Change its shape with ravel()."
        warnings.warn(message, scikit.DataConversionWarning, stacklevel=4)


def labels_in(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "O" and not all(isinstance(value, str) for value in values.flat):
        raise ValueError("Unknown label type: labels in an array of objects must all be strings")
    if values.dtype.kind == "f" and (values != np.round(values)).any():
        raise ValueError("Unknown label type: continuous. To predict numbers, use MLPRegressor")
    return np.unique(values)


class MLPClassifier(scikit.ClassifierMixin, MLP):
    """scikit-learn's MLPClassifier, with its arguments and defaults, trained by hotloop.

    It refuses solver="lbfgs", and with "sgd" any learning_rate but "constant". It adds `device` and
    `precision`, which are Trainer's. Labels are numbers or strings, or a matrix of 0 and 1 for several a row.
    """

    def _encode(
        self, y: ArrayLike | None, rows: int, is_first: bool, classes: ArrayLike | None
    ) -> NDArray[Any]:
        labels = checked_targets(y, rows)
        warn_of_column(y)
        found = labels_in(labels)
        named = None if classes is None else labels_in(np.asarray(classes))
        if labels.ndim == 2:
            if not set(found.tolist()) <= {0, 1}:
                raise ValueError("Unknown label type: a y of several columns must hold only 0 and 1")
            found = named = np.arange(labels.shape[1])
        if is_first:
            self.classes_ = found if named is None else named
            self._is_multilabel = labels.ndim == 2
            self.out_activation_ = "logistic" if self._is_multilabel or len(self.classes_) <= 2 else "softmax"
        if self._is_multilabel != (labels.ndim == 2) or not (
            named is None or np.array_equal(named, self.classes_)
        ):
            raise ValueError(f"the classes differ from those of the first call, {self.classes_.tolist()}")
        if unknown := set(found.tolist()) - set(self.classes_.tolist()):
            raise ValueError(
                f"y has the classes {sorted(unknown)}, which are not in {self.classes_.tolist()}"
            )
        return (labels if self._is_multilabel else np.searchsorted(self.classes_, labels)).astype(np.int32)

    def _objective(self, targets: NDArray[Any]) -> Objective:
        if self.out_activation_ == "softmax":
            return Objective(CrossEntropy(), len(self.classes_))
        outputs = len(self.classes_) if self._is_multilabel else 1
        return Objective(BinaryCrossEntropy(), outputs, gradient_factor=outputs, loss_factor=outputs)

    def _strata(self, targets: NDArray[Any]) -> NDArray[Any]:
        return super()._strata(targets) if self._is_multilabel else targets

    def _decide(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Undoes the outputs as far as what `_encode` gives."""
        if self._is_multilabel:
            return (outputs > 0).astype(int)
        if self.out_activation_ == "softmax":
            return np.asarray(outputs.argmax(axis=1))
        return np.asarray((outputs[:, 0] > 0) * (len(self.classes_) - 1))

    def _score_outputs(
        self, outputs: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any] | None
    ) -> float:
        return accuracy(self._decide(outputs), targets, weights)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Trains one epoch on these rows. The first call needs all `classes`, and fixes the optimizer."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most likely of `classes_` for each row, or for several labels a matrix of 0 and 1."""
        decided = self._decide(self._outputs(X))
        return decided if self._is_multilabel else np.asarray(self.classes_[decided])

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each of `classes_`: [rows, classes]."""
        logits = self._outputs(X).astype(np.float64)
        if self.out_activation_ == "softmax":
            powers = np.exp(logits - logits.max(axis=1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=1, keepdims=True))
        if not self._is_multilabel:
            logits = np.hstack([-logits, logits])
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))

    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that are wholly right."""
        predicted = self.predict(X)
        rows = len(predicted)
        truth = checked_targets(y, rows)
        labels_in(truth)  # Refuses what cannot be labels.
        if isinstance(truth.flat[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(
                f"Mix of label input types (string and number): y holds {truth.flat[0]!r}, "
                f"but the classes are {self.classes_.tolist()}"
            )
        return accuracy(predicted, truth, checked_weights(sample_weight, rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(scikit.RegressorMixin, MLP):
    """scikit-learn's MLPRegressor, with its arguments and defaults, trained by hotloop.

    It refuses solver="lbfgs", loss="poisson", and with "sgd" any learning_rate but "constant". It adds
    `device` and `precision`, which are Trainer's.
    """

    loss: str = "squared_error"

    def _check_settings(self) -> None:
        super()._check_settings()
        self._require("loss", self.loss == "squared_error", "choose 'squared_error'")

    def _encode(
        self, y: ArrayLike | None, rows: int, is_first: bool, classes: ArrayLike | None
    ) -> NDArray[Any]:
        targets = checked_values(y, rows)
        if not is_first and targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {targets.shape[1]} outputs, but the fitted network has {self.n_outputs_}"
            )
        warn_of_column(y)
        self.out_activation_ = "identity"
        return targets

    def _objective(self, targets: NDArray[Any]) -> Objective:
        return Objective(MSE(), targets.shape[1], gradient_factor=targets.shape[1] / 2, loss_factor=0.5)

    def _score_outputs(
        self, outputs: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any] | None
    ) -> float:
        return r2(outputs, targets, weights)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains one epoch on these rows. The first call fixes the optimizer."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """[rows], or [rows, outputs] for several targets."""
        outputs = self._outputs(X).astype(np.float64)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R², averaged over the targets. NaN for one row."""
        outputs = self._outputs(X)
        rows = len(outputs)
        return self._score_outputs(outputs, checked_values(y, rows), checked_weights(sample_weight, rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


MLPClassifier.__module__ = MLPRegressor.__module__ = "hotloop"  # As for every public class.


def require_same_shape(predicted: NDArray[Any], truth: NDArray[Any]) -> None:
    if predicted.shape != truth.shape:
        raise ValueError(f"y has shape {truth.shape}, but the predictions have {predicted.shape}")


def r2(outputs: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any] | None) -> float:
    require_same_shape(outputs, targets)
    if len(targets) < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, scikit.UndefinedMetricWarning, stacklevel=4)
        return math.nan
    weights = None if weights is None else moderated(weights)
    missed = np.average((targets - outputs) ** 2, axis=0, weights=weights)
    spread = np.average(
        (targets - np.average(targets, axis=0, weights=weights)) ** 2, axis=0, weights=weights
    )
    # A constant target scores 1 if it is met, and otherwise 0.
    return float(np.mean(1 - np.divide(missed, spread, out=np.sign(missed), where=spread > 0)))


def accuracy(predicted: NDArray[Any], truth: NDArray[Any], weights: NDArray[Any] | None) -> float:
    require_same_shape(predicted, truth)
    weights = None if weights is None else moderated(weights)
    return float(np.average((predicted == truth).reshape(len(truth), -1).all(axis=1), weights=weights))

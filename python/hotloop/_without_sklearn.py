"""What the estimators take from scikit-learn, for where that is not installed."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop._cells import as_floats
from hotloop._doubts import warn

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self


class ConvergenceWarning(UserWarning):
    pass


class DataConversionWarning(UserWarning):
    pass


class UndefinedMetricWarning(UserWarning):
    pass


class NotFittedError(ValueError, AttributeError):
    pass


class ClassifierMixin:
    pass


class RegressorMixin:
    pass


class BaseEstimator:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise ValueError(f"{type(self).__name__} has no parameter {unknown[0]!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = type(self)().get_params()
        changed = [f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        raise ImportError("tags need scikit-learn 1.6 or later")


def validate_data(estimator: Any, inputs: Any, /, *, reset: bool, **_: Any) -> NDArray[Any]:
    array = np.asarray(inputs.toarray() if hasattr(inputs, "toarray") else inputs)
    if array.ndim != 2 or array.size == 0:
        raise ValueError(f"X must be [rows, features] and not empty, but its shape is {array.shape}")
    names = list(getattr(inputs, "columns", ()))
    if reset:
        estimator.n_features_in_ = array.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            estimator.feature_names_in_ = np.array(names, dtype=object)
    elif array.shape[1] != estimator.n_features_in_:
        raise ValueError(f"X has {array.shape[1]} features, but the model takes {estimator.n_features_in_}")
    elif names and names != list(getattr(estimator, "feature_names_in_", names)):
        raise ValueError("the feature names should match those that were passed during fit")
    elif not names and hasattr(estimator, "feature_names_in_"):
        warn("X has no feature names, so its columns are taken to be in the order of fit's")
    return as_floats(array) if array.dtype.kind == "O" else array

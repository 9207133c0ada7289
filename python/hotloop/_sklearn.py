"""What the estimators take from scikit-learn 1.6 or later, or else from our stand-ins."""

__all__ = [
    "BaseEstimator", "ClassifierMixin", "ConvergenceWarning", "DataConversionWarning", "NotFittedError",
    "RegressorMixin", "UndefinedMetricWarning", "validate_data",
]  # fmt: skip

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import (
        ConvergenceWarning,
        DataConversionWarning,
        NotFittedError,
        UndefinedMetricWarning,
    )
    from sklearn.utils.validation import validate_data
except ImportError:
    from hotloop._without_sklearn import (
        BaseEstimator,
        ClassifierMixin,
        ConvergenceWarning,
        DataConversionWarning,
        NotFittedError,
        RegressorMixin,
        UndefinedMetricWarning,
        validate_data,
    )

"""What the estimators take from scikit-learn, or else from our stand-ins."""

__all__ = [
    "BaseEstimator", "ClassifierMixin", "ConvergenceWarning", "DataConversionWarning", "NotFittedError",
    "RegressorMixin", "UndefinedMetricWarning", "validate_data",
]  # fmt: skip

# Any version's own base classes: its tools tell a classifier by them, and otherwise do not stratify.
try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import (
        ConvergenceWarning,
        DataConversionWarning,
        NotFittedError,
        UndefinedMetricWarning,
    )
except ImportError:
    from hotloop._without_sklearn import (
        BaseEstimator,
        ClassifierMixin,
        ConvergenceWarning,
        DataConversionWarning,
        NotFittedError,
        RegressorMixin,
        UndefinedMetricWarning,
    )

try:
    from sklearn.utils.validation import validate_data
except ImportError:  # It came in 1.6.
    from hotloop._without_sklearn import validate_data

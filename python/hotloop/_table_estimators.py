"""scikit-learn estimators that take a table's raw cells."""

# ruff: noqa: N803

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hotloop import _frames, _labels, _pickles
from hotloop._cells import missing_in, refuse_marked, require_unmasked
from hotloop._checks import of_type
from hotloop._doubts import warn
from hotloop._errors import DataError
from hotloop._estimators import accuracy, r2, warn_of_column
from hotloop._files import PathLike
from hotloop._samples import checked_targets, checked_values, checked_weights
from hotloop._sources import ReadOptions, options_of
from hotloop._sweeps import auto, sweep
from hotloop._tables import Importance, Score, TableModel, train_table

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Self

    from hotloop import _without_sklearn as scikit
else:
    from hotloop import _sklearn as scikit

METHODS: dict[str, Callable[..., Any]] = {"auto": auto, "sweep": sweep, "train": train_table}


def matrix_of(X: Any) -> NDArray[Any]:
    require_unmasked(X, "X")
    dense = X.toarray() if hasattr(X, "toarray") else X
    # In a list with strings, NumPy would make strings of the numbers too.
    matrix = np.asarray(dense, dtype=object if isinstance(dense, list | tuple) else None)
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported in X")
    if matrix.ndim == 2 and matrix.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(
            f"X must be a pandas, polars or Arrow frame, or [rows, features] and not empty, but got "
            f"{type(X).__name__} of shape {matrix.shape}. Reshape your data, or read or collect it"
        )
    return matrix


def unused(name: str, taken: list[str]) -> str:
    """Takes a name for a column that joins X."""
    name = name.strip()
    while name in taken:
        name += "_"
    taken.append(name)
    return name


def names_in(y: Any, count: int) -> list[str]:
    given = _frames.names_of(y) if _frames.is_frame(y) else [getattr(y, "name", None)] * count
    usual = ["target"] if count == 1 else [f"target_{index}" for index in range(count)]
    return [
        own if isinstance(own, str) and own.strip() else other
        for own, other in zip(given, usual, strict=True)
    ]


def group_numbers(groups: Any, rows: int) -> NDArray[Any]:
    cells = np.asarray(groups, dtype=object)
    if cells.shape != (rows,):
        raise ValueError(f"groups has shape {cells.shape}, but there are {rows} rows")
    refuse_marked(missing_in(cells), "groups", "missing")
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(cell, len(numbers)) for cell in cells])


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(scikit.BaseEstimator):
    method: Literal["auto", "sweep", "train"] = "auto"
    time_limit: float | None = None
    metric: str | None = None
    group: str | None = None
    time: str | None = None
    settings: Mapping[str, Any] | None = None
    reading: ReadOptions | None = None
    random_state: int | None = None
    device: str = "auto"
    progress: bool = False

    def _targets(self, y: Any, rows: int) -> Sequence[NDArray[Any]]:
        """The columns that stand for `y`."""
        raise NotImplementedError

    def _keywords(self) -> dict[str, Any]:
        if self.method not in METHODS:
            raise ValueError(f"method must be 'auto', 'sweep' or 'train', but is {self.method!r}")
        if self.time_limit is not None and self.method != "auto":
            raise ValueError(f"time_limit is for method='auto', but the method is {self.method!r}")
        own = {name: getattr(self, name) for name in ("time_limit", "metric", "group", "time")}
        own |= {"seed": self.random_state, "progress": (self.progress and self.method != "train") or None}
        keywords = {name: value for name, value in own.items() if value is not None}
        of_type(self.settings, Mapping | None, "settings must be a dict")
        settings = dict(self.settings or {})
        if twice := sorted(settings.keys() & {*keywords, "device", "reading", "target", "task"}):
            raise ValueError(f"settings has {twice[0]!r}, which the estimator sets itself")
        return settings | keywords

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, task: str) -> Self:
        """Changes the estimator only once all has gone well."""
        keywords, reading = self._keywords(), options_of(self.reading)
        is_frame = _frames.is_frame(X)
        matrix = X if is_frame else matrix_of(X)
        given = _frames.names_of(X) if is_frame else []
        names = [str(name) for name in given] or [f"x{index}" for index in range(matrix.shape[1])]
        table = X if is_frame else _frames.Columns(dict(zip(names, matrix.T, strict=True)))
        rows, taken = len(matrix), [name.strip() for name in names]

        columns = self._targets(y, rows)
        targets = [unused(name, taken) for name in names_in(y, len(columns))]
        more = dict(zip(targets, columns, strict=True))
        fitted: dict[str, Any] = {"n_features_in_": len(names), "_names": names, "_by_name": is_frame}
        if task == "classify":
            fitted["classes_"] = _labels.classes_in(checked_targets(y, rows))
            if len(classes := fitted["classes_"].tolist()) == 1:
                raise DataError(f"y has only one class, {classes[0]!r}, so there is nothing to learn")
            if not _labels.are_numbers(columns[0]):
                reading = replace(reading, categorical=[*reading.categorical, *targets])
        if given and all(isinstance(name, str) for name in given):
            fitted["feature_names_in_"] = np.array(given, dtype=object)
        weights = checked_weights(sample_weight, rows)
        numbers = None if groups is None else group_numbers(groups, rows)
        for key, argument, values in (("weight", "sample_weight", weights), ("group", "groups", numbers)):
            if values is not None:
                if key in keywords:
                    raise ValueError(f"{argument} was passed, but {key} already names a column of X")
                keywords[key] = unused(argument, taken)
                more[keywords[key]] = np.array(values)

        table = _frames.with_columns(table, more)
        result = METHODS[self.method](
            table, targets, task=task, reading=reading, device=self.device, **keywords
        )
        if result.stopped:
            raise RuntimeError("the fit was stopped before it had a model")
        vars(self).pop("feature_names_in_", None)
        vars(self).update(fitted, model_=result.model, result_=result)
        return self

    @property
    def _model(self) -> TableModel:
        if not self.__sklearn_is_fitted__():
            raise scikit.NotFittedError(f"This {type(self).__name__} is not fitted yet; call 'fit' first")
        model: TableModel = vars(self)["model_"]
        return model

    def _table(self, X: Any) -> Any:
        """Columns are matched by name if both this X and that of `fit` are frames, and else by position."""
        if _frames.is_frame(X) and vars(self)["_by_name"]:
            return X
        matrix, names = matrix_of(X), vars(self)["_names"]
        if matrix.shape[1] != len(names):
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting {len(names)} "
                "features as input"
            )
        if "feature_names_in_" in vars(self):
            warn("X has no feature names, so its columns are taken to be in the order of fit's")
        return _frames.Columns(dict(zip(names, matrix.T, strict=True)))

    def _truth(self, y: Any, rows: int) -> Sequence[NDArray[Any]]:
        """The columns of `y` in the model's order: by name if they have those of `fit`, else by position."""
        names, columns = self._model.targets, self._targets(y, rows)
        if len(columns) != len(names):
            raise ValueError(f"y has {len(columns)} columns, but the model predicts {len(names)}")
        if not _frames.is_frame(y):
            return columns
        # As `fit` named them, beside the columns of X.
        taken = [name.strip() for name in vars(self)["_names"]]
        given = {unused(name, taken): own for name, own in zip(names_in(y, len(names)), columns, strict=True)}
        return [given[name] for name in names] if given.keys() == set(names) else columns

    def _with_targets(self, X: Any, y: Any) -> Any:
        names, table = self._model.targets, self._table(X)
        columns = self._truth(y, len(X) if _frames.is_frame(X) else len(matrix_of(X)))
        if twice := set(names).intersection(_frames.names_of(table)):
            raise ValueError(f"X has the column {min(twice)!r}, which is the name of y; leave it out")
        return _frames.with_columns(table, dict(zip(names, columns, strict=True)))

    def evaluate(self, X: Any, y: ArrayLike) -> Score:
        """Every metric of the task, each beside what a constant scores."""
        return self._model.evaluate(self._with_targets(X, y), device=self.device)

    def importance(
        self, X: Any, y: ArrayLike, *, metric: str | None = None, repeats: int = 5
    ) -> list[Importance]:
        """As `TableModel.importance`, by default with the estimator's metric. Give it held-out rows."""
        return self._model.importance(
            self._with_targets(X, y),
            metric=metric or self.metric,
            repeats=repeats,
            seed=self.random_state or 0,
            device=self.device,
        )

    def export_onnx(self, path: PathLike) -> None:
        """Writes the model and its preprocessing for ONNX runtimes."""
        self._model.export_onnx(path)

    def export_c_header(self, path: PathLike, *, prefix: str = "model") -> None:
        """Writes the model and its preprocessing as C99. `prefix` begins every name that it defines."""
        self._model.export_c_header(path, prefix=prefix)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.categorical = inputs.sparse = inputs.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(attributes=dict(vars(self)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        vars(self).update(state["attributes"])


class TableClassifier(scikit.ClassifierMixin, TableEstimator):
    """Predicts labels from a pandas, polars or Arrow frame with text, dates and gaps, or from an array.

    Args:
        method: Whether `fit` calls `hotloop.auto`, `hotloop.sweep` or `hotloop.train_table`.
        time_limit: For "auto", in seconds.
        metric: What the model is to be good at, such as "auc" or "f1".
        group: A column of X whose equal cells are held out together. It is no input.
        time: A column of X, of which the latest rows are held out.
        settings: Further keywords of the method, such as `{"trials": 20, "drop": ["id"]}`.
        reading: Says which columns are categorical or numeric, and what counts as missing.
        random_state: The seed. None is the same as 0.
        progress: Shows a bar during a search.

    Attributes:
        classes_: The labels, sorted and of y's type.
        model_: The TableModel.
        result_: What the method returned, with the score on held-out rows.
    """

    classes_: NDArray[Any]

    def _targets(self, y: Any, rows: int) -> Sequence[NDArray[Any]]:
        labels = checked_targets(y, rows)
        _labels.classes_in(labels)
        return [_labels.cells_of(labels)]

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Rows with equal `groups` are held out together."""
        warn_of_column(y)
        return self._fit(X, y, sample_weight, groups, "classify")

    def predict(self, X: Any) -> NDArray[Any]:
        """One of `classes_` for each row: the likeliest, unless `metric` or `balance` favours another."""
        cells = self._model.predict(self._table(X), device=self.device)
        return self.classes_[_labels.indices_of(cells, self.classes_)]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The calibrated probability of each of `classes_`: [rows, classes]."""
        given = self._model.predict_proba(self._table(X), device=self.device)
        # The model orders its classes otherwise, and lacks any that only held-out rows had.
        ordered = np.zeros((len(given), len(self.classes_)))
        ordered[:, _labels.indices_of(self._model.classes, self.classes_)] = given
        return np.asarray(ordered / ordered.sum(axis=1, keepdims=True))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy."""
        predicted = self.predict(X)
        truth = checked_targets(y, len(predicted))
        if isinstance(truth.flat[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(f"y holds {truth.flat[0]!r}, but the classes are {self.classes_.tolist()}")
        return accuracy(predicted, truth, checked_weights(sample_weight, len(predicted)))


class TableRegressor(scikit.RegressorMixin, TableEstimator):
    """Predicts one or several amounts from a frame or an array. It has the arguments of TableClassifier."""

    def _targets(self, y: Any, rows: int) -> Sequence[NDArray[Any]]:
        return list(checked_values(y, rows).T.copy())

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """`y` is [rows] or [rows, targets]. Rows with equal `groups` are held out together."""
        return self._fit(X, y, sample_weight, groups, "regress")

    def predict(self, X: Any) -> NDArray[np.float64]:
        """[rows], or [rows, targets] for several."""
        return self._model.predict(self._table(X), device=self.device)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Lower and upper bounds that hold the share `level` of the amounts of rows like those of `fit`."""
        return self._model.predict_interval(self._table(X), level, device=self.device)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R², averaged over the targets."""
        predicted = self.predict(X)
        rows = len(predicted)
        truth = np.column_stack(self._truth(y, rows))
        return r2(predicted.reshape(rows, -1), truth, checked_weights(sample_weight, rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


TableClassifier.__module__ = TableRegressor.__module__ = "hotloop"  # As for every public class.

"""What all the estimators share: turning X and y into a source, and a model into predictions."""

import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.data.readers.markers import sorted_classes
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.estimators.frames import encode_frame, learn_encoding, needs_encoding
from dtmpm.estimators.inputs import LabeledRows, Reader, Rows, is_lazy, lazy_rows, rows_in_memory
from dtmpm.estimators.targets import Targets
from dtmpm.features.kernel import Kernel
from dtmpm.features.linear import input_weights
from dtmpm.learners.base import Fit, Hooks
from dtmpm.learners.model import Model
from dtmpm.learners.space import SpaceSettings


@dataclass(kw_only=True, eq=False, repr=False)
class Labeler(ClassifierMixin, BaseEstimator):
    """A subclass is a dataclass like this one that names its settings class and its learner.

    Its fields are its parameters: those of the settings, and `unlabeled`.
    """

    _settings: ClassVar[type]
    _learner: ClassVar[Callable[..., Fit]]

    unlabeled: Any = -1
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from all rows of X. In y, `unlabeled`, None and NaN mark the rows without a label."""
        settings = self._make_settings()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # A failed fit must not leave the old model with the new columns.
        rows = self._rows(X, fitting=True)
        targets = Targets.of(y, rows.sizes)
        classes = targets.classes(self.unlabeled)
        numbers = targets.numbered(classes)
        source = _source(rows, numbers, tuple(targets.counts[value] for value in classes.tolist()))
        assigned = np.empty(0 if rows.is_lazy else source.n_rows, np.int32)
        hooks = Hooks(sink=None if rows.is_lazy else partial(_keep_classes, assigned))
        fit = type(self)._learner(source, settings, hooks)

        self.model_, self.classes_ = fit.model, classes
        self.n_iter_, self.converged_, self.history_ = fit.rounds, fit.converged, fit.history
        self.n_passes_ = source.meter.passes
        for name, value in fit.details.items():
            setattr(self, f"{name}_", value)
        self.transduction_ = self._apply(_labels, rows, numbers) if rows.is_lazy else classes[assigned]
        for message in fit.warnings:
            warnings.warn(message, DtmpmWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Any:
        """Return scores: with two classes, positive for `classes_[1]`; with more, a column for each."""
        return self._apply(_scores, self._rows(X))

    def predict(self, X: Any) -> Any:
        """Return labels; as with the other methods, a lazy Dask array if X is a Dask or zarr input."""
        return self._apply(_labels, self._rows(X))

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, in the order of `classes_`."""
        return self._apply(_probabilities, self._rows(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        rows = self._rows(X)
        targets = Targets.of(y, rows.sizes)
        known = self.classes_.tolist()
        every_class = [
            *known,
            *(value for value in sorted_classes(targets.counts, self.unlabeled) if value not in known),
        ]
        numbers = targets.numbered(np.array(every_class, dtype=object))
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        tallies = _source(rows, numbers, ()).scan(partial(_tally, self.model_, weights), None)
        right, total = np.sum(list(tallies), axis=0)
        if total == 0:
            raise InputError("No row has a label to score against.")
        return float(right / total)

    @property
    def coef_(self) -> Floats:
        """The weights in the units of X, for a linear model: one row, or one for each of many classes."""
        check_is_fitted(self)
        weights = input_weights(self.model_.maps, self.model_.weights)
        if weights is None:
            raise AttributeError("coef_ and intercept_ exist only for a model that is linear in X.")
        return np.atleast_2d(weights.T)

    @property
    def intercept_(self) -> Floats:
        origin = np.zeros((1, self.coef_.shape[1]))
        if self.encoding_ is not None:
            offsets = [column.offset for column in self.encoding_.used if column.is_numeric]
            origin[0, : len(offsets)] -= offsets
        return np.reshape(self.model_.scores(origin), -1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _make_settings(self) -> Any:
        values = self.get_params(deep=False)
        del values["unlabeled"]
        if not isinstance(self.random_state, Integral):
            values["random_state"] = int(check_random_state(self.random_state).randint(2**31))
        return self._settings(**values)

    def _rows(self, X: Any, *, fitting: bool = False) -> Rows:
        if fitting:
            self.encoding_ = None
        else:
            check_is_fitted(self)
        if fitting and hasattr(X, "columns"):
            self.encoding_ = learn_encoding(X) if needs_encoding(X) else None
        if self.encoding_ is not None and (hasattr(X, "columns") or not self.encoding_.is_plain):
            if fitting:
                validate_data(self, _header(X), skip_check_array=True)
            X = encode_frame(X, self.encoding_)
            return lazy_rows(X) if is_lazy(X) else rows_in_memory(X)
        if not is_lazy(X):
            checks = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
            return rows_in_memory(validate_data(self, X, reset=fitting, **checks))
        rows = lazy_rows(X)
        header = _header(X) if hasattr(X, "columns") else np.empty((0, rows.n_features))
        validate_data(self, header, reset=fitting, skip_check_array=True)
        return rows

    def _apply(
        self, output: Callable[..., NDArray[Any]], rows: Rows, numbers: list[Any] | None = None
    ) -> Any:
        """Return output(...) for every block, joined: lazily for lazy rows."""
        given = numbers or [None] * len(rows.sizes)
        starts = np.cumsum([0, *rows.sizes]).tolist()
        step = partial(_apply_to_block, output, self.model_, self.classes_)
        if not rows.is_lazy:
            return np.concatenate(list(map(step, rows.readers, starts, given)))
        empty = output(self.model_, self.classes_, np.empty((0, *self.model_.weights.shape[1:])), None)
        shared = dask.delayed(step, pure=False, traverse=False)
        blocks = [
            da.from_delayed(_call(shared, _opaque(reader), start, y), (size, *empty.shape[1:]), meta=empty)
            for reader, start, size, y in zip(rows.readers, starts, rows.sizes, given, strict=False)
        ]
        return da.concatenate(blocks)


@dataclass(kw_only=True, eq=False, repr=False)
class SpaceLabeler(Labeler):
    """An estimator whose settings inherit `SpaceSettings`."""

    kernel: Kernel = SpaceSettings.kernel
    gamma: float | None = SpaceSettings.gamma
    degree: int = SpaceSettings.degree
    coef0: float = SpaceSettings.coef0
    n_components: int | None = SpaceSettings.n_components
    reduction: str = SpaceSettings.reduction
    manifold: float = SpaceSettings.manifold
    n_neighbors: int = SpaceSettings.n_neighbors


def _header(frame: Any) -> Any:
    return getattr(frame, "_meta", frame)


def _opaque(reader: Any) -> Any:
    return reader if is_lazy(reader) else dask.delayed(reader, pure=False, traverse=False)


def _call(function: Any, *arguments: Any) -> Any:
    return dask.delayed(operator.call, pure=False)(function, *arguments)


def _source(rows: Rows, numbers: list[Any], class_counts: tuple[int, ...]) -> Source:
    parts = [
        _call(LabeledRows, _opaque(reader), y) if is_lazy(reader) or is_lazy(y) else LabeledRows(reader, y)
        for reader, y in zip(rows.readers, numbers, strict=True)
    ]
    return Source(parts, rows.sizes, rows.n_features, class_counts, rows.is_sparse, rows.in_memory)


def _keep_classes(assigned: Ints, block: Block, model: Model, scores: Floats) -> None:
    assigned[block.start : block.start + block.size] = model.classes(scores, block.labels())


def _tally(model: Model, weights: Floats | None, block: Block) -> tuple[float, float]:
    y = block.labels()
    rows = np.flatnonzero(y != UNLABELED)
    weight = np.ones(len(rows)) if weights is None else weights[block.start + rows]
    return weight @ (model.classes(model.scores(block.features(rows))) == y[rows]), weight.sum()


def _apply_to_block(
    output: Callable[..., NDArray[Any]],
    model: Model,
    classes: NDArray[Any],
    read: Reader,
    start: int,
    given: Ints | None,
) -> NDArray[Any]:
    X = read()
    require_finite(X, np.arange(start, start + X.shape[0]))
    return output(model, classes, model.scores(X), given)


def _scores(model: Model, classes: NDArray[Any], scores: Floats, given: Ints | None) -> Floats:
    return scores


def _labels(model: Model, classes: NDArray[Any], scores: Floats, given: Ints | None) -> NDArray[Any]:
    return classes[model.classes(scores, given)]


def _probabilities(model: Model, classes: NDArray[Any], scores: Floats, given: Ints | None) -> Floats:
    return model.probabilities(scores)

"""What all the estimators share: a learner run on X and y, and its model turned into predictions."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.core.blas import one_blas_thread
from dtmpm.data.encoding import NUMBER
from dtmpm.data.held.dataset import HeldDataset
from dtmpm.data.held.opening import LearntColumns, open_alike, open_to_learn
from dtmpm.data.held.pairing import paired, paired_weights, warn_of_lost_order
from dtmpm.data.held.wording import as_deed
from dtmpm.data.labels.targets import LabelBlocks, with_the_rest
from dtmpm.data.readers.frames import recognised
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import spell_number
from dtmpm.engine.row_order import has_fixed_order
from dtmpm.engine.source import Block, Names, require_finite
from dtmpm.errors import DtmpmWarning, InputError, wording
from dtmpm.features.kernel import Kernel
from dtmpm.features.linear import input_weights
from dtmpm.learners.base import Fit, Hooks
from dtmpm.learners.model import Embeds, Model, ScoringPlan
from dtmpm.learners.scoring import read_scores
from dtmpm.learners.space import SpaceSettings
from dtmpm.learners.summary import as_json, summarise


@dataclass(kw_only=True, eq=False, repr=False)
class Labeler(ClassifierMixin, BaseEstimator):
    """A subclass is a dataclass like this one that names its settings class and its learner.

    Its fields are its parameters: those of the settings, and those in `_not_settings`.
    """

    _settings: ClassVar[type]
    _learner: ClassVar[Callable[..., Fit]]
    _not_settings: ClassVar[tuple[str, ...]] = ("unlabeled", "spellings")
    _takes_one_class: ClassVar[bool] = False

    unlabeled: Any = -1
    spellings: str | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from all rows of X. In y, `unlabeled`, None and NaN mark the rows without a label."""
        settings = self._make_settings()
        for name in [name for name in vars(self) if name.endswith("_")]:
            del self.__dict__[name]  # A failed fit must not leave the old model with the new columns.
        doubts: list[DtmpmWarning] = []
        with wording(as_deed), one_blas_thread():
            X, y, in_order = paired(recognised(X), y)
            rows, targets, columns = open_to_learn(
                X, y, self._targets, self._table_options(), partial(validate_data, self), doubts
            )
            self.encoding_ = columns.encoding
            for name, found in columns._asdict().items():
                if found is not None:
                    setattr(self, f"{name}_", found)
            classes, n_labels = targets.classes(doubts), targets.class_counts
            if len(classes) == 1 and self._takes_one_class:
                classes, n_labels = with_the_rest(classes), (0, *n_labels)
            doubts = list({str(doubt): doubt for doubt in doubts}.values())
            for doubt in doubts:  # Before the fit, which they may be a reason to stop.
                warnings.warn(doubt, stacklevel=2)
            rows = replace(rows, labels=targets.numbered(classes), class_counts=n_labels)
            names = Names(list(map(_spelt, classes.tolist())), self._feature_name)
            source = replace(rows.source(), names=names)
            assigned = np.empty(0 if rows.is_lazy else source.n_rows, np.int32)
            hooks = Hooks(sink=None if rows.is_lazy else partial(_keep_classes, assigned))
            fit = type(self)._learner(source, settings, hooks)

        self.model_, self.model_classes_ = fit.model, classes
        self.n_iter_, self.converged_, self.history_ = fit.rounds, fit.converged, fit.history
        self.n_passes_ = source.meter.passes
        for name, value in fit.details.items():
            setattr(self, f"{name}_", value)
        self.transduction_ = self._apply(_labels, rows) if rows.is_lazy else classes[assigned]
        if not in_order:
            self.order_is_lost_ = True
        counts = None if rows.is_lazy else np.bincount(assigned, minlength=len(classes))
        summary = summarise(fit, self._method, source, names.classes, counts)
        self.summary_ = as_json({**summary, "warnings": [*map(str, doubts), *fit.warnings]})
        for message in fit.warnings:
            warnings.warn(message, DtmpmWarning, stacklevel=2)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics take them to be. The model keeps its positive class last."""
        return np.sort(self.model_classes_)

    @property
    def transduction_(self) -> Any:
        """A label for every training row. Given labels are kept."""
        if "transduction_" not in vars(self):
            raise AttributeError("transduction_ exists only after fit, and a model file does not keep it.")
        if hasattr(self, "order_is_lost_"):
            warn_of_lost_order(stacklevel=2)
        return vars(self)["transduction_"]

    @transduction_.setter
    def transduction_(self, labels: Any) -> None:
        self.__dict__["transduction_"] = labels

    @transduction_.deleter
    def transduction_(self) -> None:
        del self.__dict__["transduction_"]

    def decision_function(self, X: Any) -> Any:
        """Return scores: with two classes, positive for `classes_[1]`; with more, a column for each."""
        return self._predicted(_scores, X)

    def predict(self, X: Any) -> Any:
        """Return labels; as with the other methods, a lazy Dask array if X is a Dask or zarr input."""
        return self._predicted(_labels, X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, in the order of `classes_`."""
        return self._predicted(_probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        check_is_fitted(self)
        with wording(as_deed):
            X, y, in_order = paired(recognised(X), y)
            rows = self._rows(X)
            rows = replace(rows, labels=self._targets(y, rows.sizes).numbered(self.model_classes_))
        if sample_weight is not None and not in_order:
            raise InputError("X comes from a shuffle, so weights cannot be matched to its rows. Persist it.")
        weights = None if sample_weight is None else paired_weights(X, y, sample_weight, sum(rows.sizes))
        tallies = rows.source().scan(partial(_tally, self.model_, weights), None)
        right, total = np.sum(list(tallies), axis=0)
        if total == 0:
            raise InputError("No row has a label to score against.")
        return float(right / total)

    @property
    def coef_(self) -> Floats:
        """A weight for each column of X, in its units: one row, or one for each of many classes."""
        check_is_fitted(self)
        model, columns = self.model_, self.encoding_.used if self.encoding_ else []
        weights = None if model.terms else input_weights(model.maps, model.weights)
        if weights is None or len(weights) != self.n_features_in_ or any(c.kind != NUMBER for c in columns):
            raise AttributeError("coef_ and intercept_ exist only for a model that is linear in X's columns.")
        return np.atleast_2d(_by_sorted_class(self.model_classes_, weights).T)

    @property
    def intercept_(self) -> Floats:
        origin = np.zeros((1, self.coef_.shape[1]))
        if self.encoding_ is not None:
            offsets = [column.offset for column in self.encoding_.used if column.is_numeric]
            origin[0, : len(offsets)] -= offsets
        return _by_sorted_class(self.model_classes_, self.model_.without_memory().scores(origin)).reshape(-1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _method(self) -> str:
        """The name that `dtmpm fit --method` has for it."""
        return self._settings.__name__.removesuffix("Settings").lower()

    def _make_settings(self) -> Any:
        values = self.get_params(deep=False)
        for name in self._not_settings:
            del values[name]
        if not isinstance(self.random_state, Integral):
            values["random_state"] = int(check_random_state(self.random_state).randint(2**31))
        return self._settings(**values)

    def _table_options(self) -> TableOptions:
        return TableOptions()

    @property
    def _feature_name(self) -> Callable[[int], str]:
        if self.encoding_ is not None:
            return self.encoding_.feature_name
        return (
            list(self.feature_names_in_).__getitem__ if hasattr(self, "feature_names_in_") else "x{}".format
        )

    def _targets(self, y: Any, sizes: Sequence[int]) -> LabelBlocks:
        return LabelBlocks.of(y, sizes, self.unlabeled, self.spellings)

    def _rows(self, X: Any) -> HeldDataset:
        columns = LearntColumns._make(getattr(self, f"{name}_", None) for name in LearntColumns._fields)
        if (encoding := columns.encoding) is not None and encoding.embedding:
            columns = columns._replace(encoding=encoding.with_model_at(self._table_options().embedding_model))
        names = list(getattr(self, "feature_names_in_", ()))
        return open_alike(X, columns, names, self.n_features_in_, partial(validate_data, self, reset=False))

    def _predicted(self, output: Callable[..., NDArray[Any]], X: Any) -> Any:
        check_is_fitted(self)
        with wording(as_deed):
            if not has_fixed_order(X):
                warn_of_lost_order(stacklevel=3)
                X = X.persist()
            return self._apply(output, self._rows(recognised(X)))

    def _apply(self, output: Callable[..., NDArray[Any]], rows: HeldDataset) -> Any:
        no_scores = np.empty((0,) if len(self.classes_) == 2 else (0, len(self.classes_)))
        empty = output(self.model_, self.model_classes_, no_scores, None)
        is_embedded = any(span.embedded for span in rows.spans)
        plan = self.model_.plan(is_sparse=rows.is_sparse, is_embedded=is_embedded)
        return rows.map_blocks(
            partial(_apply_to_block, output, self.model_, plan, self.model_classes_), empty
        )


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


def _spelt(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return spell_number(label) if isinstance(label, float) else str(label)


def _keep_classes(assigned: Ints, block: Block, model: Model, scores: Floats) -> None:
    assigned[block.start : block.start + block.size] = model.classes(scores, block.labels())


@one_blas_thread()
def _tally(model: Model, weights: Floats | None, block: Block) -> tuple[float, float]:
    y = block.labels()
    rows = np.flatnonzero(y != UNLABELED)
    weight = np.ones(len(rows)) if weights is None else weights[block.start + rows]
    return weight @ (model.classes(model.scores(block.features(rows))) == y[rows]), weight.sum()


@one_blas_thread()
def _apply_to_block(
    output: Callable[..., NDArray[Any]], model: Model, plan: ScoringPlan, classes: NDArray[Any], block: Block
) -> NDArray[Any]:
    if plan.embeds is Embeds.NOTHING:
        require_finite(X := block.features(), block.row_numbers)
        scores = plan.scores(X)
    else:  # The rows are read in batches, and a bad value shows in its score.
        require_finite(scores := read_scores(plan, block), block.row_numbers)
    return output(model, classes, scores, block.labels())


def _scores(model: Model, classes: NDArray[Any], scores: Floats, given: Ints | None) -> Floats:
    return _by_sorted_class(classes, scores)


def _labels(model: Model, classes: NDArray[Any], scores: Floats, given: Ints | None) -> NDArray[Any]:
    return classes[model.classes(scores, given)]


def _probabilities(model: Model, classes: NDArray[Any], scores: Floats, given: Ints | None) -> Floats:
    return _by_sorted_class(classes, model.probabilities(scores))


def _by_sorted_class(classes: NDArray[Any], values: Floats) -> Floats:
    """Turn a column for each class of the model, or one value for its second, to suit `classes_`."""
    order = np.argsort(classes)
    if (order[:-1] < order[1:]).all():
        return values
    return -values if values.ndim == 1 else values[:, order]

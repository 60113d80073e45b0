"""The methods that pipelines.papers.tmpm compares.

A method takes the features, does whatever needs no labels, and returns a function from a `Split`
to a predicted class for every row.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.source import Source
from dtmpm.features.kernel import DEFAULT_WIDTH, rbf_gamma
from dtmpm.learners.mpm import MPMSettings, fit_mpm_in
from dtmpm.learners.space import Space, SpaceSettings, fit_space, sample_size
from dtmpm.learners.tmpm.fit import TMPMSettings, fit_tmpm_in
from dtmpm.learners.validation import REGS, WIDTHS, Trial, best_trial, try_regs

COARSE_REGS = REGS[::2]
GRAPH_RIDGE = 1e-6  # The paper's graph term stands alone, and is singular.
EM_RIDGES = (1.0, 10.0, 0.1, 100.0, 0.01, 1e-4)  # Ties go to the earlier.
EM_ROUNDS = 20


@dataclass(frozen=True)
class Split:
    """All that a method may know. `y` has the training labels; validation rows are unlabelled in it."""

    y: Ints
    validation_rows: Ints
    validation_classes: Ints
    true_ratio: float

    @property
    def labeled(self) -> Ints:
        return np.flatnonzero(self.y != UNLABELED)

    def validation(self, X: Matrix) -> tuple[Matrix, Ints]:
        return X[self.validation_rows], self.validation_classes

    def best(self, predictors: Iterable[Callable[[Matrix], Ints]], X: Matrix) -> Ints:
        """Predict with the first of the predictors that do best on the validation rows."""
        rows, classes = self.validation(X)
        return min(predictors, key=lambda predict: np.count_nonzero(predict(rows) != classes))(X)


Labeler = Callable[[Split], Ints]


def standardized(X: Matrix) -> Matrix:
    return X if sparse.issparse(X) else StandardScaler().fit_transform(X)


def tmpm(
    X: Matrix, *, true_ratio: bool = True, slack: int = 0, reg_kind: str = "auto", reduction: str = "auto"
) -> Labeler:
    """Section 5.2: linear TMPM, through the linear kernel where there are more columns than rows."""
    space = _unlabeled_space(X, reduction=reduction)

    def label(split: Split) -> Ints:
        settings = TMPMSettings(class_ratio=split.true_ratio if true_ratio else "labels", reg_kind=reg_kind)
        return _predict(best_trial(_search(space, split, settings, REGS), slack), space.source.parts[0].X)

    return label


def rbf_model(
    X: Matrix,
    *,
    transductive: bool,
    graph: bool,
    widths: Sequence[float] = WIDTHS,
    landmarks: int | None = None,
    ridge: float = GRAPH_RIDGE,
) -> Labeler:
    """Section 5.3: RBF TMPM or MPM. With the graph, its weight is searched in place of `reg`."""
    spaces = {
        gamma: _unlabeled_space(X, kernel="rbf", gamma=gamma, manifold=float(graph), n_components=landmarks)
        for gamma in (rbf_gamma(X, width) for width in widths)
    }

    def trials(split: Split, gamma: float) -> Iterator[Trial]:
        space, make = spaces[gamma], partial(TMPMSettings, class_ratio=split.true_ratio)
        settings = (make if transductive else MPMSettings)(kernel="rbf", gamma=gamma)
        if not graph:
            yield from _search(space, split, settings, COARSE_REGS)
            return
        for weight in COARSE_REGS:
            weighted = replace(space, smoothing=weight * space.smoothing)
            yield from _search(weighted, split, replace(settings, manifold=weight), [ridge])

    def label(split: Split) -> Ints:
        best = best_trial(trial for gamma in spaces for trial in trials(split, gamma))
        return _predict(best, spaces[best.gamma].source.parts[0].X)

    return label


def lap_mpm(X: Matrix) -> Labeler:
    """For sets with no manifold: a larger ridge, so that the search can all but turn the graph off."""
    return rbf_model(
        standardized(X), transductive=False, graph=True, widths=[DEFAULT_WIDTH], landmarks=512, ridge=1e-2
    )


def _unlabeled_space(X: Matrix, **settings: Any) -> Space:
    """Fit the maps and the graph, and map every row, once for all splits."""
    space = fit_space(Source.of_arrays(X, np.full(X.shape[0], UNLABELED)), SpaceSettings(**settings))
    (features,) = space.source.scan(lambda block: block.features(), None)
    return replace(space, maps=(), source=Source.of_arrays(features, np.full(X.shape[0], UNLABELED)))


def _search(space: Space, split: Split, settings: Any, regs: Sequence[float]) -> Iterator[Trial]:
    """Give the split's labels to a space from `_unlabeled_space`, and try `regs` in it."""
    features = space.source.parts[0].X
    # On kernel features the MPM has no use for the other rows.
    rows = slice(None) if isinstance(settings, TMPMSettings) else split.labeled
    source = Source.of_arrays(features[rows], split.y[rows])
    labeled = replace(space, source=source, sample=draw_sample(source, sample_size(source.n_features), 0))
    return try_regs(partial(_attempt, labeled, settings, split.validation(features)), regs)


def _attempt(space: Space, settings: Any, validation: tuple[Matrix, Ints], reg: float) -> Trial:
    learn = fit_tmpm_in if isinstance(settings, TMPMSettings) else fit_mpm_in
    model = learn(space, space.source, replace(settings, reg=reg)).model
    X, y = validation
    errors = np.count_nonzero(model.classes(model.scores(X)) != y)
    return Trial(errors, reg, settings.gamma, settings.manifold, model)


def _predict(trial: Trial, X: Matrix) -> Ints:
    return trial.model.classes(trial.model.scores(X))


def _kernels(X: Matrix) -> list[dict[str, Any]]:
    """Return the linear kernel, then the RBF kernels from the widest."""
    return [{"kernel": "linear"}, *({"kernel": "rbf", "gamma": rbf_gamma(X, w)} for w in reversed(WIDTHS))]


def mpm(X: Matrix) -> Labeler:
    X = standardized(X)
    kernels = _kernels(X)

    def label(split: Split) -> Ints:
        source = Source.of_arrays(X[split.labeled], split.y[split.labeled])
        trials: list[Trial] = []
        for settings in (MPMSettings(reduction="kernel", **kernel) for kernel in kernels):
            attempt = partial(_attempt, fit_space(source, settings), settings, split.validation(X))
            trials += try_regs(attempt, COARSE_REGS)
        return _predict(best_trial(trials), X)

    return label


def svm(X: Matrix) -> Labeler:
    X = standardized(X)
    if sparse.issparse(X):  # libsvm takes only 32-bit indices.
        X = sparse.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
    kernels = _kernels(X)

    def label(split: Split) -> Ints:
        known = X[split.labeled], split.y[split.labeled]
        # From the largest C: with ten labels a small one predicts the larger class everywhere.
        return split.best(
            (SVC(C=C, **kernel).fit(*known).predict for kernel in kernels for C in COARSE_REGS[::-1]), X
        )

    return label


def expectation_maximization(X: Matrix) -> Labeler:
    """A Gaussian for each class or, for sparse rows, a multinomial. The ridge is then its pseudo-count."""
    X = standardized(X)
    densities = _multinomial_log_densities if sparse.issparse(X) else _gaussian_log_densities

    def run(y: Ints, ridge: float) -> Ints:
        given = (y[:, None] == np.arange(2)).astype(np.float64)
        shares, previous = given, None
        for _ in range(EM_ROUNDS):
            posterior = softmax(densities(X, shares, ridge) + np.log(shares.sum(axis=0)), axis=1)
            shares = np.where((y == UNLABELED)[:, None], posterior, given)
            if previous is not None and np.abs(shares - previous).mean() < 1e-3:
                break
            previous = shares
        return shares.argmax(axis=1)

    def label(split: Split) -> Ints:
        return split.best((run(split.y, ridge).take for ridge in EM_RIDGES), np.arange(X.shape[0]))

    return label


def _gaussian_log_densities(X: Floats, shares: Floats, ridge: float) -> Floats:
    columns = []
    for share in shares.T:
        used = share > 1e-9
        offsets = X - share @ X / share.sum()
        weighted = offsets[used] * np.sqrt(share[used] / share.sum())[:, None]
        factor = linalg.cholesky(weighted.T @ weighted + ridge * np.eye(X.shape[1]), lower=True)
        whitened = linalg.solve_triangular(
            factor, offsets.T, lower=True, overwrite_b=True, check_finite=False
        )
        columns.append(-0.5 * np.vecdot(whitened.T, whitened.T) - np.log(factor.diagonal()).sum())
    return np.column_stack(columns)


def _multinomial_log_densities(X: Matrix, shares: Floats, ridge: float) -> Floats:
    counts = X.T @ shares + ridge
    return X @ np.log(counts / counts.sum(axis=0))


def self_training(X: Matrix) -> Labeler:
    return partial(_transduce, SelfTrainingClassifier(LogisticRegression()), standardized(X))


def label_spreading(X: Matrix) -> Labeler:
    return partial(_transduce, LabelSpreading(kernel="knn"), standardized(X))


def _transduce(estimator: Any, X: Matrix, split: Split) -> Ints:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(X, split.y)
    return estimator.transduction_ if isinstance(estimator, LabelSpreading) else estimator.predict(X)

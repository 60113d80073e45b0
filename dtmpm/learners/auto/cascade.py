"""Keep a long pass cheap: a few small trees imitate the curved terms, which only doubtful rows then get."""

from dataclasses import replace

import numpy as np

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.features.linear import LinearMap
from dtmpm.features.trees import Tree, TreesMap, tree_inputs
from dtmpm.learners.auto.view import View
from dtmpm.learners.model import Model, Term, margins

CASCADE_ROWS = 200_000

_TREES = 6
_DEPTH = 8
_LEAST_LEAF = 10
_TRIED_COLUMNS = 25
_RATE = 0.6
_RIDGE = 0.01
_CHECKED_SHARE = 0.3
_TOLERATED_LOSS = 0.001  # In accuracy, as the full model's probabilities reckon it.


def with_cascade(model: Model, costly: int, view: View, X: Matrix, seed: int) -> Model:
    """Imitate the first `costly` terms from the view's own columns, on the rows X in random order."""
    from sklearn.tree import DecisionTreeRegressor

    checked = int(_CHECKED_SHARE * X.shape[0])
    columns = tree_inputs(view.selection, X[checked:])
    cheap, scores = replace(model, terms=model.terms[costly:]), model.scores(X)
    targets = (scores - cheap.scores(X))[checked:].reshape(len(columns), -1)
    slopes = _least_squares(columns.astype(np.float64), targets)
    rest, trees = targets - columns @ slopes, []
    offset = rest.mean(axis=0)
    rest -= offset
    for number in range(_TREES):
        learner = DecisionTreeRegressor(
            max_depth=_DEPTH,
            min_samples_leaf=_LEAST_LEAF,
            max_features=min(columns.shape[1], _TRIED_COLUMNS),
            random_state=(seed + number) % 2**32,
        ).fit(columns, rest)
        rest -= _RATE * learner.predict(columns).reshape(rest.shape)
        values = _RATE * learner.tree_.value[:, :, 0] + offset / _TREES
        trees.append(Tree.of_sklearn(learner.tree_, values))
    likeness = [Term(1.0, (*view.selection, each)) for each in (LinearMap(slopes), TreesMap.of(trees, 1.0))]
    rough = replace(cheap, terms=(*likeness, *cheap.terms))
    margin = _safe_margin(model, scores[:checked], rough.scores(X[:checked]))
    return replace(model, rough_terms=rough.terms, safe_margin=margin)


def _least_squares(X: Floats, targets: Floats) -> Floats:
    deviations = np.where(X.std(axis=0) > 0, X.std(axis=0), np.inf)
    standard = (X - X.mean(axis=0)) / deviations
    gram = standard.T @ standard + _RIDGE * len(X) * np.eye(X.shape[1])
    return np.linalg.solve(gram, standard.T @ targets) / deviations[:, None]


def _safe_margin(model: Model, scores: Floats, rough: Floats) -> float:
    """Return the least margin beyond which trusting the rough scores costs no more than is tolerated."""
    probabilities = model.probabilities(scores)
    losses = probabilities.max(axis=1) - probabilities[np.arange(len(rough)), model.classes(rough)]
    order = np.argsort(-margins(rough))
    unsafe = order[np.cumsum(losses[order]) > _TOLERATED_LOSS * len(rough)]
    return float(np.nextafter(margins(rough)[unsafe[0]], np.inf)) if len(unsafe) else 0.0

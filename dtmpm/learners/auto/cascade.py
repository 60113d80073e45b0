"""Keep a long pass cheap: a few small trees imitate the curved terms, which only doubtful rows then get."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.features.anchors import AnchorMap
from dtmpm.features.centers import CentersMap
from dtmpm.features.linear import LinearMap
from dtmpm.features.trees import Tree, TreesMap, tree_inputs
from dtmpm.learners.auto.view import View
from dtmpm.learners.model import Model, Shortcut, Term, margins

CASCADE_ROWS = 200_000

_MOST_TREES = 32
_MOST_TREE_SCORES = 320  # Trees times scores; bounds the time with many classes.
_DEPTH = 8
_LEAST_LEAF = 20
_TRIED_COLUMNS = 60
_BINS = 32
_RATE = 0.5
_RIDGE = 0.01
_FLOAT32_NOISE = 1e-5  # A column that varies by less, relative to its size, gets no slope.
_CHECKED_SHARE = 0.3
_TOLERATED_LOSS = 0.001  # In accuracy, as the full model's probabilities reckon it.
_TREE_COST = 0.001  # A tree for every row costs about what the whole model does for this share of them.


def anchors_apart(model: Model) -> Model:
    """Make the linear part's search for neighbours the first term, as it costs more than any trees do."""
    match model.maps:
        case [*maps, AnchorMap() as anchors]:
            own, near = np.split(model.weights, [len(anchors.basis)])
            only_near = np.concatenate([0 * own, near]).reshape(anchors.n_outputs, -1)
            term = Term(1.0, (*model.maps, LinearMap(only_near)))
            return replace(model, maps=tuple(maps), weights=own, terms=(term, *model.terms))
    return model


def is_costly(term: Term) -> bool:
    return any(isinstance(step, AnchorMap | CentersMap | TreesMap) for step in term.maps)


def with_cascade(
    model: Model, costly: int, view: View, X: Matrix, seed: int, added: Floats | float = 0.0
) -> Model:
    """Imitate the first `costly` terms from the view's own columns, on the rows X in random order.

    What is `added` to the rows' scores later decides which of them are doubtful.
    """
    checked, columns = int(_CHECKED_SHARE * X.shape[0]), tree_inputs(view.selection, X)
    cheap = replace(model, terms=model.terms[costly:])
    scores, rough = (each.columns(X) + added for each in (model, cheap))
    weights = _attention(model, scores)
    slopes = _least_squares(columns[checked:], (scores - rough)[checked:], weights[checked:])
    rough += columns @ slopes
    trees, options = [], []
    for tree in _imitating_trees(model, columns, scores, rough, checked, seed):
        trees.append(tree)
        margin = _safe_margin(model, scores[:checked], rough[:checked])
        doubtful_share = np.mean(margins(rough[:checked]) < margin)
        options.append((doubtful_share + _TREE_COST * len(trees), len(trees), margin))
        if min(options)[0] <= _TREE_COST * (len(trees) + 1):
            break
    _, count, margin = min(options)
    likeness = [
        Term(1.0, (*view.selection, each)) for each in (LinearMap(slopes), TreesMap.of(trees[:count], 1.0))
    ]
    return replace(model, shortcut=Shortcut((*likeness, *cheap.terms), margin))


def _attention(model: Model, scores: Floats) -> Floats:
    """A slip matters most near the boundary, where it changes the label. Even weights double the
    doubtful rows.
    """
    return 1 / (1 + (model.logit_scale * margins(scores)) ** 2)


def _least_squares(X: Floats, targets: Floats, weights: Floats) -> Floats:
    shares = weights / weights.sum()
    standard = X - shares @ X
    deviations = np.sqrt(np.vecdot(standard.T, standard.T) / len(X))
    deviations[deviations <= _FLOAT32_NOISE * np.abs(X).max(axis=0)] = np.inf
    standard *= np.sqrt(shares)[:, None]
    gram = standard.T @ standard / np.outer(deviations, deviations) + _RIDGE * np.eye(X.shape[1])
    moments = standard.T @ (np.sqrt(shares)[:, None] * targets) / deviations[:, None]
    return np.linalg.solve(gram, moments) / deviations[:, None]


def _imitating_trees(
    model: Model, columns: Floats, scores: Floats, rough: Floats, checked: int, seed: int
) -> Iterator[Tree]:
    """Add one tree at a time to `rough`, in place. None is shown the first `checked` rows."""
    from dtmpm.core.growing import Binned, Growth, Targets

    wanted = _attention(model, scores)
    offset = np.average((scores - rough)[checked:], axis=0, weights=wanted[checked:])
    rough += offset
    # With few labels the curved terms weigh little, and this tree of one leaf is often enough.
    yield Tree(np.zeros(1, np.int32), np.zeros(1), np.full((1, 2), -1), offset[None])
    binned, rng, rows = Binned.of(columns, _BINS), np.random.default_rng(seed), np.arange(len(columns))[::-1]
    growth = Growth(n_tried=_TRIED_COLUMNS, least_leaf=_LEAST_LEAF, most_depth=_DEPTH)
    for _ in range(min(_MOST_TREES, _MOST_TREE_SCORES // scores.shape[1] + 1)):
        weights = np.maximum(wanted, _attention(model, rough))
        targets = Targets.of_values(weights[:, None] * (scores - rough), weights)
        grown = growth.grow(binned, targets, rows, len(rows) - checked, rng)
        rough += _RATE * grown.values[grown.leaves]
        yield Tree(grown.columns, grown.cuts, grown.children, _RATE * grown.values)


def _safe_margin(model: Model, scores: Floats, rough: Floats) -> float:
    scores, rough = (each[:, 0] if each.shape[1] == 1 else each for each in (scores, rough))
    probabilities = model.probabilities(scores)
    losses = probabilities.max(axis=1) - probabilities[np.arange(len(rough)), model.classes(rough)]
    return least_margin(margins(rough), losses, _TOLERATED_LOSS)


def least_margin(found: Floats, losses: Floats, tolerated: float) -> float:
    """Return the least margin beyond which the rows' losses come to no more than is tolerated."""
    order = np.argsort(-found)
    unsafe = order[np.cumsum(losses[order]) > tolerated * len(found)]
    return float(np.nextafter(found[unsafe[0]], np.inf)) if len(unsafe) else 0.0

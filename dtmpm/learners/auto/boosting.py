"""Gradient-boosted trees: each round adds one for each score, until the held-out labels gain no more."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, softmax

from dtmpm.core.arrays import Floats, Ints
from dtmpm.features.trees import Tree, TreesMap, tree_inputs
from dtmpm.learners.auto.candidate import Predictor, Task, as_scores, fit_temperature, log_likelihoods
from dtmpm.learners.auto.examples import Examples

if TYPE_CHECKING:
    from dtmpm.core.growing import Binned

_LEAST_LABELS = 50
_MOST_CLASSES = 12  # Each class needs trees of its own, and with more the forest does as well.
_LABELS_PER_BIN, _LEAST_BINS = 16, 64  # Finer bins take longer to search, and gain nothing.
_TRIED_SHARE = 0.2  # Of the columns, at each node. More gain nothing.
_LEAST_TRIED = 5  # With two, narrow tables lose up to half a point.
_LEAST_GAIN = 0.05  # Of a split. Without it, classes that are already told apart take most of the time.
_RATE = 0.15
_MOST_ROUNDS = 400
_CHECK_EVERY = 10


def fit_boosting(task: Task) -> Predictor | None:
    examples, rng = task.examples, np.random.default_rng(task.seed)
    if len(examples) < _LEAST_LABELS or examples.n_classes > _MOST_CLASSES:
        return None
    from dtmpm.core.growing import MOST_BINS, Binned

    n_bins = int(np.clip(len(examples) // _LABELS_PER_BIN, _LEAST_BINS, MOST_BINS))
    binned, y = Binned.of(tree_inputs(task.view.maps, examples.X), n_bins), examples.y[: examples.n_judged]
    folds = [(_rounds(binned, examples, train, test, rng), test) for train, test in examples.folds()]
    loo_scores, n_rounds, best = np.zeros((len(y), examples.n_scores)), 0, -np.inf
    while n_rounds < _MOST_ROUNDS:
        scores = np.empty_like(loo_scores)
        for rounds, test in folds:
            *_, (_, latest) = islice(rounds, _CHECK_EVERY)
            scores[test] = latest[test]
        fit = log_likelihoods(scores, y).mean()
        if fit < best + 1e-3 * abs(fit) + 1e-4:
            break
        loo_scores, best, n_rounds = scores, fit, n_rounds + _CHECK_EVERY
    rows = np.arange(len(examples))
    trees = [
        tree
        for added, _ in islice(_rounds(binned, examples, rows, rows[:0], rng), n_rounds)
        for tree in added
    ]
    temperature = fit_temperature(loo_scores, y, usual=1.0)
    return Predictor.single(
        "boosted trees",
        "a few columns decide, in steps and in combination",
        task,
        loo_scores * temperature,
        maps=(*task.view.maps, TreesMap.of(_by_score(trees, examples.n_scores), _RATE * temperature)),
        intercept=_base_scores(examples.y, examples.n_classes) * temperature,
    )


def _rounds(
    binned: "Binned", examples: Examples, train: Ints, test: Ints, rng: np.random.Generator
) -> Iterator[tuple[list[Tree], Floats]]:
    """Yield each round's trees, and the one array that holds all the rows' latest scores."""
    from dtmpm.core.growing import Growth, Targets

    size, n_classes, rows = len(examples) ** 0.5, examples.n_classes, np.concatenate([train, test])
    growth = Growth(
        n_tried=max(round(_TRIED_SHARE * len(binned.bins)), _LEAST_TRIED),
        most_leaves=int(np.clip(size / 3, 4, 63)),
        least_leaf=int(np.clip(size / 4, 2, 20)),
        ridge=1.0,
        least_gain=_LEAST_GAIN,
    )
    scores = np.tile(_base_scores(examples.y[train], n_classes)[:, None], len(examples))
    is_member = examples.y == np.arange(n_classes)[-len(scores) :, None]
    while True:
        chances = expit(scores) if n_classes == 2 else softmax(scores, axis=0)
        trees = []
        for own, residuals, curvatures in zip(
            scores, is_member - chances, chances * (1 - chances), strict=True
        ):
            targets = Targets.of_values(residuals[:, None], curvatures)
            *tree, leaves = grown = growth.grow(binned, targets, rows, len(train), rng)
            own += (_RATE * grown.values[:, 0])[leaves]
            trees.append(Tree(*tree))
        yield trees, scores.T


def _base_scores(y: Ints, n_classes: int) -> Floats:
    return as_scores(np.log(np.bincount(y, minlength=n_classes)[None] + 0.1))[0]


def _by_score(trees: list[Tree], n_scores: int) -> list[Tree]:
    """Give each tree a column of values for every score, of which it fills its own."""
    own = np.eye(n_scores, dtype=np.float32)
    return [tree._replace(values=tree.values * own[number % n_scores]) for number, tree in enumerate(trees)]

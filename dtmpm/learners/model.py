"""What every learner produces: a linear model on mapped features, to which other terms may add."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, frozen, kernel_rows, project
from dtmpm.engine.source import apply_maps, mapped_pieces
from dtmpm.features.base import FeatureMap
from dtmpm.features.linear import LinearMap
from dtmpm.features.plans import NO_TREES, ColumnPlan, TreePlan, require_sound
from dtmpm.features.scaling import column_plan
from dtmpm.features.trees import TreesMap
from dtmpm.features.words import WordsMap


class Term(NamedTuple):
    """Adds `weight` times the output of `maps` to the scores."""

    weight: float
    maps: tuple[FeatureMap, ...]


@dataclass(frozen=True)
class Model:
    """Scores are maps(X) @ weights + intercept, plus the `terms`.

    With two classes `weights` is a vector, `intercept` has no dimensions, and a positive score means
    class 1. With more there is a column for each class and the highest score wins. `sharpness`
    turns scores into log-odds, so the likeliest class is always the predicted one.

    `rough_terms`, if any, are a cheap likeness of `terms`. They stand for them in the rows where they
    leave the likeliest class at least `safe_margin` ahead. With `spares_vectors`, those rows are
    scored without their embedded vectors.
    """

    maps: tuple[FeatureMap, ...]
    weights: Floats
    intercept: Floats
    sharpness: float = 1.0
    terms: tuple[Term, ...] = ()
    rough_terms: tuple[Term, ...] = ()
    safe_margin: float = 0.0
    spares_vectors: bool = False

    def scores(self, X: Matrix) -> Floats:
        linear, scores = self._first_scores(X)
        if not self.rough_terms:
            return _with_terms(linear, self.terms, X)
        doubtful = np.flatnonzero(margins(scores) < self.safe_margin)
        scores[doubtful] = _with_terms(linear[doubtful], self.terms, X[doubtful])
        return scores

    def linear_scores(self, X: Matrix) -> Floats:
        return replace(self, rough_terms=())._first_scores(X)[0]

    def _first_scores(self, X: Matrix) -> tuple[Floats, Floats]:
        """Return the linear scores, and those with the rough terms added."""
        plan = None if sparse.issparse(X) else column_plan(self.maps, X.shape[1])
        match self.rough_terms:
            case [(1.0, [LinearMap() as slopes]), (1.0, [TreesMap() as trees]), *others] if plan:
                linear, added = self._in_one_loop(X, plan, slopes.weights, trees.plan(plan.n_inputs))
                return linear, _with_terms(linear + added, others, X)
        if not self.maps:
            linear = project(X, self.weights) + self.intercept
        elif plan:
            linear = self._in_one_loop(X, plan, np.empty((plan.n_inputs, 0)), NO_TREES)[0]
        else:
            # Rows of words stay with SciPy, so that judging one message does not wait for a kernel to load.
            form = sparse.csr_array if any(isinstance(step, WordsMap) for step in self.maps) else np.asarray
            pieces = [project(form(piece), self.weights) for piece in mapped_pieces(self.maps, X)]
            linear = np.concatenate(pieces) + self.intercept
        return linear, _with_terms(linear, self.rough_terms, X)

    def _in_one_loop(
        self, X: Floats, plan: ColumnPlan, slopes: Floats, trees: TreePlan
    ) -> tuple[Floats, Floats]:
        from dtmpm.features.row_kernels import score_rows

        X, directions = kernel_rows(X, plan.n_inputs), frozen(np.atleast_2d(self.weights.T), np.float64)
        require_sound(directions.shape[1] == plan.n_outputs and len(slopes) == plan.n_inputs)
        require_sound(max(slopes.shape[1], trees.outputs.max(initial=0) + 1) <= len(directions))
        linear, added = np.zeros((2, len(X), len(directions)))
        scratch = np.empty(plan.n_outputs, X.dtype), trees.scratch()
        score_rows(X, plan, directions, frozen(slopes.T, np.float64), trees, scratch, linear, added)
        shape = len(X), *self.weights.shape[1:]
        return linear.reshape(shape) + self.intercept, added.reshape(shape)

    def classes(self, scores: Floats, given: Ints | None = None) -> Ints:
        """Return class numbers; where `given` has a label, that label stands."""
        predicted = (scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)).astype(np.int32)
        return predicted if given is None else np.where(given == UNLABELED, predicted, given)

    def probabilities(self, scores: Floats) -> Floats:
        """Return one column for each class."""
        bounded = np.clip(np.nan_to_num(scores), -1e100, 1e100) * self.sharpness
        logits = np.stack([np.zeros(len(scores)), bounded]) if scores.ndim == 1 else bounded.T
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T


def margins(scores: Floats) -> Floats:
    """Return how far each row's likeliest class is ahead of the next."""
    if scores.ndim == 1 or scores.shape[1] == 1:
        return np.abs(scores.reshape(-1))
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return first - second


def _with_terms(scores: Floats, terms: Sequence[Term], X: Matrix) -> Floats:
    for weight, maps in terms:
        scores = scores + weight * apply_maps(maps, X).reshape(scores.shape)
    return scores

"""What every learner produces: a linear model on mapped features, to which other terms may add."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, project
from dtmpm.engine.source import apply_maps, mapped_pieces
from dtmpm.features.base import FeatureMap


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
        linear = self.linear_scores(X)
        if not self.rough_terms:
            return _with_terms(linear, self.terms, X)
        scores = _with_terms(linear, self.rough_terms, X)
        doubtful = np.flatnonzero(margins(scores) < self.safe_margin)
        scores[doubtful] = _with_terms(linear[doubtful], self.terms, X[doubtful])
        return scores

    def linear_scores(self, X: Matrix) -> Floats:
        pieces = mapped_pieces(self.maps, X) if self.maps else [X]
        return np.concatenate([project(piece, self.weights) for piece in pieces]) + self.intercept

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


def _with_terms(scores: Floats, terms: tuple[Term, ...], X: Matrix) -> Floats:
    for weight, maps in terms:
        scores = scores + weight * apply_maps(maps, X).reshape(scores.shape)
    return scores

"""What every learner produces: a linear model on mapped features."""

from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, project
from dtmpm.engine.source import mapped_pieces
from dtmpm.features.base import FeatureMap


@dataclass(frozen=True)
class Model:
    """Scores are maps(X) @ weights + intercept.

    With two classes `weights` is a vector, `intercept` has no dimensions, and a positive score means
    class 1. With more there is a column for each class and the highest score wins. `sharpness`
    turns scores into log-odds, so the likeliest class is always the predicted one.
    """

    maps: tuple[FeatureMap, ...]
    weights: Floats
    intercept: Floats
    sharpness: float = 1.0

    def scores(self, X: Matrix) -> Floats:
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

"""Wide rows of counts as their topics, followed by scores that use the words themselves."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.features.svd import SvdMap
from dtmpm.features.tfidf import damped_counts, tfidf


@dataclass(frozen=True)
class WordsMap:
    """Gives `SvdMap(columns, basis)`, then `word_features` times `word_weights`.

    A few topics cannot hold a rare but decisive word, or a measurement that stands beside the text.
    """

    kind: ClassVar[str] = "words"

    columns: Ints
    basis: Floats
    idf: Floats
    common: Ints
    filled: Ints
    word_weights: Floats

    @property
    def n_outputs(self) -> int:
        return self.basis.shape[1] + self.word_weights.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        X = sparse.csr_array(X)
        features = word_features(X, self.columns, self.idf, self.common, self.filled)
        weights = np.split(self.word_weights, np.cumsum([len(self.columns), len(self.common)]))
        scores = sum(part @ part_weights for part, part_weights in zip(features, weights, strict=True))
        return np.hstack([SvdMap(self.columns, self.basis)(X), scores])


def word_features(X: Matrix, columns: Ints, idf: Floats, common: Ints, filled: Ints) -> list[Matrix]:
    """Return tf-idf rows of unit length, the damped values of `columns[common]`, and `columns[filled]`."""
    X = X[:, columns]
    with np.errstate(all="ignore"):
        return [tfidf(X, idf), damped_counts(X)[:, common], X[:, filled]]

"""Wide rows of counts as their topics, followed by scores that use the words themselves."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.features.svd import SvdMap
from dtmpm.features.tfidf import damped_counts, tfidf

_TELLING_FOR, _TELLING_AGAINST = 1.5, 1.0  # What a word's weight gains for each unit of its log-odds.
_UNKNOWN_WEIGHT, _EMPTY_WEIGHT = 3.0, 20.0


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


@dataclass(frozen=True)
class WordOddsMap:
    """The weighted mean of the log-odds of a row's words, in which rare and telling words weigh most.

    Words outside `columns` count as odds of one, so a row that is short or unfamiliar stays near zero.
    """

    kind: ClassVar[str] = "word odds"

    columns: Ints
    idf: Floats
    log_odds: Floats

    @property
    def n_outputs(self) -> int:
        return 1

    def __call__(self, X: Matrix) -> Floats:
        known, unknown = weighed_words(X, self.columns, self.idf)
        return mean_log_odds(known, self.log_odds[known.indices], unknown)[:, None]


def weighed_words(X: Matrix, columns: Ints, idf: Floats) -> tuple[Matrix, Floats]:
    """Return the damped counts of `columns` times their idf, and each row's damped count of other words."""
    counts = damped_counts(sparse.csr_array(X))
    known = counts[:, columns]
    unknown = counts.sum(axis=1) - known.sum(axis=1)
    known.data *= idf[known.indices]
    return known, unknown


def mean_log_odds(known: Matrix, log_odds: Floats, unknown: Floats) -> Floats:
    """`log_odds` has a value for each stored entry of `known`."""
    weights = known.data * (1 + np.where(log_odds > 0, _TELLING_FOR, -_TELLING_AGAINST) * log_odds)
    rows = np.repeat(np.arange(len(unknown)), np.diff(known.indptr))
    total, weight = (np.bincount(rows, values, len(unknown)) for values in (weights * log_odds, weights))
    return total / (weight + _UNKNOWN_WEIGHT * unknown + _EMPTY_WEIGHT)

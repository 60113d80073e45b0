"""A message like nothing seen before is not called spam, whatever the model makes of its few known words."""

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.mail.state import State

HELD = 0.75
"""The most that a stranger's probability of spam can be. It is below every cut-off that a sync chooses."""

# Spam is often padded with made-up words, so a message with many known words may have a lower share of them.
_LEAST_SHARE, _MANY_WORDS, _LEAST_SHARE_WITH_MANY = 1 / 3, 15, 0.15


def vocabulary_of(unlabeled: Matrix, labeled: Matrix) -> Ints:
    """Return the words that two messages share, or a labelled one has."""
    columns, uses = np.unique(unlabeled.indices, return_counts=True)
    return np.union1d(columns[uses > 1], labeled.indices)


def known_words(vocabulary: Ints, counts: Matrix) -> Floats:
    """Return, for each message, the number of its words that are known and their share."""
    known = np.diff(counts[:, vocabulary].indptr)
    return np.column_stack([known, known / np.maximum(np.diff(counts.indptr), 1)])


def held_back(probabilities: Floats, known: Floats) -> Floats:
    numbers, shares = known.T
    is_strange = shares < np.where(numbers < _MANY_WORDS, _LEAST_SHARE, _LEAST_SHARE_WITH_MANY)
    return np.where(is_strange, np.minimum(probabilities, HELD), probabilities)


def vocabulary_in(state: State) -> Ints | None:
    stored = state.read("vocabulary")
    return None if stored is None else stored["columns"]

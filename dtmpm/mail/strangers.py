"""A message like nothing seen before is not called spam, whatever the model makes of its few known words."""

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.mail.state import State

HELD = 0.75
"""The most that a stranger's probability of spam can be. It is below every cut-off that a sync chooses."""

_LEAST_KNOWN = 1 / 3


def vocabulary_of(unlabeled: Matrix, labeled: Matrix) -> Ints:
    """Return the words that two messages share, or a labelled one has."""
    columns, uses = np.unique(unlabeled.indices, return_counts=True)
    return np.union1d(columns[uses > 1], labeled.indices)


def known_shares(vocabulary: Ints, counts: Matrix) -> Floats:
    return np.diff(counts[:, vocabulary].indptr) / np.maximum(np.diff(counts.indptr), 1)


def held_back(probabilities: Floats, shares: Floats) -> Floats:
    return np.where(shares < _LEAST_KNOWN, np.minimum(probabilities, HELD), probabilities)


def vocabulary_in(state: State) -> Ints | None:
    stored = state.read("vocabulary")
    return None if stored is None else stored["columns"]

"""The labelled rows, and the folds in which a candidate predicts them without having seen them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Ints, Matrix
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.origins import RANDOM

MAX_LABELS = 1_000_000
MAX_LABEL_VALUES = 2**27
LEAST_PER_CLASS = 64  # Kept of each class when labels are thinned, so that none drops out by chance.

_FOLDS = 4
_ALL_JUDGED = 5_000  # Beyond this, one part that is held out says as much as folds would.
_MOST_JUDGED = 10_000


@dataclass(frozen=True)
class Examples:
    """Labelled rows. `y` holds class numbers, and `origins` those of `core.origins`."""

    X: Matrix
    y: Ints
    row_numbers: Ints
    origins: Ints
    n_classes: int

    def __len__(self) -> int:
        return len(self.y)

    @property
    def class_counts(self) -> Ints:
        return np.bincount(self.y, minlength=self.n_classes)

    @property
    def n_scores(self) -> int:
        """Two classes share one score, the log-odds of the second. More have one each."""
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def n_judged(self) -> int:
        """Candidates are judged by how they predict this many of the first rows."""
        if len(self) <= _ALL_JUDGED:
            return len(self)
        return int(np.clip(len(self) // 4, _ALL_JUDGED // 2, _MOST_JUDGED))

    def at(self, rows: Ints) -> "Examples":
        return Examples(
            self.X[rows], self.y[rows], self.row_numbers[rows], self.origins[rows], self.n_classes
        )

    def shuffled(self, seed: int) -> "Examples":
        """Return the examples in an order that only the seed decides, and no more than can be fitted."""
        keys = row_uniforms(self.row_numbers, seed)
        rates = label_rates(self.class_counts, self.X.shape[1] if isinstance(self.X, np.ndarray) else None)
        kept = np.flatnonzero(keys < rates[self.y])
        if len(kept) > _ALL_JUDGED:
            keys -= self.origins == RANDOM  # The estimates need these among the judged.
        return self.at(kept[np.argsort(keys[kept], kind="stable")])

    def folds(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield rows to train on and rows to predict, until each judged row has been predicted once."""
        rows = np.arange(len(self))
        if self.n_judged < len(self):
            yield rows[self.n_judged :], rows[: self.n_judged]
            return
        fold = np.empty(len(self), np.int64)
        fold[np.argsort(self.y, kind="stable")] = rows % _FOLDS
        for number in range(min(_FOLDS, len(self))):
            yield rows[fold != number], rows[fold == number]


def label_rates(class_counts: Ints, dense_width: int | None) -> np.ndarray:
    """Return the share of each class's labels that is fitted."""
    limit = MAX_LABELS if dense_width is None else min(MAX_LABELS, MAX_LABEL_VALUES // dense_width)
    return np.maximum(limit / max(class_counts.sum(), 1), LEAST_PER_CLASS / np.maximum(class_counts, 1))

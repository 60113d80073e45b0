"""Cross-validation when most rows have no label."""

from collections.abc import Iterator
from typing import Any

import dask
import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.labels.targets import LabelBlocks
from dtmpm.errors import InputError
from dtmpm.learners.checks import require_count


class LabeledKFold(BaseCrossValidator):
    """Stratified folds of the labelled rows. Unlabelled rows are in every training fold and no test fold.

    Parameters
    ----------
    n_splits : int
        The number of folds. Each class needs at least that many labels.
    shuffle, random_state
        As for scikit-learn's `StratifiedKFold`.
    unlabeled : object
        The value in y that marks an unlabelled row. None and NaN always do.
    spellings : {"merge", "keep"} or None
        Whether labels that are spelt alike, such as "Aa" and "AA", are one class; see docs/python.md.

    Examples
    --------
    >>> for train, test in LabeledKFold(2).split(None, [0, 1, -1, -1, 0, 1]):
    ...     print(train, test)
    [2 3 4 5] [0 1]
    [0 1 2 3] [4 5]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = False,
        random_state: Any = None,
        unlabeled: Any = -1,
        spellings: str | None = None,
    ) -> None:
        require_count("n_splits", n_splits, least=2)
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state
        self.unlabeled = unlabeled
        self.spellings = spellings

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Yield the row numbers of each training fold and of its test fold."""
        numbers = self._class_numbers(y)
        labeled = np.flatnonzero(numbers != UNLABELED)
        folds = StratifiedKFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        for _, held_out in folds.split(labeled, numbers[labeled]):
            yield np.delete(np.arange(len(numbers)), labeled[held_out]), labeled[held_out]

    def _class_numbers(self, y: Any) -> Ints:
        targets = LabelBlocks.of(y, [0 if y is None else len(y)], self.unlabeled, self.spellings)
        classes = targets.classes([])
        if len(classes) == 0:
            raise InputError("No row is labelled. Label at least two rows of each class.")
        fewest, rarest = min(zip(targets.class_counts, classes.tolist(), strict=True))
        if fewest < self.n_splits:
            raise InputError(
                f"{self.n_splits} folds need {self.n_splits} labels of each class, and class {rarest!r} has "
                f"{fewest}. Lower n_splits, or label more rows."
            )
        return dask.compute(*targets.numbered(classes))[0]

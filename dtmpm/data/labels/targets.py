"""Any supported y as classes, and as class numbers in the same blocks as X."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionDtype
from sklearn.utils import column_or_1d

from dtmpm.data.held.lazy import call, is_lazy, is_zarr, with_known_sizes
from dtmpm.data.held.pairing import fingerprint, unchanged
from dtmpm.data.labels.exports import only_label
from dtmpm.data.labels.gaps import KEEP, MERGE
from dtmpm.data.labels.values import ValueClasses, count_labels, number_labels
from dtmpm.data.store.zarr_rows import lazy_values
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError, SettingError


@dataclass(frozen=True)
class LabelBlocks:
    """Each of `blocks` is an array of labels as given, or a Dask `Delayed` that gives one."""

    blocks: Sequence[Any]
    block_counts: Sequence[Counter[Any]]
    dtype: np.dtype[Any]
    n_rows: int
    unlabeled: Any
    spellings: str | None

    @classmethod
    def of(cls, y: Any, sizes: Sequence[int], unlabeled: Any, spellings: str | None = None) -> "LabelBlocks":
        if spellings not in (None, MERGE, KEEP):
            raise SettingError("spellings", f"must be one of {MERGE!r}, {KEEP!r}, not {spellings!r}.")
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        if is_lazy(y):
            y = lazy_values(y) if is_zarr(y) else with_known_sizes(y)
            y = y[:, 0] if y.shape[1:] == (1,) else y
        else:
            y = _as_vector(y)
        if y.shape != (sum(sizes),):
            raise InputError(
                f"X and y have inconsistent numbers of samples: {sum(sizes)} and {y.shape}. "
                "y needs a value for each row of X: None or NaN where it has no label."
            )
        if isinstance(y, np.ndarray):
            blocks = np.split(y, np.cumsum(sizes)[:-1])
            return cls(blocks, list(map(count_labels, blocks)), y.dtype, sum(sizes), unlabeled, spellings)
        blocks = list(y.rechunk((tuple(sizes),)).to_delayed())
        counts, marks = zip(*run_tasks(_count, [(b,) for b in blocks], title="Counting labels"), strict=True)
        blocks = [call(partial(unchanged, "y", mark), b) for mark, b in zip(marks, blocks, strict=True)]
        return cls(blocks, counts, y.dtype, sum(sizes), unlabeled, spellings)

    @cached_property
    def _counts(self) -> Counter[Any]:
        return sum(self.block_counts, Counter())

    @cached_property
    def _classes(self) -> ValueClasses:
        return ValueClasses.of(
            self._counts, self.unlabeled, self.spellings, self.n_rows - self._counts.total()
        )

    @property
    def class_counts(self) -> tuple[int, ...]:
        return tuple(self._classes.counts.values())

    @property
    def most_labeled_block(self) -> int:
        labels = self._classes.class_of
        return int(np.argmax([sum(counts[value] for value in labels) for counts in self.block_counts]))

    def classes(self, doubts: list[DtmpmWarning]) -> NDArray[Any]:
        values, counts = list(self._classes.counts), self._counts
        doubts += self._classes.doubts
        minus_one_marks = isinstance(self.unlabeled, Real) and self.unlabeled == -1
        if len(values) == 1 and minus_one_marks and counts[-1] and not isinstance(values[0], str):
            raise InputError(
                f"The labelled rows are all of one class, {values[0]!r}, as -1 marks unlabelled rows. "
                "If -1 is a class, set unlabeled= to your marker, or to None if that is NaN or None. "
                "If it is not, and AutoLabeler is to learn from one class, put NaN in its place."
            )
        if minus_one_marks and counts.keys() == {-1, 0, 1} and counts[0] > 4 * (counts[-1] + counts[1]):
            doubts.append(
                DtmpmWarning(
                    "y is mostly 0 with a few -1 and 1, and -1 is read as unlabelled. "
                    "If 0 is the marker, set unlabeled=0."
                )
            )
        if (
            self.dtype.kind in "iu"
            and (cast := _cast_marker(self.dtype)) in values
            and not counts[self.unlabeled]
        ):
            doubts.append(
                DtmpmWarning(
                    f"y holds {cast}, which is what -1 or NaN becomes as {self.dtype}, and it is read as a "
                    f"class. If it marks the unlabelled rows, set unlabeled={cast}."
                )
            )
        # Numbers that share an array with None are objects, which scikit-learn's metrics refuse.
        boxed_numbers = self.dtype.kind == "O" and not any(isinstance(value, str) for value in values)
        return np.array(values, dtype=None if boxed_numbers else self.dtype)

    def numbered(self, classes: NDArray[Any]) -> list[Any]:
        """Return each block's class numbers, lazily where it is lazy. Other classes follow `classes`."""
        numbers = self._classes.numbers(classes.tolist())
        numbers.pop(self.unlabeled, None)  # The rest of a single class may go by the marker's name.
        return [call(partial(number_labels, numbers=numbers), block) for block in self.blocks]


def with_the_rest(classes: NDArray[Any]) -> NDArray[Any]:
    """Put a name for all other rows before the only class that has labels.

    >>> [with_the_rest(np.array([label])).tolist() for label in ("spam", 1, True)]
    [['not spam', 'spam'], [0, 1], [False, True]]
    """
    (label,) = classes.tolist()
    if isinstance(label, str):
        return np.array([f"not {label}", label], object if classes.dtype.kind == "O" else None)
    if label != 1:
        raise InputError(
            f"The labelled rows are all of one class, {label!r}. Label a row of another class or, "
            "to learn from this one alone, call it 1, True or a word."
        )
    return np.array([0, 1], classes.dtype)


def _cast_marker(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).max if dtype.kind == "u" else np.iinfo(dtype).min)


def _count(y: NDArray[Any]) -> tuple[Counter[Any], int]:
    return count_labels(y), fingerprint(y)


def _as_vector(y: Any) -> NDArray[Any]:
    if isinstance(y, str | Mapping):
        raise InputError(f"y must hold a label or a gap for each row, and not be a {type(y).__name__}.")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):  # A gap would make floats of integers.
        y = pd.Categorical(y)
        return np.append(y.categories.to_numpy(dtype=object), np.array([None]))[y.codes]
    if isinstance(getattr(y, "dtype", None), ExtensionDtype):
        return pd.Series(y).to_numpy(dtype=object, na_value=None)
    if hasattr(y, "to_pylist"):  # NumPy would make floats of Arrow's integers, to hold the nulls.
        y = y.to_pylist()
    if isinstance(y, list | tuple) and not {list, tuple, set, np.ndarray}.isdisjoint(map(type, y)):
        y = [only_label(value, "y") for value in y]
    if isinstance(y, list | tuple) and any(pd.isna(np.array(y, dtype=object)).flat):
        y = np.array(y, dtype=object)  # Or NumPy would spell NaN as a class "nan".
    return column_or_1d(y, warn=True)

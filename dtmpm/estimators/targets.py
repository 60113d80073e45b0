"""Any supported y as classes, and as class numbers in the same blocks as X."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from dtmpm.core.arrays import Ints
from dtmpm.data.readers.markers import count_labels, number_labels, sorted_classes
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.estimators.inputs import is_lazy, is_zarr, with_known_sizes


@dataclass(frozen=True)
class Targets:
    """Each of `blocks` is an array of labels as given, or a Dask `Delayed` that gives one."""

    blocks: Sequence[Any]
    counts: Counter[Any]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, y: Any, sizes: Sequence[int]) -> "Targets":
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        if is_lazy(y):
            y = da.from_array(y, y.chunks, name=False) if is_zarr(y) else with_known_sizes(y)
            y = y[:, 0] if y.shape[1:] == (1,) else y
        else:
            y = _as_vector(y)
        if y.shape != (sum(sizes),):
            raise InputError(f"X and y have inconsistent numbers of samples: {sum(sizes)} and {y.shape}.")
        if isinstance(y, np.ndarray):
            return cls(np.split(y, np.cumsum(sizes)[:-1]), count_labels(y), y.dtype)
        blocks = list(y.rechunk((tuple(sizes),)).to_delayed())
        counts = run_tasks(count_labels, [(block,) for block in blocks], title="Counting labels")
        return cls(blocks, sum(counts, Counter()), y.dtype)

    def classes(self, unlabeled: Any) -> NDArray[Any]:
        values = sorted_classes(self.counts, unlabeled)
        if len(values) == 1 and unlabeled == -1 and self.counts[-1]:
            raise InputError(
                f"The labelled rows are all of one class, {values[0]!r}, as -1 marks unlabelled rows. "
                "If -1 is a class, set unlabeled= to your marker, or to None if that is NaN or None."
            )
        signed = self.counts.keys() == {-1, 0, 1} and unlabeled == -1
        if signed and self.counts[0] > 4 * (self.counts[-1] + self.counts[1]):
            warnings.warn(
                "y is mostly 0 with a few -1 and 1, and -1 is read as unlabelled. "
                "If 0 is the marker, set unlabeled=0.",
                DtmpmWarning,
                stacklevel=3,
            )
        # Numbers that share an array with None are objects, which scikit-learn's metrics refuse.
        boxed_numbers = self.dtype.kind == "O" and not any(isinstance(value, str) for value in values)
        return np.array(values, dtype=None if boxed_numbers else self.dtype)

    def numbered(self, classes: NDArray[Any]) -> list[Any]:
        """Return each block's class numbers, lazily where the block is lazy."""
        values = classes.tolist()
        return [
            (dask.delayed(_numbered, pure=False) if is_lazy(block) else _numbered)(block, tuple(values))
            for block in self.blocks
        ]


def _numbered(y: NDArray[Any], classes: tuple[Any, ...]) -> Ints:
    return number_labels(y, list(classes))


def _as_vector(y: Any) -> NDArray[Any]:
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        return y.to_numpy(dtype=object, na_value=None)
    if isinstance(y, list | tuple) and any(pd.isna(np.array(y, dtype=object)).flat):
        y = np.array(y, dtype=object)  # Or NumPy would spell NaN as a class "nan".
    return column_or_1d(y, warn=True)

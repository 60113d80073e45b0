"""Fitted maps as the plain arrays that `row_kernels` take. A stored model's indices are checked here."""

from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix, frozen, kernel_rows
from dtmpm.errors import DamagedDataError

_ROWS_TOGETHER = (
    32  # Enough for their steps down a tree to overlap, and few enough to stay in the nearest cache.
)


def checked(indices: Any, limit: int) -> Ints:
    """Return indices below `limit`, unsigned so that a kernel need not look for negative ones."""
    indices = np.asarray(indices, np.int64)
    require_sound(indices.min(initial=0) >= 0 and indices.max(initial=-1) < limit)
    return frozen(indices, np.uint32)


def require_sound(is_sound: Any) -> None:
    if not is_sound:
        raise DamagedDataError("The model has been altered: its arrays do not fit together.")


class Changes(NamedTuple):
    """Some columns, and for each a row of two numbers that say what is done to it."""

    columns: Ints
    pairs: Floats

    @classmethod
    def of(cls, columns: Any, width: int, firsts: Any, seconds: Any) -> "Changes":
        require_sound(np.shape(columns) == np.shape(firsts) == np.shape(seconds) == (len(columns),))
        return cls(checked(columns, width), frozen(np.column_stack([firsts, seconds]), np.float64))


_NO_CHANGES = Changes.of([], 0, [], [])


class ColumnPlan(NamedTuple):
    """A `RepairMap` and then a `TailMap`. Either may be left out."""

    n_inputs: int
    gaps: Changes = _NO_CHANGES  # The value that marks a gap, and its substitute.
    wild: Changes = _NO_CHANGES  # The lower and the upper bound.
    tails: Changes = _NO_CHANGES  # The centre, and one over the width.

    @property
    def n_outputs(self) -> int:
        return self.n_inputs + len(self.gaps.columns) + len(self.tails.columns)

    def apply(self, X: Matrix) -> Floats:
        from dtmpm.features.row_kernels import prepare_rows

        X = kernel_rows(X, self.n_inputs)
        prepared = np.empty((len(X), self.n_outputs), X.dtype)
        prepare_rows(X, self, prepared)
        return prepared


class TreePlan(NamedTuple):
    """A row of `nodes` holds a column, the bits of a float32 cut, and two children.

    Node i adds `values[starts[i] : starts[i + 1]]` to as many `outputs`.
    """

    roots: Ints
    nodes: Ints
    starts: Ints
    outputs: Ints
    values: Floats

    def scratch(self) -> Ints:
        return np.empty(_ROWS_TOGETHER, np.uint32)


_NONE = checked([], 0)
NO_TREES = TreePlan(_NONE, _NONE.reshape(0, 4), _NONE, _NONE, frozen(np.empty(0, np.float32)))

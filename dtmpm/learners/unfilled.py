"""Find the columns that are filled only where there is a label, such as a labelling tool's own.

They may tell the labelled rows apart, and say nothing of the others, so no learner may lean on them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Mask, Matrix, dense
from dtmpm.core.spans import TABLE_SPAN, Span
from dtmpm.data.readers.header import listed
from dtmpm.engine.source import Names
from dtmpm.errors import InputError

_GLANCE_ROWS = 63
_MOST_LABELS = 5_000
_LEAST_FILLED = 5
_CHANCE = 1e-6
_NOTABLE = 0.25  # Of a class's labelled rows.
_MOSTLY = 0.8
_STRAYS = 0.05  # Of the unlabelled rows: those that someone opened and skipped.


@dataclass(frozen=True)
class Unfilled:
    """The table's `features` that have one of `values` where there is no label, and the `spans` to keep.

    Texts and vectors are left out whole, and are zero there.
    """

    spans: tuple[Span, ...]
    features: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    values: Floats = field(default_factory=lambda: np.empty(0))
    columns: Sequence[str] = ()

    @property
    def warnings(self) -> list[str]:
        if not self.columns:
            return []
        return [f"Left out, as only the labelled rows have values there: {listed(self.columns)}."]

    def left_out(self, width: int) -> Ints:
        """Return all the features that have no say, those of texts and vectors too."""
        is_kept = np.full(width, not self.columns)
        for span in self.spans:
            is_kept[span.start : span.stop] = True
        return np.union1d(np.flatnonzero(~is_kept), self.features).astype(np.intp)

    def blanked(self, X: Matrix) -> Matrix:
        """Return the rows as they would be without a label."""
        if not self.columns:
            return X
        if not sparse.issparse(X):
            X = X.copy()
            X[:, self.features] = self.values
            return X
        X, n_rows, filled = X.copy(), X.shape[0], np.flatnonzero(self.values)
        X.data[np.isin(X.indices, self.features)] = 0
        cells = np.tile(self.values[filled].astype(X.dtype), n_rows), np.tile(self.features[filled], n_rows)
        return X + sparse.csr_array((*cells, np.arange(n_rows + 1) * len(filled)), X.shape)


def find_unfilled(
    X: Matrix, unlabeled: Ints, labeled_X: Matrix, y: Ints, spans: tuple[Span, ...], names: Names
) -> Unfilled:
    """Compare the `unlabeled` rows of X with the labelled ones. Only `spans` are looked at."""
    if not (len(unlabeled) and len(y)):
        return Unfilled(spans)
    step = len(y) // _MOST_LABELS + 1
    labeled_X, y = labeled_X[::step], y[::step]
    glance = X[unlabeled[:: len(unlabeled) // _GLANCE_ROWS + 1]]
    kept, features, values, columns = [], [], [], []
    for span in spans:
        if span.kind == TABLE_SPAN:
            found, blanks = _in_table(span, X, unlabeled, glance, labeled_X, y, names)
            columns += [names.feature(feature).partition("=")[0] for feature in found.tolist()]
        elif _has_any(span, glance).mean() <= 1 - _MOSTLY and _is_unfilled(span, X, unlabeled, labeled_X, y):
            found, blanks = np.arange(span.start, span.stop), np.zeros(span.stop - span.start)
            columns.append(span.name)
        else:
            found, blanks = np.empty(0, np.intp), np.empty(0)
        features.append(found)
        values.append(blanks)
        kept += [span] * (len(found) < span.stop - span.start)
    if not columns:
        return Unfilled(spans)
    columns = list(dict.fromkeys(columns))
    if not kept:
        raise InputError(
            f"Only the labelled rows have values in {listed(columns)}, and there is no other column to go by."
        )
    return Unfilled(tuple(kept), np.concatenate(features), np.concatenate(values), columns)


def _in_table(
    span: Span, X: Matrix, unlabeled: Ints, glance: Matrix, labeled_X: Matrix, y: Ints, names: Names
) -> tuple[Ints, Floats]:
    """A gap has been given one value by now, so look for features that have no other."""
    glance = span.of(glance)
    usual = np.sort(glance, axis=0)[len(glance) // 2]
    steady = np.flatnonzero((glance == usual).mean(axis=0) >= _MOSTLY)
    features, usual = steady + span.start, usual[steady]
    if not len(features):
        return features, usual
    given = dense(labeled_X[:, features])
    n_strays = (dense(X[:, features])[unlabeled] != usual).sum(axis=0)
    found, n_classes = _judge(given != usual, y, n_strays, len(unlabeled))
    # A flag of one class may be what makes that class, with all its rows labelled. Not so a gap.
    is_sure = (
        n_classes[at] > 1
        or len(np.unique(given[:, at])) > 2
        or names.feature(int(features[at])).endswith("=(missing)")
        for at in np.flatnonzero(found)
    )
    found &= any(is_sure)
    return features[found], usual[found]


def _has_any(span: Span, X: Matrix) -> Mask:
    return np.asarray((span.of(X) != 0).sum(axis=1)).ravel() > 0


def _is_unfilled(span: Span, X: Matrix, unlabeled: Ints, labeled_X: Matrix, y: Ints) -> bool:
    n_strays = _has_any(span, X)[unlabeled].sum(keepdims=True)
    return bool(_judge(_has_any(span, labeled_X)[:, None], y, n_strays, len(unlabeled))[0][0])


def _judge(is_filled: Mask, y: Ints, n_strays: Ints, n_unlabeled: int) -> tuple[Mask, Ints]:
    """Return the columns that go with having a label, and in how many classes each is often filled.

    What a few unlabelled rows have too may mark a rare class, unless the labels of every class have it.
    """
    shares = np.array([is_filled[y == k].mean(axis=0) for k in np.unique(y)])
    n_filled, n_classes = is_filled.sum(axis=0), (shares >= _NOTABLE).sum(axis=0)
    in_all = (shares.min(axis=0) >= _MOSTLY) & (len(shares) > 1) & (n_strays <= _STRAYS * n_unlabeled)
    is_no_chance = (n_filled >= _LEAST_FILLED) & (
        ((len(y) + n_strays) / (len(y) + n_unlabeled)) ** n_filled < _CHANCE
    )
    return is_no_chance & (in_all | ((n_strays == 0) & (n_classes > 0))), n_classes

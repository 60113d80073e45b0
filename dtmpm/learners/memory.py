"""Scores that a model keeps for particular rows, and a quick way to find those rows among millions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Mask, Matrix, dense
from dtmpm.features.geometry import fingerprints

SPARSE = "sparse"

_CELLS, _CELLS_PER_UNIT = 2**17, 2**13
_ROUNDING = 2e-5  # How far another processor's score for a row may lie.


def first_score(scores: Floats) -> Floats:
    return scores if scores.ndim == 1 else scores[:, 0]


def look_up(known: Floats, values: Floats) -> tuple[Ints, Ints]:
    """Return the positions of the values that are among the increasing `known`, and their places there."""
    places = np.searchsorted(known, values)
    found = np.flatnonzero(np.append(known, np.nan)[places] == values)
    return found, places[found]


class ScoreSieve(NamedTuple):
    """Identical rows score alike, so one look at a table rules out nearly all that are no copy of some."""

    cells: Mask

    @classmethod
    def of(cls, scores: Floats) -> "ScoreSieve":
        cells = np.zeros(_CELLS, bool)
        cells[_cells(first_score(scores)[:, None] + [-_ROUNDING, _ROUNDING])] = True
        return cls(cells)

    def candidates(self, scores: Floats) -> Ints:
        return np.flatnonzero(self.cells.take(_cells(first_score(scores))))


def _cells(scores: Floats) -> Ints:
    with np.errstate(invalid="ignore", over="ignore"):
        return (scores * _CELLS_PER_UNIT).astype(np.int64) & (_CELLS - 1)


@dataclass(frozen=True, eq=False)
class Memory:
    """The rows with these increasing `fingerprints` get the `recalled` scores in place of their `own`.

    A fingerprint depends on the `form` of the rows, which is SPARSE or the name of a dtype, and not on
    the `ignored` columns.
    """

    fingerprints: Floats
    own: Floats
    recalled: Floats
    form: str
    ignored: Ints

    @cached_property
    def sieve(self) -> ScoreSieve:
        return ScoreSieve.of(self.own)

    def recall(self, X: Matrix, scores: Floats) -> None:
        """Change the rows' own scores, in place."""
        if len(rows := self.sieve.candidates(scores)):
            alike = sparse.csr_array(X[rows]) if self.form == SPARSE else dense(X[rows]).astype(self.form)
            found, places = look_up(self.fingerprints, fingerprints(alike, self.ignored))
            scores[rows[found]] = self.recalled[places]

    def forget(self, scores: Floats) -> None:
        """Undo `recall`, in place."""
        order = np.argsort(first_score(self.recalled))
        found, places = look_up(first_score(self.recalled)[order], first_score(scores))
        scores[found] = self.own[order[places]]

"""What a refit makes of the open rows: which are worth an answer, and how many answers remain."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import SupportsFloat

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.origins import AUDIT, ORIGINS, RANDOM
from dtmpm.features.geometry import fingerprints
from dtmpm.labeling.certificate import carried_certificate
from dtmpm.labeling.certify import class_terms
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.advisor import Advisor, Refit
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.rows import blocks_holding
from dtmpm.trust.forecast import Forecast, Goal, Prospects
from dtmpm.trust.risk import LOOKS, Terms, next_weight

WHOLE_ROWS = 30_000  # Up to here every row is a candidate; beyond, those of the pool.

_FAIR = (ORIGINS[RANDOM], ORIGINS[AUDIT])
_PRIOR_ERRORS = 2


@dataclass(frozen=True, eq=False)
class Backlog:
    """The open `rows` at hand, the surest first. Identical ones have the same number in `sets`.

    A row `is_new` unless it is a copy of a labelled one. An answer leaves its copies the share
    `independence` of their doubt.
    """

    rows: Ints
    prospects: Prospects
    goal: Goal
    sets: Ints
    is_new: Mask
    independence: float

    @classmethod
    def of(
        cls,
        space: Workspace,
        advisor: Advisor,
        refit: Refit,
        entries: Mapping[int, Entry],
        terms: Terms,
        reopens: bool = False,
    ) -> "Backlog | None":
        """Rows that an earlier audit accepted are not open, unless it `reopens` them. None if no row is."""
        pool, run = advisor.pool, signoff.newest_run(space)
        at_hand = np.arange(pool.n_rows) if pool.n_rows <= WHOLE_ROWS else pool.row_numbers
        rows, n_open = np.setdiff1d(at_hand, np.fromiter(entries, np.int64)), pool.n_rows - len(entries)
        goal = next_goal(space, terms, refit.classes, pool.n_rows)
        carried = carried_certificate(run) if run and len(rows) and not reopens else None
        if run and carried and carried.meets(terms):
            is_kept = np.concatenate([block.is_certified()[at] for block, at in blocks_holding(run, rows)])
            rows = rows[~is_kept]
            n_open = len(rows) if pool.n_rows <= WHOLE_ROWS else max(n_open - carried.accepted, len(rows))
            goal = goal._replace(allowance=goal.allowance - carried.most_wrong)
        if n_open <= 0:
            return None
        X = advisor.features(rows)
        chances = refit.probabilities(X, rows)
        order = np.argsort(-chances.max(axis=1), kind="stable")
        labels, chances, prints = (
            chances[order].argmax(axis=1),
            chances[order],
            fingerprints(X, refit.copies.ignored)[order],
        )
        surprise = _surprise(refit, entries, chances.max(axis=1).min(initial=1))
        return cls(
            rows[order],
            Prospects(labels, chances, n_open).scaled(surprise),
            goal,
            np.unique(prints, return_inverse=True)[1],
            ~np.isin(prints, refit.copies.fingerprints),
            refit.copies.independence,
        )

    @cached_property
    def worthiest(self) -> Ints:
        """The positions of one row of each new set, by the doubt that an answer would remove."""
        last = len(self.rows) - 1 - np.unique(self.sets[::-1], return_index=True)[1]
        new = np.sort(last[self.is_new[last]])[::-1]
        worth = self.prospects.doubts[new] * (1 + (1 - self.independence) * self._n_copies[new])
        return new[np.argsort(-worth, kind="stable")]

    @cached_property
    def _n_copies(self) -> Ints:
        return np.bincount(self.sets)[self.sets] - 1

    def forecast(self, scale: float = 1.0) -> Forecast:
        """Foresee an audit now, and a review of every row that it leaves."""
        return self.prospects.forecast(self.goal, scale)

    def after(self, asked: Ints) -> Prospects:
        """Return the prospects once the rows at these positions are answered as the model expects."""
        factors: Floats = np.where(np.isin(self.sets, self.sets[asked]), self.independence, 1.0)
        rest = self.prospects.scaled(factors)
        kept = np.delete(np.arange(len(self.rows)), asked)
        kept = kept[np.argsort(rest.doubts[kept], kind="stable")]
        return Prospects(rest.labels[kept], rest.chances[kept], rest.n_rows - len(asked))

    def remaining(self, scale: float = 1.0) -> int:
        """Count the answers to come, with one for each set of doubtful copies if that is fewer."""
        now, new = self.forecast(scale), self.worthiest
        n_sure = len(self.rows) * (1 - now.review / self.prospects.n_rows)
        if not len(repeated := new[(new >= n_sure) & (self._n_copies[new] > 0)]):
            return round(now.total)
        return round(min(now.total, len(repeated) + self.after(repeated).forecast(self.goal, scale).total))

    def without_classes(self) -> "Backlog":
        return replace(self, goal=self.goal._replace(classes=()))


def next_goal(space: Workspace, terms: Terms, classes: tuple[str, ...], n_rows: int) -> Goal:
    """Return what the next audit has to show, with the share of the risk that it will get."""
    weight, counts = next_weight(space.ledger.spent()), space.log.counts()
    return Goal(
        terms,
        terms.risk(weight * LOOKS[1]),
        int(terms.max_error * n_rows),
        class_terms(terms, classes),
        [counts.get(name, 0) * terms.is_table for name in classes],
    )


def _surprise(refit: Refit, entries: Mapping[int, Entry], least_chance: float) -> float:
    """Return how many times the errors it expects the model makes, on random rows like the open ones.

    Labels from the boundary alone leave it too modest about the rest, or too sure of a rare class.
    """
    rows, y, chances = refit.stages.held_out
    is_random = np.array([entries[row].origin in _FAIR for row in rows.tolist()], bool)
    alike = is_random & (chances.max(axis=1) >= least_chance)
    made = np.count_nonzero(chances[alike].argmax(axis=1) != y[alike])
    return error_ratio(made, np.sum(1 - chances[alike].max(axis=1)))


def error_ratio(made: SupportsFloat, expected: SupportsFloat) -> float:
    """Return the errors made over those expected, held towards 1 while they are few."""
    return (float(made) + _PRIOR_ERRORS) / (float(expected) + _PRIOR_ERRORS)

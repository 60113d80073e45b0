"""What a refit makes of the open rows: which are worth an answer, and how many answers remain."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import SupportsFloat

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask
from dtmpm.core.origins import AUDIT, ORIGINS, RANDOM
from dtmpm.data.labels.classes import class_numbers
from dtmpm.features.geometry import fingerprints
from dtmpm.labeling.audit import class_terms
from dtmpm.labeling.certify import recorded_certificate
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.advisor import Advisor, Refit
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.review import accepted_labels
from dtmpm.trust.forecast import Forecast, Goal, Prospects, unforeseen_error
from dtmpm.trust.foresight import Foresight, before_audit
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
    n_labels: int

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
        """None if no row is open. Accepted ones are, with their certified labels, if it `reopens` them."""
        pool, run = advisor.pool, signoff.newest_run(space)
        at_hand = np.arange(pool.n_rows) if pool.n_rows <= WHOLE_ROWS else pool.row_numbers
        rows, n_open = np.setdiff1d(at_hand, np.fromiter(entries, np.int64)), pool.n_rows - len(entries)
        goal = _next_goal(space, terms, refit.classes, pool.n_rows)
        kept = np.full(len(rows), UNLABELED)
        if run and len(rows) and (certificate := recorded_certificate(run, space.ledger)):
            kept = accepted_labels(run, certificate, rows)
            if certificate.meets(terms) and not reopens:
                rows, kept = rows[kept == UNLABELED], kept[kept == UNLABELED]
                is_whole = pool.n_rows <= WHOLE_ROWS
                n_open = len(rows) if is_whole else max(n_open - certificate.accepted, len(rows))
                goal = goal._replace(allowance=goal.allowance - certificate.most_wrong)
            numbers = class_numbers(space.ledger.class_names(run) or run.classes, refit.classes)
            kept = np.append(numbers, UNLABELED)[kept]
        if n_open <= 0:
            return None
        X = advisor.features(rows)
        chances = refit.probabilities(X, rows)
        labels, n_labels = np.where(kept == UNLABELED, chances.argmax(axis=1), kept), len(refit.examples)
        prospects = Prospects(labels, chances, n_open, unforeseen_error(n_labels))
        order = np.argsort(prospects.doubts, kind="stable")
        prints = fingerprints(X, refit.copies.ignored)[order]
        surprise = _surprise(refit, entries, chances.max(axis=1).min(initial=1))
        return cls(
            rows[order],
            prospects.at(order).scaled(surprise),
            goal,
            np.unique(prints, return_inverse=True)[1],
            ~np.isin(prints, refit.copies.fingerprints),
            refit.copies.independence,
            n_labels,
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
        return rest.at(kept)._replace(n_rows=rest.n_rows - len(asked))

    def remaining(self, learns: bool) -> Foresight:
        """Count the answers to come, with one for each set of doubtful copies if that is fewer."""
        plain, new = before_audit(self.prospects, self.goal, self.n_labels, learns), self.worthiest
        if not len(new := new[self._n_copies[new] > 0]):
            return plain
        n_sure = len(self.rows) * (1 - self.forecast().review / self.prospects.n_rows)
        if not len(repeated := new[new >= n_sure]):
            return plain
        rest = before_audit(self.after(repeated), self.goal, self.n_labels, learns)
        return Foresight._make(np.minimum(plain, rest.plus(len(repeated))))

    def without_classes(self) -> "Backlog":
        return replace(self, goal=self.goal._replace(classes=()))


def _next_goal(space: Workspace, terms: Terms, classes: tuple[str, ...], n_rows: int) -> Goal:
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


def error_law(made: SupportsFloat, expected: SupportsFloat) -> Floats:
    """Return the shape and rate of a gamma law for the errors made over those expected."""
    return np.array([float(made), float(expected)]) + _PRIOR_ERRORS


def error_ratio(made: SupportsFloat, expected: SupportsFloat) -> float:
    """Return the errors made over those expected, held towards 1 while they are few."""
    shape, rate = error_law(made, expected).tolist()
    return shape / rate

"""An audit that is under way: where it may stop, and how long a review it promises. It takes no pass."""

import math
from functools import cached_property

import numpy as np

from dtmpm.core.arrays import Floats, Mask
from dtmpm.data.labels.classes import find_class
from dtmpm.labeling.project.backlog import error_law, next_goal
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.signoff import OpenAudit
from dtmpm.runs.run import Run
from dtmpm.trust.draws import MAX_AUDIT_ROWS
from dtmpm.trust.forecast import Prospects, unforeseen_error
from dtmpm.trust.foresight import Foresight, review_after

_GROWTH = 3
_FURTHER_AUDITS = Foresight(1, 0.75, 4)  # What it takes to mend an unlucky audit, in those of the next size.


class OngoingAudit:
    def __init__(self, space: Workspace, run: Run, audit: OpenAudit) -> None:
        self._space, self._audit, self._draw = space, audit, audit.newest.draw
        self.run, self.reopens = run, audit.newest.reopens
        self.size, self.n_pending = len(audit.rows), len(audit.pending)
        self.further_size = min(_GROWTH * self.size, MAX_AUDIT_ROWS)
        self._names = space.ledger.class_names(run) or []

    @cached_property
    def _way(self) -> tuple[int, list[int]]:
        """Rows that are passed over count as wrong, so it stops at no look above an answer of its own."""
        rows, answers = self._audit.newest.rows, self._audit.answers
        shared = {row for earlier in self._space.ledger.audits()[:-1] for row in earlier.rows}
        n_done = next((at for at, row in enumerate(rows) if row not in answers), len(rows))
        reached = max((at for at, row in enumerate(rows) if row in answers and row not in shared), default=-1)
        return n_done, [look.n_rows for look in self._draw.looks if reached < look.n_rows < len(rows)]

    @property
    def is_at_look(self) -> bool:
        n_done, stops = self._way
        return any(stop <= n_done for stop in stops)

    @cached_property
    def next_rows(self) -> list[int]:
        """Those up to the next place where it may stop."""
        (n_done, stops), rows = self._way, self._audit.newest.rows
        later = set(rows[min((stop for stop in stops if stop > n_done), default=len(rows)) :])
        return [row for row in self._audit.pending if row not in later]

    @cached_property
    def _findings(self) -> tuple[Mask, Mask]:
        """Which rows have a label, and which have the model's."""
        answers = [self._audit.answers.get(row) for row in self._audit.newest.rows]
        numbers = {label: find_class(self._names, label) for label in set(answers) if label}
        given = np.array([numbers.get(label or "") for label in answers], object)
        return np.array([bool(label) for label in answers]), given == self._draw.rows.labels

    @cached_property
    def _law(self) -> Floats:
        is_labeled, is_right = self._findings
        return error_law(np.sum(is_labeled & ~is_right), self._draw.rows.doubts[is_labeled].sum())

    def due_review(self, scale: float = 1.0) -> float:
        """Foresee the review from the model's doubts, scaled by the errors that the audit has met so far."""
        draw, terms, scale = self._draw, self._audit.newest.terms, scale * self._law[0] / self._law[1]
        rows, n_rows, order = draw.rows, int(draw.population.sum()), np.argsort(draw.rows.doubts)
        if terms.is_table and not terms.has_classes:
            share = np.mean(scale * rows.doubts[order].cumsum() > max(draw.most_hits + 1, 0))
            return float(share) * (n_rows - len(order))
        # The draw need not be uniform, so each row stands for as many as it was unlikely.
        weights = np.cumsum(1 / draw.chances(rows)[order])
        even = rows.at(
            order[np.searchsorted(weights, np.linspace(0, weights[-1], len(order), endpoint=False))]
        )
        goal = next_goal(self._space, terms, tuple(self._names), n_rows)._replace(
            risk=terms.risk(max((look.share for look in draw.looks), default=0)), allowance=draw.allowance
        )
        prospects = Prospects.of(even.labels, even.doubts, draw.population.sum(axis=0))
        return (1 - prospects.accepted(goal, len(order), scale) / n_rows) * (n_rows - len(order))

    def remaining(self, may_go_on: bool) -> Foresight:
        """Count its own rows and the review. If it `may_go_on`, a further audit makes up for bad luck."""
        spread = math.exp(2 / math.sqrt(self._law[0]))
        review = due = Foresight.about(*(self.due_review(scale) for scale in (1, 1 / spread, spread)))
        if (terms := self._audit.newest.terms).is_table:
            review = self._review_after_answers()
            review = Foresight._make(np.maximum(review, due)) if terms.has_classes else review
        if may_go_on:
            mended = np.add(due, np.multiply(_FURTHER_AUDITS, self.further_size))
            review = Foresight._make(np.minimum(review, mended))
        likely, low, high = review.plus(self.n_pending)
        spared = min(self.size / 4, self.n_pending - len(self.next_rows))  # By a stop at the last look.
        return Foresight(likely, low - spared, high)

    def _review_after_answers(self) -> Foresight:
        draw, n_rows = self._draw, self._draw.population.sum()
        is_seen = np.isin(draw.rows.row_numbers, list(self._audit.answers))
        is_labeled, is_right = self._findings
        skipped = np.sum(is_seen & ~is_labeled) / max(is_seen.sum(), 1)
        doubts = draw.rows.doubts + unforeseen_error(self.run.summary["labeled"]) + skipped
        beyond = review_after(draw, is_seen, is_seen & ~is_right, doubts, self._law)
        return Foresight._make(np.multiply(beyond, 1 - len(doubts) / n_rows))

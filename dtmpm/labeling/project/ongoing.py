"""An audit that is under way: where it may stop, and how long a review it promises. It takes no pass."""

import math
from functools import cached_property

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.data.labels.classes import class_numbers
from dtmpm.labeling.audit import class_terms
from dtmpm.labeling.project.backlog import error_law
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.signoff import OpenAudit
from dtmpm.runs.run import Run
from dtmpm.trust.draws import MAX_AUDIT_ROWS
from dtmpm.trust.forecast import Goal, Prospects, unforeseen_error
from dtmpm.trust.foresight import Foresight, review_after

_GROWTH = 3
_LUCK = 10  # An audit that is lucky or not shows as much as one with so many times the risk, or less.
_FURTHER_AUDITS = Foresight(1, 0.5, 4)  # What it takes to mend an unlucky audit, in those of the next size.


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
    def _answers(self) -> Ints:
        """The class of each row, or UNLABELED. One that the run lacks comes after its own."""
        labels = [self._audit.answers.get(row) or "" for row in self._audit.newest.rows]
        numbers = class_numbers(labels, self._names)
        return np.where((numbers == UNLABELED) & (np.array(labels) != ""), len(self._names), numbers)

    @cached_property
    def _law(self) -> Floats:
        rows, is_labeled = self._draw.rows, self._answers != UNLABELED
        return error_law(np.sum(is_labeled & (self._answers != rows.labels)), rows.doubts[is_labeled].sum())

    def _doubts(self, scale: float = 1.0) -> Floats:
        """The model's, scaled by the errors that the audit has met so far."""
        return np.minimum(self._draw.rows.doubts * scale * self._law[0] / self._law[1], 1)

    def due_review(self, scale: float = 1.0) -> float:
        """Foresee the review that the model deserves, whatever this audit's luck."""
        draw, terms, doubts = self._draw, self._audit.newest.terms, self._doubts(scale)
        if not terms.is_table or terms.has_classes:
            return self._review_from(self._prospects(doubts))
        share = np.mean(np.sort(doubts).cumsum() > max(draw.most_hits + 1, 0))
        return float(share) * (draw.population.sum() - len(doubts))

    def remaining(self, may_go_on: bool) -> Foresight:
        """Count its own rows and the review. If it `may_go_on`, a further audit makes up for bad luck."""
        terms, spread = self._audit.newest.terms, math.exp(2 / math.sqrt(self._law[0]))
        scales = Foresight(1, 1 / spread, spread)
        if terms.is_table and not terms.has_classes:
            review = self._review_of_table()
        else:
            review = Foresight.about(*map(self._review_after_answers, scales, (1, _LUCK, 1 / _LUCK)))
        if may_go_on:
            further = np.multiply(_FURTHER_AUDITS, self.further_size)
            review = Foresight.about(*np.minimum(review, further + list(map(self.due_review, scales))))
        likely, low, high = review.plus(self.n_pending)
        spared = min(self.size / 2, self.n_pending - len(self.next_rows))  # By a stop at a look.
        return Foresight(likely, low - spared * (review.low <= spared), high)

    def _review_of_table(self) -> Foresight:
        draw, n_rows = self._draw, self._draw.population.sum()
        is_seen = np.isin(draw.rows.row_numbers, list(self._audit.answers))
        skipped = np.sum(is_seen & (self._answers == UNLABELED)) / max(is_seen.sum(), 1)
        doubts = draw.rows.doubts + unforeseen_error(self.run.summary["labeled"]) + skipped
        beyond = review_after(draw, is_seen, is_seen & (self._answers != draw.rows.labels), doubts, self._law)
        return Foresight._make(np.multiply(beyond, 1 - len(doubts) / n_rows))

    def _review_after_answers(self, scale: float, luck: float) -> float:
        prospects, is_labeled = self._prospects(self._doubts(scale)), self._answers != UNLABELED
        prospects.chances[is_labeled] = self._answers[is_labeled, None] == np.arange(len(self._names))
        return self._review_from(prospects, luck)

    def _prospects(self, doubts: Floats) -> Prospects:
        """They are in the order of the draw."""
        return Prospects.of(self._draw.rows.labels, doubts, self._draw.population.sum(axis=0))

    def _review_from(self, drawn: Prospects, luck: float = 1.0) -> float:
        """The draw need not be uniform, so each row stands for as many as it was unlikely."""
        draw, terms, size = self._draw, self._audit.newest.terms, len(drawn.labels)
        order = np.argsort(draw.rows.places)
        weights = np.cumsum(1 / draw.chances(draw.rows)[order])
        even = order[np.searchsorted(weights, (np.arange(size) + 0.5) * weights[-1] / size)]
        if not draw.looks:
            return drawn.n_rows - size
        goal = Goal(
            terms,
            min(luck * terms.risk(max(look.share for look in draw.looks)), 0.5),
            draw.allowance,
            class_terms(terms, self._names),
            [count * terms.is_table for count in self.run.summary["labeled_counts"]],
        )
        accepted = min(drawn.at(even).accepted(goal, size), draw.population[: draw.reach].sum())
        return float(1 - accepted / drawn.n_rows) * (drawn.n_rows - size)

"""Choose the next batch on the way to a finished table: to train, to audit, or to review.

The rows that the model doubts most would be reviewed anyway, so they train it for nothing. Training goes on
while it lowers the forecast total. One audit then shows which rows can be accepted, and which need review.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.core.origins import AUDIT, ORIGINS, RANDOM
from dtmpm.data.labels.classes import find_class
from dtmpm.features.geometry import distinct_rows
from dtmpm.labeling.audit import NothingToAuditError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import (
    answered_whole,
    certificate_of,
    class_terms,
    evidence_for,
    recorded_certificate,
)
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.advisor import Advisor, Refit
from dtmpm.labeling.project.answers import SOUGHT
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.log import Entry
from dtmpm.labeling.review import rows_for_review
from dtmpm.runs.run import Run
from dtmpm.trust.draws import MAX_AUDIT_ROWS
from dtmpm.trust.forecast import Forecast, Prospects
from dtmpm.trust.risk import LOOKS, Terms, next_weight, percent

TRAIN, AUDITING, REVIEW, DONE = "train", "audit", "review", "done"

_WHOLE_ROWS = 30_000  # Up to here every row is a candidate; beyond, those of the pool.
_MOST_LABELS_OF_POOL = 0.5
_LEAST_BATCH, _GROWTH = 20, 0.3  # A refit costs time, so a batch is a share of the labels so far.
_VARIED_BATCH = 60  # Larger batches are varied enough by themselves.
_RANDOM_ROWS = 20
_FAIR = (ORIGINS[RANDOM], ORIGINS[AUDIT])
_PRIOR_ERRORS = 2
_LEAST_LABELS = 40
_LEARNING = 0.25  # The error is taken to fall as the labels to this power.
# Training that runs past the rows for review is wasted, so the last of them wait for the audit to show them.
_LEFT_FOR_REVIEW, _MANY_LABELS = 0.4, 300
_REVIEW_BATCH = 2_000
_MOST_AUDITS = 3
_RANGE = (0.7, 1.5)  # How much fewer or more errors than it expects a model commonly makes.


class NextStep(NamedTuple):
    """What to ask next, as row numbers with their origins, and about how many answers remain in all."""

    kind: str
    rows: dict[int, str]
    remaining: int
    interval: tuple[int, int]

    def to_json(self) -> dict[str, object]:
        return {
            "step": self.kind,
            "remaining": self.remaining,
            "interval": list(self.interval),
            "advice": self.advice,
        }

    @property
    def advice(self) -> str:
        if self.kind == DONE:
            return "The table is finished."
        doing = {TRAIN: "Label more rows", AUDITING: "Audit", REVIEW: "Review the other rows"}
        if self.interval[0] == self.interval[1]:
            return f"{doing[self.kind]}: {self.remaining:,} answers remain."
        low, high = self.interval
        return f"{doing[self.kind]}: about {self.remaining:,} answers remain ({low:,} to {high:,})."


class Planner:
    """It keeps nothing of its own, so that whoever goes on with the project gets the same steps."""

    def __init__(self, space: Workspace, advisor: Advisor, terms: Terms, seed: int | None = None) -> None:
        self._space, self._advisor, self._terms, self._seed = space, advisor, terms, seed

    def step(self, budget: float = math.inf, *, draws: bool = True) -> NextStep:
        """Without `draws`, no audit is drawn, and a step that is yet to be chosen has no rows."""
        space, run, audit = self._space, signoff.newest_run(self._space), signoff.open_audit(self._space)
        certificate = recorded_certificate(run, space.ledger) if run else None
        is_certified = certificate is not None and certificate.terms == self._terms
        if not (run and audit and audit.newest.terms == self._terms):
            is_settled = certificate is not None and is_certified and not _has_room(certificate)
            return self._reviewing() if is_settled else self._training(budget, draws)
        n_done, stops = len(audit.newest.rows) - len(audit.pending), _stops(audit)
        is_at_look = n_done in stops or not audit.pending or signoff.is_behind(space)
        if is_at_look and not is_certified and self._is_too_weak(run, audit, budget):
            return self._training(budget, draws)
        if draws and not is_certified and (size := self._further_audit(run, audit, budget)):
            signoff.start_audit(space, size, self._terms, self._seed)
            return self.step(budget)
        return self._auditing(run, audit) or self._reviewing()

    def _further_audit(self, run: Run, audit: signoff.OpenAudit, budget: float) -> int:
        """In a large table, one unlucky row of the audit can leave more to review than a second costs."""
        ledger, size = self._space.ledger, min(3 * len(audit.rows), MAX_AUDIT_ROWS)
        if audit.pending or run.summary["rows"] <= _WHOLE_ROWS or len(ledger.audits()) >= _MOST_AUDITS:
            return 0
        evidence = evidence_for(run, ledger)
        return (
            size if evidence and size <= budget and certificate_of(run, evidence, []).review > 2 * size else 0
        )

    def _auditing(self, run: Run, audit: signoff.OpenAudit) -> NextStep | None:
        """Go on to the next look, unless that would cost more than it can save."""
        if not (pending := list(audit.pending)):
            return None
        size, stops = len(audit.newest.rows), _stops(audit)
        done = max(size - len(pending), 0)
        evidence = evidence_for(run, self._space.ledger) if done in stops else None
        if evidence and certificate_of(run, evidence, []).review <= len(pending):
            return None
        count = min([stop for stop in stops if stop > done], default=size) - done or len(pending)
        reviews = [len(pending) + round(self._seen_review(run, audit, scale)) for scale in (1, *_RANGE)]
        return NextStep(
            AUDITING, dict.fromkeys(pending[:count], ORIGINS[AUDIT]), reviews[0], (reviews[1], reviews[2])
        )

    def _seen_review(self, run: Run, audit: signoff.OpenAudit, scale: float = 1.0) -> float:
        """Foresee the review from the model's doubts, scaled by the errors that the audit has met so far."""
        drawn = audit.newest.draw
        names, rows = self._space.ledger.class_names(run) or [], drawn.rows
        answers = [audit.answers.get(row) for row in audit.newest.rows]
        seen = [at for at, label in enumerate(answers) if label]
        n_wrong = sum(find_class(names, answers[at] or "") != rows.labels[at] for at in seen)
        doubts = np.sort(rows.doubts) * scale * _error_ratio(n_wrong, rows.doubts[seen].sum())
        n_rows, hits = int(drawn.population.sum()), max(drawn.most_hits + 1, 0)
        return float(np.mean(doubts.cumsum() > hits)) * (n_rows - len(doubts))

    def _is_too_weak(self, run: Run, audit: signoff.OpenAudit, budget: float) -> bool:
        """Whether so much is left for review that a model trained on some of it will pay for a new audit."""
        if len(self._space.ledger.audits()) >= _MOST_AUDITS or budget < 4 * len(audit.rows):
            return False
        n_labels = run.summary["labeled"]
        is_much = self._seen_review(run, audit) > max(n_labels, 3 * len(audit.rows))
        return is_much and n_labels < self._most_labels / 2

    def _reviewing(self) -> NextStep:
        space, (run, certificate) = self._space, signoff.certify_audit(self._space)
        review = rows_for_review(run, space.ledger, certificate, _REVIEW_BATCH)
        rows = dict.fromkeys(review.rows.row_numbers.tolist(), SOUGHT)
        return NextStep(REVIEW if rows else DONE, rows, review.n_open, (review.n_open, review.n_open))

    def progress(self, entries: Mapping[int, Entry]) -> dict[str, Any] | None:
        """Return the advisor's estimates with the advice of a step that asks nothing."""
        if (progress := self._advisor.progress(entries)) is None:
            return None
        step = self._training(math.inf, draws=False, entries=entries)
        goal = f"The goal is a table that is at most {percent(self._terms.max_error)} wrong."
        return progress | step.to_json() | {"advice": f"{goal} {step.advice}"}

    def certificate(self) -> Certificate:
        """Certify, with the rows that have been reviewed counted as given."""
        space = self._space
        if not signoff.open_audit(space) and len(space.log.current()) >= space.about["rows"]:
            return answered_whole(signoff.fit_all(space), self._terms)
        run, found = signoff.certify_audit(space)
        review = rows_for_review(run, space.ledger, found, 0)
        n_left = review.n_open + review.n_skipped
        if n_left != found.review and found.run == run.fingerprint:
            found = replace(found, review=n_left, reviewed=found.reviewed + found.review - n_left)
            space.ledger.add_certificate(found)
        return found

    @property
    def _most_labels(self) -> float:
        pool = self._advisor.pool
        return math.inf if pool.n_rows <= _WHOLE_ROWS else _MOST_LABELS_OF_POOL * len(pool.row_numbers)

    def _training(self, budget: float, draws: bool, entries: Mapping[int, Entry] | None = None) -> NextStep:
        entries = self._space.log.current() if entries is None else entries
        refit, n_open = self._advisor.refit(entries), self._advisor.pool.n_rows - len(entries)
        if refit is None:
            first = self._advisor.suggest(_LEAST_BATCH, spare=_LEAST_BATCH, entries=entries)
            return NextStep(
                TRAIN if first else DONE, dict(list(first.items())[:_LEAST_BATCH]), n_open, (0, n_open)
            )
        if n_open <= 0:
            return NextStep(DONE, {}, 0, (0, 0))
        rows, prospects = self._open_rows(refit, entries, n_open)
        n_labels, now = len(refit.row_numbers), self._forecast(refit, prospects, 1.0)
        low, high = (round(self._forecast(refit, prospects, scale).total) for scale in _RANGE)
        size = int(
            min(max(_LEAST_BATCH, _GROWTH * n_labels), max(now.review / 2, _LEAST_BATCH, n_labels / 20))
        )
        size = int(min(size, len(rows), budget - min(now.audit, budget / 2 if n_labels < budget else budget)))
        kept = len(rows) - size
        rest = Prospects(prospects.labels[:kept], prospects.chances[:kept], n_open - size)
        later = self._forecast(refit, rest, (n_labels / (n_labels + max(size, 0))) ** _LEARNING)
        pays = n_labels < _LEAST_LABELS or (size + later.total < now.total and n_labels < self._most_labels)
        pays &= n_labels < _MANY_LABELS or now.review > _LEFT_FOR_REVIEW * n_labels
        if not draws:
            return NextStep(TRAIN if size > 0 and pays else AUDITING, {}, round(now.total), (low, high))
        if size > 0 and pays and (batch := self._batch(rows[::-1], size, entries)):
            return NextStep(TRAIN, batch, round(now.total), (low, high))
        try:
            signoff.fit_all(self._space)
            signoff.start_audit(self._space, int(min(max(now.audit, 1), budget)), self._terms, self._seed)
        except NothingToAuditError:
            return NextStep(DONE, {}, 0, (0, 0))
        return self.step(budget)

    def _open_rows(self, refit: Refit, entries: Mapping[int, Entry], n_open: int) -> tuple[Ints, Prospects]:
        """Return the unanswered rows at hand, the surest first, and what the model makes of them."""
        pool = self._advisor.pool
        at_hand = np.arange(pool.n_rows) if pool.n_rows <= _WHOLE_ROWS else pool.row_numbers
        rows = np.setdiff1d(at_hand, np.fromiter(entries, np.int64))
        chances = refit.probabilities(self._advisor.features(rows))
        order = np.argsort(-chances.max(axis=1), kind="stable")
        labels, chances = chances[order].argmax(axis=1), chances[order]
        chances *= self._surprise(refit, entries, chances.max(axis=1).min(initial=1))
        chances[np.arange(len(rows)), labels] += 1 - chances.sum(axis=1)
        return rows[order], Prospects(labels, chances, n_open)

    def _surprise(self, refit: Refit, entries: Mapping[int, Entry], least_chance: float) -> float:
        """Return how many times the errors it expects the model makes, on random rows like the open ones.

        Labels from the boundary alone leave it too modest about the rest, or too sure of a rare class.
        """
        rows, y, chances = refit.stages.held_out
        is_random = np.array([entries[row].origin in _FAIR for row in rows.tolist()], bool)
        alike = is_random & (chances.max(axis=1) >= least_chance)
        made = np.count_nonzero(chances[alike].argmax(axis=1) != y[alike])
        return _error_ratio(made, np.sum(1 - chances[alike].max(axis=1)))

    def _forecast(self, refit: Refit, prospects: Prospects, scale: float) -> Forecast:
        terms, counts = self._terms, self._space.log.counts()
        weight = next_weight(audit.draw.looks for audit in self._space.ledger.audits())
        n_rows = self._advisor.pool.n_rows if terms.is_table else prospects.n_rows
        known = [counts.get(name, 0) * terms.is_table for name in refit.classes]
        wanted = class_terms(terms, refit.classes)
        return prospects.forecast(
            int(terms.max_error * n_rows), terms.risk(weight * LOOKS[1]), scale, wanted, known
        )

    def _batch(self, doubtful: Ints, size: int, entries: Mapping[int, Entry]) -> dict[int, str]:
        """A few random rows keep the model's probabilities honest. Of identical rows, one is asked about."""
        if size <= _VARIED_BATCH:
            return self._advisor.suggest(size, entries=entries)
        pool = self._advisor.pool
        random = [row for row in pool.row_numbers[pool.order].tolist() if row not in entries][:_RANDOM_ROWS]
        first = doubtful[: 4 * size]
        chosen = first[distinct_rows(self._advisor.features(first))][: size - len(random)]
        return dict.fromkeys(chosen.tolist(), SOUGHT) | dict.fromkeys(random, ORIGINS[RANDOM])


def _error_ratio(made: SupportsFloat, expected: SupportsFloat) -> float:
    """Return the errors made over those expected, held towards 1 while they are few."""
    return (float(made) + _PRIOR_ERRORS) / (float(expected) + _PRIOR_ERRORS)


def _has_room(certificate: Certificate) -> bool:
    """Whether new rows have brought enough allowance for an audit to spare most of their review."""
    room = certificate.max_error * certificate.rows - certificate.most_wrong
    return certificate.terms.is_table and room > max(certificate.max_error * certificate.review / 2, 1)


def _stops(audit: signoff.OpenAudit) -> list[int]:
    """Return the looks before the sheet's end."""
    return [look.n_rows for look in audit.newest.draw.looks if look.n_rows < len(audit.newest.rows)]

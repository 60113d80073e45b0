"""Choose the next batch on the way to a finished table: to train, to audit, or to review.

The rows that the model doubts most would be reviewed anyway, so they train it for nothing. Training goes on
while it lowers the forecast total. One audit then shows which rows can be accepted, and which need review.
Of identical rows one is reviewed, and a further audit covers the copies if that is cheaper than asking.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.origins import AUDIT, ORIGINS, RANDOM
from dtmpm.data.labels.classes import find_class
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.audit import NothingToAuditError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import answered_whole, certificate_of, evidence_for, recorded_certificate
from dtmpm.labeling.ledger import Audit
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.answers import SOUGHT
from dtmpm.labeling.project.backlog import WHOLE_ROWS, Backlog, error_ratio, next_goal
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.review import OpenRows, rows_for_review
from dtmpm.runs.run import Run
from dtmpm.trust.draws import MAX_AUDIT_ROWS
from dtmpm.trust.forecast import Forecast, Goal, Prospects, least_for_recall
from dtmpm.trust.risk import Terms, percent

TRAIN, AUDITING, REVIEW, DONE = "train", "audit", "review", "done"

_MOST_LABELS_OF_POOL = 0.5
_LEAST_BATCH, _GROWTH = 20, 0.3  # A refit costs time, so a batch is a share of the labels so far.
_VARIED_BATCH = 60  # Larger batches are varied enough by themselves.
_RANDOM_ROWS = 20
_LEAST_LABELS = 40
_LEARNING = 0.25  # The error is taken to fall as the labels to this power.
# Training that runs past the rows for review is wasted, so the last of them wait for the audit to show them.
_LEFT_FOR_REVIEW, _MANY_LABELS = 0.4, 300
_REVIEW_BATCH = 2_000
_MOST_AUDITS, _MOST_AUDITS_FOR_COPIES = 3, 5
_LEAST_AUDIT = 100  # After the first, which takes most of the risk.
_LONGEST_SEARCH = 1_000  # Labels without one of a class that the terms name.
_RANGE = (0.7, 1.5)  # How much fewer or more errors than it expects a model commonly makes.


class DueAudit(NamedTuple):
    """An audit that is yet to be drawn. A further one of the same run `refits` nothing."""

    size: int
    reopens: bool = False
    refits: bool = True


class NextStep(NamedTuple):
    """What to ask next, as row numbers with their origins, and about how many answers remain in all.

    `reason` says what the terms for a class add to them, and `unseen` is such a class that has no label.
    """

    kind: str
    rows: dict[int, str]
    remaining: int
    interval: tuple[int, int]
    reason: str = ""
    unseen: str | None = None
    due: DueAudit | None = None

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
        low, high = self.interval
        count = f"{self.remaining:,} answers remain"
        count = count if low == high else f"about {count} ({low:,} to {high:,})"
        return f"{doing[self.kind]}: {count}. {self.reason}".rstrip()


class _Way(NamedTuple):
    """Whether an audit may stop where it stands, and the rows up to the next place where it may."""

    is_at_look: bool
    rows: list[int]


_FINISHED = NextStep(DONE, {}, 0, (0, 0))


class Planner:
    """It keeps nothing of its own, so that whoever goes on with the project gets the same steps."""

    def __init__(self, space: Workspace, advisor: Advisor, terms: Terms, seed: int | None = None) -> None:
        self._space, self._advisor, self._terms, self._seed = space, advisor, terms, seed

    def step(self, budget: float = math.inf, *, draws: bool = True) -> NextStep:
        """Without `draws`, no audit is drawn, and a step that is yet to be chosen has no rows."""
        step = self._next(budget, chooses=draws)
        if not step.due:
            return step
        return self.step(budget) if self.draw(step.due) else _FINISHED

    def proposal(self) -> NextStep:
        """Return the same step, but leave an audit that is `due` to be drawn, since it spends risk."""
        return self._next(math.inf, chooses=True)

    def draw(self, due: DueAudit) -> bool:
        """Return whether any row was left to audit."""
        try:
            if due.refits:
                signoff.fit_all(self._space)
            signoff.start_audit(self._space, due.size, self._terms, self._seed, reopens=due.reopens)
        except NothingToAuditError:
            return False
        return True

    def _next(self, budget: float, chooses: bool) -> NextStep:
        space, run, audit = self._space, signoff.newest_run(self._space), signoff.open_audit(self._space)
        certificate = recorded_certificate(run, space.ledger) if run else None
        is_certified = certificate is not None and certificate.terms == self._terms
        if not (run and audit and audit.newest.terms == self._terms):
            is_settled = certificate is not None and is_certified and not _has_room(certificate)
            return self._reviewing(budget, chooses) if is_settled else self._training(budget, chooses)
        way = _way_through(audit, space.ledger.audits())
        may_change = way.is_at_look or not audit.pending or signoff.is_behind(space)
        if may_change and not is_certified and self._is_too_weak(run, audit, budget):
            return self._training(budget, chooses)
        if chooses and not is_certified and (size := self._further_audit(run, audit, budget)):
            return NextStep(AUDITING, {}, size, (size, 3 * size), due=DueAudit(size, refits=False))
        return self._auditing(run, audit, way) or self._reviewing(budget, chooses)

    def _further_audit(self, run: Run, audit: signoff.OpenAudit, budget: float) -> int:
        """One unlucky row of the audit can leave more to review than a second costs.

        In a small table a long review is more often the model's due, so it must also be unforeseen.
        """
        ledger, size = self._space.ledger, min(3 * len(audit.rows), MAX_AUDIT_ROWS)
        if audit.pending or size > budget or len(ledger.audits()) >= _MOST_AUDITS:
            return 0
        due = 0 if run.summary["rows"] > WHOLE_ROWS else 2 * self._seen_review(run, audit)
        evidence = evidence_for(run, ledger)
        return size if evidence and certificate_of(run, evidence, []).review > 2 * size + due else 0

    def _auditing(self, run: Run, audit: signoff.OpenAudit, way: _Way) -> NextStep | None:
        """Go on to the next look, unless that would cost more than it can save."""
        if not (n_pending := len(audit.pending)):
            return None
        evidence = evidence_for(run, self._space.ledger) if way.is_at_look else None
        if evidence and certificate_of(run, evidence, []).review <= n_pending:
            return None
        likely, low, high = (n_pending + round(self._seen_review(run, audit, by)) for by in (1, *_RANGE))
        return NextStep(AUDITING, dict.fromkeys(way.rows, ORIGINS[AUDIT]), likely, (low, high))

    def _seen_review(self, run: Run, audit: signoff.OpenAudit, scale: float = 1.0) -> float:
        """Foresee the review from the model's doubts, scaled by the errors that the audit has met so far."""
        drawn = audit.newest.draw
        names, rows = self._space.ledger.class_names(run) or [], drawn.rows
        answers = [audit.answers.get(row) for row in audit.newest.rows]
        seen = [at for at, label in enumerate(answers) if label]
        n_wrong = sum(find_class(names, answers[at] or "") != rows.labels[at] for at in seen)
        scale *= error_ratio(n_wrong, rows.doubts[seen].sum())
        n_rows, order = int(drawn.population.sum()), np.argsort(rows.doubts)
        if self._terms.is_table:
            share = np.mean(scale * rows.doubts[order].cumsum() > max(drawn.most_hits + 1, 0))
        else:  # The draw is not uniform, so each row stands for as many as it was unlikely.
            weights = np.cumsum(1 / drawn.chances(rows)[order])
            even = order[np.searchsorted(weights, np.linspace(0, weights[-1], len(order), endpoint=False))]
            risk = self._terms.risk(max((look.share for look in drawn.looks), default=0))
            accepted = Prospects.of(rows.doubts[even], n_rows).accepted(
                Goal(self._terms, risk, 0), len(order), scale
            )
            share = 1 - accepted / n_rows
        return float(share) * (n_rows - len(order))

    def _is_too_weak(self, run: Run, audit: signoff.OpenAudit, budget: float) -> bool:
        """Whether so much is left for review that a model trained on some of it will pay for a new audit."""
        if len(self._space.ledger.audits()) >= _MOST_AUDITS or budget < 4 * len(audit.rows):
            return False
        n_labels = run.summary["labeled"]
        is_much = self._seen_review(run, audit) > max(n_labels, 3 * len(audit.rows))
        return is_much and n_labels < self._most_labels / 2

    def _reviewing(self, budget: float, chooses: bool) -> NextStep:
        """A certificate fixes labels and spends the allowance, so none is recorded while copies may wait."""
        space, run = self._space, signoff.newest_run(self._space)
        evidence = evidence_for(run, space.ledger) if run and not space.ledger.certificates(run) else None
        if run and evidence:
            certificate = certificate_of(run, evidence, [audit.code for audit in space.ledger.audits()])
        else:
            run, certificate = signoff.certify_audit(space)
        review = rows_for_review(run, space.ledger, certificate, _REVIEW_BATCH)
        if step := self._sparing_copies(review, budget, chooses, self._terms.is_table and not evidence):
            return step
        if evidence:
            space.ledger.add_certificate(certificate)
        rows = dict.fromkeys(review.rows.tolist(), SOUGHT)
        return NextStep(REVIEW, rows, review.n_open, (review.n_open, review.n_open)) if rows else _FINISHED

    def _sparing_copies(
        self, review: OpenRows, budget: float, chooses: bool, reopens: bool
    ) -> NextStep | None:
        """Review the rows that differ, and then audit a model that knows the answers, if that may pay."""
        n_open, n_new, audits = review.n_open, review.n_new, self._space.ledger.audits()
        if n_open - n_new <= _LEAST_AUDIT or not 0 < len(audits) < _MOST_AUDITS_FOR_COPIES:
            return None
        if n_new:
            likely = min(n_new + max(2 * len(audits[-1].rows), _LEAST_AUDIT), n_open)
            rows = dict.fromkeys(review.rows.tolist(), SOUGHT)
            return NextStep(REVIEW, rows, likely, (n_new + _LEAST_AUDIT, n_open))
        entries = self._space.log.current()
        refit = self._advisor.refit(entries)
        refit = refit if refit and refit.stages.is_judged else None
        backlog = refit and Backlog.of(self._space, self._advisor, refit, entries, self._terms, reopens)
        if not backlog or (wary := backlog.forecast(_RANGE[1])).total >= min(n_open, budget):
            return None
        return (
            self._new_audit(backlog, wary, budget, reopens)
            if chooses
            else self._foreseen(AUDITING, {}, backlog)
        )

    def progress(self, entries: Mapping[int, Entry]) -> dict[str, Any] | None:
        """Return the advisor's estimates with the advice of a step that asks nothing."""
        if (progress := self._advisor.progress(entries)) is None:
            return None
        step = self._training(math.inf, chooses=False, entries=entries)
        goal = f"The goal is a table that is at most {percent(self._terms.max_error)} wrong."
        return progress | step.to_json() | {"advice": f"{goal} {step.advice}"}

    def certificate(self) -> Certificate:
        """Certify, with the rows that have been reviewed counted as given."""
        space = self._space
        if not signoff.open_audit(space) and len(space.log.current()) >= space.about["rows"]:
            return answered_whole(signoff.fit_all(space), self._terms)
        if unseen := self._unseen_class():
            raise self._never_seen(unseen)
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
        return math.inf if pool.n_rows <= WHOLE_ROWS else _MOST_LABELS_OF_POOL * len(pool.row_numbers)

    def _training(self, budget: float, chooses: bool, entries: Mapping[int, Entry] | None = None) -> NextStep:
        """Ask for labels while they pay, and then draw an audit."""
        entries = self._space.log.current() if entries is None else entries
        if len(entries) >= self._advisor.pool.n_rows:
            return _FINISHED
        if (unseen := self._unseen_class()) is not None:
            return self._searching(unseen, entries)
        if (refit := self._advisor.refit(entries)) is None or not refit.stages.is_judged:
            rows, n_open = self._varied(_LEAST_BATCH, entries), self._advisor.pool.n_rows - len(entries)
            return NextStep(TRAIN, rows, n_open, (0, n_open)) if rows else _FINISHED
        if (backlog := Backlog.of(self._space, self._advisor, refit, entries, self._terms)) is None:
            return _FINISHED
        now, n_labels = backlog.forecast(), len(refit.examples)
        size = min(_batch_size(now, n_labels, budget), len(backlog.worthiest))
        pays = size > 0 and self._pays(backlog, now, n_labels, size)
        if not chooses:
            return self._foreseen(TRAIN if pays else AUDITING, {}, backlog)
        if pays and (batch := self._batch(backlog, size, entries)):
            return self._foreseen(TRAIN, batch, backlog)
        return self._new_audit(backlog, now, budget)

    def _pays(self, backlog: Backlog, now: Forecast, n_labels: int, size: int) -> bool:
        """Whether so many more labels lower the total. They cost nothing while no row can be accepted."""
        if n_labels < _LEAST_LABELS:
            return True
        if n_labels >= self._most_labels:
            return False
        if now.total >= backlog.prospects.n_rows:
            return True
        rest = backlog.after(backlog.worthiest[:size])
        later = rest.forecast(backlog.goal, (n_labels / (n_labels + size)) ** _LEARNING)
        is_early = n_labels < _MANY_LABELS or now.review > _LEFT_FOR_REVIEW * n_labels
        return is_early and size + later.total < now.total

    def _foreseen(self, kind: str, rows: dict[int, str], backlog: Backlog) -> NextStep:
        remaining, low, high = (backlog.remaining(scale) for scale in (1, *_RANGE))
        reason = ""
        if backlog.goal.classes and (plain := backlog.without_classes().remaining()) < remaining:
            names = listed(sorted({*self._terms.min_precision, *self._terms.min_recall}))
            reason = f"Without the terms for {names} it would be about {plain:,}."
        return NextStep(kind, rows, remaining, (low, high), reason)

    def _new_audit(
        self, backlog: Backlog, forecast: Forecast, budget: float, reopens: bool = False
    ) -> NextStep:
        size = int(min(max(forecast.audit, 1), budget, MAX_AUDIT_ROWS))
        return self._foreseen(AUDITING, {}, backlog)._replace(due=DueAudit(size, reopens))

    def _batch(self, backlog: Backlog, size: int, entries: Mapping[int, Entry]) -> dict[int, str]:
        """A few random rows keep the model's probabilities honest, and show whether copies agree."""
        if size <= _VARIED_BATCH:
            return self._advisor.suggest(size, entries=entries)
        pool = self._advisor.pool
        random = [row for row in pool.row_numbers[pool.order].tolist() if row not in entries][:_RANDOM_ROWS]
        rare = self._advisor.rare(size, entries)
        chosen = backlog.rows[backlog.worthiest[: size - len(random) - len(rare)]]
        return rare | dict.fromkeys(chosen.tolist(), SOUGHT) | dict.fromkeys(random, ORIGINS[RANDOM])

    def _varied(self, size: int, entries: Mapping[int, Entry]) -> dict[int, str]:
        return dict(list(self._advisor.suggest(size, spare=size, entries=entries).items())[:size])

    def _unseen_class(self) -> str | None:
        """Return a class of the terms that has no label. No audit can be drawn until it has one."""
        names = [*self._terms.min_recall, *self._terms.min_precision]
        seen = [name for name, count in self._space.log.counts().items() if count] if names else []
        return next((name for name in names if find_class(seen, name) is None), None)

    def _searching(self, name: str, entries: Mapping[int, Entry]) -> NextStep:
        """Each label of another class shows this one to be rarer, and so its terms to be dearer."""
        n_labels, n_open = len(entries), self._advisor.pool.n_rows - len(entries)
        size = min(max(_LEAST_BATCH, int(_GROWTH * n_labels)), _LONGEST_SEARCH - n_labels)
        if size <= 0 or not (rows := self._varied(size, entries)):
            raise self._never_seen(name)
        likely, least = (self._cost_of_unseen(name, n_labels, hits) for hits in (1, 3))
        reason = f"None of the {n_labels:,} answers so far is {quoted(name)}: the rarer, the more it takes."
        return NextStep(TRAIN, rows, likely, (least, n_open), reason, name)

    def _cost_of_unseen(self, name: str, n_labels: int, hits: int) -> int:
        """Count the answers to find a row and audit a perfect model, if `hits` were to be expected by now."""
        n_open, share = self._advisor.pool.n_rows - n_labels, hits / (n_labels + hits)
        risk = next_goal(self._space, self._terms, (), n_open).risk / 4
        least = self._terms.min_recall.get(name) or self._terms.min_precision[name]
        return min(round(1 / share) + least_for_recall(n_open, share, least, risk), n_open)

    def _never_seen(self, name: str) -> InputError:
        n_labels = len(self._space.log.current())
        return InputError(
            f"None of the {n_labels:,} answers is {quoted(name)}, so its terms cannot be shown. A class so "
            f"rare would take about {self._cost_of_unseen(name, n_labels, 1):,} more. The answers are kept: "
            "label a row of it, which a search may find, or leave its terms out."
        )


def _batch_size(now: Forecast, n_labels: int, budget: float) -> int:
    """Some of the budget is kept for the audit."""
    review = now.review or now.audit  # An audit of every row is a review.
    size = min(max(_LEAST_BATCH, _GROWTH * n_labels), max(review / 2, _LEAST_BATCH, n_labels / 20))
    return int(min(size, budget - min(now.audit, budget / 2 if n_labels < budget else budget)))


def _has_room(certificate: Certificate) -> bool:
    """Whether new rows have brought enough allowance for an audit to spare most of their review."""
    if not certificate.terms.is_table:  # Every accepted row brings its own.
        return certificate.review > _LEAST_AUDIT
    room = certificate.max_error * certificate.rows - certificate.most_wrong
    return room > max(certificate.max_error * certificate.review / 2, 1)


def _way_through(audit: signoff.OpenAudit, audits: Sequence[Audit]) -> _Way:
    """Rows that are passed over count as wrong, so an audit stops at no look above an answer of its own."""
    rows, shared = audit.newest.rows, {row for earlier in audits[:-1] for row in earlier.rows}
    n_done = next((at for at, row in enumerate(rows) if row not in audit.answers), len(rows))
    reached = max(
        (at for at, row in enumerate(rows) if row in audit.answers and row not in shared), default=-1
    )
    stops = [look.n_rows for look in audit.newest.draw.looks if reached < look.n_rows < len(rows)]
    later = set(rows[min((stop for stop in stops if stop > n_done), default=len(rows)) :])
    return _Way(any(stop <= n_done for stop in stops), [row for row in audit.pending if row not in later])

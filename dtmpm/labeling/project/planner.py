"""Choose the next batch on the way to a finished table: to train, to audit, or to review.

The rows that the model doubts most would be reviewed anyway, so they train it for nothing. Training goes on
while it lowers the forecast total. One audit then shows which rows can be accepted, and which need review.
Of identical rows one is reviewed, and a further audit covers the copies if that is cheaper than asking.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from dtmpm.core.origins import AUDIT, ORIGINS, RANDOM
from dtmpm.data.labels.classes import find_class
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.audit import NothingToAuditError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import (
    Evidence,
    best_certificate,
    evidence_for,
    leaves_more,
    oracles_of,
    recorded_certificate,
    unaudited,
)
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.answers import SOUGHT
from dtmpm.labeling.project.backlog import WHOLE_ROWS, Backlog
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.ongoing import OngoingAudit
from dtmpm.labeling.review import OpenRows, rows_for_review
from dtmpm.runs.run import Run
from dtmpm.trust.draws import MAX_AUDIT_ROWS, AuditPlan
from dtmpm.trust.forecast import Forecast, least_for_recall
from dtmpm.trust.foresight import Foresight
from dtmpm.trust.risk import Terms, next_weight, percent

TRAIN, AUDITING, REVIEW, DONE = "train", "audit", "review", "done"

_MOST_LABELS_OF_POOL = 0.5
_LEAST_BATCH, _GROWTH = 20, 0.3  # A refit costs time, so a batch is a share of the labels so far.
_VARIED_BATCH = 60  # Larger batches are varied enough by themselves.
_RANDOM_ROWS = 20
_LEAST_LABELS = 40
_LEARNING = 0.25  # The error is taken to fall as the labels to this power.
# Training that runs past the rows for review is wasted, so the last of them wait for the audit to show them.
_LEFT_FOR_REVIEW, _MANY_LABELS = 0.4, 300
_LONG_REVIEW = 5  # Times the labels. The gain of one batch is then lost in the noise of the forecast.
_REVIEW_BATCH = 2_000
_MOST_AUDITS, _MOST_AUDITS_AFRESH = 3, 5
_AFRESH = 0.8  # Of the review: the most that a new model and audit may be forecast to cost in its place.
_LEAST_AUDIT = 100  # After the first, which takes most of the risk.
_LONGEST_SEARCH = 1_000  # Labels without one of a class that the terms name.
_WARY = 1.5  # How many times the errors that it expects a model commonly makes.


class DueAudit(NamedTuple):
    """An audit that is yet to be drawn. One that a person asks for `refits` only if labels changed."""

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

    @classmethod
    def of(cls, kind: str, rows: dict[int, str], foresight: Foresight, **others: Any) -> "NextStep":
        likely, low, high = (max(round(count), len(rows)) for count in foresight)
        return cls(kind, rows, likely, (low, high), **others)

    def after(self, n_answers: int) -> "NextStep":
        """Count off some of its own rows."""
        low, high = (max(count - n_answers, 0) for count in self.interval)
        return self._replace(remaining=max(self.remaining - n_answers, 0), interval=(low, high))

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
            return f"The table is finished. {self.reason}".rstrip()
        doing = {TRAIN: "Label more rows", AUDITING: "Audit", REVIEW: "Review the other rows"}
        low, high = self.interval
        count = f"{self.remaining:,} answers remain"
        if low < high:
            count = f"about {count} ({low:,} to {high:,})" if low else f"at most {high:,} answers remain"
        return f"{doing[self.kind]}: {count}. {self.reason}".rstrip()


_FINISHED = NextStep(DONE, {}, 0, (0, 0))


class Planner:
    """It keeps nothing of its own, so that whoever goes on with the project gets the same steps.

    `asked` is the author's name of the oracle that will answer, if no person will.
    """

    def __init__(
        self, space: Workspace, advisor: Advisor, terms: Terms, seed: int | None = None, asked: str = ""
    ) -> None:
        self._space, self._advisor, self._terms, self._seed, self._asked = space, advisor, terms, seed, asked

    def step(self, budget: float = math.inf, *, draws: bool = True) -> NextStep:
        """Without `draws`, nothing goes on the record, and a step that is yet to be chosen has no rows."""
        step = self._next(budget, chooses=draws)
        if not (step.due and draws):
            return step
        return self.step(budget) if self.draw(step.due) else _FINISHED

    def proposal(self) -> NextStep:
        """Return the same step, but leave an audit that is `due` to be drawn, since it spends risk."""
        return self._next(math.inf, chooses=True)

    def draw(self, due: DueAudit) -> bool:
        """Return whether any row was left to audit."""
        # The same seed again would give the recorded audit, and no new one.
        seed = None if self._seed is None else self._seed + len(self._space.ledger.audits())
        try:
            if due.refits:
                signoff.fit_all(self._space)
            signoff.start_audit(self._space, due.size, self._terms, seed, reopens=due.reopens)
        except NothingToAuditError:
            return False
        return True

    def _next(self, budget: float, chooses: bool) -> NextStep:
        space, run, audit = self._space, signoff.newest_run(self._space), signoff.open_audit(self._space)
        if run is None:
            return self._training(budget, chooses)
        certificate = self._sufficient(run)
        if audit and audit.newest.terms == self._terms:
            certificate = certificate if certificate and certificate.run == run.fingerprint else None
            if step := self._auditing(OngoingAudit(space, run, audit), certificate, budget, chooses):
                return step
        elif certificate is None or _has_room(certificate, self._terms):
            step = self._training(budget, chooses)
            if step.kind != DONE or not space.log.n_skipped():  # Skipped rows may be another's to answer.
                return step
        step = self._afresh(certificate, chooses) if certificate else None
        return step or self._reviewing(run, budget, chooses)

    def _sufficient(self, run: Run) -> Certificate | None:
        """Return the recorded certificate, if it has these terms or stricter ones."""
        found = recorded_certificate(run, self._space.ledger)
        return found if found and (found.terms == self._terms or found.meets(self._terms)) else None

    def _auditing(
        self, audit: OngoingAudit, certificate: Certificate | None, budget: float, chooses: bool
    ) -> NextStep | None:
        """Go on to the next look, unless that would cost more than it can save.

        Until it has a `certificate`, a model that knows its answers may take its place, with a new audit.
        """
        space, run = self._space, audit.run
        if certificate and self._n_left(certificate) <= audit.n_pending:
            return None
        may_go_on = certificate is None and len(space.ledger.audits()) < _MOST_AUDITS
        may_stop = audit.is_at_look or not audit.n_pending
        if may_go_on and (may_stop or signoff.is_behind(space)) and self._is_too_weak(audit, budget):
            return self._training(budget, chooses, reopens=audit.reopens)
        evidence = evidence_for(run, space.ledger) if may_stop else None
        if audit.n_pending:
            if evidence and not leaves_more(run, evidence, audit.n_pending):
                return None
            return NextStep.of(
                AUDITING, dict.fromkeys(audit.next_rows, ORIGINS[AUDIT]), audit.remaining(may_go_on)
            )
        if not (may_go_on and evidence) or (size := audit.further_size) > budget:
            return None
        # One unlucky row, or a kind of row that training missed, can leave more to review than a second audit
        # costs. In a small table a long review is more often the model's due, so it must also be unforeseen.
        due = 0 if run.summary["rows"] > WHOLE_ROWS else 2 * audit.due_review()
        if not leaves_more(run, evidence, 2 * size + due):
            return None
        return self._training(budget, chooses, reopens=audit.reopens)

    def _is_too_weak(self, audit: OngoingAudit, budget: float) -> bool:
        """Whether so much is left for review that a model trained on some of it will pay for a new audit."""
        n_labels = audit.run.summary["labeled"]
        if budget < 4 * audit.size or n_labels >= self._most_labels / 2:
            return False
        return audit.due_review() > max(n_labels, 3 * audit.size)

    def _afresh(self, certificate: Certificate, chooses: bool) -> NextStep | None:
        """An early certificate, as at the end of a budget, may leave far more review than a new one costs.

        It stands meanwhile, so the budget need not pay for a whole audit.
        """
        audits, n_labels = self._space.ledger.audits(), sum(self._space.log.counts().values())
        n_left = self._n_left(certificate)
        if (
            certificate.standing
            or len(audits) >= _MOST_AUDITS_AFRESH
            or n_left <= max(n_labels, 3 * _LEAST_AUDIT)
        ):
            return None
        step = self._training(math.inf, chooses, reopens=self._terms.is_table)
        return step if step.kind != DONE and step.remaining < _AFRESH * n_left else None

    def _n_left(self, certificate: Certificate) -> int:
        """Count the rows for review without a pass, as if no accepted row had been answered."""
        return certificate.rows - certificate.accepted - sum(self._space.log.counts().values())

    def _own_evidence(self, run: Run) -> Evidence | None:
        """Return the answers to an audit on these terms, if the run has no certificate of its own."""
        evidence = None if self._space.ledger.certificates(run) else evidence_for(run, self._space.ledger)
        return evidence if evidence and evidence.audits[0].terms == self._terms else None

    def _certified(self, run: Run) -> Certificate:
        """An audit on other terms that was broken off does not replace a sufficient certificate."""
        ledger, carried = self._space.ledger, self._sufficient(run)
        if carried and not ledger.certificates(run) and not self._own_evidence(run):
            return carried
        if recorded_certificate(run, ledger) or evidence_for(run, ledger):
            return signoff.certify_audit(self._space)[1]
        return unaudited(run, self._terms)

    def _reviewing(self, run: Run, budget: float, chooses: bool) -> NextStep:
        """A certificate fixes labels and spends the allowance, so none is recorded while copies may wait."""
        ledger, evidence = self._space.ledger, self._own_evidence(run)
        certificate = best_certificate(run, ledger, evidence) if evidence else self._certified(run)
        review = rows_for_review(run, ledger, certificate, _REVIEW_BATCH, self._asked)
        if step := self._sparing_copies(review, budget, self._terms.is_table and not evidence):
            return step
        if evidence and chooses and certificate.run == run.fingerprint:
            ledger.add_certificate(certificate)
        if rows := dict.fromkeys(review.rows.tolist(), SOUGHT):
            return NextStep(REVIEW, rows, review.n_open, (review.n_open, review.n_open))
        skipped = f"The rows that were skipped, {review.n_skipped:,}, are still for review."
        return _FINISHED._replace(reason=skipped) if review.n_skipped else _FINISHED

    def _sparing_copies(self, review: OpenRows, budget: float, reopens: bool) -> NextStep | None:
        """Review the rows that differ, and then audit a model that knows the answers, if that may pay."""
        n_open, n_new, audits = review.n_open, review.n_new, self._space.ledger.audits()
        if n_open - n_new <= _LEAST_AUDIT or not 0 < len(audits) < _MOST_AUDITS_AFRESH:
            return None
        if n_new:
            likely = min(n_new + max(2 * len(audits[-1].rows), _LEAST_AUDIT), n_open)
            rows = dict.fromkeys(review.rows.tolist(), SOUGHT)
            return NextStep(REVIEW, rows, likely, (n_new + _LEAST_AUDIT, n_open))
        entries = self._space.log.current()
        refit = self._advisor.refit(entries)
        refit = refit if refit and refit.stages.is_judged else None
        backlog = refit and Backlog.of(self._space, self._advisor, refit, entries, self._terms, reopens)
        if not backlog or (wary := backlog.forecast(_WARY)).total >= min(n_open, budget):
            return None
        return self._new_audit(backlog, wary.audit, reopens)

    def progress(self, entries: Mapping[int, Entry]) -> dict[str, Any] | None:
        """Return the advisor's estimates with the advice of a step that asks nothing."""
        if (progress := self._advisor.progress(entries)) is None:
            return None
        step = self.step(draws=False)
        goal = f"The goal is a table that is at most {percent(self._terms.max_error)} wrong."
        return progress | step.to_json() | {"advice": f"{goal} {step.advice}"}

    def certificate(self) -> Certificate:
        """Certify, with the rows that have been reviewed counted as given, and every oracle named."""
        ledger = self._space.ledger
        if unseen := self._unseen_class():
            raise self._never_seen(unseen)
        found = self._certified(run := signoff.current_run(self._space))
        review = rows_for_review(run, ledger, found, 0) if found.audits else None
        n_left = review.n_open + review.n_skipped if review else found.review
        oracles = sorted({*found.oracles, *oracles_of(ledger.answers().values())})
        reviewed = found.reviewed + max(found.review - n_left, -found.reviewed)
        now = replace(found, review=n_left, reviewed=reviewed, oracles=oracles)
        now = now if n_left else replace(now, advice=[])
        if now != found and found.audits and found.run == run.fingerprint:
            ledger.add_certificate(now)
        return now

    @property
    def _most_labels(self) -> float:
        pool = self._advisor.pool
        return math.inf if pool.n_rows <= WHOLE_ROWS else _MOST_LABELS_OF_POOL * len(pool.row_numbers)

    def _training(self, budget: float, chooses: bool, *, reopens: bool = False) -> NextStep:
        """Ask for labels while they pay, and then draw an audit."""
        entries = self._space.log.current()
        if len(entries) >= self._advisor.pool.n_rows:
            return _FINISHED
        if (unseen := self._unseen_class()) is not None:
            return self._searching(unseen, entries)
        if (refit := self._advisor.refit(entries)) is None or not refit.stages.is_judged:
            rows, n_open = self._varied(_LEAST_BATCH, entries), self._advisor.pool.n_rows - len(entries)
            return NextStep(TRAIN, rows, n_open, (0, n_open)) if rows else _FINISHED
        if (backlog := Backlog.of(self._space, self._advisor, refit, entries, self._terms, reopens)) is None:
            return _FINISHED
        now, n_labels = backlog.forecast(), backlog.n_labels
        least = self.next_audit(backlog.goal.allowance).least_size(backlog.prospects.n_rows)
        budget = budget if budget >= least else math.inf  # No audit fits, so none is cut to fit.
        size = min(_batch_size(now, n_labels, budget, least), len(backlog.worthiest))
        if size > 0 and self._pays(backlog, now, n_labels, size):
            if not chooses:
                return self._foreseen(TRAIN, {}, backlog)
            if batch := self._batch(backlog, size, entries):
                return self._foreseen(TRAIN, batch, backlog)
        return self._new_audit(backlog, min(now.audit, budget), reopens)

    def next_audit(self, allowance: int) -> AuditPlan:
        """Return its risk and `allowance`, before its size is chosen."""
        return AuditPlan(1, self._terms, weight=next_weight(self._space.ledger.spent()), allowance=allowance)

    def _pays(self, backlog: Backlog, now: Forecast, n_labels: int, size: int) -> bool:
        """Whether so many more labels lower the total. They cost nothing while the review is long."""
        if n_labels < _LEAST_LABELS:
            return True
        if n_labels >= self._most_labels:
            return False
        if now.total >= backlog.prospects.n_rows or now.review > _LONG_REVIEW * n_labels:
            return True
        rest = backlog.after(backlog.worthiest[:size])
        later = rest.forecast(backlog.goal, (n_labels / (n_labels + size)) ** _LEARNING)
        is_early = n_labels < _MANY_LABELS or now.review > _LEFT_FOR_REVIEW * n_labels
        return is_early and size + later.total < now.total

    def _foreseen(self, kind: str, rows: dict[int, str], backlog: Backlog) -> NextStep:
        foresight, reason = backlog.remaining(learns=kind == TRAIN), ""
        if backlog.goal.classes:
            plain = round(backlog.without_classes().remaining(learns=kind == TRAIN).likely)
            if plain < round(foresight.likely):
                names = listed(sorted(self._terms.classes))
                reason = f"Without the terms for {names} it would be about {plain:,}."
        return NextStep.of(kind, rows, foresight, reason=reason)

    def _new_audit(self, backlog: Backlog, size: float, reopens: bool) -> NextStep:
        due = DueAudit(int(min(max(size, 1), MAX_AUDIT_ROWS)), reopens)
        return self._foreseen(AUDITING, {}, backlog)._replace(due=due)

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
        names = self._terms.classes
        seen = [name for name, count in self._space.log.counts().items() if count] if names else []
        return next((name for name in names if find_class(seen, name) is None), None)

    def _searching(self, name: str, entries: Mapping[int, Entry]) -> NextStep:
        """Each label of another class shows this one to be rarer, and so its terms to be dearer."""
        n_labels, n_open = len(entries), self._advisor.pool.n_rows - len(entries)
        size = min(max(_LEAST_BATCH, int(_GROWTH * n_labels)), _LONGEST_SEARCH - n_labels)
        if size <= 0 or not (rows := self._varied(size, entries)):
            raise self._never_seen(name)
        if not n_labels:
            return NextStep(TRAIN, rows, n_open, (0, n_open), unseen=name)
        likely, least = (self._cost_of_unseen(name, n_labels, hits) for hits in (1, 3))
        reason = f"None of the {n_labels:,} answers so far is {quoted(name)}: the rarer, the more it takes."
        return NextStep(TRAIN, rows, likely, (least, n_open), reason, name)

    def _cost_of_unseen(self, name: str, n_labels: int, hits: int) -> int:
        """Count the answers to find a row and audit a perfect model, if `hits` were to be expected by now."""
        n_open, share = self._advisor.pool.n_rows - n_labels, hits / (n_labels + hits)
        risk = self.next_audit(0).risk / 2
        least = self._terms.min_recall.get(name) or self._terms.min_precision[name]
        return min(round(1 / share) + least_for_recall(n_open, share, least, risk), n_open)

    def _never_seen(self, name: str) -> InputError:
        n_labels = len(self._space.log.current())
        return InputError(
            f"None of the {n_labels:,} answers is {quoted(name)}, so its terms cannot be shown. A class so "
            f"rare would take about {self._cost_of_unseen(name, n_labels, 1):,} more. The answers are kept: "
            "label a row of it, which a search may find, or leave its terms out."
        )


def _batch_size(now: Forecast, n_labels: int, budget: float, least_audit: int) -> int:
    """Some of the budget is kept for the audit."""
    review = now.review or now.audit  # An audit of every row is a review.
    size = min(max(_LEAST_BATCH, _GROWTH * n_labels), max(review / 2, _LEAST_BATCH, n_labels / 20))
    kept = min(now.audit, max(budget / 2, least_audit) if n_labels < budget else budget)
    return int(min(size, budget - kept))


def _has_room(certificate: Certificate, terms: Terms) -> bool:
    """Whether new rows or looser terms bring enough allowance for an audit to spare most of the review."""
    if not terms.is_table:  # Every accepted row brings its own.
        return certificate.review > _LEAST_AUDIT
    room = terms.max_error * certificate.rows - certificate.most_wrong
    return certificate.review > 0 and room > max(terms.max_error * certificate.review / 2, 1)

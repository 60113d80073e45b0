"""Keep the batch that people answer row by row in step with the planner, the nights and their own wishes."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import compress
from typing import Any

import numpy as np

from dtmpm.data.store.manifest import digest
from dtmpm.errors import InputError
from dtmpm.features.geometry import fingerprints
from dtmpm.labeling.nightly.update import waiting_rows
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.batch import PlannedRows, interleaved, keep_batch, kept_batch
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.goal import project_terms
from dtmpm.labeling.project.opening import opening_rows, thin_last
from dtmpm.labeling.project.planner import AUDITING, DONE, REVIEW, TRAIN, DueAudit, NextStep, Planner

_SPARE = 400  # Random rows for someone who outruns the refits.
_FOR_REVIEW = 200  # Their values are read before the first is shown.
_MORE = 20
_NIGHT, _EXTRA = "night", "extra"  # Steps that are not the planner's.


def _said(step: NextStep) -> dict[str, Any]:
    return {
        "step": step.kind,
        "remaining": step.remaining,
        "interval": step.interval,
        "reason": step.reason,
        "due": step.due and step.due._asdict(),
    }


class Lineup:
    def __init__(self, space: Workspace, advisor: Advisor) -> None:
        self._space, self._advisor = space, advisor

    def _planner(self) -> Planner:
        return Planner(self._space, self._advisor, project_terms(self._space))

    def plan(self) -> PlannedRows:
        """As in `finish`, a batch is answered whole before the next is chosen."""
        space = self._space
        space.catch_up()
        for origins in opening_rows(space):
            n_rows = space.about["rows"]
            opening = NextStep(TRAIN, {}, n_rows, (0, n_rows))
            keep_batch(space, PlannedRows([], thin_last(space, origins), _said(opening), "", 0, 0))
        kept = kept_batch(space)
        if kept and kept.basis == self._basis(kept.step["step"]):
            # The row that was on the screen meanwhile must not take back the offer of an audit.
            is_offered = kept.step["due"] and abs(self._n_answered() - kept.n_answered) < _MORE
            if is_offered or kept.unanswered(space):
                return kept
        return self._keep(self._next_step)

    def _n_answered(self) -> int:
        return sum(self._space.log.counts().values()) + self._space.log.n_skipped()

    def _next_step(self) -> NextStep:
        """Once nightly updates keep up a certificate, they choose the rows."""
        space, planner = self._space, self._planner()
        if space.ledger.nights() and ((rows := waiting_rows(space)) or signoff.current_certificate(space)):
            return NextStep(_NIGHT, rows, len(rows), (len(rows), len(rows)))
        with space.cluster(Planner.__module__) if space.ledger.spent() else nullcontext():
            step = planner.proposal()
            if step.kind == DONE and signoff.current_certificate(space):
                planner.certificate()
        if step.kind == REVIEW:
            return step._replace(rows=dict(list(step.rows.items())[:_FOR_REVIEW]))
        return step

    def _keep(self, choose: Callable[[], NextStep]) -> PlannedRows:
        space = self._space
        with space.db.transaction():
            version, head = space.db.fact("data_version"), space.log.head
            n_answered = self._n_answered()
        step = choose()
        rows, spare = interleaved(step.rows), []
        if step.kind == TRAIN and rows:
            space.rows.fetch(list(step.rows))
            rows, spare = thin_last(space, dict(rows)), self._spare(list(step.rows))
        batch = PlannedRows(rows, spare, _said(step), self._basis(step.kind), head, n_answered)
        if version == space.db.fact("data_version"):
            keep_batch(space, batch)
        return batch

    def _spare(self, chosen: list[int]) -> list[tuple[int, str]]:
        """Return random rows, less the copies of those that come before them."""
        spare = list(self._advisor.suggest(1, spare=_SPARE).items())[1:]
        prints = fingerprints(self._advisor.features(np.array([*chosen, *dict(spare)], np.int64)))
        return list(compress(spare, ~np.isin(prints[len(chosen) :], prints[: len(chosen)])))

    def _basis(self, kind: str) -> str:
        """What a batch rests on, besides the answers to its own rows."""
        space, audit = self._space, signoff.open_audit(self._space)
        return digest(
            [
                vars(project_terms(space)),
                space.about["identity"],
                space.last_fit and space.last_fit["folder"],
                len(space.ledger.nights()),
                audit and [audit.newest.code, kind != AUDITING and sorted(audit.answers.items())],
            ]
        )

    def draw_audit(self, size: int | None) -> None:
        """Draw the audit that is due or, with a `size`, one of the user's own."""
        space, batch = self._space, kept_batch(self._space)
        due = DueAudit(**batch.step["due"]) if batch and batch.step["due"] else None
        if size is not None and not (due and due.size == size):
            if size < (least := self._least_audit()):
                advised = max(due.size, least) if due else least
                raise InputError(
                    f"That is too few to certify anything within the goal. Check {advised:,} or more."
                )
            due = DueAudit(size, refits=False)
        with space.cluster(Planner.__module__):
            if due and not self._planner().draw(due):
                raise InputError("No row is left to audit: each has an answer, or is accepted.")
        self.plan()

    def _least_audit(self) -> int:
        """It is known before the fit that an audit may call for, so that a refusal comes at once."""
        space, n_rows = self._space, self._space.about["rows"]
        plan = self._planner().next_audit(int(project_terms(space).max_error * n_rows))
        return plan.least_size(n_rows - sum(space.log.counts().values()))

    def more(self) -> None:
        """Put a batch of rows to learn from ahead of the plan."""

        def choose() -> NextStep:
            if not (rows := self._advisor.suggest(_MORE)):
                raise InputError("No row is left to suggest: each has an answer, or repeats one that has.")
            return NextStep(_EXTRA, rows, len(rows), (len(rows), len(rows)))

        self._keep(choose)

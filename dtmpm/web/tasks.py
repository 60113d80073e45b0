"""The slow work behind the page. It runs in the worker process, and returns plain values."""

from collections.abc import Sequence

import numpy as np

from dtmpm.labeling.certificate import write_certificate
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.advisor import Advisor, Refit
from dtmpm.labeling.project.answers import write_answers
from dtmpm.labeling.project.desk import keep_novel
from dtmpm.labeling.project.folder import EXPORTS, Workspace
from dtmpm.labeling.project.goal import keep_terms
from dtmpm.labeling.project.lineup import Lineup
from dtmpm.labeling.project.planner import AUDITING
from dtmpm.labeling.results import amendments_of
from dtmpm.runs.export import export
from dtmpm.trust.risk import Terms
from dtmpm.web.messages import ANSWERS, CERTIFICATE, REPORT, Outlook

_GUESSES = 3
_NOVEL = 40
_LATEST_GUESSED = 400  # Answers whose guesses are kept ready, for Review.


class Tasks:
    def __init__(self, space: Workspace) -> None:
        self._space, self._advisor = space, Advisor(space)
        self._lineup = Lineup(space, self._advisor)

    def advise(self) -> Outlook:
        """Plan the next batch if one is due, and refit."""
        batch, entries = self._lineup.plan(), signoff.training_entries(self._space)
        if (refit := self._advisor.refit(entries)) is None:
            return Outlook()
        queued = [] if batch.step["step"] == AUDITING else [row for row, _ in (*batch.rows, *batch.spare)]
        rows = np.union1d(np.array(queued, np.int64), np.fromiter(entries, np.int64)[-_LATEST_GUESSED:])
        doubts = {doubt.row_number: refit.classes[doubt.given] for doubt in refit.doubts()}
        strong = frozenset((doubt.row_number, refit.classes[doubt.given]) for doubt in refit.strong_doubts())
        return Outlook(self._advisor.progress(entries), doubts, strong, self._guesses(refit, rows))

    def novel(self) -> None:
        keep_novel(self._space, self._advisor.novel(_NOVEL))

    def guess(self, row: int) -> list[tuple[str, float]]:
        refit = self._advisor.refit()
        return self._guesses(refit, np.array([row]))[row] if refit else []

    def _guesses(self, refit: Refit, rows: np.ndarray) -> dict[int, list[tuple[str, float]]]:
        probabilities = refit.probabilities(self._advisor.features(rows), rows)
        return {
            row: [(refit.classes[k], float(chances[k])) for k in np.argsort(-chances)[:_GUESSES]]
            for row, chances in zip(rows.tolist(), probabilities, strict=True)
        }

    def audit(self, size: int | None) -> None:
        self._lineup.draw_audit(size)

    def set_aside(self) -> None:
        signoff.set_audit_aside(self._space)
        self._lineup.plan()

    def terms(self, terms: Terms) -> None:
        keep_terms(self._space, terms)
        self._lineup.plan()

    def more(self) -> None:
        self._lineup.more()

    def certify(self) -> None:
        signoff.certify_audit(self._space)

    def fit(self) -> None:
        signoff.fit_all(self._space)
        self._lineup.plan()

    def export(self, name: str, extras: Sequence[str]) -> str:
        space, out = self._space, self._space.path(EXPORTS, name)
        if name == ANSWERS:
            write_answers(space, out)
            return name
        with space.cluster(export.__module__):
            run, certificate = signoff.certify_audit(space) if name == CERTIFICATE else signoff.results(space)
            if name == REPORT:
                from dtmpm.report.page import write_report  # Its plotting would delay the first row.

                write_report(run, out, certificate=certificate, overwrite=True)
            elif name == CERTIFICATE and certificate:
                write_certificate(out, certificate)
            else:
                export(run, amendments_of(run, space.ledger, certificate), out, extras=extras, overwrite=True)
        return name

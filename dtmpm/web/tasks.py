"""The slow work behind the page. It runs in the worker process, and returns plain values."""

from collections.abc import Sequence

import numpy as np

from dtmpm.labeling.certificate import write_certificate
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.advisor import Advisor, Refit
from dtmpm.labeling.project.answers import write_answers
from dtmpm.labeling.project.desk import keep_queue
from dtmpm.labeling.project.folder import EXPORTS, Workspace
from dtmpm.labeling.project.opening import opening_rows
from dtmpm.labeling.project.planner import Planner
from dtmpm.labeling.results import amendments_of
from dtmpm.report.page import write_report
from dtmpm.runs.export import export
from dtmpm.trust.risk import WHOLE_TABLE, Terms
from dtmpm.web.messages import ANSWERS, CERTIFICATE, REPORT, Outlook

_GUESSES = 3
_BATCH = 40
_SPARE = 400  # Random rows for someone who outruns the refits.


class Tasks:
    def __init__(self, space: Workspace) -> None:
        self._space, self._advisor = space, Advisor(space)

    def advise(self) -> Outlook:
        """Refit, and replace the queue of rows to label."""
        space, advisor = self._space, self._advisor
        version, entries = space.db.fact("data_version"), signoff.training_entries(space)
        for origins in opening_rows(space):
            keep_queue(space, origins, len(origins))
        refit = advisor.refit(entries)
        origins = advisor.suggest(_BATCH, spare=_SPARE, entries=entries)
        if version == space.db.fact("data_version"):
            keep_queue(space, origins, _BATCH)
        if refit is None:
            return Outlook()
        rows = np.union1d(np.fromiter(origins, np.int64), np.fromiter(entries, np.int64)[-_SPARE:])
        doubts = {doubt.row_number: refit.classes[doubt.given] for doubt in refit.strong_doubts()}
        return Outlook(
            Planner(space, advisor, WHOLE_TABLE).progress(entries), doubts, self._guesses(refit, rows)
        )

    def guess(self, row: int) -> list[tuple[str, float]]:
        refit = self._advisor.refit()
        return self._guesses(refit, np.array([row]))[row] if refit else []

    def _guesses(self, refit: Refit, rows: np.ndarray) -> dict[int, list[tuple[str, float]]]:
        probabilities = refit.probabilities(self._advisor.features(rows), rows)
        return {
            row: [(refit.classes[k], float(chances[k])) for k in np.argsort(-chances)[:_GUESSES]]
            for row, chances in zip(rows.tolist(), probabilities, strict=True)
        }

    def audit(self, size: int, max_error: float, confidence: float) -> None:
        signoff.start_audit(self._space, size, Terms(max_error, confidence))

    def certify(self) -> None:
        signoff.certify_audit(self._space)

    def fit(self) -> None:
        signoff.fit_all(self._space)

    def export(self, name: str, extras: Sequence[str]) -> str:
        space, out = self._space, self._space.path(EXPORTS, name)
        if name == ANSWERS:
            write_answers(space, out)
            return name
        with space.cluster(export.__module__):
            run, certificate = signoff.certify_audit(space) if name == CERTIFICATE else signoff.results(space)
            if name == REPORT:
                write_report(run, out, certificate=certificate, overwrite=True)
            elif name == CERTIFICATE and certificate:
                write_certificate(out, certificate)
            else:
                export(run, amendments_of(run, space.ledger, certificate), out, extras=extras, overwrite=True)
        return name

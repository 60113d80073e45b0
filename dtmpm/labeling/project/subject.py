"""A project as the subject of the audit, certify and export jobs."""

from collections.abc import Sequence

from dtmpm.errors import InputError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.ledger import Audit
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.answers import COMMAND, record_sheets
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms


class ProjectSubject(Workspace):
    author = COMMAND

    def newest_run(self) -> Run:
        if (run := signoff.newest_run(self)) is None:
            raise InputError(f"{self.folder} has no run yet. Make one with `dtmpm fit {self.folder}`.")
        return run

    def results(self) -> tuple[Run, Certificate | None]:
        return signoff.results(self)

    def start_audit(self, size: int, terms: Terms, seed: int | None) -> tuple[Audit, dict[int, str]]:
        return signoff.start_audit(self, size, terms, seed)

    def take_sheets(self, sheets: Sequence[str], charset: str | None) -> None:
        record_sheets(self, sheets, self.author, charset)

    take_reviews = take_sheets

    def certify(self) -> Certificate:
        return signoff.certify_audit(self)[1]

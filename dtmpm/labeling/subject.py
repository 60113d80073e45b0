"""The audit and certify jobs, on a plain run or a project: a sheet goes out, and comes back filled."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from dtmpm.core.origins import AUDIT, ORIGINS, SUGGESTED
from dtmpm.data.dataset import Dataset
from dtmpm.data.labels.files import MARK_PREFIX, read_label_files
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.audit import adopt_format_1
from dtmpm.labeling.certificate import Certificate, write_certificate
from dtmpm.labeling.ledger import Audit, Ledger
from dtmpm.labeling.review import next_for_review
from dtmpm.labeling.sheets import REVIEW, require_sheet, write_sheet
from dtmpm.outputs import placing, require_free
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms


class Subject(Protocol):
    """Some rows, their labels in a run, and the ledger of what people said of them."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def dataset(self) -> Dataset: ...

    @property
    def sources(self) -> list[str]:
        """What no output may replace."""

    def require_apart(self, out: str) -> None: ...

    def cluster(self, *preload: str) -> AbstractContextManager[Any]: ...

    def newest_run(self) -> Run:
        """Return the run as it stands, without fitting."""

    def results(self) -> tuple[Run, Certificate | None]:
        """Return what to export."""

    def start_audit(self, size: int, terms: Terms, seed: int | None) -> tuple[Audit, dict[int, str]]:
        """Return the audit, and the rows to show with the code of each one's audit."""

    def take_sheets(self, sheets: Sequence[str], charset: str | None) -> None: ...

    def take_reviews(self, sheets: Sequence[str], charset: str | None) -> None: ...

    def certify(self) -> Certificate: ...


def write_audit(
    subject: Subject, out: str, size: int, terms: Terms, seed: int | None = None, *, overwrite: bool = False
) -> tuple[Audit, int]:
    """Return the audit, and the number of rows written."""
    subject.require_apart(out)
    require_sheet(out, overwrite, subject.sources)
    with placing(out), subject.cluster(__name__):
        audit, rows = subject.start_audit(size, terms, seed)
        write_sheet(out, subject.dataset, np.array(list(rows), np.int64), audit_marks(rows))
    return audit, len(rows)


def write_review(
    subject: Subject,
    out: str,
    count: int,
    filled: Sequence[str],
    charset: str | None,
    *,
    overwrite: bool = False,
) -> int:
    """Take in some `filled` sheets, write the next rows for review, and return their number."""
    subject.require_apart(out)
    require_sheet(out, overwrite, [*subject.sources, *filled])
    with placing(out), subject.cluster(__name__):
        subject.take_reviews(filled, charset)
        rows = next_for_review(subject.results()[0], subject.ledger, count)
        marks = {"origin": [ORIGINS[SUGGESTED]] * len(rows), "audit": [REVIEW] * len(rows)}
        write_sheet(out, subject.dataset, rows, marks)
    return len(rows)


def audit_marks(rows: Mapping[int, str]) -> dict[str, list[str]]:
    """Every row names its audit, so that sorting the sheet or splitting it up loses nothing."""
    return {"origin": [ORIGINS[AUDIT]] * len(rows), "audit": list(rows.values())}


def certify_sheets(
    subject: Subject, sheets: Sequence[str], out: str, *, charset: str | None = None, overwrite: bool = False
) -> Certificate:
    if not out.lower().endswith(".json"):
        raise InputError(
            f"A certificate is written as JSON. Give --out a name that ends in .json, not {out}."
        )
    subject.require_apart(out)
    require_free(out, overwrite, [*subject.sources, *sheets])
    with placing(out), subject.cluster(__name__):
        reviews = [sheet for sheet in sheets if _codes_in(subject.newest_run(), sheet, charset) == [REVIEW]]
        if audits := [sheet for sheet in sheets if sheet not in reviews]:
            _require_audits_of(subject.newest_run(), subject.ledger, audits, charset)
            subject.take_sheets(audits, charset)
        subject.take_reviews(reviews, charset)
        certificate = subject.certify()
        write_certificate(out, certificate)
    return certificate


def _require_audits_of(run: Run, ledger: Ledger, sheets: Sequence[str], charset: str | None) -> None:
    codes = {code: sheet for sheet in sheets for code in _codes_in(run, sheet, charset)}
    adopt_format_1(run, ledger, list(codes))
    own = {audit.code for audit in ledger.audits() if audit.run == run.fingerprint}
    if foreign := [sheet for code, sheet in codes.items() if code not in own]:
        raise InputError(
            f"{foreign[0]} was not drawn for this run, or its column {MARK_PREFIX}audit was altered. "
            "A run that was fitted since, or trained on these labels, needs a new audit."
        )


def _codes_in(run: Run, sheet: str, charset: str | None) -> list[str]:
    codes: dict[str, str] = {}
    encoding = run_encoding(run)
    for file in read_label_files(sheet, encoding.header, charset or encoding.form.charset):
        for id_, code in zip(file.ids, file.marks.get("audit", ()), strict=False):
            if id_:
                codes.setdefault(code.strip().lower(), id_)
    if not any(codes):
        raise InputError(
            f"{sheet} is not an audit: it has no column {MARK_PREFIX}audit, or no rows. Only a sheet "
            "drawn by `dtmpm audit` is known to be a fair sample."
        )
    if "" in codes:
        raise InputError(
            f"{sheet} has no {MARK_PREFIX}audit for id {quoted(codes[''])}. Rows cannot be added to "
            "an audit: remove it, or put its code back."
        )
    return list(codes)

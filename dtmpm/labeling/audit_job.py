"""The audit and certify jobs: an audit goes out as a sheet, and comes back as a certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Ints, Matrix
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import Encoding
from dtmpm.data.labels.answers import read_answers
from dtmpm.data.labels.files import MARK_PREFIX, read_label_files
from dtmpm.data.labels.gaps import LabelRule, label_key
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.engine.source import Source
from dtmpm.errors import InputError
from dtmpm.labeling.audit import Audit, AuditPlan, draw_audit
from dtmpm.labeling.certificate import Certificate, write_certificate
from dtmpm.labeling.certify import audits_of, judge
from dtmpm.labeling.sheets import require_sheet, write_sheet
from dtmpm.outputs import placing, require_free
from dtmpm.runs.rows import ids_of, reopen, run_encoding, score_bytes, score_source
from dtmpm.runs.run import Run


def write_audit(
    run: Run,
    out: str,
    size: int = 400,
    *,
    max_error: float = 0.05,
    confidence: float = 0.95,
    seed: int | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Audit:
    require_sheet(out, overwrite, [run.url, *run.sources])
    with placing(out), connect(workers, scheduler, size=score_bytes(run), preload=[__name__]):
        require_visible(run.folder)
        dataset = reopen(run)[0]
        audit = draw_audit(run, size, max_error=max_error, confidence=confidence, seed=seed)
        write_audit_sheet(out, dataset, audit)
    return audit


def write_audit_sheet(out: str, dataset: Dataset, audit: Audit) -> None:
    """Every row carries the plan, so that sorting the sheet or splitting it up loses nothing."""
    size = len(audit.row_numbers)
    write_sheet(
        out,
        dataset,
        audit.row_numbers,
        {"origin": [ORIGINS[AUDIT]] * size, "audit": [audit.plan.code] * size},
    )


def certify_sheets(
    run: Run,
    sheets: Sequence[str],
    out: str,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Certificate:
    if not out.lower().endswith(".json"):
        raise InputError(
            f"A certificate is written as JSON. Give --out a name that ends in .json, not {out}."
        )
    require_free(out, overwrite, [run.url, *run.sources, *sheets])
    plans = [plan for sheet in sheets for plan in _plans_in(run, sheet)]
    with placing(out), connect(workers, scheduler, size=score_bytes(run), preload=[__name__]):
        require_visible(run.folder)
        audits = audits_of(run, plans)
        answers, disputed = _answers(run, audits, sheets)
        certificate = judge(run, audits, answers)
        if disputed:
            warning = (
                f"The sheets disagree on some rows, such as id {quoted(disputed[0])}. These count as blank."
            )
            certificate = replace(certificate, warnings=[warning, *certificate.warnings])
        write_certificate(out, certificate)
    return certificate


def _plans_in(run: Run, sheet: str) -> list[AuditPlan]:
    if files.absolute(sheet) in run.summary["options"]["labels"]:
        raise InputError(
            f"{run.url} was trained on {sheet}, so those rows cannot test it. Draw a new audit of this run."
        )
    codes: dict[str, str] = {}
    encoding = run_encoding(run)
    for file in read_label_files(sheet, encoding.header, encoding.form.charset):
        for id_, code in zip(file.ids, file.marks.get("audit", ()), strict=False):
            if id_:
                codes.setdefault(code, id_)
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
    plans = list(map(AuditPlan.parse, codes))
    if any(plan.run != run.fingerprint for plan in plans):
        raise InputError(
            f"{sheet} was drawn from another run than {run.url}. Certify that run with it. A run that was "
            "fitted since, or trained on these labels, needs a new audit."
        )
    return plans


def _answers(run: Run, audits: Sequence[Audit], sheets: Sequence[str]) -> tuple[dict[int, str], list[str]]:
    """Return the answers by row number, and the ids of the rows that were given two different ones."""
    rows = np.unique(np.concatenate([audit.row_numbers for audit in audits]))
    try:
        dataset = reopen(run)[0]
    except InputError:  # A run outlives its input.
        dataset = None
    drawn = _DrawnRows(rows, ids_of(score_source(run), rows), run_encoding(run), run.classes, dataset)
    answers: dict[int, str] = {}
    disputed = set()
    for sheet in read_answers(drawn, sheets):
        for position, answer in sheet.items():
            if label_key(answers.setdefault(position, answer.label)) != label_key(answer.label):
                disputed.add(position)
    agreed = {int(rows[position]): label for position, label in answers.items() if position not in disputed}
    return agreed, [drawn.names[position] for position in sorted(disputed)]


@dataclass(frozen=True)
class _DrawnRows:
    """The rows of some audits as a dataset of one block, so that a sheet's ids are sought only among them."""

    row_numbers: Ints
    names: list[str]
    encoding: Encoding
    classes: tuple[str, ...]
    whole: Dataset | None
    identity: str = ""

    @property
    def label_rule(self) -> LabelRule:
        return getattr(self.whole, "label_rule", LabelRule())

    def source(self, encoding: Encoding | None = None) -> Source:
        return Source([self], [len(self.names)], 0, (0,) * len(self.classes), in_memory=True)

    def originals(self, row_numbers: Ints) -> pa.Table:
        return pa.table({}) if self.whole is None else self.whole.originals(self.row_numbers[row_numbers])

    def verify(self) -> int:
        return 0

    def ids(self) -> pa.Array:
        return pa.array(self.names, pa.string())

    def labels(self) -> Ints:
        return np.full(len(self.names), UNLABELED, np.int32)

    def features(self, rows: Ints | None = None) -> Matrix:
        return np.empty((len(self.names) if rows is None else len(rows), 0))

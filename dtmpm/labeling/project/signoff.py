"""A project's runs, the audits of the newest one, and its certificate.

An audit is bound to a run. So once one is drawn, that run stays until another fit is asked for, and the
audit's answers are kept out of it.
"""

import json
import posixpath
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dtmpm import files
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.store.manifest import digest
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.labeling.audit import AuditPlan, draw_audit
from dtmpm.labeling.certificate import Certificate, read_certificate, write_certificate
from dtmpm.labeling.certify import certify
from dtmpm.labeling.project.database import now
from dtmpm.labeling.project.folder import Workspace, as_labels
from dtmpm.labeling.project.log import Entry
from dtmpm.runs.fit import FitOptions, fit
from dtmpm.runs.info import info
from dtmpm.runs.run import Run, open_run

_RUNS, _CERTIFICATES = "runs", "certificates"
_TERMS = ("max_error", "confidence")
_KEPT_RUNS = 2  # Besides those that were audited, or that a lazy frame may still read.


@dataclass(frozen=True)
class OpenAudit:
    """All the draws from the newest run, as one. `rows` gives each one's plan, in the order to show them."""

    run: int
    plans: list[str]
    settings: dict[str, Any]
    rows: dict[int, str]
    advice: list[str]
    answers: dict[int, str | None]
    is_outdated: bool

    @property
    def pending(self) -> list[int]:
        return [row for row in self.rows if row not in self.answers]

    @property
    def marks(self) -> dict[str, list[str]]:
        """What a sheet of the pending rows carries."""
        return {
            "origin": [ORIGINS[AUDIT] for _ in self.pending],
            "audit": list(map(self.rows.__getitem__, self.pending)),
        }

    @property
    def digest(self) -> str:
        return digest([self.plans, sorted(self.answers.items())])


def newest_run(space: Workspace) -> Any:
    """Return the record of the newest run, unless the rows have been replaced since."""
    record = space.db.first("SELECT * FROM runs ORDER BY run DESC LIMIT 1")
    return record if record and record["data"] == space.about["identity"] else None


def run_of(space: Workspace, record: Any) -> Run:
    run = open_run(space.path(_RUNS, record["folder"]))
    run.summary["input"]["urls"] = list(space.input.urls)  # The project may have been moved.
    return run


def open_audit(space: Workspace) -> OpenAudit | None:
    record = newest_run(space)
    draws = space.db.query("SELECT * FROM audits WHERE run = ? ORDER BY audit", record and record["run"])
    if not draws:
        return None
    rows = {row: draw["plan"] for draw in draws for row in json.loads(draw["rows"])}
    answers = {
        row: entry.label
        for row, entry in space.log.current(rows).items()
        if entry.origin == ORIGINS[AUDIT] and entry.action > record["action"]
    }
    settings, advice = (json.loads(draws[-1][name]) for name in ("settings", "advice"))
    is_outdated = space.log.renamed_since(record["action"])
    return OpenAudit(
        record["run"], [draw["plan"] for draw in draws], settings, rows, advice, answers, is_outdated
    )


def training_entries(space: Workspace) -> dict[int, Entry]:
    """Return the current entries, less the labels that belong to the open audit."""
    entries, audit = space.log.current(), open_audit(space)
    held_back = set(audit.rows if audit else ())
    return {row: entry for row, entry in entries.items() if row not in held_back}


def labels_digest(entries: Mapping[int, Entry]) -> str:
    return digest([[row, entry.label, entry.origin] for row, entry in entries.items() if entry.label])


def is_behind(space: Workspace) -> bool:
    """Whether labels have changed since the newest run, other than by its audit."""
    record = newest_run(space)
    return record is None or record["labels"] != labels_digest(training_entries(space))


def fit_all(space: Workspace) -> Run:
    """Label every row from all the labels, the audit's too. A new run needs an audit of its own."""
    with space.lock():
        return _fit(space)


def current_run(space: Workspace) -> Run:
    """Return the run that is being audited or, without an audit, one that knows every label."""
    return run_of(space, newest_run(space)) if open_audit(space) else fit_all(space)


def _fit(space: Workspace) -> Run:
    with space.db.transaction():
        entries, head, record = space.log.current(), space.log.head, newest_run(space)
    if (
        record
        and record["labels"] == labels_digest(entries)
        and not space.log.renamed_since(record["action"])
    ):
        return run_of(space, record)
    about, name = space.about, uuid.uuid4().hex[:12]
    options = FitOptions(settings={"random_state": space.seed}, table=space.reopening_options)
    run = fit_entries(space, entries, space.path(_RUNS, name), options)
    values = now(), name, about["identity"], labels_digest(entries), head
    space.db.query("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, 0)", *values)
    _sweep(space)
    return run


def fit_entries(
    space: Workspace, entries: Mapping[int, Entry], out: str, options: FitOptions, **writing: Any
) -> Run:
    if len({entry.label for entry in entries.values()} - {None}) < 2 and not options.labels:
        raise InputError("A fit needs labels of at least two classes. Label more rows, or search for one.")
    _ = space.dataset  # It refuses a store that has changed.
    cluster: dict[str, Any] = {"workers": space.workers, "scheduler": space.scheduler}
    return fit(space.input, out, options, given=as_labels(entries), **writing, **cluster)


def keep_run(space: Workspace, run: Run) -> None:
    space.db.query("UPDATE runs SET kept = 1 WHERE folder = ?", posixpath.basename(run.url))


def _sweep(space: Workspace) -> None:
    """A run holds a score for every row, so one for each fit would fill the disk."""
    sql = (
        "SELECT folder FROM runs "
        "WHERE kept OR run IN (SELECT run FROM audits) OR run > (SELECT max(run) FROM runs) - ?"
    )
    kept = {folder for (folder,) in space.db.query(sql, _KEPT_RUNS)}
    for name in set(files.names_in(space.path(_RUNS))) - kept:
        if len(name) == 12 and set(name) <= set("0123456789abcdef"):
            with suppress(OSError):
                files.remove(space.path(_RUNS, name))


def start_audit(
    space: Workspace, size: int, max_error: float, confidence: float, seed: int | None = None
) -> OpenAudit:
    """Draw rows to audit, from a new run if the labels have changed.

    Asking again as before goes on with an unfinished audit. One with no answer yet is replaced.
    """
    settings = {"size": size, "max_error": max_error, "confidence": confidence, "seed": seed}
    with space.lock():
        audit = open_audit(space)
        if audit and audit.pending and audit.settings == settings and not audit.is_outdated:
            return audit
        AuditPlan("", size, max_error, confidence, seed or 0)  # Bad terms are refused before a long fit.
        with space.cluster(draw_audit.__module__):
            if is_behind(space) or (audit and audit.is_outdated):
                _fit(space)
            record, audit = newest_run(space), open_audit(space)
            if audit and audit.answers and any(audit.settings[name] != settings[name] for name in _TERMS):
                raise InputError(
                    "Audits of one run count together, so they need the same error and confidence. Keep "
                    "those, or fit again first."
                )
            drawn = draw_audit(
                run_of(space, record), size, max_error=max_error, confidence=confidence, seed=seed
            )
            rows = drawn.row_numbers.tolist()
            space.rows.fetch(rows)
        with space.db.transaction():
            if (audit := open_audit(space)) and not audit.answers:
                space.db.query("DELETE FROM audits WHERE run = ?", record["run"])
            values = now(), record["run"], drawn.plan.code, *map(json.dumps, (settings, rows, drawn.advice))
            space.db.query("INSERT INTO audits VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
            return _required_audit(space)


def _required_audit(space: Workspace) -> OpenAudit:
    if (audit := open_audit(space)) is None:
        raise InputError("The project's newest run has not been audited. Draw an audit and label its rows.")
    if audit.is_outdated:
        raise InputError(
            "Classes were renamed or merged after the audit was drawn. Undo that, or draw another."
        )
    return audit


def require_own_plans(space: Workspace, plans: Sequence[str]) -> None:
    if not set(plans) <= set(_required_audit(space).plans):
        raise InputError("That sheet was not drawn for the project's open audit. Give the newest sheet.")


def certificate_file(space: Workspace, audit: OpenAudit | None) -> str | None:
    """Return the certificate that was made from the audit's present answers, if one was."""
    sql = "SELECT file FROM certificates WHERE run = ? AND answers = ?"
    name = audit and not audit.is_outdated and space.db.value(sql, audit.run, audit.digest)
    return space.path(_CERTIFICATES, name) if name else None


def certificate_summary(space: Workspace) -> dict[str, Any] | None:
    """Return that certificate as JSON values."""
    audit = open_audit(space)
    if not audit or not certificate_file(space, audit):
        return None
    sql = "SELECT summary FROM certificates WHERE run = ? AND answers = ?"
    return json.loads(space.db.value(sql, audit.run, audit.digest))


def certify_audit(space: Workspace) -> tuple[Run, Certificate]:
    with space.lock():
        audit, run = _required_audit(space), run_of(space, newest_run(space))
        if file := certificate_file(space, audit):
            return run, read_certificate(file, run)
        answers = {row: label for row, label in audit.answers.items() if label}
        with space.cluster(certify.__module__):
            certificate = certify(run, [AuditPlan.parse(code) for code in audit.plans], answers)
        name = f"{space.db.value('SELECT count(*) + 1 FROM certificates')}.json"
        write_certificate(space.path(_CERTIFICATES, name), certificate)
        summary = json.dumps(certificate.to_json())
        values = now(), audit.run, audit.digest, name, summary
        space.db.query("INSERT INTO certificates VALUES (NULL, ?, ?, ?, ?, ?)", *values)
        return run, certificate


def results(space: Workspace) -> tuple[Run, Certificate | None]:
    """Return what to export. Once a run is certified, its certificate follows the audit's answers."""
    audit = open_audit(space)
    if audit and audit.is_outdated:
        return fit_all(space), None
    if audit and space.db.value("SELECT 1 FROM certificates WHERE run = ?", audit.run):
        return certify_audit(space)
    return current_run(space), None


def omissions(space: Workspace) -> list[str]:
    """Say which labels `results` leaves out."""
    if (audit := open_audit(space)) is None:
        return []
    found = {
        "Labels have changed since the audit was drawn, and the audited run does not know of it. "
        "Fit again to use them; the new run needs its own audit.": is_behind(space),
        "The audit has not been certified, so its answers are left out.": bool(audit.answers)
        and not certificate_file(space, audit),
    }
    return [text for text, holds in found.items() if holds]


def verify(space: Workspace) -> int:
    """Check the log, the rows and the newest run, and return the number of chunks."""
    if (verdict := space.db.value("PRAGMA integrity_check")) != "ok":
        raise DamagedDataError(f"{space.db.path} is truncated or altered ({verdict}).")
    with space.cluster():
        record = newest_run(space)
        in_run = info(run_of(space, record).url, verify=True)["verified_chunks"] if record else 0
        return space.dataset.verify() + in_run

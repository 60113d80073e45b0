"""A project's runs, and its audits and certificates as the subject of the same jobs as a plain run.

An audit is bound to a run. So a run that is audited or certified stays until another fit is asked for, and
later answers are laid over it.
"""

import posixpath
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dtmpm import files
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.labels.agreement import agreement
from dtmpm.data.labels.hint_classes import hinted_classes
from dtmpm.data.store.manifest import digest
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.labeling.audit import draw_audit
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import (
    certify,
    evidence_for,
    recorded_certificate,
    standing_certificate,
    unaudited,
)
from dtmpm.labeling.ledger import Audit, now
from dtmpm.labeling.nights import dropped_nights
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.folder import Workspace, as_labels
from dtmpm.labeling.project.goal import project_terms
from dtmpm.labeling.project.guidance import guidance
from dtmpm.labeling.project.hints import project_hints
from dtmpm.labeling.project.recent import Kept, Moment, answered_between
from dtmpm.labeling.succession import Succession
from dtmpm.learners.methods import DEFAULT_METHOD, HINTS_METHOD
from dtmpm.runs.fit import FitOptions, fit
from dtmpm.runs.info import info
from dtmpm.runs.run import Run
from dtmpm.trust.draws import AuditPlan
from dtmpm.trust.judging import begun
from dtmpm.trust.risk import Terms

_KEPT_RUNS = 2  # Besides those that a lazy frame may still read.
_SET_ASIDE = "audit_set_aside"


@dataclass(frozen=True)
class OpenAudit:
    """The newest audit of the newest run, with those that count together with it and were begun.

    `rows` gives each one's audit, in the order to show them. A skipped row's answer is None.
    """

    newest: Audit
    rows: dict[int, str]
    answers: dict[int, str | None]

    @property
    def pending(self) -> dict[int, str]:
        return {row: code for row, code in self.rows.items() if row not in self.answers}


class _Auditing(NamedTuple):
    """The audits that count together, begun or not, with all their rows and answers."""

    audits: list[Audit]
    rows: set[int]
    answers: dict[int, str | None]
    open: OpenAudit | None


_AUDITING: WeakKeyDictionary[Workspace, Kept[_Auditing]] = WeakKeyDictionary()
_CERTIFICATES: WeakKeyDictionary[Workspace, Kept[Certificate | None]] = WeakKeyDictionary()


def newest_run(space: Workspace) -> Run | None:
    """Return it unless the rows have been replaced since, or one of its classes has been split."""
    record = space.last_fit
    if record is None or record["data"] != space.about["identity"]:
        return None
    run = space.run_of(record)
    return run if space.ledger.class_names(run) else None


def open_audit(space: Workspace) -> OpenAudit | None:
    """Every request of the page asks, so only the answers since the last time are read."""
    moment, kept = Moment.of(space.db), _AUDITING.get(space)
    answered = answered_between(space.db, kept.moment, moment) if kept else None
    if kept is None or answered is None:
        audits = _audits_together(space)
        rows = {row for audit in audits for row in audit.rows}
        answers = _audit_answers(space, rows)
        found = _Auditing(audits, rows, answers, _as_open(audits, answers))
    elif changed := (found := kept.value).rows.intersection(answered):
        answers = found.answers.copy()
        for row in changed:
            answers.pop(row, None)
        answers |= _audit_answers(space, changed)
        audit = found.open if len(found.audits) == 1 else None  # Of several, an answer may begin one.
        audit = replace(audit, answers=answers) if audit else _as_open(found.audits, answers)
        found = found._replace(answers=answers, open=audit)
    _AUDITING[space] = Kept(moment, found)
    return None if found.open and found.open.newest.code == space.db.fact(_SET_ASIDE) else found.open


def _audits_together(space: Workspace) -> list[Audit]:
    audits = space.ledger.audits()
    if not audits or (run := newest_run(space)) is None or (newest := audits[-1]).run != run.fingerprint:
        return []
    return [audit for audit in audits if (audit.run, audit.terms) == (newest.run, newest.terms)]


def _audit_answers(space: Workspace, rows: set[int]) -> dict[int, str | None]:
    record = space.last_fit
    return {
        row: entry.label
        for row, entry in space.log.current(rows).items()
        if entry.label or (entry.origin == ORIGINS[AUDIT] and entry.action > record["action"])
    }


def _as_open(audits: list[Audit], answers: Mapping[int, str | None]) -> OpenAudit | None:
    if not audits:
        return None
    newest, started = audits[-1], begun([audit.draw for audit in audits], list(answers))
    audits = [audit for audit in audits if audit is newest or any(audit.draw is each for each in started)]
    rows = {row: audit.code for audit in audits for row in audit.rows}
    return OpenAudit(newest, rows, {row: label for row, label in answers.items() if row in rows})


def set_audit_aside(space: Workspace) -> None:
    """It stays on the record with its share of the risk, and its answers become labels like any other."""
    with space.lock():
        if audit := open_audit(space):
            space.db.note(**{_SET_ASIDE: audit.newest.code})


def training_entries(space: Workspace) -> dict[int, Entry]:
    """Return the current entries, less the labels that belong to the open audit."""
    space.catch_up()
    entries, audit = space.log.current(), open_audit(space)
    return {row: entry for row, entry in entries.items() if not (audit and row in audit.rows)}


def labels_digest(space: Workspace, entries: Mapping[int, Entry]) -> str:
    """It covers what guides the fit too."""
    labels = [[row, entry.label, entry.origin] for row, entry in entries.items() if entry.label]
    hints = project_hints(space)
    return digest([*labels, *guidance(space).items(), *([hints.identity] if hints else [])])


def can_fit(space: Workspace, entries: Mapping[int, Entry]) -> bool:
    classes = {entry.label for entry in entries.values() if entry.label}
    if hints := project_hints(space):
        classes.update(hinted_classes(hints, {})[0])
    return len(classes) > 1 or bool(guidance(space))


def is_behind(space: Workspace) -> bool:
    """Whether labels have changed since the newest run, other than by its audit."""
    return newest_run(space) is None or space.last_fit["labels"] != labels_digest(
        space, training_entries(space)
    )


def fit_all(space: Workspace) -> Run:
    """Label every row from all the labels, the audit's too. Accepted rows keep their certified labels."""
    space.catch_up()
    with space.lock():
        return with_agreement(space, _fit(space))


def with_agreement(space: Workspace, run: Run) -> Run:
    """An answer that changes no label calls for no new fit, so the run is told how people agree now."""
    run.summary.pop("agreement", None)
    if agreed := agreement(space.log.votes()):
        run.summary["agreement"] = agreed
    return run


def current_run(space: Workspace) -> Run:
    """Return the run that is audited or certified or, failing that, one that knows every label."""
    space.catch_up()
    run = newest_run(space)
    is_held = run and (run.waiting or open_audit(space) or recorded_certificate(run, space.ledger))
    return with_agreement(space, run) if run and is_held else fit_all(space)


def _fit(space: Workspace) -> Run:
    newest = newest_run(space)
    return (
        newest
        if newest and space.last_fit["labels"] == labels_digest(space, space.log.current())
        else refit(space)
    )


def refit(space: Workspace, recalled: Sequence[str] = ()) -> Run:
    """The lock must be held. Accepted rows that now seem to be of a `recalled` class are open again."""
    with space.db.transaction():
        entries, head = space.log.current(), space.log.head
    about, name = space.about, uuid.uuid4().hex[:12]
    options = FitOptions(
        settings={"random_state": space.seed}, table=space.reopening_options, **guidance(space)
    )
    run = fit_entries(
        space, entries, files.join(space.runs, name), options, inherit=_succession(space, recalled)
    )
    values = now(), name, about["identity"], labels_digest(space, entries), head
    space.db.query("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, 0)", *values)
    _sweep(space)
    return run


def _succession(space: Workspace, recalled: Sequence[str]) -> Succession | None:
    ledger = space.ledger
    if not ledger.spent() or not (names := ledger.class_names(run := space.run_of(space.last_fit))):
        return None
    # Once the rows have been read again, the log no longer has them under the run's numbers.
    certificate = (standing_certificate if newest_run(space) else recorded_certificate)(run, ledger)
    waiting = sorted(set(run.waiting) - set(dropped_nights(run.waiting, ledger.nights(), ledger.verdicts())))
    return Succession(run, names, certificate, waiting, recalled)


def fit_entries(
    space: Workspace, entries: Mapping[int, Entry], out: str, options: FitOptions, **writing: Any
) -> Run:
    if not (can_fit(space, entries) or options.labels or options.descriptions or options.hints):
        raise InputError("A fit needs labels of at least two classes. Label more rows, or search for one.")
    _ = space.dataset  # It refuses a store that has changed.
    cluster: dict[str, Any] = {"workers": space.workers, "scheduler": space.scheduler}
    hints = project_hints(space) if options.method in (DEFAULT_METHOD, HINTS_METHOD) else None
    return fit(space.input, out, options, given=as_labels(entries), hints=hints, **writing, **cluster)


def keep_run(space: Workspace, run: Run) -> None:
    space.db.query("UPDATE runs SET kept = 1 WHERE folder = ?", posixpath.basename(run.url))


def _sweep(space: Workspace) -> None:
    """A run holds a score for every row, so one for each fit would fill the disk."""
    sql = "SELECT folder FROM runs WHERE kept OR run > (SELECT max(run) FROM runs) - ?"
    kept = {folder for (folder,) in space.db.query(sql, _KEPT_RUNS)}
    for name in set(files.names_in(space.runs)) - kept:
        if re.fullmatch("[0-9a-f]{12}", name):
            with suppress(OSError):
                files.remove(files.join(space.runs, name))


def start_audit(
    space: Workspace, size: int, terms: Terms, seed: int | None = None, *, reopens: bool = False
) -> tuple[Audit, dict[int, str]]:
    """Return the audit and the rows to do, from a new run if the labels have changed.

    Asking again as before goes on with an unfinished audit.
    """
    AuditPlan(size, terms)  # A bad size is refused before a long fit.
    with space.lock():
        audit = open_audit(space)
        if (
            audit
            and audit.pending
            and (audit.newest.size, audit.newest.terms, audit.newest.seed) == (size, terms, seed)
        ):
            return audit.newest, audit.pending
        with space.cluster(draw_audit.__module__):
            run = _fit(space) if is_behind(space) else space.run_of(space.last_fit)
            drawn = draw_audit(run, space.ledger, size, terms, seed, reopens=reopens)
            space.rows.fetch(drawn.rows)
        space.db.note(**{_SET_ASIDE: None})
        if (audit := open_audit(space)) and audit.newest.code == drawn.code:
            return drawn, audit.pending
        answered = {row for row, said in space.ledger.answers(drawn.rows).items() if said.label}
        return drawn, {row: drawn.code for row in drawn.rows if row not in answered}


def certify_audit(space: Workspace) -> tuple[Run, Certificate]:
    with space.lock(), space.cluster(certify.__module__):
        if (run := newest_run(space)) is None:
            run = _fit(space) if space.ledger.spent() else None  # It may keep what was accepted.
        if run is None:
            raise InputError("The project has not been audited. Draw an audit and label its rows.")
        return run, certify(run, space.ledger)


def current_certificate(space: Workspace) -> Certificate | None:
    """Return the recorded certificate, unless answers have come that it does not know of."""
    moment, kept = Moment.of(space.db), _CERTIFICATES.get(space)
    answered = answered_between(space.db, kept.moment, moment) if kept else None
    # First answers cannot bring a certificate back, and those outside the audits do not bear on it.
    if kept and answered is not None:
        is_gone = kept.value is None and all(answered.values())
        if is_gone or not _were_drawn(space, answered):
            _CERTIFICATES[space] = Kept(moment, kept.value)
            return kept.value
    _CERTIFICATES[space] = kept = Kept(moment, _read_certificate(space))
    return kept.value


def _were_drawn(space: Workspace, rows: Collection[int]) -> bool:
    drawn = (audit.draw.rows.row_numbers for audit in space.ledger.audits())
    return bool(rows) and any(np.isin(list(rows), each).any() for each in drawn)


def _read_certificate(space: Workspace) -> Certificate | None:
    if not space.ledger.spent() or (run := newest_run(space)) is None:
        return None
    certificate = recorded_certificate(run, space.ledger)
    evidence = evidence_for(run, space.ledger) if certificate else None
    return certificate if certificate and (evidence is None or evidence.is_in(certificate)) else None


def results(space: Workspace) -> tuple[Run, Certificate | None]:
    run = current_run(space)
    if space.ledger.certificates(run):
        return certify_audit(space)
    return run, recorded_certificate(run, space.ledger) or _while_nights_wait(space, run)


def _while_nights_wait(space: Workspace, run: Run) -> Certificate | None:
    """A nightly export has its statuses from the first night on, or unchecked labels would pass as final."""
    if not space.ledger.nights():
        return None
    n_labeled = sum(space.log.counts().values())
    standing: dict[str, Any] = {"accepted": 0, "most_wrong": 0, "recent": None, "nights": []}
    blank = unaudited(run, project_terms(space))
    return replace(blank, given=n_labeled, review=blank.rows - n_labeled, standing=standing)


def verify(space: Workspace) -> int:
    """Check the log, the rows and the newest run, and return the number of chunks."""
    if (verdict := space.db.value("PRAGMA integrity_check")) != "ok":
        raise DamagedDataError(f"{space.db.path} is truncated or altered ({verdict}).")
    with space.cluster():
        run = newest_run(space)
        return space.dataset.verify() + (info(run.url, verify=True)["verified_chunks"] if run else 0)

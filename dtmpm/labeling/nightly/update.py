"""One night: take in rows and answers, refit if that pays, label what is new, and draw what to ask.

Every step goes by what is stored, so a job that is repeated, or follows one that was killed, ends the same.
"""

import uuid
from collections.abc import Sequence
from typing import Any

from dtmpm.data.inputs import Input
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.cluster import connect
from dtmpm.labeling.certificate import Certificate, carried_certificate
from dtmpm.labeling.certify import certify, evidence_for, recorded_certificate
from dtmpm.labeling.nightly.accepting import certified, recent_error
from dtmpm.labeling.nightly.drawing import draw_night
from dtmpm.labeling.nightly.intake import take_in
from dtmpm.labeling.nightly.settling import pending, refit_pays, settle
from dtmpm.labeling.nights import RECENT_NIGHTS, Night, dropped_nights
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.actions import Author
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.answers import record_sheets
from dtmpm.labeling.project.folder import Workspace, as_input
from dtmpm.labeling.project.hints import project_hints
from dtmpm.runs.extension import commit, extend, rows_by_night, sweep_marks
from dtmpm.runs.run import Run, open_run
from dtmpm.runs.watch import drifts_in
from dtmpm.trust.drift import Drift
from dtmpm.trust.risk import Terms

_FIRST_QUESTIONS = 20
_TOO_DOUBTFUL = (
    "Most rows wait for review, as a night's few answers cannot cover them. `finish` says what would."
)


def update(
    space: Workspace, data: Any, sheets: Sequence[str], author: Author, table: TableOptions
) -> dict[str, Any]:
    """Return how the project stands, as JSON values."""
    data = as_input(data)
    with space.lock():
        _record(space)
        n_before = space.about["rows"]
        _close_audit(space)
        with connect(space.workers, space.scheduler, size=data.size() if isinstance(data, Input) else 0):
            take_in(space, data, table)
            record_sheets(space, sheets, author, table.charset)
        news = {"new_rows": space.about["rows"] - n_before, "refitted": False, "new_classes": []}
        if _has_two_classes(space):
            news |= _night(space)
        return {"drift": []} | news | _status(space)


def waiting_rows(space: Workspace) -> dict[int, str]:
    """Return the rows that wait for a person, with their origins, and note that they were shown."""
    rows = pending(space) if _has_two_classes(space) else Advisor(space).suggest(_FIRST_QUESTIONS)
    space.rows.offer(rows)
    return rows


def _has_two_classes(space: Workspace) -> bool:
    return sum(map(bool, space.log.counts().values())) > 1


def _close_audit(space: Workspace) -> None:
    """Once the rows have changed, the answers to an audit of the run can no longer be judged."""
    if (run := signoff.newest_run(space)) and evidence_for(run, space.ledger):
        with space.cluster(certify.__module__):
            certify(run, space.ledger)


def _night(space: Workspace) -> dict[str, Any]:
    before = space.run_of(space.last_fit) if space.last_fit else None
    terms = _terms(space, before)
    settle(space, terms)
    nights, verdicts = space.ledger.nights(), space.ledger.verdicts()
    known = (space.ledger.class_names(before) or ()) if before else ()
    new_classes = [name for name, count in space.log.counts().items() if count and name not in known]
    is_late = sum(bool(night.n_rows) for night in nights) - len(verdicts) >= RECENT_NIGHTS
    is_due = not is_late and (not nights or nights[-1].data != space.about["identity"])

    run, drifts = before, list[Drift]()
    if before and space.last_fit["data"] in (space.about["identity"], space.about.get("extends")):
        with space.cluster(__name__, share=1 - before.summary["rows"] / space.about["rows"]):
            run, glimpses = extend(before, space.dataset, project_hints(space))
        drifts = drifts_in(run, glimpses) if glimpses else []
    is_refitted = not run or bool(new_classes) or _needs_refit(space, run, before)
    if is_refitted or not run:
        run = before = signoff.refit(space, recalled=_younger_than(space, nights))
    run = certified(space, run, terms)
    if is_due:
        unmet = sum(note["size"] for note in run.manifest["blocks"] if "met" not in note)
        with space.cluster(__name__, share=unmet / space.about["rows"]):
            run, night = draw_night(space, run, terms)
        run = run.changed(night=night._asdict())
    assert before is not None
    if run.manifest != before.manifest:
        commit(run)
        _record(space)
        if not space.last_fit["kept"]:
            sweep_marks(run, before)
    counts = dict(zip(space.ledger.class_names(run) or (), run.summary["counts"], strict=False))
    return {
        "refitted": is_refitted,
        "new_classes": [{"name": name, "rows": counts.get(name, 0)} for name in new_classes if known],
        "drift": [drift.message for drift in drifts if drift.is_harmful],
    }


def _needs_refit(space: Workspace, run: Run, before: Run | None) -> bool:
    """A refit also stores what the run's own audits accepted, and frees the rows of refused nights."""
    ledger, certificate = space.ledger, carried_certificate(run)
    n_met = sum(note["size"] for note in run.manifest["blocks"] if "met" in note)
    n_frozen = sum(map(rows_by_night(run).__getitem__, run.waiting)) + (
        certificate.accepted if certificate else 0
    )
    return (
        run.summary["input"]["identity"] != space.about["identity"]
        or bool(before and ledger.certificates(before))
        or bool(dropped_nights(run.waiting, ledger.nights(), ledger.verdicts()))
        or refit_pays(space, run, n_met - n_frozen)
        or (certificate is None and not ledger.nights() and signoff.is_behind(space))
    )


def _younger_than(space: Workspace, nights: Sequence[Night]) -> list[str]:
    """Return the classes that the first night's model did not know."""
    old = space.log.renamed(nights[0].classes, since=nights[0].action) if nights else None
    return [name for name in space.log.classes() if old and name not in old]


def _terms(space: Workspace, run: Run | None) -> Terms:
    """Those of the certificate hold, or else those of the last audit."""
    if certificate := run and recorded_certificate(run, space.ledger):
        return certificate.terms
    return next((audit.terms for audit in reversed(space.ledger.audits())), Terms())


def _record(space: Workspace) -> None:
    """Bring the ledger level with the run's manifest, which is written first."""
    if (record := space.last_fit) is None:
        return
    run = open_run(space.run_of(record).url)
    saved, identity = run.manifest.get("night"), run.summary["input"]["identity"]
    with space.db.transaction():
        if saved and saved["number"] > len(space.ledger.nights()):
            space.ledger.add_night(Night.from_json(saved))
        space.db.query("UPDATE runs SET data = ? WHERE run = ?", identity, record["run"])
        space.db.note(run_version=uuid.uuid4().hex)


def _status(space: Workspace) -> dict[str, Any]:
    run, verdicts = signoff.newest_run(space), space.ledger.verdicts()
    certificate, terms = recorded_certificate(run, space.ledger) if run else None, _terms(space, run)
    n_rows, n_labeled = space.about["rows"], sum(space.log.counts().values())
    accepted, recent = certificate.accepted if certificate else 0, recent_error(verdicts, terms)
    problems = _problems(space, certificate, terms, recent) if n_labeled < n_rows else []
    return {
        "stands": not problems,
        "problems": problems,
        "advice": _TOO_DOUBTFUL
        * (len(space.ledger.nights()) > RECENT_NIGHTS and 2 * (accepted + n_labeled) < n_rows),
        "statement": certificate.statement() if certificate else [],
        "rows": n_rows,
        "answered": n_labeled,
        "accepted": accepted,
        "review": max(n_rows - n_labeled - accepted, 0),
        "pending": len(waiting_rows(space)),
        "max_error": terms.max_error,
        "confidence": terms.confidence,
        "accepted_error_bound": certificate.accepted_error_bound if certificate else None,
        "recent": recent,
        "nights": len(space.ledger.nights()),
    }


def _problems(
    space: Workspace, certificate: Certificate | None, terms: Terms, recent: dict[str, Any] | None
) -> list[str]:
    found = []
    if not (certificate and certificate.accepted):
        found.append("No rows are accepted yet. Answer the pending rows each night, or finish the project.")
    for last in space.ledger.verdicts()[-1:]:
        if last.is_refused:
            found.append(
                f"{last.n_wrong} of the {last.n_drawn} audited rows of night {last.night} were wrong or "
                "skipped, so its rows were not accepted. They are labelled again, for the next night's audit."
            )
        elif last.ends:
            found.append("The audits have met too many wrong rows to accept those that wait, and start anew.")
    if recent and recent["interval"][0] > terms.max_error:
        found.append(f"Of the rows that the last nights' audits drew, {recent['error']:.1%} were wrong.")
    return found

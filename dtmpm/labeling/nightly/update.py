"""One night: take in rows and answers, refit if that pays, label what is new, and draw what to ask.

Every step goes by what is stored, so a job that is repeated, or follows one that was killed, ends the same.
"""

import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from dtmpm.data.inputs import Input
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.cluster import connect
from dtmpm.labeling.certify import certify, evidence_for
from dtmpm.labeling.nightly.accepting import certified, nightly_terms
from dtmpm.labeling.nightly.drawing import draw_night, is_due
from dtmpm.labeling.nightly.intake import take_in
from dtmpm.labeling.nightly.refitting import has_lost_rows, needs_refit, new_classes, note_classes, refit
from dtmpm.labeling.nightly.reporting import status_of
from dtmpm.labeling.nightly.settling import end_if_hopeless, pending, settle
from dtmpm.labeling.nights import Night
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.answers import record_sheets
from dtmpm.labeling.project.folder import Workspace, as_input
from dtmpm.labeling.project.hints import project_hints
from dtmpm.labeling.project.log import Author
from dtmpm.runs.extension import commit, extend, glimpses_of_added, sweep_marks
from dtmpm.runs.run import Run, open_run
from dtmpm.runs.watch import drifts_in

_FIRST_QUESTIONS = 20


class Morning(NamedTuple):
    """How the project stands, as JSON values, and the rows that wait for a person, with their origins."""

    status: dict[str, Any]
    waiting: dict[int, str]


def update(
    space: Workspace, data: Any, sheets: Sequence[str], author: Author, table: TableOptions
) -> Morning:
    data = as_input(data)
    with space.lock():
        _record(space)
        n_before = space.about["rows"]
        _close_audit(space)
        with connect(space.workers, space.scheduler, size=data.size() if isinstance(data, Input) else 0):
            take_in(space, data, table)
            record_sheets(space, sheets, author, table.charset)
        news = {"new_rows": space.about["rows"] - n_before, "refitted": False, "new_classes": [], "drift": []}
        if _has_two_classes(space):
            news |= _night(space)
        waiting = waiting_rows(space)
        return Morning(news | status_of(space, len(waiting)), waiting)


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
    stored = space.run_of(space.last_fit) if space.last_fit else None
    settle(space, terms := nightly_terms(space, stored))
    new = new_classes(space, stored) if stored else []
    run, drift = _with_new_rows(space, stored) if stored else (None, [])
    is_refitted = bool(new) or not (run and stored) or needs_refit(space, run, stored)
    if is_refitted or not (run and stored):
        run = stored = refit(space)
        terms = nightly_terms(space, run)
    run = certified(space, run, terms)
    end_if_hopeless(space, run, terms)
    if has_lost_rows(space, run):
        _save(space, run, stored)
        run, is_refitted = certified(space, stored := refit(space), terms), True
    if is_due(space):
        run = draw_night(space, run, terms)
    _save(space, run, stored)
    note_classes(space, run)
    counts = dict(zip(space.ledger.class_names(run) or (), run.summary["counts"], strict=False))
    announced = [{"name": name, "rows": counts.get(name, 0)} for name in new]
    return {"refitted": is_refitted, "new_classes": announced, "drift": drift}


def _with_new_rows(space: Workspace, run: Run) -> tuple[Run, list[str]]:
    """Also say how they have changed harmfully. Where earlier rows have changed too, the run cannot grow."""
    about = space.about
    with space.cluster(__name__, share=max(1 - run.summary["rows"] / about["rows"], 0)):
        if space.last_fit["data"] in (about["identity"], about.get("extends")):
            run, glimpses = extend(run, space.dataset, project_hints(space))
        else:
            glimpses = glimpses_of_added(run, space.dataset)
    return run, [drift.message for drift in drifts_in(run, glimpses) if drift.is_harmful]


def _save(space: Workspace, run: Run, stored: Run) -> None:
    if run.manifest != stored.manifest:
        commit(run)
        _record(space)
        if not space.last_fit["kept"]:
            sweep_marks(run, stored)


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

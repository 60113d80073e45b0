"""Bring a project of format 1 to format 2. Its own tables of audits and certificates stay, unread."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dtmpm.data.readers.spelling import without_exponent
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.labeling.audit import adopt_format_1
from dtmpm.labeling.ledger import CERTIFICATE_ENTRY
from dtmpm.labeling.project.database import ADDED_IN_2, Database
from dtmpm.labeling.project.ledger import ProjectLedger
from dtmpm.runs.run import Run


def upgrade(db: Database, run_of: Callable[[Any], Run]) -> None:
    """All of it is done, or none."""
    with db.transaction():
        if db.version > 1:
            return
        for statement in ADDED_IN_2:
            db.query(statement)
        db.query(
            "INSERT INTO tallies SELECT coalesce(label, ''), origin, count(*) "
            "FROM entries WHERE current GROUP BY 1, 2"
        )
        db.query("UPDATE runs SET kept = 1 WHERE run IN (SELECT run FROM audits)")
        _note_renames(db)
        _respell_cells(db)
        if record := db.first("SELECT * FROM runs ORDER BY run DESC LIMIT 1"):
            plans = db.query("SELECT plan FROM audits WHERE run = ? ORDER BY audit", record["run"])
            with suppress(InputError, DamagedDataError):  # A lost run must not lock the labels in.
                adopt_format_1(run_of(record), ProjectLedger(db), [plan for (plan,) in plans])
        db.query(
            "INSERT INTO evidence SELECT NULL, certificates.time, ?, runs.action, summary "
            "FROM certificates JOIN runs USING (run) ORDER BY certificate",
            CERTIFICATE_ENTRY,
        )


def _respell_cells(db: Database) -> None:
    """Format 1 kept long numbers with an exponent, which a refresh would take for changed values."""
    texts = [name in db.fact("data")["texts"] for name in db.fact("data")["columns"]]
    for row, kept in db.query("SELECT row, cells FROM rows WHERE cells LIKE '%e+1%'"):
        pairs = zip(json.loads(kept), texts, strict=False)
        cells = [cell if is_text else without_exponent(cell) for cell, is_text in pairs]
        db.query("UPDATE rows SET cells = ? WHERE row = ?", json.dumps(cells), row)


def _note_renames(db: Database) -> None:
    """Format 1 has only the classes before and after, and the labels that were moved."""
    for action, after in db.query("SELECT action, classes FROM actions WHERE kind = 'rename'"):
        before = db.value(
            "SELECT classes FROM actions WHERE classes IS NOT NULL AND action < ?1 "
            "AND coalesce(undone_by, ?1) >= ?1 ORDER BY action DESC LIMIT 1",
            action,
        )
        was, now = json.loads(before or "[]"), json.loads(after)
        if old := next((name for name in was if name not in now), None):
            moved_to = db.value("SELECT label FROM entries WHERE action = ?", action)
            new = moved_to or next((name for name in now if name not in was), old)
            db.query(
                "UPDATE actions SET renamed = ? WHERE action = ?", json.dumps([old, new, new in was]), action
            )

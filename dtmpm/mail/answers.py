"""Answers from projects and the page, which come at any time and so cannot wait for the state's lock.

They are appended to a file of their own, and the next job that writes the state enters them in its ledger.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from dtmpm.core.arrays import UNLABELED
from dtmpm.core.origins import ORIGINS
from dtmpm.data.labels.keeper import Statement
from dtmpm.errors import DamagedDataError
from dtmpm.mail.identity import id_of_key, key_of_id
from dtmpm.mail.labels import TOLD, LabelEntry, MailLabel, labels_after
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import ANSWERS_FILE, State, open_state, reading
from dtmpm.mail.verdicts import HAM, NAMES, SPAM

_SCHEMA = """
CREATE TABLE IF NOT EXISTS answers (
    number INTEGER PRIMARY KEY, key BLOB, label INTEGER, origin INTEGER, time TEXT, author TEXT
)
"""


class StateKeeper:
    """A state's ledger, as a project sees it."""

    classes = (NAMES[HAM], NAMES[SPAM])

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def stamp(self) -> str:
        return open_state(self._folder).manifest.pieces.get("labels", "")

    def statements(self) -> list[Statement]:
        entries = reading(self._folder, lambda state: state.ledger() + _waiting(state)[0])
        return [
            Statement(id_of_key(key), None if kind == UNLABELED else NAMES[kind], ORIGINS[origin], *signed)
            for key, (kind, _, origin), *signed in {entry.key: entry for entry in entries}.values()
        ]

    def tell(self, statements: Sequence[Statement]) -> None:
        open_state(self._folder)  # Nothing is written to a bare mount point.
        rows = [
            (key_of_id(id_), UNLABELED if label is None else NAMES.index(label), ORIGINS.index(origin), *rest)
            for id_, label, origin, *rest in statements
        ]
        with _opened(self._folder) as database:
            database.executemany("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?)", rows)


def with_answers(state: State) -> State:
    """Enter the answers that have come since the state was last written."""
    entries, last = _waiting(state)
    return state.with_entries(entries).changed(answers_seen=last)


def labels_with_answers(state: State) -> dict[bytes, MailLabel]:
    return labels_after(state.labels(), _waiting(state)[0])


def has_news(state: State) -> bool:
    return _waiting(state)[1] != state.manifest.answers_seen


def _waiting(state: State) -> tuple[list[LabelEntry], int]:
    """Return the new answers that count, and the number of the last.

    One does not count if something later was said of its message, or if the message has left the state.
    """
    seen = state.manifest.answers_seen
    rows: list[tuple] = []
    if os.path.exists(state.path(ANSWERS_FILE)):
        with _opened(state.folder) as database:
            query = "SELECT * FROM answers WHERE number > ? ORDER BY time, number"
            rows = database.execute(query, [seen]).fetchall()
    if not rows:
        return [], seen
    stored, times = Stored.of(state).all_keys(), {entry.key: entry.time for entry in state.ledger()}
    entries = [
        LabelEntry(key, MailLabel(kind, TOLD, origin), time, author)
        for _, key, kind, origin, time, author in rows
        if key in stored and time >= times.get(key, "")
    ]
    return entries, max(number for number, *_ in rows)


@contextmanager
def _opened(folder: str) -> Iterator[sqlite3.Connection]:
    path = os.path.join(folder, ANSWERS_FILE)
    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        raise DamagedDataError(f"{path} cannot be used ({error}).") from error

"""A project's SQLite file. docs/formats.md describes it; a change of meaning needs a new version."""

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from dtmpm.errors import DamagedDataError, InputError, JobError

PROJECT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"dtmp")
_LOCK_WAIT_SECONDS = 30

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {PROJECT_VERSION};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE rows (row INTEGER PRIMARY KEY, id TEXT NOT NULL, offered TEXT, cells TEXT);
CREATE TABLE actions (
    action INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL, author TEXT NOT NULL,
    key TEXT UNIQUE, classes TEXT, undone_by INTEGER REFERENCES actions
);
CREATE TABLE entries (
    action INTEGER NOT NULL REFERENCES actions, row INTEGER NOT NULL, label TEXT, origin TEXT NOT NULL,
    current INTEGER NOT NULL
);
CREATE TABLE runs (
    run INTEGER PRIMARY KEY, time TEXT NOT NULL, folder TEXT NOT NULL, data TEXT NOT NULL,
    labels TEXT NOT NULL, action INTEGER NOT NULL, kept INTEGER NOT NULL
);
CREATE TABLE audits (
    audit INTEGER PRIMARY KEY, time TEXT NOT NULL, run INTEGER NOT NULL REFERENCES runs, plan TEXT NOT NULL,
    settings TEXT NOT NULL, rows TEXT NOT NULL, advice TEXT NOT NULL
);
CREATE TABLE certificates (
    certificate INTEGER PRIMARY KEY, time TEXT NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    answers TEXT NOT NULL, file TEXT NOT NULL, summary TEXT NOT NULL
);
CREATE INDEX rows_by_id ON rows (id);
CREATE INDEX class_changes ON actions (action) WHERE classes IS NOT NULL;
CREATE INDEX entries_by_action ON entries (action);
CREATE INDEX entries_by_row ON entries (row, action);
CREATE INDEX current_labels ON entries (label, current) WHERE current;
PRAGMA journal_mode = WAL;
"""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Database:
    """One connection, which threads take turns at. SQLite's own locks keep processes apart."""

    def __init__(self, path: str, *, new: bool = False) -> None:
        self.path = path
        self._turn = threading.RLock()
        with self._plain_failures():
            self._connection = sqlite3.connect(
                path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.close = weakref.finalize(self, self._connection.close)
            self._connection.row_factory = sqlite3.Row
            # A commit returns only when it has reached the disk.
            self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
            if new:
                self._connection.executescript(_SCHEMA)
        if self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise DamagedDataError(f"{path} is truncated or altered.")
        if (version := self.value("PRAGMA user_version")) > PROJECT_VERSION:
            raise InputError(
                f"{path} has format version {version}, but this release of dtmpm reads up to "
                f"version {PROJECT_VERSION}. Upgrade dtmpm."
            )

    def query(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._turn, self._plain_failures():
            return self._connection.execute(sql, values).fetchall()

    def first(self, sql: str, *values: Any) -> sqlite3.Row | None:
        return next(iter(self.query(sql, *values)), None)

    def value(self, sql: str, *values: Any) -> Any:
        return (self.first(sql, *values) or [None])[0]

    def repeat(self, sql: str, values: Iterable[Sequence[Any]]) -> None:
        with self.transaction(), self._plain_failures():
            self._connection.executemany(sql, values)

    def fact(self, name: str, default: Any = None) -> Any:
        text = self.value("SELECT value FROM facts WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def note(self, **facts: Any) -> None:
        self.repeat("REPLACE INTO facts VALUES (?, ?)", ((name, json.dumps(facts[name])) for name in facts))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep every other writer out, and keep all of the block's changes or none. It may be nested."""
        with self._turn:
            if self._connection.in_transaction:
                yield
                return
            self.query("BEGIN IMMEDIATE")
            with self._plain_failures(), self._connection:
                yield

    @contextmanager
    def _plain_failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise JobError(f"Cannot use {self.path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise DamagedDataError(f"{self.path} is truncated or altered ({error}).") from error

"""A project's SQLite file. docs/formats.md describes it; a change of meaning needs a new version."""

import json
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dtmpm.data.labels.votes import DISPUTED
from dtmpm.errors import DamagedDataError, InputError, JobError

PROJECT_VERSION = 2

_APPLICATION_ID = int.from_bytes(b"dtmp")
_LOCK_WAIT_SECONDS = 30

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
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
CREATE INDEX rows_by_id ON rows (id);
CREATE INDEX class_changes ON actions (action) WHERE classes IS NOT NULL;
CREATE INDEX entries_by_action ON entries (action);
CREATE INDEX entries_by_row ON entries (row, action);
CREATE INDEX current_labels ON entries (label, current) WHERE current;
"""
_COUNT = (
    "INSERT INTO tallies VALUES (coalesce(new.label, ''), "
    f"CASE WHEN new.tied THEN '{DISPUTED}' ELSE new.origin END, {{}}) "
    "ON CONFLICT (label, origin) DO UPDATE SET count = count + excluded.count"
)
ADDED_IN_2 = (
    f"PRAGMA user_version = {PROJECT_VERSION}",
    "ALTER TABLE actions ADD renamed TEXT",
    "ALTER TABLE entries ADD votes TEXT",
    "ALTER TABLE entries ADD tied INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX polled ON entries (row) WHERE current AND votes IS NOT NULL",
    "CREATE INDEX renames ON actions (action) WHERE renamed IS NOT NULL",
    "CREATE TABLE evidence (entry INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL, "
    "action INTEGER NOT NULL, content TEXT NOT NULL)",
    "CREATE TABLE tallies (label TEXT, origin TEXT, count INTEGER NOT NULL, PRIMARY KEY (label, origin))",
    f"CREATE TRIGGER added AFTER INSERT ON entries BEGIN {_COUNT.format('new.current')}; END",
    "CREATE TRIGGER superseded AFTER UPDATE OF current ON entries "
    f"BEGIN {_COUNT.format('new.current - old.current')}; END",
)

# Mounts whose locks stop at this machine, so that two hosts could write at once.
_UNSHARED_LOCKS = {"nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock"}
_LOCKLESS_SYSTEMS = {"fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone"}


def require_shared_locks(folder: str) -> None:
    import psutil

    path = Path(folder).resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    if mount and (mount.fstype in _LOCKLESS_SYSTEMS or _UNSHARED_LOCKS & set(mount.opts.split(","))):
        raise InputError(
            f"{folder} is on a shared file system ({mount.fstype}) whose locks other hosts do not see, so "
            "labels could be lost. Keep the project on a local disk, or mount this one with locking."
        )


class Database:
    """One connection, which threads take turns at. SQLite's own locks keep processes and hosts apart."""

    def __init__(self, path: str, *, new: bool = False) -> None:
        self.path = path
        self.before_commit: Callable[[], None] | None = None
        self._turn = threading.RLock()
        with self._plain_failures():
            self._connection = sqlite3.connect(
                path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.close = weakref.finalize(self, self._connection.close)
            self._connection.row_factory = sqlite3.Row
            # A commit returns only when it has reached the disk. A write-ahead log would need one host.
            self._connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_mode = TRUNCATE;"
            )
            if new:
                self._connection.executescript(f"BEGIN; {_SCHEMA} {';'.join(ADDED_IN_2)}; COMMIT;")
        if self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise DamagedDataError(f"{path} is truncated or altered.")
        if (version := self.version) > PROJECT_VERSION:
            raise InputError(
                f"{path} has format version {version}, but this release of dtmpm reads up to "
                f"version {PROJECT_VERSION}. Upgrade dtmpm."
            )

    @property
    def version(self) -> int:
        return self.value("PRAGMA user_version")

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
                if self.before_commit:
                    self.before_commit()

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

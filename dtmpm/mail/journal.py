"""Everything that `apply` did to the mailbox. An action is written down before it is carried out."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from dtmpm.errors import DamagedDataError
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.folders import is_remote
from dtmpm.mail.marks import DELETED, JUNK_KEYWORD, split_name
from dtmpm.mail.roles import Roles

MOVE, MARK, UNMARK = "move", "mark", "unmark"
PLANNED, COPIED, DONE, DOUBTFUL, DROPPED = "planned", "copied", "done", "doubtful", "dropped"
"""A COPIED message still has to leave its folder. A DOUBTFUL one may have been moved, and moved back."""

JOURNAL_FILE = "journal.sqlite"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS actions (
    number INTEGER PRIMARY KEY, run INTEGER, key BLOB, kind TEXT, folder BLOB, target BLOB, holds INTEGER,
    path BLOB, uid INTEGER, stamp INTEGER, undoes INTEGER, status TEXT, time TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE IF NOT EXISTS undone (run INTEGER PRIMARY KEY);
"""
_PATHS = ("folder", "target", "path")  # Stored as bytes, since a file's name need not be text.


class Action(NamedTuple):
    """One copy of a message is moved from `folder` to `target`, or its keyword is set or cleared there.

    It was at `path` and `uid`, and `stamp` is that file's stamp or that folder's UIDVALIDITY. An action
    `holds` if the message is not as we found it afterwards. `undoes` is the number of another action.
    """

    key: bytes
    kind: str
    folder: str
    target: str
    holds: bool
    path: str
    uid: int
    stamp: int
    undoes: int = 0
    status: str = PLANNED
    run: int = 0
    number: int = 0


def stamp_at(catalog: Catalog, path: str) -> int:
    return catalog.files[path].checksum if is_remote(path) else catalog.files[path].stamp


class Journal:
    """Only the holder of the state's lock writes to it. There is no file until the first action."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, JOURNAL_FILE)

    def actions(self) -> list[Action]:
        rows = self._select(f"SELECT {', '.join(Action._fields)} FROM actions ORDER BY number")
        return [_with_paths(Action(*row), os.fsdecode) for row in rows]

    def last_number(self) -> int:
        return max([number or 0 for (number,) in self._select("SELECT max(number) FROM actions")], default=0)

    def undone_runs(self) -> set[int]:
        return {run for (run,) in self._select("SELECT run FROM undone")}

    def add(self, actions: Sequence[Action]) -> list[Action]:
        first = self.last_number() + 1
        numbered = [action._replace(number=number) for number, action in enumerate(actions, first)]
        names, slots = ", ".join(Action._fields), ", ".join("?" * len(Action._fields))
        with self._opened() as database:
            rows = [_with_paths(action, os.fsencode) for action in numbered]
            database.executemany(f"INSERT INTO actions ({names}) VALUES ({slots})", rows)
        return numbered

    def set_statuses(self, actions: Iterable[Action]) -> None:
        if rows := [(action.status, action.number) for action in actions]:
            with self._opened() as database:
                database.executemany("UPDATE actions SET status = ? WHERE number = ?", rows)

    def set_undone(self, run: int) -> None:
        with self._opened() as database:
            database.execute("INSERT OR IGNORE INTO undone VALUES (?)", [run])

    def settled(self, catalog: Catalog, roles: Roles, *, record: bool = True) -> list[Action]:
        """Return all actions, with what became of those that a killed run left open."""
        actions = self.actions()
        open_ = [action for action in actions if action.status == PLANNED]
        copies = catalog.copies({action.key for action in open_})
        outcomes = {
            action.number: action._replace(status=_outcome(action, copies[action.key], catalog, roles))
            for action in open_
        }
        if record:
            self.set_statuses(outcomes.values())
        return [outcomes.get(action.number, action) for action in actions]

    def _select(self, query: str) -> list[tuple]:
        if not os.path.exists(self._path):
            return []
        with self._opened() as database:
            return database.execute(query).fetchall()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                database.executescript(_SCHEMA)
                yield database
        except sqlite3.DatabaseError as error:
            raise DamagedDataError(f"{self._path} cannot be used ({error}).") from error


def held(actions: Iterable[Action]) -> dict[bytes, list[Action]]:
    """Return, for each message, our last move and our last change of keyword, as far as they hold."""
    last = {(action.key, action.kind == MOVE): action for action in actions if action.status != DROPPED}
    found = defaultdict(list)
    for action in last.values():
        if action.holds or action.status == DOUBTFUL:
            found[action.key].append(action)
    return dict(found)


def original(action: Action, copies: Iterable[Place], catalog: Catalog) -> Place | None:
    """Return the copy that an action was meant for, if it is provably still there."""
    same = (place for place in copies if (place.path, place.offset) == (action.path, action.uid))
    return next((place for place in same if stamp_at(catalog, place.path) == action.stamp), None)


def _outcome(action: Action, copies: Sequence[Place], catalog: Catalog, roles: Roles) -> str:
    here = [place for place in copies if roles.folder(place).path == action.folder]
    if action.kind != MOVE:
        is_marked = any(place.marks & JUNK_KEYWORD for place in here)
        return DONE if is_marked == (action.kind == MARK) else DROPPED
    arrived = any(roles.folder(place).path == action.target and not place.marks & DELETED for place in copies)
    if original(action, here, catalog):
        return COPIED if arrived and is_remote(action.path) else DROPPED
    if arrived or not here:
        return DONE
    if is_remote(action.path):  # A new UID under the same UIDVALIDITY shows that it has been away.
        return DONE if stamp_at(catalog, action.path) == action.stamp else DOUBTFUL
    names = {split_name(os.path.basename(place.path))[0] for place in here}
    return DOUBTFUL if split_name(os.path.basename(action.path))[0] in names else DONE


def _with_paths(action: Action, convert: Callable[[Any], Any]) -> Action:
    return action._replace(**{name: convert(getattr(action, name)) for name in _PATHS})

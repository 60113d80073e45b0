"""Everything that `apply` did to the mailbox. An action is written down before it is carried out."""

import os
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
SYNC_UID = re.compile(r",U=\d+")  # mbsync's and OfflineIMAP's number for a message in one folder.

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

    def rename_keys(self, new: Mapping[bytes, bytes]) -> None:
        if rows := [(new[action.key], action.number) for action in self.actions() if action.key in new]:
            with self._opened() as database:
                database.executemany("UPDATE actions SET key = ? WHERE number = ?", rows)

    def set_undone(self, run: int) -> None:
        with self._opened() as database:
            database.execute("INSERT OR IGNORE INTO undone VALUES (?)", [run])

    def settled(self, catalog: Catalog, roles: Roles, *, record: bool = True) -> list[Action]:
        """Return all actions, where their folders are now, and with the fate of those that were left open."""
        actions = _relocated(self.actions(), catalog, roles)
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


def in_force(actions: Sequence[Action]) -> set[int]:
    """Return the numbers of the actions that stand. Undoing an action's reversal brings it back."""
    standing, undone = set(), set()
    for action in reversed(actions):
        if action.status in (DONE, COPIED) and action.number not in undone:
            standing.add(action.number)
            undone.add(action.undoes)
    return standing


def _relocated(actions: list[Action], catalog: Catalog, roles: Roles) -> list[Action]:
    """Follow folders that have been moved or renamed together, by the messages that we acted on there."""
    gone = {path for path in {action.folder for action in actions} if not roles.is_present(path)}
    strays = [action for action in actions if action.folder in gone and not roles.is_present(action.target)]
    copies = catalog.copies({action.key for action in strays})
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for action in strays:
        stem = _stem(action)
        for place in (place for place in copies[action.key] if _may_be(place, action)):
            now = roles.folder(place).path
            for tail in {action.folder.removeprefix(stem), action.target.removeprefix(stem)}:
                moved = _rebased(action, now.removesuffix(tail))
                if now.endswith(tail) and roles.is_present(moved.folder) and roles.is_present(moved.target):
                    votes[stem][now.removesuffix(tail)] += 1
    stems = {stem: counts.most_common(1)[0][0] for stem, counts in votes.items()}
    found = {each.number: _rebased(each, stems[_stem(each)]) for each in strays if _stem(each) in stems}
    return [found.get(action.number, action) for action in actions]


def _stem(action: Action) -> str:
    """Return the directory or URL that holds both of an action's folders."""
    stem = action.folder
    while not f"{action.target}/".startswith(f"{stem}/") and stem:
        stem = stem.rpartition("/")[0]
    return stem


def _rebased(action: Action, stem: str) -> Action:
    old = _stem(action)
    return _with_paths(action, lambda path: stem + path.removeprefix(old))


def _may_be(place: Place, action: Action) -> bool:
    """A file's name tells it from a copy of the same message in another account."""
    if is_remote(place.path) or is_remote(action.path):
        return is_remote(place.path) and is_remote(action.path)
    now, then = (SYNC_UID.sub("", split_name(os.path.basename(each.path))[0]) for each in (place, action))
    return now.endswith(then)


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

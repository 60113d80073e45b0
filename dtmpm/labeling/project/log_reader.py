"""What a project's log says: labels, votes, classes and counts, now and at an earlier action."""

import json
from collections.abc import Iterable, Sequence

from dtmpm.core.origins import GIVEN, ORIGINS, RANDOM, SUGGESTED
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.votes import DISPUTED, Vote
from dtmpm.labeling.ledger import ORACLE
from dtmpm.labeling.project.actions import RENAME, START, UNDO, Entry, RowChange
from dtmpm.labeling.project.database import Database

ENTRIES = (
    "SELECT row, id, label, origin, time, action, kind, author, tied "
    "FROM entries JOIN rows USING (row) JOIN actions USING (action)"
)
ANSWERS = f"entries JOIN actions USING (action) WHERE kind NOT IN ('{RENAME}', '{UNDO}')"


class LogReader:
    def __init__(self, database: Database) -> None:
        self._db = database

    @property
    def head(self) -> int:
        """A number that grows with every action."""
        return self._db.value("SELECT coalesce(max(action), 0) FROM actions")

    def current(self, rows: Iterable[int] | None = None) -> dict[int, Entry]:
        """Return the current entry of all rows or of some, in row order."""
        if rows is None:
            found = self._db.query(f"{ENTRIES} WHERE current AND row >= 0 ORDER BY row")
        else:
            among = "row IN (SELECT value FROM json_each(?))"
            found = self._db.query(f"{ENTRIES} WHERE +current AND {among} ORDER BY row", as_json(rows))
        return {entry["row"]: Entry(*entry) for entry in found}

    def votes(self, rows: Iterable[int] | None = None) -> dict[int, list[Vote]]:
        """Return every answer to those rows, of all or of some, that a named person has answered."""
        polled = "SELECT row FROM entries INDEXED BY polled WHERE current AND votes IS NOT NULL AND row"
        if rows is None:
            found = self._db.query(f"{polled} >= 0")
        else:
            found = self._db.query(f"{polled} IN (SELECT value FROM json_each(?))", as_json(rows))
        return self._history(row for (row,) in found) if found else {}

    def _history(self, rows: Iterable[int]) -> dict[int, list[Vote]]:
        """Return the answers that are not undone, with the classes as they are named now."""
        renames = self._renames()
        history: dict[int, list[Vote]] = {}
        for row, action, label, votes in self._db.query(
            f"SELECT row, action, label, votes FROM {ANSWERS} "
            "AND undone_by IS NULL AND row IN (SELECT value FROM json_each(?)) ORDER BY row, action",
            as_json(rows),
        ):
            history.setdefault(row, []).extend(votes_of(action, label, votes, renames))
        return history

    def _renames(self) -> list[tuple[int, str, str]]:
        """Return when which name gave way to which. An undone merge never was; a rename is reversed."""
        found = []
        for action, undo, pair in self._db.query(
            "SELECT action, undone_by, renamed FROM actions WHERE renamed IS NOT NULL"
        ):
            old, new, is_merge = json.loads(pair)
            if not undo:
                found.append((action, old, new))
            elif not is_merge:
                found += [(action, old, new), (undo, new, old)]
        return sorted(found)

    def _declared(self, before: int | None = None) -> list[str]:
        """Return the list of classes that stands now, or that stood before an action."""
        declared = self._db.value(
            "SELECT classes FROM actions WHERE classes IS NOT NULL AND action < ?1 "
            "AND coalesce(undone_by > ?1, 1) ORDER BY action DESC LIMIT 1",
            before or self.head + 1,
        )
        return json.loads(declared or "[]")

    def counts(self) -> dict[str, int]:
        """Return the labels of each class, with the classes in the order in which they were added."""
        used = self._db.query("SELECT label, sum(count) FROM tallies WHERE count AND label > '' GROUP BY 1")
        return dict.fromkeys(self._declared(), 0) | dict(map(tuple, used))

    def classes(self) -> list[str]:
        return list(self.counts())

    def never_named(self, names: Iterable[str]) -> list[str]:
        """Leave out the names of classes, and of those that have been renamed or removed."""
        lists = self._db.query("SELECT classes FROM actions WHERE classes IS NOT NULL AND undone_by IS NULL")
        named = list({name for (classes,) in lists for name in json.loads(classes)})
        return [name for name in names if find_class(named, name) is None]

    def n_asked(self) -> int:
        """Count the answers to rows that were suggested or drawn at random."""
        sql = "SELECT coalesce(sum(count), 0) FROM tallies WHERE origin IN (?, ?)"
        return self._db.value(sql, ORIGINS[RANDOM], ORIGINS[SUGGESTED])

    def n_from(self, origin: str) -> int:
        sql = "SELECT coalesce(sum(count), 0) FROM tallies WHERE origin = ? AND label > ''"
        return self._db.value(sql, origin)

    def answered_rows(self) -> tuple[list[int], list[int]]:
        """Return the rows that have a label, and those that were skipped, each in order."""
        sql = "SELECT json_group_array(row) FROM entries WHERE current AND row >= 0 AND (label IS NULL) = ?"
        labeled, skipped = (sorted(json.loads(self._db.value(sql, is_null))) for is_null in (0, 1))
        return labeled, skipped

    def n_skipped(self) -> int:
        sql = "SELECT coalesce(sum(count), 0) FROM tallies WHERE label = '' AND origin != ?"
        return self._db.value(sql, DISPUTED)

    def n_disputed(self) -> int:
        return self._db.value("SELECT coalesce(sum(count), 0) FROM tallies WHERE origin = ?", DISPUTED)

    def has(self, key: str | None) -> bool:
        return bool(self._db.value("SELECT 1 FROM actions WHERE key = ?", key))

    def classes_named_by_people(self) -> list[str]:
        sql = (
            "SELECT classes FROM actions WHERE classes IS NOT NULL AND undone_by IS NULL "
            "AND author NOT GLOB ? ORDER BY action DESC LIMIT 1"
        )
        return json.loads(self._db.value(sql, f"{ORACLE}*") or "[]")

    def touched(self) -> list[int]:
        """Return the rows that have ever had an entry."""
        return [row for (row,) in self._db.query("SELECT DISTINCT row FROM entries WHERE row >= 0")]

    def changes(self, *, since: int) -> list[RowChange]:
        """Return the rows that someone has acted on since an action, unless the data has spoken later."""
        found = self._db.query(
            "WITH acts AS ("
            "  SELECT row, max(coalesce(undone_by, action)) AS action"
            "  FROM entries JOIN actions USING (action)"
            "  WHERE action IN (SELECT action FROM actions WHERE action > ?1 OR undone_by > ?1) GROUP BY row"
            ") SELECT id, ("
            "  SELECT label FROM entries AS old JOIN actions AS its USING (action) WHERE old.row = acts.row"
            "  AND action <= ?1 AND coalesce(its.undone_by > ?1, 1) ORDER BY action DESC LIMIT 1"
            "), label, coalesce(origin, ?2), time, author "
            "FROM acts JOIN actions USING (action) JOIN rows USING (row) "
            "LEFT JOIN entries ON entries.row = acts.row AND +current WHERE kind != ?3",
            *(since, ORIGINS[GIVEN], START),
        )
        return [RowChange(*change) for change in found]

    def renamed(self, names: Iterable[str], *, since: int) -> list[str] | None:
        """Return today's names for the classes of an earlier moment, or None if a merge of then is undone."""
        sql = "SELECT action, undone_by, renamed FROM actions WHERE renamed IS NOT NULL ORDER BY action"
        renames = [(action, undo, *json.loads(pair)) for action, undo, pair in self._db.query(sql)]
        names = list(names)
        for action, undo, old, new, is_merge in reversed(renames):
            if action <= since < (undo or 0) and new in names:
                if is_merge:
                    return None
                names = [old if name == new else name for name in names]
        for action, undo, old, new, _ in renames:
            if action > since and not undo:
                names = [new if name == old else name for name in names]
        return names


def named_now(name: str, since: int, renames: Sequence[tuple[int, str, str]]) -> str:
    for action, old, new in renames:
        if action > since and name == old:
            name = new
    return name


def votes_of(
    action: int, label: str | None, votes: str | None, renames: Sequence[tuple[int, str, str]]
) -> list[Vote]:
    """Return an entry's answers, with the classes as they are named now."""
    cast = [Vote(label)] if votes is None else [Vote(*vote) for vote in json.loads(votes)]
    return [vote._replace(label=vote.label and named_now(vote.label, action, renames)) for vote in cast]


def as_json(rows: Iterable[int]) -> str:
    return json.dumps([int(row) for row in rows])

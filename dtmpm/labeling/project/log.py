"""Every label, skip and change of classes, as a log of actions that can be undone and redone.

An action holds an entry for each row that it touched. A row's newest entry that has not been undone is
its current one. Nothing is ever deleted. Once a named person has answered a row, its entries also hold the
votes that each action cast, and their label is the outcome. The entries of a rename or an undo are no
answers: they hold what the answers then come to. A redo is a new action like the one that was undone.
"""

import difflib
import glob
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dtmpm.core.origins import GIVEN, ORIGINS, RANDOM, SUGGESTED
from dtmpm.data.labels.classes import find_class, require_few_classes
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.labels.votes import DISPUTED, Vote, Votes, annotator_name, poll
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.ledger import ORACLE, now
from dtmpm.labeling.project.database import Database

START, LABEL, CLASSES, RENAME, UNDO = "start", "label", "classes", "rename", "undo"
MAX_NAME = 200


class Entry(NamedTuple):
    """A row that is skipped or tied has no `label`."""

    row: int
    id: str
    label: str | None
    origin: str
    time: str
    action: int
    kind: str
    author: str
    is_tied: bool = False


class Author(NamedTuple):
    """Who acts. An action whose `key` is already in the log is a repeat, and is not done again."""

    name: str
    key: str | None = None
    annotator: str = ""

    def signed(self, annotator: str | None) -> "Author":
        """Return the author for a named person who acts in this way."""
        name = annotator_name(annotator)
        return Author(f"({name}) {self.name}", self.key, name) if name else self

    @property
    def own(self) -> str:
        """The glob for the actions that this author may undo."""
        return glob.escape(self.name) if self.annotator else "*"


class _Outcome(NamedTuple):
    label: str | None
    origin: str
    votes: Sequence[Vote] | None = None
    is_tied: bool = False


class RowChange(NamedTuple):
    """A row's label at an earlier moment and now, and the time and author of the last act on it."""

    id: str
    old: str | None
    new: str | None
    origin: str
    time: str
    author: str


class Retraced(NamedTuple):
    """What was undone or redone."""

    kind: str
    entries: list[Entry]


_ENTRIES = (
    "SELECT row, id, label, origin, time, action, kind, author, tied "
    "FROM entries JOIN rows USING (row) JOIN actions USING (action)"
)
_ANSWERS = f"entries JOIN actions USING (action) WHERE kind NOT IN ('{RENAME}', '{UNDO}')"


class LabelLog:
    def __init__(self, database: Database) -> None:
        self._db = database

    @property
    def head(self) -> int:
        """A number that grows with every action."""
        return self._db.value("SELECT coalesce(max(action), 0) FROM actions")

    def current(self, rows: Iterable[int] | None = None) -> dict[int, Entry]:
        """Return the current entry of all rows or of some, in row order."""
        if rows is None:
            found = self._db.query(f"{_ENTRIES} WHERE current AND row >= 0 ORDER BY row")
        else:
            among = "row IN (SELECT value FROM json_each(?))"
            found = self._db.query(f"{_ENTRIES} WHERE +current AND {among} ORDER BY row", _as_json(rows))
        return {entry["row"]: Entry(*entry) for entry in found}

    def votes(self, rows: Iterable[int] | None = None) -> dict[int, list[Vote]]:
        """Return every answer to those rows, of all or of some, that a named person has answered."""
        polled = "SELECT row FROM entries INDEXED BY polled WHERE current AND votes IS NOT NULL AND row"
        if rows is None:
            found = self._db.query(f"{polled} >= 0")
        else:
            found = self._db.query(f"{polled} IN (SELECT value FROM json_each(?))", _as_json(rows))
        return self._history(row for (row,) in found) if found else {}

    def _history(self, rows: Iterable[int]) -> dict[int, list[Vote]]:
        """Return the answers that are not undone, with the classes as they are named now."""
        renames = self._renames()
        history: dict[int, list[Vote]] = {}
        for row, action, label, votes in self._db.query(
            f"SELECT row, action, label, votes FROM {_ANSWERS} "
            "AND undone_by IS NULL AND row IN (SELECT value FROM json_each(?)) ORDER BY row, action",
            _as_json(rows),
        ):
            history.setdefault(row, []).extend(_cast(action, label, votes, renames))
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

    def record(
        self,
        labels: Mapping[int, str | Sequence[Vote] | None],
        origins: Mapping[int, str],
        author: Author,
        *,
        new_classes: bool = False,
        kind: str = LABEL,
    ) -> int:
        """Label or, with None, skip rows whose ids are known. Return how many this changed.

        A row that is not in `origins` keeps the origin that it has. A plain label is the author's vote.
        """
        votes = cast_by(author, labels)
        with self._db.transaction():
            if self.has(author.key):
                return 0
            before = self.classes()
            classes, names = list(before), dict[str | None, str]()
            for spelling in dict.fromkeys(vote.label for cast in votes.values() for vote in cast):
                if spelling is None:
                    continue
                if new_classes and find_class(classes, spelling) is None:
                    classes.append(_checked_name(spelling, classes))
                names[spelling] = require_class(classes, spelling)
            earlier, polled, changes = self.current(labels), self.votes(labels), {}
            for row, cast in votes.items():
                cast = [vote._replace(label=names.get(vote.label)) for vote in cast]
                entry = earlier.get(row)
                origin = origins.get(row) or (entry.origin if entry else ORIGINS[GIVEN])
                was = poll(polled.get(row) or [Vote(entry.label if entry else None)])
                if row in polled or any(vote.annotator for vote in cast):
                    found = poll([*polled.get(row, ()), *cast])
                    outcome, is_new = _Outcome(found.label, origin, cast, found.is_tied), found != was
                else:
                    outcome, is_new = _Outcome(cast[-1].label, origin), cast[-1].label != was.label
                # A row that was skipped before an audit drew it may be skipped again.
                if is_new or cast[-1].label is None or entry is None or origin != entry.origin:
                    changes[row] = outcome
            if changes:
                self._append(kind, author, changes, classes if classes != before else None)
            return len(changes)

    def add_classes(self, names: Iterable[str], author: Author, *, kind: str = CLASSES) -> None:
        """A name that is a class already is passed over."""
        with self._db.transaction():
            before = self.classes()
            classes = list(before)
            for name in names:
                if find_class(classes, name) is None:
                    classes.append(_checked_name(name, classes))
            if classes != before and not self.has(author.key):
                self._append(kind, author, {}, classes)

    def remove_class(self, name: str, author: Author) -> None:
        with self._db.transaction():
            if self.has(author.key):
                return
            counts = self.counts()
            if counts.pop(name := require_class(list(counts), name)):
                raise InputError(f"Some rows are labelled {quoted(name)}. Merge it into another class.")
            self._append(CLASSES, author, {}, list(counts))

    def would_merge(self, old: str, new: str) -> bool:
        classes = self.classes()
        classes.remove(require_class(classes, old))
        return find_class(classes, new) is not None

    def rename_class(self, old: str, new: str, author: Author) -> None:
        """If `new` is another class, the two are merged."""
        with self._db.transaction():
            if self.has(author.key):
                return
            classes = self.classes()
            at = classes.index(old := require_class(classes, old))
            del classes[at]
            if not (is_merge := find_class(classes, new) is not None):
                classes.insert(at, _checked_name(new, classes))
            if (new := require_class(classes, new)) != old:
                sql = "SELECT row, origin FROM entries WHERE current AND label = ? AND votes IS NULL"
                moved = {row: _Outcome(new, origin) for row, origin in self._db.query(sql, old)}
                action = self._append(RENAME, author, moved, classes)
                pair = json.dumps([old, new, is_merge])
                self._db.query("UPDATE actions SET renamed = ? WHERE action = ?", pair, action)
                self._recount(action, self.votes())

    def _recount(self, action: int, rows: Iterable[int]) -> None:
        """Give `action` an entry for each of these rows whose answers now come out otherwise."""
        entries = self._db.query(
            f"SELECT row, label, origin, tied, votes, (SELECT origin FROM {_ANSWERS} "
            "AND row = its.row AND undone_by IS NULL ORDER BY action DESC LIMIT 1) "
            "FROM entries AS its WHERE +current AND row IN (SELECT value FROM json_each(?))",
            _as_json(rows),
        )
        history, changes = self._history(entry["row"] for entry in entries), {}
        for row, label, origin, is_tied, votes, reached in entries:
            found = poll(history.get(row, ()))
            if row not in history:
                self._db.query("UPDATE entries SET current = 0 WHERE row = ? AND +current", row)
            elif (found.label, found.is_tied, reached) != (label, is_tied, origin):
                changes[row] = _Outcome(found.label, reached, None if votes is None else (), found.is_tied)
        self._enter(action, changes)

    def undo(self, author: Author, by: str = "*") -> Retraced | None:
        """Take back the newest action by an author who matches the glob `by`. What others did since stays."""
        with self._db.transaction():
            found = self._db.first(
                "SELECT * FROM actions WHERE undone_by IS NULL AND kind NOT IN (?, ?) AND author GLOB ? "
                "ORDER BY action DESC LIMIT 1",
                *(START, UNDO, by),
            )
            if self.has(author.key) or found is None:
                return None
            action, classes = found["action"], self.classes()
            rows = [row for (row,) in self._db.query("SELECT row FROM entries WHERE action = ?", action)]
            if found["renamed"]:
                old, new, is_merge = json.loads(found["renamed"])
                self._require_last_rename(action, old, new)
                named = self._db.query("SELECT row FROM entries WHERE current AND label = ?", new)
                rows += [*(row for (row,) in named), *self.votes()]
                classes = [old if name == new and not is_merge else name for name in classes]
            undo = self._append(UNDO, author, {}, None)
            self._db.query("UPDATE actions SET undone_by = ? WHERE action = ?", undo, action)
            self._db.query(
                "UPDATE entries SET current = action IS ("
                "  SELECT max(action) FROM entries AS others JOIN actions USING (action)"
                "  WHERE others.row = entries.row AND undone_by IS NULL"
                ") WHERE row IN (SELECT row FROM entries WHERE action = ?)",
                action,
            )
            self._recount(undo, rows)
            if found["classes"]:
                classes = self._moved(classes, json.loads(found["classes"]), self._declared(action), action)
                if classes != self._declared():
                    sql = "UPDATE actions SET classes = ? WHERE action = ?"
                    self._db.query(sql, json.dumps(classes), undo)
            return self._action(action)

    def _require_last_rename(self, action: int, old: str, new: str) -> None:
        later = self._db.query(
            "SELECT renamed FROM actions WHERE renamed IS NOT NULL AND undone_by IS NULL AND action > ?",
            action,
        )
        others = [name for name in self.classes() if name != new]
        if find_class(others, old) is not None or any(new in json.loads(pair)[:2] for (pair,) in later):
            raise InputError(
                f"The change of {quoted(old)} to {quoted(new)} cannot be undone, as someone has changed "
                "one of these classes since. Undo that first, or rename the class."
            )

    def _moved(self, classes: list[str], start: list[str], end: list[str], since: int) -> list[str]:
        """Change `classes` as leads from one list of an earlier moment to another. A class in use stays."""
        renames, counts = self._renames(), self.counts()
        start, end = ([_named_now(name, since, renames) for name in names] for names in (start, end))
        moved = [name for name in classes if name in end or name not in start or counts.get(name)]
        for at, name in enumerate(end):
            if name not in start and find_class(moved, name) is None:
                moved.insert(at, name)
        return moved

    def redo(self, author: Author, by: str = "*") -> Retraced | None:
        """Do again what authors who match `by` last undid, unless they have done something new since."""
        with self._db.transaction():
            redone = self._db.fact("redone", [])
            last = self._db.first(
                "SELECT action, kind FROM actions WHERE kind != ? AND author GLOB ? "
                "AND action NOT IN (SELECT value FROM json_each(?)) ORDER BY action DESC LIMIT 1",
                *(START, by, json.dumps([action for pair in redone for action in pair])),
            )
            if self.has(author.key) or last is None or last["kind"] != UNDO:
                return None
            undo, head = last["action"], self.head
            (found,) = self._db.query("SELECT * FROM actions WHERE undone_by = ?", undo)
            action = found["action"]
            if found["renamed"]:
                old, new, is_merge = json.loads(found["renamed"])
                if self.would_merge(old, new) != is_merge:
                    raise InputError(f"That cannot be redone, as the class {quoted(new)} has changed since.")
                self.rename_class(old, new, author)
            elif found["kind"] == LABEL:
                self._answer_again(action, undo, author, by)
            else:
                lists = self._declared(action), json.loads(found["classes"])
                self._append(CLASSES, author, {}, self._moved(self.classes(), *lists, action))
            if self.head == head:  # It is so already, and the next redo must get past it.
                self._append(found["kind"], author, {}, None)
            self._db.note(redone=[*redone, [undo, self.head]])
            return self._action(self.head)

    def _answer_again(self, action: int, undo: int, author: Author, by: str) -> None:
        if not author.annotator and self._db.value(  # A vote overwrites no one's answer.
            f"SELECT 1 FROM {_ANSWERS} AND row IN (SELECT row FROM entries WHERE action = ?) "
            "AND action > ? AND undone_by IS NULL AND author NOT GLOB ?",
            *(action, undo, by),
        ):
            raise InputError("That cannot be redone, as the row has been answered elsewhere since.")
        renames = self._renames()
        entries = self._db.query(
            "SELECT row, label, votes, origin FROM entries WHERE action = ? AND row >= 0", action
        )
        votes = {row: _cast(action, label, cast, renames) for row, label, cast, _ in entries}
        self.record(votes, {entry["row"]: entry["origin"] for entry in entries}, author, new_classes=True)

    def _action(self, action: int) -> Retraced:
        entries = [Entry(*entry) for entry in self._db.query(f"{_ENTRIES} WHERE action = ?", action)]
        return Retraced(self._db.value("SELECT kind FROM actions WHERE action = ?", action), entries)

    def _append(
        self,
        kind: str,
        author: Author,
        changes: Mapping[int, _Outcome],
        classes: list[str] | None,
    ) -> int:
        action = self.head + 1
        self._db.query(
            "INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)",
            *(action, now(), kind, author.name, author.key, None if classes is None else json.dumps(classes)),
        )
        self._enter(action, changes)
        return action

    def _enter(self, action: int, changes: Mapping[int, _Outcome]) -> None:
        self._db.repeat(
            "UPDATE entries SET current = 0 WHERE row = ? AND +current", ((row,) for row in changes)
        )
        self._db.repeat(
            "INSERT INTO entries VALUES (?, ?, ?, ?, 1, ?, ?)",
            (
                (action, row, label, origin, None if votes is None else json.dumps(votes), is_tied)
                for row, (label, origin, votes, is_tied) in changes.items()
            ),
        )


def _named_now(name: str, since: int, renames: Sequence[tuple[int, str, str]]) -> str:
    for action, old, new in renames:
        if action > since and name == old:
            name = new
    return name


def _cast(
    action: int, label: str | None, votes: str | None, renames: Sequence[tuple[int, str, str]]
) -> list[Vote]:
    """Return an entry's answers, with the classes as they are named now."""
    cast = [Vote(label)] if votes is None else [Vote(*vote) for vote in json.loads(votes)]
    return [vote._replace(label=vote.label and _named_now(vote.label, action, renames)) for vote in cast]


def cast_by(author: Author, labels: Mapping[int, str | Sequence[Vote] | None]) -> Votes:
    return {
        row: [Vote(said, author.annotator)] if said is None or isinstance(said, str) else said
        for row, said in labels.items()
    }


def require_class(classes: list[str], spelling: str) -> str:
    """Return the class as the project spells it."""
    if (number := find_class(classes, spelling)) is not None:
        return classes[number]
    close = difflib.get_close_matches(spelling, classes, n=1)
    hint = f"Did you mean {quoted(close[0])}?" if close else f"Its classes are {listed(classes) or 'none'}."
    raise InputError(
        f"{quoted(spelling)} is not a class of the project. {hint} A new one must be added first."
    )


def _checked_name(name: str, others: list[str]) -> str:
    require_few_classes(len(others) + 1)
    name = " ".join(name.split())
    if not label_key(name):
        raise InputError(f"{quoted(name)} means no label, so it cannot be a class. Choose another name.")
    if len(name) > MAX_NAME:
        raise InputError(f"The name of a class may have {MAX_NAME} characters, and {quoted(name)} has more.")
    return name


def _as_json(rows: Iterable[int]) -> str:
    return json.dumps([int(row) for row in rows])

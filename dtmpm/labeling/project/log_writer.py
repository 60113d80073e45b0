"""Adding to a project's log: labels, skips and changes of classes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dtmpm.core.origins import GIVEN, ORIGINS
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.votes import Vote, poll
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.ledger import now
from dtmpm.labeling.project.actions import CLASSES, LABEL, RENAME, Author, cast_by
from dtmpm.labeling.project.class_names import checked_name, require_class
from dtmpm.labeling.project.log_reader import ANSWERS, LogReader, as_json


class _Outcome(NamedTuple):
    label: str | None
    origin: str
    votes: Sequence[Vote] | None = None
    is_tied: bool = False


class LogWriter(LogReader):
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
                    classes.append(checked_name(spelling, classes))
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
                    classes.append(checked_name(name, classes))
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
                classes.insert(at, checked_name(new, classes))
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
            f"SELECT row, label, origin, tied, votes, (SELECT origin FROM {ANSWERS} "
            "AND row = its.row AND undone_by IS NULL ORDER BY action DESC LIMIT 1) "
            "FROM entries AS its WHERE +current AND row IN (SELECT value FROM json_each(?))",
            as_json(rows),
        )
        history, changes = self._history(entry["row"] for entry in entries), {}
        for row, label, origin, is_tied, votes, reached in entries:
            found = poll(history.get(row, ()))
            if row not in history:
                self._db.query("UPDATE entries SET current = 0 WHERE row = ? AND +current", row)
            elif (found.label, found.is_tied, reached) != (label, is_tied, origin):
                changes[row] = _Outcome(found.label, reached, None if votes is None else (), found.is_tied)
        self._enter(action, changes)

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

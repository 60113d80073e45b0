"""Every label, skip and change of classes, as a log of actions that can be undone and redone.

An action holds an entry for each row that it touched. A row's newest entry that has not been undone is
its current one. Nothing is ever deleted. Once a named person has answered a row, its entries also hold the
votes that each action cast, and their label is the outcome. The entries of a rename or an undo are no
answers: they hold what the answers then come to. A redo is a new action like the one that was undone.
"""

import json

from dtmpm.data.labels.classes import find_class
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.project.actions import CLASSES, LABEL, START, UNDO, Author, Entry, Retraced
from dtmpm.labeling.project.log_reader import ANSWERS, ENTRIES, named_now, votes_of
from dtmpm.labeling.project.log_writer import LogWriter


class LabelLog(LogWriter):
    """The whole log: it is read, added to, and retraced here."""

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
        start, end = ([named_now(name, since, renames) for name in names] for names in (start, end))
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
            f"SELECT 1 FROM {ANSWERS} AND row IN (SELECT row FROM entries WHERE action = ?) "
            "AND action > ? AND undone_by IS NULL AND author NOT GLOB ?",
            *(action, undo, by),
        ):
            raise InputError("That cannot be redone, as the row has been answered elsewhere since.")
        renames = self._renames()
        entries = self._db.query(
            "SELECT row, label, votes, origin FROM entries WHERE action = ? AND row >= 0", action
        )
        votes = {row: votes_of(action, label, cast, renames) for row, label, cast, _ in entries}
        self.record(votes, {entry["row"]: entry["origin"] for entry in entries}, author, new_classes=True)

    def _action(self, action: int) -> Retraced:
        entries = [Entry(*entry) for entry in self._db.query(f"{ENTRIES} WHERE action = ?", action)]
        return Retraced(self._db.value("SELECT kind FROM actions WHERE action = ?", action), entries)

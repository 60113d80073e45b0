"""What a project's log is made of: the kinds of action, their authors, and an entry for each row."""

import glob
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dtmpm.data.labels.votes import Vote, Votes, annotator_name

START, LABEL, CLASSES, RENAME, UNDO = "start", "label", "classes", "rename", "undo"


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


def cast_by(author: Author, labels: Mapping[int, str | Sequence[Vote] | None]) -> Votes:
    return {
        row: [Vote(said, author.annotator)] if said is None or isinstance(said, str) else said
        for row, said in labels.items()
    }

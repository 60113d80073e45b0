"""Hand out rows one at a time to several people or tabs, each their own, and take their answers."""

import glob
import threading
import time
from collections.abc import Mapping
from itertools import chain, filterfalse, islice
from operator import itemgetter
from typing import NamedTuple

from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError
from dtmpm.labeling.project.actions import LABEL, Author, Retraced
from dtmpm.labeling.project.answers import SOUGHT, record
from dtmpm.labeling.project.batch import kept_batch
from dtmpm.labeling.project.class_names import require_class
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.signoff import open_audit

_AWAY_SECONDS = 20  # A tab that is not heard from for this long gives up its row.
_PREFIX = "page "


class ConflictError(InputError):
    """The project is not as the person who asks takes it to be."""


class Turn(NamedTuple):
    row: int
    origin: str


def keep_novel(space: Workspace, origins: Mapping[int, str]) -> None:
    """Store what `Advisor.novel` gave, with its values."""
    space.rows.fetch(list(origins))
    space.db.note(novel_list={"data": space.db.fact("data_version"), "rows": list(origins)})


def novel_rows(space: Workspace) -> list[int]:
    """Return those of the last search that have no answer yet."""
    kept = space.db.fact("novel_list")
    rows = kept["rows"] if kept and kept["data"] == space.db.fact("data_version") else []
    answered = space.log.current(rows)
    return [row for row in rows if row not in answered]


class Desk:
    def __init__(self, space: Workspace, annotator: str = "") -> None:
        self._space, self._annotator = space, annotator
        self._names: dict[str, str] = {}
        self._held: dict[tuple[str, str], Turn] = {}
        self._heard: dict[str, float] = {}
        self._lock = threading.Lock()

    def sign(self, tab: str, annotator: str) -> None:
        """Name the person at a tab, in place of the one that the desk was opened for."""
        self._names[tab] = annotator

    def hear(self, tab: str) -> None:
        with self._lock:
            self._heard[tab] = time.monotonic()

    def _others(self, tab: str) -> set[str]:
        recent = time.monotonic() - _AWAY_SECONDS
        return {other for other, heard in list(self._heard.items()) if other != tab and heard > recent}

    def next(self, tab: str, queue: str) -> Turn | None:
        """A tab keeps its row until the row is answered, whatever the model makes of it meanwhile."""
        with self._lock:
            waiting = self._turns(self._held.get((tab, queue)))
            taken = {turn.row for other in self._others(tab) if (turn := self._held.get((other, queue)))}
            if (own := self._held.pop((tab, queue), None)) not in waiting:
                # When the last rows are all held, any of them is better than an audit that cannot end.
                own = next(
                    (turn for turn in waiting if turn.row not in taken), waiting[0] if waiting else None
                )
            if own:
                self._held[tab, queue] = own
            return own

    def _turns(self, own: Turn | None) -> list[Turn]:
        """The planner's batch, then its spare rows. A row of the open audit comes only as such."""
        space = self._space
        if (batch := kept_batch(space)) is None:
            return []
        audit = open_audit(space)
        drawn, answers = (audit.rows, audit.answers) if audit else ({}, {})
        if batch.step["step"] == "audit" and batch.rows:
            # A row that was held before the draw waits for its place: rows passed over count as wrong.
            kept = [own.row] if own and own.origin == ORIGINS[AUDIT] else []
            rows = chain(kept, map(itemgetter(0), batch.rows))
            pending = (row for row in filterfalse(answers.__contains__, rows) if row in drawn)
            return [Turn(row, ORIGINS[AUDIT]) for row in islice(pending, len(self._heard) + 1)]
        turns = [Turn(*pair) for pair in batch.unanswered(space) or batch.unanswered(space, spare=True)]
        if own and not space.log.current([own.row]):
            turns.append(own)
        # An audit that ends early leaves rows unreached, and the plan may wait for just those.
        return [Turn(turn.row, ORIGINS[AUDIT]) if turn.row in drawn else turn for turn in turns]

    def holds_audited(self, tab: str, row: int) -> bool:
        """Whether the row came to this tab as part of an audit, a night's too."""
        return self._held.get((tab, "label")) == Turn(row, ORIGINS[AUDIT])

    def answer(
        self, tab: str, key: str, row: int, id_: str, label: str | None, *, seen: int, is_new: bool
    ) -> None:
        """`seen` is the action of the row's entry when it was shown, or 0. On return it is on disk."""
        space, held = self._space, self._held.get((tab, "label"))
        with space.db.transaction():
            if space.log.has(key):
                return
            if space.rows.ids([row]) != [id_]:
                raise ConflictError(
                    "The data has been read again since that row was shown. Nothing was saved."
                )
            entry = space.log.current([row]).get(row)
            author = self.author(tab, key)
            is_vote = author.annotator and space.log.votes([row])  # It overwrites no one's answer.
            if entry and entry.label and entry.action != seen and entry.label != label and not is_vote:
                raise ConflictError(
                    f"Row {quoted(entry.id)} has just been labelled {quoted(entry.label)} elsewhere, and "
                    "keeps that label. You can change it under Review."
                )
            origin = held.origin if held and held.row == row else SOUGHT
            record(space, space.rows, {row: label}, author, {row: origin}, new_classes=is_new)

    def rename(self, tab: str, key: str, old: str, new: str, *, may_merge: bool) -> None:
        log = self._space.log
        with self._space.db.transaction():
            if not (may_merge or log.has(key)) and log.would_merge(old, new):
                raise ConflictError(f"{quoted(require_class(log.classes(), new))} is a class already.")
            log.rename_class(old, new, self.author(tab, key))

    def undo(self, tab: str, key: str) -> Retraced | None:
        """Take back this person's newest action in this tab, and hand them its row again."""
        author = self.author(tab, key)
        undone = self._space.log.undo(author, glob.escape(author.name))
        if undone and undone.kind == LABEL and len(undone.entries) == 1:
            entry = undone.entries[0]
            with self._lock:
                self._held[tab, "label"] = Turn(entry.row, entry.origin)
        return undone

    def redo(self, tab: str, key: str) -> Retraced | None:
        author = self.author(tab, key)
        return self._space.log.redo(author, glob.escape(author.name))

    def author(self, tab: str, key: str) -> Author:
        return Author(_PREFIX + tab, key).signed(self._names.get(tab, self._annotator))

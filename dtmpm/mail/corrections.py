"""What the user has said by moving, tagging, sending and answering mail since the last sync.

The model must never learn from itself. Our own actions are in the journal, and count as if they had
happened before the last sync. What a script files by verdict agrees with that verdict.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

from dtmpm.core.arrays import UNLABELED
from dtmpm.mail.catalog import STALE, Catalog, Place
from dtmpm.mail.folders import folder_of, is_remote
from dtmpm.mail.journal import COPIED, DONE, MARK, MOVE, Action
from dtmpm.mail.labels import CORRECTED, IMPLIED, MailLabel
from dtmpm.mail.marks import (
    ANSWERED,
    FILTER_CAUGHT,
    FILTER_PASSED,
    JUNK_KEYWORD,
    NOT_JUNK_KEYWORD,
    UNREAD,
    UNTOUCHED,
)
from dtmpm.mail.mbox import WHOLE_FILE
from dtmpm.mail.roles import ARCHIVE, DRAFTS, INBOX, JUNK, KEPT, SENT, TRASH, Folder, Roles
from dtmpm.mail.verdicts import HAM, SPAM, UNSURE, Verdicts

_SILENT = (TRASH, DRAFTS)
_NOT_JUNK = NOT_JUNK_KEYWORD | FILTER_PASSED
_NOT_READ = UNREAD | UNTOUCHED
_FILES_THAT_SHOW_A_COPY = 3


class Standing(NamedTuple):
    """The folders that hold a message, and the marks of its copies outside Trash and Drafts."""

    folders: frozenset[Folder] = frozenset()
    marks: int = 0

    @classmethod
    def of(cls, copies: Iterable[Place], roles: Roles) -> "Standing":
        held = [(roles.folder(place), place.marks) for place in copies]
        marks = reduce(or_, (marks for folder, marks in held if folder.role not in _SILENT), 0)
        return cls(frozenset(folder for folder, _ in held), marks)

    def is_in(self, *roles: str) -> bool:
        return any(folder.role in roles for folder in self.folders)

    def entered_since(self, then: "Standing") -> "Standing":
        return Standing(self.folders - then.folders)

    def after(self, action: Action, roles: Roles) -> "Standing":
        if action.kind != MOVE:
            return self._replace(marks=self.marks & ~JUNK_KEYWORD | JUNK_KEYWORD * (action.kind == MARK))
        left = {roles.at(action.folder)} if action.status == DONE else set()
        return self._replace(folders=self.folders - left | {roles.at(action.target)})


@dataclass
class Lessons:
    """`moved` holds the messages that a person has put where they are.

    `deliveries` counts the messages that `classify` called spam, by where each was first found: in Junk
    or elsewhere. Only if most reach Junk does the delivery agent file them, so that the rest are rescues.
    `left` holds the messages that are no longer there, and whether each was in Junk.
    """

    deliveries: tuple[int, int]
    labels: dict[bytes, MailLabel] = field(default_factory=dict)
    moved: set[bytes] = field(default_factory=set)
    left: dict[bytes, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Interval:
    """The time between two looks at the archive. `ours` holds what `apply` did in it.

    Of a folder's path, `is_named` says whether it lies in the archive now, and `exists` whether it is there.
    """

    before: Catalog
    now: Catalog
    roles: Roles
    last: Verdicts
    is_named: Callable[[str], bool]
    exists: Callable[[str], bool]
    ours: Sequence[Action] = ()

    def standings(self) -> dict[bytes, tuple[Standing, Standing]]:
        """Return the standing then and now of each message that may have changed."""
        keys = self.now.differences(self.before) | {action.key for action in self.ours}
        old, new = self.before.copies(keys), self.now.copies(keys)
        earlier = {key: Standing.of(old[key], self.roles) for key in keys}
        for action in self.ours:
            if action.status in (DONE, COPIED):
                then = earlier[action.key]
                if action.kind == MOVE and self.roles.at(action.folder) not in then.folders:
                    # The journal has followed a moved archive, and the last catalog has not.
                    then = then._replace(folders=frozenset(f for f in then.folders if self.is_named(f.path)))
                earlier[action.key] = then.after(action, self.roles)
        return self._followed(
            {key: (earlier[key], Standing.of(new[key], self.roles)) for key in sorted(keys)}
        )

    def _followed(
        self, standings: dict[bytes, tuple[Standing, Standing]]
    ) -> dict[bytes, tuple[Standing, Standing]]:
        """A folder that was renamed, or moved with its archive, is the new one that has most of its mail."""
        paths = {folder.path for then, _ in standings.values() for folder in then.folders}
        outside = {path for path in paths if not self.is_named(path)}
        if not (gone := outside | {path for path in paths if not self.exists(path)}):
            return standings
        taken = {self.roles.folder(place).path for place in self.before.places()}
        shared = Counter(
            (old.path, new.path)
            for then, now in standings.values()
            for old in then.folders
            for new in now.folders
            if old.path in gone
        )
        heirs: dict[str, str] = {}
        unlike = {pair: len({self.roles.at(path).role for path in pair}) > 1 for pair in shared}
        for old, new in sorted(shared, key=lambda pair: (unlike[pair], -shared[pair], pair)):
            if old not in heirs and new not in taken:
                heirs[old] = new
                taken.add(new)

        @cache
        def today(folder: Folder) -> Folder:
            if folder.path not in heirs:
                return folder
            heir = self.roles.at(heirs[folder.path])
            return heir if folder == self.roles.at(folder.path) else heir._replace(role=folder.role)

        followed = {}
        for key, (then, now) in standings.items():
            folders = frozenset(map(today, then.folders))
            is_lost = now.folders and any(folder.path in outside for folder in folders)
            followed[key] = now if is_lost else then._replace(folders=folders), now
        return followed

    @cached_property
    def is_copy(self) -> bool:
        """Whether the files have been written anew, as from a backup, which may be older than what we saw."""
        before, now = self.before.files, self.now.files
        if before and not self.is_named(next(iter(before))):
            return {found.stamp for found in before.values()}.isdisjoint(
                found.stamp for found in now.values()
            )
        rewritten = Counter(
            folder_of(path)
            for path, found in now.items()
            if (old := before.get(path, found)).stamp not in (found.stamp, STALE)
            and [place.offset for place in old.places[:1]] == [WHOLE_FILE]
        )
        if not (many := {folder for folder, count in rewritten.items() if count >= _FILES_THAT_SHOW_A_COPY}):
            return False
        return bool(many - {folder_of(path) for path, found in now.items() if before.get(path) == found})

    def passed_through(self) -> int:
        """Count the messages that came to an IMAP inbox and left it again, by the UIDs that they used up."""
        count = 0
        for url, new in self.now.files.items():
            old = self.before.files.get(url) if is_remote(url) else None
            if old and old.checksum == new.checksum and self.roles.at(url).role == INBOX:
                count += new.size - old.size - sum(place.offset >= old.size for place in new.places)
        return max(count, 0)


Judge = Callable[[Collection[bytes]], Mapping[bytes, tuple[int, float]]]
"""Gives the verdict and the probability of spam that the last model would have given to new messages."""


def lessons(
    interval: Interval,
    *,
    classified: Mapping[bytes, int],
    deliveries: tuple[int, int],
    judge: Judge,
    was_watched: Callable[[str], bool],
    absent: Callable[[], Mapping[bytes, bool]],
) -> Lessons:
    """`classified` holds the verdicts given at delivery. Only a folder that `was_watched` has arrivals.

    `absent` gives the messages that had left. One that is back, as after a disk was unmounted, is not new.
    """
    found, arrivals = Lessons(deliveries), {}
    for key, (then, now) in interval.standings().items():
        label = None
        if not now.folders:
            found.left[key] = then.is_in(JUNK)
            continue
        if not then.folders and key in absent():
            if now.is_in(JUNK) and not absent()[key]:  # A synchroniser may take two steps over a move.
                arrivals[key] = now
            continue
        if then.folders:
            entered = now.entered_since(then)
            # Gmail fills All Mail by itself, and our move may have left a copy flagged as deleted.
            if any(folder.role not in (ARCHIVE, TRASH) for folder in entered.folders):
                found.moved.add(key)
            label = _of_move(then, entered, now, interval.last.of(key))
        elif any(was_watched(folder.path) for folder in now.folders):
            arrivals[key] = now
        if label := label or _of_marks(then, now, interval.last.of(key)):
            found.labels[key] = label
    arrivals = {key: now for key, now in arrivals.items() if now.is_in(JUNK, *KEPT)}
    _add_rescued_arrivals(found, {key: now for key, now in arrivals.items() if classified.get(key) == SPAM})
    junked = {key: now for key, now in arrivals.items() if now.is_in(JUNK) and key not in found.labels}
    for key in _junked_by_hand(junked, classified, judge, interval.passed_through()):
        found.labels[key] = MailLabel(SPAM, CORRECTED)
    if (found.labels or found.moved) and interval.is_copy:
        labeled = set(compress(interval.last.keys, interval.last.labels != UNLABELED))
        # What looks like a rescue or a change of mind may only be the past.
        found.labels = {
            key: label
            for key, label in found.labels.items()
            if label.reason == IMPLIED or (label.kind == SPAM and key not in labeled)
        }
        found.moved &= found.labels.keys()
    return found


def standing_labels(catalog: Catalog, roles: Roles) -> dict[bytes, MailLabel]:
    """Return what the archive says as it stands, for when watching begins."""
    telling = ANSWERED | JUNK_KEYWORD | NOT_JUNK_KEYWORD
    keys = {
        place.key for place in catalog.places() if place.marks & telling or roles.folder(place).role == SENT
    }
    copies = catalog.copies(keys)
    labels = {key: _of_marks(Standing(), Standing.of(copies[key], roles)) for key in sorted(keys)}
    return {key: label for key, label in labels.items() if label}


def _of_move(then: Standing, entered: Standing, now: Standing, verdict: int | None) -> MailLabel | None:
    if now.is_in(JUNK):
        return MailLabel(SPAM, CORRECTED) if not then.is_in(JUNK) and verdict in (HAM, UNSURE) else None
    if (then.is_in(JUNK) and entered.is_in(*KEPT)) or (entered.is_in(INBOX) and verdict == SPAM):
        return MailLabel(HAM, CORRECTED)
    return None


def _of_marks(then: Standing, now: Standing, verdict: int | None = None) -> MailLabel | None:
    if all(folder.role in _SILENT for folder in now.folders):
        return None
    gained, lost = now.marks & ~then.marks, then.marks & ~now.marks
    if _is_cleared_by_hand(then, now):
        return MailLabel(HAM, CORRECTED)
    # Some readers tag all of Junk.
    if _is_tagged_by_hand(then, now) and not (then.is_in(JUNK) and verdict == SPAM):
        return MailLabel(SPAM, CORRECTED)
    if now.is_in(JUNK):
        return None
    if lost & JUNK_KEYWORD:
        return MailLabel(HAM, CORRECTED)
    if gained & ANSWERED or (now.is_in(SENT) and not then.is_in(SENT)):
        return MailLabel(HAM, IMPLIED)
    return None


def _is_cleared_by_hand(then: Standing, now: Standing) -> bool:
    """A reader's filter tags all new mail that it lets pass, but not mail that was read, or called junk."""
    # A catalog of version 2 has the filters' keyword as NOT_JUNK_KEYWORD.
    gained = now.marks & _NOT_JUNK & ~then.marks and not then.marks & NOT_JUNK_KEYWORD
    if not gained or (now.is_in(JUNK) and not then.is_in(JUNK)):
        return False
    if then.is_in(JUNK) or then.marks & JUNK_KEYWORD or (then.folders and not then.marks & _NOT_READ):
        return True
    return not now.marks & FILTER_PASSED and bool(then.folders or not now.marks & _NOT_READ)


def _is_tagged_by_hand(then: Standing, now: Standing) -> bool:
    """What comes with the keyword, or gets a filter's, and is still unread, was tagged by a filter."""
    if then.marks & JUNK_KEYWORD or not now.marks & JUNK_KEYWORD:
        return False
    if then.marks & _NOT_JUNK or not now.marks & _NOT_READ:
        return True
    return bool(then.folders) and not now.marks & FILTER_CAUGHT


def _add_rescued_arrivals(found: Lessons, called_spam: Mapping[bytes, Standing]) -> None:
    outside = {key: now for key, now in called_spam.items() if not now.is_in(JUNK)}
    filed, strayed = found.deliveries
    found.deliveries = filed, strayed = filed + len(called_spam) - len(outside), strayed + len(outside)
    if filed > strayed:
        found.labels.update(dict.fromkeys(outside, MailLabel(HAM, CORRECTED)))
        found.moved.update(outside)


def _junked_by_hand(
    junked: Mapping[bytes, Standing], classified: Mapping[bytes, int], judge: Judge, passed: int
) -> list[bytes]:
    """Return the new messages in Junk that we would not have put there, and that a person seems to have.

    Of those that show no sign of it, as many may have been moved as `passed` through the inbox.
    """
    judged = judge([key for key in junked if key not in classified])
    against = sorted((key for key in judged if judged[key][0] != SPAM), key=lambda key: judged[key][1])
    handled = [key for key in against if not junked[key].marks & UNTOUCHED]
    handled += [key for key in junked if classified.get(key, SPAM) != SPAM]
    untouched = [key for key in against if junked[key].marks & UNTOUCHED]
    return handled + untouched[: max(passed - len(handled), 0)]

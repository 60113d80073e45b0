"""What the user has said by moving, tagging, sending and answering mail since the last sync.

The model must never learn from itself. Our own actions are in the journal, and count as if they had
happened before the last sync. What a script files by verdict agrees with that verdict.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.folders import is_remote
from dtmpm.mail.journal import COPIED, DONE, MARK, MOVE, Action
from dtmpm.mail.labels import CORRECTED, IMPLIED, MailLabel
from dtmpm.mail.marks import ANSWERED, JUNK_KEYWORD, NOT_JUNK_KEYWORD, UNTOUCHED
from dtmpm.mail.roles import ARCHIVE, DRAFTS, INBOX, JUNK, KEPT, SENT, TRASH, Folder, Roles
from dtmpm.mail.verdicts import HAM, SPAM, UNSURE, Verdicts

_SILENT = (TRASH, DRAFTS)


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
        """A folder of the same name and role is the same folder: the whole archive may have been moved."""
        known = {(folder.name, folder.role) for folder in then.folders}
        return Standing(frozenset(each for each in self.folders if (each.name, each.role) not in known))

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
    """

    deliveries: tuple[int, int]
    labels: dict[bytes, MailLabel] = field(default_factory=dict)
    moved: set[bytes] = field(default_factory=set)


@dataclass(frozen=True)
class Interval:
    """The time between two looks at the archive. `ours` holds what `apply` did in it."""

    before: Catalog
    now: Catalog
    roles: Roles
    last: Verdicts
    ours: Sequence[Action] = ()

    def standings(self) -> dict[bytes, tuple[Standing, Standing]]:
        """Return the standing then and now of each message that may have changed."""
        keys = self.now.differences(self.before) | {action.key for action in self.ours}
        old, new = self.before.copies(keys), self.now.copies(keys)
        earlier = {key: Standing.of(old[key], self.roles) for key in keys}
        for action in self.ours:
            if action.status in (DONE, COPIED):
                earlier[action.key] = earlier[action.key].after(action, self.roles)
        return {key: (earlier[key], Standing.of(new[key], self.roles)) for key in sorted(keys) if new[key]}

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
) -> Lessons:
    """`classified` holds the verdicts given at delivery. Only a folder that `was_watched` has arrivals."""
    found, arrivals = Lessons(deliveries), {}
    for key, (then, now) in interval.standings().items():
        label = None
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
    # Some readers tag all that they do not take for junk, and leave the tag when a person junks it.
    if gained & NOT_JUNK_KEYWORD and (then.is_in(JUNK) or not now.is_in(JUNK)):
        return MailLabel(HAM, CORRECTED)
    if gained & JUNK_KEYWORD and not (then.is_in(JUNK) and verdict == SPAM):  # Others tag all of Junk.
        return MailLabel(SPAM, CORRECTED)
    if now.is_in(JUNK):
        return None
    if lost & JUNK_KEYWORD:
        return MailLabel(HAM, CORRECTED)
    if gained & ANSWERED or (now.is_in(SENT) and not then.is_in(SENT)):
        return MailLabel(HAM, IMPLIED)
    return None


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

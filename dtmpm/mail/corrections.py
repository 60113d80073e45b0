"""What the user has said by moving, tagging, sending and answering mail since the last sync.

The model must never learn from itself, so a move that agrees with the verdict, as a script's does,
says nothing.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress

from dtmpm.core.arrays import UNLABELED
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.interval import Interval, Standing
from dtmpm.mail.labels import CORRECTED, IMPLIED, MailLabel
from dtmpm.mail.marks import (
    ANSWERED,
    FILTER_CAUGHT,
    FILTER_PASSED,
    JUNK_KEYWORD,
    NOT_JUNK_KEYWORD,
    NOT_READ,
    UNTOUCHED,
)
from dtmpm.mail.roles import ARCHIVE, INBOX, JUNK, KEPT, SENT, TRASH, Roles
from dtmpm.mail.verdicts import HAM, SPAM, UNSURE

_NOT_JUNK = NOT_JUNK_KEYWORD | FILTER_PASSED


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


Judge = Callable[[Collection[bytes]], Mapping[bytes, tuple[int, float]]]
"""Gives the verdict and the probability of spam that the last model would have given to new messages."""


def lessons(
    interval: Interval,
    *,
    classified: Mapping[bytes, int],
    deliveries: tuple[int, int],
    judge: Judge,
    absent: Callable[[], Mapping[bytes, bool]],
) -> Lessons:
    """`classified` holds the verdicts given at delivery. Only a folder that was named before has arrivals.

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
        elif any(interval.was_named(folder.path) for folder in now.folders):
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
    if then.folders <= now.folders:  # A second delivery, or a copy, is no rescue.
        return None
    if (then.is_in(JUNK) and entered.is_in(*KEPT)) or (entered.is_in(INBOX) and verdict == SPAM):
        return MailLabel(HAM, CORRECTED)
    return None


def _of_marks(then: Standing, now: Standing, verdict: int | None = None) -> MailLabel | None:
    if not now.telling_folders:
        return None
    gained, lost = now.marks & ~then.marks, then.marks & ~now.marks
    if _is_cleared_by_hand(then, now):
        return MailLabel(HAM, CORRECTED)
    # Some readers tag all of Junk.
    if _is_tagged_by_hand(then, now) and not (then.is_in(JUNK) and verdict == SPAM):
        return MailLabel(SPAM, CORRECTED)
    if now.is_in(JUNK):
        return None
    # The keyword also goes when the copy that had it is deleted.
    if lost & JUNK_KEYWORD and not now.telling_folders < then.telling_folders:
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
    if then.is_in(JUNK) or then.marks & JUNK_KEYWORD or (then.folders and not then.marks & NOT_READ):
        return True
    return not now.marks & FILTER_PASSED and bool(then.folders or not now.marks & NOT_READ)


def _is_tagged_by_hand(then: Standing, now: Standing) -> bool:
    """What comes with the keyword, or gets a filter's, and is still unread, was tagged by a filter."""
    if then.marks & JUNK_KEYWORD or not now.marks & JUNK_KEYWORD:
        return False
    if then.marks & _NOT_JUNK or not now.marks & NOT_READ:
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

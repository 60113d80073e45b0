"""Decide what to do to which copy of which message."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from dtmpm.errors import InputError
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.corrections import Standing
from dtmpm.mail.folders import holds, is_in_maildir, is_remote
from dtmpm.mail.journal import COPIED, DONE, MARK, MOVE, UNMARK, Action, held, stamp_at
from dtmpm.mail.labels import MailLabel
from dtmpm.mail.marks import ANSWERED, JUNK_KEYWORD, NOT_JUNK_KEYWORD, STARRED, split_name
from dtmpm.mail.roles import INBOX, JUNK, TOPIC, TRASH, Roles
from dtmpm.mail.topics import Proposal
from dtmpm.mail.verdicts import HAM, SPAM, Verdicts

_CARED_FOR = ANSWERED | STARRED | NOT_JUNK_KEYWORD
_OPPOSITES = {MOVE: MOVE, MARK: UNMARK, UNMARK: MARK}


class Step(NamedTuple):
    """`why` is "spam", "topic", "ham" for taking back what is spam no longer, or "undo"."""

    action: Action
    place: Place
    why: str


@dataclass(frozen=True)
class Mailbox:
    """The archive as it is now. `folders` are its Maildirs and IMAP folders, and `actions` all of ours.

    An IMAP account that has no Junk folder gets one at `new_remote_junk`.
    """

    archives: Sequence[str]
    catalog: Catalog
    roles: Roles
    folders: Sequence[str]
    moved_by_hand: set[bytes]
    actions: Sequence[Action]
    new_remote_junk: str

    @cached_property
    def inbox(self) -> list[Place]:
        """The copies that could be acted on. An mbox cannot be changed safely, so its are not."""
        places = (place for place in self.catalog.places() if self.roles.folder(place).role == INBOX)
        return [place for place in places if is_remote(place.path) or is_in_maildir(place.path)]

    def steps(
        self,
        verdicts: Verdicts,
        labels: Mapping[bytes, MailLabel],
        proposals: Mapping[bytes, Proposal],
        *,
        by_keyword: bool,
    ) -> Iterator[Step]:
        def verdict(key: bytes) -> int | None:
            return labels[key].kind if key in labels else verdicts.of(key)

        ours, junk_for = held(self.actions), cache(self._find_junk)
        free = [
            place
            for place in self.inbox
            if place.key not in self.moved_by_hand and (verdict(place.key) == SPAM or place.key in proposals)
        ]
        copies = self.catalog.copies({place.key for place in free})
        for place in free:
            key, folder = place.key, self.roles.folder(place).path
            standing, earlier = Standing.of(copies[key], self.roles), ours.get(key, [])
            if standing.is_in(JUNK, TOPIC) or any(action.kind == MOVE for action in earlier):
                continue
            if verdict(key) != SPAM:
                if not standing.marks & STARRED and _are_together(folder, proposals[key].path, self.folders):
                    yield self._step(place, MOVE, proposals[key].path, "topic")
            elif standing.marks & _CARED_FOR and key not in labels:
                continue
            elif not by_keyword:
                yield self._step(place, MOVE, junk_for(folder), "spam")
            elif not earlier and not standing.marks & JUNK_KEYWORD:
                yield self._step(place, MARK, folder, "spam")
        mistaken = [
            action
            for key, actions in ours.items()
            for action in actions
            if verdict(key) == HAM and (action.kind == MARK or self.roles.at(action.target).role == JUNK)
        ]
        yield from self.reversals(mistaken, "ham")

    def reversals(self, actions: Sequence[Action], why: str) -> Iterator[Step]:
        """Take back actions whose message is still as we left it."""
        undone = {action.undoes for action in self.actions if action.status in (DONE, COPIED)}
        actions = [action for action in actions if action.status == DONE and action.number not in undone]
        copies = self.catalog.copies({action.key for action in actions})
        for action in actions:
            left = [place for place in copies[action.key] if self._is_as_left(place, action)]
            if left and action.key not in self.moved_by_hand:
                place = max(left, key=lambda place: (_name(place.path) == _name(action.path), place.offset))
                copies[action.key].remove(place)
                step = self._step(place, _OPPOSITES[action.kind], action.folder, why)
                yield step._replace(action=step.action._replace(holds=not action.holds, undoes=action.number))

    def _is_as_left(self, place: Place, action: Action) -> bool:
        folder = self.roles.folder(place)
        has_keyword = action.kind == MOVE or bool(place.marks & JUNK_KEYWORD) == (action.kind == MARK)
        return folder.path == action.target and folder.role != TRASH and has_keyword

    def _step(self, place: Place, kind: str, target: str, why: str) -> Step:
        folder, stamp = self.roles.folder(place).path, stamp_at(self.catalog, place.path)
        return Step(
            Action(place.key, kind, folder, target, True, place.path, place.offset, stamp), place, why
        )

    def _find_junk(self, inbox: str) -> str:
        """Prefer the nearest, and then one that the user named. It must be one that syncs will read."""

        def preference(path: str) -> tuple[int, bool, int]:
            shared = sum(map(str.__eq__, path.split("/"), inbox.split("/")))
            return -shared, not self.roles.is_chosen(path), len(path)

        alike = [path for path in self.folders if is_remote(path) == is_remote(inbox)]
        if found := [path for path in alike if self.roles.at(path).role == JUNK]:
            return min(found, key=preference)
        if is_remote(inbox):
            junk = self.new_remote_junk
        else:
            is_named = os.path.basename(inbox).lower() == "inbox"
            junk = f"{os.path.dirname(inbox)}/Junk" if is_named else f"{inbox}/.Junk"
        if not any(holds(archive, junk) for archive in self.archives):
            raise InputError(
                f"The archive has no Junk folder for {inbox}. Sync with one, or pass --by keyword."
            )
        return junk


def _are_together(folder: str, target: str, folders: Sequence[str]) -> bool:
    return target != folder and target in folders and is_remote(target) == is_remote(folder)


def _name(path: str) -> str:
    return split_name(os.path.basename(path))[0]

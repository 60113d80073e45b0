"""Decide what to do to which copy of which message."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from dtmpm.errors import InputError
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.folder_names import is_gmails
from dtmpm.mail.folders import holds, is_in_maildir, is_maildir, is_remote
from dtmpm.mail.interval import Standing
from dtmpm.mail.journal import DONE, MARK, MOVE, UNMARK, Action, held, in_force, stamp_at
from dtmpm.mail.labels import MailLabel
from dtmpm.mail.marks import ANSWERED, JUNK_KEYWORD, NOT_JUNK_KEYWORD, STARRED, split_name
from dtmpm.mail.roles import INBOX, JUNK, TOPIC, TRASH, Roles
from dtmpm.mail.topics import Proposal
from dtmpm.mail.verdicts import HAM, SPAM, UNSURE, Verdicts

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

    An IMAP account that has no Junk folder gets one at `new_remote_junk`. Its server says which folders
    are `shared`, and has `named` the role of some.
    """

    archives: Sequence[str]
    catalog: Catalog
    roles: Roles
    folders: Sequence[str]
    moved_by_hand: set[bytes]
    actions: Sequence[Action]
    new_remote_junk: str = ""
    shared: Collection[str] = ()
    named: Collection[str] = ()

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
        own_folders = cache(self._own_folders)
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
                if not standing.marks & STARRED and proposals[key].path in own_folders(folder):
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
            if verdict(key) in (HAM, UNSURE)
            and (action.kind == MARK or self.roles.at(action.target).role == JUNK)
        ]
        yield from self.reversals(mistaken, "ham")

    def reversals(self, actions: Sequence[Action], why: str) -> Iterator[Step]:
        """Take back actions whose message is still as we left it."""
        standing = in_force(self.actions)
        actions = [action for action in actions if action.status == DONE and action.number in standing]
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

    def _own_folders(self, inbox: str) -> list[str]:
        """Return the other folders of an inbox's account, without those that other people can read."""
        others = [path for path in self.folders if path != inbox and is_remote(path) == is_remote(inbox)]
        if is_remote(inbox):
            return [path for path in others if path not in self.shared and inbox not in self.shared]
        account = self.roles.account(inbox)

        def is_own(path: str) -> bool:
            if (its := self.roles.account(path)) == account:
                is_linked_out = not holds(account, path) and path not in self.archives
                return not is_linked_out and not os.path.exists(f"{path}/dovecot-shared")
            # A folder that the user has named by itself, and that lies in no account.
            return not self.roles.is_top(its) and (path in self.archives or self.roles.is_chosen(path))

        return list(filter(is_own, others))

    def _find_junk(self, inbox: str) -> str:
        """Prefer the user's choice, and then the server's. It must be one that syncs will read."""

        def preference(path: str) -> tuple[bool, bool, int]:
            is_servers = path in self.named or is_gmails(self.roles.at(path).name)
            return not self.roles.is_chosen(path), not is_servers, len(path)

        if found := [path for path in self._own_folders(inbox) if self.roles.at(path).role == JUNK]:
            return min(found, key=preference)
        junk = self.new_remote_junk if is_remote(inbox) else self._new_local_junk(inbox)
        is_usable = junk not in self.folders and inbox not in self.shared and not os.path.islink(junk)
        if not (is_usable and any(holds(archive, junk) for archive in self.archives)):
            raise InputError(
                f"The archive has no Junk folder in the account of {inbox}, or only a shared one. "
                "Sync with one, or pass --by keyword."
            )
        return junk

    def _new_local_junk(self, inbox: str) -> str:
        """Name it as its neighbours are named, or the server or the synchroniser would not see it."""
        if not self.roles.is_top(top := self.roles.account(inbox)):
            return f"{inbox}/.Junk"
        names = [
            name for at, name in map(os.path.split, self.folders) if at == top and name.lower() != "inbox"
        ]
        if not names:
            return f"{top}/.Junk" if is_maildir(top) else f"{top}/Junk"
        prefixes = (each for each in (".", "INBOX.", "") if any(name.startswith(each) for name in names))
        return f"{top}/{next(prefixes)}Junk"


def _name(path: str) -> str:
    return split_name(os.path.basename(path))[0]

"""What each folder is for, as its name, its server or the user says."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from dtmpm.mail import marks
from dtmpm.mail.catalog import Place
from dtmpm.mail.folder_names import (
    ARCHIVE,
    DRAFTS,
    INBOX,
    JUNK,
    SENT,
    TOPIC,
    TRASH,
    levels_on_disk,
    role_of_name,
    special_role,
)
from dtmpm.mail.folders import folder_of, is_maildir, is_remote
from dtmpm.mail.mbox import WHOLE_FILE
from dtmpm.mail.state import Manifest

KEPT = (INBOX, TOPIC, ARCHIVE)

_MARKED_ROLES = {marks.DELETED: TRASH, marks.GMAIL_SPAM: JUNK, marks.DRAFT: DRAFTS, marks.GMAIL_SENT: SENT}
_ANY_MARKED_ROLE = sum(_MARKED_ROLES)


class Folder(NamedTuple):
    """`name` is what a mail reader shows, with a slash between levels."""

    path: str
    name: str
    role: str


class Roles:
    """`chosen` holds the user's word on some folders, and `remote` the name and role of each IMAP folder."""

    def __init__(
        self, archives: Sequence[str], chosen: Mapping[str, str], remote: Mapping[str, Sequence[str]]
    ) -> None:
        self._archives = sorted((path for path in archives if not is_remote(path)), key=len)
        self._chosen = {_real(path): role for path, role in chosen.items()}
        self._remote = remote
        self.at = cache(self._at)
        self._holding = cache(self._folder_holding)
        self.is_top = cache(self._is_top)

    @classmethod
    def of(cls, manifest: Manifest) -> "Roles":
        return cls(manifest.archives, manifest.roles, manifest.remote_folders)

    def folder(self, place: Place) -> Folder:
        """Return the folder that holds this copy, in the role that it has for this copy."""
        parent = place.path.rpartition("/")[0]
        if place.offset != WHOLE_FILE or (
            not parent.endswith(("/cur", "/new")) and self._is_mbox(place.path)
        ):
            folder = self.at(place.path)
        else:
            folder = self._holding(parent)
        if place.marks & _ANY_MARKED_ROLE:
            return folder._replace(
                role=next(role for mark, role in _MARKED_ROLES.items() if place.marks & mark)
            )
        return folder

    def is_chosen(self, path: str) -> bool:
        return bool(self._chosen) and _real(path) in self._chosen

    def is_present(self, path: str) -> bool:
        """Whether a Maildir or an IMAP folder is part of the archive as it is now."""
        return path in self._remote if is_remote(path) else bool(self._root(path)) and os.path.isdir(path)

    def account(self, path: str) -> str:
        """Return the directory that holds all the folders of this local folder's account."""
        at, limit = path, os.path.dirname(self._root(path) or path)
        while at != limit and (_named(os.path.basename(at)) == INBOX or not self.is_top(at)):
            at = os.path.dirname(at)
        return at if self.is_top(at) else os.path.dirname(path)

    def _is_top(self, directory: str) -> bool:
        """Whether an account's folders begin here. One folder called `spam` does not make an account."""
        if directory in self._archives and is_maildir(directory) and not _is_one_of_many(directory):
            return True
        special = {name: role for name in _names_in(directory) if (role := _named(name))}
        roles = set(special.values())
        is_maildir_plus = any(name.startswith(".") for name in special) and is_maildir(directory)
        return INBOX in roles or len(roles - {ARCHIVE}) > 1 or is_maildir_plus

    def _root(self, path: str) -> str | None:
        return next((root for root in self._archives if f"{path}/".startswith(f"{root}/")), None)

    def _is_mbox(self, path: str) -> bool:
        """An mbox that holds one message looks like a message file, but for its name."""
        return _named(os.path.basename(path)) is not None or self.is_chosen(path)

    def _folder_holding(self, parent: str) -> Folder:
        bundle, found, rest = f"{parent}/".rpartition(".mbox/")
        is_apple = found and rest.endswith("Messages/")
        return self.at(f"{bundle}.mbox" if is_apple else folder_of(f"{parent}/message"))

    def _at(self, path: str) -> Folder:
        name, role = self._remote.get(path, (path, TOPIC)) if is_remote(path) else self._local(path)
        return Folder(path, name, self._chosen.get(_real(path), role))

    def _local(self, path: str) -> tuple[str, str]:
        root = self._root(path) or path
        base = os.path.dirname(root) if _is_one_of_many(root) else root
        parts = path.removeprefix(base.rstrip("/")).split("/")[1:]
        levels = [levels_on_disk(part) for part in parts]
        # Accounts are folders too, so the top of a mailbox may lie at any depth.
        tops = [depth for depth in range(len(parts)) if self.is_top(os.path.join(base, *parts[:depth]))]
        roles = [
            role_of_name([level for own in levels[depth:] for level in own])
            for depth in tops or range(len(parts))
        ] or [INBOX]
        role = next((role for role in roles if role not in (INBOX, TOPIC)), roles[-1])
        return "/".join(level for own in levels for level in own) or "INBOX", role


def _is_one_of_many(root: str) -> bool:
    """Whether an archive is one folder of a mailbox, rather than the mailbox, whose top is its inbox."""
    parent, name = os.path.split(root)
    if role_of_name(levels_on_disk(name)) in (JUNK, TRASH, SENT, DRAFTS) or is_maildir(parent):
        return True
    return any(_named(sibling) == INBOX for sibling in _names_in(parent))


def _named(name: str) -> str | None:
    """Return the role of a file name that is just that of a special folder."""
    levels = levels_on_disk(name)
    return special_role(levels[0]) if len(levels) == 1 else None


def _names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def _real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)

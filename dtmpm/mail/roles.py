"""What each folder is for, as its name, its server or the user says."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from dtmpm.mail import marks
from dtmpm.mail.catalog import Place
from dtmpm.mail.folders import folder_of, is_maildir, is_remote
from dtmpm.mail.mbox import WHOLE_FILE
from dtmpm.mail.state import Manifest

INBOX, TOPIC, ARCHIVE, JUNK, TRASH, SENT, DRAFTS = ROLES = (
    "inbox",
    "topic",
    "archive",
    "junk",
    "trash",
    "sent",
    "drafts",
)
KEPT = (INBOX, TOPIC, ARCHIVE)

_NAMES = {
    JUNK: "junk, spam, junk e-mail, junk email, junk mail, junk-e-mail, bulk mail, spamverdacht, "
    "courrier indésirable, indésirables, pourriel, correo no deseado, posta indesiderata, lixo eletrônico, "
    "ongewenste e-mail, skräppost, спам, 垃圾邮件, 迷惑メール",
    TRASH: "trash, bin, deleted, deleted items, deleted messages, papierkorb, gelöschte elemente, "
    "gelöschte objekte, corbeille, éléments supprimés, papelera, elementos eliminados, cestino, lixeira, "
    "prullenbak, verwijderde items, papperskorg, kosz, корзина, удаленные, 已删除, ゴミ箱",
    SENT: "sent, sent items, sent mail, sent-mail, sent messages, gesendet, gesendete elemente, "
    "gesendete objekte, envoyés, éléments envoyés, messages envoyés, enviados, elementos enviados, "
    "itens enviados, posta inviata, verzonden items, skickat, wysłane, отправленные, 已发送, 送信済み",
    DRAFTS: "drafts, draft, templates, outbox, unsent messages, entwürfe, brouillons, borradores, bozze, "
    "rascunhos, concepten, utkast, черновики, 草稿箱, 下書き",
    ARCHIVE: "archive, archives, all mail, archiv, archivo, archivio, arquivo, archief, архив",
}
_ROLE_OF_NAME = {name: role for role, names in _NAMES.items() for name in names.split(", ")}
_ABOVE_ALL = ("inbox", "[gmail]", "[google mail]")
_CONTAINER_SUFFIX = re.compile(r"(?i)(\.(mbox|mbx|sbd))?(\.gz)?$")
_MARKED_ROLES = {marks.DELETED: TRASH, marks.GMAIL_SPAM: JUNK, marks.DRAFT: DRAFTS, marks.GMAIL_SENT: SENT}
_ANY_MARKED_ROLE = sum(_MARKED_ROLES)


class Folder(NamedTuple):
    """`name` is what a mail reader shows, with a slash between levels."""

    path: str
    name: str
    role: str


def role_of_name(levels: Sequence[str]) -> str:
    """A subfolder has its top folder's role. A list about spam, filed under Lists, is a topic.

    >>> [role_of_name(name.split("/")) for name in ("INBOX", "INBOX/Spam", "Trash/Work", "Lists/spam")]
    ['inbox', 'junk', 'trash', 'topic']
    """
    below = [level for level in map(str.casefold, levels) if level not in _ABOVE_ALL]
    return _ROLE_OF_NAME.get(below[0], TOPIC) if below else INBOX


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

    def _is_mbox(self, path: str) -> bool:
        """An mbox that holds one message looks like a message file, but for its name."""
        name = _stem(os.path.basename(path)).casefold()
        return name == "inbox" or name in _ROLE_OF_NAME or self.is_chosen(path)

    def _folder_holding(self, parent: str) -> Folder:
        bundle, found, rest = f"{parent}/".rpartition(".mbox/")
        is_apple = found and rest.endswith("Messages/")
        return self.at(f"{bundle}.mbox" if is_apple else folder_of(f"{parent}/message"))

    def _at(self, path: str) -> Folder:
        name, role = self._remote.get(path, (path, TOPIC)) if is_remote(path) else self._local(path)
        return Folder(path, name, self._chosen.get(_real(path), role))

    def _local(self, path: str) -> tuple[str, str]:
        root = next((root for root in self._archives if f"{path}/".startswith(f"{root}/")), path)
        parts = path.removeprefix(root).split("/")[1:]
        if _is_one_of_many(root):
            parts.insert(0, os.path.basename(root))
        levels = [_levels(part) for part in parts]
        # Accounts are folders too, so the top folder of a mailbox may lie at any depth.
        roles = [role_of_name(own) for own in levels] or [INBOX]
        role = next((role for role in roles if role not in (INBOX, TOPIC)), roles[-1])
        return "/".join(level for own in levels for level in own) or "INBOX", role


def _is_one_of_many(root: str) -> bool:
    """Whether an archive is one folder of a mailbox, rather than the mailbox, whose top is its inbox."""
    parent, name = os.path.split(root)
    if role_of_name(_levels(name)) in (JUNK, TRASH, SENT, DRAFTS) or is_maildir(parent):
        return True
    siblings = os.listdir(parent) if os.access(parent, os.R_OK) else ()
    return any(_stem(sibling).casefold() == "inbox" for sibling in siblings)


def _levels(name: str) -> list[str]:
    if not name.startswith((".", "INBOX.", "[Gmail].")):
        return [_stem(name)]
    if "&" in name and name.isascii():
        from imapclient import imap_utf7  # Dovecot spells a folder on disk as it does on the wire.

        with suppress(ValueError):
            name = imap_utf7.decode(name.encode())
    return _stem(name).lstrip(".").split(".")


def _stem(name: str) -> str:
    return _CONTAINER_SUFFIX.sub("", name, count=1)


def _real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)

"""Find the mail files under a path: mboxes, Maildirs with their subfolders, and raw messages."""

import hashlib
import os
import stat
from array import array
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from dtmpm.errors import InputError

if TYPE_CHECKING:
    from dtmpm.mail.state import State

_DELIVERED = ("new", "cur")  # In this order, a message that is read meanwhile is seen at least once.
_NOT_MAIL_FOLDERS = {".git", ".imap", ".notmuch"}
_NOT_MAIL_PREFIXES = (".", "dovecot", "Info.plist", "table_of_contents")
_NOT_MAIL_SUFFIXES = (".msf", ".dat", ".lock", ".emlxpart")
_GLANCED_AT = 50  # Folders, and files of each, to tell mail from other data.


class MailFile(NamedTuple):
    """A `single` file is one message, whatever it holds. `stamp` changes when the file does."""

    path: str
    single: bool
    size: int
    stamp: int


def is_remote(path: str) -> bool:
    return path[:8].lower().startswith(("imap://", "imaps://"))


def is_maildir(path: str) -> bool:
    return os.path.isdir(f"{path}/cur") or (os.path.isdir(f"{path}/new") and os.path.isdir(f"{path}/tmp"))


def is_in_maildir(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) in _DELIVERED


def looks_like_mail(path: str) -> bool:
    """Tell an archive from a table or a store, at a glance."""
    if is_remote(path) or not os.path.isdir(path):
        return is_remote(path) or _is_mail_file(path)
    for folder, _, names in islice(os.walk(path), _GLANCED_AT):
        files = [name for name in names if _may_be_mail(name)][:_GLANCED_AT]
        if is_maildir(folder) or 2 * sum(_is_mail_file(f"{folder}/{name}") for name in files) > len(files):
            return True
    return False


def _may_be_mail(name: str) -> bool:
    return not (name.startswith(_NOT_MAIL_PREFIXES) or name.endswith(_NOT_MAIL_SUFFIXES))


def _is_mail_file(path: str) -> bool:
    from dtmpm.mail.mbox import READ_ERRORS, begins_like_mbox  # Late, as a quiet sync does without.

    try:
        return os.path.isfile(path) and (path.lower().endswith((".eml", ".emlx")) or begins_like_mbox(path))
    except READ_ERRORS:
        return False


def holds(archive: str, path: str) -> bool:
    if is_remote(archive) or is_remote(path):
        return path.startswith(archive)
    archive, path = os.path.realpath(archive), os.path.realpath(path)
    return os.path.commonpath([archive, path]) == archive


def existing(path: str) -> str:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. Give an mbox, a Maildir, a folder or a message file.")
    if not (os.path.isfile(path) or os.path.isdir(path)) or not os.access(path, os.R_OK):
        raise InputError(f"{path} is not a file or folder that you can read.")
    return os.path.abspath(path)


def folder_of(path: str) -> str:
    """Return the folder that holds a message file: for a Maildir, the one above `cur` and `new`."""
    parent = os.path.dirname(path)
    return os.path.dirname(parent) if is_in_maildir(path) else parent


class Walk:
    """Lists each folder once, however it is linked, and never enters the `excluded` paths."""

    def __init__(self, excluded: Collection[str] = ()) -> None:
        self.unreadable: dict[str, str] = {}
        self.maildirs: list[str] = []
        self.disturbed = False  # A file was moved between being listed and being looked at.
        self._excluded = set(excluded)
        self._entered = set(map(os.path.realpath, excluded))

    def files(self, path: str) -> list[MailFile]:
        found: list[MailFile] = []
        if os.path.isdir(path):
            self._folder(path, found)
        else:
            folder, name = os.path.split(path)
            self._add(folder, [name], None, is_in_maildir(path), found)
        return found

    def _folder(self, path: str, found: list[MailFile]) -> None:
        if (real := os.path.realpath(path)) in self._entered:
            return
        self._entered.add(real)
        try:
            # Looking up names from the folder's descriptor spares the system a walk down each path.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                folders = self._list(path, descriptor, found)
            finally:
                os.close(descriptor)
        except OSError as error:
            self.unreadable[path] = error.strerror or str(error)
            return
        for name in folders:
            self._folder(f"{path}/{name}", found)

    def _list(self, path: str, descriptor: int, found: list[MailFile]) -> list[str]:
        """Add a folder's own files, and return the subfolders to enter."""
        names: list[str] = []
        folders: list[str] = []
        with os.scandir(descriptor) as listing:
            for entry in listing:
                (folders if entry.is_dir() else names).append(entry.name)
        folders = sorted(set(folders) - _NOT_MAIL_FOLDERS)
        if "cur" in folders or {"new", "tmp"} <= set(folders):
            # A Maildir's own files are indexes, and `tmp` holds what is still being delivered.
            self.maildirs.append(path)
            inside = [name for name in _DELIVERED if name in folders]
            return inside + [name for name in folders if name not in (*_DELIVERED, "tmp")]
        single = os.path.basename(path) in _DELIVERED
        self._add(path, filter(_may_be_mail, sorted(names)), descriptor, single, found)
        if "Messages" in folders and ".mbox/" in f"{path}/":  # Apple Mail keeps attachments beside them.
            return [name for name in folders if name != "Attachments"]
        return folders

    def _add(
        self, folder: str, names: Iterable[str], descriptor: int | None, single: bool, found: list[MailFile]
    ) -> None:
        for name in names:
            path = f"{folder}/{name}"
            try:
                status = os.stat(path if descriptor is None else name, dir_fd=descriptor)
            except FileNotFoundError:
                self.disturbed |= not os.path.islink(path)
            except OSError as error:
                self.unreadable[path] = error.strerror or str(error)
            else:
                if stat.S_ISREG(status.st_mode) and path not in self._excluded:
                    is_single = single or name.lower().endswith((".eml", ".emlx"))
                    found.append(MailFile(path, is_single, status.st_size, stamp_of(status)))


class Listing(NamedTuple):
    """The local files. `digest` changes when any of them does."""

    walk: Walk
    files: list[MailFile]
    digest: str

    @classmethod
    def of(cls, state: "State") -> "Listing":
        return cls.under(state.folder, state.manifest.archives)

    @classmethod
    def under(cls, state_folder: str, archives: Sequence[str]) -> "Listing":
        walk = Walk([state_folder])
        local = [archive for archive in archives if not is_remote(archive)]
        files = [file for archive in local for file in walk.files(archive)]
        if len(local) > 1:
            files = list({file.path: file for file in files}.values())
        return cls(walk, files, _digest(files))


def _digest(files: Sequence[MailFile]) -> str:
    paths = os.fsencode("\0".join([file.path for file in files]))
    return hashlib.sha256(paths + array("q", [file.stamp for file in files]).tobytes()).hexdigest()


def stamp_of(status: os.stat_result) -> int:
    # Mutt puts the modification time back after rewriting an mbox; nothing can put back this one.
    return status.st_ctime_ns ^ status.st_size

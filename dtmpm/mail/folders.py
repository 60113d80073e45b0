"""Find the mail files under a path: mboxes, Maildirs with their subfolders, and raw messages."""

import os
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dtmpm.errors import InputError

_DELIVERED = ("new", "cur")  # In this order, a message that is read meanwhile is seen at least once.
_NOT_MAIL_FOLDERS = {".git", ".imap", ".notmuch"}
_NOT_MAIL_PREFIXES = (".", "dovecot", "Info.plist", "table_of_contents")
_NOT_MAIL_SUFFIXES = (".msf", ".dat", ".lock", ".emlxpart")


class MailFile(NamedTuple):
    """A `single` file is one message, whatever it holds. `stamp` changes when the file does."""

    path: str
    single: bool
    size: int
    stamp: int


def existing(path: str) -> str:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. Give an mbox, a Maildir, a folder or a message file.")
    if not (os.path.isfile(path) or os.path.isdir(path)) or not os.access(path, os.R_OK):
        raise InputError(f"{path} is not a file or folder that you can read.")
    return os.path.abspath(path)


def folder_of(path: str) -> str:
    """Return the folder that holds a message file: for a Maildir, the one above `cur` and `new`."""
    parent = os.path.dirname(path)
    return os.path.dirname(parent) if os.path.basename(parent) in _DELIVERED else parent


class Walk:
    """Lists each folder once, however it is linked, and never enters the `excluded` paths."""

    def __init__(self, excluded: Collection[str] = ()) -> None:
        self.unreadable: dict[str, str] = {}
        self.disturbed = False  # A file was moved between being listed and being looked at.
        self._excluded = set(excluded)
        self._entered = set(map(os.path.realpath, excluded))

    def files(self, path: str) -> Iterator[MailFile]:
        if os.path.isdir(path):
            yield from self._folder(path)
        else:
            yield from self._file(path, os.path.basename(os.path.dirname(path)) in _DELIVERED)

    def _folder(self, path: str) -> Iterator[MailFile]:
        if (real := os.path.realpath(path)) in self._entered:
            return
        self._entered.add(real)
        try:
            with os.scandir(path) as listing:
                entries = sorted((entry.name, entry.is_dir()) for entry in listing)
        except OSError as error:
            self.unreadable[path] = error.strerror or str(error)
            return
        folders = [name for name, is_folder in entries if is_folder and name not in _NOT_MAIL_FOLDERS]
        if "Messages" in folders and ".mbox/" in f"{path}/":  # Apple Mail keeps attachments beside them.
            folders = [name for name in folders if name != "Attachments"]
        if "cur" in folders or {"new", "tmp"} <= set(folders):
            # A Maildir's own files are indexes, and `tmp` holds what is still being delivered.
            inside = [name for name in _DELIVERED if name in folders]
            folders = inside + [name for name in folders if name not in (*_DELIVERED, "tmp")]
        else:
            single = os.path.basename(path) in _DELIVERED
            for name, is_folder in entries:
                if not (
                    is_folder or name.startswith(_NOT_MAIL_PREFIXES) or name.endswith(_NOT_MAIL_SUFFIXES)
                ):
                    yield from self._file(f"{path}/{name}", single)
        for name in folders:
            yield from self._folder(f"{path}/{name}")

    def _file(self, path: str, single: bool) -> Iterator[MailFile]:
        try:
            status = os.stat(path)
        except FileNotFoundError:
            self.disturbed |= not os.path.islink(path)
            return
        except OSError as error:
            self.unreadable[path] = error.strerror or str(error)
            return
        if stat.S_ISREG(status.st_mode) and path not in self._excluded:
            yield MailFile(
                path, single or path.lower().endswith((".eml", ".emlx")), status.st_size, stamp_of(status)
            )


def stamp_of(status: os.stat_result) -> int:
    # Mutt puts the modification time back after rewriting an mbox; nothing can put back this one.
    return status.st_ctime_ns ^ status.st_size

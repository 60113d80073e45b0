"""Find the messages that a command or a sheet names."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from dtmpm.core.arrays import UNLABELED
from dtmpm.errors import InputError
from dtmpm.files import replacing
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.folders import Walk, existing, is_remote
from dtmpm.mail.identity import bare, key_of_id, message_key, why_not_mail
from dtmpm.mail.imap.account import normal_url
from dtmpm.mail.mbox import WHOLE_FILE, open_mail, read_one, split
from dtmpm.mail.message import read_message
from dtmpm.mail.roles import DRAFTS, JUNK, SENT, TRASH, Roles
from dtmpm.mail.segments import Stored, read_again
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import HAM, SPAM

_PASSED_OVER = {HAM: (JUNK, TRASH, DRAFTS), SPAM: (SENT, TRASH, DRAFTS), UNLABELED: ()}
_PLACE_IN_MBOX = re.compile(r"(.+):(\d{1,18})", re.DOTALL)


class MessageFinder:
    """Turns what the user named into messages, and remembers where it read them."""

    def __init__(self, state: State, paths: Sequence[str]) -> None:
        self.state = state
        self.places: dict[bytes, Place] = {}
        self.problems: dict[str, str] = {}
        named = {path: existing(path) for path in paths if path != "-" and os.path.exists(path)}
        self._urls = {normal_url(path) for path in paths if is_remote(path)}
        self._files = {}
        for path, absolute in named.items():
            # In `--spam Mail/.Junk --ham Mail`, Junk is not meant as part of Mail.
            walk = Walk({state.folder, *named.values()} - _same_as(absolute, named.values()))
            self._files[path] = walk.files(absolute)
            self.problems.update(walk.unreadable)
        self.size = sum(file.size for files in self._files.values() for file in files)

    def keys(self, path: str, kind: int) -> list[bytes]:
        in_mbox = _PLACE_IN_MBOX.fullmatch(path)
        if path in self._files:
            roles = Roles([top := existing(path)], self.state.manifest.roles, {})
            places = self._scan(path)
            places = (
                places if len(places) == 1 and top == places[0].path else _meant(places, top, kind, roles)
            )
        elif is_remote(path):
            return self._on_server(normal_url(path), kind)
        elif path == "-":
            places = [self._from_input()]
        elif in_mbox and os.path.isfile(in_mbox[1]):
            places = [_at_offset(existing(in_mbox[1]), int(in_mbox[2]))]
        else:
            return self._remembered(path)
        self.places.update((place.key, place) for place in places)
        return [place.key for place in places]

    def of_row(self, path: str, message_id: str) -> list[bytes]:
        """Reading a message renames its file, and compacting an mbox gives its offset to another."""
        if len(known := self._by_message_id.get(message_id, [])) == 1:
            return known
        try:
            found = self.keys(path, UNLABELED)
        except InputError:
            found = []
        unparsed = [self.places[key] for key in found if key not in self._stored_keys]
        meant = [key for key in found if key in known]
        meant += [key for key, raw in read_again(unparsed) if read_message(raw).message_id == message_id]
        if not meant:
            raise InputError(
                f"The message {message_id} is no longer at {path}. Clear its label in the sheet."
            )
        return meant

    def _scan(self, path: str) -> list[Place]:
        catalog = Catalog().updated(self._files[path])
        places, skipped = list(catalog.places()), catalog.skipped()
        if not places and not os.path.isdir(path):
            raise InputError(f"{path} holds no message ({next(iter(skipped.values()), 'all are deleted')}).")
        self.problems.update(skipped if places or skipped else {path: "no messages"})
        return places

    def _from_input(self) -> Place:
        raw = read_one(sys.stdin.buffer)
        with replacing(path := self.state.path(f"{self.state.new_name()}/message")) as file:
            file.write(raw)
        return _place(path, WHOLE_FILE, raw, "Standard input")

    def _on_server(self, url: str, kind: int) -> list[bytes]:
        """Find a folder with its subfolders, or one message, as the last sync saw them."""
        if url in self._by_source:
            return [self._by_source[url]]
        folders, roles = self.state.manifest.remote_folders, Roles.of(self.state.manifest)
        if url not in folders and not (url.endswith("/") and any(path.startswith(url) for path in folders)):
            raise InputError(f"{url} is no folder or message that the last sync saw. Sync first.")
        top = f"{folders[url][0]}/" if url in folders else ""
        inside = {path for path, (name, _) in folders.items() if f"{name}/".startswith(top)} - (
            self._urls - {url}
        )
        places = [place for place in self._catalog.places() if place.path in inside]
        return [place.key for place in _meant(places, url, kind, roles)]

    def _remembered(self, name: str) -> list[bytes]:
        """Find a message by its id in a sheet, its Message-ID, or a path that it had at the last sync."""
        key = key_of_id(name) or self._by_source.get(os.path.abspath(name))
        keys = [key] if key in self._stored_keys else self._by_message_id.get(name.strip("<>"))
        if not keys:
            raise InputError(f"{name} does not exist, and is not the Message-ID of a known message.")
        return keys

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog.from_arrays(self.state.read("catalog"))

    @cached_property
    def _by_source(self) -> dict[str, bytes]:
        return {place.source: place.key for place in self._catalog.places()}

    @cached_property
    def _stored_keys(self) -> set[bytes]:
        return Stored.of(self.state).all_keys()

    @cached_property
    def _by_message_id(self) -> dict[str, list[bytes]]:
        found = defaultdict(list)
        for key, caption in Stored.of(self.state).captions(self.state).items():
            found[caption.message_id].append(key)
        return found


def _meant(places: Iterable[Place], top: str, kind: int, roles: Roles) -> list[Place]:
    """Calling a mailbox ham does not speak for its Junk, its Trash or what is flagged as deleted."""
    passed_over = set(_PASSED_OVER[kind]) - {roles.at(top).role}
    return [place for place in places if roles.folder(place).role not in passed_over]


def _same_as(path: str, others: Iterable[str]) -> set[str]:
    return {other for other in others if os.path.samefile(path, other)}


def _at_offset(path: str, offset: int) -> Place:
    with open_mail(path) as file:
        file.seek(max(offset - 1, 0))
        at_line_start = offset == 0 or file.read(1) == b"\n"
        found, raw = next(split(file, single=False))
    if not at_line_start or found != offset:
        raise InputError(
            f"No message starts at {path}:{offset}. If the mbox has changed, sync and look again."
        )
    return _place(path, offset, raw, f"{path}:{offset}")


def _place(path: str, offset: int, raw: bytes, name: str) -> Place:
    if reason := why_not_mail(bare(raw)):
        raise InputError(f"{name} holds no message ({reason}).")
    return Place(path, offset, len(raw), message_key(bare(raw)))

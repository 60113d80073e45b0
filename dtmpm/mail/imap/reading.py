"""Bring the catalog of an account up to date, downloading only messages whose UID is new.

A folder is one entry of the catalog: `checksum` is its UIDVALIDITY, `size` its UIDNEXT, and each
place's `offset` a UID. Folders are opened read-only and bodies are peeked at, so no flag changes.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from dtmpm.errors import InputError, JobError
from dtmpm.mail import roles
from dtmpm.mail.catalog import STALE, Contents, Place
from dtmpm.mail.identity import bare, message_key, why_not_mail
from dtmpm.mail.imap.account import parse_url
from dtmpm.mail.imap.session import ImapSession
from dtmpm.mail.marks import FLAGS, UNTOUCHED
from dtmpm.mail.mbox import MAX_MESSAGE_BYTES

Keep = Callable[[bytes, bytes], None]
"""Is given the key and the bytes of each message that is downloaded."""

FETCHED_AT_ONCE = 100
SEARCHED_AT_ONCE = 50_000  # imaplib refuses an answer of over a million bytes.

_ROUNDS = 3  # Of looking again at folders that changed while others were being read.
_SPECIAL_USES = {
    b"\\junk": roles.JUNK,
    b"\\trash": roles.TRASH,
    b"\\sent": roles.SENT,
    b"\\drafts": roles.DRAFTS,
    b"\\archive": roles.ARCHIVE,
    b"\\all": roles.ARCHIVE,
}
_NOT_FOLDERS = {b"\\noselect", b"\\nonexistent", b"\\flagged", b"\\important"}  # The last two are searches.


class _Status(NamedTuple):
    validity: int
    next_uid: int
    messages: int
    last_change: int | None

    @property
    def stamp(self) -> int:
        """Without CONDSTORE a server does not tell whether flags have changed."""
        if self.last_change is None:
            return STALE
        return (self.last_change % 2**31) << 32 | zlib.crc32(repr(self).encode())


class _Renumbered(Exception):
    """The folder's UIDVALIDITY changed while it was being read."""


class AccountReader:
    """`known` gains each batch that is downloaded, so after a failure it tells where to go on."""

    def __init__(self, session: ImapSession, known: Mapping[str, Contents], keep: Keep) -> None:
        self.session, self.known, self._keep = session, dict(known), keep
        self.problems: dict[str, str] = {}
        self.wanted_again: set[bytes] = set()  # Keys of messages to download although their UID is known.

    def folders(self, archives: Sequence[str]) -> dict[str, list[str]]:
        """Return the name and the role of each folder that the URLs cover, by its URL."""
        tops = {parse_url(url)[1] for url in archives}
        found, met = {}, {""}
        try:
            listed = self.session.ask(IMAPClient.list_folders)
        except IMAPClientError as error:
            raise JobError(
                f"{self.session.account.url} lists no folders ({self.session.told(error)})."
            ) from None
        for flags, delimiter, name in listed:
            name = "INBOX" if str(name).upper() == "INBOX" else str(name)
            separator, uses = (delimiter or b"/").decode(), [flag.lower() for flag in flags]
            under = {top for top in tops if not top or f"{name}{separator}".startswith(f"{top}{separator}")}
            met |= under
            if under and _NOT_FOLDERS.isdisjoint(uses):
                levels = name.split(separator)
                role = next(filter(None, map(_SPECIAL_USES.get, uses)), roles.role_of_name(levels))
                found[self.session.account.url_of(name)] = ["/".join(levels), role]
        if missing := tops - met:
            raise InputError(f"{self.session.account.url} has no folder {min(missing)}.")
        return dict(sorted(found.items()))

    def read(self, urls: Sequence[str]) -> dict[str, Contents]:
        """A message that is moved meanwhile is looked for again, so that it is not taken for deleted."""
        seen: dict[str, _Status] = {}
        for _ in range(_ROUNDS):
            if not [url for url in urls if url not in self.problems and self._refresh(url, seen)]:
                break
        return {url: self.known[url] for url in urls if url in self.known}

    def _refresh(self, url: str, seen: dict[str, _Status]) -> bool:
        name = parse_url(url)[1]
        try:
            status = self.session.ask(partial(_status, name))
            is_current = url in self.known and self.known[url].stamp == status.stamp != STALE
            if is_current and self.wanted_again:
                is_current = self.wanted_again.isdisjoint(place.key for place in self.known[url].places)
            if seen.get(url) == status or is_current:
                return False
            self._read_folder(url, name, status)
            seen[url] = status
        except _Renumbered:
            pass
        except IMAPClientError as error:  # Such as a folder that we may not read. What we knew of it stays.
            self.problems[url] = self.session.told(error)
        finally:
            self.session.leave()
        return True

    def _read_folder(self, url: str, name: str, status: _Status) -> None:
        def ask(request: Callable[[IMAPClient], dict]) -> dict:
            def inside(client: IMAPClient) -> dict:
                if self.session.enter(name) != status.validity:
                    raise _Renumbered
                return request(client)

            return self.session.ask(inside)

        marks = ask(partial(_marks, status.messages)) if status.messages else {}
        old = self.known.get(url)
        if old is None or old.checksum != status.validity:
            old = Contents(0, STALE, STALE, ())
        places = [place._replace(marks=marks[place.offset]) for place in old.places if place.offset in marks]
        skipped = [(uid, reason) for uid, reason in old.skipped if uid in marks]
        self.known[url] = Contents(status.next_uid, STALE, status.validity, places, skipped)
        again = {place.offset for place in places if place.key in self.wanted_again}
        wanted = sorted(
            marks.keys() - {place.offset for place in places} - {uid for uid, _ in skipped} | again
        )
        for start in range(0, len(wanted), FETCHED_AT_ONCE):
            for uid, raw in ask(partial(_bodies, wanted[start : start + FETCHED_AT_ONCE])).items():
                if reason := why_not_mail(message := bare(raw)):
                    skipped.append((uid, reason))
                else:
                    self._keep(key := message_key(message), raw)
                    self.wanted_again.discard(key)
                    if uid not in again:
                        places.append(Place(url, uid, len(raw), key, marks[uid]))
        stamp = status.stamp if len(places) + len(skipped) == len(marks) else STALE
        self.known[url] = Contents(status.next_uid, stamp, status.validity, sorted(places), tuple(skipped))


def _status(name: str, client: IMAPClient) -> _Status:
    tracks_changes = client.has_capability("CONDSTORE")
    found = client.folder_status(
        name, ["UIDVALIDITY", "UIDNEXT", "MESSAGES"] + ["HIGHESTMODSEQ"] * tracks_changes
    )
    return _Status(
        found[b"UIDVALIDITY"], found[b"UIDNEXT"], found[b"MESSAGES"], found.get(b"HIGHESTMODSEQ") or None
    )


def _marks(count: int, client: IMAPClient) -> dict[int, int]:
    """Searching for each flag is many times faster than parsing the flags of each message."""
    searches = [([flag[1:]] if flag[0] == "\\" else ["KEYWORD", flag], mark) for flag, mark in FLAGS.items()]
    marks: dict[int, int] = {}
    for span in _spans(count, client):
        marks.update(dict.fromkeys(client.search(["UID", span]), 0))
        for criteria, mark in [*searches, (["UNSEEN"], UNTOUCHED)]:
            for uid in marks.keys() & client.search(["UID", span, *criteria]):
                marks[uid] |= mark
    return marks


def _spans(count: int, client: IMAPClient) -> Iterator[str]:
    positions = ",".join(map(str, range(SEARCHED_AT_ONCE, count, SEARCHED_AT_ONCE)))
    bounds = [1, *sorted(client.search([positions]) if positions else ()), "*"]
    return map("{}:{}".format, bounds, bounds[1:])


def _bodies(uids: Sequence[int], client: IMAPClient) -> dict[int, bytes]:
    fetched = client.fetch(uids, [f"BODY.PEEK[]<0.{MAX_MESSAGE_BYTES}>"])
    bodies = {uid: parts.get(b"BODY[]<0>", parts.get(b"BODY[]")) for uid, parts in fetched.items()}
    return {uid: raw for uid, raw in bodies.items() if raw is not None}

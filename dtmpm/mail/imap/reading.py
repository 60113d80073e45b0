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
from dtmpm.mail.catalog import STALE, Contents, Place
from dtmpm.mail.folder_names import ARCHIVE, DRAFTS, JUNK, SENT, TRASH, role_of_name, shared_role
from dtmpm.mail.identity import bare, message_key, why_not_mail
from dtmpm.mail.imap.account import parse_url
from dtmpm.mail.imap.session import DROPPED, ImapSession
from dtmpm.mail.marks import FLAGS, UNTOUCHED, flag_marks
from dtmpm.mail.mbox import MAX_MESSAGE_BYTES

Keep = Callable[[bytes, bytes], None]
"""Is given the key and the bytes of each message that is downloaded."""

FETCHED_AT_ONCE = 100
SEARCHED_AT_ONCE = 50_000  # imaplib refuses an answer of over a million bytes.

_FLAGS_AT_ONCE = 1_000  # Exchange takes commands of 10 KB.
_ROUNDS = 3  # Of looking again at folders that changed while others were being read.
_SPECIAL_USES = {
    b"\\junk": JUNK,
    b"\\spam": JUNK,
    b"\\trash": TRASH,
    b"\\sent": SENT,
    b"\\drafts": DRAFTS,
    b"\\archive": ARCHIVE,
    b"\\all": ARCHIVE,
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
    """`known` gains each batch that is downloaded, so after a failure it tells where to go on.

    `folders` notes the URLs that are `shared` with other people, and those whose role the server `named`.
    """

    def __init__(self, session: ImapSession, known: Mapping[str, Contents], keep: Keep) -> None:
        self.session, self.known, self._keep = session, dict(known), keep
        self.problems: dict[str, str] = {}
        self.wanted_again: set[bytes] = set()  # Keys of messages to download although their UID is known.
        self.shared: set[str] = set()
        self.named: set[str] = set()
        self._searches_flags = True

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
        own, others = self.session.namespaces()
        for flags, delimiter, name in listed:
            name = "INBOX" if str(name).upper() == "INBOX" else str(name)
            separator, uses = (delimiter or b"/").decode(), [flag.lower() for flag in flags]
            under = {top for top in tops if not top or f"{name}{separator}".startswith(f"{top}{separator}")}
            met |= under
            if under and _NOT_FOLDERS.isdisjoint(uses):
                url, levels = self.session.account.url_of(name), name.split(separator)
                special = next(filter(None, map(_SPECIAL_USES.get, uses)), None)
                role, inside = special or role_of_name(levels), name + separator
                if name != "INBOX" and _longest(others, inside) > _longest(own, inside):
                    role = shared_role(special or role_of_name(levels[-1:]))
                    self.shared.add(url)
                elif special:
                    self.named.add(url)
                found[url] = ["/".join(levels), role]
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

        marks = ask(partial(self._marks, status.messages)) if status.messages else {}
        old = self.known.get(url)
        if old is None or old.checksum != status.validity:
            old = Contents(0, STALE, STALE, ())
        places = [place._replace(marks=marks[place.offset]) for place in old.places if place.offset in marks]
        skipped = [(uid, reason) for uid, reason in old.skipped if uid in marks]
        self.known[url] = Contents(status.next_uid, STALE, status.validity, places, skipped)
        again = {place.offset: at for at, place in enumerate(places) if place.key in self.wanted_again}
        wanted = sorted(
            marks.keys() - {place.offset for place in places} - {uid for uid, _ in skipped} | again.keys()
        )
        for start in range(0, len(wanted), FETCHED_AT_ONCE):
            for uid, raw in ask(partial(_bodies, wanted[start : start + FETCHED_AT_ONCE])).items():
                if reason := why_not_mail(message := bare(raw)):
                    skipped.append((uid, reason))
                else:
                    self._keep(key := message_key(message), raw)
                    self.wanted_again.discard(key)
                    if uid in again:
                        places[again[uid]] = places[again[uid]]._replace(key=key)
                    else:
                        places.append(Place(url, uid, len(raw), key, marks[uid]))
        stamp = status.stamp if len(places) + len(skipped) == len(marks) else STALE
        self.known[url] = Contents(status.next_uid, stamp, status.validity, sorted(places), tuple(skipped))

    def _marks(self, count: int, client: IMAPClient) -> dict[int, int]:
        """Searching for each flag is many times faster than fetching the flags, but Exchange refuses it."""
        if self._searches_flags:
            try:
                return _searched_marks(count, client)
            except DROPPED:
                raise
            except IMAPClientError:
                self._searches_flags = False
        return {
            uid: marks_of(flags) | UNTOUCHED * (b"\\seen" not in map(bytes.lower, flags))
            for uid, flags in _all_flags(count, client)
        }


def marks_of(flags: Sequence[bytes]) -> int:
    return flag_marks(flag.decode(errors="replace") for flag in flags)


def _longest(prefixes: Sequence[str], name: str) -> int:
    """Namespaces nest: Cyrus has the user's folders under `INBOX.`, and shares all the rest."""
    return max((len(prefix) for prefix in prefixes if name.startswith(prefix)), default=-1)


def _status(name: str, client: IMAPClient) -> _Status:
    tracks_changes = client.has_capability("CONDSTORE")
    found = client.folder_status(
        name, ["UIDVALIDITY", "UIDNEXT", "MESSAGES"] + ["HIGHESTMODSEQ"] * tracks_changes
    )
    return _Status(
        found[b"UIDVALIDITY"], found[b"UIDNEXT"], found[b"MESSAGES"], found.get(b"HIGHESTMODSEQ") or None
    )


def _all_flags(count: int, client: IMAPClient) -> Iterator[tuple[int, Sequence[bytes]]]:
    for span in _spans(count, client):
        uids = client.search(["UID", span])
        for start in range(0, len(uids), _FLAGS_AT_ONCE):
            yield from client.get_flags(uids[start : start + _FLAGS_AT_ONCE]).items()


def _searched_marks(count: int, client: IMAPClient) -> dict[int, int]:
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

"""What mail programs note about one copy of a message, as bits, from each place where they note it."""

import csv
import os
import plistlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from functools import lru_cache, reduce
from operator import or_

from dtmpm.mail.folder_names import DRAFTS, JUNK, SENT, STARRED_NAMES, TRASH, folded, special_role
from dtmpm.mail.identity import split_emlx

ANSWERED, DELETED, STARRED, JUNK_KEYWORD, NOT_JUNK_KEYWORD, DRAFT, GMAIL_SENT, GMAIL_SPAM, UNTOUCHED = (
    1 << bit for bit in range(9)
)
"""An UNTOUCHED copy shows no sign that a mail reader has handled it since it was delivered."""

UNREAD, FILTER_PASSED, FILTER_CAUGHT = (1 << bit for bit in range(13, 16))
"""Thunderbird's and Apple's filters set the keywords without a `$`, and so do their buttons."""

NOT_READ = UNREAD | UNTOUCHED

JUNK_FLAG = "$Junk"
FLAGS = {
    "\\Answered": ANSWERED,
    "\\Deleted": DELETED,
    "\\Flagged": STARRED,
    "\\Draft": DRAFT,
    JUNK_FLAG: JUNK_KEYWORD,
    "Junk": JUNK_KEYWORD | FILTER_CAUGHT,
    "$NotJunk": NOT_JUNK_KEYWORD,
    **dict.fromkeys(["NotJunk", "NonJunk"], FILTER_PASSED),
}
KEYWORDS_FILE = "dovecot-keywords"

_FLAGS_BY_LOWER_CASE = {flag.lower(): mark for flag, mark in FLAGS.items()}
_MAILDIR_LETTERS = {"R": ANSWERED, "T": DELETED, "F": STARRED, "D": DRAFT}
_MAILDIR_INFO = re.compile(r"[:;!]2,([A-Za-z]*)$")  # File systems without colons get one of the others.
_MBOX_LETTERS = {"A": ANSWERED, "D": DELETED, "F": STARRED, "T": DRAFT}
_MBOX_HEADERS = re.compile(
    rb"(?i)\nX-(Status|Keywords|Mozilla-Status|Mozilla-Keys|Gmail-Labels):(.*(?:\n[ \t].*)*)"
)
_MOZILLA_READ = 0x1
_MOZILLA_BITS = {0x2: ANSWERED, 0x4: STARRED}
_GMAIL_ROLES = {SENT: GMAIL_SENT, JUNK: GMAIL_SPAM, TRASH: DELETED, DRAFTS: DRAFT}
_APPLE_BITS = {
    1 << 1: DELETED,
    1 << 2: ANSWERED,
    1 << 4: STARRED,
    1 << 6: DRAFT,
    1 << 24: JUNK_KEYWORD,
    1 << 25: NOT_JUNK_KEYWORD,
}
_DELIVERY_SECONDS = 10  # A file that was renamed later than this after it was written has been moved.


def flag_marks(flags: Iterable[str]) -> int:
    """Read IMAP flags and keywords.

    >>> flag_marks(["\\\\Seen", "$notjunk"]) == NOT_JUNK_KEYWORD
    True
    """
    return _looked_up(_FLAGS_BY_LOWER_CASE, map(str.lower, flags))


def split_name(name: str) -> tuple[str, str]:
    """Return the lasting part of a Maildir file's name, and the letters of its flags."""
    info = _MAILDIR_INFO.search(name)
    return (name[: info.start()], info[1]) if info else (name, "")


def read_keywords(maildir: str) -> dict[str, str]:
    """Return the keyword for which each small letter stands in this folder's file names."""
    try:
        with open(f"{maildir}/{KEYWORDS_FILE}", errors="surrogateescape") as file:
            lines = [line.split() for line in file]
    except FileNotFoundError:
        return {}
    entries = (line for line in lines if len(line) == 2 and line[0].isdecimal() and int(line[0]) < 26)
    return {chr(ord("a") + int(number)): keyword for number, keyword in entries}


def maildir_marks(path: str) -> int:
    parent, name = os.path.split(path)
    letters = split_name(name)[1]
    marks = _looked_up(_MAILDIR_LETTERS, letters) | UNREAD * ("S" not in letters)
    if letters != letters.upper():
        keywords = read_keywords(os.path.dirname(parent))
        marks |= flag_marks(keywords.get(letter, "") for letter in letters)
    if os.path.basename(parent) == "new":
        status = os.stat(path)
        marks |= UNTOUCHED * (status.st_ctime - status.st_mtime < _DELIVERY_SECONDS)
    return marks


def mbox_marks(message: bytes) -> int:
    """Read the headers that hold flags in an mbox. Anywhere else, only a sender could have written them."""
    found = _MBOX_HEADERS.findall(b"\n" + message.partition(b"\n\n")[0])
    headers = {name.decode().lower(): value.decode("latin-1").strip() for name, value in reversed(found)}
    if not headers:
        return 0
    mozilla = re.match(r"[0-9a-fA-F]{4}", headers.get("mozilla-status", ""))
    return (
        _looked_up(_MBOX_LETTERS, headers.get("status", ""))
        | flag_marks(re.split(r"[\s,]+", f"{headers.get('keywords', '')} {headers.get('mozilla-keys', '')}"))
        | UNREAD * bool(mozilla and not int(mozilla[0], 16) & _MOZILLA_READ)
        | _of_bits(_MOZILLA_BITS, int(mozilla[0], 16) if mozilla else 0)
        | _gmail_marks(headers.get("gmail-labels", ""))
    )


@lru_cache(maxsize=1024)
def _gmail_marks(header: str) -> int:
    """An export names the labels in the account's language, as encoded words or in UTF-8."""
    text = " ".join(header.encode("latin-1").decode(errors="replace").split())
    with suppress(HeaderParseError, LookupError, UnicodeError):
        text = str(make_header(decode_header(text)))
    try:
        names = [folded(name.strip()) for name in next(csv.reader([text]), [])]
    except csv.Error:
        return 0
    starred = STARRED * (not STARRED_NAMES.isdisjoint(names))
    return starred | _looked_up(_GMAIL_ROLES, filter(None, map(special_role, names)))


def emlx_marks(raw: bytes) -> int:
    try:
        return _of_bits(_APPLE_BITS, int(plistlib.loads(split_emlx(raw)[1].lstrip())["flags"]))
    except Exception:  # The list may be absent, cut off by the size limit, or damaged in any way.
        return 0


def _looked_up(marks: Mapping[str, int], names: Iterable[str]) -> int:
    return reduce(or_, (marks.get(name, 0) for name in names), 0)


def _of_bits(marks: Mapping[int, int], bits: int) -> int:
    return reduce(or_, (mark for bit, mark in marks.items() if bits & bit), 0)

"""Know a message again by its content, however a mail program has stored or flagged it."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from dtmpm.core.arrays import Ints

KEY_BYTES = 16

_BODY_BYTES = 2**18  # Well inside the size limit, so that CRLF cannot move the cut.
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:>?From (?!:)[^\r\n]*\r?\n?)*")
_EMLX_LENGTH = re.compile(rb"(\d{1,10}) *\r?\n")
_VALUE = rb":(.*(?:\n[ \t].*)*)"
_ANY_MAIL_HEADER = re.compile(
    rb"(?im)^(?:from|to|subject|date|message-id|received|return-path|delivered-to|content-type):"
)
# Mail programs add and rewrite other headers (Status, X-UID, X-Keywords, Content-Length) at will.
_LASTING_HEADERS = re.compile(rb"(?i)\n(message-id|date|from|to|cc|subject)" + _VALUE)
# Where the empty line after the headers is missing, the text stands among them.
_STRAY_LINES = re.compile(rb"\n(?![ \t]|[!-9;-~]+:|>*From )(.+)")
_ESCAPED_FROM = re.compile(rb"\n>+From ")
_MOZILLA_STATUS = re.compile(rb"\nX-Mozilla-Status: ([0-9a-fA-F]{4})")
_MOZILLA_EXPUNGED = 0x0008


def bare(raw: bytes) -> bytes:
    """Drop the envelope line, or what Apple Mail puts around a message, and end lines with LF."""
    raw = split_emlx(raw)[0]
    preamble = _PREAMBLE.match(raw)
    assert preamble is not None
    raw = raw[preamble.end() :]
    return raw.replace(b"\r\n", b"\n") if b"\r" in raw else raw


def split_emlx(raw: bytes) -> tuple[bytes, bytes]:
    """Return the message and the property list of an .emlx file, whose first line is the message's length."""
    if (length := _EMLX_LENGTH.match(raw)) is None:
        return raw, b""
    end = length.end() + int(length[1])
    return raw[length.end() : end], raw[end:]


def why_not_mail(message: bytes) -> str | None:
    if not message:
        return "empty"
    if b"\n" not in message and b"\r" in message.rstrip():
        return "lines end in CR alone; convert them to LF"
    return None if _ANY_MAIL_HEADER.search(message.partition(b"\n\n")[0]) else "no mail headers"


def is_expunged(message: bytes) -> bool:
    """Thunderbird leaves a deleted or moved message in its mbox, flagged, until it compacts it."""
    status = _MOZILLA_STATUS.search(b"\n" + message[:256].partition(b"\n\n")[0])
    return status is not None and bool(int(status[1], 16) & _MOZILLA_EXPUNGED)


def message_key(message: bytes) -> bytes:
    """Return the identity of a `bare` message. Stored states depend on it: a change needs a migration."""
    headers, _, body = (b"\n" + message).partition(b"\n\n")
    digest = hashlib.sha256()
    for name, value in sorted((name.lower(), value) for name, value in _LASTING_HEADERS.findall(headers)):
        digest.update(b"%s:%s\n" % (name, b"".join(value.split())))
    if strays := _STRAY_LINES.findall(headers, 0, _BODY_BYTES):
        digest.update(b"\n".join(strays).rstrip())
    if b">From " in body:
        body = _ESCAPED_FROM.sub(b"\nFrom ", b"\n" + body)[1:]
    digest.update(b"\n" + body[:_BODY_BYTES].rstrip())
    return digest.digest()[:KEY_BYTES]


def id_of_key(key: bytes) -> str:
    """Return the id by which sheets and runs know a message. The letter keeps it from being rounded."""
    return f"m{key.hex()}"


def key_of_id(name: str) -> bytes | None:
    return bytes.fromhex(name[1:]) if re.fullmatch(f"m[0-9a-f]{{{2 * KEY_BYTES}}}", name) else None


def pack_keys(keys: Iterable[bytes]) -> Ints:
    return np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)


def unpack_keys(packed: Ints) -> list[bytes]:
    return np.ascontiguousarray(packed).view(f"V{KEY_BYTES}").ravel().tolist()

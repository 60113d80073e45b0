"""Turn a message into the words that the model sees.

Only what the sender wrote, and the reader is shown, counts. Headers are read from a short list, which
leaves out other filters' verdicts and whatever tells where, when and to whom the message was delivered.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from email.message import Message

from dtmpm.core.arrays import Matrix
from dtmpm.data.readers.spelling import CUT_MARK
from dtmpm.data.text import hash_words, words
from dtmpm.mail.identity import bare
from dtmpm.mail.markup import shown
from dtmpm.mail.mime import charset_of, decode, header_text, parse

FEATURES_VERSION = 2
"""Raised whenever a message would give other words or another key, so that a sync reads it again."""

N_FEATURES = 2**20
MAX_TEXT_CHARACTERS = 50_000
EXCERPT_CHARACTERS = 3_000

_WORD_HEADERS = ("from", "reply-to", "x-mailer", "user-agent", "x-priority", "importance")
_MARK_HEADERS = ("in-reply-to", "references", "reply-to", "cc", "organization", "list-id")
_HEDGE = r"(?:possibl[ey]|probabl[ey]|likely|suspected|suspect|maybe|not)[ _-]?"
_VERDICT = rf"(?:{_HEDGE})?(?:spam|junk|ham|bulk|unsure|phish|phishing)"
_TAG_START = r"(?:[\[{(<*]|\+\+|\?\?\?)[ *]{0,9}"
_TAG_END = r"\b(?:[ :_-]*(?:score|high|medium|low))?[-\d.,:/=?!%() *]{0,24}(?:[\]})>*]|\+\+|\?\?\?)"
_SUBJECT_TAG = re.compile(rf"(?i){_TAG_START}{_VERDICT}{_TAG_END}|^{_VERDICT}\??:")
_LINK_HOST = re.compile(r"://(?:[^\s/@\"'<>]{1,80}@)?([\w.-]{1,253})")
_EXTENSION = re.compile(r"\.(\w{1,8})\W*$")
_BRACKETED_ID = re.compile(r"<([^>]+)")
_UNSHOWN = re.compile("[\x00-\t\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COMMENT = re.compile(r"^(?:\s*\([^()]*\))+")
# Controls, the hair space, and what Unicode calls default ignorable: none leaves a mark or a gap.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200a-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x20), 0x7F])
_REVERSED = re.compile("\u202e([^\u202c\n]*)")
_LONG_GAP = re.compile(r"\s{80,}")


@dataclass(frozen=True)
class Parsed:
    """`problem` says why only part of the message could be read. `text` is its start, for people to read."""

    message_id: str
    subject: str
    words: list[bytes]
    problem: str | None
    sender: str
    date: str
    text: str
    recipients: str


def read_message(raw: bytes) -> Parsed:
    message, problem = parse(bare(raw))
    message = _unwrapped(message)
    charset = charset_of(message)
    headers = {name.lower(): value for name, value in reversed(message.items())}
    subject = " ".join(header_text(headers.get("subject", ""), charset).split())
    found = words(_SUBJECT_TAG.sub(" ", _as_seen(subject)))
    found += _tagged("subject", found) + _header_words(headers, charset)
    texts: list[str] = []
    try:
        found.extend(_body_words(message, texts))
    except Exception as error:  # Whatever a library makes of one hostile body, the headers still tell.
        problem = f"unreadable body ({type(error).__name__})"
    sender, date = (header_text(headers.get(name, ""), charset) for name in ("from", "date"))
    message_id = _message_id(headers.get("message-id", ""), raw)
    recipients = ", ".join(headers[name] for name in ("to", "cc") if name in headers)
    return Parsed(message_id, subject, found, problem, sender, date, _excerpt(texts), recipients)


def count_words(messages: Iterable[list[bytes]]) -> Matrix:
    return hash_words(messages, N_FEATURES)


def _excerpt(texts: Iterable[str]) -> str:
    text = next((text.lstrip() for text in texts if text.strip()), "")
    lines = (" ".join(line.split()) for line in text[: 4 * EXCERPT_CHARACTERS].splitlines())
    tidy = re.sub("\n{3,}", "\n\n", "\n".join(lines))
    is_cut = tidy[EXCERPT_CHARACTERS:].strip() or text[4 * EXCERPT_CHARACTERS :].strip()
    return _UNSHOWN.sub("", tidy[:EXCERPT_CHARACTERS]).rstrip() + (CUT_MARK if is_cut else "")


def _message_id(header: str, raw: bytes) -> str:
    """Return the id as notmuch knows it, which for a message without one is a digest of its file."""
    header = header_text(header)
    bracketed = _BRACKETED_ID.search(_COMMENT.sub("", header))
    found = re.sub(" ( ?)", r"\1", bracketed[1]) if bracketed else header  # Its way with spaces.
    return found or f"notmuch-sha1-{hashlib.sha1(raw, usedforsecurity=False).hexdigest()}"


def _unwrapped(message: Message) -> Message:
    """SpamAssassin can replace a message by its own report, with the original attached."""
    for part in _children(message):
        if part.get_param("x-spam-type") == "original" and _children(part):
            return _children(part)[0]
    return message


def _children(part: Message) -> list[Message]:
    payload = part.get_payload() if part.is_multipart() else []
    return [child for child in payload if isinstance(child, Message)]


def _tagged(tag: str, found: Iterable[bytes]) -> list[bytes]:
    prefix = f"{tag}:".encode()
    return [prefix + word for word in found]


def _header_words(headers: dict[str, str], charset: str | None) -> list[bytes]:
    found = _tagged("has", (name.encode() for name in _MARK_HEADERS if name in headers))
    for name in _WORD_HEADERS:
        if name in headers:
            found += _tagged(name, words(_as_seen(header_text(headers[name], charset))))
    recipients = sum(headers.get(name, "").count("@") for name in ("to", "cc"))
    return [*found, b"recipients:%d" % recipients.bit_length()]


def _body_words(message: Message, texts: list[str]) -> Iterator[bytes]:
    """Also add the text of each part to `texts`."""
    for part in message.walk():
        yield from _tagged("part", words(f"{part.get_content_type()} {charset_of(part) or ''}"))
        yield from _tagged("file", words(_extension(part)))
    room = MAX_TEXT_CHARACTERS
    for part in _shown_parts(message):
        content = part.get_payload(decode=True)
        source = decode(content, charset_of(part)) if isinstance(content, bytes) else ""
        text, links = shown(source) if part.get_content_type() == "text/html" else (source, [])
        text = _as_seen(text)
        if len(text) > room:  # Padding must not use up the room.
            text = _LONG_GAP.sub("\n", text)
        texts.append(text[:room])
        yield from words(texts[-1])
        yield from _tagged("link", _hosts(" ".join([text, *links])))
        if (room := room - len(text)) <= 0:
            break


def _shown_parts(part: Message) -> list[Message]:
    """Return the parts with text that a mail reader displays without being asked."""
    kind, children = part.get_content_type(), _children(part)
    if not part.is_multipart():  # A "multipart" that has no parts is text.
        return [part] if kind.startswith(("text/", "multipart/", "message/")) else []
    if kind == "multipart/alternative":
        return max(map(_shown_parts, reversed(children)), key=_richness, default=[])
    if kind == "multipart/related":  # The others are what the first refers to.
        start = part.get_param("start")
        children = [child for child in children if start and child["content-id"] == start] or children
        return next(filter(None, map(_shown_parts, children)), [])
    inline = (child for child in children if child.get_content_disposition() != "attachment")
    return [each for child in inline for each in _shown_parts(child)]


def _richness(parts: list[Message]) -> tuple[bool, ...]:
    kinds = {part.get_content_type() for part in parts}
    return "text/html" in kinds, "text/plain" in kinds, bool(kinds)


def _as_seen(text: str) -> str:
    if text.isascii():
        return text.encode().translate(None, _CONTROL_BYTES).decode()
    return _INVISIBLE.sub("", _REVERSED.sub(lambda found: found[1][::-1], text))


def _extension(part: Message) -> str:
    name = part.get_param("filename", None, "content-disposition") or part.get_param("name") or ""
    found = _EXTENSION.search(name[2] if isinstance(name, tuple) else header_text(name))
    return found[1] if found else ""


def _hosts(source: str) -> Iterator[bytes]:
    for host in dict.fromkeys(_LINK_HOST.findall(source)):
        labels = host.lower().strip(".").encode().split(b".")
        if labels[-1].isdigit():
            yield b"numeric"
        else:
            yield from {b".".join(labels[start:]) for start in (0, -2, -1)}

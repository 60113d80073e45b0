"""Turn a message into the words that the model sees.

Only what the sender wrote counts. Headers are read from a short list, which leaves out other
filters' verdicts and whatever tells where, when and to whom the message was delivered.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from email.message import Message

from selectolax.lexbor import LexborHTMLParser

from dtmpm.core.arrays import Matrix
from dtmpm.data.text import hash_words, words
from dtmpm.mail.identity import bare
from dtmpm.mail.mime import charset_of, decode, header_text, parse

N_FEATURES = 2**20
MAX_TEXT_CHARACTERS = 50_000
EXCERPT_CHARACTERS = 3_000
MAX_HTML_TAGS = 5_000  # Building the tree of deeply nested tags takes quadratic time.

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
_BLOCKS = re.compile(r"(?i)<(?=/?(?:p|br|div|t[dhr]|li|h[1-6r]|title|option|center|blockquote|a|img)\b)")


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


def read_message(raw: bytes) -> Parsed:
    message, problem = parse(bare(raw))
    message = _unwrapped(message)
    charset = charset_of(message)
    headers = {name.lower(): value for name, value in reversed(message.items())}
    subject = " ".join(header_text(headers.get("subject", ""), charset).split())
    found = words(_SUBJECT_TAG.sub(" ", subject))
    found += _tagged("subject", found) + _header_words(headers, charset)
    texts: list[str] = []
    try:
        found.extend(_body_words(message, texts))
    except Exception as error:  # Whatever a library makes of one hostile body, the headers still tell.
        problem = f"unreadable body ({type(error).__name__})"
    sender, date = (header_text(headers.get(name, ""), charset) for name in ("from", "date"))
    message_id = _message_id(headers.get("message-id", ""), raw)
    return Parsed(message_id, subject, found, problem, sender, date, _excerpt(texts))


def count_words(messages: Iterable[list[bytes]]) -> Matrix:
    return hash_words(messages, N_FEATURES)


def _excerpt(texts: Iterable[str]) -> str:
    text = next((text.lstrip() for text in texts if text.strip()), "")[: 4 * EXCERPT_CHARACTERS]
    lines = (" ".join(line.split()) for line in text.splitlines())
    return _UNSHOWN.sub("", re.sub("\n{3,}", "\n\n", "\n".join(lines))[:EXCERPT_CHARACTERS]).rstrip()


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
            found += _tagged(name, words(header_text(headers[name], charset)))
    recipients = sum(headers.get(name, "").count("@") for name in ("to", "cc"))
    return [*found, b"recipients:%d" % recipients.bit_length()]


def _body_words(message: Message, texts: list[str]) -> Iterator[bytes]:
    """Also add the text of each part to `texts`."""
    room = MAX_TEXT_CHARACTERS
    for part in message.walk():
        kind, charset = part.get_content_type(), charset_of(part)
        yield from _tagged("part", words(f"{kind} {charset or ''}"))
        yield from _tagged("file", words(_extension(part)))
        # A "multipart" that has no parts is text.
        if room > 0 and not part.is_multipart() and kind.startswith(("text/", "multipart/", "message/")):
            content = part.get_payload(decode=True)
            source = decode(content, charset) if isinstance(content, bytes) else ""
            text = (_visible_text(source) if kind == "text/html" else source)[:room]
            room -= len(text)
            texts.append(text)
            yield from words(text)
            yield from _tagged("link", _hosts(source))


def _extension(part: Message) -> str:
    name = part.get_param("filename", None, "content-disposition") or part.get_param("name") or ""
    found = _EXTENSION.search(name[2] if isinstance(name, tuple) else header_text(name))
    return found[1] if found else ""


def _visible_text(html: str) -> str:
    # Inline tags and comments are used to break up words, so only block tags separate them.
    html = "<".join(html.split("<", MAX_HTML_TAGS + 1)[: MAX_HTML_TAGS + 1])
    tree = LexborHTMLParser(_BLOCKS.sub(r"\n<", html))
    tree.strip_tags(["script", "style"])
    return tree.root.text() if tree.root is not None else ""


def _hosts(source: str) -> Iterator[bytes]:
    for host in dict.fromkeys(_LINK_HOST.findall(source)):
        labels = host.lower().strip(".").encode().split(b".")
        if labels[-1].isdigit():
            yield b"numeric"
        else:
            yield from {b".".join(labels[start:]) for start in (0, -2, -1)}

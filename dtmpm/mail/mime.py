"""Parse a message's structure and decode its text, within limits, whatever is wrong with it."""

import binascii
import re
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from itertools import count
from typing import Any

import webencodings

MAX_DEPTH = 20
MAX_PARTS = 200
MAX_HEADER_CHARACTERS = 2_000

_ENCODED_WORD = re.compile(rb"=\?([^?\s*]+)[^?\s]*\?([bBqQ])\?([^?]*)\?=(?:\s+(?==\?))?")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class _TooComplex(Exception):
    pass


class _BoundedMessage(Message):
    """Stops the parser, whose work grows with depth times length, at the limits."""

    depth = 0
    part_numbers: Iterator[int]

    def attach(self, payload: Any) -> None:
        if not hasattr(self, "part_numbers"):
            self.part_numbers = count(1)
        payload.depth, payload.part_numbers = self.depth + 1, self.part_numbers
        if payload.depth > MAX_DEPTH:
            raise _TooComplex(f"MIME parts nested more than {MAX_DEPTH} deep")
        if next(self.part_numbers) > MAX_PARTS:
            raise _TooComplex(f"more than {MAX_PARTS} MIME parts")
        super().attach(payload)

    def get_param(
        self, param: str, failobj: Any = None, header: str = "content-type", unquote: bool = True
    ) -> Any:
        if param not in self.get(header, "").lower():  # The usual case, and many times as fast to tell.
            return failobj
        # The library raises on some malformed RFC 2231 parameters, even from inside its parser.
        try:
            return super().get_param(param, failobj, header, unquote)
        except (TypeError, ValueError, IndexError):
            return failobj


class _RawHeaders(Compat32):
    """Gives every header as a short string, with 8-bit bytes kept as surrogates."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value[:MAX_HEADER_CHARACTERS]


_PARSER = BytesParser(_BoundedMessage, policy=_RawHeaders())


def parse(message: bytes) -> tuple[Message, str | None]:
    """Return the message and, if its body had to be left as one piece of text, the reason."""
    try:
        return _PARSER.parsebytes(message), None
    except (_TooComplex, ValueError) as error:
        return _PARSER.parsebytes(message, headersonly=True), str(error)


def decode(content: bytes, charset: str | None) -> str:
    """Read text in its declared charset, or else as UTF-8."""
    declared = webencodings.lookup(charset) if charset and charset.isascii() else None
    # The web reads a few rare charsets as "replacement", which would let a sender hide every word.
    is_readable = declared is not None and declared.name != "replacement"
    return webencodings.decode(content, declared if is_readable else webencodings.UTF8)[0]


def charset_of(part: Message) -> str | None:
    charset = part.get_param("charset")
    return charset[2] if isinstance(charset, tuple) else charset


def header_text(value: str, charset: str | None = None) -> str:
    """Decode a header onto one line. Raw 8-bit bytes are in the `charset` that the message declares."""
    if not value.isascii() or "=?" in value or "\x1b" in value:
        value = "".join(decode(bytes(run), name) for run, name in _runs(_bytes(value), charset))
    return _UNPRINTABLE.sub(" ", value.replace("\n ", " ").replace("\n\t", " ")).strip()


def _bytes(value: str) -> bytes:
    return value.encode("utf-8", "surrogateescape")


def _runs(value: bytes, charset: str | None) -> list[tuple[bytearray, str | None]]:
    """Cut a header into runs of one charset; senders split characters between encoded words.

    `email.header.decode_header` would do, but it garbles 8-bit text beside an encoded word, and
    `email.headerregistry` does not know the names that mail gives to charsets.
    """
    if value.isascii() and b"\x1b" not in value:
        charset = None  # Even if the body is in UTF-16.
    pieces = _ENCODED_WORD.split(value)
    runs = [(bytearray(pieces[0]), charset)]
    for name, encoding, text, plain in zip(*(pieces[start::4] for start in (1, 2, 3, 4)), strict=True):
        for content, declared in ((_unpack(encoding, text), name.decode("latin-1")), (plain, charset)):
            if declared == runs[-1][1]:
                runs[-1][0].extend(content)
            elif content:
                runs.append((bytearray(content), declared))
    return runs


def _unpack(encoding: bytes, text: bytes) -> bytes:
    try:
        return binascii.a2b_base64(text + b"==") if encoding in b"bB" else binascii.a2b_qp(text, header=True)
    except binascii.Error:
        return text

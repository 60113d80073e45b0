"""Split a mail file into raw messages, without writing to it, locking it or holding it in memory."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, FileIO
from typing import IO

MAX_MESSAGE_BYTES = 2**20
"""The rest of a longer message, which is nearly always an attachment, is not looked at."""

WHOLE_FILE = -1
"""The offset of a message that is a file by itself."""

READ_ERRORS = (OSError, EOFError, zlib.error)

_BLOCK_BYTES = 2**20
_BUFFER_BYTES = 2**15  # Most message files take one read.
_LOOKAHEAD_BYTES = 2**10  # Longer than any match of _NEXT_MESSAGE.
_GZIP_MAGIC = b"\x1f\x8b"
# Writers that do not escape "From " in bodies are common, so an envelope needs a time and a year
# (or a dash or nothing, as Thunderbird writes it) and then a header, or as much as has been written.
_TIME_THEN_YEAR = rb"[^\n]{0,400} \d\d?:\d\d[^\n]{0,24} \d{4}[^\n]{0,80}"
_YEAR_THEN_TIME = rb"\S{1,200} [^\n]{0,200}\d{4}[-/.,\d]{0,7}[ T]\d\d?:\d\d:\d\d[^\n]{0,80}"
_ENVELOPE = (
    rb"From (?:%s|%s|-(?: [^\n]{0,500})?)?\r?\n" % (_TIME_THEN_YEAR, _YEAR_THEN_TIME)
    + rb"(?:>From |[!-9;-~]{1,80}:|[!-9;-~]{0,80}\Z)"
)
_FIRST_MESSAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,80}From ")
_NEXT_MESSAGE = re.compile(rb"\n(?=" + _ENVELOPE + rb"|(?:(?<=\n\n)|(?<=\n\r\n))From [^\n]{0,500}\Z)")


@contextmanager
def open_mail(path: str) -> Iterator[BufferedIOBase]:
    with BufferedReader(FileIO(path, opener=_open_quietly), _BUFFER_BYTES) as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file


def _open_quietly(path: str, flags: int) -> int:
    # Mail readers tell an mbox with new mail by its access time. Only the owner may keep that.
    try:
        return os.open(path, flags | getattr(os, "O_NOATIME", 0))
    except PermissionError:
        return os.open(path, flags)


def is_compressed(path: str) -> bool:
    with open_mail(path) as file:
        return isinstance(file, gzip.GzipFile)


def begins_like_mbox(path: str) -> bool:
    with open_mail(path) as file:
        return re.match(_ENVELOPE, file.read(_LOOKAHEAD_BYTES).lstrip(b"\xef\xbb\xbf\r\n")) is not None


def split(file: BufferedIOBase, *, single: bool) -> Iterator[tuple[int, bytes]]:
    """Yield each message's offset and its first MAX_MESSAGE_BYTES.

    A file that is `single`, or has no envelope line, is one message. A damaged file
    raises one of READ_ERRORS after yielding what came before the damage.
    """
    start = file.tell()
    head = file.read(_LOOKAHEAD_BYTES)
    if single or not _FIRST_MESSAGE.match(head):
        yield WHOLE_FILE, head + file.read(MAX_MESSAGE_BYTES - len(head))
    else:
        yield from _split_mbox(file, head, start)


def _split_mbox(file: BufferedIOBase, pending: bytes, start: int) -> Iterator[tuple[int, bytes]]:
    position, message = start, b""
    failure, ended = None, False
    while not ended:
        try:
            block = file.read1(_BLOCK_BYTES)
        except READ_ERRORS as error:
            block, failure = b"", error
        buffer, ended = pending + block, not block
        settled = len(buffer) if ended else max(len(buffer) - _LOOKAHEAD_BYTES, 0)
        taken = 0
        for cut in _cuts(buffer, settled):
            message += buffer[taken:cut][: MAX_MESSAGE_BYTES - len(message)]
            if message.strip(b"\xef\xbb\xbf \t\r\n"):
                yield start, message
            start, message, taken = position + cut, b"", cut
        settled = max(settled, taken)
        message += buffer[taken:settled][: MAX_MESSAGE_BYTES - len(message)]
        pending, position = buffer[settled:], position + settled
    yield start, message
    if failure is not None:
        raise failure


def _cuts(buffer: bytes, stop: int) -> Iterator[int]:
    at = -1
    while 0 <= (at := buffer.find(b"\nFrom ", at + 1)) < stop:
        if _NEXT_MESSAGE.match(buffer, at):
            yield at + 1


def read_one(stream: IO[bytes]) -> bytes:
    """Read a piped message to its end, since a delivery agent takes a closed pipe for a failure."""
    raw = stream.read(MAX_MESSAGE_BYTES)
    while stream.read(_BLOCK_BYTES):
        pass
    return raw

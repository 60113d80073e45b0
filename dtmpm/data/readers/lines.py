"""Cut a text file, compressed or not, into runs of whole records in UTF-8."""

import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.data.readers.base import CutInsideQuotes
from dtmpm.errors import InputError
from dtmpm.files import filesystem

MAX_LINE_BYTES = 2**25
_MAX_RUN_BYTES = 2**26
_HEAD_BYTES = 2**18
_MAX_LANES = 4


@dataclass(frozen=True)
class TextFile:
    """`charset` is None for UTF-8 that can be used as it lies. `content` stands in for the file."""

    url: str
    size: int
    compression: str | None = None
    charset: str | None = None
    content: bytes | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        files, path = filesystem(self.url)
        try:
            with files.open(path, "rb", compression=self.compression) as stream:
                yield stream
        except UnicodeError:
            raise self.wrong_charset() from None
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if self.compression is None or getattr(error, "errno", None):
                raise
            raise InputError(f"{self.url} is truncated or damaged ({error}). Copy it again.") from None

    def blocks(self, size: int) -> Iterator[bytes]:
        with self.open() as stream:
            if self.charset is None:
                yield from iter(partial(stream.read, size), b"")
            else:
                text = io.TextIOWrapper(stream, self.charset)
                yield from map(str.encode, iter(partial(text.read, size), ""))

    def head(self) -> bytes:
        """Return the first lines: enough to see the layout, and all of a small file."""
        blocks: list[bytes] = []
        lines = 0
        for block in self.blocks(_HEAD_BYTES):
            if lines >= 50 or len(blocks) * _HEAD_BYTES > MAX_LINE_BYTES:
                if not lines:
                    raise self.line_too_long(0)
                return b"".join(blocks).rpartition(b"\n")[0] + b"\n"
            blocks.append(block)
            lines += block.count(b"\n")
        return b"".join(blocks)

    def line_at(self, offset: int) -> int:
        """Return the number of the line at an offset. Slow, and meant for messages."""
        line = 1
        for block in self.blocks(2**22):
            line += block.count(b"\n", 0, offset)
            if (offset := offset - len(block)) <= 0:
                break
        return line

    def line_too_long(self, offset: int) -> InputError:
        return InputError(
            f"{self.url}, line {self.line_at(offset):,}: a row is longer than the limit of "
            f"{MAX_LINE_BYTES // 2**20} MiB. Check that the file is a table and that its quotes are closed."
        )

    def wrong_charset(self) -> InputError:
        return InputError(
            f"{self.url} is not {self.charset or 'UTF-8'} text throughout. "
            "Name its character set, as in --charset windows-1252."
        )


class Run(NamedTuple):
    number: int
    offset: int
    text: bytes
    is_last: bool


def plan_runs(
    file: TextFile, start: int, size: int, delimiter: str | None, readers: int, in_order: bool
) -> list[Callable[[], Iterator[Run]]]:
    """Share the records after `start` among tasks, in runs of about `size` bytes.

    Quotes protect line breaks only if there is a `delimiter`. Where a file must be read from its
    start, a few tasks each do so and take turns at the runs: parsing costs far more than reading.
    """
    size = min(size, _MAX_RUN_BYTES)
    if in_order or file.compression or file.charset or file.content is not None:
        lanes = min(readers, _MAX_LANES) if file.size > _HEAD_BYTES else 1
        return [partial(_lane, file, start, size, delimiter, lane, lanes) for lane in range(lanes)]
    count = max(round((file.size - start) / size), 1)
    cuts = [start + (file.size - start) * number // count for number in range(count + 1)]
    return [
        partial(_range, file, number, cuts[number], cuts[number + 1], delimiter) for number in range(count)
    ]


def _range(file: TextFile, number: int, start: int, stop: int, delimiter: str | None) -> Iterator[Run]:
    """Yield the lines that begin in [start, stop)."""
    with file.open() as stream:
        start = _next_line(file, stream, start) if number else start
        stop = _next_line(file, stream, stop)
        stream.seek(start)
        text = stream.read(max(stop - start, 0))
    if _open_quote(text, delimiter) is not None:
        raise CutInsideQuotes
    yield Run(number, start, text, stop >= file.size)


def _next_line(file: TextFile, stream: IO[bytes], offset: int) -> int:
    position = stream.seek(max(offset - 1, 0))
    while block := stream.read(2**16):
        if (found := block.find(b"\n")) >= 0:
            return position + found + 1
        if (position := position + len(block)) - offset > MAX_LINE_BYTES:
            raise file.line_too_long(offset)
    return position


def _lane(
    file: TextFile, start: int, size: int, delimiter: str | None, lane: int, lanes: int
) -> Iterator[Run]:
    number, offset, text = 0, start, b""
    for block in file.blocks(size):
        block, start = block[start:], max(start - len(block), 0)
        # A run is cut only once more has been read, so the last one holds the whole last block.
        if end := _last_record_end(text, delimiter):
            if number % lanes == lane:
                yield Run(number, offset, text[:end], False)
            number, offset, text = number + 1, offset + end, text[end:]
        if len(text) > MAX_LINE_BYTES:
            raise file.line_too_long(offset)
        text += block
    if (quote := _open_quote(text, delimiter)) is not None:
        raise InputError(
            f"{file.url}, line {file.line_at(offset + quote):,}: a quote is opened and never closed. "
            "Close it or remove it, and check that the file is complete."
        )
    if number % lanes == lane:
        yield Run(number, offset, text, True)


def _last_record_end(text: bytes, delimiter: str | None) -> int:
    end = text.rfind(b"\n") + 1
    while (quote := _open_quote(text[:end] if b'"' in text else b"", delimiter)) is not None:
        end = text.rfind(b"\n", 0, quote) + 1
    return end


def _open_quote(text: bytes, delimiter: str | None) -> int | None:
    """Return the offset of a quote that opens a value and is not closed. Inside a value, 5" is just text.

    A quote on a later line closes it only by ending the value: two stray ones must not swallow rows.
    """
    if delimiter is None or b'"' not in text:
        return None
    ends = rf"\x{ord(delimiter):02x}\r\n"
    value = rf'("([^"]|"")*" *|"([^"\n]|"")*"[^"{ends}][^{ends}]*|[^"{ends}][^{ends}]*)?'
    # RE2 gives the usual answer quickly; Python's engine is slower, but can say where.
    if pc.match_substring_regex(pa.array([text], pa.large_binary()), rf"^{value}([{ends}]{value})*$")[
        0
    ].as_py():
        return None
    in_quotes = rf'"(?:[^"\n]++|"")*+"|"(?:[^"]++|"")*+"(?= *(?:[{ends}]|\Z))'
    closed = re.match(rf'(?:[^"]++|(?<=[^{ends}])"|{in_quotes})*+'.encode(), text)
    return closed.end() if closed and closed.end() < len(text) else None

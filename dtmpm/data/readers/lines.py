"""Cut a text file, compressed or not, into runs of whole records in UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import webencodings

from dtmpm.data.readers.base import CutInsideQuotes
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.options import named_charset
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError, Remedy

MAX_LINE_BYTES = 2**25
ZIP = "zip"
_MAX_RUN_BYTES = 2**26
_HEAD_BYTES = 2**18
_MAX_READ_AHEAD = 2**23
_MAX_LANES = 4
_WESTERN = "windows-1252"  # What Excel saves in western Europe and the Americas.
_UNPACKERS: dict[str | None, Callable[[IO[bytes]], Any]] = {
    None: lambda stream: stream,
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}


@dataclass(frozen=True)
class TextFile:
    """`charset` is None for UTF-8 that can be used as it lies, from the offset `origin` on.

    `member` is the file within a zip.
    """

    source: InputFile
    compression: str | None = None
    charset: str | None = None
    member: str = ""
    origin: int = 0

    @property
    def url(self) -> str:
        return self.source.url

    @contextmanager
    def open(self, read_ahead: int = 0) -> Iterator[IO[bytes]]:
        try:
            with self.source.open(min(read_ahead, _MAX_READ_AHEAD)) as stream:
                yield (
                    self._member(stream) if self.compression == ZIP else _UNPACKERS[self.compression](stream)
                )
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError) as error:
            if self.compression is None or getattr(error, "errno", None):
                raise
            raise InputError(f"{self.url} is truncated or damaged ({error}). Copy it again.") from None

    def _member(self, stream: IO[bytes]) -> IO[bytes]:
        try:
            return zipfile.ZipFile(stream).open(self.member)
        except RuntimeError:
            raise InputError(f"{self.url} needs a password or an unusual compression. Unpack it.") from None

    def in_charset(self, name: str, start: bytes) -> "TextFile":
        """`name` is for files that are not Unicode. `start` shows that, and if line ends need translating."""
        as_utf8 = codecs.utf_8_decode(start, "replace")[0]
        is_utf8 = not as_utf8.isascii() and "\ufffd" not in as_utf8
        text, charset = webencodings.decode(start[:3], named_charset("utf-8" if is_utf8 else name))
        if charset.name == "utf-8" and (b"\n" in start or b"\r" not in start):
            return replace(self, origin=0 if text else len(start[:3]))
        return replace(self, charset=charset.name)

    def blocks(self, size: int) -> Iterator[bytes]:
        if self.charset is None:
            with self.open(size if self.compression else 0) as stream:
                stream.read(self.origin)
                yield from iter(partial(stream.read, size), b"")
            return
        try:
            yield from (text.encode() for text in self._decoded(size, "strict") if text)
        except UnicodeError:
            raise self.wrong_charset() from None

    def _decoded(self, size: int, errors: str) -> Iterator[str]:
        decoder = webencodings.IncrementalDecoder(named_charset(self.charset or "utf-8"), errors)
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        with self.open(size) as stream:
            for block in chain(iter(partial(stream.read, size), b""), [b""]):
                yield lines.decode(block, final=len(block) < size)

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

    def require_text(self, head: bytes) -> None:
        """Check the first bytes of the file, as `blocks` gives them."""
        try:
            head.decode()
        except UnicodeDecodeError:
            if b"\0" not in head:
                raise self.wrong_charset() from None
        else:
            if 20 * head.count(b"\0") <= len(head):
                return
        raise InputError(
            f"{self.url} is not CSV, JSON Lines, Parquet, Arrow, Excel, SQLite, .npy or svmlight. "
            "If it is text, save it as UTF-8, or",
            Remedy("charset", when="to name its character set"),
        )

    def wrong_charset(self) -> InputError:
        problem = f"{self.url} is not {self.charset or 'UTF-8'} text."
        if fault := self._first_undecodable():
            problem = f"{self.url}, line {fault[0]:,}, is not {self.charset or 'UTF-8'} text: {fault[1]}."
        remedy = Remedy("charset", when="to name its character set")
        if not replace(self, charset=_WESTERN)._first_undecodable():  # Never advise what would fail too.
            remedy = Remedy("charset", _WESTERN, "if it is Western European, or else its own character set")
        return InputError(f"{problem} Save it as UTF-8, or", remedy)

    def _first_undecodable(self) -> tuple[int, str] | None:
        """Return the number of the first line that cannot be decoded, and its text around the fault."""
        line = 1
        # The text may hold replacement characters of its own, so a fault is where two readings differ.
        readings = (self._decoded(_HEAD_BYTES, errors) for errors in ("replace", "ignore"))
        with suppress(UnicodeError):
            for marked, unmarked in zip(*readings, strict=True):
                if marked != unmarked:
                    at = next(at for at, mark in enumerate(marked) if mark != unmarked[at : at + 1])
                    shown = marked[max(marked.rfind("\n", 0, at) + 1, at - 40) :].partition("\n")[0]
                    return line + marked.count("\n", 0, at), quoted(shown)
                line += marked.count("\n")
        return None


def require_short(column: pa.Array, name: str) -> None:
    """Hold the values of any format to the limit on a row of text."""
    values = column.dictionary if pa.types.is_dictionary(column.type) else column
    is_text = values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if not is_text or values.get_total_buffer_size() <= MAX_LINE_BYTES:
        return
    if (longest := pc.max(pc.binary_length(values)).as_py() or 0) > MAX_LINE_BYTES:
        raise InputError(
            f"Column {quoted(name)} holds a text of {longest / 2**20:,.0f} MiB, over the limit of "
            f"{MAX_LINE_BYTES // 2**20} MiB. Shorten it, or cut it into several rows."
        )


class Lines(NamedTuple):
    """A run of whole records."""

    number: int
    offset: int
    text: bytes
    is_last: bool


def plan_runs(
    file: TextFile, start: int, size: int, delimiter: str | None, readers: int, in_order: bool
) -> list[Callable[[], Iterator[Lines]]]:
    """Share the records after `start` among tasks, in runs of about `size` bytes.

    Quotes protect line breaks only if there is a `delimiter`. Where a file must be read from its
    start, a few tasks each do so and take turns at the runs: parsing costs far more than reading.
    """
    size, source = min(size, _MAX_RUN_BYTES), file.source
    if in_order or file.compression or file.charset or len(source.top) == source.size:
        # Each lane would download the whole of a remote file.
        lanes = min(readers, _MAX_LANES) if source.size > _HEAD_BYTES and not source.is_downloaded else 1
        return [partial(_lane, file, start, size, delimiter, lane, lanes) for lane in range(lanes)]
    start += file.origin
    count = max(round((source.size - start) / size), 1)
    cuts = [start + (source.size - start) * number // count for number in range(count + 1)]
    beyond_top = replace(file, source=replace(source, top=b""))
    return [
        partial(
            _range, file if cut < len(source.top) else beyond_top, number, cut, cuts[number + 1], delimiter
        )
        for number, cut in enumerate(cuts[:-1])
    ]


def _range(file: TextFile, number: int, start: int, stop: int, delimiter: str | None) -> Iterator[Lines]:
    """Yield the lines that begin in [start, stop)."""
    with file.open() as stream:
        stream.seek(start - bool(number))
        if number:
            _rest_of_line(file, stream)
        start = stream.tell()
        text = stream.read(max(stop - start, 0))
        if text and not text.endswith(b"\n"):
            text += _rest_of_line(file, stream)
    if _open_quote(text, delimiter) is not None:
        raise CutInsideQuotes
    yield Lines(number, start - file.origin, text, start + len(text) >= file.source.size)


def _rest_of_line(file: TextFile, stream: IO[bytes]) -> bytes:
    offset = stream.tell() - file.origin
    if len(rest := stream.readline(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
        raise file.line_too_long(offset)
    return rest


def _lane(
    file: TextFile, start: int, size: int, delimiter: str | None, lane: int, lanes: int
) -> Iterator[Lines]:
    number, offset, text = 0, start, b""
    for block in file.blocks(size):
        block, start = block[start:], max(start - len(block), 0)
        # A run is cut only once more has been read, so the last one holds the whole last block.
        if end := _last_record_end(text, delimiter):
            if number % lanes == lane:
                yield Lines(number, offset, text[:end], False)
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
        yield Lines(number, offset, text, True)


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
    # Groups are atomic, not possessive: before 3.11.5, Python matches a possessive group wrongly.
    closed = rf'(?>(?:[^"\n]+|"")*)"|(?>(?:[^"]+|"")*)"(?= *(?:[{ends}]|\Z))'
    values = re.finditer(rf'"(?<![^{ends}]")({closed})?'.encode(), text)
    return next((value.start() for value in values if value[1] is None), None)

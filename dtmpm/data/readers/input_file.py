"""One input file, local or remote, read so that no byte is downloaded without need."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from dtmpm import files

_SMALL_READ = 2**14  # What a request may fetch beyond what was asked for.
_SMALL_FILE = 2**18  # Up to this size, one request for all of a file beats several for its parts.
_MAX_TOP_BYTES = 2**23


@dataclass
class InputFile:
    """`constants` are columns that lie outside the file, such as partition keys. None is a gap.

    `top` holds the first bytes, or all of them, which are then not read from `url`.
    """

    url: str
    size: int
    constants: Mapping[str, str | None] = field(default_factory=dict)
    top: bytes = field(default=b"", repr=False)
    _is_probed: bool = False

    @classmethod
    def holding(cls, url: str, content: bytes) -> "InputFile":
        """Return a stand-in for a file that had to be converted."""
        return cls(url, len(content), top=content)

    @property
    def is_downloaded(self) -> bool:
        """Whether reading it goes over the network."""
        return not files.is_local(self.url) and len(self.top) < self.size

    @contextmanager
    def probing(self, keep: bool) -> Iterator[None]:
        """Hold on to the top of a remote file while its layout is worked out and, with `keep`, after."""
        self._is_probed = True
        try:
            yield
        finally:
            self._is_probed = False
            self.top = self.top if keep else b""

    @contextmanager
    def open(self, read_ahead: int = _SMALL_READ) -> Iterator[IO[bytes]]:
        if len(self.top) == self.size:
            yield io.BytesIO(self.top)
            return
        system, path = files.filesystem(self.url)
        if files.is_local(self.url):
            with open(path, "rb") as stream:
                yield stream
            return
        # Left to itself, fsspec fetches tens of megabytes for every seek.
        with system.open(path, "rb", cache_type="none") as remote:
            is_small = self.size <= _SMALL_FILE
            buffered = io.BufferedReader(
                _Download(self, remote), self.size if is_small else max(read_ahead, _SMALL_READ)
            )
            yield io.BytesIO(buffered.read(self.size)) if is_small else buffered

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(self.size if size < 0 else size)


class _Download(io.RawIOBase):
    def __init__(self, file: InputFile, remote: IO[bytes]) -> None:
        self._file, self._remote, self._position = file, remote, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._file.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        file, start = self._file, self._position
        data = file.top[start : start + len(buffer)]
        if not data and start < file.size:
            if self._remote.tell() != start:
                self._remote.seek(start)
            data = self._remote.read(min(len(buffer), file.size - start))
            if file._is_probed and start == len(file.top) and start + len(data) <= _MAX_TOP_BYTES:
                file.top += data
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

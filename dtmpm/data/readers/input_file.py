"""One input file, local or remote, read so that no byte is downloaded without need."""

import io
import mmap
import os
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any

from dtmpm import files
from dtmpm.errors import InputError

_SMALL_READ = 2**14  # What a request may fetch beyond what was asked for.
_SMALL_FILE = 2**18  # Up to this size, one request for all of a file beats several for its parts.
_MAX_TOP_BYTES = 2**23
_SILENT_SECONDS = 300

_copying = threading.Lock()


@dataclass
class InputFile:
    """`constants` are columns that lie outside the file, such as partition keys. None is a gap.

    `top` holds the first bytes, or all of them, which are then not read from `url`. With a `schema`, the
    file's other columns are no part of the table. Where a server cannot send parts of a file, each process
    downloads all of it, and knows its copy by `copy_key`.
    """

    url: str
    size: int
    constants: Mapping[str, str | None] = field(default_factory=dict)
    top: bytes = field(default=b"", repr=False)
    schema: frozenset[str] | None = None
    copy_key: str | None = None
    _is_probed: bool = False

    @classmethod
    def at(cls, url: str, size: int, constants: Mapping[str, str | None] | None = None) -> "InputFile":
        """`size` is what a listing gave. A web server is asked for its own, and for what it can do."""
        if not files.is_web(url):
            return cls(url, size, constants or {})
        system, path = files.filesystem(url)
        try:
            stated = system.info(path)["size"]
        except FileNotFoundError as error:
            cause = error.__cause__
            why = f"the server answers {cause.status}" if cause and hasattr(cause, "status") else cause
            raise InputError(f"{url} cannot be downloaded: {why}.") from None
        if stated and _sends_parts(url):
            return cls(url, stated, constants or {})
        key = uuid.uuid4().hex
        return cls(url, stated or _copy(url, key).tell(), constants or {}, copy_key=key)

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
        if files.is_local(self.url):
            with open(files.absolute(self.url), "rb") as stream:
                yield stream
            return
        with self._remote() as remote:
            is_small = self.size <= _SMALL_FILE
            buffered = io.BufferedReader(
                _Download(self, remote), self.size if is_small else max(read_ahead, _SMALL_READ)
            )
            yield io.BytesIO(buffered.read(self.size)) if is_small else buffered

    def _remote(self) -> Any:
        if self.copy_key is None:
            system, path = files.filesystem(self.url)
            # Left to itself, fsspec fetches tens of megabytes for every seek.
            return system.open(path, "rb", cache_type="none")
        with _copying:
            copy = _copy(self.url, self.copy_key)
        if copy.tell() != self.size:
            raise InputError(
                f"{self.url} differs from one request to the next. Download it, and give the copy."
            )
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(self.size if size < 0 else size)


def _sends_parts(url: str) -> bool:
    from aiohttp import ClientError

    system, path = files.filesystem(url)
    try:
        with system.open(path, "rb", cache_type="none") as remote:
            remote.seek(1)
            return len(remote.read(1)) == 1
    except (ValueError, ClientError):  # The second if the part is one of a compressed answer.
        return False


@lru_cache(maxsize=8)
def _copy(url: str, key: str) -> IO[bytes]:
    """Return a nameless file, at its end. Not even a killed process leaves it behind."""
    from aiohttp import ClientTimeout

    system, path = files.filesystem(url)
    # By default aiohttp gives the whole of a download five minutes.
    client = {"timeout": ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)}
    patient = type(system)(**system.storage_options | {"client_kwargs": client | system.client_kwargs})
    with tempfile.TemporaryFile() as copy:
        patient.get_file(path, copy)
        copy.flush()
        return _Kept(os.dup(copy.fileno()))


class _Kept(io.FileIO):
    """A file that is meant to be closed by being dropped from a cache."""

    def __del__(self) -> None:
        self.close()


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

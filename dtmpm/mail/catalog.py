"""Which messages each file of an archive holds, kept up to date by reading only what has changed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from dtmpm.engine.tasks import run_tasks
from dtmpm.mail.folders import MailFile, stamp_of
from dtmpm.mail.identity import bare, is_expunged, message_key, pack_keys, unpack_keys, why_not_mail
from dtmpm.mail.mbox import READ_ERRORS, WHOLE_FILE, is_compressed, open_mail, split

STALE = -1
"""A stamp or checksum that matches no file, so that the next sync reads the file again."""

_TASK_FILES = 4_000
_TASK_BYTES = 2**26


class Place(NamedTuple):
    """Where a message is. `length` counts the bytes that are looked at."""

    path: str
    offset: int
    length: int
    key: bytes

    @property
    def source(self) -> str:
        return source_name(self.path, self.offset)


class Contents(NamedTuple):
    """`checksum` covers an mbox up to its last message, which may still be being written."""

    size: int
    stamp: int
    checksum: int
    places: Sequence[Place]
    skipped: Sequence[tuple[int, str]] = ()


def source_name(path: str, offset: int) -> str:
    return path if offset == WHOLE_FILE else f"{path}:{offset}"


@dataclass(frozen=True)
class Catalog:
    files: dict[str, Contents] = field(default_factory=dict)

    def places(self) -> Iterator[Place]:
        return (place for contents in self.files.values() for place in contents.places)

    def first_places(self) -> dict[bytes, Place]:
        """Return one place for each message, in the order of the archive."""
        first: dict[bytes, Place] = {}
        for place in self.places():
            first.setdefault(place.key, place)
        return first

    @property
    def has_vanished_files(self) -> bool:
        return any(found.stamp == STALE and not found.skipped for found in self.files.values())

    def skipped(self) -> dict[str, str]:
        return {
            source_name(path, offset): reason
            for path, contents in self.files.items()
            for offset, reason in contents.skipped
        }

    def changed(self, files: Iterable[MailFile]) -> list[MailFile]:
        known = self.files.get
        return [file for file in files if (old := known(file.path)) is None or old.stamp != file.stamp]

    def growth(self, files: Iterable[MailFile]) -> int:
        """Estimate the bytes of new mail in these files."""
        sizes = ((file.size, self.files.get(file.path)) for file in files)
        return sum(size if old is None else max(size - old.size, 0) for size, old in sizes)

    def updated(self, files: Sequence[MailFile]) -> "Catalog":
        """Return the catalog of exactly these files."""
        found = dict(self.files)
        calls = [
            ([(file, found.get(file.path)) for file in batch],) for batch in _batches(self.changed(files))
        ]
        for scanned in run_tasks(_scan_all, calls, title="Finding messages"):
            found.update(scanned)
        return Catalog({file.path: found[file.path] for file in files})

    def without(self, lost: Iterable[Place]) -> "Catalog":
        """Leave out places that no longer hold their message, until their files are read again."""
        files, gone = dict(self.files), set(lost)
        for path in {place.path for place in gone}:
            kept = [place for place in files[path].places if place not in gone]
            files[path] = files[path]._replace(stamp=STALE, checksum=STALE, places=kept)
        return Catalog(files)

    def to_arrays(self) -> dict[str, Any]:
        contents, places = self.files.values(), list(self.places())
        return {
            "paths": np.frombuffer(os.fsencode("\0".join(self.files)), np.uint8),
            "files": np.array([(*found[:3], len(found.places)) for found in contents], np.int64).reshape(
                -1, 4
            ),
            "spans": np.array([place[1:3] for place in places], np.int64).reshape(-1, 2),
            "keys": pack_keys(place.key for place in places),
            "skipped": {path: found.skipped for path, found in self.files.items() if found.skipped},
        }

    @classmethod
    def from_arrays(cls, stored: dict[str, Any] | None) -> "Catalog":
        if stored is None:
            return cls()
        paths = os.fsdecode(stored["paths"].tobytes()).split("\0") if len(stored["files"]) else []
        sizes, stamps, checksums, counts = stored["files"].T.tolist()
        owners = np.repeat(np.array(paths, object), counts)
        places = list(map(Place, owners, *stored["spans"].T.tolist(), unpack_keys(stored["keys"])))
        held = (places[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True))
        skipped = (stored["skipped"].get(path, ()) for path in paths)
        return cls(dict(zip(paths, map(Contents, sizes, stamps, checksums, held, skipped), strict=True)))


def _batches(files: Sequence[MailFile]) -> Iterator[Sequence[MailFile]]:
    start, size = 0, 0
    for end, file in enumerate(files, 1):
        size += file.size
        if end - start == _TASK_FILES or size >= _TASK_BYTES or end == len(files):
            yield files[start:end]
            start, size = end, 0


def _scan_all(files: Sequence[tuple[MailFile, Contents | None]]) -> dict[str, Contents]:
    return {file.path: _scan(file, old) for file, old in files}


def _scan(file: MailFile, old: Contents | None) -> Contents:
    places: list[Place] = []
    skipped: list[tuple[int, str]] = []
    stamp, checksum, start = file.stamp, STALE, 0
    try:
        if (
            old is not None
            and old.checksum != STALE
            and old.checksum == _checksum(file, old.places[-1].offset)
        ):
            start = old.places[-1].offset
            places, skipped = list(old.places[:-1]), [item for item in old.skipped if item[0] < start]
        for offset, raw in _messages(file, start):
            message = bare(raw)
            if reason := why_not_mail(message):
                skipped.append((offset, reason))
            elif not is_expunged(message):
                places.append(Place(file.path, offset, len(raw), message_key(message)))
        if len(places) > 1 and not is_compressed(file.path):
            checksum = _checksum(file, places[-1].offset)
    except FileNotFoundError:  # Moved since it was listed.
        stamp = STALE
    except READ_ERRORS as error:
        skipped.append((WHOLE_FILE, getattr(error, "strerror", None) or f"damaged gzip: {error}"))
        stamp = STALE if getattr(error, "errno", None) else stamp
    if len(places) == 1 and places[0].offset == 0 and not _is_named_like_mbox(file.path):
        places = [places[0]._replace(offset=WHOLE_FILE)]
    return Contents(file.size, stamp, checksum, places, tuple(skipped))


def _is_named_like_mbox(path: str) -> bool:
    """A file with one envelope line is taken for a message file, unless its name says otherwise."""
    return path.removesuffix(".gz").endswith(("mbox", ".mbx"))


def _messages(file: MailFile, start: int) -> Iterator[tuple[int, bytes]]:
    with open_mail(file.path) as stream:
        stream.seek(start)
        yield from split(stream, single=file.single)


def _checksum(file: MailFile, length: int) -> int:
    """Return the CRC of the start of a file, provided that it has not changed since it was listed."""
    checksum = 0
    with open_mail(file.path) as stream:
        while length and (block := stream.read(min(length, 2**20))):
            checksum, length = google_crc32c.extend(checksum, block), length - len(block)
    return checksum if stamp_of(os.stat(file.path)) == file.stamp else STALE

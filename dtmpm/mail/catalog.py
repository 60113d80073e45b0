"""Which messages each file of an archive holds, kept up to date by reading only what has changed."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from dtmpm.engine.tasks import run_tasks
from dtmpm.mail.folders import MailFile, is_in_maildir, is_remote, stamp_of
from dtmpm.mail.identity import bare, is_expunged, message_key, pack_keys, unpack_keys, why_not_mail
from dtmpm.mail.marks import emlx_marks, maildir_marks, mbox_marks
from dtmpm.mail.mbox import READ_ERRORS, WHOLE_FILE, is_compressed, open_mail, split

STALE = -1
"""A stamp or checksum that matches no file, so that the next sync reads the file again."""

_TASK_FILES = 4_000
_TASK_BYTES = 2**26


class Place(NamedTuple):
    """Where a message is. `length` counts the bytes that are looked at, and `marks` are its flags."""

    path: str
    offset: int
    length: int
    key: bytes
    marks: int = 0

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
    if offset == WHOLE_FILE:
        return path
    return f"{path}/;UID={offset}" if is_remote(path) else f"{path}:{offset}"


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

    def copies(self, keys: Collection[bytes]) -> dict[bytes, list[Place]]:
        """Return every place of each of these messages."""
        found: dict[bytes, list[Place]] = {key: [] for key in keys}
        for place in self.places() if keys else ():
            if place.key in found:
                found[place.key].append(place)
        return found

    def differences(self, other: "Catalog") -> set[bytes]:
        """Return the messages that have a place, or marks, in one catalog and not in the other."""
        keys = {place.key for path in other.files.keys() - self.files for place in other.files[path].places}
        for path, contents in self.files.items():
            if (old := other.files.get(path)) is not contents:
                keys.update(place.key for place in set(contents.places) ^ set(old.places if old else ()))
        return keys

    @property
    def has_vanished_files(self) -> bool:
        return any(found.stamp == STALE and not found.skipped for found in self.files.values())

    @property
    def has_stale_files(self) -> bool:
        return any(found.stamp == STALE and not is_remote(path) for path, found in self.files.items())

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
            "marks": np.array([place.marks for place in places], np.uint16),
            "skipped": {path: found.skipped for path, found in self.files.items() if found.skipped},
        }

    @classmethod
    def from_arrays(cls, stored: dict[str, Any] | None) -> "Catalog":
        if stored is None:
            return cls()
        paths = os.fsdecode(stored["paths"].tobytes()).split("\0") if len(stored["files"]) else []
        sizes, stamps, checksums, counts = stored["files"].T.tolist()
        owners = np.repeat(np.array(paths, object), counts)
        columns = [owners, *stored["spans"].T.tolist(), unpack_keys(stored["keys"])]
        if "marks" in stored:
            columns.append(stored["marks"].tolist())
        else:  # Version 1 had none, and split some files wrongly, so all are looked at again.
            stamps = checksums = [STALE] * len(paths)
        places = list(map(Place, *columns))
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
                marks = _marks(file, offset, raw, message)
                places.append(Place(file.path, offset, len(raw), message_key(message), marks))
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


def _marks(file: MailFile, offset: int, raw: bytes, message: bytes) -> int:
    if offset != WHOLE_FILE:
        return mbox_marks(message)
    if is_in_maildir(file.path):
        return maildir_marks(file.path)
    return emlx_marks(raw) if file.path.endswith(".emlx") else 0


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

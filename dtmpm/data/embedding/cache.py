"""Vectors on disk, found by a hash of their text, so that no text is embedded twice.

A cache is a folder of chunks that are only ever added. It holds nothing that cannot be made again: a
chunk that is unfinished, damaged or deleted counts as absent.
"""

import hashlib
import os
import threading
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from dtmpm import files
from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.data.store.arrays import read_array, write_array, write_group
from dtmpm.errors import DamagedDataError

PRECISION = np.float16  # Its rounding moves a unit vector by 0.0002.
_KEYS, _VECTORS = "keys", "vectors"


def text_keys(texts: Iterable[str]) -> Ints:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def open_cache(folder: str | None, digest: str) -> "VectorCache":
    """Return the vectors of one model in `folder`, or else in the user's own cache on this machine."""
    if folder is None:
        from platformdirs import user_cache_dir

        folder = files.join(
            files.absolute(os.environ.get("DTMPM_CACHE") or user_cache_dir("dtmpm")), _VECTORS
        )
    return _shared(files.join(folder, digest[:16]))


@lru_cache(maxsize=8)
def _shared(url: str) -> "VectorCache":
    return VectorCache(url)


class VectorCache:
    """Holds an index of 16 bytes a text in memory, and brings it up to date at each look-up."""

    def __init__(self, url: str) -> None:
        self.url, self._lock = url, threading.Lock()
        self._forget()

    def holds(self, keys: Ints) -> Mask:
        return self._find(keys)[1] >= 0

    def read(self, keys: Ints, into: Floats) -> Mask:
        """Fill the rows whose keys are here, and say which they are."""
        names, places = self._find(keys)
        found = places >= 0
        rows = np.flatnonzero(found)[np.argsort(places[found])]
        chunks, starts = np.unique(places[rows] >> 32, return_index=True)
        for chunk, held in zip(chunks, np.split(rows, starts[1:]), strict=False):
            url = files.join(self.url, names[chunk])
            try:
                into[held] = read_array(files.join(url, _VECTORS))[places[held] & 0xFFFFFFFF]
            except DamagedDataError:
                found[held] = False
                files.remove(url)
        return found

    def add(self, keys: Ints, vectors: Floats) -> None:
        url = files.join(self.url, hashlib.sha256(keys.tobytes()).hexdigest()[:24])
        write_group(url)
        write_array(files.join(url, _VECTORS), vectors.astype(PRECISION))
        write_array(files.join(url, _KEYS), keys)  # Last, as this is what makes the chunk count.

    def _forget(self) -> None:
        self._names: list[str] = []
        self._keys, self._places = np.empty(0, np.uint64), np.empty(0, np.int64)

    def _find(self, keys: Ints) -> tuple[list[str], Ints]:
        """Return the chunks' names, and for each key its chunk's number times 2^32 plus its row, or -1."""
        with self._lock:
            self._refresh()
            if not len(self._keys):
                return [], np.full(len(keys), -1)
            at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            return self._names, np.where(self._keys[at] == keys, self._places[at], -1)

    def _refresh(self) -> None:
        present = set(files.names_in(self.url))
        if not present.issuperset(self._names):
            self._forget()
        keys, places = [self._keys], [self._places]
        for name in sorted(present.difference(self._names)):
            try:
                keys.append(read_array(files.join(self.url, name, _KEYS)))
            except (DamagedDataError, NotADirectoryError):
                continue
            places.append((len(self._names) << 32) + np.arange(len(keys[-1])))
            self._names.append(name)
        if len(keys) > 1:
            order = np.argsort(merged := np.concatenate(keys), kind="stable")
            self._keys, self._places = merged[order], np.concatenate(places)[order]

"""Parsed messages, stored a batch at a time so that each is parsed once."""

import json
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Ints, Matrix, stack_rows
from dtmpm.data.store.arrays import read_array, write_array
from dtmpm.data.store.csr import read_csr, write_csr
from dtmpm.engine.tasks import run_tasks
from dtmpm.files import read_json, write_json
from dtmpm.mail.catalog import Place
from dtmpm.mail.folders import is_remote
from dtmpm.mail.identity import bare, message_key, pack_keys, unpack_keys
from dtmpm.mail.mbox import READ_ERRORS, is_compressed, open_mail
from dtmpm.mail.message import FEATURES_VERSION, Parsed, count_words, read_message
from dtmpm.mail.state import State, read_piece, write_piece

Cluster = Callable[[int], AbstractContextManager[Any]]
"""Given the bytes of new mail, makes a Dask cluster current if they deserve one."""

SEGMENT_ROWS = 2_000

_TASKS_PER_GZIP = 4  # Each must decompress everything before its own share.
_MAX_SMALL_SEGMENTS = 8


class Caption(NamedTuple):
    """What exports say of a message. `problem` is why only part of it could be read, or empty."""

    message_id: str
    subject: str
    problem: str


class Excerpt(NamedTuple):
    """What else a person needs to judge a message, as plain text."""

    sender: str
    date: str
    text: str
    recipients: str = ""

    @classmethod
    def of(cls, parsed: Parsed) -> "Excerpt":
        return cls(parsed.sender, parsed.date, parsed.text, parsed.recipients)


@dataclass(frozen=True)
class Stored:
    """The keys of the messages in each segment, by the segment's name. No message is in two.

    The `outdated` segments have the features of an earlier release. They serve until their mail is met again.
    """

    keys: dict[str, list[bytes]]
    outdated: Set[str] = field(default_factory=frozenset)

    @classmethod
    def of(cls, state: State) -> "Stored":
        keys = {name: read_keys(state.path(name)) for name in state.manifest.segments}
        return cls(keys, {name for name in keys if _features_version(state.path(name)) != FEATURES_VERSION})

    def all_keys(self) -> set[bytes]:
        return set().union(*self.keys.values())

    def outdated_keys(self) -> set[bytes]:
        return set().union(*(self.keys[name] for name in self.outdated))

    def rows(self, name: str, wanted: Collection[bytes]) -> Ints:
        return np.flatnonzero([key in wanted for key in self.keys[name]])

    def captions(self, state: State, wanted: Set[bytes] | None = None) -> dict[bytes, Caption]:
        """Return the captions of all messages, or at least of those that are wanted."""
        return {
            key: caption
            for name, keys in self.keys.items()
            if wanted is None or not wanted.isdisjoint(keys)
            for key, caption in zip(keys, read_captions(state.path(name)), strict=True)
        }

    def extended(self, state: State, places: Iterable[Place]) -> tuple["Stored", list[Place]]:
        """Parse the messages that are new or outdated. Also return the places that have lost theirs."""
        known = self.all_keys() - self.outdated_keys()
        new = [place for place in places if place.key not in known and not is_remote(place.path)]
        calls = [([state.new_name() for _ in _cut(task, SEGMENT_ROWS)], task) for task in _tasks(new)]
        keys = dict(self.keys)
        for written in run_tasks(partial(_parse, state.folder, SEGMENT_ROWS), calls, title="Parsing"):
            keys.update(written)
            known.update(*written.values())
        stored = Stored(keys, self.outdated)
        for name in sorted(self.outdated):
            if not known.isdisjoint(keys[name]):
                stored = stored._rewritten(state, {name: self.rows(name, set(keys[name]) - known)})
        return stored, [place for place in new if place.key not in known]

    def compacted(self, state: State, wanted: Set[bytes]) -> "Stored":
        """Rewrite the segments that hold other messages, and the small ones that frequent syncs leave."""
        stored = self
        for name, keys in self.keys.items():
            if not all(map(wanted.__contains__, keys)):
                stored = stored._rewritten(state, {name: self.rows(name, wanted)})
        sizes = {name: len(keys) for name, keys in stored.keys.items() if name not in stored.outdated}
        small = {name: size for name, size in sizes.items() if size < SEGMENT_ROWS // 4}
        if len(small) > _MAX_SMALL_SEGMENTS:
            groups = dict(zip(small, np.cumsum(list(small.values())) // SEGMENT_ROWS, strict=True))
            for _, names in groupby(small, key=groups.get):
                stored = stored._rewritten(state, {name: np.arange(small[name]) for name in names})
        return stored

    def _rewritten(self, state: State, rows: dict[str, Ints]) -> "Stored":
        """Put one segment with these rows in the place of their segments."""
        parts = {state.path(name): held for name, held in rows.items() if len(held)}
        keys, outdated = {}, set(self.outdated - rows.keys())
        for name, held in self.keys.items():
            if name not in rows:
                keys[name] = held
            elif parts:
                merged = state.new_name()
                keys[merged], parts = _merge(parts, state.path(merged)), {}
                outdated.update([merged] if name in self.outdated else [])
        return Stored(keys, outdated)


def _features_version(segment: str) -> int:
    return read_json(f"{segment}/counts.json").get("features", 1)


def read_counts(segment: str) -> Matrix:
    layout = read_json(f"{segment}/counts.json")
    return read_csr(f"{segment}/counts", layout["shape"], layout["arrays"])


def read_keys(segment: str) -> list[bytes]:
    return unpack_keys(read_array(f"{segment}/keys"))


def read_captions(segment: str) -> list[Caption]:
    columns = read_piece(segment)
    return list(map(Caption, *(columns[name] for name in Caption._fields)))


def read_excerpts(segment: str, rows: Iterable[int]) -> list[Excerpt | None]:
    """A message that was parsed for version 1 of the state has none."""
    packed = _packed_excerpts(segment, rows)
    return [Excerpt(*json.loads(zlib.decompress(one))) if one else None for one in packed]


def _packed_excerpts(segment: str, rows: Iterable[int]) -> list[bytes]:
    if not os.path.isdir(f"{segment}/excerpts"):
        return [b"" for _ in rows]
    content, bounds = read_array(f"{segment}/excerpts"), read_array(f"{segment}/excerpt_bounds")
    return [content[bounds[row] : bounds[row + 1]].tobytes() for row in rows]


def _write(
    segment: str,
    keys: Sequence[bytes],
    captions: Sequence[Caption],
    excerpts: Sequence[bytes],
    counts: Matrix,
    features: int,
) -> None:
    write_array(f"{segment}/excerpts", np.frombuffer(b"".join(excerpts), np.uint8))
    write_array(f"{segment}/excerpt_bounds", np.cumsum([0, *map(len, excerpts)]))
    arrays = write_csr(f"{segment}/counts", counts)
    write_json(f"{segment}/counts.json", {"shape": counts.shape, "arrays": arrays, "features": features})
    write_array(f"{segment}/keys", pack_keys(keys))
    columns = map(list, zip(*captions, strict=True))
    write_piece(segment, dict(zip(Caption._fields, columns, strict=True)))


def _merge(parts: dict[str, Ints], merged: str) -> list[bytes]:
    keys, captions, excerpts = [], [], []
    for segment, rows in parts.items():
        keys += list(map(read_keys(segment).__getitem__, rows))
        captions += list(map(read_captions(segment).__getitem__, rows))
        excerpts += _packed_excerpts(segment, rows)
    counts = stack_rows([read_counts(segment)[rows] for segment, rows in parts.items()])
    _write(merged, keys, captions, excerpts, counts, min(map(_features_version, parts)))
    return keys


def _tasks(places: Sequence[Place]) -> Iterator[Sequence[Place]]:
    loose: list[Place] = []
    for path, group in groupby(places, key=lambda place: place.path):
        held = list(group)
        if len(held) > _TASKS_PER_GZIP * SEGMENT_ROWS and is_compressed(path):
            yield from _cut(held, -(-len(held) // _TASKS_PER_GZIP))
        else:
            loose += held
    yield from _cut(loose, SEGMENT_ROWS)


def _cut(places: Sequence[Place], size: int) -> Iterator[Sequence[Place]]:
    return (places[start : start + size] for start in range(0, len(places), size))


def _parse(folder: str, size: int, names: Sequence[str], places: Sequence[Place]) -> dict[str, list[bytes]]:
    written = {}
    messages = read_again(places)
    for name in names:
        keys: list[bytes] = []
        captions: list[Caption] = []
        excerpts: list[bytes] = []
        counts = count_words(_noting(islice(messages, size), keys, captions, excerpts))
        if keys:
            _write(f"{folder}/{name}", keys, captions, excerpts, counts, FEATURES_VERSION)
            written[name] = keys
    return written


def _noting(
    messages: Iterable[tuple[bytes, bytes]], keys: list[bytes], captions: list[Caption], excerpts: list[bytes]
) -> Iterator[list[bytes]]:
    """Yield one message's words at a time, since a batch of them would be large, and note the rest."""
    for key, raw in messages:
        parsed = read_message(raw)
        keys.append(key)
        captions.append(Caption(parsed.message_id, parsed.subject, parsed.problem or ""))
        # Level 0 only frames it: saving 500 bytes of so short a text would cost 7% as much as parsing.
        excerpts.append(zlib.compress(json.dumps(Excerpt.of(parsed)).encode(), 0))
        yield parsed.words


def read_again(places: Sequence[Place]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and bytes of each message that is still where it was found."""
    for path, held in groupby(places, key=lambda place: place.path):
        with suppress(*READ_ERRORS), open_mail(path) as file:
            for place in held:
                file.seek(max(place.offset, 0))
                raw = file.read(place.length)
                if message_key(bare(raw)) == place.key:
                    yield place.key, raw

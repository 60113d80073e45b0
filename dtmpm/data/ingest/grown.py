"""Rows without ids that a store already has, because their file has grown or overlaps an earlier one.

Two rows may be equal by chance, so a row never counts as stored on its own: only as one of a run of rows
in the same order, or of a whole file whose rows differ from each other. Stored rows keep their numbers.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.data.ingest.prints import prints_of, row_prints
from dtmpm.data.readers.base import HELD
from dtmpm.data.store.segments import Segment, first_rows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError

_PROBED_ROWS = 32
_LEAST_ROWS = 10  # Fewer may be equal by chance.
_MOSTLY_DISTINCT = 0.9

Entries = list[dict[str, Any]]  # What the manifest says of some files.


class RowMatches(NamedTuple):
    """Row `own[i]` of the new ones is row `stored[i]` of the store."""

    own: Ints
    stored: Ints


class _Sketch(NamedTuple):
    """Enough of a stored file to rule it out unread: the prints of a few rows, and the `total` of all.

    The total is unknown until the file has been read whole. Then rows that repeat are no longer `probes`.
    """

    probes: Ints
    total: int | None = None

    @classmethod
    def of(cls, prints: Ints) -> "_Sketch":
        _, firsts, counts = np.unique(prints, return_index=True, return_counts=True)
        is_distinct = len(firsts) >= _MOSTLY_DISTINCT * len(prints)
        single = np.sort(firsts[(counts == 1) & is_distinct])
        return cls(prints[single[_spread(len(single))]], int(prints.sum()))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "_Sketch":
        return cls(np.frombuffer(b64decode(saved["probes"]), "<u8"), saved["total"])

    def to_json(self) -> dict[str, Any]:
        return {"probes": b64encode(self.probes.astype("<u8").tobytes()).decode(), "total": self.total}


@dataclass
class _StoredFile:
    number: int
    url: str
    start: int
    n_rows: int
    segments: list[Segment]
    sketch: _Sketch


@dataclass
class _Unmatched:
    """The `rows` of a new file that have not been found in the store, and their prints."""

    rows: Ints
    prints: Ints

    @cached_property
    def _sums(self) -> Ints:
        return np.append(np.uint64(0), self.prints.cumsum())

    @cached_property
    def _distinct(self) -> Ints:
        return np.unique(self.prints)

    @property
    def are_mostly_distinct(self) -> bool:
        return len(self._distinct) >= _MOSTLY_DISTINCT * len(self.prints)

    def hold_a_probe(self, file: _StoredFile) -> bool:
        probes = file.sketch.probes
        return bool((self._distinct.take(self._distinct.searchsorted(probes), mode="clip") == probes).any())

    def may_hold(self, file: _StoredFile, start: int) -> bool:
        """Whether the rows from `start` on add up to the file's."""
        if not 0 <= start <= len(self.rows) - file.n_rows:
            return False
        return (int(self._sums[start + file.n_rows]) - int(self._sums[start])) % 2**64 == file.sketch.total


def is_one_row_repeated(url: str, segments: Sequence[Segment]) -> bool:
    """Such a file, as a flood of equal events gives, may well equal another one by chance."""
    prints = prints_of(url, segments[:1])
    return (
        len(prints) >= _LEAST_ROWS and not _is_telling(prints) and not _is_telling(prints_of(url, segments))
    )


def find_known_rows(
    old: Store, new: Mapping[str, Sequence[Segment]], entries: Entries
) -> tuple[RowMatches, Entries, Entries]:
    """`new` holds each file's segments. Also return the stored files' entries and these, with sketches."""
    stored, places, sketched = _stored_files(old), [], []
    for (url, segments), entry in zip(new.items(), entries, strict=True):
        prints = prints_of(old.url, segments)
        places.append(_places(old.url, stored, url, prints))
        sketched.append({**entry, "sketch": _Sketch.of(prints[places[-1] < 0]).to_json()})
    earlier = list(old.manifest["files"])
    for file in stored:
        earlier[file.number] = {**earlier[file.number], "sketch": file.sketch.to_json()}
    own = np.flatnonzero((found := np.concatenate(places)) >= 0)
    return RowMatches(own, found[own]), earlier, sketched


def _stored_files(store: Store) -> list[_StoredFile]:
    """Without ids no row is ever taken out, so the files lie end to end."""
    entries = store.manifest["files"]
    starts = np.cumsum([0, *(entry["rows"] for entry in entries)]).tolist()
    cuts = np.searchsorted(first_rows(store.segments), starts).tolist()
    held = {at: store.segments[cuts[at] : cuts[at + 1]] for at, entry in enumerate(entries) if entry["rows"]}
    sketches = {at: _Sketch.from_json(entries[at]["sketch"]) for at in held if "sketch" in entries[at]}
    lacking = [at for at in held if at not in sketches]
    probed = run_tasks(partial(_probe, store.url), [(held[at],) for at in lacking], title=None)
    sketches.update(zip(lacking, probed, strict=True))
    return [
        _StoredFile(at, entries[at]["url"], starts[at], entries[at]["rows"], held[at], sketches[at])
        for at in held
    ]


def _probe(url: str, segments: Sequence[Segment]) -> _Sketch:
    ends = [segments[at] for at in dict.fromkeys([0, len(segments) - 1])]
    return _Sketch(
        np.concatenate([row_prints(url, end, _spread(end.n_rows), verifies=False) for end in ends])
    )


def _spread(n_rows: int) -> Ints:
    return np.linspace(0, n_rows - 1, min(n_rows, _PROBED_ROWS)).astype(np.intp)


def _places(store: str, stored: list[_StoredFile], url: str, prints: Ints) -> Ints:
    """Return where the store has each row of a new file, or -1."""
    rest, places = _Unmatched(np.arange(len(prints)), prints), np.full(len(prints), -1)
    for file in stored:
        if file.sketch.total is None and rest.hold_a_probe(file):
            file.sketch = _Sketch.of(prints_of(store, file.segments))
    latest = next((file for file in reversed(stored) if file.url == url), None)
    has_grown = is_name_reused = False
    for at, file in enumerate(stored):
        is_namesake = file.url == url != HELD
        starts = [start for start in (0, len(rest.rows) - file.n_rows) if rest.may_hold(file, start)]
        # A few rows, or copies of one, count as stored only if something else speaks for it.
        if not (
            has_grown
            or (is_namesake and (file.n_rows < _LEAST_ROWS or not is_name_reused))
            or (file is latest and file.n_rows == len(prints))
        ):
            starts = [start for start in starts if _is_telling(_run(rest, start, islice(stored, at, None)))]
        own: Ints = np.empty(0, np.intp)
        if starts or (rest.are_mostly_distinct and rest.hold_a_probe(file)):
            own, theirs = _shared(rest.prints, prints_of(store, file.segments), starts, url, file.url)
            places[rest.rows[own]] = file.start + theirs
        if len(own) == len(rest.rows):
            break
        if len(own):
            rest = _Unmatched(np.delete(rest.rows, own), np.delete(rest.prints, own))
            has_grown = has_grown or _is_telling(prints[places >= 0])
        is_name_reused |= is_namesake and not len(own)
    return places


def _run(rest: _Unmatched, start: int, files: Iterator[_StoredFile]) -> Ints:
    """Return the prints from `start` for as long as they seem to be these files, end to end."""
    stop = start
    for file in files:
        if not rest.may_hold(file, stop):
            break
        stop += file.n_rows
    return rest.prints[start:stop]


def _is_telling(prints: Ints) -> bool:
    """Whether the same rows in the same order would be no chance."""
    return len(prints) >= _LEAST_ROWS and bool((prints != prints[0]).any())


def _shared(new: Ints, stored: Ints, starts: Sequence[int], url: str, stored_url: str) -> tuple[Ints, Ints]:
    """Return the places in each of the rows that two files share. The new may have the other at `starts`."""
    whole = np.arange(len(stored))
    for start in starts:
        if np.array_equal(new[start : start + len(stored)], stored):
            return start + whole, whole
    nothing = whole[:0], whole[:0]
    if any(len(np.unique(prints)) < _MOSTLY_DISTINCT * len(prints) for prints in (new, stored)):
        return nothing
    _, own, theirs = np.intersect1d(_numbered(new), _numbered(stored), True, return_indices=True)
    if len(own) < _LEAST_ROWS:
        return nothing
    if len(own) == min(len(new), len(stored)):
        return own, theirs
    # A window that has moved on, as "the last 30 days" does, begins where the other file ends.
    shift = int(np.median(theirs - own))
    run = np.arange(max(-shift, 0), min(len(new), len(stored) - shift))
    if len(run) >= _LEAST_ROWS and np.array_equal(new[run], stored[run + shift]):
        return run, run + shift
    if 2 * len(own) > min(len(new), len(stored)):
        raise InputError(
            f"{url} has {len(own):,} of the {len(stored):,} rows that are already stored from {stored_url}, "
            "and the others have changed or are gone. Without ids, a changed row cannot be told from a new "
            "one, so nothing was added. Ingest all the files again with --overwrite, and --id if you can."
        )
    return nothing


def _numbered(prints: Ints) -> Ints:
    """Tell the first, second and later copies of a row apart."""
    order = np.argsort(prints, kind="stable")
    numbered = prints.copy()
    numbered[order] += (np.arange(len(order)) - np.searchsorted(prints[order], prints[order])).astype(
        np.uint64
    )
    return numbered

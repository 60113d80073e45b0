"""Rows without ids that a store already has, because their file has grown or overlaps an earlier one.

Two rows may be equal by chance, so a row never counts as stored on its own: only as one of a run of rows
in the same order, or of a whole file whose rows differ from each other. Stored rows keep their numbers.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.ingest.updating import relabelled, without_rows
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.readers.columns import Numbers, Values, Words
from dtmpm.data.readers.spelling import MISSING
from dtmpm.data.store.manifest import Transaction
from dtmpm.data.store.segments import Segment, SegmentRows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError

_PROBED_ROWS = 32
_LEAST_ROWS = 10  # Fewer may be equal by chance.
_MOSTLY_DISTINCT = 0.9


class RowMatches(NamedTuple):
    """Row `own[i]` of a file is row `stored[i]` of the store."""

    own: Ints
    stored: Ints


class _StoredFile(NamedTuple):
    url: str
    start: int
    segments: list[Segment]


def find_known_rows(old: Store, new: Mapping[str, Sequence[Segment]]) -> dict[str, RowMatches]:
    """`new` holds each file's segments. A stored file is read whole only if a few of its rows recur."""
    stored = list(_stored_files(old))
    probes = list(run_tasks(partial(_probe, old.url), [(file.segments,) for file in stored], title=None))
    known = {}
    for url, segments in new.items():
        prints = _prints_of(old.url, segments)
        recurring = prints[np.isin(prints, np.concatenate(probes))]
        places = np.full(len(prints), -1)
        for file, probe in zip(stored, probes, strict=True):
            if np.isin(probe, recurring).any() and len(rest := np.flatnonzero(places < 0)):
                own, theirs = _shared(prints[rest], _prints_of(old.url, file.segments), url, file.url)
                places[rest[own]] = file.start + theirs
        if len(own := np.flatnonzero(places >= 0)):
            known[url] = RowMatches(own, places[own])
    return known


def _stored_files(store: Store) -> Iterator[_StoredFile]:
    """Without ids no row is ever taken out, so the files lie end to end."""
    starts, start = _starts(store.segments), 0
    for file in store.manifest["files"]:
        first, last = np.searchsorted(starts, [start, start + file["rows"]])
        if file["rows"]:
            yield _StoredFile(file["url"], start, store.segments[first:last])
        start += file["rows"]


def _starts(segments: Sequence[Segment]) -> list[int]:
    return list(accumulate((segment.n_rows for segment in segments), initial=0))


def _shared(new: Ints, stored: Ints, url: str, stored_url: str) -> tuple[Ints, Ints]:
    """Return the places in each of the rows that a new and a stored file share."""
    whole = np.arange(len(stored))
    if url == stored_url or (len(stored) >= _LEAST_ROWS and (stored != stored[0]).any()):
        for start in (0, max(len(new) - len(stored), 0)):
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


def _probe(url: str, segments: Sequence[Segment]) -> Ints:
    ends = dict.fromkeys([0, len(segments) - 1])
    rows = {at: np.linspace(0, segments[at].n_rows - 1, _PROBED_ROWS).astype(np.intp) for at in ends}
    return np.concatenate([_prints(url, segments[at], rows[at]) for at in ends])


def _prints_of(url: str, segments: Sequence[Segment]) -> Ints:
    calls = [(segment, slice(None)) for segment in segments]
    return np.concatenate(list(run_tasks(partial(_prints, url), calls, title=None)))


def _prints(url: str, segment: Segment, chosen: slice | Ints) -> Ints:
    """Hash each row's values, but not its label. A gap adds nothing, since an empty column is not stored."""
    rows = SegmentRows(url, segment, chosen, verifies=isinstance(chosen, slice))
    if rows.is_sparse:
        X = rows.sparse()
        cells = _hashed(_hashed(X.data.astype(np.float64)) * (2 * X.indices.astype(np.uint64) + np.uint64(1)))
        return np.diff(np.append(np.uint64(0), cells.cumsum())[X.indptr])
    prints = np.zeros(rows.n_rows, np.uint64)
    for name in rows.names:
        prints += _hashed(_cell_prints(rows.column(name)) * np.uint64(2 * crc32(name.encode()) + 1))
    return prints


def _cell_prints(column: Values) -> Ints:
    if isinstance(column, Words):
        is_gap = np.asarray(pc.is_in(pc.utf8_lower(column.spellings), pa.array(list(MISSING))))
        return (_hashed(column.spellings.to_numpy(zero_copy_only=False)) * ~is_gap)[column.codes]
    if isinstance(column, Numbers):
        return (_hashed(column.values.astype(np.float64)) | np.uint64(1)) * ~np.isnan(column.values)
    weights = _hashed(np.arange(column.values.shape[1]) + 1) | np.uint64(1)
    return _hashed(column.values.ravel()).reshape(column.values.shape) @ weights


def _hashed(values: np.ndarray) -> Ints:
    """Zero stays zero."""
    from pandas.util import hash_array

    return hash_array(values, categorize=False)


def skip_known_rows(
    change: Transaction,
    old: Store,
    new: Mapping[str, Sequence[Segment]],
    known: Mapping[str, RowMatches],
    classes: list[str],
    rule: LabelRule,
) -> tuple[list[Segment], int]:
    """Return all the segments of the next generation, and how many stored rows took a new label."""
    folder = change.new_folder()
    added: list[Segment | None] = []
    calls, places, stored = [], [], []
    for url, segments in new.items():
        for number, among, rows in _by_segment(segments, known[url].own) if url in known else ():
            places.append(len(added) + number)
            calls.append((segments[number], rows, f"{folder}/new-{places[-1]}"))
            stored.append(known[url].stored[among])
        added += segments
    results = list(run_tasks(partial(without_rows, old.url, classes, rule), calls, title=None))
    for place, (rest, _) in zip(places, results, strict=True):
        added[place] = rest
    labels = np.concatenate([labels for _, labels in results])
    labelled, labels = np.concatenate(stored)[labels != UNLABELED], labels[labels != UNLABELED]
    groups = list(_by_segment(old.segments, labelled))
    updates = [(old.segments[at], rows, labels[among], f"{folder}/old-{at}") for at, among, rows in groups]
    outcomes = run_tasks(partial(_take_labels, old.url, classes, rule), updates, title=None)
    kept, n_relabelled = list(old.segments), 0
    for (number, _, _), (segment, count) in zip(groups, outcomes, strict=True):
        kept[number] = segment
        n_relabelled += count
    return [*kept, *filter(None, added)], n_relabelled


def _by_segment(segments: Sequence[Segment], rows: Ints) -> Iterator[tuple[int, Ints, Ints]]:
    """Yield the number of each segment that holds some of the rows, which they are, and where in it."""
    starts = _starts(segments)
    owners = np.searchsorted(starts, rows, side="right") - 1
    for number in np.unique(owners).tolist():
        among = np.flatnonzero(owners == number)
        yield number, among, rows[among] - starts[number]


def _take_labels(
    url: str, classes: list[str], rule: LabelRule, segment: Segment, chosen: Ints, labels: Ints, path: str
) -> tuple[Segment, int]:
    rows = SegmentRows(url, segment, slice(None))
    differs = rows.labels(classes, rule)[chosen] != labels
    if not differs.any():
        return segment, 0
    numbers = np.full(segment.n_rows, UNLABELED)
    numbers[chosen[differs]] = labels[differs]
    return relabelled(rows, numbers, classes, path), int(differs.sum())

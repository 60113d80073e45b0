"""Join appended segments to a store's: rows that it has stay in place, and changed ones are replaced."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.ingest.grown import RowMatches, find_known_rows
from dtmpm.data.ingest.prints import prints_of, row_prints
from dtmpm.data.ingest.updating import NewIds, Overlap, find_overlap, relabelled, replace_rows, without_rows
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.store.manifest import Transaction
from dtmpm.data.store.segments import Segment, SegmentRows, first_rows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks

_NEW = -1  # In place of a stored row, for one that repeats another of the new ones.
_NO_MATCHES = RowMatches(np.empty(0, np.intp), np.empty(0, np.intp))


class Merged(NamedTuple):
    """The next generation's segments, the manifest's entries of its files, and what to tell the user."""

    segments: list[Segment]
    stored_files: list[dict[str, Any]]
    new_files: list[dict[str, Any]]
    n_replaced: int
    outcome: list[str]


def merge(
    change: Transaction,
    old: Store,
    new: Mapping[str, Sequence[Segment]],
    entries: list[dict[str, Any]],
    classes: list[str],
    rule: LabelRule,
    *,
    update: bool,
) -> Merged:
    """`new` holds each file's segments, and `entries` describes those files."""
    added = [segment for segments in new.values() for segment in segments]
    stored_files = old.manifest["files"]
    changed: Overlap = {}
    if old.manifest["id_type"] is None:
        known, stored_files, entries = find_known_rows(old, new, entries)
    else:
        overlap, repeats = find_overlap(old, NewIds(old, new), update=update)
        known, changed = _split_overlap(old, added, overlap)
        known = RowMatches(
            np.append(known.own, repeats), np.append(known.stored, np.full(len(repeats), _NEW))
        )
    kept, added, n_labelled = _skip_known_rows(change, old, added, known, classes, rule)
    skipped = np.unique(known.own)
    counts = np.diff(np.searchsorted(skipped, np.cumsum([0, *(entry["rows"] for entry in entries)]))).tolist()
    entries = [{**entry, "rows": entry["rows"] - n} for entry, n in zip(entries, counts, strict=True)]
    outcome = [
        f"{count:,} rows of {url} are already in the store, and were skipped."
        for url, count in zip(new, counts, strict=True)
        if count
    ]
    outcome += [f"Stored rows that came with a new label: {n_labelled:,}."] * bool(n_labelled)
    if not changed:
        return Merged(kept + added, stored_files, entries, 0, outcome)
    changed = {
        at: (rows, places - np.searchsorted(skipped, places)) for at, (rows, places) in changed.items()
    }
    segments, n_replaced, n_relabelled = replace_rows(change, kept, added, changed, classes, rule)
    outcome += [f"Replaced rows that came with another label: {n_relabelled:,}."] * bool(n_relabelled)
    return Merged(segments, stored_files, entries, n_replaced, outcome)


def _split_overlap(old: Store, new: list[Segment], overlap: Overlap) -> tuple[RowMatches, Overlap]:
    """Part the rows that come again as they are stored from those that have changed."""
    if not overlap:
        return _NO_MATCHES, {}
    prints, starts = prints_of(old.url, new), first_rows(old.segments)
    calls = [(old.segments[number], rows) for number, (rows, _) in overlap.items()]
    stored_prints = run_tasks(partial(row_prints, old.url), calls, title="Comparing rows")
    differs = np.zeros(len(prints), bool)  # If several stored rows have its id, from any of them.
    for (_, places), theirs in zip(overlap.values(), stored_prints, strict=True):
        differs[places[prints[places] != theirs]] = True
    own = np.concatenate([places for _, places in overlap.values()])
    stored = np.concatenate([starts[number] + rows for number, (rows, _) in overlap.items()])
    changed = {
        number: (rows[differs[places]], places[differs[places]])
        for number, (rows, places) in overlap.items()
        if differs[places].any()
    }
    return RowMatches(own[~differs[own]], stored[~differs[own]]), changed


def _skip_known_rows(
    change: Transaction,
    old: Store,
    new: list[Segment],
    known: RowMatches,
    classes: list[str],
    rule: LabelRule,
) -> tuple[list[Segment], list[Segment], int]:
    """Return the stored segments with any new labels, the rest of the `new`, and how many labels are new."""
    if not len(known.own):
        return old.segments, new, 0
    folder = change.new_folder()
    added: list[Segment | None] = list(new)
    labels = np.full(len(known.own), UNLABELED)
    groups = _by_segment(new, known.own)
    calls = [(new[number], rows, f"{folder}/new-{number}") for number, _, rows in groups]
    results = run_tasks(partial(without_rows, old.url, classes, rule), calls, title=None)
    for (number, among, _), result in zip(groups, results, strict=True):
        added[number], labels[among] = result
    is_told = (labels != UNLABELED) & (known.stored != _NEW)
    groups, labels = _by_segment(old.segments, known.stored[is_told]), labels[is_told]
    updates = [(old.segments[at], rows, labels[among], f"{folder}/old-{at}") for at, among, rows in groups]
    outcomes = run_tasks(partial(_take_labels, old.url, classes, rule), updates, title=None)
    kept, n_relabelled = list(old.segments), 0
    for (number, _, _), (segment, count) in zip(groups, outcomes, strict=True):
        kept[number] = segment
        n_relabelled += count
    return kept, list(filter(None, added)), n_relabelled


def _by_segment(segments: Sequence[Segment], rows: Ints) -> list[tuple[int, Ints, Ints]]:
    """Return the number of each segment that holds some of the rows, which they are, and where in it."""
    starts = first_rows(segments)
    owners = np.searchsorted(starts, rows, side="right") - 1
    order = np.argsort(owners, kind="stable")
    numbers, cuts = np.unique(owners[order], return_index=True)
    groups = zip(numbers.tolist(), np.split(order, cuts[1:]), strict=False)
    return [(number, among, rows[among] - starts[number]) for number, among in groups]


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

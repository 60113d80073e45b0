"""New rows whose ids a store already has: refuse them, or let them replace the stored ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.ids import WantedIds, first_repeat, joined, loose_ids, positions_among
from dtmpm.data.labels.classes import class_numbers
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.readers.columns import Words
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.manifest import Transaction
from dtmpm.data.store.segment_writer import copy_rows
from dtmpm.data.store.segments import Segment, SegmentRows, first_rows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError

# For some stored segments, by number: their rows that have a new row's id, and where that row is.
Overlap = dict[int, tuple[Ints, Ints]]


class Update(NamedTuple):
    """All the segments of the next generation, and how many rows were replaced or got another label."""

    segments: list[Segment]
    n_replaced: int
    n_relabelled: int


def find_overlap(old: Store, new: Mapping[str, Sequence[Segment]], *, update: bool) -> Overlap:
    """`new` holds each file's segments. Their ids, but not the store's, are all in memory at once."""
    blocks = _read_ids(old.url, [segment for segments in new.values() for segment in segments])
    are_text = [pa.types.is_string(block.type) for block in blocks] + [old.manifest["id_type"] == "string"]
    ids = joined(list(blocks), as_text=any(are_text))
    ends = np.cumsum([sum(segment.n_rows for segment in segments) for segments in new.values()])

    def file_of(place: int) -> str:
        return list(new)[np.searchsorted(ends, place, "right")]

    if (update or len(new) > 1) and (repeat := first_repeat(ids)):
        first, second = map(file_of, repeat)
        if update or first != second:
            where = f"twice in {first}" if first == second else f"in both {first} and {second}"
            raise InputError(
                f"Id {quoted(str(ids[repeat[0]]))} is {where}. Keep one of the rows, or add one file at a "
                "time, so that the later one updates the other."
            )
    wanted = WantedIds(ids)
    near = [number for number, segment in enumerate(old.segments) if wanted.may_be_in(segment.id_ranges)]
    overlap = _matches(old, near, ids, loosely=False)
    if len(set(are_text)) > 1:  # As when a spreadsheet has made 7 of 007.
        for number, (rows, places) in _matches(old, near, ids, loosely=True).items():
            respelt = np.isin(places, np.concatenate([[], *(at for _, at in overlap.values())]), invert=True)
            if respelt.any():
                stored = SegmentRows(old.url, old.segments[number], rows[respelt]).ids()[0]
                raise InputError(
                    f"{file_of(place := places[respelt][0])} has id {quoted(str(ids[place]))} where "
                    f"{old.url} has {quoted(str(stored))}. Write the ids as the store has them."
                )
    if overlap and not update:
        places = np.unique(np.concatenate([places for _, places in overlap.values()]))
        others = f" and {len(places) - 1:,} more of the new ids" * (len(places) > 1)
        raise InputError(
            f"{old.url} already has id {quoted(str(ids[places[0]]))} of {file_of(places[0])}{others}, so "
            "nothing was added. Add --update to replace those rows."
        )
    return overlap


def _read_ids(url: str, segments: Sequence[Segment]) -> list[pa.Array]:
    return list(run_tasks(partial(_ids, url), [(segment,) for segment in segments], title=None))


def _ids(url: str, segment: Segment) -> pa.Array:
    return SegmentRows(url, segment, slice(None)).ids()


def _matches(old: Store, numbers: list[int], ids: pa.ChunkedArray, *, loosely: bool) -> Overlap:
    if not numbers:
        return {}
    blocks = run_tasks(partial(_ids, old.url), [(old.segments[at],) for at in numbers], title="Matching ids")
    if loosely:
        ids, blocks = loose_ids(ids), (loose_ids(block.cast(pa.string())) for block in blocks)
    return {
        number: (rows, places[rows])
        for number, places in zip(numbers, positions_among(ids, blocks), strict=True)
        if len(rows := np.flatnonzero(places >= 0))
    }


def replace_rows(
    change: Transaction,
    old: list[Segment],
    new: list[Segment],
    overlap: Overlap,
    classes: list[str],
    rule: LabelRule,
) -> Update:
    """Take the replaced rows out of their segments. A new row without a label gets that of the old one.

    The new rows go at the end, so each segment is read once, in whatever order the rows come.
    """
    folder = change.new_folder()
    starts = first_rows(new)
    carried = np.full(starts[-1], UNLABELED, np.int16)
    calls = [(old[number], rows, f"{folder}/old-{number}") for number, (rows, _) in overlap.items()]
    results = run_tasks(partial(without_rows, change.url, classes, rule), calls, title="Replacing rows")
    kept: list[Segment | None] = list(old)
    for (number, (_, places)), (rest, labels) in zip(overlap.items(), results, strict=True):
        kept[number] = rest
        carried[places[labels != UNLABELED]] = labels[labels != UNLABELED]
    calls = [
        (segment, carried[starts[number] : starts[number + 1]], f"{folder}/new-{number}")
        for number, segment in enumerate(new)
    ]
    labelled = list(run_tasks(partial(_with_labels, change.url, classes, rule), calls, title=None))
    return Update(
        [*filter(None, kept), *(segment for segment, _ in labelled)],
        sum(len(rows) for rows, _ in overlap.values()),
        sum(count for _, count in labelled),
    )


def without_rows(
    url: str, classes: list[str], rule: LabelRule, segment: Segment, rows: Ints, path: str
) -> tuple[Segment | None, Ints]:
    """Return a copy of the other rows, if there are any, and the labels of these."""
    labels = SegmentRows(url, segment, rows).labels(classes, rule)
    rest = SegmentRows(url, segment, np.delete(np.arange(segment.n_rows), rows))
    return copy_rows(rest, path, rest.spellings()) if rest.n_rows else None, labels


def _with_labels(
    url: str, classes: list[str], rule: LabelRule, segment: Segment, carried: Ints, path: str
) -> tuple[Segment, int]:
    if (carried == UNLABELED).all():
        return segment, 0
    rows = SegmentRows(url, segment, slice(None))
    own = rows.labels(classes, rule)
    n_relabelled = int(np.count_nonzero((own != carried) & (own != UNLABELED) & (carried != UNLABELED)))
    if not (inherits := (own == UNLABELED) & (carried != UNLABELED)).any():
        return segment, n_relabelled
    return relabelled(rows, np.where(inherits, carried, UNLABELED), classes, path), n_relabelled


def relabelled(rows: SegmentRows, numbers: Ints, classes: list[str], path: str) -> Segment:
    """Copy the rows with these classes. Where there is none, a row keeps its label."""
    codes, spellings = rows.spellings()
    codes = np.where(numbers != UNLABELED, numbers.astype(np.int64) + len(spellings), codes)
    labels = pa.concat_arrays([spellings, pa.array(classes, pa.string())]).take(codes)
    return copy_rows(rows, path, Words.of(labels))


def recount(spellings: Mapping[str, int], classes: list[str], rule: LabelRule) -> dict[str, int]:
    """Return the rows of each class that still has some."""
    numbers = class_numbers(spellings, classes, rule) + 1
    counts = np.bincount(numbers, list(spellings.values()), len(classes) + 1)[1:]
    return {name: int(count) for name, count in zip(classes, counts, strict=True) if count}

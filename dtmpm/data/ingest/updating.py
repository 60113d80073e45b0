"""New rows whose ids a store already has: refuse them, or let them replace the stored ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.ids import WantedIds, joined, loose_ids, positions_among, undressed_numbers
from dtmpm.data.ingest.prints import prints_of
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

_NUMBER = r"^-?\d[\d.,]*$"
_MANGLED_NUMBER = r"^-?(\d+([.,]\d+)?[eE]\+\d+|[1-9]\d{0,2}(\.\d{3})+|\d{16,}[.,]0+)$"

# For some stored segments, by number: their rows that have a new row's id, and where that row is.
Overlap = dict[int, tuple[Ints, Ints]]


class Update(NamedTuple):
    """All the segments of the next generation, and how many rows were replaced or got another label."""

    segments: list[Segment]
    n_replaced: int
    n_relabelled: int


class NewIds:
    """The ids of each file's `new` segments. These, but not the store's, are all in memory at once."""

    def __init__(self, old: Store, new: Mapping[str, Sequence[Segment]]) -> None:
        self.segments = [segment for segments in new.values() for segment in segments]
        blocks = _read_ids(old.url, self.segments)
        are_text = {old.manifest["id_type"] == "string", *(pa.types.is_string(each.type) for each in blocks)}
        self.is_text, self.is_mixed = any(are_text), len(are_text) > 1
        self.values, self.urls = joined(blocks, as_text=self.is_text), list(new)
        self._ends = np.cumsum([sum(segment.n_rows for segment in segments) for segments in new.values()])

    def file_of(self, place: int) -> str:
        return self.urls[np.searchsorted(self._ends, place, "right")]

    def shown(self, place: int) -> str:
        return quoted(str(self.values[place]))


def find_overlap(old: Store, ids: NewIds, *, update: bool) -> tuple[Overlap, Ints]:
    """Also return the places of the new rows that only repeat an earlier new one, and are to be skipped."""
    repeats = _repeats(old, ids, update)
    wanted = WantedIds(ids.values)
    near = [number for number, segment in enumerate(old.segments) if wanted.may_be_in(segment.id_ranges)]
    overlap = _matches(old, near, ids.values)
    if ids.is_text:
        known = np.concatenate([repeats, *(places for _, places in overlap.values())])
        if update or ids.is_mixed:
            _require_one_spelling(old, near, ids, known)
        _require_intact(old, ids, update)
    if overlap and not update:
        places = np.unique(np.concatenate([places for _, places in overlap.values()]))
        others = f" and {len(places) - 1:,} more of the new ids" * (len(places) > 1)
        raise InputError(
            f"{old.url} already has id {ids.shown(places[0])} of {ids.file_of(places[0])}{others}, so "
            "nothing was added. Add --update to replace those rows."
        )
    return overlap, repeats


def _repeats(old: Store, ids: NewIds, update: bool) -> Ints:
    """An update takes equal rows with one id for one row, as exports that overlap give them."""
    if not update and len(ids.urls) == 1:
        return np.empty(0, np.intp)
    firsts = pc.index_in(ids.values, ids.values).to_numpy()
    again = refused = np.flatnonzero(firsts != np.arange(len(firsts)))
    if update and len(again):
        prints = prints_of(old.url, ids.segments)
        labels = np.concatenate([_spelt_labels(old.url, segment) for segment in ids.segments])
        refused = again[(prints[again] != prints[firsts[again]]) | (labels[again] != labels[firsts[again]])]
    for place in refused[:1]:
        first, second = ids.file_of(firsts[place]), ids.file_of(place)
        if update or first != second:
            where = f"twice in {first}" if first == second else f"in both {first} and {second}"
            raise InputError(
                f"Id {ids.shown(place)} is {where}{', with different values' * update}. Keep one of the "
                "rows, or add one file at a time, so that the later one updates the other."
            )
    return again if update else again[:0]


def _spelt_labels(url: str, segment: Segment) -> np.ndarray:
    codes, spellings = SegmentRows(url, segment, slice(None)).spellings()
    return spellings.to_numpy(zero_copy_only=False)[codes]


def _require_one_spelling(old: Store, near: list[int], ids: NewIds, known: Ints) -> None:
    """Refuse a new id that is a stored one respelt, as when a spreadsheet has made 7 of 007.

    Among ids that are all text, 'a7' and 'A7' may well be two, and only '7' and '7.0' are one.
    """
    if not (ids.is_mixed or pc.any(pc.match_substring_regex(ids.values, _NUMBER)).as_py()):
        return
    unknown = np.delete(np.arange(len(ids.values)), known)
    alike = _matches(old, near, ids.values.take(unknown), loose_ids if ids.is_mixed else undressed_numbers)
    for number, (rows, places) in alike.items():
        stored, place = SegmentRows(old.url, old.segments[number], rows).ids()[0], unknown[places[0]]
        raise InputError(
            f"{ids.file_of(place)} has id {ids.shown(place)} where {old.url} has {quoted(str(stored))}. "
            "Write the ids as the store has them."
        )


def _require_intact(old: Store, ids: NewIds, update: bool) -> None:
    """A row whose id is lost would come in as a new one, and the next such row would replace it."""
    if update and (place := pc.index(ids.values, "").as_py()) >= 0:
        raise InputError(f"{ids.file_of(place)} has a row without an id. Give it one, or remove the row.")
    is_mangled = pc.match_substring_regex(ids.values, _MANGLED_NUMBER)
    if old.manifest["id_type"] == "int64" and (place := pc.index(is_mangled, True).as_py()) >= 0:
        raise InputError(
            f"{ids.file_of(place)} has id {ids.shown(place)}, and those of {old.url} are whole numbers. It "
            "may have been rounded or reformatted: write the ids in full, as plain digits."
        )


def _read_ids(url: str, segments: Sequence[Segment]) -> list[pa.Array]:
    return list(run_tasks(partial(_ids, url), [(segment,) for segment in segments], title=None))


def _ids(url: str, segment: Segment) -> pa.Array:
    return SegmentRows(url, segment, slice(None)).ids()


def _matches(
    old: Store, numbers: list[int], ids: pa.ChunkedArray, key: Callable[[pa.Array], pa.Array] | None = None
) -> Overlap:
    if not (numbers and len(ids)):
        return {}
    blocks = run_tasks(partial(_ids, old.url), [(old.segments[at],) for at in numbers], title="Matching ids")
    if key:
        ids, blocks = key(ids), (key(block.cast(pa.string())) for block in blocks)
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

"""What the manifest keeps of all a store's rows, so that an append reads only the segments that change."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from dtmpm.data.encoding import CATEGORY, EMPTY, Column, Encoding, words_of
from dtmpm.data.ingest.writing import count_labels
from dtmpm.data.readers.columns import WORDS, Reading, read_column
from dtmpm.data.readers.tally import KEPT_SPELLINGS, Tally, add_tallies
from dtmpm.data.store.segments import Segment, SegmentRows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks


class Totals(NamedTuple):
    """The rows with each spelling of a label and of some category columns, and the empty columns."""

    labels: Counter[str]
    categories: dict[str, Counter[str]]
    empty: Collection[str]

    @classmethod
    def of(cls, store: Store) -> "Totals":
        if (kept := store.manifest.get("totals")) is None:
            return cls(_count_labels(store.url, store.segments), {}, _empty_columns(store))
        categories = {name: Counter(counts) for name, counts in kept["categories"].items()}
        return cls(Counter(kept["labels"]), categories, kept["empty"])

    def after(self, old: Store, segments: Sequence[Segment]) -> "Totals":
        """Return the totals once the store's segments have become these."""
        added, removed = other_segments(segments, old.segments), other_segments(old.segments, segments)
        columns = [column for column in old.encoding.columns if column.name in self.categories]
        more, fewer = (tally_words(old.url, columns, each) for each in (added, removed))
        categories = {
            name: counts + more[name].spellings - fewer[name].spellings
            for name, counts in self.categories.items()
            if _is_complete(more[name]) and _is_complete(fewer[name])
        }
        labels = self.labels + _count_labels(old.url, added) - _count_labels(old.url, removed)
        return Totals(labels, categories, self.empty)

    def with_tallies(self, tallies: Mapping[str, Tally]) -> "Totals":
        """Each of the `tallies` covers all the rows."""
        complete = {name: tally.spellings for name, tally in tallies.items() if _is_complete(tally)}
        return self._replace(categories=self.categories | complete)

    def to_json(self, encoding: Encoding) -> dict[str, Any]:
        """Only a category that is not hashed is ever counted again."""
        counted = {c.name for c in encoding.columns if c.kind == CATEGORY and not c.buckets}
        empty = set(self.empty)
        return {
            "labels": dict(sorted(self.labels.items())),
            "categories": {
                name: dict(sorted(counts.items()))
                for name, counts in self.categories.items()
                if name in counted and len(counts) <= KEPT_SPELLINGS
            },
            "empty": [c.name for c in encoding.columns if c.kind == EMPTY and c.name in empty],
        }


def other_segments(segments: Sequence[Segment], known: Sequence[Segment]) -> list[Segment]:
    paths = {segment.path for segment in known}
    return [segment for segment in segments if segment.path not in paths]


def _is_complete(tally: Tally) -> bool:
    return tally.spellings.total() == tally.present


def tally_words(
    url: str, columns: Sequence[Column], segments: Sequence[Segment], title: str | None = None
) -> dict[str, Tally]:
    tallies = {column.name: Tally() for column in columns}
    calls = [(segment,) for segment in segments] if columns else []
    for more in run_tasks(partial(_tally_words, url, columns), calls, title=title if calls else None):
        add_tallies(tallies, more)
    return tallies


def _tally_words(url: str, columns: Sequence[Column], segment: Segment) -> dict[str, Tally]:
    rows = SegmentRows(url, segment, slice(None))
    cells = {column.name: pa.DictionaryArray.from_arrays(*words_of(rows, column)) for column in columns}
    return {name: read_column(name, cells[name], Reading(WORDS), None, (0, 0))[1] for name in cells}


def _count_labels(url: str, segments: Sequence[Segment]) -> Counter[str]:
    calls = [(segment,) for segment in segments]
    return sum(run_tasks(partial(_labels, url), calls, title=None), Counter())


def _labels(url: str, segment: Segment) -> Counter[str]:
    return count_labels(SegmentRows(url, segment, slice(None)).spellings())


def _empty_columns(store: Store) -> list[str]:
    names = [column.name for column in store.encoding.columns if column.kind == EMPTY]
    calls = [(segment,) for segment in store.segments] if names else []
    held = {name for found in run_tasks(partial(_names, store.url), calls, title=None) for name in found}
    return [name for name in names if name not in held]


def _names(url: str, segment: Segment) -> list[str]:
    return SegmentRows(url, segment, slice(None)).names

"""Labels from files, laid over those that a dataset holds. The dataset itself is not changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.origins import GIVEN, ORIGINS, Origins
from dtmpm.data.dataset import Dataset, NamedPart, Relabelled
from dtmpm.data.encoding import Encoding
from dtmpm.data.readers.label_files import Answer, loose_ids, read_label_files
from dtmpm.data.readers.labels import class_numbers, count_classes
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import Block, Source
from dtmpm.errors import InputError


@dataclass(frozen=True)
class Labels:
    """Labels for some increasing `row_numbers`: each one's class as a person spelt it, and its origin."""

    row_numbers: Ints
    spellings: Sequence[str]
    origins: Ints

    @classmethod
    def of(cls, by_row: Mapping[int, tuple[str, int]]) -> "Labels":
        rows = sorted(by_row)
        origins = np.array([by_row[row][1] for row in rows], np.int8)
        return cls(np.array(rows, np.int64), [by_row[row][0] for row in rows], origins)


class Found(NamedTuple):
    row_number: int
    id: str


def find_ids(source: Source, ids: Collection[str]) -> dict[str, list[Found]]:
    """Return the rows that have each id or, failing that, the id as a spreadsheet may have spelt it."""
    wanted = loose_ids(pa.array(list(ids), pa.string()))
    alike = defaultdict(list)
    for found in source.scan(partial(_find, wanted), "Finding ids", reads_features=False):
        for key, row in found:
            alike[key].append(row)
    return {
        id_: [row for row in alike[key] if row.id == id_]
        or [row for row in alike[key] if f"'{row.id}" == id_]
        or alike[key]
        for id_, key in zip(ids, wanted.to_pylist(), strict=True)
    }


def _find(wanted: pa.Array, block: Block) -> list[tuple[str, Found]]:
    ids = block.part.ids()  # type: ignore[attr-defined]
    if pa.types.is_integer(ids.type):
        numbers = [int(key) for key in wanted.to_pylist() if re.fullmatch(r"-?[0-9]{1,19}", key)]
        keys, wanted = ids, pa.array([number for number in numbers if abs(number) < 2**63], ids.type)
    else:
        keys = loose_ids(ids)
    rows = np.flatnonzero(pc.is_in(keys, wanted).to_numpy(zero_copy_only=False))
    if not len(rows):
        return []
    keys, ids = (values.take(rows).cast(pa.string()).to_pylist() for values in (keys, ids))
    found = map(Found, (rows + block.start).tolist(), ids)
    return list(zip(keys, found, strict=True))


def _overlaid(part: NamedPart, renumbered: Ints, rows: Ints, given: Ints) -> Ints:
    labels = renumbered[part.labels()]
    labels[rows] = given
    return labels


@dataclass(frozen=True)
class _Labeled:
    """`row_numbers` increase, and `given` holds their new classes."""

    dataset: Dataset
    class_counts: dict[str, int]
    row_numbers: Ints
    given: Ints
    origins: Ints

    @property
    def identity(self) -> str:
        origins = [self.origins.tolist()] if self.origins.any() else []
        return digest(
            [self.dataset.identity, self.classes, self.row_numbers.tolist(), self.given.tolist(), *origins]
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_counts)

    @property
    def encoding(self) -> Encoding:
        return self.dataset.encoding

    def source(self, encoding: Encoding | None = None) -> Source:
        source = self.dataset.source(encoding)
        renumbered = np.append(class_numbers(self.dataset.classes, self.classes), np.int32(UNLABELED))
        starts = np.cumsum([0, *source.sizes])
        cuts = np.searchsorted(self.row_numbers, starts)
        parts = []
        for part, start, first, last in zip(source.parts, starts, cuts, cuts[1:], strict=False):
            rows, given = self.row_numbers[first:last] - start, self.given[first:last]
            parts.append(Relabelled(part, partial(_overlaid, part, renumbered, rows, given)))
        return replace(
            source,
            parts=parts,
            class_counts=tuple(self.class_counts.values()),
            origins=Origins(self.row_numbers, self.origins),
        )

    def originals(self, row_numbers: Ints) -> pa.Table:
        return self.dataset.originals(row_numbers)

    def verify(self) -> int:
        return self.dataset.verify()


def with_labels(dataset: Dataset, files: Sequence[str]) -> Dataset:
    return overlay(dataset, read_labels(dataset, files)) if files else dataset


def read_labels(dataset: Dataset, files: Sequence[str]) -> Labels:
    """Later files win. A label is of unknown origin unless its sheet says otherwise."""
    by_row = {}
    for sheet in read_answers(dataset, files):
        for row, (label, marks) in sheet.items():
            origin = marks.get("origin", "").strip().lower()
            by_row[row] = label, ORIGINS.index(origin) if origin in ORIGINS else GIVEN
    return Labels.of(by_row)


def read_answers(dataset: Dataset, files: Sequence[str], *, blanks: bool = False) -> list[dict[int, Answer]]:
    """Return each file's answers by row number. Rows without a label are left out, unless `blanks`."""
    unlabeled = getattr(dataset, "unlabeled", None)
    sheets = [
        (url, {id_: answer for id_, answer in answers.items() if answer.label or (blanks and id_)})
        for file in files
        for url, answers in read_label_files(file, dataset.encoding.header, unlabeled)
    ]
    found = find_ids(dataset.source(), dict.fromkeys(id_ for _, answers in sheets for id_ in answers))
    return [
        {
            _only_row(found[id_], id_, url, dataset.encoding).row_number: answer
            for id_, answer in answers.items()
        }
        for url, answers in sheets
    ]


def overlay(dataset: Dataset, labels: Labels) -> Dataset:
    """Lay `labels` over the dataset's own. A class that loses its last labelled row is no longer a class."""
    source = dataset.source()
    kept = Counter(dict(zip(dataset.classes, source.class_counts, strict=True)))
    if source.n_labeled:
        for replaced in source.scan(partial(_labels_at, labels.row_numbers), None, reads_features=False):
            kept.subtract(dataset.classes[number] for number in replaced if number != UNLABELED)
    counts = count_classes(Counter(labels.spellings), known=kept)
    counts = {name: count for name, count in counts.items() if count}
    given = class_numbers(labels.spellings, list(counts))
    return _Labeled(dataset, counts, labels.row_numbers, given, labels.origins)


def _labels_at(row_numbers: Ints, block: Block) -> list[int]:
    first, last = np.searchsorted(row_numbers, [block.start, block.start + block.size])
    return block.labels()[row_numbers[first:last] - block.start].tolist() if last > first else []


def _only_row(rows: list[Found], id_: str, url: str, encoding: Encoding) -> Found:
    if len(rows) == 1:
        return rows[0]
    if rows:
        raise InputError(
            f"{url} labels id {quoted(id_)}, which rows {rows[0].row_number} and {rows[1].row_number} "
            "(counting from 0) could both be. Give each row its own id, or ingest without --id."
        )
    if re.fullmatch(r"\d([.,]\d+)?e\+?\d+|\d{15}0+", id_, re.IGNORECASE):
        fix = "A spreadsheet seems to have rounded it: format the id column as text, and copy the ids again."
    elif encoding.header and encoding.header.id:
        fix = f"Ids are the values of column {quoted(encoding.header.id)}."
    else:
        fix = "Without --id, the ids are row numbers from 0."
    raise InputError(f"{url} labels id {quoted(id_)}, which no row has. {fix}")

"""Labels from files, laid over those that a dataset holds. The dataset itself is not changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.engine.source import Block, Source
from dtmpm.errors import InputError
from dtmpm.features.encoding import Encoding
from dtmpm.readers.label_files import loose_ids, read_label_files
from dtmpm.readers.labels import class_numbers, count_classes
from dtmpm.readers.spelling import quoted
from dtmpm.store.dataset import Dataset, NamedPart, Relabelled
from dtmpm.store.manifest import digest


class Found(NamedTuple):
    row_number: int
    id: str
    label: int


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
    found = map(Found, (rows + block.start).tolist(), ids, block.labels()[rows].tolist())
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

    @property
    def identity(self) -> str:
        return digest([self.dataset.identity, self.classes, self.row_numbers.tolist(), self.given.tolist()])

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
        return replace(source, parts=parts, class_counts=tuple(self.class_counts.values()))

    def originals(self, row_numbers: Ints) -> pa.Table:
        return self.dataset.originals(row_numbers)

    def verify(self) -> int:
        return self.dataset.verify()


def with_labels(dataset: Dataset, files: Sequence[str]) -> Dataset:
    """Later files win. A class that loses its last labelled row is no longer a class."""
    if not files:
        return dataset
    unlabeled = getattr(dataset, "unlabeled", None)
    tables = [table for file in files for table in read_label_files(file, dataset.encoding.header, unlabeled)]
    source = dataset.source()
    found = find_ids(source, dict.fromkeys(id_ for _, labels in tables for id_ in labels))
    spellings = {
        _only_row(found[id_], id_, url, dataset.encoding): label
        for url, labels in tables
        for id_, label in labels.items()
    }
    rows = sorted(spellings)
    kept = Counter(dict(zip(dataset.classes, source.class_counts, strict=True)))
    kept.subtract(dataset.classes[row.label] for row in rows if row.label != UNLABELED)
    counts = count_classes(Counter(spellings.values()), known=kept)
    counts = {name: count for name, count in counts.items() if count}
    given = class_numbers([spellings[row] for row in rows], list(counts))
    return _Labeled(dataset, counts, np.array([row.row_number for row in rows], np.int64), given)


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

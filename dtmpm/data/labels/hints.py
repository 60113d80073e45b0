"""Another system's guesses, kept by id in files that workers write and look up by themselves."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.core.arrays import UNLABELED
from dtmpm.core.row_hints import RowHints
from dtmpm.data.dataset import Dataset
from dtmpm.data.ids import WantedIds
from dtmpm.data.labels.answers import PROBED_IDS, require_row_numbers
from dtmpm.data.labels.classes import MAX_CLASSES, class_numbers
from dtmpm.data.labels.exports import bare, bare_key
from dtmpm.data.labels.files import EXPORT_COLUMNS, ROW_NUMBERS
from dtmpm.data.labels.hint_shards import (
    Shard,
    Written,
    id_keys,
    look_up_hints,
    read_shard,
    shard_bytes,
    write_shards,
)
from dtmpm.data.readers.base import Piece
from dtmpm.data.readers.files import open_table
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.options import Form, TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import Block
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError

HINTS_FOLDER = "hints"

_PLACED = np.dtype([("codes", "<i4"), ("probabilities", "<f8")])


@dataclass(frozen=True)
class Hints:
    """The `shards` in `folder`, of which later ones win, and the `counts` of the commonest spellings.

    `classes` are those that the hints may name, where that is settled. `renamed` gives spellings new names.
    Once `placed` on a source, they count those `found` for its rows, and may keep each block's in `places`.
    """

    folder: str
    shards: Sequence[Shard] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    found: Counter[str] | None = None
    places: str = ""

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("shards", "counts", "classes", "renamed")}

    @property
    def identity(self) -> str:
        return digest([[shard["file"] for shard in self.shards], self.classes, sorted(self.renamed.items())])

    @property
    def n_hints(self) -> int:
        return sum(shard["rows"] for shard in self.shards)

    @property
    def n_found(self) -> int:
        assert self.found is not None
        return self.found.total()

    @property
    def of_rows(self) -> "Hints":
        """These, counted without the hints that later ones replaced or that are for no row."""
        assert self.found is not None
        return replace(self, counts={name: self.found[name] for name in self.counts if self.found[name]})

    @cached_property
    def named(self) -> dict[str, int]:
        """The hints of each name, commonest first. Spellings of one name count together."""
        names: dict[str, str] = {}
        found: Counter[str] = Counter()
        for spelling, count in Counter(self.counts).most_common():
            name = self.renamed.get(spelling, bare(spelling))
            found[names.setdefault(bare_key(name), name)] += count
        return dict(found.most_common())

    def of(self, ids: pa.Array, names: Sequence[str]) -> RowHints:
        """Look up some ids. A hint's number is its place among the `names`."""
        return self._by_name(self._spelt(ids), names)

    def in_block(self, block: Block, names: Sequence[str]) -> RowHints:
        return self._by_name(self.spelt_in(block), names)

    def spelt_in(self, block: Block) -> RowHints:
        """A hint's number is its place among the `counts`, or for a rarer spelling the place after them."""
        if not self.places:
            return self._spelt(block.part.ids())  # type: ignore[attr-defined]
        placed = np.frombuffer(files.read_bytes(files.join(self.places, block.index)), _PLACED, block.size)
        return RowHints(placed["codes"], placed["probabilities"])

    def place(self, block: Block, spelt: RowHints) -> None:
        with files.replacing(files.join(self.places, block.index)) as file:
            file.write(np.rec.fromarrays(list(spelt), _PLACED).tobytes())

    def _spelt(self, ids: pa.Array) -> RowHints:
        wanted, key = WantedIds(ids), "whole" if pa.types.is_integer(ids.type) else "id"
        near = (shard for shard in self.shards if len(ids) and wanted.may_be_in(shard[key]))
        return look_up_hints(
            id_keys(ids), (read_shard(self.folder, each, list(self.counts)) for each in near)
        )

    def _by_name(self, spelt: RowHints, names: Sequence[str]) -> RowHints:
        codes = class_numbers([self.renamed.get(each, each) for each in self.counts], names)
        return spelt._replace(codes=np.append(codes, np.full(2, UNLABELED, np.int32))[spelt.codes])

    def copied_to(self, folder: str) -> "Hints":
        for shard in self.shards:
            with files.replacing(files.join(folder, shard["file"])) as file:
                file.write(shard_bytes(self.folder, shard))
        return replace(self, folder=folder)

    def with_files(
        self, sources: Sequence[str], dataset: Dataset, charset: str | None, classes: Collection[str]
    ) -> "Hints":
        """Add tables of id,label[,probability]. The columns may be named as the dataset's are."""
        header = dataset.encoding.header
        ids = [header.id, "id"] if header and header.id else ["id", ROW_NUMBERS]
        labels = ["label", header.label] if header and header.label else ["label"]
        hints, form = self, Form(charset=charset or dataset.encoding.form.charset)
        for entry in find_files(list(sources)):
            file = open_table(entry, TableOptions(), [*ids, *labels], form)
            names = list(file.header.names) if file.header else []
            if file.header and not file.header.named and len(names) in (2, 3):
                names = ["id", "label", "probability"][: len(names)]
            has_rows = ROW_NUMBERS in ids and ROW_NUMBERS in map(name_key, names)
            has_rows = has_rows and not (header and ROW_NUMBERS in map(name_key, header.names))
            columns = _columns(entry.url, names, [ROW_NUMBERS] if has_rows else ids, labels)
            write = partial(_write_piece, self.folder, entry.url, columns, classes)
            pieces = run_tasks(write, [(piece,) for piece in file.pieces(1, True)], title="Reading hints")
            hints = hints._with(entry.url, (written for piece in pieces for written in piece))
            if not has_rows and names[: len(EXPORT_COLUMNS)] != EXPORT_COLUMNS:
                some = read_shard(self.folder, hints.shards[-1], [])["id"][:PROBED_IDS].to_pylist()
                require_row_numbers(dataset, entry.url, some)
        return hints

    def with_table(self, table: pa.Table, classes: Collection[str] = ()) -> "Hints":
        where = "The frame of hints"
        columns = _columns(where, table.column_names, ["id"], ["label"])
        return self._with(where, write_shards(self.folder, where, columns, classes, table))

    def _with(self, where: str, written: Iterator[Written]) -> "Hints":
        shards, counts, is_empty = {shard["file"]: shard for shard in self.shards}, Counter(self.counts), True
        for shard, own in written:
            if shards.pop(shard["file"], None) is None:
                counts = Counter(dict((counts + Counter(own)).most_common(MAX_CLASSES)))
            shards[shard["file"]], is_empty = shard, False
        if is_empty:
            raise InputError(f"{where} holds no hints: its column of labels is empty.")
        return replace(self, shards=list(shards.values()), counts=dict(counts))


def _columns(where: str, names: Sequence[str], ids: Sequence[str], labels: Sequence[str]) -> list[int]:
    keys = list(map(name_key, names))
    id_, label, probability = (
        [keys.index(key) for key in map(name_key, role) if key in keys][:1]
        for role in (ids, labels, ["probability"])
    )
    if not (id_ and label):
        raise InputError(
            f"{where} needs the columns {quoted(ids[0])} and 'label', and may have 'probability'. "
            f"It has {listed(names) or 'none'}."
        )
    return [*id_, *label, *probability]


def _write_piece(
    folder: str, where: str, columns: Sequence[int], classes: Collection[str], piece: Piece
) -> list[Written]:
    batches = piece(frozenset(columns))
    return [
        written for batch in batches for written in write_shards(folder, where, columns, classes, batch.table)
    ]

"""Another system's guesses, kept by id in files that workers write and look up by themselves."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Floats
from dtmpm.core.row_hints import RowHints
from dtmpm.data.ids import WantedIds, loose_ids, ranges_of
from dtmpm.data.labels.classes import MAX_CLASSES, class_numbers, find_class
from dtmpm.data.labels.exports import bare
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.base import Piece
from dtmpm.data.readers.cells import unprotect
from dtmpm.data.readers.columns import as_text
from dtmpm.data.readers.files import open_table
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.options import Form, TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import BLOCK_ROWS, Block, Source
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DamagedDataError, DtmpmWarning, InputError

HINTS_FOLDER = "hints"

_LEAST_SHARE, _LEAST_HINTS = 0.001, 3  # A rarer spelling is taken for a stray remark.
_MOST_MISSED = 5  # A class is not real if so many of the labels should have been of it, and none is.

Written = tuple[dict[str, Any], dict[str, int]]


@dataclass(frozen=True)
class Hints:
    """The `shards` in `folder`, of which later ones win, and the `counts` of the commonest spellings.

    `classes` are those that the hints may name, where that is settled. `renamed` gives spellings new names.
    """

    folder: str
    shards: Sequence[Mapping[str, Any]] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("shards", "counts", "classes", "renamed")}

    @property
    def identity(self) -> str:
        return digest([[shard["file"] for shard in self.shards], self.classes, sorted(self.renamed.items())])

    @property
    def n_hints(self) -> int:
        return sum(shard["rows"] for shard in self.shards)

    @cached_property
    def named(self) -> dict[str, int]:
        """The hints of each name, commonest first. Spellings of one name count together."""
        names: dict[str, str] = {}
        found: Counter[str] = Counter()
        for spelling, count in Counter(self.counts).most_common():
            name = self.renamed.get(spelling, bare(spelling))
            found[names.setdefault(label_key(name), name)] += count
        return dict(found.most_common())

    def of(self, ids: pa.Array, names: Sequence[str]) -> RowHints:
        """Look up some ids, one shard at a time. A hint's number is its place among the `names`."""
        found = RowHints(np.full(len(ids), UNLABELED, np.int32), np.full(len(ids), np.nan))
        spellings = pa.array(list(self.counts), pa.string())
        codes = class_numbers([self.renamed.get(each, each) for each in self.counts], names)
        key = "whole" if pa.types.is_integer(ids.type) else "id"
        wanted = WantedIds(ids)
        for shard in self.shards if len(ids) else ():
            if wanted.may_be_in(shard[key]):
                table = self._read(shard)
                places = pc.index_in(ids.cast(table[key].type), table[key].combine_chunks())
                rows = np.flatnonzero(places.is_valid().to_numpy(zero_copy_only=False))
                table = table.take(places.drop_null())
                spelt = pc.index_in(table["label"], spellings).fill_null(-1).to_numpy()
                found.codes[rows] = np.append(codes, UNLABELED)[spelt]
                found.probabilities[rows] = table["probability"].to_numpy()
        return found

    def in_block(self, block: Block, names: Sequence[str]) -> RowHints:
        return self.of(block.part.ids(), names)  # type: ignore[attr-defined]

    def require_some_in(self, source: Source) -> int:
        """Return how many of the rows have a hint."""
        count = sum(source.scan(self._count_in, "Finding the hints", reads_features=False))
        if not count:
            raise InputError("None of the hints has the id of a row. Check that both use the same ids.")
        return count

    def _count_in(self, block: Block) -> int:
        return int(np.count_nonzero(self.in_block(block, list(self.named)).codes != UNLABELED))

    def copied_to(self, folder: str) -> "Hints":
        for shard in self.shards:
            with files.replacing(files.join(folder, shard["file"])) as file:
                file.write(self._content(shard))
        return replace(self, folder=folder)

    def with_files(self, sources: Sequence[str], header: Header | None, charset: str | None) -> "Hints":
        """Add tables of id,label[,probability]. The columns may be named as in the data's `header`."""
        ids = [header.id, "id"] if header and header.id else ["id"]
        labels = ["label", header.label] if header and header.label else ["label"]
        hints = self
        for entry in find_files(list(sources)):
            file = open_table(entry, TableOptions(), [*ids, *labels], Form(charset=charset))
            names = list(file.header.names) if file.header else []
            if file.header and not file.header.named and len(names) in (2, 3):
                names = ["id", "label", "probability"][: len(names)]
            columns = _columns(entry.url, names, [*ids, "row"], labels)
            write = partial(_write_piece, self.folder, entry.url, columns)
            pieces = run_tasks(write, [(piece,) for piece in file.pieces(1, True)], title="Reading hints")
            hints = hints._with(entry.url, (written for piece in pieces for written in piece))
        return hints

    def with_table(self, table: pa.Table) -> "Hints":
        where = "The frame of hints"
        columns = _columns(where, table.column_names, ["id"], ["label"])
        return self._with(where, _write_shards(self.folder, where, columns, table))

    def _with(self, where: str, written: Iterator[Written]) -> "Hints":
        shards, counts, is_empty = {shard["file"]: shard for shard in self.shards}, Counter(self.counts), True
        for shard, own in written:
            if shards.pop(shard["file"], None) is None:
                counts = Counter(dict((counts + Counter(own)).most_common(MAX_CLASSES)))
            shards[shard["file"]], is_empty = shard, False
        if is_empty:
            raise InputError(f"{where} holds no hints: its column of labels is empty.")
        return replace(self, shards=list(shards.values()), counts=dict(counts))

    def _content(self, shard: Mapping[str, Any]) -> bytes:
        url = files.join(self.folder, shard["file"])
        if not files.exists(url) or _file_name(content := files.read_bytes(url)) != shard["file"]:
            raise DamagedDataError(f"{url} is missing, truncated or altered.")
        return content

    def _read(self, shard: Mapping[str, Any]) -> pa.Table:
        return pa.ipc.open_file(pa.py_buffer(self._content(shard))).read_all()


def hinted_classes(
    hints: Hints, labeled: Mapping[str, int], *, takes_all: bool = False
) -> tuple[list[str], list[DtmpmWarning]]:
    """Return the hints' names that are classes, given the labels of each class, and what to say of them."""
    known, total, n_labels = [*labeled, *(hints.classes or ())], hints.n_hints, sum(labeled.values())
    new = {name: count for name, count in hints.named.items() if find_class(known, name) is None}
    least = min(max(_LEAST_SHARE * total, _LEAST_HINTS), max(hints.named.values(), default=0))
    taken = [
        name
        for name, count in (new.items() if hints.classes is None else ())
        if (takes_all or count >= least) and count / total * n_labels < _MOST_MISSED
    ]
    doubts = []
    if taken and sum(map(bool, labeled.values())) > 1:
        doubts.append(f"The hints add classes that no label has: {listed(taken)}. Check that they are meant.")
    if others := [name for name in new if name not in taken]:
        count = sum(new[name] for name in others)
        doubts.append(
            f"{count:,} hints name no class: {listed(others)}. To make one a class, label a row with it."
        )
    settled = [name for name in hints.classes or () if find_class(list(hints.named), name) is not None]
    return [*settled, *taken], list(map(DtmpmWarning, doubts))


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


def _write_piece(folder: str, where: str, columns: Sequence[int], piece: Piece) -> list[Written]:
    batches = piece(frozenset(columns))
    return [written for batch in batches for written in _write_shards(folder, where, columns, batch.table)]


def _write_shards(folder: str, where: str, columns: Sequence[int], table: pa.Table) -> Iterator[Written]:
    for start in range(0, table.num_rows, BLOCK_ROWS):
        rows = table.slice(start, BLOCK_ROWS)
        ids, labels, *given = (unprotect(as_text(rows.column(at).combine_chunks())) for at in columns)
        counts = Counter({each["values"]: each["counts"] for each in pc.value_counts(labels).to_pylist()})
        blanks = [spelling for spelling in counts if not label_key(spelling)]
        # Backwards, since a look-up finds the first of an id's hints, and the last one counts.
        kept = np.flatnonzero(pc.invert(pc.is_in(labels, pa.array(blanks, labels.type))))[::-1]
        if not len(kept):
            continue
        ids, keys = ids.take(kept), loose_ids(ids.take(kept))
        whole = pc.if_else(pc.match_substring_regex(keys, r"^-?\d{1,18}$"), keys, None).cast(pa.int64())
        chances = _probabilities(where, given[0].take(kept)) if given else np.full(len(kept), np.nan)
        shard = pa.table({"id": ids, "whole": whole, "label": labels.take(kept), "probability": chances})
        buffer = io.BytesIO()
        with pa.ipc.new_file(buffer, shard.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
            out.write_table(shard)
        with files.replacing(files.join(folder, name := _file_name(buffer.getvalue())), durable=True) as file:
            file.write(buffer.getvalue())
        ranges = {"id": ranges_of(ids), "whole": ranges_of(whole) if whole.null_count < len(whole) else []}
        for spelling in blanks:
            del counts[spelling]
        yield {"file": name, "rows": len(kept), **ranges}, dict(counts.most_common(MAX_CLASSES))


def _probabilities(where: str, cells: pa.Array) -> Floats:
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), ",", ".")
    is_number = pc.match_substring_regex(cells, r"^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    values = pc.if_else(is_number, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    for cell in pc.unique(cells.filter(~(values <= 1 + 1e-6))).to_pylist():
        if label_key(cell):
            raise InputError(f"{where} has the probability {quoted(cell)}. Give a number from 0 to 1.")
    return values


def _file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}.arrow"

"""One pass over the input files, in which workers parse batches, write segments and tally columns."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm import files
from dtmpm.data.ids import undressed_numbers
from dtmpm.data.labels.classes import require_few_classes
from dtmpm.data.labels.exports import rejected, unlisted, verdict_column
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.base import Batch, CutInsideQuotes, Piece, SparseRows, TableFile
from dtmpm.data.readers.columns import WORDS, Reading, Words, as_text, read_column
from dtmpm.data.readers.lines import require_short
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.readers.tally import Cell, Tally, add_tallies
from dtmpm.data.store.manifest import Transaction
from dtmpm.data.store.segment_writer import SegmentWriter
from dtmpm.data.store.segments import Segment
from dtmpm.engine.tasks import current_client, run_tasks
from dtmpm.engine.threads import is_abandoned, thread_count
from dtmpm.errors import InputError

_PROBED_IDS = 10_000  # Enough to show that --id names the wrong column; hashing them all is slow.
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class ColumnPositions:
    """The positions of the columns in one file. Where a store `has_whole_ids`, 800.0 is the id 800."""

    columns: dict[str, int] = field(default_factory=dict)
    label: int | None = None
    id: int | None = None
    keeps_labels: bool = True
    has_whole_ids: bool = False


@dataclass
class Findings:
    """What some batches held. Segments are keyed by the numbers of file and batch, and labels by file."""

    segments: dict[tuple[int, int], Segment] = field(default_factory=dict)
    tallies: dict[str, Tally] = field(default_factory=dict)
    labels: dict[int, Counter[str]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    repeated_ids: int = 0
    has_text_ids: bool = False
    n_indices: int = 0
    has_index_zero: bool = False

    def add(self, other: "Findings") -> None:
        self.segments.update(other.segments)
        add_tallies(self.tallies, other.tallies)
        for file, counts in other.labels.items():
            self.labels.setdefault(file, Counter()).update(counts)
        self.skipped.update(other.skipped)
        self.repeated_ids += other.repeated_ids
        self.has_text_ids |= other.has_text_ids
        self.n_indices = max(self.n_indices, other.n_indices)
        self.has_index_zero |= other.has_index_zero

    def in_order(self) -> list[Segment]:
        return [self.segments[key] for key in sorted(self.segments)]

    def by_file(self) -> dict[int, list[Segment]]:
        groups = groupby(sorted(self.segments), key=lambda key: key[0])
        return {file: [self.segments[key] for key in keys] for file, keys in groups}

    def locate(self, tables: Sequence[TableFile], cell: Cell) -> str:
        file = cell.batch[0]
        before = sum(
            segment.n_rows for key, segment in self.segments.items() if (file, 0) <= key < cell.batch
        )
        return f"{tables[file].url}, data row {before + cell.row + 1:,}"


class Watch:
    """Notices if an input changes between now and the end of its reading."""

    def __init__(self, urls: Sequence[str] = ()) -> None:
        self._urls = urls
        self._stamps = self._take_stamps()

    def _take_stamps(self) -> list[object]:
        if all(map(files.is_local, self._urls)):
            return list(map(files.stamp, self._urls))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(files.stamp, self._urls))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A change is also the likelier cause of any other failure."""
        try:
            yield
        except Exception:
            self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        for url, before, now in zip(self._urls, self._stamps, self._take_stamps(), strict=True):
            if before != now:
                raise InputError(
                    f"{url} changed while it was being read, so nothing was stored. Try again when whatever "
                    "writes it has finished."
                )


@dataclass
class Intake:
    """Open tables on their way into a store. Once a cut has fallen inside quotes, they are read in order."""

    change: Transaction
    tables: Sequence[TableFile]
    watch: Watch = field(default_factory=Watch)
    in_order: bool = False

    def write(self, roles: Mapping[int, ColumnPositions], readings: Mapping[str, Reading]) -> Findings:
        """Write the tables with these numbers as segments."""
        chosen = {number: (self.tables[number], own) for number, own in roles.items()}
        with self.watch.reading():
            if not self.in_order:
                with suppress(CutInsideQuotes):
                    return _write_all(self.change, chosen, readings, in_order=False)
            self.in_order = True
            return _write_all(self.change, chosen, readings, in_order=True)


def _write_all(
    change: Transaction,
    tables: Mapping[int, tuple[TableFile, ColumnPositions]],
    readings: Mapping[str, Reading],
    in_order: bool,
) -> Findings:
    client = current_client()
    readers = max((sum(client.nthreads().values()) if client else thread_count()) // max(len(tables), 1), 1)
    calls = [
        (number, piece, roles, table.decimal)
        for number, (table, roles) in tables.items()
        for piece in table.pieces(readers, in_order)
    ]
    folder = change.new_folder()
    findings, failure = Findings(), None
    for result in run_tasks(partial(_write_piece, change.url, folder, readings), calls, title="Reading"):
        if isinstance(result, Findings):
            findings.add(result)
        elif failure is None:
            # Tasks cannot be stopped from outside, and one that ran on would write after the clean-up.
            failure = result
            files.remove(_permit(change.url, folder))
    if failure is not None:
        raise failure
    return findings


def _permit(store: str, folder: str) -> str:
    """The file whose removal tells tasks to stop."""
    return files.join(store, folder, "zarr.json")


def _write_piece(
    store: str,
    folder: str,
    readings: Mapping[str, Reading],
    file: int,
    piece: Piece,
    roles: ColumnPositions,
    decimal: str | None,
) -> Findings | Exception:
    words = [at for name, at in roles.columns.items() if readings[name].kind == WORDS]
    batches = piece(frozenset(at for at in (*words, roles.label, roles.id) if at is not None))
    findings = Findings()
    try:
        while files.exists(_permit(store, folder)) and not is_abandoned():
            if (batch := next(batches, None)) is None:
                return findings
            findings.skipped.update(batch.skipped)
            if batch.n_rows:
                key = (file, batch.number)
                writer = SegmentWriter(store, f"{folder}/{file}-{batch.number}", batch.n_rows)
                findings.add(_write_batch(writer, batch, key, roles, readings, decimal))
    except (InputError, CutInsideQuotes, OSError) as error:
        return error
    return InputError(f"A worker cannot see {store}. Write to a path or URL that all the workers share.")


def _write_batch(
    writer: SegmentWriter,
    batch: Batch,
    key: tuple[int, int],
    roles: ColumnPositions,
    readings: Mapping[str, Reading],
    decimal: str | None,
) -> Findings:
    findings, labels = Findings(), None
    if isinstance(batch.rows, SparseRows):
        X, labels = batch.rows
        writer.add_sparse(X)
        findings.n_indices, findings.has_index_zero = int(X.shape[1]), bool(X.indices.min(initial=1) == 0)
    else:
        columns = {}
        for name, at in roles.columns.items():
            column, findings.tallies[name] = read_column(
                name, _column(batch, at), readings[name], decimal, key
            )
            if findings.tallies[name].present:
                columns[name] = column
        writer.add_columns(columns)
        labels = None if roles.label is None else _labels(batch, roles.label, findings.skipped)
    if labels is not None and roles.keeps_labels:
        words = Words.of(labels)
        findings.labels[key[0]] = count_labels(words)
        writer.add_labels(words)
    if roles.id is not None:
        writer.add_ids(ids := _ids(_column(batch, roles.id), roles.has_whole_ids))
        findings.has_text_ids = pa.types.is_string(ids.type)
        probe = ids[:_PROBED_IDS]
        findings.repeated_ids = len(probe) - pc.count_distinct(probe).as_py()
    findings.segments[key] = writer.finish()
    return findings


def _column(batch: Batch, position: int) -> pa.Array:
    column = batch.table.column(position)
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    require_short(values, batch.table.field(position).name)
    return values


def _labels(batch: Batch, position: int, skipped: Counter[str]) -> pa.Array:
    names = batch.table.column_names
    labels = unlisted(_column(batch, position), names[position])
    verdicts = verdict_column(names, names[position])
    if verdicts is None or not (is_out := rejected(labels, _column(batch, names.index(verdicts)))).any():
        return labels
    skipped[f"labels (not their rows) that column {quoted(verdicts)} rejects"] += int(is_out.sum())
    return pc.if_else(is_out, "", as_text(labels))


def count_labels(words: Words) -> Counter[str]:
    counts: Counter[str] = Counter()
    used = np.flatnonzero(rows := words.counts())
    for spelling, count in zip(words.spellings.take(used).to_pylist(), rows[used].tolist(), strict=True):
        counts[spelling] += count
    require_few_classes(len(set(map(label_key, counts)) - {""}) - 1)  # One may be the --unlabeled marker.
    return counts


def _ids(column: pa.Array, are_whole: bool) -> pa.Array:
    """Return integers if writing them out gives back the same text, and otherwise the text."""
    if column.type == pa.int64() and not column.null_count:
        return column
    text = as_text(column)
    try:
        text[:100].cast(pa.int64())  # Failing is slow for many values.
        numbers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return _ids(undressed_numbers(text), False) if are_whole else text
    return numbers if numbers.cast(pa.string()).equals(text) else text

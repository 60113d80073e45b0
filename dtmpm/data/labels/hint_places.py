"""Join hints to the rows of one source, in a time that their order does not change.

Looked up block by block, hints in another order than the ids would have every block read every shard. So
rows and hints are dealt into parts by their ids, each part is joined, and the result is dealt back by block.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.row_hints import RowHints
from dtmpm.data.labels.hint_shards import Shard, id_keys, look_up_hints, read_shard
from dtmpm.data.labels.hints import Hints
from dtmpm.engine.source import Block, Source
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError

_FEW = 2  # With no more blocks or shards, a join saves nothing.
_PART_ROWS = 2**20  # Rows and hints together.
_PLACES = "places"


@contextmanager
def placed(hints: Hints, source: Source) -> Iterator[Hints]:
    """Yield hints that know how many the source's rows have, and that its blocks find at once."""
    if hints.found is not None:
        yield hints
    elif min(len(hints.shards), len(source.sizes)) <= _FEW:
        yield _counted(hints, source.scan(partial(_count, hints), "Finding the hints", reads_features=False))
    else:
        for name in files.names_in(hints.folder):
            left = files.join(hints.folder, name)
            if name.startswith(f".{_PLACES}.") and files.is_abandoned(left):
                files.remove(left)
        folder = files.partial_beside(files.join(hints.folder, _PLACES))
        try:
            yield _joined(replace(hints, places=folder), source)
        finally:
            files.remove(folder)


def _joined(hints: Hints, source: Source) -> Hints:
    n_parts = math.ceil((source.n_rows + hints.n_hints) / _PART_ROWS)
    blocks = list(
        source.scan(partial(_deal_rows, hints.places, n_parts), "Sorting the ids", reads_features=False)
    )
    list(
        run_tasks(
            partial(_deal_hints, hints, n_parts), list(enumerate(hints.shards)), title="Sorting the hints"
        )
    )
    join = partial(_join_part, hints.places, blocks, len(hints.shards))
    list(run_tasks(join, [(part,) for part in range(n_parts)], title="Matching them"))
    return _counted(
        hints, source.scan(partial(_gather, hints, n_parts), "Finding the hints", reads_features=False)
    )


def _counted(hints: Hints, blocks: Iterable[Ints]) -> Hints:
    counts = sum(blocks, np.zeros(len(hints.counts) + 1, np.int64))
    if not counts.any():
        raise InputError("None of the hints has the id of a row. Check that both use the same ids.")
    return replace(hints, found=+Counter(dict(zip([*hints.counts, ""], counts.tolist(), strict=True))))


def _count(hints: Hints, block: Block) -> Ints:
    codes = hints.spelt_in(block).codes
    return np.bincount(codes[codes != UNLABELED], minlength=len(hints.counts) + 1)


def _deal_rows(folder: str, n_parts: int, block: Block) -> int:
    keys = id_keys(block.part.ids()).append_column("row", pa.array(np.arange(block.size, dtype=np.int32)))  # type: ignore[attr-defined]
    _write_pieces(files.join(folder, f"rows-{block.index}"), _dealt(keys, n_parts))
    return block.index


def _deal_hints(hints: Hints, n_parts: int, number: int, shard: Shard) -> None:
    table = read_shard(hints.folder, shard, list(hints.counts))
    _write_pieces(files.join(hints.places, f"hints-{number}"), _dealt(table, n_parts))


def _dealt(table: pa.Table, n_parts: int) -> list[pa.Table]:
    """Ids that are equal as numbers meet in one part, and each part keeps the table's order."""
    numbers = table["whole"].fill_null(0).to_numpy().astype(np.uint64)
    if table["whole"].null_count:
        from pandas.util import hash_array

        is_text = np.asarray(table["whole"].is_null())
        numbers[is_text] = hash_array(table["id"].filter(is_text).to_numpy(), categorize=False)
    parts = (row_uniforms(numbers, 0) * n_parts).astype(np.min_scalar_type(n_parts))
    table, sizes = table.take(np.argsort(parts, kind="stable")), np.bincount(parts, minlength=n_parts)
    return [table.slice(start, size) for start, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True)]


def _join_part(folder: str, blocks: Sequence[int], n_shards: int, part: int) -> None:
    rows = [_read_piece(files.join(folder, f"rows-{index}"), part) for index in blocks]
    latest_first = [_read_piece(files.join(folder, f"hints-{at}"), part) for at in reversed(range(n_shards))]
    keys = pa.concat_tables(rows)
    found = look_up_hints(keys, [pa.concat_tables(latest_first)])
    table = pa.table({"row": keys["row"], **found._asdict()})
    sizes = np.zeros(blocks[-1] + 1, np.int64)
    sizes[blocks] = list(map(len, rows))
    pieces = [table.slice(start, size) for start, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True)]
    _write_pieces(files.join(folder, f"part-{part}"), pieces)


def _gather(hints: Hints, n_parts: int, block: Block) -> Ints:
    pieces = [_read_piece(files.join(hints.places, f"part-{part}"), block.index) for part in range(n_parts)]
    table, order = pa.concat_tables(pieces), np.empty(block.size, np.int32)
    order[table["row"].to_numpy()] = np.arange(block.size)
    hints.place(block, RowHints(*(table[name].to_numpy() for name in RowHints._fields)).at(order))
    return _count(hints, block)


def _write_pieces(url: str, pieces: Sequence[pa.Table]) -> None:
    """Each is one batch, even if it is empty, so that it can be read alone."""
    with files.replacing(url) as file, pa.ipc.new_file(file, pieces[0].schema) as out:
        for piece in pieces:
            out.write_batch(
                pa.record_batch([column.combine_chunks() for column in piece], piece.schema.names)
            )


def _read_piece(url: str, number: int) -> pa.Table:
    system, path = files.filesystem(url)
    with system.open(path, "rb", cache_type="none") as file:
        return pa.table(pa.ipc.open_file(file).get_batch(number))

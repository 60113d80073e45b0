"""The files that hold hints: write them from a table, and find ids in them."""

import hashlib
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Floats
from dtmpm.core.row_hints import RowHints
from dtmpm.data.ids import ranges_of, whole_ids
from dtmpm.data.labels.classes import MAX_CLASSES
from dtmpm.data.labels.exports import bare_key
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.cells import unprotect
from dtmpm.data.readers.columns import as_text
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.source import BLOCK_ROWS
from dtmpm.errors import DamagedDataError, InputError

Shard = Mapping[str, Any]
Written = tuple[Shard, dict[str, int]]  # With the number of hints of each spelling.

_HIGHEST_GRADE = 10  # Numbers up to this may be grades of confidence, and not percentages.


def write_shards(
    folder: str, where: str, columns: Sequence[int], classes: Collection[str], table: pa.Table
) -> Iterator[Written]:
    """`columns` are the places of the ids, the labels and perhaps the probabilities.

    A word for a gap, such as NA, is no hint unless it is one of the `classes`.
    """
    keys = set(map(bare_key, classes))
    for start in range(0, table.num_rows, BLOCK_ROWS):
        rows = table.slice(start, BLOCK_ROWS)
        ids, labels, *given = (unprotect(as_text(rows.column(at).combine_chunks())) for at in columns)
        counts = Counter({each["values"]: each["counts"] for each in pc.value_counts(labels).to_pylist()})
        blanks = [
            spelling for spelling in counts if not label_key(spelling) and bare_key(spelling) not in keys
        ]
        # Backwards, since a look-up finds the first of an id's hints, and the last one counts.
        kept = np.flatnonzero(pc.invert(pc.is_in(labels, pa.array(blanks, labels.type))))[::-1]
        if not len(kept):
            continue
        whole = whole_ids(ids := ids.take(kept))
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
    """A percentage needs no sign in a column that plainly holds them."""
    encoded = cells.dictionary_encode()
    spelt, places = pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()
    bare = pc.replace_substring(pc.utf8_rtrim(spelt, "% \u00a0\u202f"), ",", ".")
    is_number = pc.match_substring_regex(bare, r"^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    values = pc.if_else(is_number, bare, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    are_percentages = np.sum(values[places] > _HIGHEST_GRADE) > np.sum(values[places] <= _HIGHEST_GRADE)
    values = values / np.where(np.asarray(pc.ends_with(spelt, "%")) | are_percentages, 100, 1)
    for cell in spelt.filter(~(values <= 1 + 1e-6)).to_pylist():
        if label_key(cell):
            raise InputError(
                f"{where} has the probability {quoted(cell)}. Give a number from 0 to 1, or a percentage."
            )
    return values[places]


def shard_bytes(folder: str, shard: Shard) -> bytes:
    url = files.join(folder, shard["file"])
    if not files.exists(url) or _file_name(content := files.read_bytes(url)) != shard["file"]:
        raise DamagedDataError(f"{url} is missing, truncated or altered.")
    return content


def read_shard(folder: str, shard: Shard, spellings: Sequence[str]) -> pa.Table:
    """Each `label` becomes its place among the `spellings`, or the place after them."""
    table = pa.ipc.open_file(pa.py_buffer(shard_bytes(folder, shard))).read_all()
    labels = pc.index_in(table["label"], pa.array(spellings, pa.string())).fill_null(len(spellings))
    return pa.table(
        {
            "id": table["id"].cast(pa.string()),
            "whole": table["whole"],
            "label": labels,
            "probability": table["probability"],
        }
    )


def _file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}.arrow"


def id_keys(ids: pa.Array) -> pa.Table:
    """Return rows' ids as text, unless they are numbers, and as whole numbers, where they are such."""
    if pa.types.is_integer(ids.type):
        return pa.table({"id": pa.nulls(len(ids), pa.string()), "whole": ids.cast(pa.int64())})
    return pa.table({"id": ids.cast(pa.string()), "whole": whole_ids(ids)})


def look_up_hints(keys: pa.Table, shards: Iterable[pa.Table]) -> RowHints:
    """Find some `id_keys`. Later shards win, and an id as it is spelt wins over its value as a number."""
    found = RowHints(np.full(len(keys), UNLABELED, np.int32), np.full(len(keys), np.nan))
    is_text, is_exact = np.asarray(keys["id"].is_valid()), np.zeros(len(keys), bool)

    def take(column: str, is_open: np.ndarray, shard: pa.Table) -> np.ndarray:
        rows = np.flatnonzero(is_open)
        if not len(rows):
            return rows
        places = pc.index_in(keys[column].take(rows), shard[column].combine_chunks(), skip_nulls=True)
        rows, places = rows[np.asarray(places.is_valid())], places.drop_null()
        found.codes[rows] = shard["label"].take(places).to_numpy()
        found.probabilities[rows] = shard["probability"].take(places).to_numpy()
        return rows

    for shard in shards:
        take("whole", ~is_text, shard)
        is_exact[take("id", is_text, shard)] = True
        if (is_padded := is_text & ~is_exact & np.asarray(keys["whole"].is_valid())).any():
            # Programs drop an id's leading zeros, but add none.
            take("whole", is_padded, shard.filter(pc.invert(pc.match_substring_regex(shard["id"], r"^0\d"))))
    return found

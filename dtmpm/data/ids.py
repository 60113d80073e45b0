"""Find rows by their ids: a few that a person gave, or all those of another table."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints
from dtmpm.engine.source import Block, Source

_SPREADSHEET_DIGITS = 15
_LONG_NUMBER = r"^[1-9]\d{15,38}$"
_LEAST_BATCH = 2**20


class Found(NamedTuple):
    row_number: int
    id: str


def loose_ids(ids: pa.Array) -> pa.Array:
    """Remove what a spreadsheet adds to an id or takes from it.

    >>> loose_ids(pa.array(["007", "'007", '="007"', "7.0", "1,007", "A07"])).to_pylist()
    ['7', '7', '7', '7', '1007', 'a07']
    """
    ids = pc.replace_substring_regex(pc.utf8_lower(ids), '^\'+|^="(.*)"$', r"\1")
    grouped = pc.match_substring_regex(ids, r"^\d{1,3}(,\d{3})+(\.0+)?$")
    ids = pc.if_else(grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^\+?0*(\d+?)(\.0*|,00?)?$", r"\1")


def find_ids(source: Source, ids: Collection[str]) -> dict[str, list[Found]]:
    """Return the rows that have each id or, failing that, the id as a spreadsheet may have spelt it."""
    wanted = loose_ids(pa.array(list(ids), pa.string()))
    numbers = [int(key) for key in wanted.to_pylist() if re.fullmatch(r"-?[0-9]{1,19}", key)]
    whole = pa.array([number for number in numbers if abs(number) < 2**63], pa.int64())
    alike = defaultdict(list)
    for found in source.scan(partial(_find, wanted, whole), "Finding ids", reads_features=False):
        for key, row in found:
            alike[key].append(row)
    return {
        id_: [row for row in alike[key] if row.id == id_]
        or [row for row in alike[key] if f"'{row.id}" == id_]
        or alike[key]
        for id_, key in zip(ids, wanted.to_pylist(), strict=True)
    }


def _find(wanted: pa.Array, whole: pa.Array, block: Block) -> list[tuple[str, Found]]:
    """`whole` holds those of the `wanted` ids that are whole numbers."""
    ids = block.part.ids()  # type: ignore[attr-defined]
    if pa.types.is_integer(ids.type):
        keys, wanted = ids, whole
    else:
        keys = loose_ids(ids)
    rows = np.flatnonzero(pc.is_in(keys, wanted).to_numpy(zero_copy_only=False))
    if not len(rows):
        return []
    keys, ids = (values.take(rows).cast(pa.string()).to_pylist() for values in (keys, ids))
    found = map(Found, (rows + block.start).tolist(), ids)
    return list(zip(keys, found, strict=True))


def rounded_id(source: Source, ids: Sequence[str]) -> str | None:
    """Return one of a file's ids that may be another row's, rounded to 15 digits or to a float.

    One long id that is not round shows that the file kept them whole, as does an apostrophe.
    """
    bare = [id_ for id_ in ids if len(id_) > _SPREADSHEET_DIGITS and id_[0].isdigit()]
    keys = loose_ids(pa.array(bare, pa.string())).to_pylist()
    long = {int(key): id_ for key, id_ in zip(keys, bare, strict=True) if re.match(_LONG_NUMBER, key)}
    numbers = np.array(sorted(long), np.float64)
    if long and all(len(str(number).rstrip("0")) <= _SPREADSHEET_DIGITS for number in long):
        reach = 10.0 ** (np.floor(np.log10(numbers)) + 1 - _SPREADSHEET_DIGITS)
    elif long and max(long) > 2**53 and all(float(number) == number for number in long):
        reach = np.zeros(len(long))
    else:
        return None
    near = sum(source.scan(partial(_count_near, numbers, reach), "Finding ids", reads_features=False))
    return long[sorted(long)[int(np.argmax(near))]] if np.max(near) > 1 else None


def _count_near(numbers: Floats, reach: Floats, block: Block) -> Ints:
    ids = block.part.ids()  # type: ignore[attr-defined]
    if not pa.types.is_integer(ids.type):
        ids = ids.filter(pc.match_substring_regex(ids, r"^\d{1,39}$"))
    held = np.sort(ids.cast(pa.float64(), safe=False).to_numpy())
    return np.searchsorted(held, numbers + reach, "right") - np.searchsorted(held, numbers - reach)


def positions_among(wanted: pa.ChunkedArray, blocks: Iterable[pa.Array]) -> Iterator[Ints]:
    """Yield for each block of ids where each one first stands in `wanted`, or -1.

    Every look-up hashes `wanted` again, so blocks are gathered until they are as long as it is.
    """
    batch: list[pa.Array] = []
    size = 0
    for ids in blocks:
        batch.append(ids.cast(wanted.type))
        if (size := size + len(ids)) >= max(len(wanted), _LEAST_BATCH):
            yield from _positions(wanted, batch)
            batch, size = [], 0
    if batch:
        yield from _positions(wanted, batch)


def _positions(wanted: pa.ChunkedArray, batch: list[pa.Array]) -> list[Ints]:
    found = pc.index_in(pa.chunked_array(batch), wanted).fill_null(-1).to_numpy()
    return np.split(found, np.cumsum([len(ids) for ids in batch[:-1]], dtype=np.int64))


def joined(blocks: Sequence[pa.Array], *, as_text: bool) -> pa.ChunkedArray:
    kind = pa.large_string() if as_text else pa.int64()
    return pa.chunked_array([ids.cast(kind) for ids in blocks], kind)


def first_repeat(ids: pa.ChunkedArray) -> tuple[int, int] | None:
    """Return the two places of the first id that stands twice."""
    first = pc.index_in(ids, ids).to_numpy()
    again = np.flatnonzero(first != np.arange(len(ids)))
    return (int(first[again[0]]), int(again[0])) if len(again) else None

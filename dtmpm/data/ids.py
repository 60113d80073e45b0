"""Find rows by their ids: a few that a person gave, or all those of another table."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints
from dtmpm.engine.source import Block, Source

_SPREADSHEET_DIGITS = 15
_LONG_NUMBER = r"^[1-9]\d{15,38}$"
# A whole number as a float or in groups. More digits may be rounded, and "1.000" may be a thousand.
_DRESSED_NUMBER = r"^((0|-?[1-9]\d{0,14})[.,](0|00|0000+)|-?[1-9]\d{0,2}(,\d{3}){1,4}(\.0+)?)$"
_ZERO_DECIMALS = r"[.,](0|00|0000+)$|\.0+$"
_LEAST_BATCH = 2**20
_MOST_LENGTHS, _LONGEST_KEPT = 8, 100  # Ids beyond these would swell the manifest, and seldom sort by time.

# The least and the greatest of some whole numbers or, for each length, of some `loose_ids`.
IdRanges = Sequence[Sequence[Any]]


class Found(NamedTuple):
    row_number: int
    id: str


def loose_ids(ids: pa.Array) -> pa.Array:
    """Remove what a spreadsheet adds to an id or takes from it.

    >>> loose_ids(pa.array(["007", "'007", '="007"', "7.0", "1,007", "A07"])).to_pylist()
    ['7', '7', '7', '7', '1007', 'a07']
    """
    if _are_plain_numbers(ids):
        return ids
    ids = pc.utf8_lower(ids)
    if not pc.any(pc.match_substring_regex(ids, r"^(['=+]|[\d,.]+$)")).as_py():
        return ids
    ids = pc.replace_substring_regex(ids, '^\'+|^="(.*)"$', r"\1")
    grouped = pc.match_substring_regex(ids, r"^\d{1,3}(,\d{3})+(\.0+)?$")
    ids = pc.if_else(grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^\+?0*(\d+?)(\.0*|,00?)?$", r"\1")


def _are_plain_numbers(ids: pa.Array) -> bool:
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():
        return False
    return not pc.any(pc.not_equal(ids.filter(pc.starts_with(ids, "0")), "0")).as_py()


def whole_ids(ids: pa.Array) -> pa.Array:
    """Return as numbers the ids that are whole and fit in 64 bits, and null for the others.

    >>> whole_ids(pa.array(["007", "-7", "a7", str(2**63 - 1), str(2**63)])).to_pylist()
    [7, -7, None, 9223372036854775807, None]
    """
    keys = loose_ids(ids)
    if _are_plain_numbers(keys) and (pc.max(pc.binary_length(keys)).as_py() or 0) < 19:
        return keys.cast(pa.int64())
    wide = pc.if_else(pc.match_substring_regex(keys, r"^-?\d{1,19}$"), keys, None).cast(pa.decimal128(19))
    least, greatest = (pa.scalar(end, wide.type) for end in (-(2**63), 2**63 - 1))
    fits = pc.and_(pc.greater_equal(wide, least), pc.less_equal(wide, greatest))
    return pc.if_else(fits, wide, None).cast(pa.int64())


def undressed_numbers(ids: pa.Array) -> pa.Array:
    """Spell whole numbers as such, and leave every other id as it is.

    >>> undressed_numbers(pa.array(["800.0", "800,00", "1,000", "1,007.00", "1.000", "07.0"])).to_pylist()
    ['800', '800', '1000', '1007', '1.000', '07.0']
    """
    if not pc.any(is_dressed := pc.match_substring_regex(ids, _DRESSED_NUMBER)).as_py():
        return ids
    plain = pc.replace_substring(pc.replace_substring_regex(ids, _ZERO_DECIMALS, ""), ",", "")
    return pc.if_else(is_dressed, plain, ids)


def ranges_of(ids: pa.Array) -> IdRanges | None:
    """Lengths are kept apart, as a counter without leading zeros sorts by time only within each.

    >>> ranges_of(pa.array(["C-8", "C-9", "C-10", "C-11"]))
    [('c-8', 'c-9'), ('c-10', 'c-11')]
    """
    groups = [ids]
    if not pa.types.is_integer(ids.type):
        lengths = pc.utf8_length(keys := loose_ids(ids))
        distinct = sorted(pc.unique(lengths).to_pylist())
        if len(distinct) > _MOST_LENGTHS or distinct[-1] > _LONGEST_KEPT:
            return None
        groups = [keys.filter(pc.equal(lengths, length)) for length in distinct]
    return [(ends["min"], ends["max"]) for ends in (pc.min_max(group).as_py() for group in groups)]


def known_ranges(part: object) -> IdRanges | None:
    """Some parts know what their ids lie between, without reading them."""
    return getattr(part, "id_ranges", None)


class WantedIds:
    """Ids in order, to tell which blocks need not be read for them."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        self._ids = ids

    @cached_property
    def keys(self) -> pa.Array:
        return loose_ids(self._ids.cast(pa.large_string()))

    @cached_property
    def whole(self) -> Ints:
        """Those that are whole numbers, increasing."""
        if pa.types.is_integer(self._ids.type):
            return np.sort(self._ids.to_numpy())
        return np.sort(whole_ids(self.keys).drop_null().to_numpy())

    @cached_property
    def _by_length(self) -> pa.ChunkedArray:
        table = pa.table({"length": pc.utf8_length(self.keys), "key": self.keys})
        return table.sort_by([("length", "ascending"), ("key", "ascending")])["key"]

    def may_be_in(self, ranges: IdRanges | None) -> bool:
        return ranges is None or any(self._reach(least, greatest) for least, greatest in ranges)

    def _reach(self, least: Any, greatest: Any) -> bool:
        if isinstance(least, int):
            return bool(self.whole.searchsorted(least) < self.whole.searchsorted(greatest, "right"))
        keys, low, high = self._by_length, _length_first(least), _length_first(greatest)
        if not len(keys) or high < self._lowest:  # As earlier ids mostly are.
            return False
        at = bisect_left(keys, low, key=lambda key: _length_first(key.as_py()))
        return at < len(keys) and _length_first(keys[at].as_py()) <= high

    @cached_property
    def _lowest(self) -> tuple[int, str]:
        return _length_first(self._by_length[0].as_py())


def _length_first(key: str) -> tuple[int, str]:
    return len(key), key


def find_ids(source: Source, ids: Collection[str]) -> dict[str, list[Found]]:
    """Return the rows that have each id or, failing that, the id as a spreadsheet may have spelt it."""
    wanted = WantedIds(pa.array(list(ids), pa.string()))
    near = {index for index, part in enumerate(source.parts) if wanted.may_be_in(known_ranges(part))}
    find = partial(_find, wanted.keys.cast(pa.string()), pa.array(wanted.whole))
    alike = defaultdict(list)
    for found in source.scan(find, "Finding ids", reads_features=False, only=near):
        for key, row in found:
            alike[key].append(row)
    return {
        id_: [row for row in alike[key] if row.id == id_]
        or [row for row in alike[key] if f"'{row.id}" == id_]
        or alike[key]
        for id_, key in zip(ids, wanted.keys.to_pylist(), strict=True)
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

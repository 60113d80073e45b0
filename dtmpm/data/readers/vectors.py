"""Columns whose cells are vectors: Arrow lists of numbers, or text such as "[0.1, 0.2]"."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.data.readers.tally import Cell, Tally
from dtmpm.data.readers.values import matches

VECTORS = "vectors"
NOT_FINITE = "not finite"

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf(inity)?)"
_BRACKETS = "[](){}"
_LISTED = rf"^[\[({{]+\s*({_NUMBER}((\s*,\s*|\s+){_NUMBER})*\s*,?\s*)?[\])}}]+$"
_CUT_SHORT = rf"^\[(\s*{_NUMBER},?){{3}}\s+\.\.\."  # NumPy prints only the ends of a long array.
_LEAST_WHOLE_NUMBERS = 8  # Fewer whole numbers in brackets are more often a range or a list of codes.
_SHOWN = 4
_LEAST_PACKED = 8  # One random float32 in four is of a usual size, so fewer may be part of a hash.


class Vectors(NamedTuple):
    """One float32 row for each cell. A gap is all zeros."""

    values: Floats

    def original(self) -> pa.Array:
        return pa.array([_spell(row) for row in self.values], pa.string())

    def abridged(self) -> pa.Array:
        """For people, to whom hundreds of numbers say nothing."""
        return pa.array([_spell(row, _SHOWN) for row in self.values], pa.string())


def _spell(row: Floats, most: int | None = None) -> str:
    numbers = row[:most].astype(str).tolist()
    return f"[{', '.join(numbers + ['...'] * (len(numbers) < len(row)))}]" if row.any() else ""


def as_lists(column: pa.Array) -> pa.Array | None:
    """Return the column if its cells are lists of numbers."""
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if not pa.types.is_nested(column.type) or not hasattr(column.type, "value_type"):
        return None
    held = column.type.value_type
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null)
    return column if any(test(held) for test in tests) else None


def unpack_vectors(blobs: pa.Array) -> pa.Array | None:
    """Return blobs as lists if they are packed floats, as NumPy's `tobytes` and sqlite-vec give them."""
    blobs = blobs.cast(pa.large_binary())
    lengths = pc.binary_length(blobs).fill_null(0).to_numpy()
    packed = b"".join(blobs.drop_null().to_pylist())
    for kind in map(np.dtype, ("<f4", "<f8")):
        counts, rests = np.divmod(lengths, kind.itemsize)
        if rests.any() or (counts == 1).any() or counts.sum() < _LEAST_PACKED:
            continue
        numbers = np.frombuffer(packed, kind)
        with np.errstate(invalid="ignore"):
            sizes = np.abs(numbers[numbers != 0][:100_000])
            if len(sizes) and np.mean((sizes > 1e-12) & (sizes < 1e9)) > 0.99:
                return pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(counts)], numbers)
    return None


def may_be_vectors(cells: pa.Array) -> bool:
    return bool(matches(pc.utf8_slice_codeunits(cells, 0, 1), r"[\[({]").any())


def parse_vectors(cells: pa.Array) -> tuple[pa.Array, Mask]:
    """Return lists, with null for what is not one, and which cells could hardly be anything else.

    >>> lists, telling = parse_vectors(pa.array(["[0.5, -1]", "[ 1.  2.]", "[1, 2]", "[a]"]))
    >>> lists.to_pylist(), telling.tolist()
    ([[0.5, -1.0], [1.0, 2.0], [1.0, 2.0], None], [True, True, False, False])
    """
    if pc.match_substring(cells, "np.").true_count:  # How NumPy 2 prints a list of its scalars.
        cells = pc.replace_substring_regex(cells, r"np\.\w+\(([^)]*)\)", r"\1")
    listed = matches(cells, _LISTED)
    inner = pc.ascii_trim(pc.replace_substring(cells, ",", " "), f"{_BRACKETS} \t\r\n")
    pieces = pc.ascii_split_whitespace(
        pc.if_else(pc.and_(pa.array(listed), pc.not_equal(inner, "")), inner, None)
    )
    lists = pc.if_else(pa.array(listed), pieces.fill_null([]), None).cast(pa.list_(pa.float64()))
    least = np.where(matches(cells, r"[.e]"), 2, _LEAST_WHOLE_NUMBERS)
    return lists, (pc.list_value_length(lists).fill_null(0).to_numpy() >= least) | matches(cells, _CUT_SHORT)


def read_vectors(lists: pa.Array, tally: Tally, batch: tuple[int, int]) -> Vectors:
    """An empty list is a gap. Rows of an unusual length are left at zero: the tally will refuse them."""
    lengths: Ints = pc.list_value_length(lists).fill_null(0).to_numpy()
    with np.errstate(over="ignore"):
        flat = lists.flatten()
        flat = flat if pa.types.is_floating(flat.type) else flat.cast(pa.float64(), safe=False)
        numbers = flat.to_numpy(zero_copy_only=False).astype(np.float32, copy=False)
    tally.missing = tally.rows - int(np.count_nonzero(lengths))
    tally.vectors = tally.present
    for length, row, count in zip(*np.unique(lengths, return_index=True, return_counts=True), strict=True):
        if length:
            tally.lengths[int(length)] = int(count)
            tally.examples[_length_key(length)] = Cell(batch, int(row), str(length))
    if not (finite := np.isfinite(numbers)).all():
        at = int(finite.argmin())
        row = int(np.searchsorted(np.cumsum(lengths), at, side="right"))
        tally.examples[NOT_FINITE] = Cell(batch, row, str(flat[at].as_py()).replace("None", "nan"))
    width = usual_length(tally)
    if (usual := lengths == width).all():
        return Vectors(numbers.reshape(len(lengths), width))
    values = np.zeros((len(lengths), width), np.float32)
    values[usual] = numbers[np.repeat(usual, lengths)].reshape(-1, width)
    return Vectors(values)


def usual_length(tally: Tally) -> int:
    """The commonest, and of two as common the one that was met first."""
    lengths = sorted(tally.lengths, key=lambda length: tally.examples[_length_key(length)])
    return max(lengths, key=tally.lengths.__getitem__, default=0)


def first_of_another_length(tally: Tally, length: int) -> Cell | None:
    """The cell's value is its length."""
    return min(
        (tally.examples[_length_key(other)] for other in tally.lengths if other != length), default=None
    )


def _length_key(length: int) -> str:
    return f"length {length}"

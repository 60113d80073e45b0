"""The moments of a segment's columns, which save a fit from summing its larger class.

Indicators and filled gaps depend on other segments. But they are linear in what a segment does know:
its numbers with zero in the gaps, a flag for the gaps of each column, and a flag for each spelling.

The last bits depend on the processor, so the layout holds no checksum of them: the same rows must give
the same digest anywhere. Instead they begin with a mark of the layout that they belong to.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Any

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, slab_buffer, slabs
from dtmpm.core.moments import Moments
from dtmpm.data.encoding import CATEGORY, Column
from dtmpm.data.store import schema
from dtmpm.data.store.arrays import ArraySpec, read_array, write_array
from dtmpm.errors import DamagedDataError
from dtmpm.files import exists, join

_MAX_COLUMNS = 256  # Beyond this, summing them would slow ingest noticeably.
_LEAST_ROWS_PER_COLUMN = 64
_PROBED_ROWS = 31


def are_worth_storing(n_rows: int, n_columns: int) -> bool:
    return 0 < n_columns <= _MAX_COLUMNS and n_rows >= _LEAST_ROWS_PER_COLUMN * n_columns


@dataclass(frozen=True)
class SegmentMoments:
    """Those of a table with gaps or words are not named in the layout, which so keeps its digest."""

    segment_url: str
    digest: str
    n_rows: int
    layout: Mapping[str, Any]

    @property
    def _url(self) -> str:
        is_named = self.layout.get(schema.MOMENTS)
        return join(self.segment_url, schema.MOMENTS if is_named else schema.MIXED_MOMENTS)

    @property
    def _numbers(self) -> list[str]:
        return self.layout.get(schema.BYTES, []) + self.layout.get(schema.FLOATS, [])

    @property
    def _edges(self) -> list[int]:
        """Where the flags of each column of words begin, and where the last end."""
        first = len(self._numbers) + len(self.layout.get("gaps", ()))
        return list(accumulate(map(len, self.layout.get(schema.CODES, {}).values()), initial=first))

    def write(self, matrices: Sequence[Floats], codes: Sequence[Ints]) -> None:
        """`matrices` lie side by side. The sums are in float64, as a fit subtracts from them."""
        edges = self._edges
        if not are_worth_storing(self.n_rows, edges[-1]):
            return
        gaps = [self._numbers.index(name) for name in self.layout["gaps"]]
        total = _summed(self.n_rows, matrices, gaps, codes, edges)
        write_array(self._url, np.concatenate([[self._mark], total.mean, total.scatter.ravel()]))

    def read(self) -> Moments | None:
        width = self._edges[-1]
        if not self.layout.get(schema.MOMENTS) and not (
            are_worth_storing(self.n_rows, width) and exists(join(self._url, "zarr.json"))
        ):
            return None
        values = read_array(self._url, ArraySpec((1 + width + width**2,), "float64"))
        if values[0] != self._mark:
            raise DamagedDataError(
                f"The chunk of {self._url} has been altered: it belongs to another segment."
            )
        return Moments(float(self.n_rows), values[1 : 1 + width], values[1 + width :].reshape(width, width))

    def of_features(self, columns: Sequence[Column], stored_names: Sequence[str]) -> Moments | None:
        """Return the moments of the columns' features, if they follow from the stored ones."""
        if (stored := self.read()) is None:
            return None
        recipes = [self._recipe(column, name) for column, name in zip(columns, stored_names, strict=True)]
        if not recipes or any(recipe is None for recipe in recipes):
            return None
        mixing = sparse.csr_array(np.vstack([recipe for recipe in recipes if recipe is not None]))
        return Moments(stored.count, mixing @ stored.mean, mixing @ (mixing @ stored.scatter).T)

    def _recipe(self, column: Column, name: str) -> Floats | None:
        """Return each feature of a column as a weighted sum of the stored ones."""
        if column.buckets or column.cycles:
            return None
        numbers, gaps, listed, edges = (
            self._numbers,
            self.layout["gaps"],
            self.layout[schema.CODES],
            self._edges,
        )
        recipe = np.zeros((column.width, edges[-1]))
        # An offset is taken from the exact values, and the moments are of the rounded ones.
        if column.is_numeric and not column.offset and name in numbers:
            recipe[0, numbers.index(name)] = 1
            if name in gaps:
                recipe[0, len(numbers) + gaps.index(name)] = np.float32(column.fill)
            return recipe
        if column.kind == CATEGORY and name in listed:
            indicators = column.indicators(listed[name])
            known = np.flatnonzero(indicators >= 0)
            recipe[indicators[known], edges[list(listed).index(name)] + known] = 1
            return recipe
        return None

    @property
    def _mark(self) -> float:
        return float(int(self.digest[:12], 16))


def _summed(
    n_rows: int, matrices: Sequence[Floats], gaps: list[int], codes: Sequence[Ints], edges: list[int]
) -> Moments:
    """Flags of spellings are counted, at a small part of the cost of multiplying them."""
    first, width = edges[0], edges[-1]
    shift, sums, products = np.zeros(width), np.zeros(width), np.zeros((width, width))
    if first:
        probed = np.arange(_PROBED_ROWS) * n_rows // _PROBED_ROWS
        probe = _as_numbers([matrix[probed] for matrix in matrices], gaps, np.empty((len(probed), first)))
        shift[:first] = np.sort(probe, axis=0)[len(probe) // 2]  # A constant column becomes exactly zero.
        buffer = slab_buffer(n_rows, first, np.float64)
        for rows in slabs(n_rows, first):
            X = _as_numbers([matrix[rows] for matrix in matrices], gaps, buffer[: rows.stop - rows.start])
            X -= shift[:first]
            products[:first, :first] += X.T @ X
            sums[:first] += np.ones(len(X)) @ X
            if len(codes):
                products[first:, :first] += _flags([column[rows] for column in codes], edges) @ X
    if len(codes):
        products[:first, first:] = products[first:, :first].T
        products[first:, first:] = _pair_counts(codes, edges)
        sums[first:] = products.diagonal()[first:]
    return Moments(float(n_rows), shift + sums / n_rows, products - np.outer(sums, sums) / n_rows)


def _as_numbers(matrices: Sequence[Floats], gaps: list[int], out: Floats) -> Floats:
    """Fill `out` with the matrices side by side, with zero in the gaps, and then the flags of the gaps."""
    n_numbers = out.shape[1] - len(gaps)
    np.concatenate(matrices, axis=1, out=out[:, :n_numbers])
    if gaps:
        out[:, n_numbers:] = np.isnan(out[:, gaps])
        out[np.isnan(out)] = 0
    return out


def _flags(codes: Sequence[Ints], edges: list[int]) -> sparse.csc_array:
    """Return a row for each spelling, and a column for each row of the table."""
    places = np.column_stack(codes).astype(np.int32)
    places += np.subtract(edges[:-1], edges[0], dtype=np.int32)
    starts = np.arange(0, places.size + 1, len(codes), dtype=np.int32)
    return sparse.csc_array(
        (np.ones(places.size), places.ravel(), starts), (edges[-1] - edges[0], len(places))
    )


def _pair_counts(codes: Sequence[Ints], edges: list[int]) -> Floats:
    sizes, starts = np.diff(edges).tolist(), np.subtract(edges, edges[0])
    upper = np.zeros((starts[-1], starts[-1]))
    for one, other in combinations(range(len(codes)), 2):
        pairs = codes[one] * np.uint16(sizes[other]) + codes[other]
        counts = np.bincount(pairs, minlength=sizes[one] * sizes[other]).reshape(sizes[one], -1)
        upper[starts[one] : starts[one + 1], starts[other] : starts[other + 1]] = counts
    alone = [np.bincount(column, minlength=size) for column, size in zip(codes, sizes, strict=True)]
    return upper + upper.T + np.diag(np.concatenate(alone))

"""The moments of a segment's numeric columns, which save a fit from summing its larger class.

Their last bits depend on the processor, so the layout holds no checksum of them: the same rows must give
the same digest anywhere. Instead they begin with a mark of the layout that they belong to.
"""

from collections.abc import Sequence

import numpy as np

from dtmpm.core.arrays import Floats, slabs
from dtmpm.core.moments import Moments
from dtmpm.data.store import schema
from dtmpm.data.store.arrays import ArraySpec, read_array, write_array
from dtmpm.errors import DamagedDataError
from dtmpm.files import join

_MAX_COLUMNS = 256  # Beyond this, summing them would slow ingest noticeably.
_LEAST_ROWS_PER_COLUMN = 64


def are_worth_storing(n_rows: int, n_columns: int) -> bool:
    return 0 < n_columns <= _MAX_COLUMNS and n_rows >= _LEAST_ROWS_PER_COLUMN * n_columns


def write_moments(segment_url: str, digest: str, matrices: Sequence[Floats]) -> None:
    """`matrices` lie side by side. The sums are in float64, as a fit subtracts from them."""
    n_columns = sum(matrix.shape[1] for matrix in matrices)
    total = Moments.empty(n_columns)
    for rows in slabs(len(matrices[0]), n_columns // 4):
        total += Moments.of(np.hstack([matrix[rows] for matrix in matrices], dtype=np.float64))
    values = np.concatenate([[_mark(digest)], total.mean, total.scatter.ravel()])
    write_array(join(segment_url, schema.MOMENTS), values)


def read_moments(segment_url: str, digest: str, n_columns: int) -> tuple[Floats, Floats]:
    """Return the mean and the scatter."""
    url = join(segment_url, schema.MOMENTS)
    values = read_array(url, ArraySpec((1 + n_columns + n_columns**2,), "float64"))
    if values[0] != _mark(digest):
        raise DamagedDataError(f"The chunk of {url} has been altered: it belongs to another segment.")
    return values[1 : 1 + n_columns], values[1 + n_columns :].reshape(n_columns, n_columns)


def _mark(digest: str) -> float:
    return float(int(digest[:12], 16))

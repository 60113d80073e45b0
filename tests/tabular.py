"""Small tables, and a view of what a store holds."""

import itertools
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import dense
from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.options import TableOptions

ROWS = [
    ["007", "1.5", "1200", "Zürich", "2024-01-13", "spam"],
    ["008", "-2.25", "", "New York", "2024-02-01", "ham"],
    ["009", "0.5", "30", "Zürich", "2024-03-02", ""],
    ["010", "4", "600", "", "2024-03-25", "spam"],
    ["011", "8.75", "170", "New York", "2024-01-01", ""],
]
NAMES = ["id", "size", "cost", "city", "day", "label"]
FEATURES = [
    [1.5, 1200, 19735, 0, 1, 0],
    [-2.25, 500, 19754, 1, 0, 0],
    [0.5, 30, 19784, 0, 1, 0],
    [4, 600, 19807, 0, 0, 1],
    [8.75, 170, 19723, 1, 0, 0],
]
LABELS = [1, 0, -1, 1, -1]
IDS = ["007", "008", "009", "010", "011"]


def as_csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


CLEAN = as_csv([NAMES, *ROWS])
_numbers = itertools.count()


class Contents(NamedTuple):
    X: np.ndarray
    y: list
    ids: list


def contents(dataset, encoding=None):
    parts = dataset.source(encoding).parts
    return Contents(
        np.vstack([dense(part.features()) for part in parts]),
        [label for part in parts for label in part.labels().tolist()],
        [id_ for part in parts for id_ in part.ids().to_pylist()],
    )


def saved(folder, content, suffix=".csv"):
    path = folder / f"table{next(_numbers)}{suffix}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def ingested(folder, *tables, encoding=None, **options):
    """Save each table, and return the summary of reading them into a new store."""
    paths = [saved(folder, table) for table in tables]
    return ingest(paths, str(folder / f"store{next(_numbers)}"), TableOptions(**options), encoding=encoding)


def with_batch_rows(monkeypatch, rows):
    monkeypatch.setattr("dtmpm.engine.source.BLOCK_ROWS", rows)

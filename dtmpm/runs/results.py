"""The table that `export` and `predict` write: id, label, score and probability."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.core.arrays import Floats, Ints
from dtmpm.data.readers.cells import csv_header, csv_rows
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.outputs import remove_leftovers

COLUMNS = ["id", "label", "score", "probability"]


def result_table(
    model: Model, classes: Sequence[str], ids: pa.Array, labels: Ints, scores: Floats
) -> pa.Table:
    """With more than two classes, the score is that of the written label."""
    rows = np.arange(len(labels))
    label = pa.DictionaryArray.from_arrays(labels.astype(np.int32), pa.array(classes, pa.string()))
    score = scores if scores.ndim == 1 else scores[rows, labels]
    return pa.table([ids, label, score, model.probabilities(scores)[rows, labels]], names=COLUMNS)


def is_parquet(url: str) -> bool:
    if not url.lower().endswith((".csv", ".parquet")):
        raise InputError(f"--out {url} must end in .csv or .parquet.")
    return url.lower().endswith(".parquet")


def write_results(
    url: str, tabulate: Callable[..., pa.Table], calls: Sequence[tuple[Any, ...]], title: str
) -> int:
    """Write tabulate(*call) for each call, in order, whole or not at all. Return the number of rows."""
    function, write = (
        (tabulate, _write_parquet) if is_parquet(url) else (partial(_as_csv, tabulate), _write_csv)
    )
    with files.replacing(url, durable=True) as file:
        n_rows = write(file, run_tasks(function, calls, title=title))
    remove_leftovers(url)
    return n_rows


def _as_csv(tabulate: Callable[..., pa.Table], *call: Any) -> tuple[int, bytes]:
    table = tabulate(*call)
    return table.num_rows, csv_rows(table)


def _write_csv(file: IO[bytes], blocks: Iterator[tuple[int, bytes]]) -> int:
    file.write(csv_header(COLUMNS))
    total = 0
    for n_rows, text in blocks:
        file.write(text)
        total += n_rows
    return total


def _write_parquet(file: IO[bytes], tables: Iterator[pa.Table]) -> int:
    from pyarrow.parquet import ParquetWriter

    first = next(tables)
    total = first.num_rows
    # Scores do not compress. Without Arrow's own schema, readers see the labels as plain text.
    options = {"use_dictionary": ["label"], "compression": {"id": "snappy", "label": "snappy"}}
    with ParquetWriter(file, first.schema, store_schema=False, **options) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
            total += table.num_rows
    return total

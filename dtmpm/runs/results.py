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
    label = named(labels, classes)
    score = scores if scores.ndim == 1 else scores[rows, labels]
    return pa.table([ids, label, score, model.probabilities(scores)[rows, labels]], names=COLUMNS)


def named(numbers: Ints, names: Sequence[str]) -> pa.Array:
    """Several numbers may have one name, where classes were merged."""
    distinct = pa.array(names, pa.string()).dictionary_encode()
    return distinct.take(numbers.astype(np.int32))


def is_parquet(url: str) -> bool:
    if not url.lower().endswith((".csv", ".parquet")):
        raise InputError(f"--out {url} must end in .csv or .parquet.")
    return url.lower().endswith(".parquet")


def write_results(
    url: str,
    tabulate: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    title: str,
    review: Callable[[list[Any]], None] | None = None,
) -> int:
    """Write tabulate(*call) for each call, in order, whole or not at all. Return the number of rows.

    With `review`, each call gives a table and a small note. It sees the notes in time to stop the file.
    """
    as_parquet, notes = is_parquet(url), []

    def contents() -> Iterator[Any]:
        for content, note in run_tasks(partial(_prepare, tabulate, as_parquet), calls, title=title):
            notes.append(note)
            yield content

    with files.replacing(url, durable=True) as file:
        n_rows = _write_parquet(file, contents()) if as_parquet else _write_csv(file, contents())
        if review is not None:
            review(notes)
    remove_leftovers(url)
    return n_rows


def _prepare(tabulate: Callable[..., Any], as_parquet: bool, *call: Any) -> tuple[Any, Any]:
    result = tabulate(*call)
    table, note = result if isinstance(result, tuple) else (result, None)
    return table if as_parquet else (table.column_names, table.num_rows, csv_rows(table)), note


def _write_csv(file: IO[bytes], blocks: Iterator[tuple[list[str], int, bytes]]) -> int:
    total = 0
    for index, (names, n_rows, text) in enumerate(blocks):
        if index == 0:
            file.write(csv_header(names))
        file.write(text)
        total += n_rows
    return total


def _write_parquet(file: IO[bytes], tables: Iterator[pa.Table]) -> int:
    from pyarrow.parquet import ParquetWriter

    first = next(tables)
    total = first.num_rows
    # Scores do not compress. Without Arrow's own schema, readers see the labels as plain text.
    others = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    options = {"use_dictionary": others[1:], "compression": dict.fromkeys(others, "snappy")}
    with ParquetWriter(file, first.schema, store_schema=False, **options) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
            total += table.num_rows
    return total

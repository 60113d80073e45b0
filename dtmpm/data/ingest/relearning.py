"""What appended rows add to a store's encoding: new categories, and columns that gave no feature before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dtmpm.data.encoding import CATEGORY, DATE, EMPTY, TEXT, UNIQUE, Column, Encoding, words_of
from dtmpm.data.encoding_fit import cycles_of, fit_column, within_budget
from dtmpm.data.ingest.plan import Plan
from dtmpm.data.readers.columns import WORDS, Reading, read_column
from dtmpm.data.readers.tally import Tally, add_tallies
from dtmpm.data.store.segments import Segment, SegmentRows
from dtmpm.data.store.tables import Store
from dtmpm.engine.tasks import run_tasks

_SURELY_UNIQUE = 100_000  # A column that differs in so many rows is not read again at each append.


def empty_columns(store: Store) -> list[str]:
    """Return the columns that no segment holds."""
    names = [column.name for column in store.encoding.columns if column.kind == EMPTY]
    calls = [(segment,) for segment in store.segments] if names else []
    held = {name for found in run_tasks(partial(_names, store.url), calls, title=None) for name in found}
    return [name for name in names if name not in held]


def _names(url: str, segment: Segment) -> list[str]:
    return SegmentRows(url, segment, slice(None)).names


def relearned(
    encoding: Encoding, plan: Plan, new: Mapping[str, Tally], url: str, segments: Sequence[Segment]
) -> Encoding:
    """`new` tallies the appended rows. The words of an outgrown column are counted in all `segments`."""
    n_rows = sum(segment.n_rows for segment in segments)
    outgrown = [c for c in encoding.columns if c.name in new and _is_outgrown(c, new[c.name], n_rows)]
    tallies = {c.name: new[c.name] for c in outgrown if plan.readings[c.name].kind != WORDS}
    if counted := [column for column in outgrown if column.name not in tallies]:
        calls = [(segment,) for segment in segments]
        for more in run_tasks(partial(_tally_words, url, counted), calls, title="Counting categories"):
            add_tallies(tallies, more)
    columns = []
    for column in encoding.columns:
        if (name := column.name) in tallies:
            is_category = column.kind == CATEGORY or name in plan.categorical
            told = TEXT if name in plan.text else CATEGORY if is_category else None
            columns.append(fit_column(name, tallies[name], plan.readings[name], told))
        elif column.kind == DATE and name in new:
            columns.append(replace(column, cycles=column.cycles or cycles_of(new[name])))
        else:
            columns.append(column)
    return replace(encoding, columns=within_budget(columns, tallies))


def _is_outgrown(column: Column, new: Tally, n_rows: int) -> bool:
    if column.kind == CATEGORY and not column.buckets:
        return bool((column.indicators([*new.spellings, *[""] * bool(new.missing)]) < 0).any())
    return bool(new.present) and (column.kind == EMPTY or (column.kind == UNIQUE and n_rows < _SURELY_UNIQUE))


def _tally_words(url: str, columns: Sequence[Column], segment: Segment) -> dict[str, Tally]:
    rows = SegmentRows(url, segment, slice(None))
    cells = {column.name: pa.DictionaryArray.from_arrays(*words_of(rows, column)) for column in columns}
    return {name: read_column(name, cells[name], Reading(WORDS), None, (0, 0))[1] for name in cells}

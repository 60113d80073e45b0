"""What appended rows add to a store's encoding: new categories, and columns that gave no feature before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dtmpm.data.encoding import CATEGORY, DATE, EMPTY, TEXT, UNIQUE, Column, Encoding
from dtmpm.data.encoding_fit import cycles_of, fit_column, within_budget
from dtmpm.data.ingest.plan import Plan
from dtmpm.data.ingest.totals import Totals, tally_words
from dtmpm.data.readers.columns import WORDS
from dtmpm.data.readers.tally import Tally
from dtmpm.data.store.segments import Segment

_SURELY_UNIQUE = 100_000  # A column that differs in so many rows is not read again at each append.


def relearned(
    encoding: Encoding,
    plan: Plan,
    new: Mapping[str, Tally],
    url: str,
    segments: Sequence[Segment],
    totals: Totals,
) -> tuple[Encoding, Totals]:
    """`new` tallies the appended rows. Words that the `totals` lack are counted in all `segments`."""
    n_rows = sum(segment.n_rows for segment in segments)
    outgrown = [c for c in encoding.columns if c.name in new and _is_outgrown(c, new[c.name], n_rows)]
    tallies = {c.name: new[c.name] for c in outgrown if plan.readings[c.name].kind != WORDS}
    for column in outgrown:
        if (counts := totals.categories.get(column.name)) is not None:
            tallies[column.name] = Tally(n_rows, n_rows - counts.total(), spellings=counts)
    counted = tally_words(
        url, [c for c in outgrown if c.name not in tallies], segments, "Counting categories"
    )
    tallies |= counted
    columns = []
    for column in encoding.columns:
        if (name := column.name) in tallies:
            is_category = column.kind == CATEGORY or name in plan.categorical
            told = TEXT if name in plan.text else CATEGORY if is_category else None
            columns.append(fit_column(name, tallies[name], plan.readings[name], told))
        elif column.kind == DATE and name in new:
            columns.append(replace(column, cycles=column.cycles or cycles_of(new[name])))
        elif name in new and new[name].is_long:
            columns.append(replace(column, is_long=True))
        else:
            columns.append(column)
    return replace(encoding, columns=within_budget(columns, tallies)), totals.with_tallies(counted)


def _is_outgrown(column: Column, new: Tally, n_rows: int) -> bool:
    if column.kind == CATEGORY and not column.buckets:
        return bool((column.indicators([*new.spellings, *[""] * bool(new.missing)]) < 0).any())
    return bool(new.present) and (column.kind == EMPTY or (column.kind == UNIQUE and n_rows < _SURELY_UNIQUE))

"""Tell the totals and remarks under a table from its last rows of data."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import Floats
from dtmpm.data.readers.columns import Words, as_text
from dtmpm.data.readers.values import matches, parse_numbers

_WORD = r"\W*(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average|mean|median|count)\b"
SUMMARY = re.compile(_WORD + r"[^\w,;]*(\(.*\))?$", re.IGNORECASE)
_FOOTER_ROWS = 6
# Fewer rows than these may add up to the last one, or stay below it together, by chance.
_TERMS_TO_EQUAL, _TERMS_TO_EXCEED = 5, 50


def without_footer(table: pa.Table, skipped: Counter[str], decimal: str | None, is_whole: bool) -> pa.Table:
    """`table` ends its file, and `is_whole` says that it also begins it."""
    for _ in range(min(_FOOTER_ROWS, len(table) - 1)):
        cells = [
            "" if (cell := column[-1].as_py()) is None else str(cell).strip() for column in table.columns
        ]
        if _is_named_summary(table, cells) or _adds_up(table, cells, decimal, is_whole):
            skipped["totals"] += 1
        elif _is_remark(table, cells):
            skipped["footnote"] += 1
        else:
            break
        table = table.slice(0, len(table) - 1)
    return table


def _is_named_summary(table: pa.Table, cells: list[str]) -> bool:
    """Total or Mean may be just a value, so the row must also differ from the rows of data."""
    at = next((at for at, cell in enumerate(cells) if SUMMARY.match(cell)), None)
    if at is None or (at > 0 and cells[0]) or _occurs(table[:-1], at, f"^{re.escape(cells[at])}$"):
        return False
    above = table[max(len(table) - 100, 0) : -1]
    names = as_text(above.column(at).combine_chunks())
    if matches(names, r"^[\d.,]+$").mean() > 0.5 or SUMMARY.match(names[-1].as_py()):
        return True
    emptied = (column for column, cell in zip(above.columns, cells, strict=True) if not cell)
    return any(matches(as_text(column.combine_chunks()), "^$").mean() < 0.1 for column in emptied)


def _is_remark(table: pa.Table, cells: list[str]) -> bool:
    if len(cells) <= 2 or len(cells[0].split()) <= 2 or any(cells[1:]):
        return False
    return not _occurs(table[: -min(_FOOTER_ROWS, len(table) // 2)], 0, r"\S\s+\S+\s+\S")


def _occurs(table: pa.Table, at: int, pattern: str) -> bool:
    codes, spellings = Words.of(table.column(at).combine_chunks())
    return bool(matches(spellings, pattern)[codes].any())


def _adds_up(table: pa.Table, cells: list[str], decimal: str | None, is_whole: bool) -> bool:
    """Whether the last row holds the sums of its columns, whatever it is called.

    Of a long file only the end is at hand, so there a sum is a number above all the others together.
    """
    is_named = any(
        re.match(_WORD, cell, re.IGNORECASE) and not _occurs(table[:-1], at, f"^{re.escape(cell)}$")
        for at, cell in enumerate(cells)
    )
    fewest = 2 if SUMMARY.match(cells[0]) and is_whole else _TERMS_TO_EQUAL if is_whole else _TERMS_TO_EXCEED
    sums = words = 0
    for column in (column for column, cell in zip(table.columns, cells, strict=True) if cell):
        if np.isnan(last := _numbers(column[-1:], decimal)[0]):
            words += 1
            continue
        above = _numbers(column[:-1], decimal)
        above = above[np.isfinite(above)]
        is_sum = abs(last - above.sum()) <= 1e-4 * abs(last) if is_whole else last > np.abs(above).sum()
        if is_sum and np.count_nonzero(above) >= fewest and last > above.max():
            sums += 1
        elif not is_named and (is_whole or above.min(initial=0) >= 0):
            return False
    # With no name to go by, one large number beside a word may well be data.
    return sums > 0 and words <= 1 and (is_named or sums > 1 or (not words and not all(cells)))


def _numbers(column: pa.ChunkedArray, decimal: str | None) -> Floats:
    if pa.types.is_floating(column.type):
        return column.to_numpy()
    return parse_numbers(as_text(column.combine_chunks()), decimal)

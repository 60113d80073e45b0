"""Cells of the CSV files that dtmpm writes, which people open in spreadsheets and hand back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Leading apostrophes are part of the pattern so that `unprotect` is an exact inverse.
_FORMULA = r"'*(?:\s*[=+\-@].|[\t\r])"
# Where a spreadsheet splits at semicolons, our quotes are not at a cell's start, and so protect nothing.
_BREAK, _INNER_FORMULA = r"[;\t\r\n]", r"""'*[ "]*(?:=|[+\-@](?:[^\s;]|[^;\t\r\n]*[(|!]))"""
_NUMBER = r"^\s*[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?\s*$"
_SEPARATORS = r'[",;\t\r\n]'


def protect(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay numbers.

    >>> protect(pa.array(["=1+1", "-1", "-x", "spam", "a;=1"])).to_pylist()
    ["'=1+1", '-1', "'-x", 'spam', "a;'=1"]
    """
    if pc.match_substring_regex(text, _BREAK + _INNER_FORMULA).true_count:
        text = pc.replace_substring_regex(text, f"({_BREAK})({_INNER_FORMULA})", r"\1'\2")
    risky = pc.match_substring_regex(text, f"(?s)^{_FORMULA}")
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unprotect(text: pa.Array) -> pa.Array:
    """Undo `protect`, for ids and labels that come back in a labels file."""
    text = pc.replace_substring_regex(text, f"(?s)^'({_FORMULA})", r"\1", max_replacements=1)
    return pc.replace_substring_regex(text, f"({_BREAK})'({_INNER_FORMULA})", r"\1\2")


def csv_header(names: list[str]) -> bytes:
    return (",".join(_cells(pa.array(names, pa.string())).to_pylist()) + "\n").encode()


def csv_rows(table: pa.Table) -> bytes:
    """Return the rows as UTF-8 CSV, with text protected and quoted only where it has to be."""
    if table.num_rows == 0:
        return b""
    *cells, last = (_cells(column.combine_chunks()) for column in table.columns)
    lines = pc.binary_join_element_wise(*cells, pc.binary_join_element_wise(last, "", "\n"), ",")
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int32)[len(lines)]].to_pybytes()


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _cells(values.dictionary).take(values.indices).fill_null("")
    text = values.cast(pa.string()).fill_null("")
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return text
    text = protect(text)
    separated = pc.match_substring_regex(text, _SEPARATORS)
    if not separated.true_count:
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(separated, quoted, text)

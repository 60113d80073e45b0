"""Tell from the first rows of a delimited file whether its numbers have decimal points or commas."""

import re
from collections.abc import Sequence

from dtmpm.data.readers.options import Form
from dtmpm.data.readers.spelling import MISSING, quoted
from dtmpm.data.readers.values import CURRENCY
from dtmpm.errors import InputError, Remedy

_AROUND = rf"[^\w.,]{{0,3}}(?:(?:{CURRENCY})[^\w.,]{{0,24}})?"
_AMOUNT = re.compile(rf"{_AROUND}(\d(?:[\d.,'\u2019 \xa0\u202f\u2009]*\d)?|[.,]\d+)([eE][+-]?\d+)?{_AROUND}")


class DecimalDoubt(InputError):
    """The file alone does not settle its decimal mark."""


def decimal_mark(
    columns: Sequence[set[str]], delimiter: str, url: str, known: Form
) -> tuple[str | None, bool]:
    """Return the mark, or None if nothing speaks for either, and whether the file's own numbers prove it.

    `columns` holds the distinct cells of each column, and `known` what earlier files showed.
    """
    proven, doubtful = _evidence(columns)
    if len(proven) == 1:
        return next(iter(proven)), True
    # Another delimiter means another program or locale, which may well write another mark.
    if known.decimal and (known.delimiter in (None, delimiter) or set(doubtful) == {known.decimal}):
        return known.decimal, False
    if delimiter == ",":
        return ".", False
    if proven:
        raise DecimalDoubt(
            f"{url} has {quoted(proven[','])} in one column and {quoted(proven['.'])} in another.",
            Remedy("decimal", when="to give the decimal mark; the other column is then not read as numbers"),
        )
    if amount := doubtful.get(",") or (doubtful.get(".", "") if delimiter == ";" else ""):
        raise DecimalDoubt(
            f"In {url}, {quoted(amount)} could have a decimal mark or a thousands separator.",
            Remedy("decimal", when="to say whether the decimal mark is ',' or '.'"),
        )
    return None, False


def _evidence(columns: Sequence[set[str]]) -> tuple[dict[str, str], dict[str, str]]:
    """Return, by mark, an amount that proves it decimal, and one in which it might be."""
    proven, doubtful = {}, {}
    for column in columns:
        votes: dict[str, list[str]] = {".": [], ",": []}
        cells = sorted(cell for cell in column if cell.lower() not in MISSING)
        probe = cells[:: len(cells) // 20 + 1]
        if 2 * sum(bool(_AMOUNT.fullmatch(cell)) for cell in probe) <= len(probe):
            continue
        marked = [cell for cell in cells if "," in cell or "." in cell]
        for amount in (
            found[1] for found in map(_AMOUNT.fullmatch, marked[:: len(marked) // 50 + 1]) if found
        ):
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", amount):
                doubtful[amount[-4]] = amount
            elif re.fullmatch(r"[^,]*,\d+|\d{1,3}(\.\d{3}){2,}", amount) and amount.count(".") != 3:
                votes[","].append(amount)
            elif re.fullmatch(r"[^.]*\.\d+|\d{1,3}(,\d{3}){2,}", amount):
                votes["."].append(amount)
        if votes[mark := max(votes, key=lambda mark: len(votes[mark]))]:
            proven[mark] = votes[mark][0]
    return proven, doubtful

"""Numbers and dates as people write them. Every function takes trimmed text without nulls."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Mask

_SPACES = " \u00a0\u202f\u2009"
_UNIT = f"[{_SPACES}]?[$€£¥₹%]?[{_SPACES}]?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\\.?"
_TIME = r"(,?[t ]\s*\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d(:?\d\d)?))?)?"
_YEAR_LAST = r"^(?P<first>\d{1,2})[/.-](?P<second>\d{1,2})[/.-](?P<year>\d{4}|\d\d)\b"
_DATE = (
    r"^(\d{4}[/.-]\d{1,2}[/.-]\d{1,2}|\d{1,2}/\d{1,2}/\d\d|\d\d[.-]\d\d[.-]\d\d|\d{1,2}[/.-]\d{1,2}[/.-]\d{4}"
    rf"|\d{{1,2}}[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d{{1,2}},? \d{{4}}){_TIME}$"
)


def matches(cells: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def parse_numbers(cells: pa.Array, decimal: str | None) -> Floats:
    """Return NaN for what is not a number. Unless the decimal mark is known, no comma is accepted.

    >>> parse_numbers(pa.array(["$1,200.50", "(3)", "12%", "1,5", "x"]), ".").tolist()
    [1200.5, -3.0, 0.12, nan, nan]
    """
    if not matches(cells, r"\d|inf").any():  # Compiling the patterns below costs more than most columns.
        return np.full(len(cells), np.nan)
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            plain = pc.if_else(pc.equal(cells, ""), None, cells)
            plain[:100].cast(pa.float64())  # Failing is slow for many values.
            return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    point = "," if decimal == "," else r"\."
    group = f"[{_SPACES}'\u2019{ {'.': ',', ',': '.', None: ''}[decimal] }]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    amount = rf"{_UNIT}({whole}({point}\d*)?|{point}\d+)(e[+-]?\d+)?{_UNIT}"
    sign = "[+\u2212-]?"
    found = matches(cells, rf"^({sign}{amount}|{_UNIT}{sign}{amount}|\({amount}\)|{amount}-)$")
    values = np.full(len(cells), np.nan)
    values[matches(cells, rf"^{sign}inf(inity)?$")] = np.inf
    numbers = cells.filter(found)
    digits = pc.replace_substring_regex(numbers, rf"^[^\d{point}]+|[^\d]+$|{group}", "")
    sizes = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    sizes = np.where(matches(numbers, "%"), sizes / 100, sizes)
    values[found] = np.where(matches(numbers, "^\\D*[(\u2212-]|-$"), -sizes, sizes)
    return values


def date_orders(cells: pa.Array) -> set[str]:
    """Return the orders that dates such as 13/01/2024 prove, or else "either" if one is like 01/02/2024."""
    parts = pc.extract_regex(cells, _YEAR_LAST).drop_null()
    first, second = (parts.field(name).cast(pa.int32()).to_numpy() for name in ("first", "second"))
    dotted = matches(cells, r"^\d{1,2}\.").any()  # No country writes month.day.year.
    found = {
        "dmy": dotted or (first > 12).any(),
        "mdy": (second > 12).any(),
        "either": (first != second).any(),
    }
    orders = {order for order, seen in found.items() if seen}
    return orders - {"either"} or orders


def parse_dates(cells: pa.Array, order: str | None) -> tuple[Floats, set[str]]:
    """Return days since 1970, NaN for what is not a date, and what the dates show of their order."""
    days = np.full(len(cells), np.nan)
    if not matches(cells, r"\d").any() or not (found := matches(cells, _DATE)).any():
        return days, set()
    import pandas as pd

    dates = cells.filter(found)
    orders = date_orders(dates)
    day_first = order == "dmy" or (order is None and "dmy" in orders)
    dates = pc.replace_substring_regex(dates, _YEAR_LAST, r"Y\3-\2-\1" if day_first else r"Y\3-\1-\2")
    for short, full in ((r"^Y([0-6]\d-)", r"20\1"), (r"^Y(\d\d-)", r"19\1"), ("^Y", "")):
        dates = pc.replace_substring_regex(dates, short, full)
    # pandas would rescue a thirteenth month by swapping it with the day.
    dates = pc.if_else(matches(dates, r"^\d{4}\D(1[3-9]|[2-9]\d)"), "", dates)
    times = pd.to_datetime(dates.to_numpy(zero_copy_only=False), format="mixed", errors="coerce", utc=True)
    days[found] = days_since_1970(times.tz_localize(None).to_numpy())
    return days, orders


def days_since_1970(times: np.ndarray) -> Floats:
    return (times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def spell_dates(days: Floats) -> list[str]:
    times = (days * 86400).round().astype("timedelta64[s]") + np.datetime64(0, "s")
    return [text.removesuffix("T00:00:00").replace("NaT", "") for text in np.datetime_as_string(times)]

"""Dates as people write them. pandas parses them; this says what counts as one, and in which order."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.readers.values import matches
from dtmpm.errors import InputError, Remedy

# What some dates show of their order, besides the orders themselves.
_EITHER = "dmy or mdy"
_YEAR_IN_DOUBT = "dmy or ymd"

_USUAL_LAST_YEAR = 2069
_CLEAR_GAP, _YEARS_AHEAD = 10, 20

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|day|sday|nesday|rsday|urday)?\.?,? +"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:19|20)\d\d"
_ZONES = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ZONES |= {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
_TIME = rf"(?:(?:,? +(?:at )?|t){_CLOCK})?"
_TRIPLE = r"^(?P<first>\d\d?)[/.-](?P<second>\d\d?)[/.-](?P<third>\d{4}|\d\d)(?P<rest>(?:\D.*)?)$"
_SHORT_NAMED = rf"(?i)^(?P<head>{_DAY}(?: of )?[ /-]?{_MONTH},?[ /-]?)(?P<year>\d\d)(?P<rest>(?:\D.*)?)$"
_TIME_ALONE = (
    r"(?i)^(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?"
    r"[ \x{a0}\x{202f}]?(?:(?P<half>[ap])\.?m\.?)?$"
)
# A date must give its year. pandas would also take "May", "3rd" or "10:30" for one.
_DATE = "^(?:{})$".format(
    "|".join(
        [
            rf"\d{{4}}[/.-]\d\d?[/.-]\d\d?{_TIME}",
            rf"(?:\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d|\d\d?[/.-]\d\d?[/.-]\d{{4}}){_TIME}",
            rf"{_DAY}(?: of )?[ /-]?{_MONTH},?[ /-]?\d\d(?:\d\d)?{_TIME}",
            rf"{_MONTH}[ /-]+{_DAY},?[ /-]+\d{{4}}{_TIME}",
            rf"\d{{4}}[ /-]{_MONTH}[ /-]\d\d?{_TIME}",
            rf"{_MONTH} +\d\d? {_CLOCK} \d{{4}}",
            rf"{_YEAR}[/-](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/{_YEAR}",
            rf"{_MONTH},?[ /-]?{_YEAR}|{_YEAR}[ /-]{_MONTH}",
            rf"{_YEAR}[01]\d[0-3]\dt\d{{4}}(?:\d\d)?(?:z|[+-]\d{{4}})?",
        ]
    )
)
# Each spelling on the left is turned into one that pandas knows, if any cell matches its cheaper cue.
_RESPELLINGS = [
    (r"[\x{a0}\x{202f}]", r"[\x{a0}\x{202f}]", " "),
    (_WEEKDAY, _WEEKDAY, ""),
    ("年|년", r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", r"\1-\2-\3"),
    (r"\. ", r"^(\d{1,4})\. (\d\d?)\. (\d{1,4})\.?", r"\1.\2.\3"),
    (r"\d{4}:", r"([a-z]/?\d{4}):(\d\d:)", r"\1 \2"),
    (r"\)$", r"(?:gmt)?([+-]\d{4}) \([a-z ]+\)$", r"\1"),
    ("^q", r"^(q[1-4])[ /-](\d{4})$", r"\2\1"),
    *(
        (f"q{quarter}$", rf"^(\d{{4}})[ -]?q{quarter}$", rf"\1-{3 * quarter - 2:02}")
        for quarter in (1, 2, 3, 4)
    ),
]


class Dates(NamedTuple):
    """`days` since 1970 are NaN for what is no date. `possible` marks what is one in some order."""

    days: Floats
    orders: set[str]
    possible: Mask
    short_years: set[int]


def parse_dates(cells: pa.Array, order: str | None, last_year: int | None = None) -> Dates:
    """Take trimmed text without nulls. Without an `order`, the dates are read in the one that they show.

    Years of two digits end with `last_year`. It is 0 in an encoding that was fitted without one, which leaves
    those beside a month's name to pandas.

    >>> spell_dates(parse_dates(pa.array(["Friday, March 15, 2024", "15MAR2024", "2024-03"]), None).days)
    ['2024-03-15', '2024-03-15', '2024-03-01']
    """
    days, possible = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    if not (found := matches(cells, r"^[^\d]{0,24}\d.{3,60}$")).any():
        return Dates(days, set(), possible, set())
    found[found] = matches(
        cells.filter(found), r"\d{4}|\d[/.-]\d\d?[/.-]\d|\d[ /.-]*[a-z]{3,9}\.?,?[ /-]?\d\d"
    )
    if not found.any() or not (is_date := matches(dates := _respelt(cells.filter(found)), _DATE)).any():
        return Dates(days, set(), possible, set())
    import pandas as pd

    found[found] = is_date
    dates, orders, in_another_order, short_years = _year_first(dates.filter(is_date), order, last_year)
    if last_year != 0 and (is_short := matches(dates, _SHORT_NAMED)).any():
        head, year, rest = pc.extract_regex(dates.filter(is_short), _SHORT_NAMED).flatten()
        short_years.update(np.unique(years := year.cast(pa.int32()).to_numpy()).tolist())
        full = pa.array(_in_full(years, last_year)).cast(pa.string())
        dates = pc.replace_with_mask(dates, is_short, pc.binary_join_element_wise(head, full, rest, ""))
    # pandas would rescue a thirteenth month by swapping it with the day.
    dates = pc.if_else(matches(dates, r"^\d{4}[/.-](1[3-9]|[2-9]\d)"), "", dates)
    times = pd.to_datetime(dates.to_numpy(zero_copy_only=False), format="mixed", errors="coerce", utc=True)
    days[found] = days_since_1970(times.tz_localize(None).to_numpy())
    possible[found] = in_another_order
    return Dates(days, orders, possible | ~np.isnan(days), short_years)


def parse_times(cells: pa.Array) -> Floats:
    """Return times without a date as parts of a day, and NaN for anything else.

    >>> parse_times(pa.array(["06:00", "6:00:00 PM", "12:00 am", "25:00"])).tolist()
    [0.25, 0.75, 0.0, nan]
    """
    *numbers, half = pc.extract_regex(cells, _TIME_ALONE).flatten()
    hour, minute, second = (
        pc.utf8_lpad(part, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False) for part in numbers
    )
    half = half.fill_null("")
    hour = np.where(matches(half, "."), hour % 12 + 12 * matches(half, "p"), hour)
    return (hour + minute / 60 + second / 3600) / 24


def hours_among(days: Floats) -> set[int]:
    hours = np.floor(days[~np.isnan(days)].astype(np.float64) * 24 + 1e-6).astype(np.int64) % 24
    return set(np.flatnonzero(np.bincount(hours)).tolist())


def _in_full(years: Ints, last_year: int | None) -> Ints:
    last_year = last_year or _USUAL_LAST_YEAR
    return last_year - (last_year - years) % 100


def likeliest_last_year(short_years: set[int]) -> int:
    """Return where the hundred years end that a column's years of two digits lie in.

    They end amid a stretch of years that no date has: of the clear ones, that nearest to the present.
    So births run from 55 to 05, and due dates from 24 to 35.
    """
    now, years = date.today().year, np.array(sorted(short_years))
    gaps = np.diff(years, append=years[0] + 100)
    since = (now - years) % 100
    distances = np.where(since < gaps, 0, np.minimum(since - gaps + 1, 100 - since))
    at = np.where(gaps >= min(_CLEAR_GAP, gaps.max()), distances, 100).argmin()
    return int(_in_full(years, now + _YEARS_AHEAD)[at] + gaps[at] // 2)


def has_other_centuries(short_years: set[int], last_year: int | None) -> bool:
    """Whether these years were misread before `last_year` was known."""
    years = np.array(list(short_years), np.int64)
    return bool((_in_full(years, last_year) != _in_full(years, None)).any())


def _respelt(cells: pa.Array) -> pa.Array:
    if matches(cells, r"^\d{4}-\d\d-\d\d([t ][\d:.]+z?)?$").all():
        return cells
    for cue, pattern, replacement in _RESPELLINGS:
        if matches(cells, cue).any():
            cells = pc.replace_substring_regex(cells, f"(?i){pattern}", replacement)
    if matches(cells, rf":\d\d.* ({'|'.join(_ZONES)})\b").any():
        for zone, hours in _ZONES.items():
            cells = pc.replace_substring_regex(cells, rf" {zone}\b", f" {hours:+03}00")
    return cells


def _year_first(
    dates: pa.Array, order: str | None, last_year: int | None
) -> tuple[pa.Array, set[str], Mask, set[int]]:
    """Rewrite dates of three numbers, such as 15/03/24. Also return the rest of what `Dates` holds."""
    possible = np.zeros(len(dates), bool)
    if not (is_triple := matches(dates, _TRIPLE)).any():
        return dates, set(), possible, set()
    parts = pc.extract_regex(triples := dates.filter(is_triple), _TRIPLE)
    first, second, third = (parts.field(at).cast(pa.int32()).to_numpy() for at in range(3))
    is_short = pc.utf8_length(parts.field("third")).to_numpy() == 2
    readings = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    fits = {name: (m >= 1) & (m <= 12) & (d >= 1) & (d <= 31) for name, (_, m, d) in readings.items()}
    fits["ymd"] &= is_short
    possible[is_triple] = valid = fits["dmy"] | fits["mdy"] | fits["ymd"]
    is_dotted = bool(matches(triples, r"^\d+\.").any())  # No country writes month.day.year.
    orders = _evidence(
        {name: fit[valid] for name, fit in fits.items()}, first[valid], second[valid], third[valid], is_dotted
    )
    if order is None or (order == "ymd" and not is_short.any() and orders in ({"dmy"}, {"mdy"})):
        order = min(orders & readings.keys(), default="dmy" if _YEAR_IN_DOUBT in orders else "mdy")
    year, month, day = readings[order]
    short_years = set(np.unique(year[is_short & fits[order]]).tolist())
    year = np.where(is_short, _in_full(year, last_year), year)
    numbers = [pa.array(part).cast(pa.string()) for part in (year, month, day)]
    padded = [pc.utf8_lpad(part, width, "0") for part, width in zip(numbers, (4, 2, 2), strict=True)]
    iso = pc.binary_join_element_wise(pc.binary_join_element_wise(*padded, "-"), parts.field("rest"), "")
    return (
        pc.replace_with_mask(dates, pa.array(is_triple), pc.if_else(fits[order], iso, "")),
        orders,
        possible,
        short_years,
    )


def _evidence(fits: dict[str, Mask], first: Ints, second: Ints, third: Ints, is_dotted: bool) -> set[str]:
    """Return the orders that some dates prove, or else the doubt that they leave."""
    if not len(first):
        return set()
    if (fits["ymd"] & (first > 31)).any() and fits["ymd"].mean() > fits["dmy"].mean():
        return {"ymd"}
    proven = {"dmy"} if is_dotted or (first > 12).any() else set()
    proven |= {"mdy"} if (second > 12).any() else set()
    # 24/03/15 is a valid date both ways round. It is day first only if the last number behaves as a year:
    # it takes fewer values than the first, and is not just the first or last day of each month.
    is_like_days = len(np.unique(third)) >= len(np.unique(first)) or np.isin(third, (1, 28, 29, 30, 31)).all()
    if proven == {"dmy"} and fits["ymd"].all() and is_like_days:
        return {_YEAR_IN_DOUBT}
    return proven or ({_EITHER} if (first != second).any() else set())


def shown_order(name: str, orders: set[str]) -> str | None:
    """Return the order that the evidence of all of a column's batches proves, if one is needed."""
    proven = orders - {_EITHER, _YEAR_IN_DOUBT}
    if len(proven) == 1 and not (proven == {"mdy"} and _YEAR_IN_DOUBT in orders):
        return proven.pop()
    if not orders:
        return None
    if proven:
        raise InputError(
            f"Column {quoted(name)} has both day-first and month-first dates. Write them in one order, or",
            Remedy("categorical", name, "if it holds codes"),
        )
    doubt = "year-first" if _YEAR_IN_DOUBT in orders else "month-first"
    raise InputError(
        f"Column {quoted(name)} could be day-first or {doubt}.",
        Remedy("date_order", when="to say which (dmy, mdy or ymd)"),
    )


def was_misread(orders: set[str], order: str | None) -> bool:
    """Whether a batch that did not show the order of its dates took them in another one."""
    return (_EITHER in orders and order != "mdy") or (_YEAR_IN_DOUBT in orders and order != "dmy")


def days_since_1970(times: np.ndarray) -> Floats:
    return (times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def spell_dates(days: Floats) -> list[str]:
    times = (days * 86400).round().astype("timedelta64[s]") + np.datetime64(0, "s")
    return [text.removesuffix("T00:00:00").replace("NaT", "") for text in np.datetime_as_string(times)]

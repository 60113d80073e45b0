"""Whether a cell that has been through a spreadsheet still shows a row's value."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from dtmpm.data.labels.likeness import likeness_key
from dtmpm.data.readers.spelling import category_key, name_key

SAME, DIFFERENT, UNKNOWN = 1, -1, 0
ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)(T[\d:]+)?")
GARBLED = re.compile(r"\?\w|\?\?|[\ufffdãâð]", re.IGNORECASE)

_DRESSING = re.compile(r"[\s'$€£¥₹%]")
_COMPARED_CHARACTERS = 250  # Some programs cut longer cells.


def compare(shown: str, value: float | str | None) -> int:
    """A gap on either side, and what a spreadsheet has made unreadable, tell nothing.

    >>> [compare(cell, 1234.567) for cell in ("1234,567", "1,234.57", "1.23E+03", "1234.6", "1234.5", "#N/A")]
    [1, 1, 1, 1, -1, 0]
    >>> [compare(cell, "2024-03-05") for cell in ("3/5/24", "05.03.2024 00:00", "5-Mar-24", "3/6/24")]
    [1, 1, 1, -1]
    """
    if value is None or not category_key(shown[:20]):
        return UNKNOWN
    if not isinstance(value, str):
        return _compare_number(shown, value)
    shown, value = shown[:_COMPARED_CHARACTERS].lstrip("'"), value[:_COMPARED_CHARACTERS].lstrip("'")
    if shown == value:
        return SAME
    if not category_key(value):
        return UNKNOWN
    if date := ISO_DATE.fullmatch(value):
        return _compare_date(shown, *map(int, date.groups()[:3]))
    with suppress(ValueError):
        if _compare_number(shown, float(value)) == SAME:
            return SAME
    return _compare_text(name_key(shown), name_key(value))


def as_numbers(cells: Sequence[str]) -> list[float | None]:
    """Read a column that has one decimal mark throughout."""
    return [None if number is None else float(number) for number in _column(cells)]


def shown_decimals(cells: Sequence[str]) -> int:
    """Return the places to which a column of numbers may have been rounded."""
    return min(max((-int(n.as_tuple().exponent) for n in _column(cells) if n is not None), default=0), 30)


def _column(cells: Sequence[str]) -> list[Decimal | None]:
    mark = "." if any("." in cell for cell in cells) else ","
    return [next(_readings(cell, mark), None) for cell in cells]


def _readings(cell: str, marks: str = ".,") -> Iterator[Decimal]:
    bare = _DRESSING.sub("", cell).replace("\u2212", "-")
    bare = f"-{bare[1:-1]}" if bare.startswith("(") else bare
    for mark in marks if len(bare) < 40 else ():
        with suppress(InvalidOperation):
            number = Decimal(bare.replace("," if mark == "." else ".", "").replace(",", "."))
            if number.is_finite() and abs(number.adjusted()) < 300:
                yield number.scaleb(-2) if "%" in cell else number


def _compare_number(shown: str, value: float) -> int:
    verdict = UNKNOWN
    for number in _readings(shown):
        last_digit = 10.0 ** int(number.as_tuple().exponent)
        if abs(float(number) - value) <= last_digit / 2 + 2e-7 * abs(value):
            return SAME
        verdict = DIFFERENT
    return verdict


def _compare_date(shown: str, year: int, month: int, day: int) -> int:
    numbers = [int(digits) % 100 for digits in re.findall(r"\d+", shown)]
    parts = [year % 100, day] if re.search(r"[^\W\d_]{3}", shown.split(":")[0]) else [year % 100, day, month]
    if len(numbers) < len(parts):
        return UNKNOWN
    return SAME if sorted(numbers[: len(parts)]) == sorted(parts) else DIFFERENT


def _compare_text(shown: str, value: str) -> int:
    length = min(len(shown), len(value))
    is_cut = length > _COMPARED_CHARACTERS // 2
    if likeness_key(shown) == likeness_key(value) or (is_cut and shown[: length - 9] == value[: length - 9]):
        return SAME
    if value.isascii():
        return DIFFERENT
    # Saved in a character set that lacks some of its letters, or opened in the wrong one.
    plain = [re.sub(r"[^a-z\d]", "", text) for text in (shown, value)]
    return UNKNOWN if plain[0] == plain[1] and ("?" in shown or GARBLED.search(shown)) else DIFFERENT

"""Numbers as people write them. Every function takes trimmed text without nulls."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Floats, Mask

# The most traded currencies. The codes of rarer ones, such as ALL, CUP and TOP, more often name a product.
_CODES = (
    "AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|MXN|MYR|"
    "NGN|NOK|NZD|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
CURRENCY = rf"(?:US|AU?|CA?|HK|MX|NZ|NT|R|S)?\$|[€£¥￥₹₩₽₺₪₫₴₦₱฿円元]|{_CODES}|[kK]r\.?|zł|Kč|Ft|Rs\.?|Fr\."

_SPACES = " \u00a0\u202f\u2009"
_GAP = f"[{_SPACES}]*"
_UNIT = f"(?:{CURRENCY}|%)"
_DASH = "[\u2212\u2013-]"
_SIGN = f"(?:\\+|{_DASH})"


def matches(cells: pa.Array, pattern: str, *, ignore_case: bool = True) -> Mask:
    return pc.match_substring_regex(cells, pattern, ignore_case=ignore_case).to_numpy(zero_copy_only=False)


def parse_numbers(cells: pa.Array, decimal: str | None) -> Floats:
    """Return NaN for what is not a number. Unless the decimal mark is known, no comma is accepted.

    >>> parse_numbers(pa.array(["$1,200.50", "$ (3)", "$ -", "7 EUR", "12%", "1,5", "x"]), ".").tolist()
    [1200.5, -3.0, 0.0, 7.0, 0.12, nan, nan]
    """
    values = np.full(len(cells), np.nan)
    # Compiling the patterns below costs more than most columns.
    if not matches(cells, r"\d|inf|.-$|^-.").any():
        return values
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            plain = pc.if_else(pc.equal(cells, ""), None, cells)
            plain[:100].cast(pa.float64())  # Failing is slow for many values.
            return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    values[matches(cells, rf"^{_SIGN}?inf(inity)?$")] = np.inf
    if (has_unit := matches(cells, _UNIT, ignore_case=False)).any():
        is_percentage = matches(cells, "%")
        cells = _without_unit(cells, has_unit)
        values[has_unit & ~is_percentage & matches(cells, f"^{_DASH}$")] = 0  # The accounting format's zero.
    else:
        is_percentage = has_unit
    point = "," if decimal == "," else r"\."
    group = f"[{_SPACES}'\u2019{ {'.': ',', ',': '.', None: ''}[decimal] }]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    amount = rf"({whole}({point}\d*)?|{point}\d+)(e[+-]?\d+)?"
    found = matches(cells, rf"^(({_SIGN}{_GAP})?{amount}|\({_GAP}{amount}{_GAP}\)|{amount}{_GAP}-)$")
    numbers = cells.filter(found)
    digits = pc.replace_substring_regex(numbers, rf"^[^\d{point}]+|[^\d]+$|{group}", "")
    sizes = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    sizes = np.where(is_percentage[found], sizes / 100, sizes)
    values[found] = np.where(matches(numbers, rf"^(\(|{_DASH})|\d{_GAP}-$"), -sizes, sizes)
    return values


def _without_unit(cells: pa.Array, has_unit: Mask) -> pa.Array:
    """Remove one unit, if it stands before or after all the digits."""
    before, after = rf"^([^\d\pL]*?){_GAP}{_UNIT}{_GAP}", rf"{_GAP}{_UNIT}{_GAP}([^\d\pL]*)$"
    bare = pc.replace_substring_regex(cells.filter(has_unit), f"{before}|{after}", r"\1\2")
    return pc.replace_with_mask(cells, pa.array(has_unit), bare)


def currencies(amounts: pa.Array) -> set[str]:
    """Return the currencies that some amounts name."""
    if not (is_marked := matches(amounts, r"[^\d.,e+-]")).any():
        return set()
    named = pc.extract_regex(amounts.filter(is_marked), f"(?P<currency>{CURRENCY})").drop_null()
    return set(named.field("currency").unique().to_pylist())


def padded_digits(amounts: pa.Array) -> int:
    """Return the width to which zeros pad whole numbers such as 08123, or 0 if they do not."""
    if not matches(amounts, r"^0\d+$").any() or not matches(amounts, r"^\d*$").all():
        return 0
    return pc.min(pc.binary_length(amounts.filter(pc.not_equal(amounts, "")))).as_py()

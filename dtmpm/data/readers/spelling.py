"""Which spellings of a name, a category or a label mean the same."""

import re
import unicodedata
from decimal import Decimal

BLANKS = frozenset({"", "?", "na", "n/a", "n.a.", "n.a", "nan", "null", "#n/a", "<na>", "\\n"})
# These are gaps in a feature too, but could be real classes in a label column.
MISSING = BLANKS | {"none", "nil", "nat", "missing", ".", "-", "--", "\u2013", "\u2014"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

_NUMBER = re.compile(r"[+\-\u2212]?(\d+([.,]0*)?|\d*\.\d+)(e[+-]?\d{1,2})?", re.ASCII)


def name_key(name: str) -> str:
    """Ignore letter case, spacing and the way accents and full-width letters are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_number(key: str) -> Decimal | None:
    if len(key) > 24 or not _NUMBER.fullmatch(key):
        return None
    return Decimal(key.replace(",", ".").replace("\u2212", "-"))


def value_key(value: str) -> str:
    """Ignore what `name_key` does, a closing full stop, and the way a number is written.

    >>> [value_key(value) for value in (" Spam.", "+1", "1.0", "01", "100", "-0.50")]
    ['spam', '1', '1', '1', '100', '-0.5']
    """
    key = name_key(value)
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalnum() else key
    if (number := as_number(key)) is None or re.search(r",000$", key):
        return key
    return format(number.normalize() + 0, "f")


def category_key(value: str) -> str:
    """Like `value_key`, with every spelling of a gap as the empty string."""
    key = value_key(value)
    return "" if key in MISSING else key


def spell_number(value: float) -> str:
    return "" if value != value else str(value).removesuffix(".0")


def quoted(value: str, limit: int = 60) -> str:
    """Show a user's text in a message, cut short and with control characters escaped."""
    return repr(value if len(value) <= limit else value[:limit] + "...")

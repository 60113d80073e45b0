"""Which spellings of a name, a category or a label mean the same."""

import re
import unicodedata
from decimal import Decimal

BLANKS = frozenset({"", "?", "na", "n/a", "n.a.", "n.a", "nan", "null", "#n/a", "<na>", "\\n"})
# These are gaps in a feature too, but could be real classes in a label column.
MISSING = BLANKS | {"none", "nil", "nat", "missing", ".", "-", "--", "\u2013", "\u2014"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

CUT_MARK = "\n[The rest is not shown.]"

_NUMBER = re.compile(r"[+\-\u2212]?(\d+([.,]0*)?|\d*\.\d+)(e[+-]?\d{1,2})?", re.ASCII)

# Letters that keyboards and habits interchange, and marks that writers may leave out. Stored features
# depend on this table, so it may not change.
_VARIANTS = {
    **dict.fromkeys([0x649, 0x6CC], "\u064a"),  # Yeh
    0x6A9: "\u0643",  # Kaf
    **dict.fromkeys([0x622, 0x623, 0x625, 0x671], "\u0627"),  # Alef
    **dict.fromkeys([0x629, 0x6C0, 0x6C1, 0x6C2, 0x6C3, 0x6D5], "\u0647"),  # Heh
    **dict.fromkeys([0x640, *range(0x64B, 0x660), 0x670], ""),  # Tatweel and Arabic vowels
    **dict.fromkeys([*range(0x591, 0x5BE), 0x5BF, 0x5C1, 0x5C2, 0x5C7], ""),  # Hebrew vowels
    **dict.fromkeys([0xAD, *range(0x200B, 0x2010)], ""),  # Joiners and marks of direction
    **{zero + digit: str(digit) for zero in (0x660, 0x6F0) for digit in range(10)},
    0x131: "i",  # Turkish has an i without a dot, and a capital whose dot outlasts `casefold`.
    0x307: "",
    0x451: "\u0435",  # Russian yo
    0x219: "\u015f",  # Romanian commas and cedillas
    0x21B: "\u0163",
}
_VARIANT = re.compile(f"[{''.join(map(chr, _VARIANTS))}]")


def fold_variants(key: str) -> str:
    """Spell alike what differs only by keyboard, such as Persian and Arabic yeh. Takes case-folded NFKC."""
    return key.translate(_VARIANTS) if not key.isascii() and _VARIANT.search(key) else key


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


def without_exponent(text: str | None) -> str | None:
    """Past 16 digits a float has lost some, so the exponent stays.

    >>> [without_exponent(text) for text in ("1.2345678901e+10", "-1e+15", "1e+30", "e+10")]
    ['12345678901', '-1000000000000000', '1e+30', 'e+10']
    """
    return spell_number(float(text)) if text and re.fullmatch(r"-?\d(\.\d+)?e\+1[0-5]", text) else text


def quoted(value: str, limit: int = 60) -> str:
    """Show a user's text in a message, cut short and with control characters escaped."""
    return repr(value if len(value) <= limit else value[:limit] + "...")

"""Labels that are spelt differently, and yet may be meant as one class."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from dtmpm.data.readers.spelling import value_key

# With the words that spreadsheets in other languages save for TRUE and FALSE.
_TRUE = ("1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина")
_FALSE = ("0", "-1", "false", "f", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь")
_TRUTH = {**dict.fromkeys(_TRUE, "1"), **dict.fromkeys(_FALSE, "0")}
_JOINT = re.compile(r"(?<=[^\W\d_])[ _./'-]+(?=\w)|(?<=\d)[ _-]+(?=[^\W\d_])")
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")


def is_truth_value(spelling: str) -> bool:
    return value_key(spelling) in _TRUTH


@lru_cache(4096)
def likeness_key(spelling: str) -> str:
    """Ignore accents, what joins words, a plural, the decimal mark and the way yes and no are said.

    >>> [likeness_key(label) for label in ("Non-spam", "non spams", "Négatif", "1,5", "TRUE", "C++")]
    ['nonspam', 'nonspam', 'negatif', '1.5', '1', 'c++']
    """
    key = value_key(re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", spelling))
    if key in _TRUTH:
        return _TRUTH[key]
    key = _JOINT.sub("", _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", key)))
    return re.sub(r"(?<=[a-z]{3})s$", "", key)


def alike(classes: Collection[str], spelling: str) -> str | None:
    """Return a class that has the `likeness_key` of `spelling`. Among other letters, T and Y are letters."""
    if is_truth_value(spelling) and not all(map(is_truth_value, classes)):
        return None
    if value_key(spelling) in ("0", "-1") and "-1" in map(value_key, [spelling, *classes]):
        classes = [name for name in classes if value_key(name) not in ("0", "-1")]  # Often two of three.
    key = likeness_key(spelling)
    return next((name for name in classes if likeness_key(name) == key), None)


def resembling(classes: Iterable[str], spelling: str) -> str | None:
    """Return another class of which `spelling` may be a variant, a mistyping or an abbreviation.

    >>> [resembling(["ham", "spam", "type a"], label) for label in ("spma", "s", "hams", "eggs", "type b")]
    ['spam', 'spam', 'ham', None, None]
    """
    others, key = [name for name in classes if name != spelling], value_key(spelling)
    near = (name for name in others if _is_slip(key, value_key(name)) or _is_about(key, value_key(name)))
    return alike(others, spelling) or next(near, None)


def _is_about(sentence: str, key: str) -> bool:
    """Whether a label is a class's name with a heading or an explanation."""
    if len(key) < 3 or key not in sentence or not re.search(rf"(?<!\w){re.escape(key)}(?!\w)", sentence):
        return False
    return sentence.endswith(f": {key}") or len(sentence.split()) > len(key.split()) + 2


def _is_slip(first: str, second: str) -> bool:
    """Whether one word is the start of the other, or one keystroke away. Codes differ so on purpose."""
    short, long = sorted((first, second), key=len)
    if len(long) < 3 or re.search(r"\d|[ _-].$", f"{short}\n{long}", re.MULTILINE):
        return False
    if long.startswith(short):
        return long.isalpha()
    at = next(at for at, pair in enumerate(zip(short, long, strict=False)) if pair[0] != pair[1])
    swapped = long[at + 1 : at + 2] + long[at] + long[at + 2 :]
    return short[at:] in (long[at + 1 :], short[at] + long[at + 1 :], swapped)

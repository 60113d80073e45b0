"""Name the character set of a text file, with one call of chardet."""

import re
from itertools import islice

import chardet

from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import DtmpmWarning, InputError, Remedy

SAMPLE_BYTES = 2**20
WESTERN = "windows-1252"  # What Excel saves in western Europe and the Americas.

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
_NATIONAL = (
    *("cp874", "cp932", "cp949", "big5", "gb18030", "koi8-r"),
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
)
# A table's numbers would drown the few words that tell. A Chinese character's second byte may be @ to ~.
_WORD = re.compile(rb"(?<![@-\xff])[@-~]*+[\x80-\xff][@-\xff]*")
_MOST_WORDS = 5000
# With less than this, chardet's first choice for a few Western words is often a national set.
_LEAST_CONFIDENCE, _LEAST_LEAD, _LEAST_ACCENTS = 0.04, 2.5, 3


def charset_of(start: bytes, named: str | None, url: str) -> tuple[str, DtmpmWarning | None]:
    """Unicode is read as such, and other text as `named` or Windows-1252. A national set is never assumed."""
    if start.isascii():
        return named or "utf-8", None
    words = b" ".join(dict.fromkeys(word[0] for word in islice(_WORD.finditer(start), _MOST_WORDS)))
    ranking = chardet.detect_all(
        start if b"\0" in start else words,
        ignore_threshold=True,
        include_encodings=(*_UNICODE, WESTERN, *_NATIONAL),
    )
    scores = {str(found["encoding"]).lower(): found["confidence"] for found in ranking}
    if (best := next(iter(scores))) in _UNICODE:
        return best, None
    if named or b"\0" in start:
        return named or "utf-8", None
    western, national = (words.decode(name, "replace") for name in (WESTERN, best))
    is_sure = scores[best] >= max(_LEAST_CONFIDENCE, _LEAST_LEAD * scores.get(WESTERN, 0))
    if is_sure and national != western and sum(byte > 127 for byte in words) >= _LEAST_ACCENTS:
        raise InputError(
            f"{url} is not UTF-8. It seems to be {best}, in which it has {quoted(national)}. "
            "Save it as UTF-8, or",
            Remedy("charset", best, f"if that is right (or another name, such as {WESTERN})"),
        )
    if (
        2 * sum(not word.isascii() for word in words.decode(errors="ignore").split(" "))
        > words.count(b" ") + 1
    ):
        return "utf-8", None  # With some damage, whose line will be named.
    problem = f"{url} is not UTF-8. It seems to be {WESTERN}, in which it has {quoted(western)}."
    return WESTERN, DtmpmWarning(problem, Remedy("charset", when="if that is garbled"))

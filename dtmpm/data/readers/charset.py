"""Name the character set of a text file. chardet judges the bytes; this says when its word is enough."""

import re
from typing import NamedTuple

import chardet

from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import DtmpmWarning, InputError, Remedy

SAMPLE_BYTES = 2**20
WESTERN = "windows-1252"  # What Excel saves in western Europe and the Americas.

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
_NATIONAL = ("cp874", "cp932", "cp949", "big5", "gb18030", "koi8-r", "cp1250", "cp1251")
_NATIONAL += ("cp1253", "cp1254", "cp1255", "cp1256", "cp1257")
# The second byte of a Chinese or Japanese character may be any from @ to ~.
_WORD = re.compile(rb"(?<![@-\xff])[@-~]*+[\x80-\xff][@-\xff]*")
# On two or three words, chardet gave the true national set at least 0.04, and 2.5 times what it gave
# Windows-1252. For Western words it was that sure of another set only on one or two accents.
_LEAST_CONFIDENCE, _LEAST_LEAD, _LEAST_ACCENTS = 0.04, 2.5, 3
_MOST_WORDS = 1000


class Charset(NamedTuple):
    name: str
    doubt: DtmpmWarning | None = None


def charset_of(start: bytes, named: str | None, url: str) -> Charset:
    """A file that is plainly Unicode is read as such, and any other as `named`.

    With no name it is Windows-1252, unless it looks like a national set, which is never taken on a guess.
    """
    found = chardet.detect(
        start, max_bytes=SAMPLE_BYTES, include_encodings=("ascii", *_UNICODE), no_match_encoding=None
    )
    if (shown := str(found["encoding"]).lower()) in _UNICODE:
        return Charset(shown)
    if named or start.isascii() or b"\0" in start:
        return Charset(named or "utf-8")
    # The numbers and ASCII words of a table would drown the few words that tell.
    words = list(dict.fromkeys(_WORD.findall(start)))[:_MOST_WORDS]
    if rival := _rival(b" ".join(words)):
        raise InputError(
            f"{_seen(url, words, rival)} Save it as UTF-8, or",
            Remedy("charset", rival, f"if that is right (or another name, such as {WESTERN})"),
        )
    if 2 * sum(not word.decode(errors="ignore").isascii() for word in words) > len(words):
        return Charset("utf-8")  # With some damage, whose line will be named.
    return Charset(
        WESTERN, DtmpmWarning(_seen(url, words, WESTERN), Remedy("charset", when="if that is garbled"))
    )


def _seen(url: str, words: list[bytes], charset: str) -> str:
    shown = b" ".join(words[:3]).decode(charset, "replace")
    return f"{url} is not UTF-8. It seems to be {charset}, in which it has {quoted(shown)}."


def _rival(sample: bytes) -> str | None:
    """Return a national set that reads the sample differently from Windows-1252, and clearly better."""
    if sum(byte > 127 for byte in sample) < _LEAST_ACCENTS:
        return None
    ranking = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=(WESTERN, *_NATIONAL), no_match_encoding=None
    )
    scores = {str(found["encoding"]).lower(): found["confidence"] for found in ranking if found["encoding"]}
    least, as_western = (
        max(_LEAST_CONFIDENCE, _LEAST_LEAD * scores.get(WESTERN, 0)),
        sample.decode(WESTERN, "replace"),
    )
    best = max(scores, key=scores.__getitem__, default=WESTERN)
    return best if scores.get(best, 0) >= least and sample.decode(best, "replace") != as_western else None

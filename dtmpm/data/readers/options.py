"""What a user can say about a table. Whatever is left unsaid is worked out from the file."""

import codecs
from dataclasses import dataclass, replace
from typing import Any

import webencodings

from dtmpm.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")


def named_charset(name: str) -> webencodings.Encoding:
    """Python's names count too: the web has none for DOS code pages, and stores hold such as cp932."""
    try:
        charset = webencodings.lookup(name) or webencodings.Encoding(name, codecs.lookup(name))
        "".encode(charset.codec_info.name)  # Some codecs, such as hex, are not for text.
    except (LookupError, ValueError):
        raise InputError(f"--charset {name} is unknown. Try utf-8, utf-16 or windows-1252.") from None
    return charset


@dataclass(frozen=True)
class Form:
    """How a table's files were found or said to be written. It is stored, and new rows are read alike."""

    charset: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    header: bool | None = None

    def decided(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def filled_from(self, other: "Form") -> "Form":
        """The mark is only as good as the delimiter that it was seen with, so the two go together."""
        is_new_mark = self.decimal is None and other.decimal is not None
        filled = replace(other, **self.decided())
        return replace(filled, delimiter=other.delimiter) if is_new_mark else filled


NO_FORM = Form()


@dataclass(frozen=True)
class TableOptions:
    """Each field is the flag of the same name. A column is a header name or a number from 1."""

    label: str | None = None
    id: str | None = None
    drop: tuple[str, ...] = ()
    group: str | None = None
    unlabeled: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    charset: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    embed: tuple[str, ...] = ()
    embedding_model: str | None = None
    embed_all: bool | None = None
    embed_sparingly: bool | None = None
    sheet: str | None = None
    spellings: str | None = None
    documents: bool | None = None

    def __post_init__(self) -> None:
        for name in ("drop", "missing", "categorical", "text", "embed"):
            object.__setattr__(self, name, tuple(getattr(self, name) or ()))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"--delimiter takes one ASCII character or the word tab, not {mark!r}.")
        if self.spellings not in (None, "merge", "keep"):
            raise InputError(f"--spellings takes merge or keep, not {self.spellings!r}.")
        if self.embed_all and self.embed_sparingly:
            raise InputError("--embed-all and --embed-sparingly contradict each other. Give one.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.charset is not None:
            named_charset(self.charset)

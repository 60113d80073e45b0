"""What a user can say about a table. Whatever is left unsaid is worked out from the file."""

import codecs
from dataclasses import dataclass

from dtmpm.errors import InputError


@dataclass(frozen=True)
class TableOptions:
    """Each field is the flag of the same name. A column is a header name or a number from 1."""

    label: str | None = None
    id: str | None = None
    drop: tuple[str, ...] = ()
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

    def __post_init__(self) -> None:
        for name in ("drop", "missing", "categorical", "text", "embed"):
            object.__setattr__(self, name, tuple(getattr(self, name) or ()))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"--delimiter takes one ASCII character or the word tab, not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order takes dmy or mdy, not {self.date_order!r}.")
        if self.charset is not None:
            try:
                "".encode(codecs.lookup(self.charset).name)
            except LookupError:
                raise InputError(
                    f"--charset {self.charset} is unknown. Try utf-8, utf-16 or windows-1252."
                ) from None

"""What the classes mean, in words: from a table of class,description or from Python."""

import re
import warnings
from collections.abc import Iterable

from dtmpm.data.labels.classes import find_class, require_few_classes
from dtmpm.data.labels.files import read_as_text
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.sources import find_files
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.errors import InputError

MAX_DESCRIPTION = 2_000


def read_descriptions(source: str, charset: str | None) -> dict[str, str]:
    """The column of descriptions may be left out."""
    pairs: list[tuple[str, str]] = []
    for entry in find_files([source]):
        table, _, notes = read_as_text(entry, ["class", "description"], charset)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        columns = {name_key(name): table[name].to_pylist() for name in table.column_names}
        if "class" not in columns or ("description" not in columns and len(columns) > 1):
            found = listed(table.column_names) or "none"
            raise InputError(
                f"{entry.url} needs a header with the columns 'class' and 'description'. It has {found}."
            )
        texts = columns.get("description", [""] * len(table))
        pairs += [
            (name or "", text or "")
            for name, text in zip(columns["class"], texts, strict=True)
            if name or text
        ]
    if not pairs:
        raise InputError(f"{source} describes no class. Give it a row for each.")
    return checked_descriptions(pairs)


def checked_descriptions(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, text in ((" ".join(part.split()) for part in pair) for pair in pairs):
        if not label_key(name):
            raise InputError(f"{quoted(name)} means no label, so it cannot be described as a class.")
        if find_class(list(found), name) is not None:
            raise InputError(f"The class {quoted(name)} is described twice. Keep one description.")
        if len(text) > MAX_DESCRIPTION:
            raise InputError(f"The description of {quoted(name)} is over {MAX_DESCRIPTION:,} characters.")
        found[name] = text
        require_few_classes(len(found))
    return found


def readable(name: str) -> str:
    """Part the words of a name that is spelt as an identifier.

    >>> readable("card_arrival"), readable("rec.autos"), readable("LostParcel")
    ('card arrival', 'rec autos', 'Lost Parcel')
    """
    return re.sub(r"[_./]+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).strip() or name

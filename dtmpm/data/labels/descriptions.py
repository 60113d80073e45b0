"""What the classes mean, in words: from a table of class,description or from Python."""

import re
from collections.abc import Iterable

from dtmpm.data.labels.classes import find_class, require_few_classes
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError

MAX_DESCRIPTION = 2_000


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

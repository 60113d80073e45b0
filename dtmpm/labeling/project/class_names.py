"""Which names are classes of a project, and which may become one."""

import difflib

from dtmpm.data.labels.classes import find_class, require_few_classes
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import InputError

MAX_NAME = 200


def require_class(classes: list[str], spelling: str) -> str:
    """Return the class as the project spells it."""
    if (number := find_class(classes, spelling)) is not None:
        return classes[number]
    close = difflib.get_close_matches(spelling, classes, n=1)
    hint = f"Did you mean {quoted(close[0])}?" if close else f"Its classes are {listed(classes) or 'none'}."
    raise InputError(
        f"{quoted(spelling)} is not a class of the project. {hint} A new one must be added first."
    )


def checked_name(name: str, others: list[str]) -> str:
    require_few_classes(len(others) + 1)
    name = " ".join(name.split())
    if not label_key(name):
        raise InputError(f"{quoted(name)} means no label, so it cannot be a class. Choose another name.")
    if len(name) > MAX_NAME:
        raise InputError(f"The name of a class may have {MAX_NAME} characters, and {quoted(name)} has more.")
    return name

"""From the spellings in a label column to numbered classes."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.readers.spelling import BLANKS, MISSING, as_number, quoted, value_key
from dtmpm.errors import InputError

MAX_CLASSES = 1000
_POSSIBLE_MARKERS = MISSING | {"-1", "unknown", "unlabeled", "unlabelled"}


def label_key(spelling: str, unlabeled: str | None = None) -> str:
    """Return what all spellings of one class share, or the empty string for no label."""
    key = value_key(spelling)
    return "" if key in BLANKS or (unlabeled is not None and key == value_key(unlabeled)) else key


def find_class(classes: Sequence[str], spelling: str) -> int | None:
    keys = [value_key(name) for name in classes]
    return keys.index(key) if (key := value_key(spelling)) in keys else None


def class_numbers(spellings: Sequence[str], classes: Sequence[str]) -> Ints:
    """Return the class of each spelling. One that is no class marks an unlabelled row."""
    numbers = {value_key(name): number for number, name in enumerate(classes)}
    return np.array([numbers.get(value_key(spelling), UNLABELED) for spelling in spellings], np.int32)


def count_classes(
    spellings: Mapping[str, int], unlabeled: str | None = None, known: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Return the rows of each class in sorted order, under its `known` or else its commonest spelling.

    >>> count_classes({"Spam": 1, "spam": 2, "ham": 1, "?": 9})
    {'ham': 1, 'spam': 3}
    """
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    commonest_first = sorted(spellings.items(), key=lambda item: (-item[1], len(item[0]), item[0]))
    for spelling, count in [*(known or {}).items(), *commonest_first]:
        if key := label_key(spelling, unlabeled):
            names.setdefault(key, spelling)
            counts[key] += count
    require_few_classes(len(names))
    numbers = {key: number for key in names if (number := as_number(key)) is not None}
    order = sorted(numbers, key=numbers.__getitem__) if len(numbers) == len(names) else sorted(names)
    return {names[key]: counts[key] for key in order}


def require_few_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"The labels take more than {MAX_CLASSES:,} different values, which is the limit on classes. "
            "Check that --label names the right column."
        )


def unlabeled_marker(spellings: Mapping[str, int], *, svmlight: bool) -> str | None:
    """Return the label that means unlabelled by convention, or refuse one that only might."""
    keys = {label_key(spelling) for spelling in spellings}
    if svmlight and "-1" in keys and "0" in keys and keys <= {"-1", "0", "1"}:
        return "0"
    if "" not in keys and len(keys) > 2 and (markers := sorted(keys & _POSSIBLE_MARKERS)):
        doubt = "-1 or 0" if keys == {"-1", "0", "1"} else markers[0]
        shown = ", ".join(map(quoted, sorted(keys)[:8]))
        raise InputError(
            f"No label is blank, and among the labels ({shown}) {doubt} may mean unlabelled. Say which does, "
            f"as in --unlabeled={markers[0]}, or pass --unlabeled='' if every value is a class."
        )
    return None

"""Which classes a fit tells apart, and which of two is the positive one."""

from collections.abc import Sequence
from typing import Any

from dtmpm.data.labels.classes import find_class
from dtmpm.engine.source import Source
from dtmpm.errors import InputError

_SELF_EVIDENT_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"))
_LISTED = 8


def choose_classes(
    source: Source, classes: Sequence[str], positive: str | None, class_ratio: Any
) -> tuple[Source, tuple[str, ...]]:
    """Return the rows as the learner should see them, and the label to write for each class number."""
    _require_two(classes)
    if positive is not None:
        return _against_rest(source, classes, positive)
    if isinstance(class_ratio, int | float) and not _is_self_evident(classes):
        raise InputError(
            f"--ratio {class_ratio} is the share of one class, but which? "
            f"Add --positive with one of {_listed(classes)}."
        )
    return source, tuple(classes)


def _require_two(classes: Sequence[str]) -> None:
    if not classes:
        raise InputError(
            "No row is labelled. Name the column of labels with --label, or give a file of them with "
            "--labels; `dtmpm suggest` picks rows to start from."
        )
    if len(classes) == 1:
        raise InputError(
            f"Every labelled row is of one class, {classes[0]!r}. Label at least one row of another class."
        )


def _against_rest(source: Source, classes: Sequence[str], positive: str) -> tuple[Source, tuple[str, str]]:
    number = find_class(classes, positive)
    if number is None:
        raise InputError(f"--positive {positive}: no row has that label. Choose one of {_listed(classes)}.")
    rest = classes[1 - number] if len(classes) == 2 else f"not {classes[number]}"
    return source.against_rest(number), (rest, classes[number])


def _is_self_evident(classes: Sequence[str]) -> bool:
    return len(classes) == 2 and any(
        [find_class(classes, label) for label in pair] == [0, 1] for pair in _SELF_EVIDENT_PAIRS
    )


def _listed(classes: Sequence[str]) -> str:
    return ", ".join(map(repr, classes[:_LISTED])) + (", ..." if len(classes) > _LISTED else "")

"""Which of the names that hints give are classes."""

from collections.abc import Mapping

from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.exports import bare_key
from dtmpm.data.labels.gaps import NO_ANSWERS
from dtmpm.data.labels.hints import Hints
from dtmpm.data.readers.header import listed
from dtmpm.errors import DtmpmWarning, InputError

_LEAST_SHARE, _LEAST_HINTS = 0.001, 3  # A rarer spelling is taken for a stray remark.
_MOST_MISSED = 5  # A class is not real if so many of the labels should have been of it, and none is.
_ABSTAINS = "-1"  # As weak supervision writes it, but as often the lowest grade of a scale.


def hinted_classes(
    hints: Hints, labeled: Mapping[str, int], unlabeled: str | None = None, *, takes_all: bool = False
) -> tuple[list[str], list[DtmpmWarning]]:
    """Return the hints' names that are classes, given the labels of each class, and what to say of them.

    `unlabeled` is the option of that name.
    """
    known, is_taught = [*labeled, *(hints.classes or ())], sum(map(bool, labeled.values())) > 1
    named = {
        name: n for name, n in hints.named.items() if not unlabeled or find_class([unlabeled], name) is None
    }
    new = {name: count for name, count in named.items() if find_class(known, name) is None}
    total, n_labels = sum(named.values()), sum(labeled.values())
    least = min(max(_LEAST_SHARE * total, _LEAST_HINTS), max(named.values(), default=0))
    # If no name is that of a label, they are other words for the same classes.
    may_add = hints.classes is None and not (is_taught and len(new) == len(named) > 1)
    taken = [
        name
        for name, count in (new.items() if may_add else ())
        if (takes_all or count >= least) and count / total * n_labels < _MOST_MISSED
    ]
    if unlabeled is None and len(labeled) + len(taken) > 2:
        taken = [name for name in taken if bare_key(name) not in NO_ANSWERS]
        if find_class(taken, _ABSTAINS) is not None:
            raise InputError(
                f"The hints have {_ABSTAINS!r}, which may be a class or mean no guess. If it is a class, "
                "label a row with it; if not, leave those hints blank."
            )
    doubts = []
    if taken and is_taught:
        doubts.append(f"The hints add classes that no label has: {listed(taken)}. Check that they are meant.")
    if others := [name for name in new if name not in taken]:
        count = sum(new[name] for name in others)
        doubts.append(
            f"{count:,} hints name no class: {listed(others)}. To make one a class, label a row with it."
        )
    settled = [name for name in hints.classes or () if find_class(list(hints.named), name) is not None]
    return [*settled, *taken], list(map(DtmpmWarning, doubts))

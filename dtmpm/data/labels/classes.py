"""From the spellings of labels to numbered classes: one rule for tables, labels files and Python.

Spellings that nearly always mean one class are merged. Where two may or may not, the user is asked.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.labels.exports import bare, bare_key, require_single
from dtmpm.data.labels.gaps import KEEP, MERGE, LabelRule, Spellings, find_gaps, label_key
from dtmpm.data.labels.likeness import alike, is_truth_value, resembling
from dtmpm.data.readers.spelling import as_number, quoted, value_key
from dtmpm.errors import DtmpmWarning, InputError, Remedy

MAX_CLASSES = 1000
NO_RULE = LabelRule()

_AS_ONE = Remedy("spellings", MERGE, "if they are one class")
_AS_TWO = Remedy("spellings", KEEP, "to keep every spelling as a class")
_TYPO_ROWS = 2  # Within one source, a class with more rows than this is taken to be meant.
_LISTED = 5


class Classes(NamedTuple):
    """The rows of each class, by class number, and what the user should be told."""

    counts: dict[str, int]
    doubts: list[DtmpmWarning]


class _Finder:
    """Finds the class of a spelling: as written, by `value_key`, bare, and by likeness if `rule` merges."""

    def __init__(self, classes: Iterable[str], rule: LabelRule) -> None:
        self._rule = rule
        self._exact: dict[str, str] = {}
        self._loose: dict[str, str] = {}
        self._bare: dict[str, str] = {}
        for name in classes:
            self.add(name)

    def add(self, name: str) -> None:
        self._exact.setdefault(_as_written(name), name)
        self._loose.setdefault(value_key(name), name)
        self._bare.setdefault(bare_key(name), name)

    def find(self, spelling: str) -> str | None:
        name = self._exact.get(_as_written(spelling))
        if name is None and self._rule.spellings != KEEP:
            name = self._loose.get(value_key(spelling))
        if name is not None or self._rule.spellings == KEEP or not (key := bare_key(spelling)):
            return name
        name = self._bare.get(key) or self._bare.get(_without_underscores(key))
        if name is None and self._rule.spellings == MERGE and label_key(spelling, self._rule.unlabeled):
            name = alike(self._exact.values(), bare(spelling))
        return name


def _without_underscores(spelling: str) -> str:
    """They are emphasis only round another class's name: `_silence_` may be a class as it stands."""
    return spelling.strip("_") if spelling[:1] == spelling[-1:] == "_" else spelling


def _as_written(spelling: str) -> str:
    return " ".join(unicodedata.normalize("NFC", spelling).split())


def find_class(classes: Sequence[str], spelling: str) -> int | None:
    name = _Finder(classes, NO_RULE).find(spelling)
    return None if name is None else list(classes).index(name)


def class_numbers(spellings: Iterable[str], classes: Sequence[str], rule: LabelRule = NO_RULE) -> Ints:
    """Return the class of each spelling. One that is no class marks an unlabelled row."""
    finder, spellings = _Finder(classes, rule), list(spellings)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    found = {spelling: numbers.get(finder.find(spelling), UNLABELED) for spelling in set(spellings)}
    return np.array([found[spelling] for spelling in spellings], np.int32)


def settle_classes(
    sources: Spellings,
    rule: LabelRule = NO_RULE,
    known: Mapping[str, int] | None = None,
    gaps: Collection[str] = (),
) -> Classes:
    """Add the spellings of some named `sources` to the `known` classes and `gaps`.

    >>> settle_classes({"y": {"Spam": 1, "spam": 2, "ham": 1, "?": 9}}).counts
    {'ham': 1, 'spam': 3}
    """
    require_few_classes(len({label_key(spelling) for found in sources.values() for spelling in found}) - 2)
    gaps, doubts = find_gaps(sources, rule, known or {}, gaps)
    labelled = {
        where: {spelling: count for spelling, count in found.items() if spelling not in gaps}
        for where, found in sources.items()
    }
    classes = group_spellings(labelled, rule, known or {})
    return Classes(classes.counts, doubts + classes.doubts)


def group_spellings(sources: Spellings, rule: LabelRule, known: Mapping[str, int]) -> Classes:
    """Every spelling is a label. A class goes by its `known` or else its commonest spelling."""
    if rule.spellings != KEEP:
        sources = _bare_and_single(sources, known)
    finder, counts = _Finder(known, rule), Counter(known)
    members: dict[str, Counter[str]] = defaultdict(Counter)
    doubts: list[DtmpmWarning] = []
    for where, found in sources.items():
        earlier, met = [name for name, count in counts.items() if count], defaultdict(list)
        for spelling in _commonest_first(found):
            if (name := finder.find(spelling)) is None:
                finder.add(name := spelling)
            met[name].append(spelling)
            members[name][spelling] += found[spelling]
            counts[name] += found[spelling]
            require_few_classes(len(counts))
        if rule.spellings is None:
            doubts += _doubt_merges(where, met)
        doubts += _doubt_splits(where, {name: counts[name] for name in met}, earlier, rule)
    names = {name: name if name in known else _commonest_first(members[name])[0] for name in counts}
    return Classes(_in_order({names[name]: count for name, count in counts.items()}), doubts[: 2 * _LISTED])


def _bare_and_single(sources: Spellings, known: Collection[str]) -> Spellings:
    """A class that is already known stays as it is, however it looks."""
    keys = {bare_key(spelling) for found in (known, *sources.values()) for spelling in found}
    settled = {key for name in known for key in (value_key(name), bare_key(name))}
    result: dict[str, Counter[str]] = {}
    for where, found in sources.items():
        counts = result.setdefault(where, Counter())
        for spelling, count in found.items():
            label = spelling if spelling in known else bare(spelling)
            counts[plain if value_key(plain := _without_underscores(label)) in keys else label] += count
        require_single(where, [label for label in counts if value_key(label) not in settled], keys, _AS_TWO)
    return result


def _commonest_first(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda spelling: (-counts[spelling], len(spelling), spelling))


def _in_order(counts: dict[str, int]) -> dict[str, int]:
    keys = {name: value_key(name) for name in counts}
    numbers = {name: number for name, key in keys.items() if (number := as_number(key)) is not None}
    places: Mapping = numbers if len(numbers) == len(keys) else keys
    return {name: counts[name] for name in sorted(counts, key=lambda name: (places[name], name))}


def _as_code(spelling: str, zeros: str = "0?") -> str:
    """Keep the zeros of a number that a code such as 0389 or 1.10 would have. Other labels have no code."""
    if as_number(key := value_key(spelling)) is None:
        return key
    return re.sub(rf"^\+|[.,]{zeros}$", "", unicodedata.normalize("NFKC", spelling).replace("\u2212", "-"))


def _doubt_merges(where: str, met: Mapping[str, list[str]]) -> Iterator[DtmpmWarning]:
    """`met` holds the spellings of each class in one source."""
    keeps_zeros = any(_as_code(one, "0*") != value_key(one) for found in met.values() for one in found)
    for name, found in met.items():
        if len(codes := {_as_code(bare(spelling)): spelling for spelling in found}) > 1:
            raise InputError(
                f"{where} has the labels {_listed(codes.values())}, which are equal as numbers.",
                _AS_TWO,
                _AS_ONE,
            )
        if _as_code(bare(name), "0*") != _as_code(bare(found[0]), "0*"):
            fact = f"{where} has the label {quoted(found[0])} where other rows have {quoted(name)}"
            if keeps_zeros:
                raise InputError(f"{fact}.", _AS_TWO, _AS_ONE)
            yield DtmpmWarning(f"{fact}. They are read as one class, as spreadsheets drop zeros.", _AS_TWO)
        elif len(written := dict.fromkeys(map(_as_written, found))) > 1:
            yield DtmpmWarning(f"In {where}, the labels {_listed(written)} are read as one class.", _AS_TWO)


def _doubt_splits(
    where: str, met: Mapping[str, int], earlier: list[str], rule: LabelRule
) -> Iterator[DtmpmWarning]:
    """`met` holds the classes of one source, and `earlier` those of the sources before it."""
    new = [name for name in met if name not in earlier]
    for name in new if rule.spellings is None else ():
        if (twin := alike(earlier, name)) is not None and twin not in met:
            raise InputError(
                f"{where} has the label {quoted(name)} where other rows have {quoted(twin)}.",
                _AS_ONE,
                _AS_TWO,
            )
    if len(new) == len(met) > 1 and len(earlier) > 1 and rule.spellings != KEEP:
        fact = f"{where} has the labels {_listed(new)}, and the other rows have {_listed(earlier)}."
        fix = "If they mean the same, spell them alike"
        if len(new) == len(earlier) and _are_codes(new) != _are_codes(earlier):
            raise InputError(f"{fact} {fix}; if not,", _AS_TWO)
        yield DtmpmWarning(f"{fact} All are read as classes. {fix}.")
        return
    for name in new:
        commoner = [other for other in new if met[other] > met[name]]
        twin = resembling(earlier + commoner * (met[name] <= _TYPO_ROWS), name) or alike(commoner, name)
        if twin is not None and not (rule.spellings == KEEP and twin in met):
            yield DtmpmWarning(
                f"In {where}, the label {quoted(name)} is read as a class of its own. If it means "
                f"{quoted(twin)}, correct it."
            )


def _are_codes(classes: Iterable[str]) -> bool:
    return all(is_truth_value(name) or as_number(value_key(name)) is not None for name in classes)


def _listed(spellings: Collection[str]) -> str:
    *first, last = [*map(quoted, list(spellings)[:_LISTED]), *["others"] * (len(spellings) > _LISTED)]
    return f"{', '.join(first)} and {last}" if first else last


def require_few_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"The labels take more than {MAX_CLASSES:,} different values, which is the limit on classes. "
            "Check that --label names the right column."
        )

"""Labels given as an array, in which a marker, None, NaN or an empty string means unlabelled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.labels.classes import MAX_CLASSES, Classes, class_numbers, find_class, settle_classes
from dtmpm.data.labels.exports import SeveralLabels, only_label
from dtmpm.data.labels.gaps import KEEP, LabelRule
from dtmpm.errors import DtmpmWarning, InputError


def count_labels(y: NDArray[Any]) -> Counter[Any]:
    """Count each value but None and NaN."""
    codes, values = _factorized(y)
    _require_few(len(values))
    return Counter(dict(zip(values.tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True)))


def _factorized(y: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    try:
        return pd.factorize(y)
    except TypeError:  # Lists cannot be hashed.
        return pd.factorize(np.array([only_label(value, "y") for value in y], object))


def _require_few(n_values: int) -> None:
    if n_values > MAX_CLASSES + 1:
        raise InputError(
            f"Unknown label type: y has at least {n_values:,} distinct values, "
            f"and the limit is {MAX_CLASSES:,} classes."
        )


@dataclass(frozen=True)
class ValueClasses:
    """The rows of each class, in sorted order, and the class that each value stands for, if any."""

    counts: dict[Any, int]
    class_of: dict[Any, Any]
    doubts: list[DtmpmWarning]

    @classmethod
    def of(
        cls, counts: Counter[Any], unlabeled: Any, spellings: str | None = None, n_nulls: int = 0
    ) -> "ValueClasses":
        """Texts go by the rule for a label column, in which `n_nulls` further rows would be blank."""
        _require_few(len(counts))
        # NumPy turns ["a", "b", -1] into text, and the marker with it.
        markers = {b"", *(() if pd.isna(unlabeled) else (unlabeled, str(unlabeled), str(unlabeled).encode()))}
        class_of = {value: value for value in counts if value not in markers and not isinstance(value, str)}
        if any(isinstance(value, float) and not value.is_integer() for value in class_of):
            raise InputError("Unknown label type: continuous. Labels must be whole numbers or text.")
        texts = {value: n for value, n in counts.items() if value not in markers and isinstance(value, str)}
        is_marked = any(value in markers for value in counts) or isinstance(unlabeled, str)
        column = Counter(texts) + Counter({"": n_nulls})
        rule, classes = _settled(column, LabelRule(str(unlabeled) if is_marked else None, spellings))
        names = list(classes.counts)
        numbers = class_numbers(texts, names, rule)
        numbered = {text: at for text, at in zip(texts, numbers, strict=True) if at != UNLABELED}
        # A class goes by one of y's own values, or no prediction would equal any of them.
        commonest = {numbered[text]: text for text in sorted(numbered, key=texts.__getitem__)}
        class_of |= {
            text: names[at] if names[at] in texts else commonest[at] for text, at in numbered.items()
        }
        try:
            totals = dict.fromkeys(sorted(set(class_of.values())), 0)
        except TypeError as error:
            raise InputError(
                f"The labels mix text and numbers: {list(class_of)[:5]}. Use one kind."
            ) from error
        for value, name in class_of.items():
            totals[name] += counts[value]
        return cls(totals, class_of, classes.doubts)

    def numbers(self, known: Sequence[Any] = ()) -> dict[Any, int]:
        """Return each value's class number: its place among the `known` classes, or one after them."""
        places = {name: at for at, name in enumerate(known)}
        texts, spare = [name for name in known if isinstance(name, str)], count(len(known))
        for name in self.counts:
            if name not in places:
                alike = find_class(texts, name) if isinstance(name, str) else None
                places[name] = next(spare) if alike is None else alike
        return places | {value: places[name] for value, name in self.class_of.items()}


def _settled(texts: Mapping[str, int], rule: LabelRule) -> tuple[LabelRule, Classes]:
    """An array's values were not read from text, so where a table would be refused they are kept apart."""
    try:
        return rule, settle_classes({"y": texts}, rule)
    except SeveralLabels:
        raise
    except InputError as doubt:
        rule = LabelRule(rule.unlabeled or "", KEEP)
        remedies = [remedy for remedy in doubt.remedies if remedy.value not in ("", KEEP)]
        warning = DtmpmWarning(f"{doubt.problem} Each value is taken for a class.", *remedies)
        return rule, Classes(settle_classes({"y": texts}, rule).counts, [warning])


def number_labels(y: NDArray[Any], numbers: Mapping[Any, int]) -> Ints:
    codes, values = _factorized(y)
    by_code = [numbers.get(value, UNLABELED) for value in values.tolist()]
    return np.array([*by_code, UNLABELED], np.int32)[codes]

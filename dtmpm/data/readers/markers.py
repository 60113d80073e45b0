"""Labels given as an array, in which a marker, None, NaN or an empty string means unlabelled."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.readers.labels import MAX_CLASSES
from dtmpm.errors import InputError


def count_labels(y: NDArray[Any]) -> Counter[Any]:
    """Count each value but None and NaN."""
    codes, values = pd.factorize(y)
    if len(values) > MAX_CLASSES + 1:
        raise InputError(
            f"Unknown label type: y has {len(values):,} distinct values, "
            f"and the limit is {MAX_CLASSES:,} classes."
        )
    return Counter(dict(zip(values.tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True)))


def sorted_classes(counts: Counter[Any], unlabeled: Any) -> list[Any]:
    # NumPy turns ["a", "b", -1] into text, and the marker with it.
    spellings = () if pd.isna(unlabeled) else (unlabeled, str(unlabeled), str(unlabeled).encode())
    markers = {"", b"", *spellings}
    classes = [value for value in counts if value not in markers]
    if any(isinstance(value, float) and not value.is_integer() for value in classes):
        raise InputError("Unknown label type: continuous. Labels must be whole numbers or text.")
    try:
        return sorted(classes)
    except TypeError as error:
        raise InputError(f"The labels mix text and numbers: {classes[:5]}. Use one kind.") from error


def number_labels(y: NDArray[Any], classes: list[Any]) -> Ints:
    codes, values = pd.factorize(y)
    numbers = {value: number for number, value in enumerate(classes)}
    by_code = [numbers.get(value, UNLABELED) for value in values.tolist()]
    return np.array([*by_code, UNLABELED], np.int32)[codes]

"""Terms for one class. Precision and recall follow from bounds on two counts of wrong rows."""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask


class ClassTerm(NamedTuple):
    """The `least` precision, or recall, of the class with this `number`."""

    number: int
    is_recall: bool
    least: float


def hold(term: ClassTerm, called: Floats | Ints, extra: Floats, missed: Floats, known: float) -> Mask:
    """Say for which sets of rows a term holds, beside `known` rows of the class that people have labelled.

    Each set gives the class to `called` rows, at most `extra` of them wrongly, and misses at most `missed`.
    """
    extra = np.minimum(extra, called)
    found = known + called - extra
    return found * (1 - term.least) >= term.least * (missed if term.is_recall else extra)

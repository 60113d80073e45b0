"""The hints of a fit: keep them in its run, and say which class each one names."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.dataset import Dataset
from dtmpm.data.labels.classes import class_numbers
from dtmpm.data.labels.hint_classes import hinted_classes
from dtmpm.data.labels.hint_places import placed
from dtmpm.data.labels.hints import HINTS_FOLDER, Hints
from dtmpm.data.labels.overlay import with_classes
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.learners.hints import SourceHints
from dtmpm.learners.methods import DEFAULT_METHOD, HINTS_METHOD


def require_method(method: str, has_hints: bool) -> None:
    if has_hints and method not in (DEFAULT_METHOD, HINTS_METHOD):
        raise InputError(f"--hints has no effect on --method {method}. Leave one of them out.")
    if method == HINTS_METHOD and not has_hints:
        raise InputError(f"--method {method} needs hints. Give a table of id,label with --hints.")


@contextmanager
def kept_hints(
    folder: str,
    earlier: Hints | None,
    urls: Sequence[str],
    dataset: Dataset,
    charset: str | None,
    classes: Collection[str],
) -> Iterator[Hints]:
    """Put the `earlier` hints in a run's folder, with those of the files over them, and place them."""
    folder = files.join(folder, HINTS_FOLDER)
    given = earlier.copied_to(folder) if earlier else Hints(folder)
    with placed(
        given.with_files(urls, dataset, charset, classes) if urls else given, dataset.source()
    ) as hints:
        if (unused := hints.n_hints - hints.n_found) and not earlier:
            warnings.warn(
                f"{unused:,} hints repeat an id, or have that of no row.", DtmpmWarning, stacklevel=2
            )
        yield hints


def with_hinted_classes(
    dataset: Dataset,
    hints: Hints,
    method: str = DEFAULT_METHOD,
    unlabeled: str | None = None,
    *,
    warns: bool = False,
) -> Dataset:
    labeled = dict(zip(dataset.classes, dataset.source().class_counts, strict=False))
    counted = hints.of_rows if hints.classes is None else hints
    names, doubts = hinted_classes(counted, labeled, unlabeled, takes_all=method == HINTS_METHOD)
    for doubt in doubts if warns else ():
        warnings.warn(doubt, stacklevel=2)
    if len((dataset := with_classes(dataset, names)).classes) < 2:
        raise InputError("The hints and the labels name fewer than two classes. Give rows of another.")
    return dataset


def source_hints(hints: Hints, classes: Sequence[str], class_map: Ints | None = None) -> SourceHints:
    meant = class_numbers(names := list(hints.named), classes)
    return SourceHints(hints, names, meant if class_map is None else np.append(class_map, UNLABELED)[meant])

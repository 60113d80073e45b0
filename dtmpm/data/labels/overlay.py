"""Labels from files, laid over those that a dataset holds. The dataset itself is not changed."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.origins import GIVEN, ORIGINS, Origins
from dtmpm.data.dataset import Dataset, NamedPart, Relabelled
from dtmpm.data.encoding import Encoding
from dtmpm.data.labels.agreement import agreement, agreement_warnings
from dtmpm.data.labels.answers import NO_OPTIONS, Answer, answers_by_file, as_votes, label_rule
from dtmpm.data.labels.classes import NO_RULE, class_numbers, find_class, group_spellings
from dtmpm.data.labels.likeness import resembling
from dtmpm.data.labels.votes import Votes, poll
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import Block, Source
from dtmpm.errors import DtmpmWarning

ByRow = Mapping[int, tuple[str, int]]


@dataclass(frozen=True)
class Labels:
    """Labels for some increasing `row_numbers`: each one's class as a person spelt it, and its origin."""

    row_numbers: Ints
    spellings: Sequence[str]
    origins: Ints

    @classmethod
    def of(cls, by_row: ByRow) -> "Labels":
        rows = sorted(by_row)
        origins = np.array([by_row[row][1] for row in rows], np.int8)
        return cls(np.array(rows, np.int64), [by_row[row][0] for row in rows], origins)


def _overlaid(part: NamedPart, renumbered: Ints, rows: Ints, given: Ints) -> Ints:
    labels = renumbered[part.labels()]
    labels[rows] = given
    return labels


@dataclass(frozen=True)
class _Labeled:
    """`row_numbers` increase, and `given` holds their new classes. Rows that are `tied` lose their label."""

    dataset: Dataset
    class_counts: dict[str, int]
    row_numbers: Ints
    given: Ints
    origins: Ints
    keeps_own: bool = True
    tied: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    agreement: dict[str, Any] | None = None

    @property
    def identity(self) -> str:
        origins = [self.origins.tolist()] if self.origins.any() else []
        origins += [{"tied": self.tied.tolist()}] if len(self.tied) else []
        return digest(
            [self.dataset.identity, self.classes, self.row_numbers.tolist(), self.given.tolist(), *origins]
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_counts)

    @property
    def encoding(self) -> Encoding:
        return self.dataset.encoding

    def source(self, encoding: Encoding | None = None, cut_as: Encoding | None = None) -> Source:
        source = self.dataset.source(encoding, cut_as)
        renumbered = np.append(class_numbers(self.dataset.classes, self.classes), np.int32(UNLABELED))
        if not self.keeps_own:
            renumbered[:] = UNLABELED
        starts = np.cumsum([0, *source.sizes])
        places = np.searchsorted(self.row_numbers, self.tied)
        changed, classes = (
            np.insert(self.row_numbers, places, self.tied),
            np.insert(self.given, places, UNLABELED),
        )
        cuts = np.searchsorted(changed, starts)
        parts = []
        for part, start, first, last in zip(source.parts, starts, cuts, cuts[1:], strict=False):
            rows, given = changed[first:last] - start, classes[first:last]
            parts.append(Relabelled(part, partial(_overlaid, part, renumbered, rows, given)))
        return replace(
            source,
            parts=parts,
            class_counts=tuple(self.class_counts.values()),
            origins=Origins(self.row_numbers, self.origins),
        )

    def originals(self, row_numbers: Ints) -> pa.Table:
        return self.dataset.originals(row_numbers)

    def verify(self) -> int:
        return self.dataset.verify()


def with_labels(
    dataset: Dataset, files: Sequence[str], options: TableOptions = NO_OPTIONS, beneath: ByRow | None = None
) -> Dataset:
    """Lay the labels of `files` over those `beneath`, and all over the dataset's own. `poll` says who wins.

    A label is of unknown origin unless its sheet says otherwise. A class that loses its last labelled row
    is no longer a class. Of the `options`, the character set and those about labels hold for the files too.
    """
    if not files and not beneath:
        return dataset
    sheets = answers_by_file(dataset, files, options)
    answers = [answer for _, found in sheets for answer in found]
    votes = as_votes(dataset, answers, options)
    winners = _winners(answers, votes)
    tied = np.array(sorted(votes.keys() - winners.keys()), np.int64)
    spellings: dict[str, Counter[str]] = {url: Counter() for url, _ in sheets}
    by_row = {row: label for row, label in (beneath or {}).items() if row not in winners and row not in votes}
    spellings[""] = Counter(label for label, _ in by_row.values())
    for row, answer in winners.items():
        by_row[row] = answer.label, ORIGINS.index(answer.origin) if answer.origin else GIVEN
        spellings[answer.url][answer.label] += 1
    labels, rule = Labels.of(by_row), label_rule(dataset, options)
    own = _own_labels(dataset, labels.row_numbers)
    replaced = np.append(own, _own_labels(dataset, tied)) if len(tied) else own
    counts, doubts = group_spellings(spellings, rule, _kept(dataset, replaced))
    is_new = (own == UNLABELED) | (own != class_numbers(labels.spellings, dataset.classes, rule))
    new_rows = set(labels.row_numbers[is_new].tolist())
    for url, found in sheets:
        if not found:
            doubts.append(DtmpmWarning(f"{url} holds no labels. Fill in its label column, and save it."))
        elif not any(row in new_rows or row in votes or winners[row].url != url for row, *_ in found):
            doubts.append(DtmpmWarning(f"{url} adds nothing: its rows already have those labels."))
    agreed = agreement(votes)
    for doubt in [*doubts, *map(DtmpmWarning, agreement_warnings(agreed))]:
        warnings.warn(doubt, stacklevel=2)
    counts = {name: count for name, count in counts.items() if count}
    given = class_numbers(labels.spellings, list(counts), rule)
    return _Labeled(dataset, counts, labels.row_numbers, given, labels.origins, tied=tied, agreement=agreed)


def _winners(answers: Sequence[Answer], votes: Votes) -> dict[int, Answer]:
    """Return the last answer that gave each row the label that stands. A tie has none."""
    standing = {row: poll(each).label for row, each in votes.items()}
    cast = {row: iter(each) for row, each in votes.items()}
    return {
        each.row: each
        for each in answers
        if each.row not in votes or next(cast[each.row]).label == standing[each.row]
    }


def agreement_in(dataset: Dataset) -> dict[str, Any]:
    """Return what a summary gains from the result of `with_labels`."""
    return {"agreement": dataset.agreement} if isinstance(dataset, _Labeled) and dataset.agreement else {}


def relabel(dataset: Dataset, labels: Labels) -> Dataset:
    """Put `labels`, whose spellings are settled, in place of all the dataset's own."""
    counts = group_spellings({}, NO_RULE, Counter(labels.spellings)).counts
    given = class_numbers(labels.spellings, list(counts))
    return _Labeled(dataset, counts, labels.row_numbers, given, labels.origins, keeps_own=False)


def with_classes(dataset: Dataset, names: Collection[str]) -> Dataset:
    """Make classes of these names too, although no row may have them as its label."""
    if not (new := [name for name in names if find_class(dataset.classes, name) is None]):
        return dataset
    for name in new:
        if (twin := resembling(dataset.classes, name)) is not None and twin not in names:
            doubt = (
                f"{quoted(name)} has no label, and is read as a class of its own. If it means {quoted(twin)}"
            )
            warnings.warn(f"{doubt}, correct it.", DtmpmWarning, stacklevel=2)
    nothing = np.empty(0, np.int64)
    counts = group_spellings({}, NO_RULE, _kept(dataset, nothing) | dict.fromkeys(new, 0)).counts
    if not isinstance(dataset, _Labeled):
        return _Labeled(dataset, counts, nothing, nothing, nothing.astype(np.int8))
    given = class_numbers(dataset.classes, list(counts))[dataset.given]
    return replace(dataset, class_counts=counts, given=given)


def _kept(dataset: Dataset, replaced: Ints) -> dict[str, int]:
    lost = np.bincount(replaced[replaced != UNLABELED], minlength=len(dataset.classes))
    return dict(zip(dataset.classes, (np.array(dataset.source().class_counts) - lost).tolist(), strict=True))


def _own_labels(dataset: Dataset, row_numbers: Ints) -> Ints:
    if not (source := dataset.source()).n_labeled:
        return np.full(len(row_numbers), UNLABELED)
    blocks = source.scan(partial(_labels_at, row_numbers), None, reads_features=False)
    return np.array([number for numbers in blocks for number in numbers], np.int64)


def _labels_at(row_numbers: Ints, block: Block) -> list[int]:
    first, last = np.searchsorted(row_numbers, [block.start, block.start + block.size])
    return block.labels()[row_numbers[first:last] - block.start].tolist() if last > first else []

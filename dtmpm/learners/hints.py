"""The hints that a learner is given, and how they compare with the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.row_hints import RowHints
from dtmpm.data.labels.hints import Hints
from dtmpm.engine.source import Block, Source, within


@dataclass(frozen=True, eq=False)
class SourceHints:
    """The hints of a source. `meant` holds the class of each of the `names`, or UNLABELED."""

    stored: Hints
    names: list[str]
    meant: Ints

    def in_block(self, block: Block) -> RowHints:
        return self.stored.in_block(block, self.names)

    def at(self, source: Source, rows: Ints) -> RowHints:
        """Look up a few rows, in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        holders = source.holders_of(distinct)
        ids = list(source.scan(partial(_ids_in, distinct), None, reads_features=False, only=holders))
        found = self.stored.of(pa.concat_arrays(ids) if ids else pa.array([], pa.int64()), self.names)
        return found.at(places)

    def counts(self, codes: Ints, y: Ints, n_classes: int) -> Ints:
        """Count the rows that have both, by their label and their hint."""
        both, width = (codes != UNLABELED) & (y != UNLABELED), len(self.names)
        return np.bincount(y[both] * width + codes[both], minlength=n_classes * width).reshape(-1, width)

    def checks(self, counts: Ints, classes: Sequence[str]) -> list[dict[str, Any]]:
        """Say, for each class, how its labelled rows were hinted. These are JSON values."""
        found = []
        for number, (name, own) in enumerate(zip(classes, counts, strict=True)):
            wrong = own * (self.meant != number)
            mostly = self.names[int(wrong.argmax())] if wrong.any() else None
            sizes = {"checked": int(own.sum()), "wrong": int(wrong.sum()), "mostly_rows": int(wrong.max())}
            found.append({"class": name, **sizes, "mostly": mostly})
        return found


def in_words(checks: Sequence[dict[str, Any]]) -> list[str]:
    if not (n_checked := sum(each["checked"] for each in checks)):
        return []
    worst, n_wrong = max(checks, key=lambda each: each["wrong"]), sum(each["wrong"] for each in checks)
    line = f"The hints are wrong for {n_wrong:,} of the {n_checked:,} labelled rows that have one"
    return [f"{line}, most often for {worst['class']!r}." if n_wrong else f"{line}."]


def _ids_in(rows: Ints, block: Block) -> pa.Array:
    inside = rows[within(rows, block.start, block.size)]
    return block.part.ids().take(inside - block.start)  # type: ignore[attr-defined]

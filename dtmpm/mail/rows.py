"""Stored messages as rows of word counts, which is how every learner sees them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix
from dtmpm.core.origins import Origins
from dtmpm.core.spans import WORDS_SPAN, Span
from dtmpm.engine.source import Block, Source
from dtmpm.learners.model import Model
from dtmpm.mail.identity import id_of_key
from dtmpm.mail.labels import MailLabel
from dtmpm.mail.message import N_FEATURES
from dtmpm.mail.segments import Stored, read_counts, read_keys
from dtmpm.mail.state import State

if TYPE_CHECKING:
    import pyarrow as pa

WORDS_COLUMN = "message"


@dataclass(frozen=True)
class SegmentPart:
    """Some increasing `rows` of one segment."""

    path: str
    rows: Ints
    y: Ints

    def features(self, rows: Ints | None = None) -> Matrix:
        return read_counts(self.path)[self.rows if rows is None else self.rows[rows]]

    def labels(self) -> Ints:
        return self.y

    def ids(self) -> "pa.Array":
        import pyarrow as pa

        keys = read_keys(self.path)
        return pa.array([id_of_key(keys[row]) for row in self.rows], pa.string())


@dataclass(frozen=True)
class MessageRows:
    """Some stored messages, in the order of their segments. `segments` gives their rows by its path."""

    keys: list[bytes]
    segments: dict[str, Ints]

    @classmethod
    def of(cls, state: State, stored: Stored, wanted: Collection[bytes]) -> "MessageRows":
        rows = {name: stored.rows(name, wanted) for name in stored.keys}
        keys = [stored.keys[name][row] for name in rows for row in rows[name].tolist()]
        return cls(keys, {state.path(name): held for name, held in rows.items() if len(held)})

    def source(self, labels: Mapping[bytes, MailLabel] | None = None, n_classes: int = 2) -> Source:
        y = np.full(len(self.keys), UNLABELED, np.int32)
        given = {row: labels[key] for row, key in enumerate(self.keys) if key in labels} if labels else {}
        labeled = np.fromiter(given, np.int64)
        y[labeled] = [label.kind for label in given.values()]
        sizes = [len(rows) for rows in self.segments.values()]
        return Source(
            list(map(SegmentPart, self.segments, self.segments.values(), np.split(y, np.cumsum(sizes)[:-1]))),
            sizes,
            N_FEATURES,
            tuple(np.bincount(y[labeled], minlength=n_classes).tolist()),
            is_sparse=True,
            origins=Origins(labeled, np.array([label.origin for label in given.values()], np.int8)),
            spans=(Span(WORDS_SPAN, 0, N_FEATURES, WORDS_COLUMN),),
        )

    def probabilities(self, model: Model) -> Floats:
        """Return a row for each message, and a column for each class. There must be a message."""
        return np.concatenate(list(self.source().scan(partial(_probabilities, model), "Labelling")))


def _probabilities(model: Model, block: Block) -> Floats:
    return model.probabilities(model.scores(block.features()))

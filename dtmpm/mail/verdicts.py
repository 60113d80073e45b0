"""Each message's verdict, and the generation that last changed it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.errors import InputError
from dtmpm.mail.identity import pack_keys, unpack_keys
from dtmpm.mail.labels import MailLabel

HAM, SPAM, UNSURE = range(3)
NAMES = ("ham", "spam", "unsure")


_USUAL_SPAM_CUTOFF = 0.95


class Cutoffs(NamedTuple):
    """Spam is what is at least `spam` likely to be; ham is what is less than `ham` likely to be spam.

    Without a `spam` of the user's, the labels decide it.
    """

    ham: float = 0.2
    spam: float | None = None

    def checked(self) -> "Cutoffs":
        spam = _USUAL_SPAM_CUTOFF if self.spam is None else self.spam
        if not 0 < self.ham <= spam < 1:
            raise InputError(
                f"The cut-offs must lie between 0 and 1, with --ham-cutoff ({self.ham:g}) "
                f"no higher than --spam-cutoff ({spam:g})."
            )
        return self

    def given(self, supported: float | None) -> "Cutoffs":
        """Fill in the cut-off that the labels support. A model of version 1 has none."""
        if self.spam is not None:
            return self
        return self._replace(spam=_USUAL_SPAM_CUTOFF if supported is None else max(supported, self.ham))

    def verdicts(self, probabilities: Floats) -> Ints:
        """A NaN, which stands for having no model yet, is unsure."""
        assert self.spam is not None
        return np.select([probabilities >= self.spam, probabilities < self.ham], [SPAM, HAM], UNSURE)


@dataclass(frozen=True)
class Verdicts:
    """One row for each message of the archive. `labels` holds what the user gave, or UNLABELED."""

    keys: Sequence[bytes]
    probabilities: Floats
    verdicts: Ints
    labels: Ints
    generations: Ints

    @classmethod
    def empty(cls) -> "Verdicts":
        return cls([], np.empty(0), *np.empty((3, 0), np.int32))

    @cached_property
    def rows(self) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(self.keys)}

    def of(self, key: bytes) -> int | None:
        return int(self.verdicts[self.rows[key]]) if key in self.rows else None

    def probabilities_of(self, keys: Sequence[bytes]) -> Floats:
        """Return NaN for a message that has none."""
        return np.append(self.probabilities, np.nan)[self.rows_of(keys)]

    def rows_of(self, keys: Sequence[bytes]) -> Ints:
        return np.array([self.rows.get(key, -1) for key in keys], np.int64)

    def counts(self) -> dict[str, int]:
        return dict(zip(NAMES, np.bincount(self.verdicts, minlength=len(NAMES)).tolist(), strict=True))

    def renewed(
        self,
        keys: Sequence[bytes],
        probabilities: Floats,
        given: Mapping[bytes, MailLabel],
        cutoffs: Cutoffs,
        generation: int,
    ) -> "Verdicts":
        labels = _kinds(keys, given)
        probabilities = np.where(labels == UNLABELED, probabilities, labels)
        verdicts = np.where(labels == UNLABELED, cutoffs.verdicts(probabilities), labels).astype(np.int8)
        before = self.rows_of(keys)
        same = np.append(self.verdicts, -1)[before] == verdicts
        generations = np.where(same, np.append(self.generations, 0)[before], generation).astype(np.int32)
        return Verdicts(keys, probabilities, verdicts, labels, generations)

    def overruled(self, given: Mapping[bytes, MailLabel]) -> "Verdicts":
        """Lay over them the labels that have come since the last sync, which keep their generations."""
        kinds = _kinds(self.keys, given)
        probabilities, verdicts, labels = (
            np.where(kinds == UNLABELED, old, kinds)
            for old in (self.probabilities, self.verdicts, self.labels)
        )
        return Verdicts(self.keys, probabilities, verdicts, labels, self.generations)

    def to_arrays(self) -> dict[str, Any]:
        names = ("probabilities", "verdicts", "labels", "generations")
        return {"keys": pack_keys(self.keys), **{name: getattr(self, name) for name in names}}

    @classmethod
    def from_arrays(cls, stored: dict[str, Any]) -> "Verdicts":
        return cls(**{**stored, "keys": unpack_keys(stored["keys"])})


def _kinds(keys: Sequence[bytes], given: Mapping[bytes, MailLabel]) -> Ints:
    return np.array([given[key].kind if key in given else UNLABELED for key in keys], np.int8)

"""The order of a run's unlabelled rows from the most confident down, which audits and certificates share."""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.hashing import row_uniforms

# Bands of doubt, evenly spaced in log-odds, from 0.0003 to 0.92.
_BAND_EDGES = (1 / (1 + np.exp(-np.arange(-8, 2.5, 0.35)))).astype(np.float32)
N_BANDS = len(_BAND_EDGES) + 1

AFTER_EVERY_PLACE = 2**63 - 1
_TIE_SEED = 2**70  # No audit has this seed, so ties have nothing to do with its draw.


class Ranked(NamedTuple):
    """Some rows with their predicted `labels`. A `doubt` is the model's chance that the label is wrong."""

    row_numbers: Ints
    labels: Ints
    doubts: Floats

    @classmethod
    def of(cls, row_numbers: Ints, labels: Ints, probabilities: Floats) -> "Ranked":
        chances = probabilities[np.arange(len(labels)), labels]
        # Rounding hides the last bits, in which one machine's arithmetic differs from another's.
        return cls(row_numbers, labels.astype(np.intp), np.abs(1 - chances).astype(np.float32))

    @property
    def bands(self) -> Ints:
        return np.searchsorted(_BAND_EDGES, self.doubts)

    @property
    def places(self) -> Ints:
        """Numbers that rise with doubt. A hash breaks ties, since a file's own order may follow the truth."""
        ties = (row_uniforms(self.row_numbers, _TIE_SEED) * 2**32).astype(np.int64)
        return self.doubts.view(np.int32).astype(np.int64) << 32 | ties

    def at(self, positions: Ints) -> "Ranked":
        return Ranked._make(values[positions] for values in self)

    def joined(self, *others: "Ranked") -> "Ranked":
        return Ranked._make(map(np.concatenate, zip(self, *others, strict=True)))


def place_after(n_bands: int) -> int:
    """Return the cut that has the first bands before it."""
    return (
        (int(_BAND_EDGES[n_bands - 1].view(np.int32)) + 1) << 32 if n_bands < N_BANDS else AFTER_EVERY_PLACE
    )


def doubt_at(place: int) -> float:
    return min(float(np.int32(place >> 32).view(np.float32)), 1.0) if place < AFTER_EVERY_PLACE else 1.0

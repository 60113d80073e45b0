"""What a row's own hint adds to the scores that a model gives its features."""

from dataclasses import dataclass, field

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.core.row_hints import RowHints
from dtmpm.learners.memory import look_up

_SUREST = 1 - 1e-4


def sureness(probabilities: Floats, usual: float) -> Floats:
    """Return each hint's log-odds less the `usual` ones, or 0 if it has no probability."""
    chances = np.clip(probabilities, 1 - _SUREST, _SUREST)
    return np.nan_to_num(np.log(chances / (1 - chances)) - usual)


@dataclass(frozen=True, eq=False)
class HintRule:
    """A hint adds its name's row of `scores`, and that of `slopes` times its sureness, at least `floor`.

    The increasing `rows` taught the model their hints, and `offsets` take that out so that none counts twice.
    If the rule `stands_alone`, a row without a hint has no prediction.
    """

    names: list[str]
    scores: Floats
    slopes: Floats
    usual: float
    floor: float = -100.0
    stands_alone: bool = False
    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    offsets: Floats = field(default_factory=lambda: np.empty((0, 1)))

    def own(self, hints: RowHints) -> Floats:
        sure = np.maximum(sureness(hints.probabilities, self.usual), self.floor)[:, None]
        added = self.scores[hints.codes] + sure * self.slopes[hints.codes]
        return added * (hints.codes != UNLABELED)[:, None]

    def added(self, row_numbers: Ints, hints: RowHints) -> Floats:
        added = self.own(hints)
        found, places = look_up(self.rows.astype(float), row_numbers.astype(float))
        added[found] += self.offsets[places]
        return added

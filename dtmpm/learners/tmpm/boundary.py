"""Where the final cut falls between the two classes' scores."""

from dataclasses import dataclass, replace

import numpy as np

from dtmpm.core.arrays import Floats, Mask

_TIE_MARGIN = 1e-6  # The class means are 1 apart.


@dataclass(frozen=True)
class Boundary:
    """The lowest score among the leading rows and the highest among the rest.

    When they are equal, `tied_lead` is how many more rows with that score lead than follow, and
    `margin` is a step that reaches no other score.
    """

    upper: float
    lower: float
    tied_lead: int = 0
    margin: float = _TIE_MARGIN

    @classmethod
    def after(cls, scores: Floats, count: int) -> "Boundary":
        last, following = np.clip([len(scores) - count, len(scores) - count - 1], 0, len(scores) - 1)
        upper, lower = np.partition(scores, [following, last])[[last, following]].tolist()
        if upper > lower:
            return cls(upper, lower)
        distances = np.abs(scores - upper)
        leading_tied = count - np.count_nonzero(scores > upper)
        tied_lead = 2 * leading_tied - np.count_nonzero(distances == 0)
        return cls(upper, lower, int(tied_lead), distances[distances > 0].min(initial=2 * _TIE_MARGIN) / 2)

    @property
    def intercept(self) -> float:
        """Tied rows go together, to the side that keeps the class ratio closest."""
        if self.upper > self.lower:
            return -(self.upper + self.lower) / 2
        margin = max(self.margin, 4 * np.spacing(abs(self.upper)))
        return float(-self.upper + (margin if self.tied_lead >= 0 else -margin))

    def joined(self, tied_lead: int) -> "Boundary":
        """Count in more rows of the tie."""
        return replace(self, tied_lead=self.tied_lead + tied_lead)

    def strays(self, scores: Floats, assigned: Mask) -> Mask:
        """Mark the rows whose label is on the wrong side."""
        return np.where(assigned, scores < self.upper, scores > self.lower)

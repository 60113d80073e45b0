"""What an audit is to show, and how all the audits behind a certificate share one risk.

Each look at an audit's answers gets its share of the risk when the audit is drawn. Given all that came
before, the draw is fresh, so the look fails with at most that chance. By the union bound, any look fails with
at most the whole risk, whatever made anyone stop, go on or refit. This is alpha spending (Lan and DeMets,
Biometrika 70, 1983).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dtmpm.errors import InputError

# The points at which a first audit is judged, in sheets of its size, and each one's share of the risk.
LOOKS = {0.25: 0.01, 0.5: 0.05, 0.75: 0.02, 1: 0.76, 2: 0.03, 4: 0.01}
MOST_ERROR = 0.5


@dataclass(frozen=True)
class Terms:
    """All that is settled before any answer is seen. The least precisions and recalls are by class name.

    The `scope` is the accepted rows, or the whole table once the other rows have been answered.
    """

    max_error: float = 0.05
    confidence: float = 0.95
    scope: str = "accepted"
    min_precision: dict[str, float] = field(default_factory=dict)
    min_recall: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.scope not in ("accepted", "table"):
            raise InputError(f"The scope is 'accepted' or 'table', not {self.scope!r}.")
        for least in (*self.min_precision.values(), *self.min_recall.values()):
            if not 0 < least < 1:
                raise InputError(f"A least precision or recall is a share, such as 0.9, not {least}.")
        if not 0.0001 <= self.max_error <= MOST_ERROR:
            raise InputError(
                f"The limit on the error is a share from 0.0001 to 0.5, such as 0.05, not {self.max_error}."
            )
        if not 0.5 <= self.confidence <= 0.9999:
            raise InputError(
                f"The confidence is a share from 0.5 to 0.9999, such as 0.95, not {self.confidence}."
            )

    @property
    def is_table(self) -> bool:
        return self.scope == "table"

    @property
    def has_classes(self) -> bool:
        return bool(self.min_precision or self.min_recall)

    def without_classes(self) -> "Terms":
        return Terms(self.max_error, self.confidence, self.scope)

    @property
    def classes(self) -> list[str]:
        return list({**self.min_precision, **self.min_recall})

    def renamed(self, names: Mapping[str, str]) -> "Terms":
        """Of two classes that have become one, the stricter term stands."""
        precision, recall = (
            {names.get(name, name): floors[name] for name in sorted(floors, key=floors.__getitem__)}
            for floors in (self.min_precision, self.min_recall)
        )
        return replace(self, min_precision=precision, min_recall=recall)

    def risk(self, share: float) -> float:
        return (1 - self.confidence) * share

    def __str__(self) -> str:
        return f"{percent(self.max_error)} error with {percent(self.confidence)} confidence"


WHOLE_TABLE = Terms(scope="table")


class Look(NamedTuple):
    """A judgement of so many rows from the top of a sheet, running on into the sheets that follow it."""

    n_rows: int
    share: float


def next_weight(earlier: Iterable[Sequence[Look]]) -> float:
    """Return the factor on `LOOKS` for the audit after those with these looks. The kth gets 1/k of the rest.

    >>> first = looks_of(400, next_weight([]))
    >>> second = looks_of(400, next_weight([first]))
    >>> [round(sum(look.share for look in each), 2) for each in (first, second)]
    [0.88, 0.06]
    """
    spent = [sum(look.share for look in looks) for looks in earlier if looks]
    return max(1 - sum(spent), 1e-6) / (len(spent) + 1) / sum(LOOKS.values()) if spent else 1.0


def standing_share(earlier: Iterable[Sequence[Look]], is_first: bool) -> float:
    """Return the share of the risk for a series of nightly audits. One series may last for years."""
    rest = max(1 - sum(look.share for looks in earlier for look in looks), 1e-6)
    return rest * (0.75 if is_first else 0.5)


def looks_of(size: int, weight: float, table: Mapping[float, float] = LOOKS) -> list[Look]:
    return [Look(int(sheets * size), weight * share) for sheets, share in table.items()]


def percent(share: float) -> str:
    """Write a chosen share in full.

    >>> percent(0.05), percent(0.999)
    ('5%', '99.9%')
    """
    return f"{100 * share:.6g}%"

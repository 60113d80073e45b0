"""What the ledger keeps of each night of `update`: the rows that were put to a person, and the verdict."""

from typing import Any, NamedTuple

import numpy as np

from dtmpm.trust.standing import Series

NIGHT_ENTRY, VERDICT_ENTRY = "night", "verdict"
NOVEL, DOUBTFUL, DRAWN = "novel", "doubtful", "drawn"
RECENT_NIGHTS = 7


class Asked(NamedTuple):
    """A row, why it is asked about, the model's label and doubt, and about how many rows it stands for."""

    row: int
    id: str
    kind: str
    label: str
    doubt: float
    weight: float


class Night(NamedTuple):
    """The labels of `n_rows` rows were frozen, and those of `asked` that are DRAWN are a sample of them.

    `series` is the number of the night that began its series, at that `rate` and for that `share` of the
    risk. Row numbers are those of a `numbering`, and names those of the log at its `action`. The `data` had
    that identity and `n_total` rows, `n_new` of them new, and questions were open from night `waited` on.
    """

    number: int
    time: str
    data: str
    numbering: str
    action: int
    classes: list[str]
    waited: int
    n_total: int
    n_new: int
    n_rows: int
    series: int
    rate: float
    share: float
    limit: int
    asked: list[Asked]

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Night":
        return cls(**saved)._replace(asked=[Asked(*each) for each in saved["asked"]])


class Verdict(NamedTuple):
    """A night's answers, of which skipped ones count as wrong, and its series' evidence up to there.

    Of the series' `rows` that nobody has answered, at most `most_wrong` are wrong; `found` more were drawn.
    A series that `ends` is too far behind to catch up. The last night drawn by then was `judged_after`.
    """

    night: int
    n_drawn: int
    n_wrong: int
    expected: float
    is_refused: bool
    series: int
    rate: float
    logs: list[float]
    found: int
    rows: int
    most_wrong: int
    ends: bool
    judged_after: int = 0

    @property
    def evidence(self) -> Series:
        return Series(self.rate, np.array(self.logs))

    def bound(self, risk: float) -> int:
        """Return what `most_wrong` is at some risk."""
        return max(self.evidence.most_wrong(risk) - self.found, 0)


def series_up_to(verdict: Verdict, nights: list[Night]) -> list[int]:
    """Return the numbers of the nights that a verdict's evidence is of."""
    return [night.number for night in nights[: verdict.night] if night.series == verdict.series]


def ended_series(verdicts: list[Verdict]) -> set[int]:
    return {verdict.series for verdict in verdicts if verdict.ends}


def dropped_nights(waiting: list[int], nights: list[Night], verdicts: list[Verdict]) -> list[int]:
    """Return those of a run's `waiting` nights whose rows can no longer be accepted."""
    refused, ended = {verdict.night for verdict in verdicts if verdict.is_refused}, ended_series(verdicts)
    return [n for n in waiting if n in refused or n > len(nights) or nights[n - 1].series in ended]

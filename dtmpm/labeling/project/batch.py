"""The planner's step as it is kept for people, who answer its rows one at a time while the model refits."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from dtmpm.labeling.project.folder import Workspace


class PlannedRows(NamedTuple):
    """`spare` rows are for whoever outruns the next plan. `step` holds what the planner said of it.

    It was planned on that `basis`, at the log's `head`, when `n_answered` rows had an answer.
    """

    rows: list[tuple[int, str]]
    spare: list[tuple[int, str]]
    step: dict[str, Any]
    basis: str
    head: int
    n_answered: int

    def unanswered(self, space: Workspace, *, spare: bool = False) -> list[tuple[int, str]]:
        """A row that was skipped or tied before the plan is in it on purpose."""
        rows = self.spare if spare else self.rows
        entries = space.log.current(row for row, _ in rows)
        closed = {row for row, entry in entries.items() if entry.label or entry.action > self.head}
        return [(row, origin) for row, origin in rows if row not in closed]

    def step_after(self, n_answered: int) -> dict[str, Any]:
        """Count the answers since the plan off those that it foresaw."""
        since = n_answered - self.n_answered
        remaining, *interval = (
            max(count - since, 0) for count in (self.step["remaining"], *self.step["interval"])
        )
        return self.step | {"remaining": remaining, "interval": interval}


def kept_batch(space: Workspace) -> PlannedRows | None:
    return _parsed(space.db.value("SELECT value FROM facts WHERE name = 'queue'") or "null")


@lru_cache(1)
def _parsed(text: str) -> PlannedRows | None:
    """Every request asks for the batch, which may hold a whole audit."""
    saved = json.loads(text)
    return PlannedRows(**saved) if saved and "step" in saved else None


def keep_batch(space: Workspace, batch: PlannedRows) -> None:
    """Its values are read now, so that no one waits for them later."""
    space.rows.fetch([row for row, _ in (*batch.rows, *batch.spare)])
    space.db.note(queue=batch._asdict())


def interleaved(origins: Mapping[int, str]) -> list[tuple[int, str]]:
    """Spread each origin's rows evenly, in their order, so that part of a batch has its random rows too.

    >>> [row for row, _ in interleaved({1: "a", 2: "a", 3: "a", 4: "a", 5: "b"})]
    [1, 2, 5, 3, 4]
    """
    totals, seen, places = Counter(origins.values()), Counter[str](), {}
    for row, origin in origins.items():
        places[row] = (seen[origin] + 0.5) / totals[origin]
        seen[origin] += 1
    return sorted(origins.items(), key=lambda pair: places[pair[0]])

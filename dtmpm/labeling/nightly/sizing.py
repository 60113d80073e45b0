"""How sure a row must be for tonight, how many of those to freeze, and how many to draw.

All of it goes by what was known before the draw.
"""

from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.labeling.nights import RECENT_NIGHTS, Night, Verdict, ended_series
from dtmpm.labeling.project.backlog import error_ratio
from dtmpm.labeling.project.ledger import ProjectLedger
from dtmpm.runs.notes import read_held_out
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms, standing_share
from dtmpm.trust.standing import Series

_LEAST_FOR_SERIES = 100  # Fewer rows wait for more, since a series takes a share of the risk.
_BACKLOG_NIGHTS = 4  # About as many as a series takes to accept its first rows.
# The error to aim at, as a share of the limit, by the bound's share of it. So small an audit needs the room.
_AIMED_ERROR = ((0.5, 1.0, 2.0), (0.6, 0.4, 0.25))
_LEAST_RATIO = 0.6  # Few errors among the surest rows say little of the next ones.
_SURE_DOUBT, _SUREST_SHARE = 0.15, 0.25
_MOST_DOUBT = 0.3


class NightlyAudit(NamedTuple):
    """Draw `size` of `n_rows` frozen rows, for a series with this rate and share of the risk."""

    n_rows: int = 0
    size: int = 0
    series: int = 0
    rate: float = 0.0
    share: float = 0.0


def bands_to_freeze(ledger: ProjectLedger, run: Run, counts: Ints, doubts: Floats, terms: Terms) -> int:
    """Go by how the model's doubts have fared. `counts` and `doubts` are the open rows' sums by band."""
    nights, verdicts = ledger.nights(), ledger.verdicts()
    recent = [verdict for verdict in verdicts if verdict.night > len(nights) - RECENT_NIGHTS]
    made = sum(min(each.n_wrong, nights[each.night - 1].limit) for each in recent)
    expected = sum(each.expected for each in recent)
    if not recent and (held_out := read_held_out(run)):
        chances = held_out.probabilities.max(axis=1)
        is_sure, is_wrong = chances >= 1 - _SURE_DOUBT, held_out.probabilities.argmax(axis=1) != held_out.y
        made, expected = int(np.sum(is_wrong & is_sure)), float(np.sum(1 - chances[is_sure]))
    used = 1.0
    if recent and recent[-1].rows and len(verdicts) > RECENT_NIGHTS // 2:
        used = recent[-1].most_wrong / (terms.max_error * recent[-1].rows)
    aim = terms.max_error * float(np.interp(used, *_AIMED_ERROR))
    rates = max(error_ratio(made, expected), _LEAST_RATIO) * doubts.cumsum() / np.maximum(counts.cumsum(), 1)
    # Where hardly a row is that sure, the surest get their chance at the highest aim, which takes longer.
    surest = float(rates[np.searchsorted(counts.cumsum(), _SUREST_SHARE * counts.sum())])
    aim = max(aim, min(surest, _AIMED_ERROR[1][0] * terms.max_error))
    return int(np.logical_and.accumulate((rates <= aim) & (doubts <= _MOST_DOUBT * counts)).sum())


def share_to_freeze(ledger: ProjectLedger, n_new: int, n_sure: int, terms: Terms) -> float:
    """A backlog of sure rows comes in over several nights.

    A series that began with all of it would need thrice as many rows again to accept any. Later, more
    comes in than the usual audit covers only as far as the feed has grown since the series began.
    """
    if (ongoing := _ongoing(ledger)) is None:
        n_rows = max(n_new + (n_sure - n_new) / _BACKLOG_NIGHTS, 2 * _LEAST_FOR_SERIES)
        return min(n_rows / max(n_sure, 1), 1.0)
    last, series, _ = ongoing
    first = ledger.nights()[last.series - 1]
    growth = n_new / max(first.n_new, first.n_rows)
    return min(series.capacity(terms.risk(last.share)) * max(growth, 1) / max(n_sure, 1), 1.0)


def audit_of(ledger: ProjectLedger, n_rows: int, terms: Terms) -> NightlyAudit:
    """Plan tonight's audit of so many sure rows. If it has none, nothing is to be frozen."""
    ongoing = _ongoing(ledger)
    if n_rows < (1 if ongoing else _LEAST_FOR_SERIES):
        return NightlyAudit()
    if ongoing is None:
        first, share = Series.begin(n_rows), standing_share(ledger.spent(), is_first=not ledger.verdicts())
        return NightlyAudit(n_rows, first.size(n_rows, 0, 1), len(ledger.nights()) + 1, first.rate, share)
    last, series, verdict = ongoing
    allowance = terms.max_error * n_rows + (verdict.found + terms.max_error * verdict.rows if verdict else 0)
    size = series.size(n_rows, allowance, terms.risk(last.share))
    return NightlyAudit(n_rows, size, last.series, last.rate, last.share)


def _ongoing(ledger: ProjectLedger) -> tuple[Night, Series, Verdict | None] | None:
    """Return the last night of the series that goes on, with its evidence and its last verdict."""
    last, verdicts = (
        next((night for night in reversed(ledger.nights()) if night.n_rows), None),
        ledger.verdicts(),
    )
    if last is None or last.series in ended_series(verdicts):
        return None
    if verdicts and verdicts[-1].series == last.series:
        return last, verdicts[-1].evidence, verdicts[-1]
    return last, Series.at(last.rate), None

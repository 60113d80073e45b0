"""Accept the nights that the standing audit covers, and bring the run's certificate up to date."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtmpm.core.binomial import least_share, most_share
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.labeling.certificate import Certificate, carried_certificate
from dtmpm.labeling.certify import answered_whole
from dtmpm.labeling.nights import RECENT_NIGHTS, Night, Verdict
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.extension import rows_by_night
from dtmpm.runs.rows import blocks_holding
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms


def certified(space: Workspace, run: Run, terms: Terms) -> Run:
    nights, verdicts = space.ledger.nights(), space.ledger.verdicts()
    carried = carried_certificate(run)
    certificate = carried or replace(answered_whole(run, terms), run="")
    certificate = replace(certificate, rows=run.summary["rows"])
    if verdicts and (found := _with_nights(space, run, certificate, nights, verdicts[-1])):
        certificate = found
        run = run.changed(waiting=[number for number in run.waiting if number > verdicts[-1].night])
    elif not carried:
        return run
    n_labeled, n_audited = sum(space.log.counts().values()), space.log.n_from(ORIGINS[AUDIT])
    n_review, accepted = max(certificate.rows - certificate.accepted - n_labeled, 0), certificate.accepted
    standing = {"accepted": 0, "most_wrong": 0} | certificate.standing
    certificate = replace(
        certificate,
        given=n_labeled - n_audited,
        audited=n_audited,
        review=n_review,
        accepted_share=accepted / max(accepted + n_review, 1),
        carried=accepted,
        standing=standing | {"recent": recent_error(verdicts, terms), "nights": history(nights, verdicts)},
    )
    return run.changed(certificate=certificate.to_json())


def _with_nights(
    space: Workspace, run: Run, before: Certificate, nights: Sequence[Night], last: Verdict
) -> Certificate | None:
    """The series' bound replaces its earlier one. Rows that have changed since no longer bear it."""
    counts, standing = rows_by_night(run), before.standing
    judged = [night.number for night in nights[: last.night] if night.series == last.series]
    n_new = sum(counts[number] for number in judged if number in run.waiting)
    if not n_new or last.most_wrong > before.max_error * sum(counts[number] for number in judged):
        return None
    n_new -= _n_answered(space, run, [number for number in judged if number in run.waiting])
    earlier = standing["series_wrong"] if standing.get("series") == last.series else 0
    more = max(last.most_wrong - earlier, 0)
    after = replace(
        before,
        accepted=before.accepted + n_new,
        accepted_error_bound=(before.most_wrong + more) / max(before.accepted + n_new, 1),
        # The nights are not audited class by class.
        min_precision={},
        min_recall={},
        standing={
            "series": last.series,
            "series_wrong": earlier + more,
            "accepted": sum(n for number, n in counts.items() if number not in run.waiting) + n_new,
            "most_wrong": standing.get("most_wrong", 0) + more,
        },
    )
    return after if after.meets(after.terms) else None


def _n_answered(space: Workspace, run: Run, nights: Sequence[int]) -> int:
    """Count the rows of some waiting nights that a person has answered meanwhile."""
    held = blocks_holding(run, np.array(space.log.answered_rows()[0], np.int64))
    return sum(int(np.isin(block.nights()[at], nights).sum()) for block, at in held if block.waiting)


def recent_error(verdicts: Sequence[Verdict], terms: Terms) -> dict[str, Any] | None:
    """Return the share of wrong answers in the last week's audits, with Clopper and Pearson's interval."""
    if not (recent := verdicts[-RECENT_NIGHTS:]):
        return None
    n, wrong, tail = sum(v.n_drawn for v in recent), sum(v.n_wrong for v in recent), terms.risk(0.5)
    low, high = (float(bound(wrong, n, tail)) for bound in (least_share, most_share))
    return {"nights": len(recent), "audited": n, "wrong": wrong, "error": wrong / n, "interval": [low, high]}


def history(nights: Sequence[Night], verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    """Return each judged night's audit, and the bound on its series' rows up to there."""
    return [
        {
            "night": each.night,
            "date": nights[each.night - 1].time[:10],
            "audited": each.n_drawn,
            "wrong": each.n_wrong,
            "refused": each.is_refused,
            "bound": round(min(each.most_wrong / each.rows, 1), 5) if each.rows else None,
        }
        for each in verdicts
    ]

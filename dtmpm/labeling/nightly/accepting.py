"""Accept the nights that the standing audit covers, and bring the run's certificate up to date."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtmpm.core.binomial import least_share, most_share
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.labeling.certificate import Certificate, carried_certificate
from dtmpm.labeling.certify import recorded_certificate, unaudited
from dtmpm.labeling.nights import RECENT_NIGHTS, Night, Verdict, series_up_to
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.goal import project_terms
from dtmpm.runs.extension import rows_by_night
from dtmpm.runs.rows import blocks_holding
from dtmpm.runs.run import Run
from dtmpm.trust.risk import MOST_ERROR, Terms


def nightly_terms(space: Workspace, run: Run | None) -> Terms:
    """Return the project's goal, as far as nights can show it.

    They are not audited class by class, and share one risk with the audits of the rows that are accepted.
    """
    goal, certificate = (
        project_terms(space).without_classes(),
        run and recorded_certificate(run, space.ledger),
    )
    return replace(goal, confidence=certificate.confidence) if certificate and certificate.accepted else goal


def certified(space: Workspace, run: Run, terms: Terms) -> Run:
    """Accept the nights up to the last whose verdict covers them. The certificate is None if it is void."""
    carried, verdicts = carried_certificate(run), space.ledger.verdicts()
    certificate = replace(carried or replace(unaudited(run, terms), run=""), rows=run.summary["rows"])
    if (stated := _stated(_bounded(space, run, certificate), terms)) is None:  # Answers were corrected.
        return run.changed(certificate=None)
    for verdict in (verdict for verdict in reversed(verdicts) if verdict.night in run.waiting):
        if accepted := _with_nights(space, run, stated, verdict, terms):
            return accepted
    return _with_certificate(space, run, stated) if carried else run


def _with_nights(
    space: Workspace, run: Run, before: Certificate, verdict: Verdict, terms: Terms
) -> Run | None:
    """Accept a series' rows up to a verdict, if they bear its bound. Those that have changed do not help."""
    nights, counts = space.ledger.nights(), rows_by_night(run)
    judged = series_up_to(verdict, nights)
    if _bound(before, verdict, nights) > terms.max_error * sum(counts[number] for number in judged):
        return None
    new = [number for number in judged if number in run.waiting]
    accepted = before.accepted + sum(counts[number] for number in new) - _n_answered(space, run, new)
    run = run.changed(waiting=[number for number in run.waiting if number not in new])
    after = _bounded(space, run, before.covering(accepted, before.most_wrong)).without_class_terms()
    if stated := (after.meets(terms) or after.meets(after.terms)) and _stated(after, terms):
        return _with_certificate(space, run, stated)
    return None


def _bounded(space: Workspace, run: Run, certificate: Certificate) -> Certificate:
    """Raise the nights' part of the bound to what each series shows at its last accepted night."""
    nights, accepted = space.ledger.nights(), rows_by_night(run).keys() - set(run.waiting)
    last = {verdict.series: verdict for verdict in space.ledger.verdicts() if verdict.night in accepted}
    earlier = certificate.standing.get("most_wrong", 0)
    most = max(sum(_bound(certificate, verdict, nights) for verdict in last.values()), earlier)
    certificate = replace(certificate, standing=certificate.standing | {"most_wrong": most})
    return certificate.covering(certificate.accepted, certificate.most_wrong + most - earlier)


def _bound(certificate: Certificate, verdict: Verdict, nights: Sequence[Night]) -> int:
    """The goal may have had another confidence when the night was judged."""
    return min(verdict.bound(certificate.terms.risk(nights[verdict.night - 1].share)), verdict.rows)


def _stated(certificate: Certificate, goal: Terms) -> Certificate | None:
    """The bound is a count, so it may be stated in any terms that it meets: the goal's, or the nearest."""
    if certificate.meets(goal) and not certificate.terms.has_classes:
        return replace(certificate, max_error=goal.max_error, scope=goal.scope)
    if certificate.meets(certificate.terms.without_classes()):
        return certificate
    among = certificate.rows if certificate.terms.is_table else certificate.accepted
    limit = (1000 * certificate.most_wrong // among + 1) / 1000
    return replace(certificate, max_error=limit) if limit <= MOST_ERROR else None


def _with_certificate(space: Workspace, run: Run, certificate: Certificate) -> Run:
    nights, verdicts, accepted = space.ledger.nights(), space.ledger.verdicts(), certificate.accepted
    n_labeled, n_audited = sum(space.log.counts().values()), space.log.n_from(ORIGINS[AUDIT])
    n_review = max(certificate.rows - accepted - n_labeled, 0)
    standing = {
        "accepted": sum(n for number, n in rows_by_night(run).items() if number not in run.waiting),
        "recent": recent_error(verdicts, certificate.terms),
        "nights": _history(nights, verdicts),
    }
    certificate = replace(
        certificate,
        given=n_labeled - n_audited,
        audited=n_audited,
        review=n_review,
        accepted_share=accepted / max(accepted + n_review, 1),
        carried=accepted,
        standing=certificate.standing | standing,
    )
    return run.changed(certificate=certificate.to_json())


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


def _history(nights: Sequence[Night], verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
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

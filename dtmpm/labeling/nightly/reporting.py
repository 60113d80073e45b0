"""What an update tells its scheduler: the counts, whether the guarantee stands, and if not, why."""

from collections.abc import Iterator
from typing import Any

from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import recorded_certificate
from dtmpm.labeling.nightly.accepting import nightly_terms, recent_error
from dtmpm.labeling.nights import RECENT_NIGHTS
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.goal import project_terms
from dtmpm.trust.risk import Terms


def status_of(space: Workspace, n_pending: int) -> dict[str, Any]:
    run, goal = signoff.newest_run(space), project_terms(space)
    certificate, terms = recorded_certificate(run, space.ledger) if run else None, nightly_terms(space, run)
    n_rows, n_labeled = space.about["rows"], sum(space.log.counts().values())
    accepted, recent = (
        certificate.accepted if certificate else 0,
        recent_error(space.ledger.verdicts(), terms),
    )
    n_review = max(n_rows - n_labeled - accepted, 0)
    problems = [*_of_certificate(certificate, goal), *_of_audits(space, terms, recent)] * (n_labeled < n_rows)
    return {
        "stands": not problems,
        "problems": problems,
        "advice": " ".join(_advice(space, certificate, goal, n_review)),
        "statement": certificate.statement() if certificate else [],
        "rows": n_rows,
        "answered": n_labeled,
        "accepted": accepted,
        "review": n_review,
        "pending": n_pending,
        "max_error": goal.max_error,
        "confidence": goal.confidence,
        "accepted_error_bound": certificate.accepted_error_bound if certificate else None,
        "recent": recent,
        "nights": len(space.ledger.nights()),
    }


def _of_certificate(certificate: Certificate | None, goal: Terms) -> Iterator[str]:
    if not (certificate and certificate.accepted):
        yield "No rows are accepted yet. Answer the pending rows each night, or finish the project."
    elif not certificate.meets(goal.without_classes()):
        yield (
            f"The goal is {_in_words(goal)}, and the audits show only {_in_words(certificate.terms)}. "
            "Finish the project again, or change the goal."
        )


def _in_words(terms: Terms) -> str:
    return f"{terms} among {'all' if terms.is_table else 'the accepted'} rows"


def _of_audits(space: Workspace, terms: Terms, recent: dict[str, Any] | None) -> Iterator[str]:
    """Late answers judge several nights at once, and a good one must not hide a refused one."""
    verdicts = space.ledger.verdicts()
    newest = [each for each in verdicts if each.judged_after == verdicts[-1].judged_after]
    for each in newest:
        if each.is_refused:
            yield (
                f"{each.n_wrong} of the {each.n_drawn} audited rows of night {each.night} were wrong or "
                "skipped, so its rows were not accepted. They are labelled again, for the next night's audit."
            )
    if any(each.ends and each.most_wrong > terms.max_error * each.rows for each in newest):
        yield "The audits have met too many wrong rows to accept those that wait, and start anew."
    if recent and recent["interval"][0] > terms.max_error:
        yield f"Of the rows that the last nights' audits drew, {recent['error']:.1%} were wrong."


def _advice(space: Workspace, certificate: Certificate | None, goal: Terms, n_review: int) -> Iterator[str]:
    if goal.has_classes and certificate and not certificate.terms.has_classes:
        yield "The nights do not show the goal's terms for a class. `finish` shows them for all rows so far."
    nights = space.ledger.nights()
    if len(nights) > RECENT_NIGHTS and 2 * n_review > space.about["rows"]:
        yield "Most rows wait for review, as a night's answers cannot cover them. `finish` says what would."
    elif any(not last.n_rows and last.n_new > len(last.asked) for last in nights[-1:]):
        yield "The model is sure of too few of the new rows to audit them, so they wait for review."

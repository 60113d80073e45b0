"""Turn an auditor's answers into a certificate.

The guarantee is judged at every planned look, with each unanswered row taken for wrong, and the best look
counts. Leaving rows out can therefore only lower what is accepted, whatever the reason for it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.acceptance import LOOKS, error_bounds, least_sample
from dtmpm.core.arrays import UNLABELED, Ints, Mask
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.labeling.audit import Audit, AuditPlan, percent, ranked_block, redraw
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.estimates import AuditedRows
from dtmpm.learners.model import Model
from dtmpm.runs.confidence import AFTER_EVERY_PLACE, Ranked, doubt_at, scores_only
from dtmpm.runs.run import Run, RunBlock

_LONGEST_BLANK_END = 10  # So few unanswered rows at the end of a sheet may be hard ones, not unreached.
_CURVE_POINTS = 20
_BLOCKS_PER_TASK = 8


def certify(run: Run, plans: Sequence[AuditPlan], answers: Mapping[int, str]) -> Certificate:
    """`plans` are all the audits of the run, the first first. `answers` maps row numbers to classes."""
    return judge(run, audits_of(run, plans), answers)


def judge(run: Run, audits: Sequence[Audit], answers: Mapping[int, str]) -> Certificate:
    audits = _begun(audits, answers)
    plan, population = audits[0].plan, audits[0].population
    drawn = Ranked.joined(*(audit.rows for audit in audits))
    names, truth = _classes_of(run, [answers.get(row, "") for row in drawn.row_numbers.tolist()])
    findings = _findings(audits, drawn, truth)
    options = np.array(list(_options(audits, drawn, truth)), np.int64).reshape(-1, 2)
    marks = _curve_cuts(findings)
    counts = _rows_before(run, np.concatenate([options[:, 0], marks]))
    cut, accepted, bound = _best(findings, options, counts[: len(options)], plan.max_error)
    curve = [
        {"share": count / int(population.sum()), **entry}
        for count, entry in zip(counts[len(options) :].tolist(), findings.errors(marks), strict=True)
    ]
    n_audited = int(np.count_nonzero(findings.truth != UNLABELED))
    n_open, n_blank = int(population.sum()) - n_audited, len(findings.truth) - n_audited
    n_unreached = len(np.unique(drawn.row_numbers)) - len(findings.truth)
    labels = [None if number == UNLABELED else names[number] for number in findings.truth]
    return Certificate(
        run=run.fingerprint,
        audits=[audit.plan.code for audit in audits],
        max_error=plan.max_error,
        confidence=plan.confidence,
        rows=run.summary["rows"],
        given=run.summary["labeled"],
        audited=n_audited,
        accepted=accepted,
        review=n_open - accepted,
        accepted_share=accepted / n_open if n_open else 1.0,
        accepted_error_bound=bound / accepted if accepted else None,
        least_probability=1 - doubt_at(cut) if accepted else None,
        blank=n_blank,
        unreached=n_unreached,
        error=curve[-1]["error"],
        error_interval=curve[-1]["error_interval"],
        classes=findings.classes(names),
        confusion=findings.confusion(names),
        curve=curve,
        advice=_advice(audits, curve, accepted / max(n_open, 1), n_unreached),
        warnings=_warnings(n_blank, Counter(name for name in labels if name and name not in run.classes)),
        cut=f"{cut:016x}",
        answers=[list(pair) for pair in zip(findings.rows.row_numbers.tolist(), labels, strict=True)],
    )


def audits_of(run: Run, plans: Sequence[AuditPlan]) -> list[Audit]:
    """Return the audits in the order in which they were drawn, as far as that is known."""
    plans = list(dict.fromkeys(plans))
    if not plans:
        raise InputError("There is no audit to certify from. Draw one first.")
    if len(terms := {(plan.max_error, plan.confidence) for plan in plans}) > 1:
        shown = " and ".join(f"{percent(e)} error at {percent(c)} confidence" for e, c in sorted(terms))
        raise InputError(
            f"These audits were drawn for {shown}. Audits that count together need the same terms."
        )
    if all(plan.drawn for plan in plans):
        plans.sort(key=lambda plan: plan.drawn)
    return redraw(run, plans)


def _classes_of(run: Run, spellings: Sequence[str]) -> tuple[list[str], Ints]:
    """Return the run's classes followed by any new ones, and each answer's number among them."""
    names = list(run.classes)
    is_against_rest = names[0] == f"not {run.summary['positive']}"
    numbers = {name: number for number, name in enumerate(names)}
    for spelling, _ in Counter(spellings).most_common():
        if spelling in numbers:
            continue
        if not label_key(spelling):
            numbers[spelling] = UNLABELED
        elif (number := find_class(names, spelling)) is not None or is_against_rest:
            numbers[spelling] = number or 0
        else:
            numbers[spelling] = len(names)
            names.append(spelling.strip())
    return names, np.array([numbers[spelling] for spelling in spellings], np.intp)


def _findings(audits: Sequence[Audit], drawn: Ranked, truth: Ints) -> AuditedRows:
    """Keep the rows that the auditor reached, each once and in row order."""
    reached, missed, start = [], np.ones(audits[0].chances.shape), 0
    for audit in audits:
        size = len(audit.row_numbers)
        is_answered, is_own = truth[start : start + size] != UNLABELED, _drawn_once(audit, audits)
        end = int(np.flatnonzero(is_answered & is_own).max(initial=-1)) + 1
        end += int(np.logical_and.accumulate(is_answered[end:]).sum())
        end = size if np.count_nonzero(~is_answered[end:]) <= min(_LONGEST_BLANK_END, size // 10) else end
        reached.append(start + np.arange(end))
        missed *= 1 - audit.chances * end / size
        start += size
    positions = np.concatenate(reached)
    positions = positions[np.unique(drawn.row_numbers[positions], return_index=True)[1]]
    rows = drawn.at(positions)
    chances = 1 - missed[rows.bands, rows.labels]
    return AuditedRows(rows, truth[positions], chances, audits[0].population, audits[0].plan.confidence)


def _drawn_once(audit: Audit, audits: Sequence[Audit]) -> Mask:
    """Only the rows that no other audit drew show how far this one was read."""
    others = [other.row_numbers for other in audits if other is not audit]
    return ~np.isin(audit.row_numbers, np.concatenate([np.empty(0, np.int64), *others]))


def _begun(audits: Sequence[Audit], answers: Mapping[int, str]) -> list[Audit]:
    """An audit that nobody began took no risk, and is left out."""
    answered = [row for row, label in answers.items() if label_key(label)]
    marks = [(np.isin(audit.row_numbers, answered), _drawn_once(audit, audits)) for audit in audits]
    begun = [audit for audit, (done, own) in zip(audits, marks, strict=True) if done[own].any() or done.all()]
    if not (begun := begun or [audit for audit, (done, _) in zip(audits, marks, strict=True) if done.any()]):
        raise InputError("No row of the audit has an answer yet. Fill in its labels, from the top.")
    return begun


class _Option(NamedTuple):
    """At most `bound` of the rows before `cut` are wrong."""

    cut: int
    bound: int


def _first_that_counts(audits: Sequence[Audit]) -> int:
    """A sheet that was too small to accept anything took no risk, so the plan of looks starts after it."""
    plan = audits[0].plan
    least = least_sample(int(audits[0].population.sum()), plan.max_error, plan.confidence)
    return next((index for index, audit in enumerate(audits) if audit.plan.size >= least), 0)


def _options(audits: Sequence[Audit], drawn: Ranked, truth: Ints) -> Iterator[_Option]:
    first = _first_that_counts(audits)
    plan, n_rows = audits[first].plan, int(audits[first].population.sum())
    start = sum(len(audit.row_numbers) for audit in audits[:first])
    uniform = np.flatnonzero(np.concatenate([audit.is_uniform for audit in audits]))
    places, is_wrong = drawn.places, truth != drawn.labels
    for sheets, risk_share in LOOKS.items():
        stop = start + int(sheets * len(audits[first].row_numbers))
        if stop > len(truth):
            return
        sample = uniform[(uniform >= start) & (uniform < stop)]
        sample = sample[np.unique(drawn.row_numbers[sample], return_index=True)[1]]
        bounds = error_bounds(n_rows, len(sample), plan.max_error, (1 - plan.confidence) * risk_share)
        cuts = [*np.sort(places[sample[is_wrong[sample]]]).tolist(), AFTER_EVERY_PLACE]
        yield from map(_Option, cuts, bounds.tolist())


def _curve_cuts(findings: AuditedRows) -> Ints:
    """Cut at about even shares of the run."""
    places = findings.rows.places
    order = np.argsort(places)
    shares = np.cumsum(1 / findings.chances[order])
    at = np.unique(np.searchsorted(shares, shares[-1] * np.arange(1, _CURVE_POINTS) / _CURVE_POINTS))
    return np.append(places[order[at[at > 0]]], AFTER_EVERY_PLACE)


def _rows_before(run: Run, cuts: Ints) -> Ints:
    count = partial(_count_block, scores_only(run.model), cuts)
    calls = [(block,) for block in run.blocks]
    counts = run_tasks(count, calls, title="Counting the accepted rows", most_per_task=_BLOCKS_PER_TASK)
    return sum(counts, np.zeros(len(cuts), np.int64))


def _count_block(model: Model, cuts: Ints, block: RunBlock) -> Ints:
    return np.searchsorted(np.sort(ranked_block(model, block).places), cuts)


def _best(findings: AuditedRows, options: Ints, counts: Ints, max_error: float) -> tuple[int, int, int]:
    """Return the cut that accepts most rows within the limit, their number, and how many can be wrong.

    The rows that the auditor saw are not among them, nor are the wrong ones found there.
    """
    cuts, bounds = options.T
    places = findings.rows.places
    is_wrong = (findings.truth != findings.rows.labels) & (findings.truth != UNLABELED)
    accepted = counts - np.searchsorted(np.sort(places), cuts)
    wrong = np.maximum(bounds - np.searchsorted(np.sort(places[is_wrong]), cuts), 0)
    passing = np.flatnonzero((wrong <= max_error * accepted) & (accepted > 0))
    if len(passing) == 0:
        return 0, 0, 0
    best = passing[np.lexsort((wrong[passing], -accepted[passing]))[0]]
    return int(cuts[best]), int(accepted[best]), int(wrong[best])


def _warnings(n_blank: int, new_classes: Mapping[str, int]) -> list[str]:
    warnings = [
        f"The auditor named the class {quoted(name)} in {count:,} of the rows, and the run has no such "
        "class. They count as wrong. If it is a slip, correct it; if not, refit with these labels."
        for name, count in new_classes.items()
    ]
    if n_blank:
        warnings.append(
            f"Rows left blank or removed count as wrong, and there are {n_blank:,}. If the sheet was sorted, "
            "all that were passed over in the order of the draw are among them."
        )
    return warnings


def _advice(
    audits: Sequence[Audit], curve: Sequence[Mapping[str, float]], share: float, unreached: int
) -> list[str]:
    plan = audits[0].plan
    if unreached:
        return [
            f"{unreached:,} rows of the audit are still to do. The guarantee is strongest once they are done."
        ]
    within = max((point["share"] for point in curve if point["error"] <= 0.8 * plan.max_error), default=0)
    if share >= 0.99:
        return []
    if within < share + 0.1:
        return [
            "More auditing would add little. To accept more, refit with these labels and audit the new run."
        ]
    sizes = [len(audit.row_numbers) for audit in audits[_first_that_counts(audits) :]]
    more = next((n for sheets in LOOKS if (n := int(sheets * sizes[0]) - sum(sizes)) > 0), None)
    if more is None:
        return []
    more = max(more, least_sample(int(audits[0].population.sum()), plan.max_error, plan.confidence))
    return [
        f"About {within:.0%} of the rows seem to be within the limit. Another audit of {more:,} rows, "
        "certified together with what is done, may accept more of them."
    ]

"""From the answers to some draws of the same rows, to the largest set of them that can be accepted.

The guarantee is judged at every planned look, with each unanswered row taken for wrong, and the best look
counts. Leaving rows out can therefore only lower what is accepted, whatever the reason for it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints, Mask
from dtmpm.trust.acceptance import error_bounds
from dtmpm.trust.draws import Draw
from dtmpm.trust.estimates import AuditedRows
from dtmpm.trust.ranking import AFTER_EVERY_PLACE, Ranked
from dtmpm.trust.risk import Terms

_LONGEST_BLANK_END = 10  # So few unanswered rows at the end of a sheet may be hard ones, not unreached.
_CURVE_POINTS = 20


class Judgement(NamedTuple):
    """At most `most_wrong` of the `accepted` rows are wrong: those before `cut` that no auditor reached.

    `curve` estimates the error of ever larger shares of the rows.
    """

    cut: int
    accepted: int
    most_wrong: int
    findings: AuditedRows
    n_unreached: int
    curve: list[dict[str, Any]]


def judge(
    draws: Sequence[Draw],
    terms: Terms,
    truth: Mapping[int, int],
    classes: Ints,
    rows_before: Callable[[Ints], Ints],
) -> Judgement:
    """`truth` has the answers by row number, and `classes` says which answer each predicted class stands for.

    `rows_before` counts the rows that are placed before each of some cuts. Some draw must have an answer.
    """
    reached = begun(draws, list(truth))
    findings = _findings(reached, truth, classes, terms)
    options = np.array(list(_options(draws, truth, classes, terms)), np.int64).reshape(-1, 2)
    marks = _curve_cuts(findings)
    counts = rows_before(np.concatenate([options[:, 0], marks]))
    curve = [
        {"share": count / int(findings.population.sum()), **entry}
        for count, entry in zip(counts[len(options) :].tolist(), findings.errors(marks), strict=True)
    ]
    n_drawn = len(np.unique(np.concatenate([draw.rows.row_numbers for draw in reached])))
    best = _best(findings, options, counts[: len(options)], terms)
    return Judgement(*best, findings, n_drawn - len(findings.truth), curve)


def begun(draws: Sequence[Draw], answered: Sequence[int]) -> list[Draw]:
    """Return the draws that someone has worked on. The others say nothing of the error."""
    marks = [(np.isin(draw.rows.row_numbers, answered), _drawn_once(draw, draws)) for draw in draws]
    found = [draw for draw, (done, own) in zip(draws, marks, strict=True) if done[own].any() or done.all()]
    return found or [draw for draw, (done, _) in zip(draws, marks, strict=True) if done.any()]


def _drawn_once(draw: Draw, draws: Sequence[Draw]) -> Mask:
    """Only the rows that no other draw has show how far this one was read."""
    others = [other.rows.row_numbers for other in draws if other is not draw]
    return ~np.isin(draw.rows.row_numbers, np.concatenate([np.empty(0, np.int64), *others]))


def _answers(rows: Ranked, truth: Mapping[int, int]) -> Ints:
    return np.array([truth.get(row, UNLABELED) for row in rows.row_numbers.tolist()], np.intp)


def _findings(draws: Sequence[Draw], truth: Mapping[int, int], classes: Ints, terms: Terms) -> AuditedRows:
    """Keep the rows that the auditor reached, each once and in row order."""
    ends = []
    for draw in draws:
        is_answered, size = _answers(draw.rows, truth) != UNLABELED, len(draw.is_uniform)
        end = int(np.flatnonzero(is_answered & _drawn_once(draw, draws)).max(initial=-1)) + 1
        end += int(np.logical_and.accumulate(is_answered[end:]).sum())
        is_done = np.count_nonzero(~is_answered[end:]) <= min(_LONGEST_BLANK_END, size // 10)
        ends.append(size if is_done else end)
    rows = Ranked.joined(*(draw.rows.at(np.arange(end)) for draw, end in zip(draws, ends, strict=True)))
    rows = rows.at(np.unique(rows.row_numbers, return_index=True)[1])
    missed = [
        1 - draw.chances(rows) * end / len(draw.is_uniform) for draw, end in zip(draws, ends, strict=True)
    ]
    population = draws[0].population @ (classes[:, None] == np.arange(classes.max() + 1))
    return AuditedRows(
        rows._replace(labels=classes[rows.labels]),
        _answers(rows, truth),
        1 - np.prod(missed, axis=0),
        population,
        terms.confidence,
    )


def _options(
    draws: Sequence[Draw], truth: Mapping[int, int], classes: Ints, terms: Terms
) -> Iterator[tuple[int, int]]:
    """Yield cuts, each with the most rows before it that can be wrong."""
    drawn, n_rows = Ranked.joined(*(draw.rows for draw in draws)), int(draws[0].population.sum())
    uniform = np.flatnonzero(np.concatenate([draw.is_uniform for draw in draws]))
    places, is_wrong, start = drawn.places, _answers(drawn, truth) != classes[drawn.labels], 0
    for draw in draws:
        for length, share in draw.looks:
            if start + length > len(places):
                continue
            sample = uniform[(uniform >= start) & (uniform < start + length)]
            sample = sample[np.unique(drawn.row_numbers[sample], return_index=True)[1]]
            bounds = error_bounds(n_rows, len(sample), terms.max_error, terms.risk(share))
            cuts = [*np.sort(places[sample[is_wrong[sample]]]).tolist(), AFTER_EVERY_PLACE]
            yield from zip(cuts, bounds.tolist(), strict=False)
        start += len(draw.is_uniform)


def _curve_cuts(findings: AuditedRows) -> Ints:
    """Cut at about even shares of the rows."""
    places = findings.rows.places
    order = np.argsort(places)
    shares = np.cumsum(1 / findings.chances[order])
    at = np.unique(np.searchsorted(shares, shares[-1] * np.arange(1, _CURVE_POINTS) / _CURVE_POINTS))
    return np.append(places[order[at[at > 0]]], AFTER_EVERY_PLACE)


def _best(findings: AuditedRows, options: Ints, counts: Ints, terms: Terms) -> tuple[int, int, int]:
    """Return the cut that accepts most rows within the limit, their number, and how many can be wrong.

    The rows that the auditor saw are not among them, nor are the wrong ones found there.
    """
    cuts, bounds = options.T
    places = findings.rows.places
    is_wrong = (findings.truth != findings.rows.labels) & (findings.truth != UNLABELED)
    accepted = counts - np.searchsorted(np.sort(places), cuts)
    wrong = np.maximum(bounds - np.searchsorted(np.sort(places[is_wrong]), cuts), 0)
    passing = np.flatnonzero((wrong <= terms.max_error * accepted) & (accepted > 0))
    if len(passing) == 0:
        return 0, 0, 0
    best = passing[np.lexsort((wrong[passing], -accepted[passing]))[0]]
    return int(cuts[best]), int(accepted[best]), int(wrong[best])

"""From the answers to some draws of the same rows, to the largest set of them that can be accepted.

The guarantee is judged at every planned look, with each unanswered row taken for wrong, and the best look
counts. Leaving rows out can therefore only lower what is accepted, whatever the reason for it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask
from dtmpm.trust.acceptance import TIGHTENING, chance_of_few, error_bounds, most_hits, most_wrong
from dtmpm.trust.classes import ClassTerm, hold
from dtmpm.trust.draws import Draw
from dtmpm.trust.estimates import AuditedRows
from dtmpm.trust.ranking import AFTER_EVERY_PLACE, Ranked, place_after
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
    class_terms: Sequence[ClassTerm] = (),
    known: Sequence[int] = (),
) -> Judgement:
    """`truth` has the answers by row number, and `classes` says which answer each predicted class stands for.

    `rows_before` counts, by predicted class, the rows that are placed before each of some cuts. `known`
    counts the rows of each class that had a label before the draw. Some draw must have an answer.
    """
    reached = begun(draws, list(truth))
    findings = _findings(reached, truth, classes, terms)
    samples = list(_samples(draws, truth, classes, terms))
    wrong_places = [each.rows.places[each.truth != each.rows.labels] for each in samples]
    ends = [
        AFTER_EVERY_PLACE,
        *(each.end for each in samples),
        *(place_after(d.gate) for d in draws if d.gate),
    ]
    cuts, marks = np.unique(np.concatenate([*wrong_places, ends])), _curve_cuts(findings)
    by_class = rows_before(np.concatenate([cuts, marks])) @ (classes[:, None] == np.arange(classes.max() + 1))
    counts = by_class.sum(axis=1)
    curve = [
        {"share": count / int(findings.population.sum()), **entry}
        for count, entry in zip(counts[len(cuts) :].tolist(), findings.errors(marks), strict=True)
    ]
    n_drawn = len(np.unique(np.concatenate([draw.rows.row_numbers for draw in reached])))
    bounds = _Bounds(samples, findings, cuts)
    accepted = counts[: len(cuts)] - bounds.among_reached(np.ones(len(findings.truth), bool))
    if terms.is_table:
        wrong = np.where(
            bounds.within(draws[0].allowance, 0.5 if class_terms else 1), draws[0].allowance, np.inf
        )
        wrong = np.minimum(wrong, accepted)
        holds = wrong <= draws[0].allowance
    else:
        wrong = bounds.most(np.not_equal, terms.max_error, 0.5 if class_terms else 1)
        holds = wrong <= terms.max_error * accepted
    for term in class_terms:
        share, had = 0.5 / sum(1 + each.is_recall for each in class_terms), known[term.number]
        holds &= bounds.meet(term, by_class[: len(cuts), term.number], had, share, terms.is_table)
    best = (0, 0, 0)
    if len(passing := np.flatnonzero(holds & (accepted > 0))):
        at = passing[np.lexsort((wrong[passing], -accepted[passing]))[0]]
        best = int(cuts[at]), int(accepted[at]), int(wrong[at])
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


class _Sample(NamedTuple):
    """The uniform rows of one look, with the answers for them and the look's risk.

    They were drawn from the `n_rows` that are placed before `end`. If the look had to pass a gate,
    at most `gate_bound` rows before `gate_end` are wrong.
    """

    rows: Ranked
    truth: Ints
    risk: float
    n_rows: int
    end: int
    gate_end: int = -1
    gate_bound: int = 0


def _samples(
    draws: Sequence[Draw], truth: Mapping[int, int], classes: Ints, terms: Terms
) -> Iterator[_Sample]:
    drawn, start = Ranked.joined(*(draw.rows for draw in draws)), 0
    drawn = drawn._replace(labels=classes[drawn.labels])
    uniform = np.flatnonzero(np.concatenate([draw.is_uniform for draw in draws]))
    reaches = np.concatenate([np.full(len(draw.is_uniform), draw.reach) for draw in draws])
    for draw in draws:
        within = int(draw.population[: draw.reach].sum()), place_after(draw.reach)
        for length, share in draw.looks:
            sample = uniform[
                (uniform >= start) & (uniform < start + length) & (reaches[uniform] == draw.reach)
            ]
            if start + length <= len(drawn.labels) and len(sample):
                rows = drawn.at(sample[np.unique(drawn.row_numbers[sample], return_index=True)[1]])
                look = _Sample(rows, _answers(rows, truth), terms.risk(share), *within)
                is_gated = draw.gate > 0 and length == len(draw.is_uniform)
                yield from _through_gate(look, draw, truth, classes) if is_gated else [look]
        start += len(draw.is_uniform)


def _through_gate(look: _Sample, draw: Draw, truth: Mapping[int, int], classes: Ints) -> Iterator[_Sample]:
    """Yield the look if its gate passes. Its bounds then take the same risk again, as in a fixed sequence.

    If the gate's bound is false, only passing here can mislead. If it is true, only they can.
    """
    rows = draw.rows.at(np.flatnonzero(draw.rows.bands < draw.gate))
    hits = int(np.count_nonzero(_answers(rows, truth) != classes[rows.labels]))
    sizes = int(draw.population[: draw.gate].sum()), len(rows.labels)
    if chance_of_few(*sizes, draw.gate_bound + 1, hits) <= look.risk:
        bound = min(draw.gate_bound, most_wrong(*sizes, hits, TIGHTENING * look.risk))
        yield look._replace(
            risk=(1 - TIGHTENING) * look.risk, gate_end=place_after(draw.gate), gate_bound=bound
        )


class _Bounds(NamedTuple):
    """What the looks show of the rows before each of some `cuts`, less those that the auditor reached."""

    samples: Sequence[_Sample]
    findings: AuditedRows
    cuts: Ints

    def among_reached(self, chosen: Mask) -> Ints:
        return np.searchsorted(np.sort(self.findings.rows.places[chosen]), self.cuts)

    def most(self, is_counted: Callable[[Ints, Ints], Mask], largest: float, share: float) -> Floats:
        """Bound the rows whose label and answer are counted, up to a `largest` share of all the rows."""
        found = np.full(len(self.cuts), np.inf)
        for rows, truth, risk, n_rows, end, gate_end, gate_bound in self.samples:
            bounds = np.append(error_bounds(n_rows, len(truth), largest, risk * share), np.inf)
            hits = np.searchsorted(np.sort(rows.places[is_counted(rows.labels, truth)]), self.cuts)
            found = np.minimum(
                found, bounds[np.where(self.cuts <= end, np.minimum(hits, len(bounds) - 1), -1)]
            )
            found = np.minimum(found, np.where(self.cuts <= gate_end, gate_bound, np.inf))
        rows, truth = self.findings.rows, self.findings.truth
        return np.maximum(
            found - self.among_reached(is_counted(rows.labels, truth) & (truth != UNLABELED)), 0
        )

    def within(self, allowance: int, share: float) -> Mask:
        """Say where at most so many are wrong. A look counts only once all its rows have been reached."""
        holds = np.zeros(len(self.cuts), bool)
        for rows, truth, risk, n_rows, *_ in self.samples:
            if np.isin(rows.row_numbers, self.findings.rows.row_numbers).all():
                hits = np.searchsorted(np.sort(rows.places[truth != rows.labels]), self.cuts)
                holds |= hits <= most_hits(n_rows, len(truth), allowance, risk * share)
        return holds

    def meet(self, term: ClassTerm, called: Ints, had: int, share: float, is_table: bool) -> Mask:
        """A blank answer counts against the class either way. For the table, people's labels count too."""
        own, population = term.number, self.findings.population
        largest = min(
            (1 - term.least) / term.least * 2 * (population[:, own].sum() + had + 1) / population.sum(), 0.5
        )
        extra = self.most(lambda labels, truth: (labels == own) & (truth != own), largest, share)
        missed = extra
        if term.is_recall:
            missed = self.most(
                lambda labels, truth: (labels != own) & np.isin(truth, [own, UNLABELED]), largest, share
            )
        known = (had + int(np.count_nonzero(self.findings.truth == own))) * is_table
        return hold(term, called - self.among_reached(self.findings.rows.labels == own), extra, missed, known)


def _curve_cuts(findings: AuditedRows) -> Ints:
    """Cut at about even shares of the rows."""
    places = findings.rows.places
    order = np.argsort(places)
    shares = np.cumsum(1 / findings.chances[order])
    at = np.unique(np.searchsorted(shares, shares[-1] * np.arange(1, _CURVE_POINTS) / _CURVE_POINTS))
    return np.append(places[order[at[at > 0]]], AFTER_EVERY_PLACE)

"""The words in which `auto` says what it did, and its warnings."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import entr

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.core.spans import TABLE_SPAN
from dtmpm.engine.source import Names
from dtmpm.errors import DtmpmWarning, Remedy
from dtmpm.features.scaling import shape_of
from dtmpm.learners.auto.assessment import Assessment, ErrorEstimate
from dtmpm.learners.auto.candidate import Candidate, Component, by_class
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.sampling import LEAST_POOL

_FEW_LABELS = 10
_NOTABLE_SHARE = 0.05
_USEFUL_RANKING = 0.65  # The chance that a row of a class outscores one of another.
_STARVED = 0.1  # Of its estimated share.
_NAMED_CLASSES = 5
_MORE_LABELS = "Label more rows; `dtmpm suggest` picks useful ones."

_LEAK_LABELS = 2_000
_LEAK_CLASSES = 10
_LEAST_SURPRISE = 20.0  # In nats: 30 labels of two even classes, which no column fits by chance.
_SLIPS = 0.02
_TOLERANCES = (0.0, 0.25)  # In deviations of the column.


def explain(parts: Sequence[Component], result: Assessment, baseline: Assessment, n_labels: int) -> list[str]:
    best, n_judged = parts[0], len(result.y)
    notable = ", ".join(f"{part.name} {part.share:.0%}" for part in parts if part.share >= _NOTABLE_SHARE)
    labels = (
        f"the {n_labels:,} labels" if n_judged == n_labels else f"{n_judged:,} of the {n_labels:,} labels"
    )
    lines = [
        f"Best candidate: {best.name}, which assumes that {best.meaning}.",
        f"Candidates were averaged by how well they predict held-out labels: {notable}.",
        f"With each of {labels} held out, the average missed {result.is_missed.sum():,} "
        f"and a linear model of the labels alone missed {baseline.is_missed.sum():,}.",
    ]
    if relatives := result.relatives:
        lines.append(
            f"{relatives.apart.sum():,} labels are of copies, near copies or groups. They were held out in "
            f"{relatives.n_sets:,} whole sets, and count as fewer labels."
        )
    if n_aside := np.count_nonzero(~result.sampling.counted):
        lines.append(
            f"{n_aside:,} labels are of rows that were singled out, such as suggested ones. They teach the "
            f"model, but the estimates rest on the other {n_judged - n_aside:,}."
        )
    if result.shares.picked > 0.5:
        lines.append("The labels look picked class by class, so their own class ratio was set aside.")
    if result.sought > 0.5 and result.sampling.unknown.any():
        lines.append("The labels crowd near the cut, as suggested rows do, so those count less in the error.")
    lines.append(
        f"Estimated error: {_in_words(result.error)}. From the labels alone: {_in_words(baseline.error)}."
    )
    if result.error.n_labels < _FEW_LABELS:
        lines.append("Too few labels are of random rows to support that estimate: go by the interval.")
    if len(result.cuts) == 1:
        low, high = result.shares.intervals[1]
        lines.append(
            f"The positive class holds {low:.1%} to {high:.1%} of the unlabelled rows (95% interval)."
        )
    return lines


def unused_guides(ensemble: Ensemble, guides: Sequence[Candidate]) -> list[str]:
    used = {
        member[0].name for member, weight in zip(ensemble.members, ensemble.weights, strict=True) if weight
    }
    unused = dict.fromkeys(guide.name for guide in guides if guide.name not in used)
    return [f"The labels gave no reason to use the {name}, so the result does not." for name in unused]


def _in_words(error: ErrorEstimate) -> str:
    low, high = error.interval
    return f"{error.value:.1%} (95% interval {low:.1%} to {high:.1%})"


def result_warnings(
    result: Assessment, baseline: Assessment, counts: Ints, classes: Sequence[str]
) -> Iterator[str]:
    """Yield the reasons not to trust the result, each with what to do about it."""
    if counts.sum() < _FEW_LABELS or counts.min() < 2:
        yield (
            f"The labels are too few to check the result: {counts.sum():,} in all, and {counts.min():,} "
            f"in the smallest class, {classes[int(counts.argmin())]!r}. {_MORE_LABELS}"
        )
    if _is_guessing(result):
        yield (
            "The labels do not bear the result out: held out in turn, they were told apart little or no "
            f"better than by guessing. {_MORE_LABELS} Check too that the labels are right and that "
            "the columns can tell the classes apart."
        )
    if starved := _starved_classes(result):
        names = ", ".join(repr(classes[k]) for k in starved[:_NAMED_CLASSES])
        names += f" and {len(starved) - _NAMED_CLASSES:,} more" if len(starved) > _NAMED_CLASSES else ""
        yield (
            f"Almost no unlabelled row was given to {names}, although some labels are. If such rows matter, "
            "label more of them, or set the goal to balanced."
        )
    if baseline.error.interval[1] < result.error.value:
        yield (
            f"The labels alone seem to do better, with an error of {baseline.error.value:.1%} against "
            f"{result.error.value:.1%}. If you gave a class ratio, check it or leave it out."
        )


def ratio_warnings(ratio: float, interval: Floats) -> list[str]:
    low, high = interval
    if low <= ratio <= high:
        return []
    return [
        f"The class ratio {ratio:.3g} is outside what the rows suggest, {low:.3g} to {high:.3g}. "
        "Check that it is the share of the positive class."
    ]


def _starved_classes(result: Assessment) -> list[int]:
    """Return the classes that get far less than their share, commonest first."""
    shares = result.shares.values
    given = np.bincount(result.predicted, minlength=len(shares)) / len(result.pool)
    is_starved = (given < _STARVED * shares) & (len(result.pool) >= LEAST_POOL)
    return [int(k) for k in np.argsort(-shares) if is_starved[k]]


def _is_guessing(result: Assessment) -> bool:
    """Judge by ranking, not by mistakes: a good model of a rare class makes about as many as a guess.

    Rows sought out as doubtful are left out, since no model tells those apart.
    """
    rows = result.sampling.draws > 0 if result.sought > 0.5 else result.sampling.counted
    scores, y = by_class(result.loo_scores[rows]), result.y[rows]
    counts = np.bincount(y, minlength=scores.shape[1])
    testable = np.flatnonzero((counts > 1) & (counts < len(y) - 1))
    if len(y) < _FEW_LABELS or not len(testable):
        return False
    wins = [_ranking(scores[y == k, k], np.sort(scores[y != k, k])) for k in testable]
    n_scarce = counts[testable].sum() - counts.max() * (len(testable) <= 2)
    chance = (1 / max(n_scarce, 1) / 12 + 1 / len(y) / 12) ** 0.5
    return bool(np.average(wins, weights=counts[testable]) + chance < _USEFUL_RANKING)


def _ranking(own: Floats, others: Floats) -> float:
    return float(
        np.mean(np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right"))
        / 2
        / len(others)
    )


def leak_warnings(pool: Pool, examples: Examples, names: Names) -> Iterator[str]:
    """Notice a column that gives the label away, such as a copy of it or a field filled in afterwards."""
    y, classes = examples.y[:_LEAK_LABELS], names.of_classes(examples.n_classes)
    shares = np.bincount(y) / len(y)
    surprises = len(y) * (entr(shares) + entr(1 - shares))
    for span in (view.span for view in pool.views if view.span.kind == TABLE_SPAN):
        X = span.of(examples.X[:_LEAK_LABELS])
        for k in np.argsort(-surprises, kind="stable")[:_LEAK_CLASSES]:
            if surprises[k] >= _LEAST_SURPRISE and (telling := _tells(X, y == k)).any():
                name = names.feature(span.start + int(telling.argmax()))
                problem = f"One value of the column {name!r} gives the class {classes[k]!r} away."
                when = "if it copies the label or is only known afterwards: the estimated error rests on it"
                yield str(DtmpmWarning(problem, Remedy("drop", when=when)))
                return


def _tells(X: Floats, is_member: Mask) -> Mask:
    """Return the columns in which the members, and only they, have about one value."""
    distances = np.abs(X - np.quantile(X[is_member], 0.5, axis=0, method="lower")) / shape_of(X)[1]
    slips = [np.sum((distances <= tolerance) != is_member[:, None], axis=0) for tolerance in _TOLERANCES]
    return np.min(slips, axis=0) <= _SLIPS * min(is_member.sum(), (~is_member).sum())

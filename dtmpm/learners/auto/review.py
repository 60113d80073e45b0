"""The words in which `auto` says what it did, and why one might doubt it."""

import numpy as np

from dtmpm.learners.auto.priors import MEANINGS
from dtmpm.learners.auto.verdict import Assessment, Verdict

_FEW_LABELS = 10
_NOTABLE_SHARE = 0.05
_USEFUL_GAIN = 0.2  # The least part of the commonest class's error that a result should remove.
_MORE_LABELS = "Label more rows; `dtmpm suggest` picks useful ones."


def explain(verdict: Verdict, result: Assessment, baseline: Assessment, n_labeled: int) -> list[str]:
    shares, n_used = verdict.average.shares, len(verdict.y)
    best = next(iter(shares))
    notable = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share >= _NOTABLE_SHARE)
    labels = f"the {n_used:,} labels" if n_used == n_labeled else f"{n_used:,} of the {n_labeled:,} labels"
    lines = [
        f"Best candidate: {best}, which assumes that {MEANINGS[best]}.",
        f"Candidates were averaged by how well they predict held-out labels: {notable}.",
        f"With each of {labels} held out in turn, the average missed {result.mistakes:,} "
        f"and a model of the labels alone missed {baseline.mistakes:,}.",
    ]
    if verdict.picked > 0.5:
        lines.append("The labels look picked class by class, so their own class ratio was set aside.")
    if verdict.sought > 0.5:
        lines.append("The labels crowd near the cut, as suggested rows do, so those count less in the error.")
    lines.append(f"Estimated error: {_in_words(result)}. From the labels alone: {_in_words(baseline)}.")
    if len(verdict.estimates) == 1:
        low, high = verdict.estimates[0].interval
        lines.append(
            f"The positive class holds {low:.1%} to {high:.1%} of the unlabelled rows (95% interval)."
        )
    return lines


def _in_words(assessment: Assessment) -> str:
    low, high = assessment.interval
    return f"{assessment.error:.1%} (95% interval {low:.1%} to {high:.1%})"


def doubts(verdict: Verdict, result: Assessment, baseline: Assessment) -> list[str]:
    """Return the reasons not to trust the result, each with what to do about it."""
    found = []
    n_labels, rarest = len(verdict.y), int(np.bincount(verdict.y).min())
    if n_labels < _FEW_LABELS or rarest < 2:
        found.append(
            f"The labels are too few to check the result: {n_labels:,} in all, and {rarest:,} in the "
            f"smallest class. {_MORE_LABELS}"
        )
    elif result.counted >= (1 - _USEFUL_GAIN) * _guessing_error(verdict):
        found.append(
            f"The labels do not bear the result out: held out in turn, {result.mistakes:,} of {n_labels:,} "
            f"were missed, which is little or no better than giving every row the commonest class. "
            f"{_MORE_LABELS} Check too that the labels are right and that the columns can tell the "
            "classes apart."
        )
    if baseline.interval[1] < result.error:
        found.append(
            f"The labels alone seem to do better, with an error of {baseline.error:.1%} against "
            f"{result.error:.1%}. If you gave a class ratio, check it or leave it out."
        )
    return found


def ratio_doubts(ratio: float, interval: tuple[float, float]) -> list[str]:
    low, high = interval
    if low <= ratio <= high:
        return []
    return [
        f"The class ratio {ratio:.3g} is outside what the rows suggest, {low:.3g} to {high:.3g}. "
        "Check that it is the share of the positive class."
    ]


def _guessing_error(verdict: Verdict) -> float:
    return float(1 - np.bincount(verdict.y, verdict.label_weights).max() / len(verdict.y))

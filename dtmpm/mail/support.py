"""How far the labels support the verdict `spam`, and what would take it further.

A probability alone is no guide: after a few labels, good mail of a kind that no label has shown can
get 0.99. It seldom ranks among the surest of the apparent spam, though. So only that surest part is
called spam, and the part grows with the labels of good mail, which are what rule such kinds out.

Once the model has learnt from kept mail, few such kinds are left. What is held back is then a share of
the good mail, since that is what the mistakes are in proportion to.
"""

import math
from collections.abc import Mapping

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.mail.labels import IMPLIED, MailLabel, label_counts
from dtmpm.mail.state import Manifest
from dtmpm.mail.verdicts import HAM, UNSURE, Verdicts

LEAST_MARKS, LEAST_HISTORY = 3, 200
"""Kept mail is evidence from so many marks of missed spam, among so many messages that have had a verdict."""

_LOWEST_WITH_MARKS = 0.8
_HELD_OF_HAM, _MOST_HELD = 0.16, 0.45  # Shares of the apparent good mail, and of the apparent spam.
_LEAST_CAUTION, _TELLING_MARKS = 0.7, 10  # Most good mail is lost in the first days, so more is held then.
_LEAST_SPARED, _HIGH_QUANTILE, _SAFE_ODDS = 40, 0.95, 200  # Good mail seldom has so many times those odds.
_LOWEST_CUTOFF, _HIGHEST_CUTOFF = 0.9, 1 - 1e-6
_EXPECTED_LOSS = 0.01  # The share of good mail that the model itself may expect to be called spam.
_HALF_TRUSTED = 28  # With so many good labels, half of the apparent spam is called spam.
# A cut-off at a message's own probability would leave its verdict to the last digit, which another
# machine, or another batch of messages, rounds another way.
_SLACK = 1e-3


def supported_cutoff(labels: Mapping[bytes, MailLabel], unlabeled: Floats) -> float:
    """`unlabeled` holds the probabilities of spam of a random sample of the other messages."""
    surest = np.sort(unlabeled[unlabeled > 0.5])[::-1]
    affordable = np.sum(np.cumsum(1 - surest) <= _EXPECTED_LOSS * np.sum(1 - unlabeled))
    count = min(int(affordable), round(_trusted_share(_n_received_ham(labels)) * len(surest)))
    return _cutoff_after(surest, count, _LOWEST_CUTOFF)


def cutoff_with_marks(
    labels: Mapping[bytes, MailLabel], n_marks: int, held_out: Floats, spared: Mask
) -> float:
    """`held_out` holds the probabilities of a sample of all messages, by a model that knows kept mail.

    Those that the user looked at and `spared` show how high good mail goes. Spam among them errs safely.
    """
    surest = np.sort(held_out[held_out > 0.5])[::-1]
    caution = _LEAST_CAUTION + _TELLING_MARKS / (_TELLING_MARKS + n_marks)
    held = caution * _held_of_ham(_n_received_ham(labels)) * (len(held_out) - len(surest))
    count = round(len(surest) - min(held, _MOST_HELD * len(surest)))
    if spared.sum() >= _LEAST_SPARED:
        high = float(np.quantile(held_out[spared], _HIGH_QUANTILE))
        count = max(count, int(np.sum(surest * (1 - high) > _SAFE_ODDS * high * (1 - surest))))
    return _cutoff_after(surest, count, _LOWEST_WITH_MARKS)


def _cutoff_after(surest: Floats, count: int, lowest: float) -> float:
    last = surest[max(count - 1, 0)] if len(surest) else 1.0
    return float(np.clip(last - _SLACK * (1 - last), lowest, _HIGHEST_CUTOFF))


def advice(manifest: Manifest, verdicts: Verdicts, labels: Mapping[bytes, MailLabel]) -> list[str]:
    if not all(label_counts(labels).values()):
        return ["Verdicts need labels of both kinds: see `dtmpm mail suggest` and `dtmpm mail label`."]
    unsure: Ints = np.flatnonzero(verdicts.verdicts == UNSURE)
    if not len(unsure):
        return []
    leaning = int(np.sum(verdicts.probabilities[unsure] > 0.5))
    if manifest.cutoffs.spam is not None or not leaning:
        return ["To shrink `unsure`, label what `dtmpm mail suggest` picks."]
    have = _n_received_ham(labels)
    if manifest.uses_kept_mail:
        more = 2 * max(have, _HALF_TRUSTED)
        gain = 1 - _held_of_ham(more) / _held_of_ham(have)
    else:
        more = max(2 * have, _HALF_TRUSTED)
        gain = 1 - (1 - _trusted_share(more)) / (1 - _trusted_share(have))
    lines = [
        f"{leaning:,} of the unsure messages look like spam. {more - have:,} more labels of good mail would "
        f"let up to {math.ceil(gain * leaning):,} of them be called spam. "
        "Label what `dtmpm mail suggest` picks."
    ]
    if manifest.missed < LEAST_MARKS and len(verdicts.keys) - len(labels) >= LEAST_HISTORY:
        lines.append(
            f"Marking missed spam gains most: move {LEAST_MARKS - manifest.missed} or more of it to Junk, or "
            "give it to `dtmpm mail label --spam`, and the mail that you keep counts as evidence too."
        )
    return lines


def _held_of_ham(n_ham: int) -> float:
    return _HELD_OF_HAM * min(1.0, 2 * (1 - _trusted_share(n_ham)))


def _n_received_ham(labels: Mapping[bytes, MailLabel]) -> int:
    """Mail that was sent or answered is unlike the good mail that gets taken for spam."""
    return sum(label.kind == HAM and label.reason != IMPLIED for label in labels.values())


def _trusted_share(n_ham: int) -> float:
    return (n_ham + 1) / (n_ham + _HALF_TRUSTED + 2)

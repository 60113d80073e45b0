"""Learn from the mail that has no label: word odds, counted by guesses, and averaged with the labels' model.

A few labels show few words, so their model ranks some good mail among the surest spam, and the odds of all
the words put it back. Marks of missed spam show that the user looks, which makes the mail that was left
alone evidence too. The guesses are made afresh for each fit, and are never labels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, Matrix
from dtmpm.features.svd import MAX_COLUMNS
from dtmpm.features.tfidf import document_frequencies, inverse_frequencies
from dtmpm.features.words import WordOddsMap, mean_log_odds, weighed_words
from dtmpm.learners.model import Model, Term
from dtmpm.mail.verdicts import HAM, SPAM

_ROUNDS = 2
_LABEL_WEIGHT = 8  # In guesses.
_DOUBTFUL_HAM = 0.04  # Kept mail that looks like spam weighs at most this share of the plain good mail.
_FEW_GOOD_LABELS = 30  # With more, and no marks, that share shrinks.
_LOOKED_AT_WEIGHT = 14  # For a user who marks all the spam that they see.
_HARD_SCORE = -0.2  # Good mail that scores lower has nothing to teach.
_PRIOR_USES_IN_HAM, _PRIOR_USES_IN_SPAM = 0.012, 0.02
_LABELS_SHARE = 0.3  # Of the score. The word odds have the rest.
_LOGIT_SCALE = 12.0  # With marks, the log-odds from typical good mail to typical spam.


class History(NamedTuple):
    """Messages, of which the `kept` ones were left outside Junk and Trash.

    Some of those were `looked_at`: read, or passed over between two of the `n_marks` of missed spam.
    """

    X: Matrix
    y: Ints
    called_spam: Mask
    kept: Mask
    looked_at: Mask
    n_marks: int

    @property
    def spared(self) -> Mask:
        return (self.y == UNLABELED) & self.kept & self.looked_at & ~self.called_spam


class Blend(NamedTuple):
    """`held_out` holds the probabilities of spam of the history, each with that message left out."""

    model: Model
    held_out: Floats


def with_word_odds(model: Model, scores: Floats, history: History) -> Blend | None:
    """`scores` are the model's, of the history. Return None if they do not tell the two kinds apart.

    Without marks the odds only change the order: as much mail looks like spam as before, and as surely.
    """
    X, y, called_spam, kept, _, n_marks = history
    good, bad = (np.median(scores[y == kind]) for kind in (HAM, SPAM))
    if not good < bad:
        return None
    # Marks can push the model's own boundary past all the mail, so with them start between the labels.
    combined = (scores - (good + bad) / 2 * bool(n_marks)) / (bad - good)
    doubt = _DOUBTFUL_HAM * (1.0 if n_marks else min(1.0, _FEW_GOOD_LABELS / np.sum(y == HAM)))
    words, unlabeled, spared = _Words.of(X), y == UNLABELED, history.spared
    for _ in range(_ROUNDS):
        is_spam = np.where(unlabeled, combined > 0, y == SPAM)
        # Only what was called spam stands for it, or a new kind of good mail would convict itself.
        sure = unlabeled & called_spam & is_spam & (combined >= np.median(combined[is_spam]))
        doubtful = unlabeled & is_spam & kept & ~called_spam
        trust = min(1.0, doubt * np.sum(~is_spam) / max(doubtful.sum(), 1))
        # The more of the apparent spam that a user sees and leaves, the less their leaving it says.
        diligence = n_marks / max(n_marks + np.sum(spared & is_spam), 1)
        hard = _LOOKED_AT_WEIGHT * diligence**2 * (spared & (combined > _HARD_SCORE))
        odds, held_out = words.odds(
            ham=(unlabeled & ~is_spam) + trust * doubtful + hard + _LABEL_WEIGHT * (y == HAM),
            spam=sure + float(_LABEL_WEIGHT) * (y == SPAM),
        )
        parts = np.column_stack([scores, held_out])
        low, high = (np.median(parts[side], axis=0) for side in (~is_spam, is_spam))
        if not np.all(low < high):
            return None
        slopes = np.array([_LABELS_SHARE, 1 - _LABELS_SHARE]) / (high - low)
        middle = slopes @ (low + high) / 2 if n_marks else np.quantile(parts @ slopes, np.mean(scores <= 0))
        combined = parts @ slopes - middle
    own, of_words = slopes.tolist()
    terms = (*(Term(own * weight, maps) for weight, maps in model.terms), Term(of_words, (odds,)))
    intercept = np.asarray(own * model.intercept - middle)
    logit_scale = _LOGIT_SCALE if n_marks else model.logit_scale * float(high[0] - low[0])
    better = Model(model.maps, own * model.weights, intercept, logit_scale, terms)
    return Blend(better, better.probabilities(combined)[:, SPAM])


@dataclass(frozen=True)
class _Words:
    """`uses` is what each message adds to the counts: in all, the root of its number of words."""

    columns: Ints
    idf: Floats
    known: Matrix
    unknown: Floats
    uses: Matrix
    rows: Ints  # Of each stored entry.

    @classmethod
    def of(cls, X: Matrix) -> "_Words":
        frequencies = document_frequencies(X)
        columns = np.flatnonzero(frequencies > 1)
        columns = np.sort(columns[np.argsort(-frequencies[columns], kind="stable")[:MAX_COLUMNS]])
        idf = inverse_frequencies(frequencies[columns], X.shape[0])
        known, unknown = weighed_words(X, columns, idf)
        lengths = np.diff(known.indptr)
        rows, uses = np.repeat(np.arange(len(lengths)), lengths), known.astype(np.float64)
        uses.data *= np.sqrt(lengths[rows]) / uses.sum(axis=1)[rows]
        return cls(columns, idf, known, unknown, uses, rows)

    def odds(self, ham: Floats, spam: Floats) -> tuple[WordOddsMap, Floats]:
        """Count each message with these weights. Also score each without its own counts."""
        counts = [self.uses.T @ weights for weights in (ham, spam)]
        totals = [max(each.sum(), 1.0) for each in counts]
        priors = np.array([_PRIOR_USES_IN_HAM, _PRIOR_USES_IN_SPAM]) / np.mean(totals)

        def log_odds(in_ham: Floats, in_spam: Floats) -> Floats:
            return np.log((in_spam / totals[SPAM] + priors[SPAM]) / (in_ham / totals[HAM] + priors[HAM]))

        others = (
            each[self.uses.indices] - weights[self.rows] * self.uses.data
            for each, weights in zip(counts, (ham, spam), strict=True)
        )
        held_out = mean_log_odds(self.known, log_odds(*others), self.unknown)
        return WordOddsMap(self.columns, self.idf, log_odds(*counts)), held_out

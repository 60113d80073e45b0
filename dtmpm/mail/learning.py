"""Fit the model of spam, and place its cut-off."""

from collections.abc import Mapping

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, Matrix, stack_rows
from dtmpm.core.origins import SUGGESTED
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import PoolFit
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.model import Model
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.habits import Habits
from dtmpm.mail.kept import History, with_word_odds
from dtmpm.mail.labels import MailLabel, label_counts
from dtmpm.mail.pool import SharedPool
from dtmpm.mail.state import State
from dtmpm.mail.strangers import HELD, vocabulary_of
from dtmpm.mail.support import LEAST_HISTORY, LEAST_MARKS, cutoff_with_marks, supported_cutoff
from dtmpm.mail.verdicts import HAM, SPAM, Verdicts

_GOOD_PER_MARK = 3
_MOST_WITHOUT_MARKS = 5_000  # Messages whose words are counted. Each is scored twice.


def with_new_model(
    state: State, pool: SharedPool, labels: Mapping[bytes, MailLabel], catalog: Catalog, last: Verdicts
) -> State:
    state = state.with_piece("space", None)
    state = state.changed(fitted_size=len(pool.rows.keys), turnover=0, unfamiliar=0, uses_kept_mail=False)
    if not all(label_counts(labels).values()):
        return state.with_model(None).with_piece("vocabulary", None).changed(supported_cutoff=None)
    sample, examples = pool.with_examples(labels)
    unlabeled = sample.unlabeled(examples)
    X, keys = sample.X[unlabeled], [pool.rows.keys[row] for row in sample.row_numbers[unlabeled].tolist()]
    before, habits = last.probabilities_of(keys), Habits.of(state, catalog, keys)
    was_judged = ~np.isnan(before)
    # Strangers must not vouch for each other, however many come at once.
    is_familiar = was_judged & (before != HELD) if was_judged.any() else ~was_judged
    vocabulary = vocabulary_of(X if is_familiar.all() else X[is_familiar], examples.X)
    state = state.with_piece("vocabulary", {"columns": vocabulary})

    if (n_marks := state.manifest.missed) >= LEAST_MARKS and was_judged.sum() >= LEAST_HISTORY:
        verdicts = np.append(last.verdicts, UNLABELED)[last.rows_of(keys)]
        stand_ins = unlabeled[habits.kept & (verdicts == HAM)][: _GOOD_PER_MARK * n_marks]
        model = _fitted(sample, _with_good_mail(examples, sample, stand_ins))
        counts = stack_rows([X[was_judged], examples.X])
        history = _history(counts, examples, verdicts[was_judged] == SPAM, habits.at(was_judged), n_marks)
        if better := with_word_odds(model, model.scores(counts), history):
            cutoff = cutoff_with_marks(labels, n_marks, better.held_out, history.spared)
            return state.with_model(better.model).changed(supported_cutoff=cutoff, uses_kept_mail=True)

    model, probabilities = _without_marks(_fitted(sample, examples), X, examples, is_familiar, habits)
    return state.with_model(model).changed(supported_cutoff=supported_cutoff(labels, probabilities))


def _without_marks(
    model: Model, X: Matrix, examples: Examples, is_familiar: Mask, habits: Habits
) -> tuple[Model, Floats]:
    """Add word odds if there is enough familiar mail. Also return the probabilities of a sample of `X`."""
    if is_familiar.sum() < LEAST_HISTORY:
        return model, model.probabilities(model.scores(X))[:, SPAM]
    chosen = is_familiar & (np.cumsum(is_familiar) <= _MOST_WITHOUT_MARKS)
    counts, own = stack_rows([X[chosen], examples.X]), slice(chosen.sum())
    scores = model.scores(counts)
    probabilities = model.probabilities(scores)[:, SPAM]
    if (is_spam := scores[own] > 0).any():
        surest = scores[own] >= np.median(scores[own][is_spam])
        history = _history(counts, examples, surest, habits.at(chosen), 0)
        model, probabilities = with_word_odds(model, scores, history) or (model, probabilities)
    return model, probabilities[own]


def _fitted(sample: Pool, examples: Examples) -> Model:
    return PoolFit(sample, examples, AutoSettings()).model


def _history(counts: Matrix, examples: Examples, called_spam: Mask, habits: Habits, n_marks: int) -> History:
    """`counts` holds some unlabelled messages, and then the examples."""
    masks = (called_spam, habits.kept, habits.looked_at)
    called_spam, kept, looked_at = (np.pad(mask, (0, len(examples))) for mask in masks)
    y = np.pad(examples.y, (len(habits.kept), 0), constant_values=UNLABELED)
    return History(counts, y, called_spam, kept, looked_at, n_marks)


def _with_good_mail(examples: Examples, sample: Pool, rows: Ints) -> Examples:
    """Marks are all spam, and would teach that all mail is. Plain good mail stands in against them."""
    return Examples(
        stack_rows([examples.X, sample.X[rows]]),
        np.append(examples.y, np.full(len(rows), HAM)),
        np.append(examples.row_numbers, sample.row_numbers[rows]),
        np.append(examples.origins, np.full(len(rows), SUGGESTED)),
        examples.n_classes,
    )

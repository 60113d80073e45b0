"""Give every message its verdict, learning again when there is something to learn."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, stack_rows
from dtmpm.core.origins import SUGGESTED
from dtmpm.engine.source import Block
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import fit_on_pool
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.correspondents import spared, with_correspondents
from dtmpm.mail.habits import history_of, with_missed
from dtmpm.mail.journal import Action
from dtmpm.mail.kept import with_kept_mail
from dtmpm.mail.labels import MailLabel, label_counts
from dtmpm.mail.pool import SharedPool
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.strangers import HELD, held_back, known_words, vocabulary_in, vocabulary_of
from dtmpm.mail.support import LEAST_HISTORY, LEAST_MARKS, cutoff_with_marks, supported_cutoff
from dtmpm.mail.topics import with_proposals
from dtmpm.mail.verdicts import HAM, SPAM, Verdicts

# Without new labels, a model stays until this share of the archive has come or gone, or is new mail
# whose words it mostly does not know: enough in a new language, say, to deserve topics of its own.
_MAX_TURNOVER = 0.2
_MAX_UNFAMILIAR = 0.02
_GOOD_PER_MARK = 3


def relabel(
    before: State, state: State, stored: Stored, catalog: Catalog, last: Verdicts, actions: Sequence[Action]
) -> tuple[State, Verdicts]:
    """It is a new generation if mail has come or gone, or the labels or the cut-offs have changed."""
    known, labels = stored.all_keys(), state.labels()
    keys = [key for key in catalog.first_places() if key in known]
    arrived, departed = set(keys) - last.rows.keys(), len(last.rows.keys() - keys)
    is_news = state.manifest.cutoffs != before.manifest.cutoffs or state.manifest.labels_pending
    wanted = {*keys, *labels}
    is_news = bool(is_news or arrived or departed)
    stored = stored.compacted(state, wanted)
    state = state.changed(segments=list(stored.keys))
    pool, verdicts = SharedPool(state, stored, wanted), last
    if is_news:
        state = state.changed(generation=state.manifest.generation + 1)
        state = _with_turnover(state, new := MessageRows.of(state, stored, arrived), departed)
        if is_fresh := _is_outdated(state):
            state = with_correspondents(with_missed(state, labels, last), stored, catalog, labels)
            state = _learned(state, pool, labels, catalog, last)
        probabilities = _probabilities(state, stored, keys, pool.rows if is_fresh else new, last)
        manifest = state.manifest
        verdicts = last.renewed(keys, probabilities, labels, manifest.cutoffs_in_force, manifest.generation)
        state = state.with_piece("verdicts", verdicts.to_arrays()).changed(labels_pending=False)
    return with_proposals(state, pool, catalog, verdicts, actions), verdicts


def _with_turnover(state: State, new: MessageRows, departed: int) -> State:
    manifest = state.manifest
    state = state.changed(turnover=manifest.turnover + len(new.keys) + departed)
    if _is_outdated(state) or (vocabulary := vocabulary_in(state)) is None:
        return state
    return state.changed(unfamiliar=manifest.unfamiliar + int(np.sum(_known(new, vocabulary)[:, 1] < 0.5)))


def _known(rows: MessageRows, vocabulary: Ints) -> Floats:
    return np.concatenate([np.empty((0, 2)), *rows.source().scan(partial(_known_in_block, vocabulary), None)])


def _known_in_block(vocabulary: Ints, block: Block) -> Floats:
    return known_words(vocabulary, block.features())


def _is_outdated(state: State) -> bool:
    manifest = state.manifest
    return (
        manifest.labels_pending
        or manifest.supported_cutoff is None
        or manifest.turnover > _MAX_TURNOVER * manifest.fitted_size
        or manifest.unfamiliar > _MAX_UNFAMILIAR * manifest.fitted_size
    )


def _learned(
    state: State, pool: SharedPool, labels: Mapping[bytes, MailLabel], catalog: Catalog, last: Verdicts
) -> State:
    state = state.with_piece("space", None)
    state = state.changed(fitted_size=len(pool.rows.keys), turnover=0, unfamiliar=0, uses_kept_mail=False)
    if not all(label_counts(labels).values()):
        return state.with_model(None).with_piece("vocabulary", None).changed(supported_cutoff=None)
    sample, examples = pool.with_examples(labels)
    unlabeled = sample.unlabeled(examples)
    X, keys = sample.X[unlabeled], [pool.rows.keys[row] for row in sample.row_numbers[unlabeled].tolist()]
    before = last.probabilities_of(keys)
    judged = np.flatnonzero(~np.isnan(before))
    # Strangers must not vouch for each other, however many come at once.
    familiar = X[judged[before[judged] != HELD]] if len(judged) else X
    state = state.with_piece("vocabulary", {"columns": vocabulary_of(familiar, examples.X)})
    if state.manifest.missed >= LEAST_MARKS and len(judged) >= LEAST_HISTORY:
        keys = [keys[row] for row in judged.tolist()]
        history = history_of(state, catalog, last, keys, X[judged], examples)
        plain = np.flatnonzero(history.kept[: len(keys)] & (last.verdicts[last.rows_of(keys)] == HAM))
        stand_ins = unlabeled[judged[plain[: _GOOD_PER_MARK * state.manifest.missed]]]
        balanced = _with_good_mail(examples, sample, stand_ins)
        if better := with_kept_mail(fit_on_pool(sample, balanced, AutoSettings()).model, history):
            cutoff = cutoff_with_marks(labels, state.manifest.missed, better[1], history.spared)
            return state.with_model(better[0]).changed(supported_cutoff=cutoff, uses_kept_mail=True)
    model = fit_on_pool(sample, examples, AutoSettings()).model
    cutoff = supported_cutoff(labels, model.probabilities(model.scores(X))[:, SPAM])
    return state.with_model(model).changed(supported_cutoff=cutoff)


def _with_good_mail(examples: Examples, sample: Pool, rows: Ints) -> Examples:
    """Marks are all spam, and would teach that all mail is. Plain good mail stands in against them."""
    return Examples(
        stack_rows([examples.X, sample.X[rows]]),
        np.append(examples.y, np.full(len(rows), HAM)),
        np.append(examples.row_numbers, sample.row_numbers[rows]),
        np.append(examples.origins, np.full(len(rows), SUGGESTED)),
        examples.n_classes,
    )


def _probabilities(
    state: State, stored: Stored, keys: Sequence[bytes], rows: MessageRows, last: Verdicts
) -> Floats:
    """Judge the messages of `rows`. The others keep the probability that they had."""
    if (model := state.model()) is None:
        return np.full(len(keys), np.nan)
    probabilities = rows.probabilities(model)[:, SPAM] if rows.keys else np.empty(0)
    # To the first model, all mail is as new as any other.
    if not np.isnan(last.probabilities[last.labels == UNLABELED]).all():
        before = last.probabilities_of(rows.keys)
        is_new = np.isnan(before) | (before == HELD)
        if is_new.any() and (vocabulary := vocabulary_in(state)) is not None:
            probabilities = np.where(
                is_new, held_back(probabilities, _known(rows, vocabulary)), probabilities
            )
    judged = dict(zip(rows.keys, spared(state, stored, rows.keys, probabilities).tolist(), strict=True))
    kept = last.probabilities_of(keys).tolist()
    return np.array(list(map(judged.get, keys, kept)), np.float64)

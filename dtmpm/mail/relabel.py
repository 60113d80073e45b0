"""Give every message its verdict, learning again when there is something to learn."""

from collections.abc import Sequence

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.correspondents import with_correspondents
from dtmpm.mail.habits import with_missed
from dtmpm.mail.journal import Action
from dtmpm.mail.judging import known_words_of, spam_probabilities
from dtmpm.mail.learning import with_new_model
from dtmpm.mail.pool import SharedPool
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.strangers import HELD, vocabulary_in
from dtmpm.mail.topics import with_proposals
from dtmpm.mail.verdicts import Verdicts

# Without new labels, a model stays until this share of the archive has come or gone, or is new mail
# whose words it mostly does not know: enough in a new language, say, to deserve topics of its own.
_MAX_TURNOVER = 0.2
_MAX_UNFAMILIAR = 0.02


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
        new = pool.rows_of(arrived)
        # An archive that is unmounted, and comes back, keeps its model: a new one would know no kept mail.
        if keys:
            unmet = new if last.keys else pool.rows_of(arrived - state.absent().keys())
            state = _with_turnover(state, unmet, departed)
        if is_fresh := _is_outdated(state):
            state = with_correspondents(with_missed(state, labels, last), stored, catalog, labels)
            state = with_new_model(state, pool, labels, catalog, last)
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
    shares = known_words_of(new, vocabulary)[:, 1]
    return state.changed(unfamiliar=manifest.unfamiliar + int(np.sum(shares < 0.5)))


def _is_outdated(state: State) -> bool:
    manifest = state.manifest
    return (
        manifest.labels_pending
        or manifest.supported_cutoff is None
        or manifest.turnover > _MAX_TURNOVER * manifest.fitted_size
        or manifest.unfamiliar > _MAX_UNFAMILIAR * manifest.fitted_size
    )


def _probabilities(
    state: State, stored: Stored, keys: Sequence[bytes], rows: MessageRows, last: Verdicts
) -> Floats:
    """Judge the messages of `rows`. The others keep the probability that they had."""
    if (model := state.model()) is None:
        return np.full(len(keys), np.nan)
    before = last.probabilities_of(rows.keys)
    # To the first model, all mail is as new as any other.
    is_first = np.isnan(last.probabilities[last.labels == UNLABELED]).all()
    is_new = (np.isnan(before) | (before == HELD)) & ~is_first
    judged = dict(
        zip(rows.keys, spam_probabilities(state, stored, model, rows, is_new).tolist(), strict=True)
    )
    kept = last.probabilities_of(keys).tolist()
    return np.array(list(map(judged.get, keys, kept)), np.float64)

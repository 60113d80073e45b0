"""Give every message its verdict, learning again when there is something to learn."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.engine.source import Block
from dtmpm.learners.auto.fit import AutoSettings, fit_on_pool
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.journal import Action
from dtmpm.mail.labels import MailLabel, label_counts
from dtmpm.mail.pool import SharedPool
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.support import supported_cutoff
from dtmpm.mail.topics import with_proposals
from dtmpm.mail.verdicts import SPAM, Verdicts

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
        state = _with_turnover(state, new := MessageRows.of(state, stored, arrived), departed)
        if is_fresh := _is_outdated(state):
            state = _learned(state, pool, labels)
        probabilities = _probabilities(state, keys, pool.rows if is_fresh else new, last)
        manifest = state.manifest
        verdicts = last.renewed(keys, probabilities, labels, manifest.cutoffs_in_force, manifest.generation)
        state = state.with_piece("verdicts", verdicts.to_arrays()).changed(labels_pending=False)
    return with_proposals(state, pool, catalog, verdicts, actions), verdicts


def _with_turnover(state: State, new: MessageRows, departed: int) -> State:
    manifest = state.manifest
    state = state.changed(turnover=manifest.turnover + len(new.keys) + departed)
    if _is_outdated(state) or (vocabulary := state.read("vocabulary")) is None:
        return state
    strange = new.source().scan(partial(_count_unfamiliar, vocabulary["columns"]), None)
    return state.changed(unfamiliar=manifest.unfamiliar + sum(strange))


def _count_unfamiliar(columns: Ints, block: Block) -> int:
    counts = block.features()
    return int(np.sum(2 * np.diff(counts[:, columns].indptr) < np.diff(counts.indptr)))


def _is_outdated(state: State) -> bool:
    manifest = state.manifest
    return (
        manifest.labels_pending
        or manifest.supported_cutoff is None
        or manifest.turnover > _MAX_TURNOVER * manifest.fitted_size
        or manifest.unfamiliar > _MAX_UNFAMILIAR * manifest.fitted_size
    )


def _learned(state: State, pool: SharedPool, labels: Mapping[bytes, MailLabel]) -> State:
    state = state.with_piece("space", None).changed(fitted_size=len(pool.rows.keys), turnover=0, unfamiliar=0)
    if not all(label_counts(labels).values()):
        return state.with_model(None).with_piece("vocabulary", None).changed(supported_cutoff=None)
    sample, examples = pool.with_examples(labels)
    fit = fit_on_pool(sample, examples, AutoSettings())
    unlabeled = fit.model.probabilities(fit.model.scores(sample.X))[sample.unlabeled(examples), SPAM]
    columns, uses = np.unique(sample.X.indices, return_counts=True)
    state = state.with_model(fit.model).with_piece("vocabulary", {"columns": columns[uses > 1]})
    return state.changed(supported_cutoff=supported_cutoff(labels, unlabeled))


def _probabilities(state: State, keys: Sequence[bytes], rows: MessageRows, last: Verdicts) -> Floats:
    """Judge the messages of `rows`. The others keep the probability that they had."""
    if (model := state.model()) is None:
        return np.full(len(keys), np.nan)
    judged = (
        dict(zip(rows.keys, rows.probabilities(model)[:, SPAM].tolist(), strict=True)) if rows.keys else {}
    )
    kept = last.probabilities_of(keys).tolist()
    return np.array(list(map(judged.get, keys, kept)), np.float64)

"""Bring the state up to date with an archive, and relabel it."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.source import Block
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.learners.model import Model
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.corrections import corrections
from dtmpm.mail.folders import MailFile, Walk, existing
from dtmpm.mail.learn import learn
from dtmpm.mail.segments import Stored
from dtmpm.mail.space import SAMPLE_ROWS, Rows, with_current_space
from dtmpm.mail.state import State, writing
from dtmpm.mail.verdicts import HAM, SPAM, Verdicts

Cluster = Callable[[int], AbstractContextManager[Any]]
"""Given the bytes of new mail, makes a Dask cluster current if they deserve one."""

_ATTEMPTS = 3  # At finding messages that are moved while they are being read.


@dataclass(frozen=True)
class SyncSummary:
    """`changed` counts earlier verdicts that changed. `problems` gives a reason for each source."""

    generation: int
    messages: int
    verdicts: dict[str, int]
    labels: dict[str, int]
    problems: dict[str, str]
    relabeled: bool = False
    new: int = 0
    parsed: int = 0
    deleted: int = 0
    changed: int = 0
    corrections: int = 0
    space_fitted: bool = False


def sync(
    folder: str,
    archives: Sequence[str],
    *,
    cutoffs: Mapping[str, float] | None = None,
    watched: Mapping[str, int] | None = None,
    cluster: Cluster = nullcontext,
) -> SyncSummary:
    """Settings that are left out stay as they were."""
    archives = list(dict.fromkeys(map(existing, archives)))
    watched = None if watched is None else {_inside(path, archives): label for path, label in watched.items()}
    with writing(folder) as before:
        state = before.changed(
            archives=archives,
            cutoffs=before.manifest.cutoffs._replace(**(cutoffs or {})).checked(),
            watched=before.manifest.watched if watched is None else watched,
        )
        for path in set(before.manifest.archives) - set(archives):
            if os.path.exists(path) and not any(_holds(archive, path) for archive in archives):
                warnings.warn(f"{path} is no longer named, so its mail leaves the exports.", DtmpmWarning, 2)
        catalog = Catalog.from_arrays(state.read("catalog"))
        walk, files = _list(state)
        changed = catalog.changed(files)
        if state == before and not (
            changed or len(files) != len(catalog.files) or state.manifest.labels_pending
        ):
            return _summary(state, state.verdicts(), {**walk.unreadable, **catalog.skipped()})
        with cluster(catalog.growth(changed)):
            return _update(before, state, catalog, walk, files)


def _holds(archive: str, path: str) -> bool:
    archive, path = os.path.realpath(archive), os.path.realpath(path)
    return os.path.commonpath([archive, path]) == archive


def _inside(path: str, archives: Sequence[str]) -> str:
    path = existing(path)
    if not any(_holds(archive, path) for archive in archives):
        raise InputError(f"The watched folder {path} is not in the archive. Name it as an ARCHIVE too.")
    return path


def _list(state: State) -> tuple[Walk, list[MailFile]]:
    walk = Walk([state.folder])
    files = {file.path: file for archive in state.manifest.archives for file in walk.files(archive)}
    return walk, list(files.values())


def _update(before: State, state: State, old: Catalog, walk: Walk, files: list[MailFile]) -> SyncSummary:
    catalog, stored = old, Stored.of(state)
    first_stored = stored
    for attempt in range(1, _ATTEMPTS + 1):
        catalog = catalog.updated(files)
        stored, lost = stored.extended(state, catalog.first_places().values())
        catalog = catalog.without(lost)
        if attempt == _ATTEMPTS or not (walk.disturbed or catalog.has_vanished_files):
            break
        walk, files = _list(state)
    fresh = Stored({name: keys for name, keys in stored.keys.items() if name not in first_stored.keys})
    problems = {**walk.unreadable, **catalog.skipped(), **_partly_read(state, fresh, catalog)}

    last, labels = state.verdicts(), state.labels()
    if moves := corrections(old, catalog, last, state.manifest.watched):
        state = state.with_labels(labels := {**labels, **moves})
    if catalog != old:
        state = state.with_piece("catalog", catalog.to_arrays())
    known = stored.all_keys()
    keys = [key for key in catalog.first_places() if key in known]
    arrived, departed = set(keys) - last.rows.keys(), len(last.rows.keys() - keys)
    is_same = state.manifest.cutoffs == before.manifest.cutoffs and not state.manifest.labels_pending
    if is_same and not arrived and not departed:
        if state != before:
            state.commit()
        return _summary(state, last, problems)

    wanted = {*keys, *labels}
    stored = stored.compacted(state, wanted)
    state = state.changed(segments=list(stored.keys), generation=state.manifest.generation + 1)
    state, probabilities = _relabel(state, Rows.of(stored, wanted, labels), last, arrived, departed)
    manifest = state.manifest
    ordered = np.array([probabilities.get(key, np.nan) for key in keys])
    verdicts = last.renewed(keys, ordered, labels, manifest.cutoffs, manifest.generation)
    state = state.with_piece("verdicts", verdicts.to_arrays()).changed(labels_pending=False)
    state.commit()
    return _summary(
        state,
        verdicts,
        problems,
        relabeled=True,
        new=len(arrived),
        parsed=len(fresh.all_keys()),
        deleted=departed,
        changed=int(np.sum(verdicts.generations == manifest.generation)) - len(arrived),
        corrections=len(moves),
        space_fitted=manifest.pieces.get("space") != before.manifest.pieces.get("space"),
    )


def _partly_read(state: State, fresh: Stored, catalog: Catalog) -> dict[str, str]:
    problems = {key: caption.problem for key, caption in fresh.captions(state).items() if caption.problem}
    return {place.source: problems[place.key] for place in catalog.places() if place.key in problems}


def _relabel(
    state: State, rows: Rows, last: Verdicts, arrived: Collection[bytes], departed: int
) -> tuple[State, dict[bytes, float]]:
    """Return the state with a new model, and each row's spam probability if there can be a model."""
    if not rows.keys:
        return state.with_piece("model", None).changed(embedded={}), {}
    state = with_current_space(state, rows, arrived, departed)
    source = rows.source(state, embedded=True)
    if not all(source.class_counts):
        return state.with_piece("model", None), {}
    sample = draw_sample(source, SAMPLE_ROWS, seed=0)
    drawn = sample.row_numbers
    model = learn(sample, rows.replies(state)[drawn], last.leanings([rows.keys[row] for row in drawn]))
    probabilities = np.concatenate(list(source.scan(partial(_spam_probabilities, model), "Labelling")))
    stored = {"weights": model.weights, "intercept": model.intercept, "sharpness": model.sharpness}
    return state.with_piece("model", stored), dict(zip(rows.keys, probabilities.tolist(), strict=True))


def _spam_probabilities(model: Model, block: Block) -> Floats:
    return model.probabilities(model.scores(block.features()))[:, SPAM]


def _summary(state: State, verdicts: Verdicts, problems: dict[str, str], **news: Any) -> SyncSummary:
    given = list(state.labels().values())
    labels = {"ham": given.count(HAM), "spam": given.count(SPAM)}
    return SyncSummary(
        state.manifest.generation, len(verdicts.keys), verdicts.counts(), labels, problems, **news
    )

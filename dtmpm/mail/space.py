"""The tf-idf and SVD space of an archive: when to fit it again, and the messages as rows in it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints, Mask, Matrix
from dtmpm.data.store.arrays import read_array, write_array
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.source import Source
from dtmpm.engine.tasks import run_tasks
from dtmpm.features.svd import SvdMap, fit_svd
from dtmpm.mail.message import N_FEATURES, are_replies
from dtmpm.mail.segments import Stored, read_counts, read_keys
from dtmpm.mail.state import State, read_piece

N_COMPONENTS = 128
SAMPLE_ROWS = 20_000

_MAX_TURNOVER = 0.2
_MAX_UNFAMILIAR = 0.02  # Of the archive: enough mail in a new language, say, to deserve components.


@dataclass(frozen=True)
class _Part:
    """The wanted rows of one segment, as word counts or embedded."""

    path: str
    rows: Ints
    y: Ints
    embedded: bool

    def features(self, rows: Ints | None = None) -> Matrix:
        X = read_array(f"{self.path}/rows") if self.embedded else read_counts(self.path)
        return X[self.rows if rows is None else self.rows[rows]]

    def labels(self) -> Ints:
        return self.y


@dataclass(frozen=True)
class Rows:
    """The stored messages that are in the archive or labelled, in the order of their segments."""

    keys: list[bytes]
    segments: dict[str, tuple[Ints, Ints]]

    @classmethod
    def of(cls, stored: Stored, wanted: Collection[bytes], labels: Mapping[bytes, int]) -> "Rows":
        keys, segments = [], {}
        for name, held in stored.keys.items():
            if kept := [key for key in held if key in wanted]:
                y = np.array([labels.get(key, UNLABELED) for key in kept], np.int32)
                segments[name] = stored.rows(name, wanted), y
                keys += kept
        return cls(keys, segments)

    def replies(self, state: State) -> Mask:
        paths = {name: f"{state.path(state.manifest.embedded[name])}/replies" for name in self.segments}
        return np.concatenate([read_array(paths[name])[rows] for name, (rows, _) in self.segments.items()])

    def source(self, state: State, *, embedded: bool) -> Source:
        parts = [
            _Part(state.path(state.manifest.embedded[name] if embedded else name), rows, y, embedded)
            for name, (rows, y) in self.segments.items()
        ]
        y = np.concatenate([part.y for part in parts])
        counts = tuple(np.bincount(y[y != UNLABELED], minlength=2).tolist())
        width = parts[0].features(np.arange(0)).shape[1] if embedded else N_FEATURES
        return Source(parts, [len(part.y) for part in parts], width, counts, is_sparse=not embedded)


def with_current_space(state: State, rows: Rows, arrived: Collection[bytes], departed: int) -> State:
    """Embed the segments that are new, or all of them in a new space if the old one no longer suits."""
    manifest = state.manifest
    turnover = manifest.turnover + len(arrived) + departed
    if "space" in manifest.pieces and turnover <= _MAX_TURNOVER * manifest.fitted_size:
        state, strange = _embed(state, rows)
        unfamiliar = manifest.unfamiliar + sum(key in arrived for key in strange)
        if unfamiliar <= _MAX_UNFAMILIAR * manifest.fitted_size:
            return state.changed(turnover=turnover, unfamiliar=unfamiliar)
    sample = draw_sample(rows.source(state, embedded=False), SAMPLE_ROWS, seed=0)
    state = state.with_piece("space", {"map": fit_svd(sample.X, N_COMPONENTS)})
    return _embed(state.changed(embedded={}, fitted_size=len(rows.keys), turnover=0, unfamiliar=0), rows)[0]


def _embed(state: State, rows: Rows) -> tuple[State, list[bytes]]:
    """Also return the newly embedded messages most of whose words the space does not know."""
    done = state.manifest.embedded
    embedded = {name: done.get(name) or state.new_name() for name in rows.segments}
    calls = [(state.path(name), state.path(out)) for name, out in embedded.items() if name not in done]
    embed = partial(_embed_segment, read_piece(state.path(state.manifest.pieces["space"]))["map"])
    strange = [key for keys in run_tasks(embed, calls, title="Embedding") for key in keys]
    return state.changed(embedded=embedded), strange


def _embed_segment(space: SvdMap, segment: str, out: str) -> list[bytes]:
    counts = read_counts(segment)
    write_array(f"{out}/rows", space(counts))
    write_array(f"{out}/replies", are_replies(counts))
    known = np.diff(counts[:, space.columns].indptr)
    keys = read_keys(segment)
    return [keys[row] for row in np.flatnonzero(2 * known < np.diff(counts.indptr))]

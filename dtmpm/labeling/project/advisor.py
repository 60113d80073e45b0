"""Refit on the kept pool, with no pass over the rows, and say what to label or look at next."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dtmpm import __version__
from dtmpm.core.arrays import Floats, Ints, Matrix, stack_rows
from dtmpm.core.origins import ORIGINS, RANDOM
from dtmpm.data.labels.classes import class_numbers
from dtmpm.data.labels.hints import Hints
from dtmpm.data.labels.overlay import relabel, with_classes
from dtmpm.engine.source import Names
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.features.geometry import fingerprints
from dtmpm.labeling.find import find_rows
from dtmpm.labeling.mistakes import Doubt, rank_doubts, strong_doubts
from dtmpm.labeling.novel import Territory, novel_questions
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.answers import SOUGHT
from dtmpm.labeling.project.class_names import require_class
from dtmpm.labeling.project.folder import Workspace, as_labels
from dtmpm.labeling.project.guidance import guidance
from dtmpm.labeling.project.hints import project_hints
from dtmpm.labeling.project.opening import FEW_BLOCKS
from dtmpm.labeling.project.signoff import can_fit, current_run, labels_digest, open_audit, training_entries
from dtmpm.labeling.suggest import require_count, suggest_among
from dtmpm.learners.auto.copies import LabeledCopies
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import PoolFit
from dtmpm.learners.auto.hint_sample import HintSample
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.base import Fit
from dtmpm.runs.archives import read_archive, write_archive
from dtmpm.runs.guidance import name_guides
from dtmpm.runs.hints import source_hints, with_hinted_classes
from dtmpm.runs.rows import features_of

_POOL_FILE, _POOL_FORMAT, _POOL_VERSION = "pool.zip", "dtmpm-pool", 1
_SPARE_KINDS, _LEAST_OF_KIND = 50, 3
_ROWS_PER_RARE = 10  # Of a batch.


@dataclass(frozen=True, eq=False)
class Refit:
    digest: str
    classes: tuple[str, ...]
    examples: Examples
    stages: PoolFit
    hints: HintSample | None

    @cached_property
    def copies(self) -> LabeledCopies:
        return self.stages.copies(self.stages.model)

    @property
    def fit(self) -> Fit:
        return self.stages.fit

    def probabilities(self, X: Matrix, rows: Ints) -> Floats:
        model = self.copies.model
        scores = model.scores(X)
        return model.probabilities(
            model.with_hints(scores, rows, self.hints.at(rows)) if self.hints else scores
        )

    def doubts(self) -> list[Doubt]:
        return rank_doubts(*self.fit.held_out) if self.fit.held_out else []

    def strong_doubts(self) -> list[Doubt]:
        return strong_doubts(self.fit.held_out) if self.fit.held_out else []


class Advisor:
    """Holds the pool, the features of the labelled rows outside it, and the latest fit."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._identity: str | None = None

    @property
    def pool(self) -> Pool:
        if self._identity != (identity := self._space.dataset.identity):
            self._pool = self._kept_pool()
            self._X, self._row_numbers = self._pool.X, self._pool.row_numbers
            self._groups = self._space.dataset.source().groups
            self._refit: Refit | None = None
            self._sample: HintSample | None = None
            self._identity = identity
        return self._pool

    def _kept_pool(self) -> Pool:
        space = self._space
        source, file = space.dataset.source(), space.path(_POOL_FILE)
        key = [space.dataset.identity, space.seed, __version__]
        with suppress(FileNotFoundError, DamagedDataError, InputError):  # It is only a cache.
            if (kept := read_archive(file, _POOL_FORMAT, _POOL_VERSION))["key"] == key:
                return Pool(kept["X"], kept["row_numbers"], source.spans, source.n_rows, space.seed)
        with space.cluster(Pool.__module__):
            pool = Pool.draw(source, space.seed)
            if len(source.sizes) > FEW_BLOCKS:
                space.rows.fetch(pool.row_numbers.tolist(), "Reading the sample's values")
        write_archive(
            file, _POOL_FORMAT, _POOL_VERSION, {"key": key, "X": pool.X, "row_numbers": pool.row_numbers}
        )
        return pool

    def features(self, rows: Ints) -> Matrix:
        """Only the blocks that hold a row not met before are read."""
        _ = self.pool
        if len(new := np.setdiff1d(rows, self._row_numbers)):
            row_numbers = np.concatenate([self._row_numbers, new])
            order = np.argsort(row_numbers)
            self._X = stack_rows([self._X, features_of(self._space.dataset.source(), new)])[order]
            self._row_numbers = row_numbers[order]
        return self._X[np.searchsorted(self._row_numbers, rows)]

    def refit(self, entries: Mapping[int, Entry] | None = None) -> Refit | None:
        """Return the model that a fit over all the rows would give, or None if there can be none."""
        entries = training_entries(self._space) if entries is None else entries
        pool, digest = self.pool, labels_digest(self._space, entries)
        if not can_fit(self._space, entries):
            return None
        if self._refit is None or self._refit.digest != digest:
            labels = as_labels(entries)
            described = guidance(self._space).get("descriptions", {})
            labeled = with_classes(relabel(self._space.dataset, labels), described)
            if hints := project_hints(self._space):
                labeled = with_hinted_classes(labeled, hints)
            rows, y = labels.row_numbers, class_numbers(labels.spellings, labeled.classes)
            examples = Examples(self.features(rows), y, rows, labels.origins, len(labeled.classes))
            settings = AutoSettings(random_state=pool.seed)
            names = Names(labeled.classes, labeled.encoding.feature_name)
            guides = name_guides(described, labeled.classes, labeled.encoding)
            sample = self._hint_sample(hints, labeled.classes) if hints else None
            stages = PoolFit(
                pool, examples, settings, names, guides=guides, groups=self._groups, hints=sample
            )
            self._refit = Refit(digest, labeled.classes, examples, stages, sample)
        return self._refit

    def _hint_sample(self, hints: Hints, classes: tuple[str, ...]) -> HintSample:
        """It is drawn, and its model fitted, once for the same hints."""
        space, known = self._space, self._sample and self._sample.hints.stored
        if (
            self._sample is None
            or not known
            or (known.shards, known.renamed) != (hints.shards, hints.renamed)
        ):
            with space.cluster(HintSample.__module__):
                self._sample = HintSample.draw(
                    space.dataset.source(), source_hints(hints, classes), self._pool
                )
        return replace(self._sample, hints=source_hints(hints, classes))

    def suggest(
        self,
        count: int,
        *,
        seed: int | None = None,
        spare: int = 0,
        entries: Mapping[int, Entry] | None = None,
    ) -> dict[int, str]:
        """Return rows to label with their origins, followed by `spare` more in the pool's random order."""
        entries = training_entries(self._space) if entries is None else entries
        refit, pool, audit = self.refit(entries), self.pool, open_audit(self._space)
        labeled = [row for row, entry in entries.items() if entry.label]
        closed = {*entries, *(audit.rows if audit else ())}
        rare = self.rare(count, closed)
        closed.update(rare)
        rows = np.union1d(pool.row_numbers, np.fromiter(entries, np.int64))
        X = self.features(rows)
        prints = dict(zip(rows.tolist(), fingerprints(X).tolist(), strict=True))
        skipped = {prints[row] for row, entry in entries.items() if not entry.label}
        closed.update(row for row, mark in prints.items() if mark in skipped)
        model, skip = refit.stages.model if refit else None, closed.difference(labeled)
        found = suggest_among(
            X,
            rows,
            np.isin(rows, labeled),
            model,
            count - len(rare),
            seed=pool.seed if seed is None else seed,
            skip=skip,
        )
        chosen = rare | {int(row): ORIGINS[origin] for row, origin in zip(*found, strict=True)}
        met = {prints[row] for row in (*entries, *chosen) if row in prints}
        rest: dict[float, int] = {}
        for row in pool.row_numbers[pool.order].tolist():
            if len(rest) < spare and row not in closed and prints[row] not in met:
                rest.setdefault(prints[row], row)
        return chosen | dict.fromkeys(rest.values(), ORIGINS[RANDOM])

    def novel(self, count: int) -> dict[int, str]:
        """Return the rows least like any that has a label, from all the rows. It needs no model."""
        require_count(count)
        space = self._space
        space.catch_up()
        known, entries, audit = space.rows, space.log.current(), open_audit(space)
        dataset, source = known.dataset, known.dataset.source()
        labeled = np.array(sorted(row for row, entry in entries.items() if entry.label), np.int64)
        closed = np.array([*entries, *(audit.rows if audit else ())], np.int64)
        territory = Territory(dataset.encoding, source.n_rows, space.folder, dataset.identity)
        with space.cluster(novel_questions.__module__):
            found = novel_questions(territory, source, labeled, closed, count + _SPARE_KINDS)
            known.fetch(kinds := found.rows[found.sizes >= _LEAST_OF_KIND].tolist())
        space.db.note(novel={"data": dataset.identity, "rows": kinds})
        return dict.fromkeys(found.rows[:count].tolist(), SOUGHT)

    def rare(self, batch_size: int, closed: Collection[int]) -> dict[int, str]:
        """Return a batch's share of the kinds of rows that `novel` last found. The pool may have none."""
        found = self._space.db.fact("novel")
        rows = found["rows"] if found and found["data"] == self._space.dataset.identity else []
        return dict.fromkeys(
            [row for row in rows if row not in closed][: batch_size // _ROWS_PER_RARE], SOUGHT
        )

    def find(self, name: str, count: int) -> dict[int, str]:
        """Return the unanswered rows most likely to be of a class. A rare one needs all the rows' scores."""
        space, name = self._space, require_class(self._space.log.classes(), name)
        with space.cluster(find_rows.__module__):
            run, audit, entries = current_run(space), open_audit(space), space.log.current()
            closed = {*entries, *(audit.rows if audit else ())}
            rows = find_rows(run, name, count + len(closed)).tolist()
        return dict.fromkeys([row for row in rows if row not in closed][:count], SOUGHT)

    def progress(self, entries: Mapping[int, Entry] | None = None) -> dict[str, Any] | None:
        """Return the refit's own estimates, as JSON values."""
        if (refit := self.refit(entries)) is None:
            return None
        details = refit.fit.details
        return {
            "labels": len(refit.examples),
            "class_shares": list(zip(refit.classes, details["class_shares"], strict=True)),
            **{name: details[name] for name in ("error_estimate", "error_interval", "learning_curve")},
            "doubtful": len(refit.strong_doubts()),
            "warnings": list(map(str, refit.fit.warnings)),
        }

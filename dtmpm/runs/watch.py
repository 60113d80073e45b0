"""Score new rows with the model of a run, and say from a glimpse of them how they have drifted."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, stack_rows
from dtmpm.data.dataset import NamedPart, Relabelled
from dtmpm.data.embedding.demand import read_unembedded
from dtmpm.data.encoding import Encoding
from dtmpm.engine.source import Block, Source, peek, require_finite
from dtmpm.errors import InputError
from dtmpm.learners.base import Sink
from dtmpm.learners.model import Embeds, Model, ScoringPlan
from dtmpm.learners.scoring import embed_needed, plan_pass, read_scores
from dtmpm.runs.harm import added_errors, reliance
from dtmpm.runs.influence import Glance
from dtmpm.runs.notes import read_profile
from dtmpm.runs.rows import reopen, run_encoding
from dtmpm.runs.run import Run
from dtmpm.trust.drift import Change, Drift, Fault, class_drifts, column_changes
from dtmpm.trust.profile import Cells, Profile, cells_of, joined, sampled, take_profile

_SAMPLE_ROWS = 2_000
_SAMPLE_VALUES = 2**20
_HARM = 0.01  # The least rise in error that counts.


class Glimpse(NamedTuple):
    """A sample of a block by column and as features, and how many of all its rows go to each class."""

    cells: Cells
    X: Matrix | None
    counts: Ints


@dataclass(frozen=True, eq=False)
class Scorer:
    """The glimpses of `n_rows` rows add up to one sample."""

    model: Model
    plan: ScoringPlan
    encoding: Encoding
    n_rows: int

    @classmethod
    def of(
        cls, model: Model, encoding: Encoding, source: Source, blocks: Collection[int] | None = None
    ) -> "Scorer":
        """Prepare to score all of `source`, or the `blocks` with these indices."""
        if blocks is not None:
            source = replace(
                source, parts=[source.parts[at] for at in blocks], sizes=[source.sizes[at] for at in blocks]
            )
        embed_needed(source, plan := plan_pass(model, source))
        return cls(model, plan, encoding, source.n_rows)

    def score(self, part: NamedPart, start: int, size: int) -> tuple[Floats, Glimpse]:
        with np.errstate(invalid="ignore", over="ignore"):
            scores = read_scores(self.plan, Block(part, 0, start, size))
        require_finite(scores, np.arange(start, start + size))
        rows = sampled(
            start, size, min(_SAMPLE_ROWS, _SAMPLE_VALUES / max(self.encoding.row_cost, 1)) / self.n_rows
        )
        X = None
        if cells := cells_of(self.encoding, part, rows):
            is_spared = self.plan.embeds is Embeds.DOUBTFUL_ROWS
            X = read_unembedded(part, rows).X if is_spared else peek(part, rows)
        counts = np.bincount(self.model.classes(scores), minlength=2 if scores.ndim == 1 else scores.shape[1])
        return scores, Glimpse(cells, X, counts)

    def glimpse(self, block: Block) -> Glimpse:
        return self.score(cast(NamedPart, block.part), block.start, block.size)[1]

    def store(self, sink: Sink, block: Block) -> Glimpse:
        """Score a block, and hand it to `sink` as one without labels."""
        scores, glimpse = self.score(part := cast(NamedPart, block.part), block.start, block.size)
        no_labels: Callable[[], Ints] = partial(np.full, block.size, UNLABELED)
        sink(Block(Relabelled(part, no_labels), block.index, block.start, block.size), self.model, scores)
        return glimpse


def drifts_in(run: Run, glimpses: Sequence[Glimpse]) -> list[Drift]:
    """Hold new rows against the profile of the fit's. The harmful changes come first."""
    if not glimpses:
        return []
    found = []
    samples = [glimpse.X for glimpse in glimpses if glimpse.X is not None]
    if samples and (profile := profile_of(run)):
        encoding, X = run_encoding(run), stack_rows(samples)
        changes = column_changes(profile, encoding, joined([glimpse.cells for glimpse in glimpses]), X)
        found = _weighed(changes, profile, run.model, encoding, X)
    counts = np.sum([glimpse.counts for glimpse in glimpses], axis=0)
    found += class_drifts(run.classes, np.array(run.summary["counts"]), counts)
    return sorted(found, key=lambda drift: not drift.is_harmful)


def _weighed(
    changes: Sequence[Change], profile: Profile, model: Model, encoding: Encoding, X: Matrix
) -> list[Drift]:
    """Changes that are each too small may harm together, and then the largest are blamed."""
    if not profile.rows:  # Nothing shows a change to be harmless.
        return [c.drift._replace(is_harmful=True) for c in changes if c.fault is not Fault.LATER]
    names = [str(change.drift.column) for change in changes]
    repaired = {name: c.repaired for name, c in zip(names, changes, strict=True) if c.repaired is not None}
    total, alone = added_errors(model, encoding, X, repaired)
    losses = [c.lost * profile.reliance.get(name, 0) for name, c in zip(names, changes, strict=True)]
    harms = [alone.get(name, 0) + loss for name, loss in zip(names, losses, strict=True)]
    least = min(_HARM, max(harms) / 2) if total + sum(losses) >= _HARM else np.inf
    return [
        change.drift._replace(is_harmful=bool(harm >= least))
        for change, harm in zip(changes, harms, strict=True)
        if harm >= least or change.fault is not Fault.LATER
    ]


def profile_of(run: Run) -> Profile | None:
    """A run of an earlier release has none, or one without rows, but its input may still be there."""
    profile = read_profile(run)
    if profile is None or (profile.columns and not profile.rows):
        with suppress(InputError):
            encoding = run_encoding(run)
            source = reopen(run)[0].source(encoding)
            X = Glance.at(source).X
            return take_profile(source, encoding, X, reliance(run.model, encoding, X))
    return profile

"""Score new rows with the model of a run, and say from a glimpse of them how they have drifted."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.data.dataset import NamedPart, Relabelled
from dtmpm.data.encoding import Encoding
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.errors import InputError
from dtmpm.learners.base import Sink
from dtmpm.learners.model import Model, ScoringPlan
from dtmpm.learners.scoring import embed_needed, plan_pass, read_scores
from dtmpm.runs.notes import read_profile
from dtmpm.runs.rows import reopen, run_encoding
from dtmpm.runs.run import Run
from dtmpm.trust.drift import Drift, class_drifts, column_drifts
from dtmpm.trust.profile import Cells, Profile, cells_of, joined, sample_rate, sampled, take_profile


class Glimpse(NamedTuple):
    """A sample of a block's columns, and how many of its rows the model gives to each class."""

    cells: Cells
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
        cls,
        model: Model,
        encoding: Encoding,
        source: Source,
        *,
        n_rows: int | None = None,
        blocks: Collection[int] | None = None,
    ) -> "Scorer":
        """Prepare to score all of `source`, or the `n_rows` rows of the `blocks` with these indices."""
        if blocks is not None:
            source = replace(
                source, parts=[source.parts[at] for at in blocks], sizes=[source.sizes[at] for at in blocks]
            )
        embed_needed(source, plan := plan_pass(model, source))
        return cls(model, plan, encoding, source.n_rows if n_rows is None else n_rows)

    def score(self, part: NamedPart, start: int, size: int) -> tuple[Floats, Glimpse]:
        with np.errstate(invalid="ignore", over="ignore"):
            scores = read_scores(self.plan, Block(part, 0, start, size))
        require_finite(scores, np.arange(start, start + size))
        cells = cells_of(self.encoding, part, sampled(start, size, sample_rate(self.encoding, self.n_rows)))
        counts = np.bincount(self.model.classes(scores), minlength=2 if scores.ndim == 1 else scores.shape[1])
        return scores, Glimpse(cells, counts)

    def store(self, sink: Sink, part: NamedPart, index: int, start: int, size: int) -> Glimpse:
        """Score a block, and hand it to `sink` as one without labels."""
        scores, glimpse = self.score(part, start, size)
        no_labels: Callable[[], Ints] = partial(np.full, size, UNLABELED)
        sink(Block(Relabelled(part, no_labels), index, start, size), self.model, scores)
        return glimpse


def drifts_in(run: Run, glimpses: Sequence[Glimpse]) -> list[Drift]:
    """Hold new rows against those of the fit. No block of the run is read."""
    if not glimpses:
        return []
    profile, cells = profile_of(run), joined([glimpse.cells for glimpse in glimpses])
    found = column_drifts(profile, run_encoding(run), cells) if profile else []
    counts = np.sum([glimpse.counts for glimpse in glimpses], axis=0)
    return found + class_drifts(run.classes, np.array(run.summary["counts"]), counts)


def profile_of(run: Run) -> Profile | None:
    """A run of the first release has none, but its input may still be there."""
    if (profile := read_profile(run)) is not None:
        return profile
    try:
        return take_profile(reopen(run)[0].source(), run_encoding(run))
    except InputError:
        return None

"""An ensemble and its cut: enough to rank rows, and short of a whole fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Matrix
from dtmpm.learners.auto.absent_classes import fit_present
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.candidate import Candidate
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.hint_sample import HintSample
from dtmpm.learners.auto.hinted import Hinted, Taught
from dtmpm.learners.auto.members import assess, fit_allowed
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.base import HeldOut
from dtmpm.learners.model import Model

_ASSESSED_ROWS = 3_000


class Draft(NamedTuple):
    """`found` is what the labels say of the ensemble, and `result` the same at the cut asked for."""

    pool: Pool
    examples: Examples
    ensemble: Ensemble
    unlabeled: Matrix
    found: Assessment
    result: Assessment
    ratio: float | None
    hinted: Hinted | None = None

    @classmethod
    def of(
        cls,
        pool: Pool,
        examples: Examples,
        settings: AutoSettings,
        guides: Sequence[Candidate] = (),
        relatives: Relatives | None = None,
    ) -> "Draft":
        fit = partial(fit_allowed, pool, settings, guides=guides, relatives=relatives)
        ensemble, given = fit(examples) if guides else fit_present(fit, examples), settings.class_ratio
        ratio = None if given == "auto" else float(examples.y.mean() if isinstance(given, str) else given)
        # A given ratio is kept on the whole pool; an estimate needs fewer rows.
        unlabeled = pool.X[pool.unlabeled(examples)[: _ASSESSED_ROWS if ratio is None else None]]
        found = assess(ensemble, pool, examples, unlabeled, relatives)
        return cls(pool, examples, ensemble, unlabeled, found, _cut(found, ratio, settings), ratio)

    @property
    def taught(self) -> Taught:
        found = self.found
        return Taught.of(self.ensemble.model, found.loo_scores, found.cuts, found.logit_scale)

    def with_hints(self, hinted: Hinted, sample: HintSample, settings: AutoSettings) -> "Draft":
        n_rows, plain, model = self.unlabeled.shape[0], self.found, hinted.model
        rows = self.pool.row_numbers[self.pool.unlabeled(self.examples)[:n_rows]]
        scores = model.columns(self.unlabeled) + sample.added(model, rows)
        found = Assessment.of(scores, hinted.loo_scores, plain.y, plain.sampling, plain.relatives).as_scored()
        return self._replace(found=found, result=_cut(found, self.ratio, settings), hinted=hinted)

    @property
    def model(self) -> Model:
        model = (self.hinted or self.ensemble).model
        intercept = np.asarray(model.intercept - self.result.cuts.reshape(model.intercept.shape))
        return replace(model, intercept=intercept, logit_scale=self.result.logit_scale)

    @property
    def held_out(self) -> HeldOut:
        examples, result = self.examples, self.result
        order = np.argsort(examples.row_numbers[: examples.n_judged])
        return HeldOut(examples.row_numbers[order], examples.y[order], result.loo_probabilities[order])


def _cut(found: Assessment, ratio: float | None, settings: AutoSettings) -> Assessment:
    if ratio is not None:
        return found.cut_at(ratio)
    return found.balanced() if settings.goal == "balanced" else found

"""The default method: fit several candidates on a pool, and average them as far as the labels trust each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dtmpm.core.blas import one_blas_thread
from dtmpm.engine.source import NO_NAMES, Groups, Names, Source
from dtmpm.errors import InputError
from dtmpm.learners.auto.candidate import Candidate
from dtmpm.learners.auto.copies import LabeledCopies
from dtmpm.learners.auto.draft import Draft
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.finishing import finished, fit_guided, fit_one_class
from dtmpm.learners.auto.hint_sample import HintSample
from dtmpm.learners.auto.hinted import Hinted, with_hints
from dtmpm.learners.auto.likely_groups import group_warnings
from dtmpm.learners.auto.members import fit_allowed, fit_members
from dtmpm.learners.auto.pool import Pool, draw_pool_and_examples
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.review import unused_guides
from dtmpm.learners.auto.settings import AutoSettings, require_classes
from dtmpm.learners.auto.student import with_embedding
from dtmpm.learners.auto.unjudged import is_confined
from dtmpm.learners.base import NO_HOOKS, Fit, HeldOut, Hooks, write_scores
from dtmpm.learners.hints import in_words
from dtmpm.learners.model import Model
from dtmpm.learners.unfilled import find_unfilled


@one_blas_thread()
def fit_auto(source: Source, settings: AutoSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Decide everything on a pool, drawn in one pass, and label every row in a second."""
    require_classes(source.class_counts, settings, bool(source.guides or hooks.hints))
    pool, examples = draw_pool_and_examples(source, settings.random_state, hooks.reads_all)
    hints = HintSample.draw(source, hooks.hints, pool) if hooks.hints else None
    stages = PoolFit(
        pool, examples, settings, source.names, source.n_labeled, source.guides, source.groups, hints
    )
    fit = replace(stages.fit, model=stages.copies(stages.fit.model).model)
    fit = with_embedding(fit, source, np.union1d(pool.row_numbers, examples.row_numbers))
    write_scores(source, fit.model, hooks.sink)
    return fit


def fit_on_pool(pool: Pool, examples: Examples, settings: AutoSettings, names: Names = NO_NAMES) -> Fit:
    """Fit without a pass, and without a memory of the labelled rows.

    Of two classes, the first may have no label.
    """
    return PoolFit(pool, examples, settings, names).fit


class PoolFit:
    """A fit in two stages, each made when it is first asked for: the `model`, then the whole `fit`.

    The first is enough to rank the pool's rows. The second adds the learning curve, the warnings, and the
    cheap likeness of the model that a long pass needs. Give `n_labeled` if the examples are only a sample
    of the labels. With `guides` or `hints`, any class may have no label.
    """

    def __init__(
        self,
        pool: Pool,
        examples: Examples,
        settings: AutoSettings,
        names: Names = NO_NAMES,
        n_labeled: int = 0,
        guides: Sequence[Candidate] = (),
        groups: Groups | None = None,
        hints: HintSample | None = None,
    ) -> None:
        require_classes(examples.class_counts, settings, bool(guides or hints))
        self._hints = hints
        self._guides, self._groups = guides, groups
        self._given, unlabeled = examples, pool.unlabeled(examples)
        self._unfilled = found = find_unfilled(
            pool.X, unlabeled, examples.X, examples.y, pool.viewed_spans, names
        )
        if found.columns:
            pool = replace(pool, X=found.blanked(pool.X), spans=found.spans)
            examples = replace(examples, X=found.blanked(examples.X))
        self._pool, self._settings, self._names = pool, settings, names
        self._n_labeled, self._examples = n_labeled or len(examples), examples.shuffled(pool.seed)

    @cached_property
    def is_judged(self) -> bool:
        """Whether the labels are of enough classes to say anything of the error."""
        counts = self._examples.class_counts
        if np.count_nonzero(counts) < 2:
            return False
        return bool(counts.all()) or not (
            self._guided and is_confined(self._guided, self._pool.X, self._examples)
        )

    @cached_property
    def _guided(self) -> Ensemble | None:
        members = fit_members(self._pool, self._examples, self._guides) if self._guides else []
        return Ensemble.of(members) if members else None

    @cached_property
    def model(self) -> Model:
        return self._draft.model if self.is_judged else self.fit.model

    @cached_property
    def fit(self) -> Fit:
        if self.is_judged:
            fit = finished(self._draft, self._settings, self._names, self._hints)
            fit.details["explanation"] += unused_guides(self._draft.ensemble, self._guides)
            if self._groups is None:
                fit.warnings.extend(group_warnings(self._pool, self._examples, self._names))
        elif guided := self._hinted if self._hints else self._guided:
            fit = fit_guided(self._pool, guided, self._settings, self._hints)
        elif self._guides:
            raise InputError(
                f"The {self._guides[0].name} give no guesses. Label rows of at least two classes."
            )
        else:
            fit = fit_one_class(self._pool, self._examples, self._settings, self._names)
        if self._hints:
            classes = self._names.of_classes(self._examples.n_classes)
            fit.details["hints"] = checks = self._hints.hints.checks(self._hinted.counts, classes)
            unused = "The hints are left out: the labels do not show that they tell anything."
            fit.details["explanation"] += in_words(checks) + [unused] * (not self._hinted.parts)
        fit.warnings[:0] = self._unfilled.warnings
        if (n_fitted := len(self._examples)) < self._n_labeled:
            fit.warnings.append(
                f"Only {n_fitted:,} of the {self._n_labeled:,} labels, drawn at random, were fitted."
            )
        return fit

    def copies(self, model: Model) -> LabeledCopies:
        """Have the model of either stage remember the labelled rows."""
        return LabeledCopies.of(model, self._given, self._unfilled.left_out(self._given.X.shape[1]))

    @property
    def held_out(self) -> HeldOut:
        """What the model makes of the labels without having seen them. The fit must be `is_judged`."""
        return self._draft.held_out

    @cached_property
    def _draft(self) -> Draft:
        if self._hints and self._hinted.parts:
            return self._plain.with_hints(self._hinted, self._hints, self._settings)
        return self._plain

    @cached_property
    def _hinted(self) -> Hinted:
        assert self._hints is not None
        fit = partial(fit_allowed, self._pool, self._settings)
        taught = self._plain.taught if self.is_judged else None
        return with_hints(self._hints, self._examples, taught, fit, self._pool.seed)

    @cached_property
    def _plain(self) -> Draft:
        relatives = Relatives.of(self._pool, self._examples, self._groups)
        return Draft.of(self._pool, self._examples, self._settings, self._guides, relatives)

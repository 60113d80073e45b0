"""The default method: fit several candidates on a pool, and average them as far as the labels trust each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.blas import one_blas_thread
from dtmpm.core.spans import TABLE_SPAN
from dtmpm.engine.source import NO_NAMES, Groups, Names, Source
from dtmpm.errors import InputError, Remedy, SettingError
from dtmpm.learners.auto.apart import fit_apart
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.candidate import Candidate, Component, Predictor, Task
from dtmpm.learners.auto.candidates import CANDIDATES, PRIORS, auditioned
from dtmpm.learners.auto.cascade import CASCADE_ROWS, anchors_apart, with_cascade
from dtmpm.learners.auto.copies import LabeledCopies
from dtmpm.learners.auto.curve import learning_curve
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.hinted import Hinted, HintSample, Taught, with_hints
from dtmpm.learners.auto.likely_groups import group_warnings
from dtmpm.learners.auto.linear import REGS
from dtmpm.learners.auto.mixture import is_mixture, with_mixture
from dtmpm.learners.auto.one_class import with_other_class
from dtmpm.learners.auto.pool import Pool, draw_pool_and_examples
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.review import explain, leak_warnings, ratio_warnings, result_warnings, unused_guides
from dtmpm.learners.auto.sampling import Sampling
from dtmpm.learners.auto.student import with_embedding, with_student
from dtmpm.learners.auto.unjudged import fit_unjudged, is_confined
from dtmpm.learners.base import NO_HOOKS, Fit, HeldOut, Hooks, write_scores
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.hints import in_words
from dtmpm.learners.model import Model
from dtmpm.learners.one_vs_rest import require_two_classes
from dtmpm.learners.unfilled import find_unfilled

GOALS = ("accuracy", "balanced")

_ASSESSED_ROWS = 3_000


@dataclass(frozen=True, kw_only=True)
class AutoSettings:
    reg: float | str = "auto"
    class_ratio: float | str = "auto"
    goal: str = "accuracy"
    curved: bool = True
    random_state: int = 0

    def __post_init__(self) -> None:
        require_number("reg", self.reg, words=["auto"])
        if not isinstance(self.reg, str) and not 1e-6 <= self.reg <= 1e6:
            raise SettingError("reg", f"must lie between 1e-6 and 1e6 for the auto method, not {self.reg!r}.")
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_choice("goal", self.goal, GOALS)
        if self.goal != "accuracy" and self.class_ratio != "auto":
            raise SettingError("goal", "and a class ratio both place the cut. Leave one out.")
        if not isinstance(self.curved, bool | np.bool_):
            raise SettingError("curved", f"must be true or false, not {self.curved!r}.")
        require_count("random_state", self.random_state, least=0)


@one_blas_thread()
def fit_auto(source: Source, settings: AutoSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Decide everything on a pool, drawn in one pass, and label every row in a second."""
    _require_classes(source.class_counts, settings, bool(source.guides or hooks.hints))
    pool, examples = draw_pool_and_examples(source, settings.random_state, hooks.reads_all)
    hints = HintSample.draw(source, hooks.hints, pool.seed) if hooks.hints else None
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
        _require_classes(examples.class_counts, settings, bool(guides or hints))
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
        members = _fit_members(self._pool, self._examples, self._guides) if self._guides else []
        return Ensemble.of(members) if members else None

    @cached_property
    def model(self) -> Model:
        return self._draft.model if self.is_judged else self.fit.model

    @cached_property
    def fit(self) -> Fit:
        if self.is_judged:
            fit = _finished(self._draft, self._settings, self._names)
            fit.details["explanation"] += unused_guides(self._draft.ensemble, self._guides)
            if self._groups is None:
                fit.warnings.extend(group_warnings(self._pool, self._examples, self._names))
        elif guided := self._hinted if self._hints else self._guided:
            fit = _fit_guided(self._pool, guided, self._settings)
        elif self._guides:
            raise InputError(
                f"The {self._guides[0].name} give no guesses. Label rows of at least two classes."
            )
        else:
            fit = _fit_one_class(self._pool, self._examples, self._settings, self._names)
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
    def _draft(self) -> "_Draft":
        if self._hints and self._hinted.parts:
            return self._plain.with_hints(self._hinted, self._hints, self._settings)
        return self._plain

    @cached_property
    def _hinted(self) -> Hinted:
        assert self._hints is not None
        fit = partial(_fit_allowed, self._pool, self._settings)
        taught = self._plain.taught if self.is_judged else None
        return with_hints(self._hints, self._examples, taught, fit, self._pool.seed)

    @cached_property
    def _plain(self) -> "_Draft":
        relatives = Relatives.of(self._pool, self._examples, self._groups)
        return _Draft.of(self._pool, self._examples, self._settings, self._guides, relatives)


class _Draft(NamedTuple):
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
    ) -> "_Draft":
        ensemble, given = _fit_allowed(pool, settings, examples, guides, relatives), settings.class_ratio
        ratio = None if given == "auto" else float(examples.y.mean() if isinstance(given, str) else given)
        # A given ratio is kept on the whole pool; an estimate needs fewer rows.
        unlabeled = pool.X[pool.unlabeled(examples)[: _ASSESSED_ROWS if ratio is None else None]]
        found = assess(ensemble, pool, examples, unlabeled, relatives)
        return cls(pool, examples, ensemble, unlabeled, found, _cut(found, ratio, settings), ratio)

    @property
    def taught(self) -> Taught:
        found = self.found
        return Taught.of(self.ensemble.model, found.loo_scores, found.cuts, found.logit_scale)

    def with_hints(self, hinted: Hinted, sample: HintSample, settings: AutoSettings) -> "_Draft":
        n_rows, plain, model = self.unlabeled.shape[0], self.found, hinted.model
        rows = self.pool.row_numbers[self.pool.unlabeled(self.examples)[:n_rows]]
        scores = model.with_hints(model.scores(self.unlabeled), rows, sample.at(rows))
        scores = scores.reshape(n_rows, self.examples.n_scores)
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


def _require_classes(counts: Sequence[int] | Ints, settings: AutoSettings, is_guided: bool) -> None:
    if settings.class_ratio == "labels" or not (is_guided or (len(counts) == 2 and counts[1])):
        require_two_classes(counts)
    if len(counts) > 2 and settings.class_ratio != "auto":
        raise InputError(
            f"A class ratio can be given only for two classes, and there are {len(counts)}. Leave it out, or",
            Remedy("positive", when="to set one class against the rest"),
        )


def _finished(draft: _Draft, settings: AutoSettings, names: Names) -> Fit:
    pool, examples, ensemble, unlabeled, found, result, ratio, hinted = draft
    baseline = found.with_scores(_scores(ensemble.baseline, unlabeled), ensemble.baseline.loo_scores)
    details: dict[str, Any] = {"learning_curve": [] if hinted else learning_curve(ensemble, found)}
    warnings = list(leak_warnings(pool, examples, names))
    if ratio is not None:
        details["class_ratio"] = ratio
        warnings += ratio_warnings(ratio, found.shares.intervals[1])
    elif settings.goal == "balanced":
        baseline = baseline.balanced()
    if not isinstance(settings.reg, str):
        details["reg"] = float(settings.reg)
    warnings += result_warnings(result, baseline, examples.class_counts, names.of_classes(examples.n_classes))
    parts = hinted.among(ensemble.parts) if hinted else ensemble.parts
    details = _details(ensemble, parts, result, baseline, len(examples)) | details
    fit = Fit(
        draft.model if hinted else _for_a_pass(draft.model, ensemble, pool),
        1,
        True,
        [],
        details,
        warnings,
        draft.held_out,
    )
    return with_student(fit, pool)


def _fit_one_class(pool: Pool, examples: Examples, settings: AutoSettings, names: Names) -> Fit:
    given = None if isinstance(settings.class_ratio, str) else float(settings.class_ratio)
    completed, share = with_other_class(pool, examples, partial(_fit_allowed, pool, settings), given)
    fit = _finished(_Draft.of(pool, completed.shuffled(pool.seed), settings), settings, names)
    name = names.of_classes(2)[1]
    assumption = (
        f"Only one class, {name!r}, has labels. The result assumes that they are typical of it, and that the "
        f"rows most like them are nearly all {name!r}; it then holds about {share:.0%} of the rows. The "
        "error cannot be checked until rows of another class are labelled; `dtmpm suggest` finds some."
    )
    unknown = {name: [0.0, 1.0] for name in ("ratio_interval", "error_interval", "baseline_interval")}
    details = fit.details | unknown | {"explanation": [assumption], "learning_curve": []}
    return replace(fit, details=details, warnings=[assumption], held_out=None)


def _fit_guided(pool: Pool, guided: Ensemble | Hinted, settings: AutoSettings) -> Fit:
    ratio = None if isinstance(settings.class_ratio, str) else float(settings.class_ratio)
    is_balanced = settings.goal == "balanced"
    return with_student(fit_unjudged(guided.model, guided.parts, pool.X, ratio, is_balanced), pool)


def _fit_allowed(
    pool: Pool,
    settings: AutoSettings,
    examples: Examples,
    guides: Sequence[Candidate] = (),
    relatives: Relatives | None = None,
) -> Ensemble:
    # Whoever sets the noise level is tuning the linear models, and would not see it among the others.
    is_free = isinstance(settings.reg, str)
    candidates = [each for each in CANDIDATES if not each.is_curved or (settings.curved and is_free)]
    candidates += guides
    if is_free:
        return with_mixture(fit_ensemble(pool, examples, candidates, relatives=relatives))
    return fit_ensemble(pool, examples, candidates, [float(settings.reg)], relatives)


def _for_a_pass(model: Model, ensemble: Ensemble, pool: Pool) -> Model:
    if pool.n_rows < CASCADE_ROWS:
        return model
    views, apart = [predictor.view for predictor, _ in ensemble.used if predictor.maps], anchors_apart(model)
    if apart is not model:
        views.insert(0, ensemble.used[0][0].view)
    if {view.span.kind for view in views} != {TABLE_SPAN}:
        return model
    return with_cascade(apart, len(views), views[0], pool.X[pool.order], pool.seed)


def fit_ensemble(
    pool: Pool,
    examples: Examples,
    candidates: Sequence[Candidate],
    regs: Sequence[float] = REGS,
    relatives: Relatives | None = None,
) -> Ensemble:
    """The examples must be in random order."""
    # Many relatives move the weights as if they were many labels, which would flatter the estimate.
    folds = [rows for _, rows in relatives.folds(examples.y)] if relatives else []
    return Ensemble.of(_fit_members(pool, examples, candidates, regs, relatives), folds)


def _fit_members(
    pool: Pool,
    examples: Examples,
    candidates: Sequence[Candidate],
    regs: Sequence[float] = REGS,
    relatives: Relatives | None = None,
) -> list[tuple[Candidate, Task, Predictor]]:
    tasks = [Task(view, examples, regs, pool.n_rows, pool.seed, pool) for view in pool.views]
    return [
        (candidate, task, predictor)
        for task in tasks
        for candidate in auditioned(task, [each for each in candidates if task.view.span.kind in each.kinds])
        if (predictor := fit_apart(candidate, task, relatives))
    ]


def assess(
    ensemble: Ensemble, pool: Pool, examples: Examples, unlabeled: Matrix, relatives: Relatives | None = None
) -> Assessment:
    y = examples.y[: examples.n_judged]
    sampling = Sampling.of(pool, examples)
    found = Assessment.of(_scores(ensemble, unlabeled), ensemble.loo_scores, y, sampling, relatives)
    return found.as_scored() if is_mixture(ensemble) else found


def assess_linear(pool: Pool, examples: Examples, unlabeled: Matrix) -> Assessment:
    """Say what the priors alone make of some rows. The papers' methods take their defaults from this."""
    examples = examples.shuffled(pool.seed)
    return assess(with_mixture(fit_ensemble(pool, examples, [PRIORS])), pool, examples, unlabeled)


def _scores(ensemble: Ensemble, X: Matrix) -> Floats:
    return ensemble.model.scores(X).reshape(X.shape[0], ensemble.loo_scores.shape[1])


def _details(
    ensemble: Ensemble, parts: Sequence[Component], result: Assessment, baseline: Assessment, n_labels: int
) -> dict[str, Any]:
    shares = result.shares
    columns = [predictor.view.preparation.description for predictor in ensemble.predictors]
    return {
        "reg": ensemble.predictors[0].reg,
        "class_ratio": shares.values[1].item() if len(shares.values) == 2 else shares.values.tolist(),
        "ratio_interval": (shares.intervals[1] if len(shares.values) == 2 else shares.intervals).tolist(),
        "class_shares": shares.values.tolist(),
        "error_estimate": result.error.value,
        "error_interval": list(result.error.interval),
        "baseline_error": baseline.error.value,
        "baseline_interval": list(baseline.error.interval),
        "chosen": parts[0].name,
        "candidates": [
            {"name": part.name, "weight": round(part.share, 4), "held_out_loss": round(part.loss, 4)}
            for part in parts
        ],
        "explanation": [*dict.fromkeys(columns), *explain(parts, result, baseline, n_labels)],
    }

"""The transductive minimax probability machine, in a number of passes that does not grow with its rounds."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import project
from dtmpm.core.mpm import worst_case_bound
from dtmpm.core.ranking import cut_after
from dtmpm.engine.sample import Sample
from dtmpm.engine.select import cut_at_rank
from dtmpm.engine.source import Source
from dtmpm.errors import InputError, Remedy
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks, write_scores
from dtmpm.learners.calibration import fit_sharpness
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.choices import choose_tmpm_problem
from dtmpm.learners.model import Model
from dtmpm.learners.mpm import EQUAL_MEANS, RegularisedSettings, class_moments
from dtmpm.learners.one_vs_rest import fit_classes, require_two_classes
from dtmpm.learners.space import Space, fit_space
from dtmpm.learners.tmpm.band import Claim, merged, review
from dtmpm.learners.tmpm.boundary import Boundary
from dtmpm.learners.tmpm.checkpoint import load_start, save_start
from dtmpm.learners.tmpm.rounds import Problem, Training, train_on_sample
from dtmpm.learners.tmpm.start import Gauge, Start, find_start, score_unlabeled

MAX_REVIEWS = 12


@dataclass(frozen=True, kw_only=True)
class TMPMSettings(RegularisedSettings):
    class_ratio: float | str = "auto"
    label_share: float = 0.0
    switching: str = "bulk"
    max_iter: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_number("label_share", self.label_share, zero=True, below=1)
        require_choice("switching", self.switching, ["bulk", "pairs"])
        require_count("max_iter", self.max_iter)


def fit_tmpm(source: Source, settings: TMPMSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    require_two_classes(source.class_counts)
    if len(source.class_counts) > 2 and not isinstance(settings.class_ratio, str):
        raise InputError(
            f"A numeric class ratio needs two classes, and there are {len(source.class_counts)}. "
            "Use 'auto' or 'labels', or",
            Remedy("positive", when="to set one class against the rest"),
        )
    return fit_tmpm_in(fit_space(source, settings), source, settings, hooks)


def fit_tmpm_in(space: Space, source: Source, settings: TMPMSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Fit in a feature space that is already made."""
    if settings.switching == "pairs" and not space.sample.is_whole:
        raise InputError(
            f"switching='pairs' needs all {source.n_rows:,} rows in memory, and the limit at this width is "
            f"about {len(space.sample.y):,}. Use switching='bulk'."
        )
    return fit_classes(partial(_fit_two_classes, settings), source, space, hooks)


def _fit_two_classes(settings: TMPMSettings, source: Source, space: Space, hooks: Hooks) -> Fit:
    template = Problem(
        class_ratio=source.class_counts[1] / source.n_labeled,
        reg=1.0,
        reg_kind=settings.reg_kind_in(space),
        smoothing=space.smoothing,
        label_share=settings.label_share,
        max_rounds=settings.max_iter,
        pairwise=settings.switching == "pairs",
    )
    problem, choices = choose_tmpm_problem(space.sample, template, settings.reg, settings.class_ratio)
    learn = _fit_in_memory if space.sample.is_whole or source.n_unlabeled == 0 else _fit_in_passes
    training, model, converged = learn(source, space, problem, hooks)
    separation = training.separation
    details = {
        "reg": problem.reg,
        "class_ratio": problem.class_ratio,
        **choices,
        "kappa": separation.kappa,
        "bound": worst_case_bound(separation.kappa),
        "minimax_intercept": separation.intercept,
    }
    warnings = [] if separation.weights.any() else [EQUAL_MEANS]
    if not converged:
        limit = (
            f"max_iter={settings.max_iter} rounds"
            if training.out_of_rounds
            else f"{MAX_REVIEWS} checking passes"
        )
        warnings.append(
            f"TMPM stopped at its limit of {limit} with labels left to switch. The last model is the best."
        )
    return Fit(model, len(training.history), converged, training.history, details, warnings)


def _fit_in_memory(
    source: Source, space: Space, problem: Problem, hooks: Hooks
) -> tuple[Training, Model, bool]:
    if space.sample.is_whole:
        training, band = train_on_sample(space.sample, problem)
        scores, count = project(band.X, training.weights), int(band.assigned.sum())
        intercept = Boundary.after(scores, count).intercept if len(scores) else training.separation.intercept
    else:
        negative, positive, _ = class_moments(space)
        training = Training.begin(problem, positive, negative, np.zeros(len(positive.mean)))
        intercept = training.separation.intercept
    model = _model(space, training, intercept)
    write_scores(source, model, hooks.sink)
    return training, model, not training.out_of_rounds


def _fit_in_passes(
    source: Source, space: Space, problem: Problem, hooks: Hooks
) -> tuple[Training, Model, bool]:
    """Settle the band, then review the other rows; those that object join the next band."""
    gauge = _gauge(space.sample)
    state = load_start(hooks.checkpoint, space.source, problem) or find_start(
        space.source, space.sample, problem, gauge
    )
    training = state.training
    while state.reviews < MAX_REVIEWS:
        before = state.band.assigned.copy()
        training.settle(state.band)
        state.rule = state.rule.updated(state.band.row_numbers, before, state.band.assigned)
        save_start(hooks.checkpoint, state)
        model = _review(source, space, state, gauge, hooks)
        if model is not None:
            return training, model, not training.out_of_rounds
        if training.out_of_rounds:
            break
    model = _model(space, training, _intercept_by_selection(space.source, training, gauge))
    write_scores(source, model, hooks.sink)
    return training, model, False


def _review(source: Source, space: Space, state: Start, gauge: Gauge, hooks: Hooks) -> Model | None:
    """Return the finished model, or else None after renewing the band."""
    training, band = state.training, state.band
    scores, count = project(band.X, training.weights), int(band.assigned.sum())
    boundary = Boundary.after(scores, count)
    stuck = boundary.strays(scores, band.assigned)
    stuck_scores = np.sort(scores[stuck & band.assigned]), np.sort(scores[stuck & ~band.assigned])
    claim = Claim(state.rule, band.row_numbers, training.separation, boundary, *stuck_scores)
    cut = cut_after(scores, band.row_numbers, min(max(count, 1), len(scores)))
    net = gauge.recruiting_net(claim, cut, state.reach, state.reviews)
    guessed = boundary.joined(gauge.tied_lead(claim)).intercept
    model = _model(space, training, guessed)
    result = review(space.source, claim, net, model, hooks.sink)
    state.reviews += 1
    if result.n_objections:
        state.band = band = band[stuck | net.window.holds(scores, band.row_numbers)]
        state.band = merged([band, result.recruits])
        return None
    # Only now is it known which side holds most of a tie that reaches beyond the band.
    intercept = boundary.joined(result.tied_lead).intercept
    if intercept != guessed:
        model = _model(space, training, intercept)
        write_scores(source, model, hooks.sink)
    return model


def _intercept_by_selection(source: Source, training: Training, gauge: Gauge) -> float:
    n_positive = training.problem.n_positive(source.n_unlabeled)
    cut = cut_at_rank(source, partial(score_unlabeled, training.weights), n_positive)
    tied = gauge.row_numbers[project(gauge.X, training.weights) == cut.score]
    tied_lead = 2 * np.count_nonzero(tied <= cut.row) - len(tied)
    return Boundary(cut.score, cut.score, int(tied_lead), margin=0.0).intercept


def _gauge(sample: Sample) -> Gauge:
    unlabeled = ~sample.labeled
    return Gauge(sample.X[unlabeled], sample.row_numbers[unlabeled], sample.n_unlabeled, sample.seed)


def _model(space: Space, training: Training, intercept: float) -> Model:
    scores = project(space.sample.X, training.weights) + intercept
    return Model(space.maps, training.weights, np.array(intercept), fit_sharpness(scores, space.sample.y))

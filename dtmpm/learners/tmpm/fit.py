"""The transductive minimax probability machine, in a number of passes that does not grow with its rounds."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dtmpm.core.arrays import project
from dtmpm.core.blas import one_blas_thread
from dtmpm.core.mpm import worst_case_bound
from dtmpm.engine.select import cut_at_rank
from dtmpm.engine.source import Source
from dtmpm.errors import InputError, Remedy
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks, write_scores
from dtmpm.learners.calibration import fit_logit_scale
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.choices import choose_tmpm_problem
from dtmpm.learners.model import Model
from dtmpm.learners.mpm import EQUAL_MEANS, RegularisedSettings, class_moments
from dtmpm.learners.one_vs_rest import fit_classes, require_two_classes
from dtmpm.learners.rounds import Problem, Training
from dtmpm.learners.space import Space, fit_space
from dtmpm.learners.tmpm.band import ConvergenceCheck, Review, RowFilter, review
from dtmpm.learners.tmpm.boundary import Boundary
from dtmpm.learners.tmpm.checkpoint import load_start, save_start
from dtmpm.learners.tmpm.quantiles import ROOMY, QuantileSample
from dtmpm.learners.tmpm.search import train_from_best_start
from dtmpm.learners.tmpm.start import Start, find_start, score_unlabeled

MAX_REVIEWS = 12


@dataclass(frozen=True, kw_only=True)
class TMPMSettings(RegularisedSettings):
    class_ratio: float | str = "auto"
    label_share: float = 0.0
    start: str = "search"
    switching: str = "bulk"
    max_iter: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_number("label_share", self.label_share, zero=True, below=1)
        require_choice("start", self.start, ["search", "mpm"])
        require_choice("switching", self.switching, ["bulk", "pairs"])
        require_count("max_iter", self.max_iter)


@one_blas_thread()
def fit_tmpm(source: Source, settings: TMPMSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    require_two_classes(source.class_counts)
    if len(source.class_counts) > 2 and not isinstance(settings.class_ratio, str):
        raise InputError(
            f"A numeric class ratio needs two classes, and there are {len(source.class_counts)}. "
            "Use 'auto' or 'labels', or",
            Remedy("positive", when="to set one class against the rest"),
        )
    return fit_tmpm_in(fit_space(source, settings, hooks.reads_all), source, settings, hooks)


def fit_tmpm_in(space: Space, source: Source, settings: TMPMSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Fit in a feature space that is already made."""
    if settings.switching == "pairs" and not space.sample.is_whole:
        raise InputError(
            f"switching='pairs' needs all {source.n_rows:,} rows in memory, and the limit at this width is "
            f"about {len(space.sample.y):,}. Use switching='bulk'."
        )
    return fit_classes(partial(_fit_two_classes, settings), source, space, hooks)


def _fit_two_classes(settings: TMPMSettings, source: Source, space: Space, hooks: Hooks) -> Fit:
    # The search weighs each column by its own variance, which suits only the user's own columns.
    searches = (space.reg_kind, space.smoothing is None, settings.switching) == ("diagonal", True, "bulk")
    template = Problem(
        class_ratio=source.class_counts[1] / source.n_labeled,
        reg=1.0,
        reg_kind=settings.reg_kind_in(space),
        smoothing=space.smoothing,
        label_share=settings.label_share,
        max_rounds=settings.max_iter,
        pairwise=settings.switching == "pairs",
        start=settings.start if searches else "mpm",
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
        training, band = train_from_best_start(space.sample, problem)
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
    sample = space.sample
    quantiles = QuantileSample(
        sample.unlabeled_X, sample.row_numbers[~sample.labeled], sample.n_unlabeled, sample.seed
    )
    state = load_start(hooks.checkpoint, space.source, problem) or find_start(
        space.source, sample, problem, quantiles
    )
    training = state.training
    while state.reviews < MAX_REVIEWS:
        state.settle()
        save_start(hooks.checkpoint, state)
        model = _review(source, space, state, quantiles, hooks)
        if model is not None:
            return training, model, not training.out_of_rounds
        if training.out_of_rounds:
            break
    model = _model(space, training, _intercept_by_selection(space.source, training, quantiles))
    write_scores(source, model, hooks.sink)
    return training, model, False


def _review(
    source: Source, space: Space, state: Start, quantiles: QuantileSample, hooks: Hooks
) -> Model | None:
    """Return the finished model, or else None after renewing the band."""
    models = []

    def review_all(check: ConvergenceCheck, row_filter: RowFilter) -> Review:
        guessed = check.boundary.joined(quantiles.tied_lead(check)).intercept
        models.append(_model(space, state.training, guessed))
        found = review(space.source, check, row_filter, models[-1], hooks.sink)
        # Only now is it known which side holds most of a tie that reaches beyond the band.
        intercept = check.boundary.joined(found.tied_lead).intercept
        if not found.n_objections and intercept != guessed:
            models.append(_model(space, state.training, intercept))
            write_scores(source, models[-1], hooks.sink)
        return found

    # The first review seldom objects, so it is not worth many recruits.
    reach = min(state.reach, quantiles.reach_of(ROOMY if state.reviews else 1))
    agreed = state.reviewed(quantiles, reach, state.reviews, review_all)
    state.reviews += 1
    return models[-1] if agreed else None


def _intercept_by_selection(source: Source, training: Training, quantiles: QuantileSample) -> float:
    n_positive = training.problem.n_positive(source.n_unlabeled)
    cut = cut_at_rank(source, partial(score_unlabeled, training.weights), n_positive)
    tied = quantiles.row_numbers[project(quantiles.X, training.weights) == cut.score]
    tied_lead = 2 * np.count_nonzero(tied <= cut.row) - len(tied)
    return Boundary(cut.score, cut.score, int(tied_lead), margin=0.0).intercept


def _model(space: Space, training: Training, intercept: float) -> Model:
    scores = project(space.sample.X, training.weights) + intercept
    return Model(space.maps, training.weights, np.array(intercept), fit_logit_scale(scores, space.sample.y))

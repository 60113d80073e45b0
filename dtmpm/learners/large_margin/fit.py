"""Large-margin semi-supervised learning (Wang and Shen, JMLR 8, 2007).

Minimises C1 sum L(y f) + C2 mean U(g) + C3 |f - g|^2 / 2 + |g|^2 / 2: g looks for a gap among the
unlabelled rows, and the classifier f fits the labels while staying near g.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats, Matrix, project
from dtmpm.core.blas import one_blas_thread
from dtmpm.core.dc import WIDTHS, descend
from dtmpm.engine.sample import Sample
from dtmpm.engine.source import Block, Source
from dtmpm.errors import InputError, Remedy
from dtmpm.learners.base import NO_HOOKS, Checkpoint, Fit, Hooks, Sink, write_scores
from dtmpm.learners.calibration import fit_logit_scale
from dtmpm.learners.large_margin.band import BAND_WIDTH, StandIns
from dtmpm.learners.large_margin.problem import Design, Formulation, fit_coordinates
from dtmpm.learners.large_margin.refine import MAX_PASSES, refine
from dtmpm.learners.large_margin.settings import LargeMarginSettings
from dtmpm.learners.large_margin.starts import start_functions
from dtmpm.learners.large_margin.tuning import GridPoint, candidates, choose, estimate_errors
from dtmpm.learners.model import Model
from dtmpm.learners.one_vs_rest import fit_classes, require_two_classes
from dtmpm.learners.space import Space, fit_space

_FIRST_ROWS = 5_000
_GROWTH = 5
_COLLAPSED_SHARE = 0.001
_COLLAPSE_ROWS = 20  # Fewer unlabelled rows than this may well all be of one class.
_COLLAPSED = (
    "The solution has collapsed: all or nearly all unlabelled rows went to one class. "
    "Give class_ratio (--ratio) to hold the balance, raise C1, or lower C3."
)


@one_blas_thread()
def fit_large_margin(source: Source, settings: LargeMarginSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    require_two_classes(source.class_counts)
    if len(source.class_counts) > 2 and settings.class_ratio not in (None, "labels"):
        raise InputError(
            f"class_ratio is the share of one class in two, and there are {len(source.class_counts)}. "
            "Use 'labels', or",
            Remedy("positive", when="to set one class against the rest"),
        )
    return fit_large_margin_in(fit_space(source, settings, hooks.reads_all), source, settings, hooks)


def fit_large_margin_in(
    space: Space, source: Source, settings: LargeMarginSettings, hooks: Hooks = NO_HOOKS
) -> Fit:
    """Fit in a feature space that is already made."""
    return fit_classes(partial(_fit_two_classes, settings), source, space, hooks)


def _fit_two_classes(settings: LargeMarginSettings, source: Source, space: Space, hooks: Hooks) -> Fit:
    sample, checkpoint = space.sample, hooks.checkpoint
    formulation = formulate(space, settings)
    chosen, tuning = _tune(sample, formulation, settings, checkpoint)
    on_sample = _remembered(
        checkpoint, "large-margin-sample", partial(_fit_sample, sample, formulation, chosen, settings)
    )
    point, values, converged = on_sample["point"], on_sample["values"], on_sample["converged"]
    make_model, is_written = partial(_model, space, formulation), False
    if not sample.is_whole:
        stand_ins = StandIns(space, formulation, chosen.costs)
        progress, is_written = refine(
            stand_ins,
            point,
            settings,
            checkpoint,
            lambda at: hooks.sink and partial(_write, make_model(at), hooks.sink),
        )
        point, values, converged = progress.best, progress.values, progress.converged
    model = make_model(point)
    if not is_written:
        write_scores(source, model, hooks.sink)
    scores = project(sample.X, model.weights) + model.intercept
    warnings = [] if converged else [_limit_warning(len(values) - 1, settings)]
    return Fit(
        model,
        rounds=max(len(values) - 1, 1),
        converged=bool(converged),
        history=[{"objective": float(value)} for value in values],
        details={
            **chosen._asdict(),
            "class_ratio": formulation.ratio,
            "objective": float(values[-1]),
            **tuning,
        },
        warnings=[*warnings, _COLLAPSED] if has_collapsed(scores[~sample.labeled]) else warnings,
    )


def _model(space: Space, formulation: Formulation, point: Floats) -> Model:
    weights, intercept = formulation.coordinates.f(point)
    scores = project(space.sample.X, weights) + intercept
    return Model(space.maps, weights, np.array(intercept), fit_logit_scale(scores, space.sample.y))


def _write(model: Model, sink: Sink, block: Block, mapped: Matrix) -> None:
    sink(block, model, project(mapped, model.weights) + model.intercept)


def formulate(space: Space, settings: LargeMarginSettings) -> Formulation:
    source, ratio = space.source, settings.class_ratio if space.source.n_unlabeled else None
    share = source.class_counts[1] / source.n_labeled if isinstance(ratio, str) else ratio
    coordinates = fit_coordinates(space, standardize=settings.standardize, balanced=share is not None)
    return Formulation(coordinates, settings.margin_loss, share)


def _remembered(
    checkpoint: Checkpoint | None, name: str, compute: Callable[[], Mapping[str, Any]]
) -> Mapping[str, Any]:
    if checkpoint and (state := checkpoint.load(name)):
        return state
    state = compute()
    if checkpoint:
        checkpoint.save(name, state)
    return state


def _tune(
    sample: Sample, formulation: Formulation, settings: LargeMarginSettings, checkpoint: Checkpoint | None
) -> tuple[GridPoint, dict[str, Any]]:
    grid = candidates(settings)
    if not settings.tunes:
        return grid[0], {"estimated_error": None, "tuning": []}

    def collapses(candidate: GridPoint) -> bool:
        part = sample.thinned(_FIRST_ROWS)
        weights, intercept = formulation.coordinates.f(
            _fit_sample(part, formulation, candidate, settings)["point"]
        )
        return has_collapsed(project(part.X[~part.labeled], weights) + intercept)

    def search() -> dict[str, Any]:
        errors = estimate_errors(sample, formulation, settings)
        return {"errors": errors, "best": choose(grid, errors, collapses)}

    found = _remembered(checkpoint, "large-margin-tuning", search)
    errors, best = found["errors"], found["best"]
    table = [{**c._asdict(), "estimated_error": float(error)} for c, error in zip(grid, errors, strict=True)]
    return grid[best], {"estimated_error": float(errors[best]), "tuning": table}


def _fit_sample(
    sample: Sample, formulation: Formulation, chosen: GridPoint, settings: LargeMarginSettings
) -> dict[str, Any]:
    """Descend on ever larger parts of the sample, so that most rounds are made on few rows."""
    size, part = _FIRST_ROWS, sample.thinned(_FIRST_ROWS)
    rows = Design.of_sample(part, formulation.coordinates)
    functions = start_functions(
        chosen.start, rows, rows.signs[None], formulation.ratio, settings.random_state
    )
    points, widths, max_iter = formulation.points(functions), WIDTHS, settings.max_iter
    # Until g has turned towards a gap, its intercept would rather carry the boundary out of the data.
    pinned: int | None = formulation.coordinates.intercept_position
    while True:
        if part.is_whole:
            max_iter = settings.max_iter
        descent = descend(
            formulation.objective(rows, chosen.costs),
            points,
            tol=settings.tol,
            max_iter=max_iter,
            widths=[width for width in widths if part.is_whole or width >= BAND_WIDTH],
            pinned=pinned,
        )
        if part is sample:
            break
        size, points, widths, pinned = size * _GROWTH, descent.points, WIDTHS[1:], None
        part, max_iter = sample.thinned(size), max_iter // _GROWTH + 1
        rows = Design.of_sample(part, formulation.coordinates)
    values = np.concatenate(descent.values)
    return {"point": descent.points[0], "values": values, "converged": bool(descent.converged[0])}


def _limit_warning(rounds: int, settings: LargeMarginSettings) -> str:
    limit, fix = f"max_iter={settings.max_iter} rounds", "max_iter"
    if rounds < settings.max_iter:
        limit, fix = f"{MAX_PASSES} refining passes", "tol"
    return (
        f"Large-margin learning stopped at its limit of {limit} before it had converged, "
        f"and returns the best solution so far. Raise {fix} to let it finish."
    )


def has_collapsed(unlabeled_scores: Floats) -> bool:
    positive = unlabeled_scores > 0
    return len(positive) >= _COLLAPSE_ROWS and not _COLLAPSED_SHARE < positive.mean() < 1 - _COLLAPSED_SHARE

"""The default method: average a few priors shaped by the unlabelled rows, as far as the labels trust each."""

from dataclasses import dataclass, replace

import numpy as np

from dtmpm.engine.sample import Sample, draw_sample
from dtmpm.engine.source import Source
from dtmpm.errors import InputError
from dtmpm.learners.auto.average import REGS
from dtmpm.learners.auto.columns import prepare
from dtmpm.learners.auto.priors import build_priors
from dtmpm.learners.auto.review import doubts, explain, ratio_doubts
from dtmpm.learners.auto.verdict import reach_verdict, usable_labels
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks, write_scores
from dtmpm.learners.checks import require_count, require_number
from dtmpm.learners.one_vs_rest import require_two_classes
from dtmpm.learners.space import WIDE_COLUMNS, require_room_for_sample

SAMPLE_ROWS = 10_000

_SAMPLE_VALUES = 2**24
_SAMPLE_COPIES = 5


@dataclass(frozen=True, kw_only=True)
class AutoSettings:
    reg: float | str = "auto"
    class_ratio: float | str = "auto"
    random_state: int = 0

    def __post_init__(self) -> None:
        require_number("reg", self.reg, words=["auto"])
        if not isinstance(self.reg, str) and not 1e-6 <= self.reg <= 1e6:
            raise InputError(f"reg must lie between 1e-6 and 1e6 for the auto method, not {self.reg!r}.")
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_count("random_state", self.random_state, least=0)


def fit_auto(source: Source, settings: AutoSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Decide everything on a sample, drawn in one pass, and label every row in a second."""
    require_two_classes(source)
    if len(source.class_counts) > 2 and settings.class_ratio != "auto":
        raise InputError(
            f"A class ratio can be given only for two classes, and there are {len(source.class_counts)}. "
            "Leave it out, or set one class against the rest (--positive)."
        )
    fit = _fit_sample(draw_sample(source, _sample_rows(source), settings.random_state), settings)
    write_scores(source, fit.model, hooks.sink)
    return fit


def _sample_rows(source: Source) -> int:
    if source.is_sparse and source.n_outputs > WIDE_COLUMNS:
        return SAMPLE_ROWS
    rows = int(np.clip(_SAMPLE_VALUES // source.n_outputs, 1_000, SAMPLE_ROWS))
    held = min(rows, source.n_unlabeled) + sum(min(rows, count) for count in source.class_counts)
    require_room_for_sample(held, source.n_outputs, _SAMPLE_COPIES)
    return rows


def _fit_sample(sample: Sample, settings: AutoSettings) -> Fit:
    sample, rows = usable_labels(sample)
    priors = build_priors(prepare(sample.X, rows, sample.seed), sample.seed)
    regs = REGS if isinstance(settings.reg, str) else [float(settings.reg)]
    verdict, warnings = reach_verdict(sample, rows, priors, regs), []
    n_labeled, given = sum(sample.class_counts), settings.class_ratio
    two_classes = len(sample.class_counts) == 2
    ratio = verdict.estimates[0].ratio
    if given != "auto":
        ratio = sample.class_counts[1] / n_labeled if isinstance(given, str) else float(given)
        verdict, warnings = verdict.cut_at(ratio), ratio_doubts(ratio, verdict.estimates[0].interval)
    average, result, baseline = verdict.average, verdict.assess(), verdict.assess_baseline()
    model = priors.model(average.weights, average.intercept - verdict.cuts, sample.X)
    intervals = [list(estimate.interval) for estimate in verdict.estimates]
    details = {
        "reg": average.reg if isinstance(settings.reg, str) else float(settings.reg),
        "class_ratio": ratio if two_classes else verdict.ratios.tolist(),
        "ratio_interval": intervals[0] if two_classes else intervals,
        "error_estimate": result.error,
        "error_interval": list(result.interval),
        "baseline_error": baseline.error,
        "baseline_interval": list(baseline.interval),
        "chosen": next(iter(average.shares)),
        "explanation": [priors.prepared.description, *explain(verdict, result, baseline, n_labeled)],
    }
    warnings += doubts(verdict, result, baseline)
    return Fit(replace(model, sharpness=result.sharpness), 1, True, [], details, warnings)

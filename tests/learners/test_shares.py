import numpy as np
import pytest
from scipy.special import expit

from dtmpm.learners.auto.sampling import Sampling, crowding
from dtmpm.learners.auto.shares import estimate_shares
from dtmpm.learners.calibration import fit_logit_scale, held_out_logit_scale


def scored(rng, n_rows, ratio):
    """Returns log-odds, and the classes."""
    truth = rng.random(n_rows) < ratio
    return 3 * rng.normal(np.where(truth, 1.5, -1.5)) + np.log(ratio / (1 - ratio)), truth


def estimate_ratio(scores, loo_scores, truth):
    unknown = Sampling(np.zeros(len(loo_scores)), np.ones(len(loo_scores), bool), holds_suggested=False)
    return estimate_shares(scores[:, None], loo_scores[:, None], truth.astype(int), unknown, -np.inf)


@pytest.mark.parametrize(
    ("ratio", "least_cut", "most_cut"), [(0.02, 1.5, 4.5), (0.2, 0, 2), (0.5, -0.6, 0.6)]
)
def test_ten_labels_a_class_do_not_hide_the_ratio(ratio, least_cut, most_cut):
    rng, estimates = np.random.default_rng(0), []
    for _ in range(10):
        scores, truth = scored(rng, 4_000, ratio)
        scores -= np.log(ratio / (1 - ratio))  # As a model fitted to even labels would score.
        rows = np.concatenate([np.flatnonzero(truth)[:10], np.flatnonzero(~truth)[:10]])
        estimates.append(estimate_ratio(scores, scores[rows], truth[rows]))
    assert sum(low <= ratio <= high for low, high in (each.intervals[1] for each in estimates)) >= 8
    assert np.median([each.values[1] for each in estimates]) == pytest.approx(ratio, rel=0.2, abs=0.015)
    # The best cut is log((1 - ratio) / ratio). Even labels betray picking only if the classes are uneven.
    assert sum(least_cut < each.cuts[0] < most_cut for each in estimates) >= 7
    assert sum((each.picked > 0.5) == (ratio < 0.5) for each in estimates) >= 7


def test_more_random_labels_narrow_the_interval_and_leave_the_cut_alone():
    scores, truth = scored(np.random.default_rng(1), 20_000, 0.3)
    few, many = (estimate_ratio(scores, scores[:n], truth[:n]) for n in (20, 2_000))
    assert np.ptp(many.intervals[1]) < np.ptp(few.intervals[1]) / 3
    assert many.intervals[1][0] < truth.mean() < many.intervals[1][1]
    assert abs(many.cuts[0]) < 0.02


def test_labels_near_the_cut_are_recognised():
    margins = np.abs(scored(np.random.default_rng(2), 5_000, 0.5)[0])
    sought = np.concatenate([margins[:20], margins[margins < 0.5][:30]])
    log_odds, rates = crowding(margins, sought)
    assert crowding(margins, margins[:50])[0] < 0 < log_odds
    assert rates[20:].min() > 5 * np.median(rates[:20])


def test_logit_scale_is_the_true_slope_given_many_labels():
    rng = np.random.default_rng(3)
    scores = rng.normal(size=4_000) * 100
    y = (rng.random(4_000) < expit(0.03 * scores)).astype(int)
    assert held_out_logit_scale(scores, y, np.ones(4_000), usual=0.01) == pytest.approx(0.03, rel=0.1)
    assert fit_logit_scale(scores, y) == pytest.approx(0.03, rel=0.1)


def test_labels_that_contradict_the_scores_flatten_the_probabilities():
    scores = np.random.default_rng(4).normal(size=500)
    agreeing = np.where(np.arange(500) < 30, scores > 0, -1)
    mixed = np.where(np.arange(500) < 12, 1 - agreeing, agreeing)
    assert fit_logit_scale(scores, mixed) < fit_logit_scale(scores, agreeing) / 2 < 10


@pytest.mark.parametrize("scores", [np.zeros(6), np.ones(6), -np.arange(6.0)])
def test_useless_scores_still_get_a_logit_scale(scores):
    assert 0 < fit_logit_scale(scores, np.array([0, 1, -1, -1, -1, -1])) < np.inf

"""Estimates rest on the labels that stand for the rows, whether or not their origin was kept."""

import numpy as np
import pytest

from dtmpm.core.origins import AUDIT, GIVEN, RANDOM, SUGGESTED
from dtmpm.labeling.suggest import suggest_among
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import fit_on_pool
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.sampling import Sampling
from dtmpm.learners.auto.settings import AutoSettings
from tests.generated import two_gaussians

ROWS = np.arange(2_000)


@pytest.fixture(scope="module")
def noisy():
    X, truth, _ = two_gaussians(2_000, 8, ratio=0.25, gap=1.5)
    return Pool(X, ROWS, (), 2_000, 0), truth


def examples(pool, truth, rows, origins):
    return Examples(pool.X[rows], truth[rows], rows, np.broadcast_to(origins, len(rows)), 2)


def test_the_loop_keeps_both_classes_and_an_honest_interval_with_or_without_origins(noisy):
    pool, truth = noisy
    asked, origins, model, settings = ROWS[:0], ROWS[:0], None, AutoSettings(curved=False)
    for _ in range(6):
        sheet = suggest_among(pool.X, ROWS, np.isin(ROWS, asked), model, 20)
        asked, origins = np.append(asked, sheet.row_numbers), np.append(origins, sheet.origins)
        fit, stripped = (
            fit_on_pool(pool, examples(pool, truth, asked, each), settings) for each in (origins, GIVEN)
        )
        model, (low, high) = fit.model, fit.details["error_interval"]
        labels = model.classes(model.scores(pool.X))
        assert low < np.mean(labels != truth) < high
        assert stripped.details["error_interval"] == pytest.approx([low, high])
    assert 0.08 < labels.mean() < 0.35
    assert high - low < 0.35


@pytest.mark.parametrize("origin", [SUGGESTED, AUDIT])
def test_rows_that_were_singled_out_support_no_estimate(noisy, origin):
    pool, truth = noisy
    fit = fit_on_pool(pool, examples(pool, truth, ROWS[:40], origin), AutoSettings(curved=False))
    assert fit.details["error_interval"] == [0, 1]
    assert any("Too few labels are of random rows" in line for line in fit.details["explanation"])


def test_doubtful_rows_chosen_by_another_tool_do_not_empty_a_class(noisy):
    pool, truth = noisy
    asked, settings = ROWS[:20], AutoSettings(curved=False)
    for _ in range(5):
        fit = fit_on_pool(pool, examples(pool, truth, asked, GIVEN), settings)
        scores = fit.model.scores(pool.X)
        asked = np.append(asked, np.argsort(np.where(np.isin(ROWS, asked), np.inf, np.abs(scores)))[:20])
        assert np.mean((scores > 0) != truth) < fit.details["error_interval"][1]
    assert np.mean(scores > 0) > 0.05


def test_random_rows_are_recognised_despite_a_skipped_one_and_never_imagined(noisy):
    pool, truth = noisy
    queue = np.delete(pool.order[:11], 4)
    sampling = Sampling.of(pool, examples(pool, truth, np.append(queue, pool.order[-30:]), GIVEN))
    assert sampling.draws.tolist() == [1] * 10 + [0] * 30
    assert not sampling.unknown.any()
    for seed in range(30):
        rows = np.random.default_rng(seed).choice(2_000, 10 + 50 * seed, replace=False)
        assert Sampling.of(pool, examples(pool, truth, rows, GIVEN)).unknown.all()


def test_a_random_row_answers_for_its_copies():
    X = np.random.default_rng(0).normal(size=(2_000, 2))
    X[ROWS % 10 < 7] = 0
    pool = Pool(X, ROWS, (), 2_000, 0)
    sheet = suggest_among(X, ROWS, ROWS < 0, None, 200)
    labeled = examples(pool, ROWS % 2, sheet.row_numbers, sheet.origins)
    draws = Sampling.of(pool, labeled).draws
    assert (draws[sheet.origins == RANDOM] > 0).all()
    assert np.average((labeled.X == 0).all(axis=1), weights=draws) == pytest.approx(0.7, abs=0.1)

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from dtmpm.core.arrays import project
from dtmpm.core.ranking import Cut
from dtmpm.engine.source import Source
from dtmpm.learners import space
from dtmpm.learners.base import Hooks
from dtmpm.learners.tmpm import fit as tmpm
from dtmpm.learners.tmpm import quantiles, reserve, start
from dtmpm.learners.tmpm.fit import TMPMSettings, fit_tmpm
from tests.generated import in_blocks, two_gaussians
from tests.references import algorithm_1, mpm_by_cone_program, switchable_pairs


def fit(X, y, edges=(), hooks=None, **settings):
    source = in_blocks(X, y, list(edges))
    result = fit_tmpm(source, TMPMSettings(**{"reg": 0.1, "class_ratio": 0.3, **settings}), hooks or Hooks())
    return result, result.model.classes(result.model.scores(X), y) == 1, source.meter.passes


@pytest.fixture
def limits(monkeypatch):
    """Shrink the sample and the band, so that a few thousand rows take the paths that billions do."""

    def shrink(sample_rows, band_rows=10**6, n_features=5):
        monkeypatch.setattr(start, "_RESERVE_BYTES", 48 * band_rows * (8 * n_features + 64))
        monkeypatch.setattr(space, "sample_size", lambda _: sample_rows)
        monkeypatch.setattr(quantiles, "BAND_BYTES", band_rows * (8 * n_features + 64))

    return shrink


def assert_kappa_never_falls(result):
    assert np.diff([entry["kappa"] for entry in result.history]).min(initial=0) >= 0


def assert_fixed_point(result, X, y, positive, ratio=0.3, reg=0.1):
    w, kappa = mpm_by_cone_program(X, positive, reg * np.diag(X.var(axis=0)))
    np.testing.assert_allclose(result.model.weights, w, atol=1e-3 * np.abs(w).max())
    assert result.details["kappa"] == pytest.approx(kappa, rel=1e-6)
    assert not switchable_pairs(X @ result.model.weights, positive, y == -1)
    assert positive[y == -1].sum() == math.ceil(ratio * (y == -1).sum())
    assert result.converged
    assert_kappa_never_falls(result)


@pytest.mark.parametrize("seed", range(4))
def test_both_ways_of_switching_agree_with_algorithm_1(seed):
    X, _, y = two_gaussians(203, per_class=2, seed=seed)
    expected, _, kappa = algorithm_1(X, y, 0.3, 0.1)
    result, positive, _ = fit(X, y, switching="pairs")
    assert positive.tolist() == expected.tolist()
    assert result.details["kappa"] == pytest.approx(kappa, rel=1e-6)
    result, positive, _ = fit(X, y, start="mpm")
    assert np.mean(positive == expected) >= 0.99
    assert_fixed_point(result, X, y, positive)


def test_each_pair_raises_kappa():
    X, _, y = two_gaussians(300, per_class=1)
    result, _, _ = fit(X, y, switching="pairs")
    steps = [step for entry in result.history for step in [entry, *entry.get("pairs", [])]]
    assert len(steps) > len(result.history) > 1
    assert np.diff([step["kappa"] for step in steps]).min() > 0


@pytest.mark.parametrize(
    "band_rows", [10**6, 200, 40, 20], ids=["wide band", "reserve", "thinned", "too narrow"]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_band_ends_at_a_fixed_point_of_all_rows(limits, band_rows, seed):
    limits(400, band_rows)
    X, truth, y = two_gaussians(6_011, gap=2.0, seed=seed)
    order = np.argsort(truth, kind="stable")
    X, y = X[order], y[order]
    result, positive, _ = fit(X, y, [1_000, 1_000, 4_500])
    assert_fixed_point(result, X, y, positive)


def test_the_first_labels_are_an_exact_top_k_even_if_the_band_overflows(limits, monkeypatch):
    limits(100, 300)
    monkeypatch.setattr(start, "_narrowed", lambda reserve, *_: pytest.fail("a reserve is assigned anew"))
    monkeypatch.setattr(start, "_RESERVE_BYTES", quantiles.BAND_BYTES)
    monkeypatch.setattr(quantiles, "_LEAST_SAMPLE_REACH", 1)
    X, _, y = two_gaussians(20_010)
    starts = []

    def find_start(*arguments):
        state = start.find_start(*arguments)
        starts.append(state.rule)
        return state

    monkeypatch.setattr(tmpm, "find_start", find_start)
    fit(X, y, [5_000])
    scores = np.vecdot(X, starts[0].weights)
    assigned = starts[0].assigns(scores, np.arange(len(X)))[y < 0]
    assert np.flatnonzero(assigned).tolist() == sorted(np.argsort(-scores[y < 0])[:6_000])


def test_a_wide_band_stays_on_the_workers_and_costs_no_pass(limits, monkeypatch, client):
    X, _, y = two_gaussians(60_000, gap=2.0)
    bands = []
    monkeypatch.setattr(tmpm, "save_start", lambda _, state: bands.append(len(state.band.X)))
    limits(4_000)
    _, expected, _ = fit(X, y, [20_000])
    limits(4_000, 1_000)
    result, positive, passes = fit(X, y, range(7_000, 60_000, 7_000))
    assert passes == 3
    assert bands[1] < 1_500 < 5_000 < bands[0]
    assert np.mean(positive == expected) > 0.999
    assert result.converged


def test_a_reserve_finds_the_exact_cut_when_its_thinned_copy_misleads(limits, monkeypatch):
    limits(400, 150)
    X, _, y = two_gaussians(4_000, gap=2.0)
    cuts, split = [], reserve.Reserve.split

    def misled(self, sieve):
        cuts.append(sieve.cut)
        return split(self, replace(sieve, cut=Cut(-np.inf, 0)) if len(cuts) == 1 else sieve)

    monkeypatch.setattr(reserve.Reserve, "split", misled)
    result, positive, _ = fit(X, y, [900])
    assert len(cuts) == 2
    assert_fixed_point(result, X, y, positive)


def test_the_search_leaves_the_optimum_that_a_light_regulariser_is_stuck_in():
    errors = {"search": [], "mpm": []}
    for seed in range(4):
        X, truth, y = two_gaussians(500, 80, gap=3.0, seed=seed)
        for name, found in errors.items():
            found.append(np.mean(fit(X, y, start=name)[1] != truth))
    assert np.mean(errors["search"]) < 0.1 < 0.15 < np.mean(errors["mpm"])


def test_the_search_keeps_the_papers_start_where_the_clusters_are_not_the_classes():
    X, truth, y = two_gaussians(3_000, gap=6.0, per_class=40)
    clusters = np.random.default_rng(1).random((3_000, 1)) < 0.3
    X = np.hstack([X, 9 * clusters + np.random.default_rng(2).normal(size=(3_000, 40))])
    assert np.mean(fit(X, y)[1] != truth) < 0.03


def test_passes_do_not_grow_with_rounds(limits):
    limits(4_000)
    X, _, y = two_gaussians(60_000, gap=2.0)
    written = np.zeros(len(X))

    def sink(block, model, scores):
        written[block.row_numbers] = scores

    result, _, passes = fit(X, y, [20_000], Hooks(sink))
    assert result.rounds > 6
    assert passes == 3
    np.testing.assert_array_equal(written, result.model.scores(X))


@pytest.mark.parametrize("seed", range(4))
def test_rows_with_flags_too_rare_to_be_sampled_need_no_extra_pass(limits, seed):
    limits(4_000, n_features=25)
    X, truth, y = two_gaussians(100_000, gap=2.5, seed=seed)
    flags = np.random.default_rng(seed).random((len(X), 20)) < np.where(truth, 2e-4, 1e-5)[:, None]
    X = np.hstack([X, flags])
    result, _, passes = fit(X, y, [50_000], reg=0.001)
    assert result.converged
    assert passes == 3


@pytest.mark.parametrize("seed", range(6))
def test_heavy_tails_leave_no_pair_in_or_outside_the_band(limits, monkeypatch, seed):
    limits(300, 400, n_features=2)
    rng = np.random.default_rng(seed)
    X, _, y = two_gaussians(3_000, 2, gap=1.0, seed=seed)
    X = X * rng.lognormal(sigma=2.5, size=(len(X), 1))
    states = []
    monkeypatch.setattr(tmpm, "save_start", lambda _, state: states.append(state))
    result, _, _ = fit(X, y, [700], class_ratio=0.1 + 0.15 * seed)
    rule = states[-1].rule  # It cuts at one row's own score, which BLAS may round another way.
    positive = np.where(y == -1, rule.assigns(project(X, rule.weights), np.arange(len(X))), y == 1)
    assert_fixed_point(result, X, y, positive, ratio=result.details["class_ratio"])


@pytest.mark.parametrize(
    ("ratio", "tie_is_positive"), [(0.3, False), (0.45, False), (0.55, True), (0.7, True)]
)
@pytest.mark.parametrize("sample_rows", [500, 10**6])
def test_a_huge_tie_goes_whole_to_the_side_that_keeps_the_ratio_closest(
    limits, ratio, tie_is_positive, sample_rows
):
    limits(sample_rows, 300, n_features=1)
    rng = np.random.default_rng(0)
    x = rng.permutation(
        np.concatenate([rng.uniform(-2, -1, 1_000), np.zeros(3_000), rng.uniform(1, 2, 1_000)])
    )
    y = np.full(len(x), -1)
    y[[x.argmin(), x.argmax()]] = 0, 1
    written = []
    hooks = Hooks(lambda block, *_: written.append(block.index))
    _, positive, _ = fit(x[:, None], y, [2_000], hooks, class_ratio=ratio)
    assert written == [0, 1]
    assert positive.tolist() == (x >= 0 if tie_is_positive else x > 0).tolist()


def test_labels_agree_across_chunkings_and_workers(limits, client):
    limits(3_000)
    X, _, y = two_gaussians(50_000, 10, gap=2.5)
    X = X.astype(np.float32)
    settings = TMPMSettings(reg=0.1, class_ratio=0.3)
    expected = fit_tmpm(Source.of_arrays(X, y), settings).model.scores(X) > 0
    for edges in ([25_000], range(0, 50_000, 3_333), [1, 2, 2, 49_999]):
        assert np.mean((fit(X, y, edges)[0].model.scores(X) > 0) == expected) >= 0.999


@pytest.mark.parametrize("sample_rows", [300, 10**6])
def test_stopping_early_says_so_and_still_keeps_the_ratio(limits, sample_rows):
    limits(sample_rows, 100)
    X, _, y = two_gaussians(5_010, gap=1.5, per_class=5)
    result, positive, _ = fit(X, y, [2_000], max_iter=2)
    assert (result.converged, result.rounds) == (False, 2)
    assert "max_iter=2" in result.warnings[0]
    assert positive[y == -1].sum() == 1_500


def test_a_resumed_fit_ends_where_an_undisturbed_one_does(limits):
    limits(400, 150)
    X, _, y = two_gaussians(6_000, gap=2.0)
    saved = []

    class Recorder:
        def __init__(self, state=None):
            self.load = lambda name: deepcopy(state)

        def save(self, name, state):
            saved.append(deepcopy(state))

    expected, _, passes = fit(X, y, [3_000], Hooks(checkpoint=Recorder()))
    for state in saved.copy():
        result, _, resumed_passes = fit(X, y, [3_000], Hooks(checkpoint=Recorder(state)))
        np.testing.assert_array_equal(result.model.scores(X), expected.model.scores(X))
        assert result.history == expected.history
    assert resumed_passes == 3 < passes


@pytest.mark.parametrize("sample_rows", [300, 10**6])
def test_label_share_equals_repeating_the_labelled_rows(limits, sample_rows):
    limits(sample_rows)
    X, _, y = two_gaussians(2_010)
    result, positive, _ = fit(X, y, label_share=0.2)
    rows = np.concatenate([np.flatnonzero(y == -1), np.repeat(np.flatnonzero(y >= 0), 50)])
    assert_fixed_point(result, X[rows], y[rows], positive[rows])


def test_more_labelled_rows_than_the_sample_holds_all_count(limits):
    limits(100)
    X, truth, _ = two_gaussians(2_000)
    for n_unlabeled in (0, 3, 500):
        y = np.where(np.arange(len(X)) < n_unlabeled, -1, truth)
        result, positive, _ = fit(X, y, [900])
        assert_fixed_point(result, X, y, positive)

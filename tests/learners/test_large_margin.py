import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from dtmpm.core.losses import LOSSES
from dtmpm.engine.source import ArrayPart, Source
from dtmpm.errors import InputError
from dtmpm.learners.base import Hooks
from dtmpm.learners.large_margin import band, refine
from dtmpm.learners.large_margin.fit import (
    LargeMarginSettings,
    fit_large_margin,
    fit_large_margin_in,
    formulate,
)
from dtmpm.learners.large_margin.problem import Design
from dtmpm.learners.large_margin.tuning import Refits, perturb, perturbation_estimate
from dtmpm.learners.space import fit_space


def clusters(n_rows, n_labeled=10, n_columns=5, gap=4.0, seed=0):
    y = np.arange(n_rows, dtype=np.int32) % 2
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns)) + gap * y[:, None] / n_columns**0.5
    return X, np.where(np.arange(n_rows) < n_labeled, y, -1), y


def in_blocks(X, y, n_blocks):
    parts = [
        ArrayPart(*pair)
        for pair in zip(np.array_split(X, n_blocks), np.array_split(y, n_blocks), strict=True)
    ]
    return replace(
        Source.of_arrays(X, y), parts=parts, sizes=[len(part.y) for part in parts], in_memory=False
    )


def fit(X, y, **options):
    return fit_large_margin(Source.of_arrays(X, y), LargeMarginSettings(**options))


def fit_from_small_sample(source, hooks=None, **options):
    settings = LargeMarginSettings(**options)
    space = fit_space(source, settings)
    return fit_large_margin_in(
        replace(space, sample=space.sample.thinned(600)), source, settings, hooks or Hooks()
    )


def error(result, X, truth):
    return np.mean((result.model.scores(X) > 0) != truth)


@pytest.fixture(params=[0.0, 1.0], ids=["band", "reserve"])
def small_band(monkeypatch, request):
    monkeypatch.setattr(band, "BAND_BYTES", 2_000 * 6 * 8)
    monkeypatch.setattr(band, "_MOST_RESERVE_SHARE", request.param)
    monkeypatch.setattr(band, "_RESERVE_BANDS", 3)


@pytest.mark.parametrize("loss", LOSSES)
def test_unlabelled_rows_move_the_boundary_into_the_gap(loss):
    errors = []
    for seed in range(3):
        X, given, truth = clusters(2_000, n_columns=10, seed=seed)
        svm = SVC(kernel="linear").fit(X[:10], given[:10])
        errors.append([error(fit(X, given, loss=loss), X, truth), 1 - svm.score(X, truth)])
    ours, supervised = np.mean(errors, axis=0)
    assert ours < min(0.04, supervised * 0.7)  # The Bayes error is 0.023.


def test_without_unlabelled_rows_a_tight_coupling_gives_the_svm():
    X, given, _ = clusters(80, n_labeled=80, gap=2)
    model = fit(X, given, loss="hinge", C1=0.5, C3=1e8, standardize=False, tol=1e-6).model
    svm = SVC(kernel="linear", C=0.5, tol=1e-8).fit(X, given)
    assert_allclose(
        np.append(model.weights, model.intercept), np.append(svm.coef_, svm.intercept_), atol=5e-3
    )


def test_the_default_costs_mean_the_same_however_many_unlabelled_rows_there_are():
    X, given, _ = clusters(210)
    rows = np.concatenate([np.arange(10), np.tile(np.arange(10, 210), 20)])
    # The default start learns from the unlabelled rows, so it need not lead to the same local minimum.
    few, many = (fit(X[some], given[some], standardize=False, start="svm") for some in (slice(None), rows))
    assert many.details["objective"] == pytest.approx(few.details["objective"], rel=1e-2)
    assert np.mean((few.model.scores(X) > 0) != (many.model.scores(X) > 0)) < 0.01


def test_units_constant_columns_and_float32_change_nothing():
    X, given, _ = clusters(300)
    scores = fit(X, given).model.scores(X)
    other = np.column_stack([X * [1e-6, 1, 1e3, 1e9, -2] + [0, 1e3, 0, 1e10, 5], np.full(300, 0.1)])
    assert_allclose(fit(other, given).model.scores(other), scores, atol=1e-4)
    assert_allclose(fit(X.astype(np.float32), given).model.scores(X), scores, atol=1e-3)


def test_huge_duplicate_columns_are_solved_unscaled():
    X, given, truth = clusters(300, gap=7)
    X = np.column_stack([X, X]) * 1e9
    assert error(fit(X, given, standardize=False), X, truth) < 0.02


@pytest.mark.parametrize(("seed", "scale"), [(0, 1e9), (2, 1e9), (2, 1e6), (9, 1e30)])
def test_a_hard_margin_does_not_depend_on_the_units(seed, scale):
    X, given, _ = clusters(300, gap=7, seed=seed)
    X = np.column_stack([X, X])
    expected, found = (
        fit(X * unit, given, standardize=False).model.scores(X * unit) for unit in (100, scale)
    )
    assert np.corrcoef(expected, found)[0, 1] > 0.995


@pytest.mark.parametrize("start", ["svm", "centroid", "tmpm"])
def test_every_start_finds_clear_clusters_from_one_label_each(start):
    X, given, truth = clusters(400, n_labeled=2, gap=7)
    result = fit(X, given, start=start)
    assert result.details["start"] == start
    assert error(result, X, truth) < 0.01


def test_a_collapse_is_reported_and_the_balance_constraint_prevents_it():
    X, given, truth = clusters(400, n_labeled=9, gap=2.5)
    weak = {"C1": 0.001, "C2": 0.3, "C3": 100.0, "start": "svm"}
    assert "collapsed" in fit(X, given, **weak).warnings[0]
    balanced = fit(X, given, class_ratio=0.5, **weak)
    assert balanced.warnings == []
    assert error(balanced, X, truth) < 0.2
    assert fit(X, given, class_ratio="labels").details["class_ratio"] == pytest.approx(4 / 9)


def test_the_manifold_term_smooths_the_scores_along_the_graph():
    X, given, _ = clusters(300)
    space = fit_space(Source.of_arrays(X, given), LargeMarginSettings(manifold=1.0))
    plain, smooth = (fit(X, given, manifold=weight).model.weights for weight in (0.0, 100.0))
    assert smooth @ space.smoothing @ smooth < plain @ space.smoothing @ plain / 2


def test_the_iteration_limit_is_reported_with_the_best_iterate():
    X, given, _ = clusters(1_000)
    result = fit(X, given, max_iter=2)
    values = [entry["objective"] for entry in result.history]
    assert (result.rounds, result.converged) == (2, False)
    assert "max_iter=2" in result.warnings[0]
    assert result.details["objective"] == min(values) < values[0]


@pytest.mark.parametrize(
    "options",
    [
        *({name: value} for name in ("C1", "C2", "C3") for value in (0, -1.0, np.nan, np.inf, "best", None)),
        *({"C1": values} for values in ([], [1, 0], ["auto"], [[1.0]], True)),
        {"loss": "huber"},
        {"loss_shape": 2},
        {"loss_shape": 1, "loss": "generalized_hinge"},
        {"start": "random"},
        {"class_ratio": 1},
        {"class_ratio": "auto"},
        {"standardize": "no"},
        {"n_perturbations": 10},
        {"n_perturbations": 1, "C1": "auto"},
        {"tol": 0},
        {"max_iter": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} "):
        LargeMarginSettings(**options)


def test_values_that_would_overflow_are_refused():
    X, given, _ = clusters(50)
    with pytest.raises(InputError, match="Rescale"):
        fit(X * 1e200, given)


# Passes over more rows than the sample holds.


@pytest.mark.usefixtures("small_band")
@pytest.mark.parametrize(("loss", "n_labeled"), [("psi", 4), ("hinge", 5_000), ("sigmoid", 10)])
def test_the_band_and_its_sums_have_the_value_and_gradient_of_all_rows(loss, n_labeled):
    X, given, _ = clusters(12_000, n_labeled)
    settings, costs = LargeMarginSettings(loss=loss), np.array([[2.0, 50.0, 3.0]])
    whole = fit_space(in_blocks(X, given, 3), settings)
    space = replace(whole, sample=whole.sample.thinned(1_500))
    formulation = formulate(space, settings)
    point = np.random.default_rng(0).normal(size=(1, formulation.coordinates.n_parameters)) / 2
    exact = formulation.objective(Design.of_sample(whole.sample, formulation.coordinates), costs)
    stand_in = band.StandIns(space, formulation, costs).by_pass(point[0])

    def gradient(objective):
        margins = [term.margins(point) for term in objective.terms]
        return objective.convex_step(point).derivatives(point, margins, band.BAND_WIDTH)[0]

    assert sum(term.X.nbytes for term in stand_in.terms) == pytest.approx(band.BAND_BYTES, rel=0.2)
    assert_allclose(stand_in(point), exact(point))
    assert_allclose(gradient(stand_in), gradient(exact), atol=1e-7)


@pytest.mark.usefixtures("small_band")
@pytest.mark.parametrize("loss", ["psi", "logistic"])
def test_a_few_passes_reach_the_solution_on_all_rows(loss):
    X, given, _ = clusters(20_000)
    source = in_blocks(X, given, 4)
    options = {"loss": loss, "standardize": False}
    passed, whole = fit_from_small_sample(source, **options), fit(X, given, **options)
    assert passed.converged
    assert source.meter.passes <= 8
    assert (np.diff([entry["objective"] for entry in passed.history]) <= 0).all()
    assert passed.details["objective"] == pytest.approx(whole.details["objective"], rel=5e-3)
    assert np.mean((passed.model.scores(X) > 0) != (whole.model.scores(X) > 0)) < 0.02  # Minima are local.


def test_a_visit_to_a_reserve_of_all_rows_is_as_good_as_a_pass(monkeypatch):
    monkeypatch.setattr(band, "BAND_BYTES", 1_000 * 6 * 8)
    monkeypatch.setattr(band, "_MOST_RESERVE_SHARE", 2.0)
    X, given, _ = clusters(12_000)
    source, settings, costs = in_blocks(X, given, 3), LargeMarginSettings(), np.array([[2.0, 50.0, 3.0]])
    space = fit_space(source, settings)
    formulation = formulate(space, settings)
    first, second = np.random.default_rng(0).normal(size=(2, 1, formulation.coordinates.n_parameters)) / 2
    stand_ins = band.StandIns(space, formulation, costs)
    stand_ins.by_pass(first[0])
    visited = stand_ins.by_visit(second[0])
    exact = formulation.objective(Design.of_sample(space.sample, formulation.coordinates), costs)
    assert_allclose(visited(second), exact(second))
    assert (source.meter.passes, len(visited.terms[1].X)) == (2, pytest.approx(1_000, rel=0.1))


@pytest.mark.usefixtures("small_band")
def test_the_band_keeps_its_budget_when_every_row_is_on_a_kink():
    _, given, truth = clusters(20_000)
    X = np.tile(truth[:, None], 5).astype(np.float32)
    settings = LargeMarginSettings(standardize=False)
    space = fit_space(Source.of_arrays(X, given), settings)
    formulation = formulate(space, settings)
    point = formulation.points(np.array([[2.0, 0, 0, 0, 0, -1]]))[0]
    stand_in = band.StandIns(space, formulation, np.ones((1, 3))).by_pass(point)
    assert stand_in.terms[1].X.nbytes == pytest.approx(band.BAND_BYTES, rel=0.1)


@pytest.mark.usefixtures("small_band")
def test_the_pass_limit_is_reported(monkeypatch):
    monkeypatch.setattr(refine, "MAX_PASSES", 1)
    result = fit_from_small_sample(Source.of_arrays(*clusters(8_000)[:2]))
    assert not result.converged
    assert "refining passes" in result.warnings[0]


@pytest.mark.usefixtures("small_band")
def test_blocks_on_a_cluster_give_the_in_memory_fit(request):
    X, given, _ = clusters(8_000)
    in_memory = fit_from_small_sample(Source.of_arrays(X, given), C3=[0.1, 10])
    request.getfixturevalue("client")
    on_cluster = fit_from_small_sample(in_blocks(X, given, 5), C3=[0.1, 10])
    assert on_cluster.details["tuning"] == in_memory.details["tuning"]
    assert_allclose(on_cluster.model.scores(X), in_memory.model.scores(X), atol=1e-6)


def test_a_bad_value_outside_the_sample_is_refused_with_its_row():
    X, given, _ = clusters(8_000)
    source, settings = Source.of_arrays(X, given), LargeMarginSettings()
    space = fit_space(source, settings)
    space = replace(space, sample=space.sample.thinned(600))
    row = np.setdiff1d(np.arange(8_000), space.sample.row_numbers)[-1]
    X[row, 0] = np.nan
    with pytest.raises(InputError, match=f"Row {row} "):
        fit_large_margin_in(space, source, settings)


class StoppingCheckpoint:
    def __init__(self, saves):
        self.states, self.saves = {}, saves

    def load(self, name):
        return copy.deepcopy(self.states.get(name))

    def save(self, name, state):
        self.states[name] = copy.deepcopy(state)
        self.saves -= 1
        if self.saves == 0:
            raise InterruptedError


@pytest.mark.usefixtures("small_band")
@pytest.mark.parametrize("saves", [1, 2, 3])
def test_a_stopped_fit_goes_on_to_the_same_scores(saves):
    X, given, _ = clusters(8_000)
    first, again, written = in_blocks(X, given, 2), in_blocks(X, given, 2), {}
    expected = fit_from_small_sample(first, Hooks(lambda *_: None), C1=[1.0])
    hooks = Hooks(
        lambda block, model, scores: written.update({block.index: scores}), StoppingCheckpoint(saves)
    )
    with pytest.raises(InterruptedError):
        fit_from_small_sample(in_blocks(X, given, 2), hooks, C1=[1.0])
    assert fit_from_small_sample(again, hooks, C1=[1.0]).history == expected.history
    assert np.array_equal(np.concatenate([written[0], written[1]]), expected.model.scores(X))
    assert again.meter.passes == first.meter.passes - (saves == 3)


# Tuning.


def test_the_estimate_follows_the_papers_formula():
    rng = np.random.default_rng(0)
    n, D = 6, 9
    p, Y, s = rng.uniform(0.1, 0.9, n), rng.choice([-1, 1], (D + 1, n)), rng.choice([-1, 1], (D + 1, n))
    unlabeled = rng.random(D + 1)
    expected = np.mean(s[0] != Y[0])
    for i in range(n):
        k = 0.5 + 0.25 * ((Y[0, i] + 1) / 2 - p[i]) ** 2 / (p[i] * (1 - p[i]))
        expected += np.cov(s[1:, i], Y[1:, i])[0, 1] / k / (2 * n)
    for d in range(1, D + 1):
        expected += (unlabeled[d] - np.mean((2 * p - 1 - s[d]) ** 2)) / (D - 1) / 4
    estimate = perturbation_estimate(Y, p, np.full(n, 1 / n), Refits(s[:, None], unlabeled[:, None]))
    assert_allclose(estimate, [expected])


def test_half_the_labels_are_redrawn_from_their_probabilities():
    drawn = perturb(np.array([1.0, -1.0]), np.array([0.6, 0.2]), 20_000, seed=0)
    assert_allclose((drawn > 0).mean(axis=0), [0.8, 0.1], atol=0.01)


def test_the_estimate_tracks_the_true_error_where_the_training_error_does_not():
    figures = []
    for seed in range(6):
        X, given, truth = clusters(300, n_labeled=30, n_columns=10, gap=1.5, seed=seed)
        result = fit(X, given, loss="hinge", C1=[10.0], C2=1.0)
        figures.append(
            [
                error(result, X[:30], truth[:30]),
                result.details["estimated_error"],
                error(result, X[30:], truth[30:]),
            ]
        )
    training, estimated, true = np.mean(figures, axis=0)
    assert abs(estimated - true) < (true - training) / 2


def test_tuning_rejects_a_collapse_and_ends_in_the_plain_fit_of_its_choice():
    X, given, _ = clusters(200, n_labeled=9, gap=3)
    tuned = fit(X, given, C1=[0.001, 1], C2=1.0, C3="auto", start="auto")
    table = tuned.details["tuning"]
    assert len(table) == 12
    assert tuned.details["estimated_error"] == pytest.approx(min(row["estimated_error"] for row in table))
    assert tuned.warnings == []
    plain = fit(X, given, **{name: tuned.details[name] for name in ("start", "C1", "C2", "C3")})
    assert np.array_equal(plain.model.weights, tuned.model.weights)


@pytest.mark.parametrize("start", ["svm", "centroid", "tmpm"])
def test_tuning_survives_redrawn_labels_that_all_agree(start):
    X, given, truth = clusters(100, n_labeled=2, gap=7)
    assert error(fit(X, given, C1=[0.1, 1], start=start, n_perturbations=30), X, truth) < 0.02


def test_tuning_passes_over_a_collapse_that_lopsided_labels_flatter():
    X, given, truth = clusters(200, n_labeled=0, gap=2)
    given[[*range(0, 22, 2), 1]] = truth[[*range(0, 22, 2), 1]]
    tuned = fit(X, given, loss="hinge", C1=[0.01, 1000], C2=0.01, C3=100.0, random_state=1)
    weak, strong = tuned.details["tuning"]
    assert weak["estimated_error"] < strong["estimated_error"]
    assert (tuned.details["C1"], tuned.warnings) == (1000, [])
    assert "collapsed" in fit(X, given, loss="hinge", C1=[0.01], C2=0.01, C3=100.0).warnings[0]

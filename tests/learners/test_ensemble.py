"""The curved candidates, the weights that they earn, and what `auto` does with unusual labels and columns."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeRegressor

from dtmpm import AutoLabeler, load_model, save_model
from dtmpm.core.origins import GIVEN
from dtmpm.engine.source import Names, Source
from dtmpm.features.centers import laplace_kernel
from dtmpm.features.trees import Tree, TreesMap
from dtmpm.learners.auto import ensemble, kernel, trials
from dtmpm.learners.auto.candidate import by_class, log_likelihoods
from dtmpm.learners.auto.candidates import CANDIDATES
from dtmpm.learners.auto.discriminant import discriminants
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import fit_auto, fit_on_pool
from dtmpm.learners.auto.logistic import solve_logistic
from dtmpm.learners.auto.members import fit_ensemble
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.model import margins
from tests.generated import two_gaussians

BOOSTING = next(each for each in CANDIDATES if each.name == "boosted trees")


def checkerboard(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 6))
    return X, ((X[:, 0] > 0.2) ^ (X[:, 1] > -0.3)).astype(int)


def fit(X, truth, count, names=Names(), n_rows=None, **settings):  # noqa: B008
    rows = np.arange(len(truth))
    examples = Examples(X[:count], truth[:count], rows[:count], np.full(count, GIVEN), truth.max() + 1)
    return fit_on_pool(Pool(X, rows, (), n_rows or len(rows), 0), examples, AutoSettings(**settings), names)


def labels(result, X):
    return result.model.classes(result.model.scores(X))


def plain_tree(fitted):
    children = np.column_stack([fitted.children_left, fitted.children_right])
    return Tree.compact(np.maximum(fitted.feature, 0), fitted.threshold, children, fitted.value[:, :, 0])


@pytest.mark.parametrize("n_outputs", [1, 12])
def test_stored_trees_predict_as_scikit_learn_does(n_outputs):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 3_000, 5)).astype(np.float32)
    learners = [DecisionTreeRegressor(max_depth=depth) for depth in (1, 5, None)]
    trees = [each.fit(X, rng.normal(size=(3_000, n_outputs))).tree_ for each in learners]
    stored = TreesMap.of([plain_tree(tree) for tree in trees], 0.5)
    for rows in (X, new, new[:1]):
        expected = sum(each.predict(rows) for each in learners).reshape(len(rows), -1) / 2
        np.testing.assert_allclose(stored(rows), expected, atol=1e-5)
    assert stored(new[:0]).shape == (0, n_outputs)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_does_as_well_as_scikit_learns(n_classes):
    X, truth = checkerboard(4_000)
    truth = np.where(X[:, 2] > 0.5, n_classes - 1, truth)
    rows = np.arange(1_200)
    examples = Examples(X[rows], truth[rows], rows, np.full(len(rows), GIVEN), n_classes)
    boosted = fit_ensemble(Pool(X, np.arange(4_000), (), 4_000, 0), examples, [BOOSTING])
    peer = HistGradientBoostingClassifier().fit(X[rows], truth[rows])
    assert np.mean(labels(boosted, X) != truth) < 1 - peer.score(X, truth) + 0.015


def test_held_out_scores_equal_those_of_refits():
    X, y = make_blobs(30, 4, centers=3, cluster_std=4, random_state=0)
    X, targets = X / 10, np.eye(3)[y] - 1 / 3
    gram, design = laplace_kernel(X, X), np.column_stack([X, np.full(30, 0.5)])
    (trial,) = trials.run_trials(X, y, 3, [trials.Setting(reg=0.5, offset=0.25)])
    by_kernel, by_ridge = np.empty((2, 30, 3))
    for row in range(30):
        others = np.arange(30) != row
        refit = KernelRidge(0.1, kernel="precomputed").fit(gram[others][:, others], targets[others])
        by_kernel[row] = refit.predict(gram[[row]][:, others])
        refit = Ridge(0.5 * trials._RIDGE_NOISE, fit_intercept=False).fit(design[others], targets[others])
        by_ridge[row] = refit.predict(design[[row]])
    assert kernel._ridge(gram, targets, 0.1)[1] == pytest.approx(by_kernel)
    assert trial.loo_scores / np.abs(trial.loo_scores).sum() == pytest.approx(
        by_ridge / np.abs(by_ridge).sum()
    )


def test_weights_follow_the_evidence_once_there_is_some():
    rng = np.random.default_rng(0)
    good, useless = rng.normal(0, 2, (2, 2_000, 1))
    y, usual = (rng.random(2_000) < expit(good[:, 0])).astype(int), np.array([0.2, 0.8])
    few, many = (ensemble.stack([good, useless], y, usual, np.arange(2_000) < count) for count in (3, 2_000))
    assert few[0] < 0.6 < 0.95 < many[0]


@pytest.mark.parametrize("n_scores", [1, 4])
def test_weights_are_those_that_a_general_optimiser_finds(n_scores):
    rng = np.random.default_rng(0)
    signal, usual = rng.normal(0, 2, (500, n_scores)), np.full(4, 0.25)
    loo_scores = [signal + rng.normal(0, 0.7, signal.shape) for _ in range(3)] + [-signal]
    y = (by_class(signal) + rng.gumbel(size=(500, max(n_scores, 2)))).argmax(axis=1)

    def loss(weights):
        strain = np.sum(((weights - usual) / ensemble._WEIGHT_DEVIATION) ** 2) / 2
        return strain - log_likelihoods(np.tensordot(weights, loo_scores, 1), y).sum()

    best = minimize(loss, usual, bounds=[(0, None)] * 4).x
    assert ensemble.stack(loo_scores, y, usual, np.ones(500, bool)) == pytest.approx(
        best / best.sum(), abs=0.01
    )


def test_logistic_regression_is_that_of_scikit_learn():
    X, y = make_blobs(400, 6, centers=4, cluster_std=8, random_state=0)
    X = (X / 20).astype(np.float32)
    solution = solve_logistic([X[:, :2], sparse.csr_array(X[:, 2:])], np.eye(4)[y], penalty=0.5)
    expected = LogisticRegression(C=2, tol=1e-8).fit(X, y).predict_proba(X)
    assert softmax(X @ solution[:-1] + solution[-1], axis=1) == pytest.approx(expected, abs=0.02)


def test_class_means_come_to_discriminant_analysis_with_many_labels():
    X, y = make_blobs(6_000, 4, centers=7, cluster_std=4, random_state=0)
    X = X @ (np.eye(4) + 0.3) + 50
    weights, intercept = discriminants(X, y, 7)
    expected = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
    assert softmax(X @ weights + intercept, axis=1) == pytest.approx(expected, abs=0.02)


def test_a_fit_imports_no_other_learning_library():
    code = """
import sys, numpy as np
from dtmpm.engine.source import Source
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.auto.fit import fit_auto
X = np.random.default_rng(0).random((400, 3))
fit_auto(Source.of_arrays(X, np.where(np.arange(400) < 99, X.argmax(axis=1), -1), 3), AutoSettings())
assert not {"sklearn", "scipy.optimize", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_trees_take_over_where_no_line_will_do(tmp_path):
    X, truth = checkerboard(1_500)
    y = np.where(np.arange(1_500) < 300, truth, -1)
    model, straight = AutoLabeler().fit(X, y), AutoLabeler(curved=False).fit(X, y)
    assert np.mean(model.transduction_ != truth) < 0.06 < 0.1 < np.mean(straight.transduction_ != truth)
    assert model.chosen_ in ("forest", "boosted trees")
    assert sum(each["weight"] for each in model.candidates_) == pytest.approx(1, abs=0.01)
    assert [point["labels"] for point in model.learning_curve_] == [75, 150, 300]
    assert model.learning_curve_[0]["error"] > model.learning_curve_[-1]["error"] + 0.03
    save_model(model, tmp_path / "model.zip")
    assert (load_model(tmp_path / "model.zip").predict_proba(X) == model.predict_proba(X)).all()


def test_a_cascade_spares_most_rows_the_trees_and_keeps_the_accuracy():
    X, truth = checkerboard(4_000)
    whole, cascade = (fit(X, truth, 300, n_rows=n_rows) for n_rows in (4_000, 10**7))
    new, answers = checkerboard(4_000, seed=1)
    assert whole.model.shortcut is None
    assert np.mean(margins(cascade.model.scores(new)) < cascade.model.shortcut.safe_margin) < 0.25
    assert np.mean(labels(cascade, new) != answers) < np.mean(labels(whole, new) != answers) + 0.01


def test_many_classes_do_as_well_as_logistic_regression():
    X, truth = make_blobs(3_000, 12, centers=60, cluster_std=4, random_state=0)
    peer = LogisticRegression(max_iter=30, tol=0.1).fit(X[:1_200] / 5, truth[:1_200])
    assert np.mean((labels(fit(X, truth, 1_200), X) != truth)[1_200:]) < 1 - peer.score(
        X[1_200:] / 5, truth[1_200:]
    )


@pytest.mark.parametrize("n_clouds", [1, 2])
def test_an_audition_leaves_out_only_the_candidates_that_do_not_suit_the_classes(n_clouds):
    """A class of two clouds that lie opposite each other has the same mean as every other class."""
    rng = np.random.default_rng(0)
    truth = rng.integers(70, size=3_000)
    sides = rng.choice([1, -1][:n_clouds], (3_000, 1))
    X = sides * rng.normal(size=(70, 16))[truth] + rng.normal(0, 1 / n_clouds, (3_000, 16))
    result = fit(X, truth, 2_100)
    fitted = {each["name"] for each in result.details["candidates"]}
    assert not fitted & ({"forest"} if n_clouds == 1 else {"class means", "logistic regression"})
    peer = LinearDiscriminantAnalysis() if n_clouds == 1 else RandomForestClassifier(30, random_state=0)
    least = peer.fit(X[:2_100], truth[:2_100]).score(X[2_100:], truth[2_100:]) - 0.02
    assert np.mean((labels(result, X) == truth)[2_100:]) > least


@pytest.mark.parametrize("filler", ["mean", -999.0])
def test_gaps_and_wild_values_cost_little(filler):
    X, truth, _ = two_gaussians(2_000, 10, gap=5.0)
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.003] = 1e6
    gaps = rng.random(X.shape) < 0.2
    X = np.where(gaps, np.mean(X, axis=0, where=~gaps) if filler == "mean" else filler, X)
    assert np.mean(labels(fit(X, truth, 40), X) != truth) < 0.05


def test_the_balanced_goal_finds_more_of_a_rare_class():
    X, truth, _ = two_gaussians(3_000, 4, ratio=0.05, gap=1.5)
    plain, balanced = (
        fit(X, truth, 300, Names(("no", "yes")), goal=goal) for goal in ("accuracy", "balanced")
    )
    scores = [balanced_accuracy_score(truth, labels(each, X)) for each in (plain, balanced)]
    peer = LogisticRegression(class_weight="balanced").fit(X[:300], truth[:300])
    assert scores[1] > max(scores[0] + 0.05, balanced_accuracy_score(truth, peer.predict(X)) - 0.05)
    low, high = balanced.details["error_interval"]
    assert low < np.mean(labels(balanced, X) != truth) < high
    assert not balanced.warnings


def test_a_class_that_gets_no_row_is_named():
    X, truth, _ = two_gaussians(2_000, 4, ratio=0.05, gap=0.8)
    assert "given to 'yes'" in fit(X, truth, 300, Names(("no", "yes"))).warnings[-1]


@pytest.mark.parametrize("ratio", [0.1, 0.5])
def test_labels_of_one_class_are_enough_where_it_stands_apart(ratio):
    X, truth, _ = two_gaussians(2_000, 5, ratio=ratio, gap=5.0)
    y = np.where((truth == 1) & (np.cumsum(truth) <= 40), 1, -1)
    result = fit_auto(Source.of_arrays(X, y), AutoSettings())
    assert np.mean(labels(result, X) != truth) < 0.05
    assert "assumes" in result.warnings[0]
    assert result.details["error_interval"] == [0, 1]


@pytest.mark.parametrize("leak", ["copy", "noisy copy", "filled in later", "indicators"])
def test_a_column_that_gives_the_label_away_is_named(leak):
    X, truth = make_blobs(300, 3, centers=3 if leak == "indicators" else 2, cluster_std=6, random_state=0)
    noise = np.random.default_rng(0).random(300)
    columns = {
        "copy": truth,
        "noisy copy": truth + noise / 20,
        "filled in later": truth * np.exp(8 * noise),
        "indicators": np.eye(3)[truth],
    }
    names = Names(feature=lambda index: "size" if index < 3 else "outcome")
    assert "'outcome'" in fit(np.column_stack([X, columns[leak]]), truth, 60, names, curved=False).warnings[0]
    assert not any("away" in warning for warning in fit(X, truth, 60, curved=False).warnings)

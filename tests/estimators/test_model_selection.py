import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import make_circles
from sklearn.model_selection import GridSearchCV

from dtmpm import MPM, TMPM, InputError, LabeledKFold, LargeMargin, fit_on_validation
from dtmpm.learners.validation import Trial, best_trial


def slanted_classes(n=300):
    """Only a small reg finds these: the gap between the means lies mostly along the noise."""
    rng = np.random.default_rng(0)
    truth = np.arange(n) % 2
    X = rng.normal(size=(n, 1)) * [5, 5] + rng.normal(size=(n, 2)) * 0.1 + np.outer(truth, [2, 0])
    return X, truth, np.where(np.arange(n) < 20, truth, -1)


@pytest.mark.parametrize(
    ("names", "marker"), [([0, 1], -1), ([-1, 1], 0), (["ham", "spam"], None), ([0.0, 1.0], np.nan)]
)
def test_folds_train_on_every_unlabelled_row_and_test_each_label_once(names, marker):
    numbers = np.random.default_rng(0).permutation([0] * 9 + [1] * 3 + [-1] * 30)
    y = np.array([*names, marker])[numbers]
    splitter = LabeledKFold(3, shuffle=True, random_state=0, unlabeled=0 if marker == 0 else -1)
    folds = list(splitter.split(None, y))
    assert sorted(np.concatenate([test for _, test in folds])) == np.flatnonzero(numbers >= 0).tolist()
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(42))
        assert np.bincount(numbers[test]).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("y", "message"),
    [([0, 0, 0, 1, -1], "class 1 has 1. Lower n_splits"), ([-1, -1], "No row"), (None, "requires y")],
)
def test_too_few_labels_for_the_folds(y, message):
    with pytest.raises(InputError, match=message):
        list(LabeledKFold(2).split(None, y))


def test_grid_search_finds_the_reg_that_works():
    X, truth, y = slanted_classes()
    search = GridSearchCV(TMPM(class_ratio=0.5), {"reg": [100.0, 1e-4]}, cv=LabeledKFold(4)).fit(X, y)
    assert (search.best_params_, search.best_score_) == ({"reg": 1e-4}, 1.0)
    assert (search.best_estimator_.transduction_ == truth).all()


def test_ties_go_to_the_larger_reg_then_the_larger_width():
    trials = [Trial(1, 0.1, 1.0), Trial(1, 10.0, 4.0), Trial(1, 10.0, 2.0), Trial(2, 100.0), Trial(3, 1e3)]
    assert best_trial(trials) is trials[2]
    assert best_trial(trials, slack=1) is trials[3]


@pytest.mark.parametrize("estimator", [MPM(), TMPM(class_ratio=0.5)])
def test_validation_picks_the_largest_reg_with_the_fewest_errors(estimator):
    X, truth, y = slanted_classes()
    regs = [1e-4, 100.0, 1e-2, 1.0]
    accuracy = {
        reg: type(estimator)(**estimator.get_params() | {"reg": reg})
        .fit(X[:200], y[:200])
        .score(X[200:], truth[200:])
        for reg in regs
    }
    assert accuracy[1e-4] == accuracy[1e-2] > accuracy[1.0]
    chosen = fit_on_validation(estimator, X[:200], y[:200], X[200:], truth[200:], regs=regs)
    assert chosen.reg == chosen.reg_ == 1e-2
    assert not hasattr(estimator, "model_")


def test_slack_counts_errors_among_the_labelled_validation_rows():
    X, truth, y = slanted_classes()
    held_out = np.where(np.arange(100) < 40, truth[200:], -1)
    errors = np.count_nonzero(MPM(reg=100.0).fit(X, y).predict(X[200:240]) != truth[200:240])
    lazy = da.from_array(X[200:], (30, 2)), da.from_array(held_out, 30)
    regs = [1e-4, 100.0]
    assert fit_on_validation(MPM(), X, y, *lazy, regs=regs, slack=errors).reg == 100.0
    assert fit_on_validation(MPM(), X, y, *lazy, regs=regs, slack=errors - 1).reg == 1e-4


def test_validation_picks_a_width_in_mean_distances():
    X, truth = make_circles(160, noise=0.03, factor=0.5, random_state=0)
    y = np.where(np.arange(120) < 20, truth[:120], -1)
    chosen = fit_on_validation(
        MPM(kernel="rbf"), X[:120], y, X[120:], truth[120:], regs=[0.1], widths=[0.25, 64]
    )
    assert chosen.gamma == pytest.approx(1 / (2 * (0.25 * pdist(X[:120]).mean()) ** 2))
    assert chosen.score(X, truth) > 0.9


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (LargeMargin(), {}, "takes an MPM or a TMPM"),
        (MPM(), {"regs": []}, "regs must be a list"),
        (MPM(), {"widths": [0]}, "Each of widths"),
        (MPM(), {"slack": -1}, "slack"),
    ],
)
def test_bad_options_for_validation(estimator, options, message):
    X, truth, y = slanted_classes()
    with pytest.raises(InputError, match=message):
        fit_on_validation(estimator, X, y, X, truth, **options)

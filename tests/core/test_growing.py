import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dtmpm.core.growing import Binned, Growth, Targets
from dtmpm.features.trees import Tree, TreesMap


def grow(X, targets, n_shown, n_bins=256, **growth):
    rows, rng = np.arange(len(X)), np.random.default_rng(0)
    grown = Growth(n_tried=X.shape[1], **growth).grow(Binned.of(X, n_bins), targets, rows, n_shown, rng)
    return grown, TreesMap.of([Tree(*grown[:4])], 1.0)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize(("depth", "leaves"), [(4, None), (None, 9), (None, None)])
def test_a_weighted_tree_is_that_of_scikit_learn(n_outputs, depth, leaves):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(250, 4)).astype(np.float32), rng.uniform(0.1, 2, 250)
    values = np.sin(2 * X[:, :n_outputs]) + rng.normal(0, 0.3, (250, n_outputs))
    peer = DecisionTreeRegressor(max_depth=depth, max_leaf_nodes=leaves, min_samples_leaf=8)
    expected = peer.fit(X[:200], values[:200], weights[:200]).predict(X).reshape(250, -1)
    targets = Targets.of_values(values * weights[:, None], weights)
    _, stored = grow(X, targets, 200, least_leaf=8, most_depth=depth or 99, most_leaves=leaves or 999)
    assert stored(X) == pytest.approx(expected, abs=1e-5)


def test_classes_are_split_by_gini_impurity():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(250, 3)).astype(np.float32)
    y = (X + rng.normal(size=X.shape)).argmax(axis=1)
    expected = DecisionTreeClassifier(max_depth=2, min_samples_leaf=20).fit(X, y).predict_proba(X)
    _, stored = grow(X, Targets.of_classes(y, 3), 250, least_leaf=20, most_depth=2)
    assert stored(X) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("random_cuts", [False, True])
@pytest.mark.parametrize(("n_bins", "purity"), [(8, 0.6), (256, 0.98)])
def test_the_stored_tree_sends_each_shown_row_to_its_leaf(random_cuts, n_bins, purity):
    rng = np.random.default_rng(2)
    nearly_one = 1 + rng.integers(3, size=900) * 2.0**-23
    X = np.column_stack([rng.normal(size=900), rng.integers(3, size=900), np.ones(900), nearly_one])
    X = np.column_stack([X, 3e38 * rng.uniform(-1, 1, 900)]).astype(np.float32)
    targets = Targets.of_classes(rng.integers(5, size=900), 5)
    grown, stored = grow(X, targets, 700, n_bins, random_cuts=random_cuts)
    assert stored(X[:700]) == pytest.approx(grown.values[grown.leaves[:700]])
    assert np.mean(stored(X[700:]) == grown.values[grown.leaves[700:]]) > 0.7
    assert stored(X[:700]).max(axis=1).mean() > purity


def test_a_common_value_gets_a_bin_of_its_own_and_the_rest_share_the_others():
    values = np.concatenate([-np.arange(1, 4), np.zeros(900), np.arange(1, 301)]).astype(np.float32)
    (bins,), (lows,), (highs,) = Binned.of(values[:, None], 16)
    assert ((lows[bins] <= values) & (values <= highs[bins])).all()
    assert lows[bins[3]] == highs[bins[3]] == 0
    assert np.bincount(bins[values > 0]).max() < 30

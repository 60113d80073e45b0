"""The compiled loops against plain NumPy, and against scikit-learn's own trees."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import dtmpm
from dtmpm.core.arrays import project
from dtmpm.errors import DamagedDataError
from dtmpm.features.linear import LinearMap
from dtmpm.features.scaling import fit_scaling
from dtmpm.features.trees import Tree, TreesMap
from dtmpm.learners.model import Model, Shortcut, Term


def dirty_table(dtype, n_rows=700):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 11))
    X[:, 3:7] = rng.lognormal(0, 2, (n_rows, 4))
    X[rng.random(n_rows) < 0.2, 1] = -999
    X[5, 2] = 1e6
    return X.astype(dtype)


def prepared_in_numpy(X, repairs, tails):
    is_gap = np.isclose(X[:, repairs.gap_columns], repairs.gap_values, rtol=1e-7, atol=0)
    X = np.hstack([X, is_gap]).astype(float)
    X[:, repairs.gap_columns] = np.where(is_gap, repairs.substitutes, X[:, repairs.gap_columns])
    X[:, repairs.wild_columns] = np.clip(X[:, repairs.wild_columns], *repairs.bounds)
    return np.hstack([X, np.arcsinh((X[:, tails.columns] - tails.centers) / tails.widths)])


def grown(X, n_outputs):
    """Return some trees as a map, and the sum of scikit-learn's own predictions."""
    targets = np.random.default_rng(1).normal(size=(len(X), n_outputs))
    learners = [
        DecisionTreeRegressor(max_depth=depth, random_state=0).fit(X, targets) for depth in (1, 4, 30)
    ]
    trees = [
        Tree(
            np.maximum(tree.feature, 0),
            tree.threshold,
            np.column_stack([tree.children_left, tree.children_right]),
            tree.value[:, :, 0],
        )
        for tree in (learner.tree_ for learner in learners)
    ]
    return TreesMap.of(trees, 1.0), sum(learner.predict(X).reshape(len(X), -1) for learner in learners)


@given(st.integers(0, 40), st.integers(0, 40), st.sampled_from(["f4", "f8", "i4"]), st.sampled_from("CF"))
def test_a_rows_score_depends_only_on_its_values(n_rows, width, dtype, order):
    rng = np.random.default_rng(n_rows)
    X, weights = (100 * rng.normal(size=(n_rows, width))).astype(dtype, order), rng.normal(size=(width, 3))
    scores = project(X, weights)
    assert_allclose(scores, X.astype(float) @ weights, atol=1e-9)
    assert_array_equal(scores[::-3, 1], project(X[::-3].astype(float), weights[:, 1]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_scores", [1, 3])
def test_one_loop_gives_what_the_maps_give_in_turn(dtype, n_scores):
    X, rng = dirty_table(dtype), np.random.default_rng(2)
    repairs, tails = maps = fit_scaling(X).maps
    assert min(map(len, [repairs.gap_columns, repairs.wild_columns, tails.columns])) > 0
    weights, slopes = rng.normal(size=(tails.n_outputs, n_scores)), rng.normal(size=(11, n_scores)) / 1e3
    trees, leaves = grown(X, n_scores)
    rough = Term(1.0, (LinearMap(slopes),)), Term(1.0, (trees,))
    model = Model(maps, weights, np.arange(n_scores, dtype=float), shortcut=Shortcut(rough, 0.0))

    prepared = prepared_in_numpy(X, repairs, tails)
    assert_allclose(tails(repairs(X)), prepared, rtol=1e-6, atol=1e-6)
    assert_allclose(trees(X), leaves, atol=1e-5)
    scores = model.scores(X)
    assert_allclose(scores, prepared @ weights + X @ slopes + leaves + model.intercept, rtol=1e-5, atol=1e-4)
    assert_array_equal(np.vstack([model.scores(part) for part in np.split(X, [1, 34, 34, 99])]), scores)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_value_in_any_column_shows_in_the_score(value):
    X = dirty_table("f4")
    maps = fit_scaling(X).maps
    rows = np.where(np.eye(11), np.float32(value), X[:11])
    assert not np.isfinite(Model(maps, np.zeros(maps[-1].n_outputs), np.array(0.0)).scores(rows)).any()


def test_an_altered_model_is_refused_and_not_followed_out_of_its_arrays():
    X = dirty_table("f4")
    (repairs, tails), trees = fit_scaling(X).maps, grown(X, 1)[0]
    for altered in (
        replace(trees, columns=trees.columns + 11),
        replace(trees, children=trees.children - 2),
        replace(trees, roots=trees.roots + 10**6),
        replace(trees, values=trees.values[:5]),
        replace(repairs, gap_columns=repairs.gap_columns + 11),
        replace(repairs, bounds=repairs.bounds[:, :0]),
        replace(tails, n_inputs=11, columns=-tails.columns),
        Model((repairs, tails), np.ones(3), np.array(0.0)).scores,
    ):
        with pytest.raises(DamagedDataError):
            altered(X)
    with pytest.raises(ValueError, match="10 columns"):
        repairs(X[:, :10])
    assert replace(trees, children=np.roll(trees.children, 1, axis=0))(X).shape == (len(X), 1)


@pytest.mark.slow
def test_kernels_run_where_no_folder_can_be_written(tmp_path):
    """A file stands where each folder would be made, since root may write into any."""
    shutil.copytree(Path(dtmpm.__file__).parent, tmp_path / "dtmpm", ignore=lambda *_: ["__pycache__"])
    for name in ("dtmpm/core/__pycache__", "home"):
        (tmp_path / name).touch()
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    program = "import numpy as n, dtmpm.core.arrays as a; print(a.project(n.ones((1, 9)), n.arange(9.0))[0])"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env).strip() == b"36.0"
    assert not list(tmp_path.rglob("*.nbi"))

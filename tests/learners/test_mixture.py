"""Unlabelled rows count for all they are worth where they are plain Gaussian classes, and only there."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.datasets import make_moons

from dtmpm import TMPM, AutoLabeler

pytestmark = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
N_ROWS, RATIO, GAP = 8_000, 0.3, 4.0


def clouds(rng, noise=None):
    truth = (rng.random(N_ROWS) < RATIO).astype(int)
    X = rng.normal(size=(N_ROWS, 12)) if noise is None else noise
    return X + GAP * np.outer(truth, np.full(12, 12**-0.5)), truth


def first_labels(truth, count=20):
    return np.where(np.arange(len(truth)) < count, truth, -1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimator", [AutoLabeler, TMPM])
def test_two_gaussians_are_labelled_as_well_as_they_can_be(estimator, seed):
    X, truth = clouds(np.random.default_rng(seed))
    cut = GAP / 2 + np.log((1 - RATIO) / RATIO) / GAP
    least = RATIO * ndtr(cut - GAP) + (1 - RATIO) * ndtr(-cut)
    assert np.mean(estimator().fit(X, first_labels(truth)).transduction_ != truth) < least + 0.007


def test_the_rows_give_the_ratio_that_the_labels_misstate():
    X, truth = clouds(np.random.default_rng(3))
    y = np.full(N_ROWS, -1)
    y[np.flatnonzero(truth)[:14]], y[np.flatnonzero(truth == 0)[:6]] = 1, 0
    summary = AutoLabeler().fit(X, y).summary_
    low, high = summary["ratio_interval"]
    assert summary["chosen"] == "mixture"
    assert low < truth.mean() < high < low + 0.06


def test_several_classes():
    rng = np.random.default_rng(4)
    truth = rng.choice(4, N_ROWS, p=[0.4, 0.3, 0.2, 0.1])
    X = rng.normal(size=(N_ROWS, 10)) + 4 * np.eye(4, 10)[truth]
    model = AutoLabeler().fit(X, first_labels(truth, 40))
    assert model.summary_["chosen"] == "mixture"
    assert np.mean(model.transduction_ != truth) < np.mean(X[:, :4].argmax(axis=1) != truth) + 0.003


@pytest.mark.parametrize("seed", range(3))
def test_clusters_that_the_labels_contradict_are_not_trusted(seed):
    X, _ = clouds(np.random.default_rng(seed))
    truth = (X[:, 0] > X[:, 1]).astype(int)
    assert AutoLabeler().fit(X, first_labels(truth)).summary_["chosen"] != "mixture"


@pytest.mark.parametrize("kind", ["one cloud", "skewed", "heavy tails"])
def test_a_cloud_that_is_merely_cut_in_two_is_not_trusted(kind):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(N_ROWS, 12))
    if kind == "skewed":
        X += rng.exponential(1.5, (N_ROWS, 1))
    elif kind == "heavy tails":
        X /= np.sqrt(rng.chisquare(3, (N_ROWS, 1)) / 3)
    truth = (X.sum(axis=1) > np.quantile(X.sum(axis=1), 0.7)).astype(int)
    assert AutoLabeler().fit(X, first_labels(truth)).summary_["chosen"] != "mixture"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_rows", "noise"), [(2000, 0.1), (1000, 0.2)])
def test_bent_clusters_are_not_trusted(n_rows, noise, seed):
    X, truth = make_moons(n_rows, noise=noise, random_state=seed)
    assert AutoLabeler().fit(X, first_labels(truth)).summary_["chosen"] != "mixture"

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats

from dtmpm.features.anchors import anchor_ties, place_anchors, smooth_functions
from dtmpm.features.scaling import TailMap, fit_tails, shape_of
from dtmpm.runs.models import read_model

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_shape_matches_scipy_in_any_unit(unit):
    X = np.random.default_rng(0).gamma(2, size=(500, 3))
    mean, deviation, kurtosis = shape_of(X * unit)
    assert mean / unit == pytest.approx(X.mean(axis=0))
    assert deviation / unit == pytest.approx(X.std(axis=0))
    assert kurtosis == pytest.approx(stats.kurtosis(X, fisher=False))


def test_only_heavy_tails_are_compressed():
    rng = np.random.default_rng(0)
    heavy, rare_flag = rng.lognormal(0, 2, 1_000), rng.random(1_000) < 0.01
    X = np.column_stack([rng.normal(size=1_000), heavy, rare_flag, np.ones(1_000)])
    mapped = fit_tails(X)(X)
    assert mapped.shape == (1_000, 5)
    assert (mapped[:, :4] == X).all()
    assert stats.spearmanr(mapped[:, 4], heavy).statistic == pytest.approx(1)
    assert stats.kurtosis(mapped[:, 4]) < 3


def test_ties_match_a_direct_computation():
    rng = np.random.default_rng(0)
    points, anchors = rng.normal(size=(50, 3)), rng.normal(size=(20, 3))
    distances = ((points[:, None] - anchors) ** 2).sum(axis=2)
    expected = np.maximum(np.sort(distances)[:, [5]] - distances, 0)
    expected /= expected.sum(axis=1, keepdims=True)
    assert anchor_ties(points, anchors).toarray() == pytest.approx(expected, abs=1e-6)


def test_the_smoothest_function_tells_two_rings_apart():
    rng = np.random.default_rng(0)
    angles, outer = rng.uniform(0, 2 * np.pi, 600), np.arange(600) % 2 == 0
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * np.where(outer, 2, 1)[:, None]
    ties = anchor_ties(points, place_anchors(points, 0))
    sides = (ties @ smooth_functions(ties, 3))[:, 0] > 0
    assert (sides == outer).all() or (sides != outer).all()


def test_a_stored_model_with_these_maps_keeps_its_meaning():
    """The file chains a words, a tails and an anchors map, whose arrays are spelt out below."""
    model, _ = read_model(str(FIXTURES / "model-auto-v1.zip"))
    damped = np.log1p([3.0, 1.0])
    topics = damped / np.linalg.norm(damped)
    tfidf = damped * [1, 2] / np.linalg.norm(damped * [1, 2])
    words = tfidf @ [1, -1] + 0.5 * damped[1] + 0.25 * 3
    tail = np.arcsinh((words - 1) / 2)
    nearer_anchors_value = 7.0
    expected = np.dot([*topics, words, tail, nearer_anchors_value], [1, 2, 3, 4, 5]) - 1
    assert model.scores(sparse.csr_array([[3.0, 9.0, 1.0]])) == pytest.approx([expected], rel=1e-5)


def test_the_tail_map_is_asinh():
    values = np.concatenate([[0.0], np.logspace(-6, 15, 50), -np.logspace(-6, 15, 50)])
    mapped = TailMap(1, np.array([0]), np.zeros(1), np.ones(1))(values[:, None])
    np.testing.assert_allclose(mapped[:, 1], np.arcsinh(values), rtol=1e-6, atol=1e-6)

from functools import reduce

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN, Span
from dtmpm.trust.chart import Chart
from dtmpm.trust.novelty import MAX_LANDMARKS, Coverage, Landmarks, Sighting, nearest_distances, sample_rate

NONE = np.zeros(0, np.int64)


def cloud(n_rows, center=0.0, spread=0.3, seed=0):
    return (center + spread * np.random.default_rng(seed).standard_normal((n_rows, 6))).astype(np.float32)


def coverage_of(points, n_labels=200):
    rows = np.arange(len(points))
    return Coverage.of(Landmarks(rows[:n_labels], points[:n_labels]), rows[-1000:], points[-1000:])


def ask(coverage, points, count=8, waiting=slice(0), fills=False):
    seen = coverage.sighting(np.arange(len(points)), points, sample_rate(len(points)))
    return coverage.questions(seen, count, points[waiting], fills)


def test_nearest_distances_match_scipy():
    points, others = cloud(3000), cloud(70, seed=1)
    assert nearest_distances(points, others) == pytest.approx(cdist(points, others).min(axis=1), abs=1e-4)


def test_each_new_cluster_gets_one_question_and_is_held():
    coverage, day = coverage_of(cloud(3000)), cloud(5000, seed=1)
    assert len(ask(coverage, day).rows) == 0
    day = np.concatenate([day, cloud(100, 2, 0.03, 2), cloud(40, -2, 0.03, 3)])
    questions = ask(coverage, day)
    assert np.digitize(questions.rows, [5000, 5100]).tolist() == [1, 2]
    assert questions.sizes.tolist() == [100, 40]
    held = coverage.is_held(questions, day)
    assert held[5000:].all()
    assert held[:5000].mean() < 0.03


def test_a_cluster_within_the_bound_is_held_for_its_question_even_while_that_waits():
    coverage, day = coverage_of(cloud(3000)), cloud(3000, seed=1)
    spot = day[np.abs(coverage.distances(day) - (coverage.usual + coverage.bound) / 2).argmin()]
    day = np.concatenate([day, cloud(100, spot, 0.01, 2)])
    assert not coverage.is_held(ask(coverage, day, 0), day)[3000:].any()
    later = ask(coverage, day, waiting=ask(coverage, day).rows)
    assert len(later.rows) == 0
    assert coverage.is_held(later, day)[3000:].all()


def test_a_large_cluster_that_was_always_there_is_asked_about():
    points = np.concatenate([cloud(2400), cloud(600, 2, 0)])
    assert ask(coverage_of(points), points).rows[0] >= 2400


def test_sightings_stay_small_keep_a_rare_kind_and_do_not_depend_on_the_blocks():
    coverage, points = coverage_of(cloud(3000), 1000), cloud(200_000, seed=1)
    points[77_000:77_020] = cloud(20, 3, 0.03)
    rows, rate = np.arange(len(points)), sample_rate(len(points))
    seen = reduce(Sighting.merged, (coverage.sighting(at, points[at], rate) for at in np.split(rows, 8)))
    assert len(seen.rows) < 5300
    assert seen.weights.sum() == pytest.approx(len(points), rel=0.06)
    assert np.array_equal(seen.rows, coverage.sighting(rows, points, rate).rows)
    assert 20 in coverage.questions(seen, 8, points[:0]).sizes


def test_a_large_distant_cluster_does_not_crowd_out_a_small_one():
    points = np.concatenate([cloud(100_000, seed=1), cloud(5000, 4, 0.03, 2), cloud(60, -3, 0.03, 3)])
    assert np.digitize(ask(coverage_of(cloud(3000)), points, 2).rows, [100_000, 105_000]).tolist() == [1, 2]


def test_filling_finds_a_lone_row_among_clusters_that_outweigh_it():
    points = np.concatenate([cloud(1, 2.4, 0), *(cloud(200, 4 * axis, 0.03) for axis in np.eye(6))])
    coverage = coverage_of(cloud(3000))
    assert 0 not in ask(coverage, points, 4).rows
    assert 0 in ask(coverage, points, 4, fills=True).rows


def test_filling_takes_no_copy_of_a_label_or_of_another_question():
    distinct = cloud(30, 5)
    rows = ask(coverage_of(distinct, 25), np.tile(distinct, (4, 1)), 20, fills=True).rows
    assert sorted(rows % 30) == [25, 26, 27, 28, 29]


def test_thinning_is_bounded_and_keeps_a_lone_label():
    points = cloud(4000)
    points[1234] = 3
    nights = (Landmarks(at, points[at]) for at in np.split(np.arange(4000), 8))
    kept = reduce(Landmarks.joined, nights)
    assert len(kept.rows) == MAX_LANDMARKS
    assert 1234 in kept.rows
    assert kept.radius <= cdist(points, kept.points).min(axis=1).max() * 1.2 < 2 * kept.radius


def table(n_rows, rng):
    """Two numbers, a column of zeros, a serial number, and the indicators of one category."""
    numbers = [rng.normal(size=n_rows), rng.lognormal(8, 1, n_rows), np.zeros(n_rows), np.arange(n_rows)]
    return np.column_stack([*numbers, np.eye(4)[rng.integers(4, size=n_rows)]]).astype(np.float32)


def texts(n_rows, rng, first=0):
    topics = rng.integers(5, size=(n_rows, 1))
    words = first + 50 * topics + rng.integers(50, size=(n_rows, 12))
    return sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(n_rows + 1) * 12), (n_rows, 4096))


def vectors(n_rows, rng):
    return rng.normal(size=(n_rows, 5)) @ np.random.default_rng(1).normal(size=(5, 200))


def changed(X, columns, values):
    X[:, columns] = values
    return X


@pytest.mark.parametrize(
    ("kind", "make", "change", "is_new"),
    [
        (TABLE_SPAN, table, lambda X, rng: changed(X, 2, 3), True),
        (TABLE_SPAN, table, lambda X, rng: changed(X, slice(4, 8), 0), True),
        (TABLE_SPAN, table, lambda X, rng: changed(X, 1, -3e38), True),
        (TABLE_SPAN, table, lambda X, rng: changed(X, 3, 1e6), False),
        (WORDS_SPAN, texts, lambda X, rng: texts(X.shape[0], rng, 2000), True),
        (VECTOR_SPAN, vectors, lambda X, rng: X + rng.normal(size=200), True),
        (VECTOR_SPAN, vectors, lambda X, rng: X * 1e30, True),
    ],
    ids=["constant column", "unseen category", "wild", "serial", "language", "off the axes", "overflow"],
)
def test_a_chart_keeps_what_its_sample_never_showed(kind, make, change, is_new):
    rng = np.random.default_rng(0)
    X = make(2000, rng)
    chart = Chart.from_saved(Chart.of(X, [Span(kind, 0, X.shape[1])], NONE).to_saved())
    day = np.concatenate([chart(make(2000, rng)), chart(change(make(50, rng), rng))])
    assert day.shape[1] == chart.n_outputs <= 64
    coverage = coverage_of(chart(make(2000, rng)), 400)
    questions = ask(coverage, day)
    held = coverage.is_held(questions, day)
    assert held[:2000].mean() < 0.05
    assert (held[2000:].mean() > 0.8 and questions.rows[0] >= 2000) if is_new else held[2000:].mean() < 0.2

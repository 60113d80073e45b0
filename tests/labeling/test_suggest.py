from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from dtmpm.engine.source import ArrayPart, Source
from dtmpm.errors import InputError
from dtmpm.labeling.suggest import _cover
from dtmpm.labeling.suggest import suggest_rows as suggest
from dtmpm.learners.model import Model

FIRST_COLUMN = Model((), np.array([1.0, 0.0]), np.array(0.0), logit_scale=4.0)


def suggest_rows(*arguments):
    return suggest(*arguments).row_numbers


def source_of(X, y=None, block=None, n_classes=2):
    y = np.full(X.shape[0], -1) if y is None else y
    whole = Source.of_arrays(X, y, n_classes)
    if block is None:
        return whole
    parts = [
        ArrayPart(X[start : start + block], y[start : start + block]) for start in range(0, len(y), block)
    ]
    return replace(whole, parts=parts, sizes=[len(part.y) for part in parts], in_memory=False)


def cloud(n_rows):
    return np.random.default_rng(0).normal(size=(n_rows, 2))


@pytest.mark.parametrize("n_rows", [1_000, 50_000])
def test_rows_lie_near_the_boundary_and_spread_along_it(n_rows):
    X = cloud(n_rows)
    source = source_of(X)
    chosen = X[suggest_rows(source, FIRST_COLUMN, 10)]
    assert np.abs(chosen[:, 0]).mean() < np.abs(X[:, 0]).mean() / 3
    assert np.histogram(chosen[:, 1], [-9, -0.7, 0, 0.7, 9])[0].min() >= 1
    assert source.meter.passes == 1


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_without_a_model_each_cluster_gets_a_row(kind):
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(5), [3000, 1000, 500, 300, 200])
    X = np.repeat(np.eye(5)[cluster], 4, axis=1) * rng.uniform(1, 2, (5000, 20))
    X[:, 0] *= 1e6 if kind is np.asarray else 1
    assert set(cluster[suggest_rows(source_of(kind(X)), None, 6)]) == {0, 1, 2, 3, 4}  # One row is random.


def test_a_cluster_that_has_a_label_is_passed_over():
    cluster = np.repeat([0, 1], [900, 100])
    y = np.where(np.arange(1000) < 5, 0, -1)
    X = np.repeat(np.eye(2)[cluster], 10, axis=1) + np.pad(cloud(1000), ((0, 0), (0, 18))) / 100
    assert cluster[suggest_rows(source_of(X, y), None, 1)] == [1]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", [None, FIRST_COLUMN])
def test_no_row_repeats_another_or_a_labelled_one(kind, model):
    X = np.zeros((30_000, 2))
    X[-12:] = np.tile([[0, 1], [0, 2], [1, 0], [50, 50]], (3, 1))
    y = np.full(len(X), -1)
    y[-2] = 1
    rows = suggest_rows(source_of(kind(X), y, block=7_001), model, 20)
    assert sorted(X[rows].tolist()) == [[0, 0], [0, 1], [0, 2], [50, 50]]


def test_a_huge_column_does_not_make_rows_look_alike():
    X = np.column_stack([np.full(9, 1.7e18), np.arange(9)])
    assert sorted(suggest_rows(source_of(X), None, 9)) == list(range(9))


def test_blocks_and_workers_do_not_change_the_choice(client):
    X, y = cloud(9_000), np.where(np.arange(9_000) % 2, -1, 0)
    whole = suggest_rows(source_of(X, y), FIRST_COLUMN, 30)
    assert (y[whole] == -1).all()
    assert whole.tolist() == suggest_rows(source_of(X, y, block=1_700), FIRST_COLUMN, 30).tolist()


def test_with_three_classes_doubt_is_between_the_two_likeliest():
    X = np.linspace(-3, 3, 601)[:, None]
    model = Model((), np.array([[-1.0, 0.0, 1.0]]), np.array([-1.5, 0.0, -1.5]), logit_scale=20.0)
    chosen = X[suggest_rows(source_of(X, n_classes=3), model, 2), 0]
    assert sorted(chosen) == pytest.approx([-1.5, 1.5], abs=0.1)


@pytest.mark.parametrize("y", [[0, 1, 1], [0, 1, -1]])
def test_nothing_is_left_to_ask(y):
    assert len(suggest_rows(source_of(np.array([[0.0], [1.0], [1.0]]), np.array(y)), None, 5)) == 0


def test_running_gains_match_a_search_from_scratch():
    rng = np.random.default_rng(1)
    points, weights, labeled = rng.normal(size=(60, 3)), rng.random(60), np.arange(60) < 3
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    taken = [0, 1, 2]
    for _ in range(10):
        costs = np.array([weights @ distances[[*taken, row]].min(axis=0) for row in range(60)])
        taken.append(np.argmax(weights * (costs[0] - costs)))
    assert _cover(distances, weights, labeled, 10).tolist() == taken[3:]


def test_bad_input_is_named():
    with pytest.raises(InputError, match="1 to 1,000"):
        suggest_rows(source_of(cloud(10)), None, 1_001)
    with pytest.raises(InputError, match="Row 1 "):
        suggest_rows(source_of(np.array([[0.0], [np.nan]])), None, 1)

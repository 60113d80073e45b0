import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.core.ranking import leading
from dtmpm.engine.sample import draw_sample
from dtmpm.engine.select import Scored, cut_at_rank, top_k
from tests.generated import in_blocks, two_gaussians

N = 3_000
RNG = np.random.default_rng(0)
COLUMNS = {
    "continuous": RNG.normal(size=N),
    "sorted": np.sort(RNG.lognormal(sigma=5, size=N)),
    "few values": RNG.integers(4, size=N).astype(float),
    "one huge tie": np.where(RNG.random(N) < 0.8, 0.0, RNG.normal(size=N)),
    "all equal": np.ones(N),
}
EDGES = st.lists(st.integers(0, N), max_size=8).map(sorted)


def source_of(scores, edges):
    return in_blocks(scores[:, None], np.full(len(scores), -1), edges)


def first_column(block):
    return Scored(block.features()[:, 0], block.row_numbers)


def full_sort(scores):
    return sorted(range(len(scores)), key=lambda row: (-scores[row], row))


@pytest.mark.parametrize("name", COLUMNS)
@given(edges=EDGES, count=st.integers(0, N + 1))
def test_selection_equals_a_full_sort(name, edges, count):
    scores = COLUMNS[name]
    expected = full_sort(scores)[:count]
    cut = cut_at_rank(source_of(scores, edges), first_column, count, budget=200)
    assert np.flatnonzero(cut.admits(scores, np.arange(N))).tolist() == sorted(expected)
    assert np.flatnonzero(leading(scores, count)).tolist() == sorted(expected)
    assert top_k(source_of(scores, edges), first_column, count).row_numbers.tolist() == expected


def test_a_quantile_of_many_rows_takes_two_passes_on_a_cluster(client):
    scores = np.sort(np.random.default_rng(0).integers(50, size=200_000)).astype(float)
    source = source_of(scores, [10, 10, 150_000])
    cut = cut_at_rank(
        source, lambda block: Scored(block.features()[:, 0], block.row_numbers), 77_777, budget=20_000
    )
    assert cut.row == np.argsort(-scores, kind="stable")[77_776]
    assert source.meter.passes == 2


def test_top_k_keeps_one_row_for_each_fingerprint():
    def scorer(block):
        X = block.features()
        return Scored(X[:, 0], block.row_numbers, X, X[:, 0].astype(int))

    found = top_k(source_of(np.array([5.0, 9, 9, 5, 9, 1, 7]), [2, 4]), scorer, 3)
    assert (found.row_numbers.tolist(), found.X[:, 0].tolist()) == ([1, 6, 0], [9, 7, 5])


@given(EDGES)
def test_the_sample_ignores_chunking_and_holds_every_labelled_row(edges):
    X, _, y = two_gaussians(N)
    sample = draw_sample(in_blocks(X, y, edges), 300, seed=1)
    whole = draw_sample(in_blocks(X, y, []), 900, seed=1).thinned(300)
    assert sample.row_numbers.tolist() == whole.row_numbers.tolist()
    np.testing.assert_array_equal(sample.X, X[sample.row_numbers])
    assert sample.labeled.sum() == 10
    assert np.histogram(sample.row_numbers, 3, (0, N))[0] == pytest.approx([103] * 3, abs=35)

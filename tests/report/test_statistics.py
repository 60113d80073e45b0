import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from dtmpm.engine.source import Source
from dtmpm.learners.model import Model
from dtmpm.report.scores import histogram, least_certain
from dtmpm.runs.influence import weightiest


@dataclass
class GeneratedScores:
    seed: int
    size: int = 10_000

    def features(self, rows=None):
        scores = np.random.default_rng(self.seed).standard_cauchy((self.size, 1))
        return scores if rows is None else scores[rows]

    def labels(self):
        return np.where(np.arange(self.size) < 2_000, np.arange(self.size) % 2, -1)


def generated(n_blocks):
    parts = [GeneratedScores(seed) for seed in range(n_blocks)]
    return Source(parts, [part.size for part in parts], 1, (1_000 * n_blocks,) * 2)


def test_the_histogram_counts_every_unlabelled_row_on_its_side_of_the_cut():
    source = generated(4)
    scores = np.concatenate([part.features()[2_000:, 0] for part in source.parts])
    found = histogram(source)
    assert found.counts.tolist() == np.histogram(scores, [-np.inf, *found.edges[1:-1], np.inf])[0].tolist()
    assert found.counts[found.edges[:-1] >= 0].sum() == np.count_nonzero(scores > 0)
    assert np.abs(least_certain(source, 5)[1]).tolist() == np.sort(np.abs(scores))[:5].tolist()


def test_equal_scores_still_make_a_histogram():
    found = histogram(Source.of_arrays(np.zeros((5, 1)), np.array([0, 1, -1, -1, -1])))
    assert (found.edges.tolist(), found.counts.tolist()) == ([-1, 0, 1], [3, 0])


def test_memory_does_not_grow_with_the_rows():
    source = generated(100)
    tracemalloc.start()
    histogram(source), least_certain(source, 15)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < source.n_rows * 8 / 4


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_linear_models_effects_are_weights_times_deviations(kind):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.3, (500, 200)) * 10.0 ** rng.uniform(-3, 3, 200)
    weights = rng.normal(size=200) / X.std(axis=0)
    found = weightiest(Source.of_arrays(kind(X), np.full(500, -1)), Model((), weights, np.array(1.0)), 5)
    effects = weights * X.std(axis=0)
    expected = [
        (j, pytest.approx(abs(effects[j])), int(effects[j] > 0)) for j in np.argsort(-abs(effects))[:5]
    ]
    assert found.columns == expected

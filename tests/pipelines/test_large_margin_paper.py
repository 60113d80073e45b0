from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from dtmpm.engine.source import Source
from dtmpm.learners.large_margin.fit import fit_large_margin
from dtmpm.learners.large_margin.tuning import candidates
from pipelines.papers import large_margin as paper


def test_the_batch_of_candidates_is_what_ordinary_fits_give():
    X, y = paper.example_2(np.random.default_rng(0), 200)
    source = Source.of_arrays(X, np.where(np.arange(200) < 10, y, -1))
    settings = replace(paper.METHODS["SPSI"], C1=1.0, C2=20.0)
    for candidate, scores in zip(candidates(settings), paper.grid_scores(source, settings, X), strict=True):
        model = fit_large_margin(source, replace(settings, **candidate._asdict())).model
        assert_allclose(scores, model.scores(X), atol=1e-4)


def test_the_low_rank_map_is_exact_against_labelled_rows():
    X = np.random.default_rng(0).normal(size=(150, 9))
    features = paper.gaussian_features(X, 10, 100)
    assert_allclose(features @ features[:10].T, rbf_kernel(X, X[:10], gamma=1 / 9), atol=1e-4)


def test_a_row_of_the_table_is_computed_once(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "METHODS", {"SSVM": replace(paper.METHODS["SSVM"], C1=1.0, C2=20.0)})
    (errors,) = runs = paper.run_row("Example 1", "linear", tmp_path, 1, 0, tmp_path)
    assert 13 < errors["All-labels SVM"][0] < 19  # The Bayes error is 15.9.
    assert errors["SSVM"][0] <= errors["SSVM"][1] < 30
    monkeypatch.delattr(paper, "replicate")
    assert paper.run_row("Example 1", "linear", tmp_path, 1, 0, tmp_path) == runs
    assert f"{errors['SSVM'][0]:.1f} / {errors['SSVM'][1]:.1f}" in paper.table(
        {("Example 1", "linear"): runs}
    )

import json

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.datasets import make_blobs

from pipelines.papers import tmpm as paper
from pipelines.papers import tmpm_methods as methods


@pytest.fixture
def folder(tmp_path):
    X, y = make_blobs(150, centers=[[0, 0, 0], [6, 6, 0]], random_state=0)
    np.savez(tmp_path / "g50c.npz", X=X, y=2 * y - 1)
    np.savez(tmp_path / "uspst.npz", X=X, y=9 * y)
    return tmp_path


def test_no_judged_row_has_a_label_that_a_method_can_see():
    y = np.arange(100) % 2
    split, judged = paper.draw_split(y, 10, seed=0)
    assert [len(split.labeled), len(split.validation_rows), len(judged)] == [10, 10, 80]
    assert sorted([*split.labeled, *split.validation_rows, *judged]) == list(range(100))


@pytest.mark.parametrize("name", ["g50c", "uspst"])
def test_every_method_separates_two_distant_blobs(folder, name):
    results = paper.run_set(name, folder, folder, 1, None)
    results.pop("TMPM, the labels' ratio", None)
    assert len(results) >= 7
    assert {title: splits for title, splits in results.items() if splits[0]["error"] > 5} == {}


def test_a_second_run_adds_only_the_missing_splits(folder, capsys):
    arguments = [str(folder), "--out", str(folder), "--sets", "g50c", "--methods", "TMPM", "--splits"]
    paper.main([*arguments, "1"])
    first = json.loads((folder / "g50c.json").read_text())["TMPM"]
    paper.main([*arguments, "2"])
    second = json.loads((folder / "g50c.json").read_text())["TMPM"]
    assert (second[:1], len(second)) == (first, 2)
    assert "| TMPM | 0.0 ± 0.0 |" in capsys.readouterr().out
    assert (folder / "figure2.png").read_bytes().startswith(b"\x89PNG")


def test_gaussian_densities_equal_scipys():
    rng = np.random.default_rng(0)
    X, shares = rng.normal(size=(30, 3)), rng.dirichlet([1, 1], 30)
    expected = [
        multivariate_normal(np.average(X, 0, w), np.cov(X.T, aweights=w, bias=True) + np.eye(3)).logpdf(X)
        for w in shares.T
    ]
    constant = 1.5 * np.log(2 * np.pi)
    np.testing.assert_allclose(methods._gaussian_log_densities(X, shares, 1.0).T - constant, expected)


def test_tmpm_is_near_the_papers_error_on_g50c(data_dir, tmp_path):
    errors = [split["error"] for split in paper.run_set("g50c", data_dir, tmp_path, 20, ["TMPM"])["TMPM"]]
    assert np.mean(errors) <= 5.2

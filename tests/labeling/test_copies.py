"""Identical rows: the model remembers their labels, and a review asks about one of each set."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dtmpm import AutoLabeler, Project
from dtmpm.runs.models import read_model, write_model


def repeated(n_sets, n_copies, slips=0.0):
    """Return a table in which every row has copies, the truth, and each row's set."""
    random = np.random.default_rng(0)
    X, sets = random.normal(size=(n_sets, 3)), random.permutation(n_sets * n_copies) % n_sets
    y = (X[:, 0] + random.normal(size=n_sets) > 0)[sets] ^ (random.random(len(sets)) < slips)
    return pd.DataFrame(X[sets], columns=list("abc")), pd.Series(np.where(y, "yes", "no")), sets


@pytest.mark.parametrize(("form", "n_classes"), [(np.asarray, 2), (sparse.csr_array, 3)])
def test_a_copy_gets_the_label_of_its_row_and_a_near_row_does_not(form, n_classes, tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 4))
    truth = X[:, :n_classes].argmax(axis=1)
    y = np.where(np.arange(300) < 60, truth, -1)
    odd = np.argsort(-np.ptp(X[:60, :n_classes], axis=1))[:3]
    y[odd] = X[odd, :n_classes].argmin(axis=1)
    fitted = AutoLabeler(curved=False).fit(form(np.vstack([X, X[:60]])), np.append(y, [-1] * 60))
    assert (fitted.transduction_[300:] == y[:60]).all()
    assert (fitted.predict(X[:60]) == y[:60]).all()
    assert (fitted.predict(form(X[odd] + 1e-5)) != y[odd]).any()
    write_model(str(tmp_path / "m.zip"), fitted.model_, {})
    saved, rows = read_model(str(tmp_path / "m.zip"))[0], form(X[:60])
    scores = saved.scores(rows)
    assert (saved.classes(scores) == y[:60]).all()
    saved.memory.forget(scores)
    np.testing.assert_allclose(scores, saved.without_memory().scores(rows))


def test_copies_that_disagree_are_not_trusted():
    random = np.random.default_rng(0)
    X = np.repeat(random.normal(size=(200, 2)), 3, axis=0)
    y = (random.random(600) < np.where(X[:, 0] > 0, 0.7, 0.3)).astype(int)
    y[302::3] = y[301::3] = -1
    assert AutoLabeler(curved=False).fit(X, y).predict_proba(X[302::3]).max(axis=1).mean() < 0.8


def test_a_review_lists_one_of_each_set_and_the_copies_stay_for_review(tmp_path):
    table, truth, sets = repeated(300, 4)
    project = Project(tmp_path / "p", data=table)
    project.label(truth[:40])
    project.label(truth[project.audit(150, max_error=0.1, scope="table", seed=1).index])
    project.certify()
    before, listed = project.export(), project.suggest(1_000, review=True).index
    is_open = (before["status"] == "review").to_numpy()
    answered = sets[before["status"].isin(["given", "audited"])]
    assert sorted(sets[listed]) == sorted(set(sets[is_open]) - set(answered)) != []
    project.label(truth[listed])
    after, copies = project.export(), np.setdiff1d(np.flatnonzero(is_open), listed)
    assert list(np.flatnonzero(after["status"] == "review")) == list(copies)
    assert (after["label"] == truth)[copies].all()
    assert (before["label"] != truth)[copies].any()
    assert after[~is_open].equals(before[~is_open])
    assert sorted(project.suggest(1_000, review=True).index) == list(copies)


@pytest.mark.parametrize(("slips", "most_answers"), [(0, 700), (0.07, 4_500)])
def test_a_table_of_copies_is_finished_within_the_limit(tmp_path, slips, most_answers):
    table, truth, _ = repeated(200, 30, slips)
    project = Project(tmp_path / "p", data=table)
    project.finish(lambda rows: truth[rows.index], seed=1)
    labels = project.export()
    assert "review" not in set(labels["status"])
    assert (labels["label"] != truth).mean() <= 0.05
    assert len(project.labels) < most_answers


@pytest.mark.parametrize("is_certified", [False, True])
def test_after_the_review_a_second_audit_covers_the_copies(tmp_path, is_certified):
    table, truth, _ = repeated(200, 30)
    project = Project(tmp_path / "p", data=table)
    project.label(truth[:40])
    project.label(truth[project.audit(1_000, max_error=0.1, scope="table", seed=1).index])
    if is_certified:
        assert project.certify().review > 1_000
    certificate = project.finish(lambda rows: truth[rows.index], max_error=0.1, seed=1)
    labels = project.export()
    assert len(certificate.audits) > 1
    assert len(project.labels) < 1_040 + 700  # Half of the review. The draw moves it by up to 300.
    assert "review" not in set(labels["status"])
    assert (labels["label"] != truth).mean() <= 0.1

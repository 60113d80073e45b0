import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression

from dtmpm import AutoLabeler, DtmpmWarning, InputError, load_model, save_model
from dtmpm.engine.source import Source
from dtmpm.learners.auto import examples
from dtmpm.learners.auto.fit import fit_auto
from dtmpm.learners.auto.pool import Pool, draw_pool_and_examples
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.base import Hooks
from pipelines.benchmarks.auto_sets import misleading_gap
from tests.generated import in_blocks, two_gaussians

doubtful = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")


def first(truth, count):
    return np.where(np.arange(len(truth)) < count, truth, -1)


def errors(X, truth, y):
    """Returns the errors of auto and of logistic regression."""
    supervised = LogisticRegression().fit(X[y >= 0], y[y >= 0]).predict(X)
    return [np.mean((found != truth)[y < 0]) for found in (AutoLabeler().fit(X, y).transduction_, supervised)]


def documents(n_rows=300, seed=0):
    """Returns word counts on two topics, and the topics."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % 2
    rates = np.full((2, 3_000), 0.005)
    rates[0, :150] = rates[1, 150:300] = 0.06
    return sparse.csr_array(rng.poisson(rates[truth]).astype(float)), truth


def heavy_moons():
    X, truth = make_moons(500, noise=0.06, random_state=0)
    return np.column_stack([X, np.where(np.arange(500) % 100 == 99, np.arange(500), 0)]), truth


def test_unlabelled_rows_help_where_the_clusters_are_the_classes():
    auto, supervised = errors(*two_gaussians(800, 80, ratio=0.5, gap=4.0, per_class=10))
    assert auto < 0.05 < 0.08 < supervised


def test_curved_classes_are_followed():
    X, truth = heavy_moons()
    auto, supervised = errors(X, truth, first(truth, 24))
    assert auto < 0.04 < 0.1 < supervised


def test_text_is_labelled_by_its_topics():
    X, truth = documents()
    auto, supervised = errors(X, truth, first(truth, 12))
    assert auto < 0.02 < 0.08 < supervised


@doubtful
@pytest.mark.parametrize("class_shift", [0.0, 1.4])
def test_a_gap_across_both_classes_does_no_harm(class_shift):
    problems = [misleading_gap(class_shift, 400, 10, seed) for seed in range(6)]
    auto, supervised = np.mean([errors(X, truth, first(truth, 20)) for X, truth in problems], axis=0)
    assert auto < supervised + 0.015


def test_one_deciding_column_is_found():
    X = (np.random.default_rng(0).random((400, 40)) < 0.4).astype(float)
    model = AutoLabeler().fit(X, first(X[:, 7].astype(int), 20))
    assert model.chosen_ == "one column"
    assert (model.transduction_ == X[:, 7]).all()


def test_measurements_beside_text_are_not_drowned():
    words, _ = documents()
    numbers = np.random.default_rng(1).normal(1_000, 5, (300, 3))
    truth = (numbers[:, 0] > numbers[:, 1]).astype(int)
    model = AutoLabeler().fit(sparse.hstack([numbers, words], format="csr"), first(truth, 60))
    assert np.mean(model.transduction_ != truth) < 0.06


def test_ten_labels_a_class_with_a_rare_class():
    X, truth, y = two_gaussians(3_000, 10, ratio=0.02, gap=4.0, per_class=10)
    model = AutoLabeler().fit(X, y)
    assert np.mean(model.transduction_ != truth) < 0.02
    assert model.transduction_[(truth == 1) & (y < 0)].mean() > 0.5
    assert model.ratio_interval_[1] < 0.1
    assert any("class by class" in line for line in model.explanation_)


@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
@pytest.mark.parametrize("seed", range(3))
def test_one_label_of_a_rare_class_among_many_does_not_make_it_common(seed):
    X, truth = np.random.default_rng(seed).standard_normal((3000, 20)), np.arange(3000) % 50 == 0
    X[truth] += 0.5
    labels = np.where((np.arange(3000) < 200) & ~truth, 0, -1)
    labels[0] = 1
    assert (AutoLabeler().fit(X, labels).transduction_ != truth).mean() < 0.03


def test_many_classes():
    X, truth = make_blobs([400, 150, 100, 50], 6, cluster_std=2.5, random_state=0)
    model = AutoLabeler().fit(X, first(truth, 60))
    assert np.mean(model.transduction_ != truth) < 0.03
    assert model.class_ratio_ == pytest.approx(np.bincount(truth) / 700, abs=0.04)
    assert np.shape(model.ratio_interval_) == (4, 2)


@pytest.mark.parametrize("n_labels", [100, 600])
def test_estimates_and_probabilities_are_honest(n_labels):
    X, truth, _ = two_gaussians(3_000, gap=2.0)
    model = AutoLabeler().fit(X, first(truth, n_labels))
    wrong = (model.transduction_ != truth)[n_labels:].mean()
    assert model.error_interval_[0] < wrong < model.error_interval_[1] < wrong + 1.5 / n_labels**0.5
    supervised = (LogisticRegression().fit(X[:n_labels], truth[:n_labels]).predict(X) != truth)[
        n_labels:
    ].mean()
    assert model.baseline_interval_[0] < supervised < model.baseline_interval_[1] < supervised + 0.15
    assert 1 - model.predict_proba(X[n_labels:]).max(axis=1).mean() == pytest.approx(
        wrong, abs=0.5 / n_labels**0.5
    )


@pytest.mark.parametrize("problem", [heavy_moons, documents])
@pytest.mark.parametrize("n_columns", [1, 3])
def test_the_model_scores_rows_as_the_candidates_saw_them(problem, n_columns):
    X, _ = problem()
    (view,) = Pool.draw(Source.of_arrays(X, np.full(X.shape[0], -1)), 0).views
    bases, rng = view.bases(X), np.random.default_rng(0)
    weights = {name: rng.normal(size=(basis.shape[1], n_columns)) for name, basis in bases.items()}
    expected = sum(basis @ weights[name] for name, basis in bases.items()) + 1
    assert view.model(weights, np.ones(n_columns)).scores(X) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("problem", [heavy_moons, documents])
def test_a_saved_model_predicts_the_same(problem, tmp_path):
    X, truth = problem()
    model = AutoLabeler().fit(X, first(truth, 24))
    save_model(model, tmp_path / "model.zip")
    assert (load_model(tmp_path / "model.zip").predict_proba(X) == model.predict_proba(X)).all()


@settings(max_examples=6)
@given(st.lists(st.integers(-100, 100), min_size=5, max_size=5), st.booleans(), st.booleans())
def test_units_storage_and_the_names_of_classes_do_not_matter(powers, as_sparse, swapped):
    X, _, y = two_gaussians(200, per_class=8, gap=4.0)
    expected = AutoLabeler().fit(X, y).decision_function(X)
    X = (X + 50) * 10.0 ** np.array(powers)
    X = sparse.csr_array(X) if as_sparse else X
    scores = AutoLabeler().fit(X, np.where((y >= 0) & swapped, 1 - y, y)).decision_function(X)
    assert (-scores if swapped else scores) == pytest.approx(expected, abs=0.02)


def test_two_passes_give_the_same_model_however_the_rows_are_cut(client):
    X, _, y = two_gaussians(30_000, per_class=10)
    whole = fit_auto(Source.of_arrays(X, y), AutoSettings())
    source = in_blocks(X, y, [1, 9_000, 9_000, 21_000])
    fit = fit_auto(source, AutoSettings(), Hooks(sink=lambda *_: None))
    assert source.meter.passes == 2
    assert fit.model.scores(X[:500]) == pytest.approx(whole.model.scores(X[:500]))


def test_labels_beyond_the_limit_are_thinned_evenly_and_reported(monkeypatch):
    monkeypatch.setattr(examples, "MAX_LABELS", 3_000)
    y = (np.arange(50_000) % 20 == 0).astype(np.int32)
    source = Source.of_arrays(y[:, None] + np.random.default_rng(0).normal(0, 0.1, (50_000, 1)), y)
    assert draw_pool_and_examples(source, 0)[1].y.mean() == pytest.approx(0.05, abs=0.01)
    assert "of the 50,000 labels" in fit_auto(source, AutoSettings(curved=False)).warnings[0]


@pytest.mark.parametrize(("ratio", "share"), [(0.35, 0.35), ("labels", 0.5)])
@doubtful
def test_a_given_ratio_is_kept(ratio, share):
    X, _, y = two_gaussians(1_010)
    model = AutoLabeler(class_ratio=ratio).fit(X, y)
    assert model.class_ratio_ == model.transduction_[y < 0].mean() == share


def test_a_given_reg_is_used():
    X, _, y = two_gaussians(300, per_class=10)
    loose, tight = (AutoLabeler(reg=reg).fit(X, y) for reg in (0.1, 1_000))
    assert (loose.reg_, tight.reg_) == (0.1, 1_000)
    assert tight.decision_function(X[y < 0]).std() < loose.decision_function(X[y < 0]).std() / 10


def test_warnings_name_the_doubt():
    X, truth, y = two_gaussians(500, gap=5.0, per_class=10)
    with pytest.warns(DtmpmWarning, match="too few"):
        AutoLabeler().fit(*two_gaussians(500, per_class=2)[::2])
    with pytest.warns(DtmpmWarning) as caught:
        AutoLabeler().fit(X, first(np.random.default_rng(0).permutation(truth), 100))
    assert "do not bear the result out" in str(caught[0].message)
    with pytest.warns(DtmpmWarning) as caught:
        AutoLabeler(class_ratio=0.95).fit(X, y)
    assert "outside what the rows suggest" in str(caught[0].message)
    assert "labels alone seem to do better" in str(caught[-1].message)


@pytest.mark.parametrize("setting", [{"reg": 0}, {"reg": 1e9}, {"class_ratio": 1}, {"class_ratio": "half"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        AutoSettings(**setting)


def test_a_ratio_needs_two_classes():
    with pytest.raises(InputError, match="one class against the rest"):
        AutoLabeler(class_ratio=0.5).fit(np.eye(3), [0, 1, 2])


AWKWARD = {
    "constant": np.ones((60, 3)),
    "constant and wide": np.ones((60, 700)),
    "empty and very wide": sparse.csr_array((60, 2**22)),
    "one entry": sparse.csr_array(([1.0], ([30], [7])), (60, 5_000)),
    "two rows": np.array([[0.0], [1.0]]),
    "two values": np.arange(60.0)[:, None] % 2,
    "a wild value": np.append(np.arange(59.0), 1e300)[:, None],
}


@doubtful
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_gives_finite_probabilities(name):
    X = AWKWARD[name]
    model = AutoLabeler().fit(X, first(np.arange(X.shape[0]) % 2, 12))
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert np.isfinite([*model.error_interval_, *model.ratio_interval_]).all()


def test_probabilities_are_finite_far_from_the_data():
    X, truth = heavy_moons()
    model = AutoLabeler().fit(X, first(truth, 24))
    with np.errstate(all="ignore"):
        probabilities = model.predict_proba(np.array([[1, 1, 1], [1, -1, 0], [-1, 0, -1]]) * 1.7e308)
    assert probabilities.sum(axis=1) == pytest.approx(1)

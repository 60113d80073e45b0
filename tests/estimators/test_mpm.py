import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dtmpm import MPM, TMPM, DtmpmWarning, InputError
from dtmpm.engine import memory
from tests.generated import two_gaussians
from tests.references import mpm_by_cone_program

X, TRUTH, Y = two_gaussians(600, gap=5.0)


def tmpm(**changes):
    return TMPM(**{"reg": 0.1, "class_ratio": TRUTH.mean(), **changes})


EXPECTED = tmpm().fit(X, Y).transduction_


def test_unlabelled_rows_are_labelled_and_given_labels_kept():
    y = Y.copy()
    wrong = np.flatnonzero(y == -1)[0]
    y[wrong] = 1 - TRUTH[wrong]
    model = tmpm().fit(X, y)
    assert np.mean(model.transduction_ != TRUTH) < 0.03
    assert model.transduction_.tolist() == np.where(y == -1, model.predict(X), y).tolist()
    np.testing.assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-12)
    assert model.predict_proba(X).argmax(axis=1).tolist() == model.predict(X).tolist()


def test_the_ratio_can_come_from_the_labels():
    model = tmpm(class_ratio="labels").fit(X, Y)
    assert (model.class_ratio_, model.transduction_[Y == -1].mean()) == (0.5, 0.5)


def test_robust_mpm_matches_a_cone_program():
    labeled = Y >= 0
    regulariser = 0.3 * np.diag(X.var(axis=0)) + 2.0 * np.eye(5)
    w, kappa = mpm_by_cone_program(X[labeled], Y[labeled] == 1, regulariser)
    model = MPM(reg=0.3, rho=2.0, nu=0.25).fit(X, Y)
    np.testing.assert_allclose(model.coef_[0], w, atol=1e-4)
    assert model.kappa_ == pytest.approx(kappa - 0.25)
    hopeless = MPM(reg=0.3, rho=2.0, nu=99.0).fit(X, Y)
    assert (hopeless.bound_, hopeless.intercept_) == (0, model.intercept_)


def in_zarr(folder, values, **options):
    return zarr.create_array(folder, data=values, **options)


LAZY_INPUTS = {
    "dask": lambda _: (da.from_array(X, (170, 2)), da.from_array(Y, 55)),
    "dask with a NumPy y": lambda _: (da.from_array(X, 170), Y),
    "empty chunks": lambda _: (da.from_array(X, ((0, 300, 0, 300), 5)), Y),
    "unknown chunk sizes": lambda _: (dd.from_array(X, 170).to_dask_array(), Y),
    "sparse blocks": lambda _: (da.from_array(X, (170, 5)).map_blocks(sparse.csr_array), Y),
    "dask frame": lambda _: (dd.from_pandas(pd.DataFrame(X), 3), dd.from_pandas(pd.Series(Y), 4)),
    "zarr": lambda folder: (in_zarr(folder / "X", X, chunks=(70, 2)), in_zarr(folder / "y", Y, chunks=(99,))),
    "plain zarr": lambda folder: (in_zarr(folder / "X", X, chunks=(70, 5), compressors=None), Y),
}


@pytest.mark.parametrize("kind", LAZY_INPUTS)
@pytest.mark.parametrize("on_cluster", [False, True])
def test_lazy_input_gives_the_same_labels_lazily(kind, on_cluster, tmp_path, request):
    if on_cluster:
        request.getfixturevalue("client")
    lazy_X, lazy_y = LAZY_INPUTS[kind](tmp_path)
    model = tmpm().fit(lazy_X, lazy_y)
    assert isinstance(model.transduction_, da.Array)
    assert model.transduction_.compute().tolist() == EXPECTED.tolist()
    np.testing.assert_allclose(model.predict_proba(lazy_X).compute(), model.predict_proba(X))
    assert model.score(lazy_X, lazy_y) == model.score(X, Y)


def test_a_rewritten_zarr_array_gives_the_new_result(client, tmp_path):
    array = in_zarr(tmp_path / "X", X, chunks=(200, 5))
    before = tmpm().fit(array, Y)
    kept = client.persist(before.decision_function(array))
    old_scores = kept.compute()
    array[:] = -X
    np.testing.assert_allclose(tmpm().fit(array, Y).coef_, -before.coef_)
    assert not np.allclose(before.decision_function(array).compute(), old_scores)


NAMES = np.array(["ham", "spam"], dtype=object)


@pytest.mark.parametrize(
    ("y", "unlabeled", "classes"),
    [
        ([-1 if label < 0 else NAMES[label] for label in Y], -1, ["ham", "spam"]),
        ([np.nan if label < 0 else NAMES[label] for label in Y], -1, ["ham", "spam"]),
        (np.where(Y < 0, None, NAMES[Y]), -1, ["ham", "spam"]),
        (np.where(Y < 0, "?", NAMES[Y]), "?", ["ham", "spam"]),
        (np.where(Y < 0, np.nan, Y), -1, [0, 1]),
        (np.where(Y < 0, np.nan, 2 * Y - 1), None, [-1, 1]),
        (np.where(Y < 0, 0, 2 * Y - 1), 0, [-1, 1]),
        (pd.Series(Y, dtype="Int64").mask(Y < 0), -1, [0, 1]),
        (pd.Series(Y == 1, dtype="boolean").mask(Y < 0), -1, [False, True]),
        (pd.Series(NAMES[Y], dtype="category").mask(Y < 0), -1, ["ham", "spam"]),
    ],
)
def test_every_way_of_marking_unlabelled_rows(y, unlabeled, classes):
    model = tmpm(unlabeled=unlabeled).fit(X, y)
    assert model.classes_.tolist() == classes
    assert model.transduction_.tolist() == [classes[label] for label in EXPECTED]
    assert model.score(X, y) == np.mean(model.predict(X[Y >= 0]) == np.array(classes)[Y[Y >= 0]])


def test_the_papers_labels_are_never_misread_in_silence():
    with pytest.raises(InputError, match="unlabeled="):
        tmpm().fit(X, np.where(Y < 0, np.nan, 2 * Y - 1))
    with pytest.warns(DtmpmWarning, match="unlabeled=0"):
        tmpm().fit(X, np.where(Y < 0, 0, 2 * Y - 1))


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e6,
        lambda X: (X + 1e6).astype(np.float32),
        lambda X: X * np.logspace(-9, 9, 5),
        lambda X: (X * np.logspace(-24, 24, 5)).astype(np.float32),
        lambda X: np.column_stack([X, np.full(len(X), 0.1), np.zeros(len(X))]),
        lambda X: np.column_stack([X, X]),
        sparse.csr_matrix,
    ],
)
def test_awkward_columns_give_the_same_labels(change):
    assert np.mean(tmpm().fit(change(X), Y).transduction_ == EXPECTED) >= 0.99


@pytest.mark.parametrize("reduction", ["auto", "none"])
def test_more_columns_than_rows_and_one_label_a_class(reduction):
    X, truth, y = two_gaussians(40, 100, gap=15.0, per_class=1)
    model = tmpm(class_ratio=truth[y < 0].mean(), reg=1.0, reduction=reduction).fit(X, y)
    assert model.transduction_.tolist() == truth.tolist()


def test_three_classes():
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 3
    X = 6 * np.eye(3)[truth] + rng.normal(size=(300, 3))
    y = np.where(np.arange(300) < 9, truth, -1)
    for model in (MPM(reg=0.1), TMPM(reg=0.1, class_ratio="labels")):
        assert np.mean(model.fit(X, y).transduction_ == truth) > 0.97
        assert model.coef_.shape == (3, 3)
    with pytest.raises(InputError, match="needs two classes"):
        tmpm().fit(X, y)


def test_pipeline_clone_and_pickle():
    pipeline = pickle.loads(pickle.dumps(clone(make_pipeline(StandardScaler(), tmpm())).fit(X, Y)))
    assert pipeline[-1].transduction_.tolist() == EXPECTED.tolist()


def test_a_refit_keeps_nothing_of_the_old_model():
    model = TMPM(reg=0.1).fit(X, Y)
    assert hasattr(model, "ratio_interval_")
    assert not hasattr(model.set_params(class_ratio=0.3).fit(X, Y), "ratio_interval_")
    with pytest.raises(InputError):
        model.fit(X[:, :2], np.full(600, -1))
    with pytest.raises(NotFittedError):
        model.predict(X[:, :2])


def test_a_tie_far_from_zero_still_goes_to_its_side():
    x = (np.arange(100) < 43) + 1e11
    y = np.r_[1, np.full(98, -1), 0]
    assert tmpm(class_ratio=0.4).fit(x[:, None], y).transduction_.sum() == 43


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_fit_on_a_dask_frame_with_text_labels_can_be_pickled():
    labels = dd.from_pandas(pd.Series(NAMES[Y], dtype="string").mask(Y < 0), 3)
    model = pickle.loads(pickle.dumps(tmpm().fit(dd.from_pandas(pd.DataFrame(X), 3), labels)))
    assert model.transduction_.compute().tolist() == NAMES[EXPECTED].tolist()


def test_coefficients_are_in_the_units_of_an_encoded_frame():
    frame = pd.DataFrame(X + 1e6, dtype="Float64")
    model = tmpm().fit(frame, Y)
    by_hand = (X + 1e6) @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(by_hand, model.decision_function(frame), atol=1e-5)
    with pytest.raises(InputError, match="no rows"):
        model.predict(frame[:0])


def with_infinity():
    spoilt = X.copy()
    spoilt[431, 2] = np.inf
    return spoilt


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (tmpm(), X, np.full(600, -1), "No row is labelled"),
        (tmpm(), X, np.where(Y == 1, -1, Y), "one class"),
        (tmpm(), X, Y[:-1], "inconsistent"),
        (tmpm(), with_infinity(), Y, "infinity"),
        (tmpm(), da.from_array(with_infinity(), 100), Y, "Row 431"),
        *[(tmpm(class_ratio=ratio), X, Y, "class_ratio") for ratio in (0, 1, 1.5, np.nan, "half")],
        *[(tmpm(), X * [1, 1, scale, 1, 1], Y, "Column 2 .* Rescale") for scale in (1e200, 1e-200)],
        (tmpm(reg=-1), X, Y, "reg must"),
    ],
)
def test_bad_input_is_named(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_a_width_that_cannot_fit_is_refused_with_both_figures(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**30)
    with pytest.raises(InputError, match=r"need [\d.]+ GiB of memory, but 1.00 GiB"):
        tmpm(reduction="none").fit(da.zeros((600, 50_000)), Y)

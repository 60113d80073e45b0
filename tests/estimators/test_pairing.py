"""A label stays with its row, or the estimator says why it cannot."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dtmpm import MPM, DtmpmWarning, InputError
from dtmpm.data.inputs import open_dataset
from dtmpm.engine.row_order import count_shuffles, was_sorted_unasked
from tests.generated import two_gaussians

X, TRUTH, Y = two_gaussians(300, 2, gap=5.0, per_class=20)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(kind=Y, key=np.random.default_rng(0).permutation(300))
FEATURES = ["a", "b"]
EXPECTED = MPM(reg=0.1).fit(TABLE[FEATURES], Y)


def lazy(table=TABLE):
    return dd.from_pandas(table, 4, sort=False)


def merged():
    labels = TABLE[["key", "kind"]].sample(frac=1, random_state=1).reset_index(drop=True)
    return lazy(TABLE.drop(columns="kind")).merge(lazy(labels), on="key", broadcast=False)


SHUFFLED = {
    "merge": merged,
    "shuffle": lambda: lazy().shuffle("key"),
    "sort with ties": lambda: lazy(TABLE.assign(key=TABLE["key"] % 8)).sort_values("key"),
    "index with ties": lambda: lazy(TABLE.assign(key=TABLE["key"] % 8)).set_index("key"),
    "merge, then filter": lambda: (frame := merged())[frame["a"] < 99].fillna(0),
}


@pytest.mark.parametrize(("how", "on_cluster"), [*((how, False) for how in SHUFFLED), ("merge", True)])
def test_labels_keep_to_their_rows_through_a_shuffle(how, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    frame = SHUFFLED[how]()
    model = MPM(reg=0.1).fit(frame[FEATURES], frame["kind"])
    np.testing.assert_allclose(model.coef_, EXPECTED.coef_)
    assert model.score(frame[FEATURES], frame["kind"]) == EXPECTED.score(TABLE[FEATURES], Y)
    with pytest.warns(DtmpmWarning, match="persist"):
        assert len(model.transduction_) == 300
    with pytest.warns(DtmpmWarning, match="persist"):
        model.predict(frame[FEATURES])


def test_each_partition_keeps_its_own_size(monkeypatch):
    """Dask tells long task names apart by four digits of their hash. Here those always collide."""
    monkeypatch.setattr("dask.optimization.hash", lambda name: 0, raising=False)
    frame = merged()
    np.testing.assert_allclose(MPM(reg=0.1).fit(frame[FEATURES], frame["kind"]).coef_, EXPECTED.coef_)


def test_a_frame_that_has_been_to_a_scheduler_is_not_taken_for_sorted():
    frame = lazy()
    assert not was_sorted_unasked(frame)
    assert not was_sorted_unasked(pickle.loads(pickle.dumps(frame)))


@pytest.mark.parametrize(
    "settled", [lambda frame: frame.persist(), lambda frame: frame.set_index("key", drop=False)]
)
def test_results_match_by_position_once_the_order_is_fixed(settled):
    frame = settled(merged())
    rows = frame.compute()
    labels = MPM(reg=0.1).fit(frame[FEATURES], rows["kind"].to_numpy()).transduction_.compute()
    assert labels.tolist() == pd.Series(EXPECTED.transduction_, TABLE["key"])[rows["key"]].tolist()


@pytest.mark.parametrize(
    "apart",
    [
        lambda frame: (frame[FEATURES], frame["kind"].compute()),
        lambda frame: (frame[FEATURES].compute(), frame["kind"]),
        lambda frame: (frame[FEATURES], lazy()["kind"]),
        lambda frame: (frame[FEATURES], frame.shuffle("a")["kind"]),
        lambda frame: (
            frame[FEATURES].to_dask_array(lengths=True),
            frame["kind"].to_dask_array(lengths=True),
        ),
    ],
)
def test_what_cannot_be_computed_together_is_refused(apart):
    with pytest.raises(InputError, match="persist"):
        MPM().fit(*apart(merged()))


def test_a_shuffled_frame_is_stored_only_with_ids(tmp_path):
    with pytest.raises(InputError, match=r"persist.*id"):
        open_dataset(merged(), store=str(tmp_path / "store"))


def test_rechunking_is_no_shuffle(client):
    with dask.config.set({"array.rechunk.method": "p2p"}):
        array = dask.array.from_array(X, (50, 2)).rechunk((300, 1))
    assert any("barrier" in str(key) for key in array.__dask_graph__())
    assert count_shuffles(array) == 0


@pytest.mark.parametrize("as_arrays", [False, True])
def test_partitions_that_change_their_order_are_caught(as_arrays):
    rng = np.random.default_rng(0)
    frame = lazy().map_partitions(lambda part: part.sample(frac=1, random_state=rng, ignore_index=True))
    X, y = frame[FEATURES], frame["kind"]
    with pytest.raises(InputError, match=r"another order.*persist"):
        MPM().fit(*((X.to_dask_array(lengths=True), y.to_dask_array(lengths=True)) if as_arrays else (X, y)))


def test_columns_of_parquet_files_pair_up_though_dask_groups_their_partitions_differently(tmp_path):
    lazy(TABLE.assign(**{f"x{n}": TABLE["a"] for n in range(8)})).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = MPM(reg=0.1).fit(frame.drop(columns=["kind", "key"]), frame["kind"])
    assert np.mean(model.transduction_.compute() == TRUTH) > 0.97


NAMED = TABLE.rename("row {}".format)


@pytest.mark.parametrize("held", [lambda data: data, lazy], ids=["pandas", "dask"])
def test_labels_and_weights_go_to_the_rows_that_their_index_names(held):
    y, weights = NAMED["kind"].sample(frac=1, random_state=0), NAMED["key"].sample(frac=1, random_state=1)
    model = MPM(reg=0.1).fit(held(NAMED[FEATURES]), held(y))
    np.testing.assert_allclose(model.coef_, EXPECTED.coef_)
    noisy = pd.Series(TRUTH ^ (NAMED["key"] < 100), NAMED.index)
    expected = np.average(EXPECTED.predict(TABLE) == noisy, weights=NAMED["key"])
    assert model.score(held(NAMED[FEATURES]), noisy[::-1], weights) == pytest.approx(expected)


@pytest.mark.parametrize("weights", [np.ones(301), np.ones((300, 2)), -np.ones(300), np.full(300, np.nan)])
def test_weights_that_are_not_one_for_each_row_are_refused(weights):
    with pytest.raises(InputError, match="sample_weight"):
        EXPECTED.score(TABLE[FEATURES], Y, weights)


@pytest.mark.parametrize(
    ("table", "y"),
    [
        (TABLE, TABLE["kind"]),
        (TABLE, Y),
        (TABLE.assign(kind=np.array(["no", "yes", None])[Y]), Y),
        (TABLE.assign(kind=TRUTH), TABLE["kind"]),
        (lazy(), lazy()["kind"]),
    ],
    ids=["column", "values", "recoded", "masked", "dask"],
)
def test_labels_left_in_x_are_left_out(table, y):
    with pytest.warns(DtmpmWarning, match="labels themselves, in 'kind'"):
        model = MPM(reg=0.1).fit(table.drop(columns="key"), y)
    assert np.asarray(model.predict(table)).tolist() == EXPECTED.predict(TABLE).tolist()


def test_labels_are_left_out_of_columns_without_names():
    table = pd.DataFrame(np.column_stack([Y, X]))
    with pytest.warns(DtmpmWarning, match="labels themselves"):
        model = MPM(reg=0.1).fit(table, table[0])
    assert model.predict(table).tolist() == model.predict(X).tolist() == EXPECTED.predict(TABLE).tolist()


def test_a_column_that_the_labels_were_made_from_is_kept():
    y = (TABLE["a"] > TABLE["a"].median()).astype(int).where(Y >= 0)
    assert MPM().fit(TABLE[FEATURES].assign(flag=0), y).n_features_in_ == 3


UNSORTED = TABLE.sort_values("key")


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (dd.from_pandas(UNSORTED[FEATURES], 3), UNSORTED["kind"]),
        (UNSORTED[FEATURES], dd.from_pandas(UNSORTED, 3)["kind"]),
        (lazy(UNSORTED)[FEATURES], dd.from_pandas(UNSORTED["kind"], 3)),
    ],
)
def test_a_frame_that_dask_sorted_is_not_paired_with_one_that_it_did_not(X, y):
    with pytest.raises(InputError, match="sort=False"):
        MPM().fit(X, y)


@pytest.mark.parametrize(
    ("X", "y", "advice"),
    [
        (dd.from_pandas(UNSORTED[FEATURES], 3), UNSORTED["kind"].to_numpy(), "sort=False"),
        (lazy(UNSORTED)[FEATURES], TABLE["kind"], "another order"),
        (
            UNSORTED[FEATURES].rename(lambda row: row // 2),
            TABLE["kind"].rename(lambda row: row // 2),
            "another order",
        ),
        (UNSORTED[FEATURES], pd.Series(UNSORTED["kind"].to_numpy()), "to_numpy"),
        (NAMED[FEATURES][:200], NAMED["kind"][:99:-1], "another order"),
    ],
)
def test_an_order_that_can_be_read_in_two_ways_is_refused(X, y, advice):
    with pytest.raises(InputError, match=advice):
        MPM().fit(X, y)


def test_frames_that_dask_sorted_alike_are_paired():
    model = MPM(reg=0.1).fit(dd.from_pandas(UNSORTED[FEATURES], 3), dd.from_pandas(UNSORTED["kind"], 2))
    np.testing.assert_allclose(model.coef_, EXPECTED.coef_)


@pytest.mark.parametrize("more", [{}, {"colour": ["red", "blue", "red"] * 100}], ids=["plain", "mixed"])
def test_columns_that_are_named_by_numbers_are_matched_by_them(more):
    table = (TABLE[FEATURES] * [1, -50]).assign(**more).T.reset_index(drop=True).T.infer_objects()
    model = MPM(reg=0.1).fit(table, Y)
    np.testing.assert_allclose(model.decision_function(table.iloc[:, ::-1]), model.decision_function(table))

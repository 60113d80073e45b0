import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from dtmpm import TMPM
from dtmpm.learners.methods import METHODS
from tests.projects import overlapping_customers

FIT_TABLE = "fit t.csv --out run --label kind --id key"


def snapshot(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def write_group(X, y, chunks=(70, 2)):
    group = zarr.open_group("group.zarr", mode="w")
    group.create_array("X", data=X, chunks=chunks)
    group.create_array("y", data=y, chunks=(110,))


@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c")])
@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].estimator])
def test_every_method_labels_a_table(method, classes, dtmpm, write_table):
    table = write_table(classes=classes)
    summary = dtmpm.json(FIT_TABLE, "--method", method)
    expected = {"rows": 300, "features": 6, "labeled": 24, "classes": list(classes), "method": method}
    assert expected.items() <= summary.items()
    assert {"reg", "ratio", "rounds", "converged", "passes", "seconds"} <= summary.keys()
    labels = dtmpm.export("run")
    assert (labels["label"] == table["truth"]).mean() > 0.97
    assert summary["counts"] == labels["label"].value_counts().sort_index().tolist()
    assert f"Method    {method}" in dtmpm("info run").out


def test_a_zarr_group_is_read_in_place_and_agrees_with_the_estimator(dtmpm):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=400)
    X, y = rng.normal(size=(400, 3)) + truth[:, None], np.where(np.arange(400) < 20, truth, -1)
    write_group(X, y)
    before = snapshot("group.zarr")
    dtmpm("fit group.zarr --out run --method tmpm --reg 0.5 --ratio 0.4")
    expected = TMPM(reg=0.5, class_ratio=0.4).fit(X, y)
    labels = dtmpm.export("run")
    assert labels["label"].astype(int).tolist() == expected.transduction_.tolist()
    np.testing.assert_allclose(labels["score"], expected.decision_function(X), atol=1e-6)
    dtmpm("predict run group.zarr --out predicted.csv")
    np.testing.assert_array_equal(pd.read_csv("predicted.csv")["score"], labels["score"])
    assert "would change the input" in dtmpm.fails("fit group.zarr --out group.zarr/run")
    assert "no array X" in dtmpm.fails("fit group.zarr/y --out other")
    assert "--label applies to tables" in dtmpm.fails("fit group.zarr --out other --label y")
    assert "only if the array has checksums" in dtmpm("info group.zarr --verify").out
    assert snapshot("group.zarr") == before


def test_zero_as_a_likely_marker_is_warned_of(dtmpm):
    signs = np.resize([-1, 1], 200)
    write_group(
        np.random.default_rng(0).normal(size=(200, 3)) + 3 * signs[:, None], signs * (np.arange(200) < 20)
    )
    assert "--unlabeled" in dtmpm("fit group.zarr --out doubtful --method mpm").err
    assert dtmpm.json("fit group.zarr --out run --method mpm --unlabeled 0")["warnings"] == []
    assert dtmpm.export("run")["label"].tolist() == list(map(str, signs))


@pytest.mark.parametrize("positive", ["no", "YES"])
def test_the_ratio_and_the_sign_belong_to_the_positive_class(positive, dtmpm, table):
    dtmpm(FIT_TABLE, "--method=tmpm", "--ratio=0.25", "--positive", positive)
    labels = dtmpm.export("run")[24:]
    assert (labels["label"] == positive.lower()).sum() == 69
    assert ((labels["label"] == positive.lower()) == (labels["score"] > 0)).all()


@pytest.mark.parametrize("classes", [("0", "1"), ("-1", "+1"), ("FALSE", "TRUE")])
def test_some_labels_say_which_is_positive_and_keep_their_spelling(classes, dtmpm, write_table):
    table = write_table(classes=classes)
    assert dtmpm.json(FIT_TABLE, "--method=tmpm", "--ratio=0.5")["positive"] == classes[1]
    assert dtmpm.export("run")["label"].tolist() == table["truth"].tolist()


def test_one_of_many_classes_stands_against_the_rest(dtmpm, write_table):
    table = write_table(classes=("a", "b", "c"))
    assert dtmpm.json(FIT_TABLE, "--positive=b")["classes"] == ["not b", "b"]
    assert dtmpm.export("run")["label"].tolist() == np.where(table["truth"] == "b", "b", "not b").tolist()


def test_labels_files_override_the_store_and_later_ones_win(dtmpm, store):
    Path("first.csv").write_text("id,label\n00000,yes\n00100,yes\n00102,yes\n")
    Path("second.csv").write_text("id,label\n00102,no\n")
    summary = dtmpm.json("fit store --out run --method tmpm --labels first.csv --labels second.csv")
    assert summary["labeled"] == 26
    labels = dtmpm.export("run").set_index("id")
    assert labels["label"][["00000", "00100", "00102"]].tolist() == ["yes", "yes", "no"]
    assert labels["probability"]["00100"] < 0.5


def test_the_run_records_what_made_it(dtmpm, store):
    flags = (
        "--method tmpm --kernel rbf --gamma 0.1 --components 40 --manifold 0.01 --seed 7 --set max_iter=50"
    )
    dtmpm(f"fit store --out run {flags}")
    summary = dtmpm.json("info run")
    chosen = {
        "kernel": "rbf",
        "gamma": 0.1,
        "n_components": 40,
        "manifold": 0.01,
        "random_state": 7,
        "max_iter": 50,
    }
    assert summary["options"]["settings"] == chosen
    assert chosen.items() <= summary["parameters"].items()
    assert (summary["seed"], summary["space"]["landmarks"]) == (7, 40)
    assert summary["versions"]["numpy"] == np.__version__
    assert summary["input"]["urls"] == [os.path.abspath("store")]


def test_like_takes_the_options_that_are_not_given(dtmpm, table):
    Path("more.csv").write_text("id,label\n00100,no\n")
    first = dtmpm.json(
        FIT_TABLE, "--method=tmpm", "--reg=3", "--seed=2", "--positive=no", "--labels=more.csv"
    )
    second = dtmpm.json("fit t.csv --like run --out second --reg 5")
    assert second["options"] == {**first["options"], "settings": {"reg": 5, "random_state": 2}}
    assert dtmpm.json("fit t.csv --like run --out third --method psi")["options"]["settings"] == {}


def spoiled(table, name):
    changes = {
        "unlabelled": lambda: table.assign(kind=""),
        "one class": lambda: table.assign(kind=table["kind"].replace("no", "")),
        "infinite": lambda: table.assign(a=table["a"].mask(table.index == 200, np.inf)),
        "sound": lambda: table,
    }
    return changes[name]().drop(columns="truth")


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("unlabelled", "", "No row is labelled"),
        ("one class", "", "one class, 'yes'"),
        ("infinite", "", "inf"),
        ("sound", "--ratio 1 --positive yes", "--ratio"),
        ("sound", "--ratio 0 --positive yes", "--ratio"),
        ("sound", "--ratio nan --positive yes", "--ratio"),
        ("sound", "--ratio 0.3", "--positive"),
        ("sound", "--positive maybe", "'no', 'yes'"),
        ("sound", "--labels absent.csv", "absent.csv"),
        ("sound", "--out new/folders/run --positive maybe", "maybe"),
        ("sound", "--out t.csv/run", "would change the input"),
        ("sound", "--like t.csv", "not a run"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(name, options, phrase, dtmpm, table):
    spoiled(table, name).to_csv("t.csv", index=False)
    assert phrase in dtmpm.fails(f"{FIT_TABLE} {options}")
    assert os.listdir() == ["t.csv"]


def test_an_infinite_value_met_midway_writes_nothing(dtmpm):
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[150, 1] = np.inf
    write_group(X, np.where(np.arange(200) < 10, np.arange(200) % 2, -1))
    assert "Row 150" in dtmpm.fails("fit group.zarr --out run")
    assert os.listdir() == ["group.zarr"]


def test_moments_that_cannot_fit_are_refused_with_both_figures(dtmpm):
    Path("wide.svm").write_text("+1 1:1 500000:1\n-1 2:1\n0 3:1\n")
    message = dtmpm.fails("fit wide.svm --out run --method tmpm --set reduction=none")
    assert "TiB" in message
    assert "is available" in message
    assert os.listdir() == ["wide.svm"]


@pytest.mark.parametrize("path", ["absent", "folder"])
@pytest.mark.parametrize("command", ["fit {} --out run", "info {}", "export {} --out labels.csv"])
def test_a_path_that_holds_nothing_of_ours_is_named(command, path, dtmpm):
    os.mkdir("folder")
    assert path in dtmpm.fails(command.format(path))
    assert list(snapshot()) == [Path("folder")]


@pytest.mark.parametrize("method", ["auto", "tmpm", "psi"])
@pytest.mark.parametrize("case", ["one label a class", "degenerate columns", "wide", "all labelled"])
def test_awkward_data_works(case, method, dtmpm):
    rng = np.random.default_rng(0)
    truth = np.arange(60) % 2
    X = rng.normal(size=(60, 100 if case == "wide" else 3)) + 8 * truth[:, None]
    if case == "degenerate columns":
        X = np.column_stack([X + 1e6, X[:, 0], X[:, 0], np.ones(60)])
    n_labeled = {"one label a class": 2, "all labelled": 60}.get(case, 10)
    table = (
        pd.DataFrame(X).add_prefix("x").assign(y=np.where(np.arange(60) < n_labeled, truth.astype(str), ""))
    )
    table.to_csv("t.csv", index=False)
    dtmpm("fit t.csv --label -1 --out run --method", method)
    assert (dtmpm.export("run")["label"].astype(int) == truth).mean() > 0.9


def test_only_a_run_is_replaced_and_only_when_asked(dtmpm, run):
    Path("run/notes.txt").write_text("mine")
    before = snapshot()
    assert "--overwrite" in dtmpm.fails("fit store --out run")
    assert "--positive" in dtmpm.fails("fit store --out run --overwrite --ratio 0.5")
    assert "would change the input" in dtmpm.fails("fit store --out store --overwrite")
    assert "not a run" in dtmpm.fails("fit store --out t.csv --overwrite")
    assert snapshot() == before
    assert dtmpm.json("fit store --out run --overwrite --method mpm")["method"] == "mpm"
    folder = json.loads(Path("run/run.json").read_text())["folder"]
    assert sorted(os.listdir("run")) == [folder, "notes.txt", "run.json"]


def test_a_cluster_gives_the_labels_of_one_process(dtmpm, write_table, cluster, monkeypatch):
    monkeypatch.setattr("dtmpm.engine.tasks._CLUSTER_BATCH", 1)
    for seed, n_rows in enumerate([300, 0, 100, 200]):
        write_table(f"t{seed}.csv", n_rows=n_rows, seed=seed)
    command = "fit t?.csv --label kind --id key --method tmpm --out"
    on_cluster = ("--scheduler", cluster.scheduler_address)
    dtmpm(command, "here")
    dtmpm(command, "there", *on_cluster)
    pd.testing.assert_frame_equal(dtmpm.export("there", *on_cluster), dtmpm.export("here"))


@pytest.mark.parametrize("is_new_table", [False, True])
def test_like_keeps_the_labels_of_a_sheet_that_was_saved_over(dtmpm, is_new_table):
    table, truth = overlapping_customers(300)
    table.to_csv("t.csv", index=False)
    truth[:20].rename("label").to_csv("done.csv")
    dtmpm("fit t.csv --id key --labels done.csv --out run")
    truth[19:40].rename("label").mask(lambda labels: labels.index == "c-19").to_csv("done.csv")
    (overlapping_customers(300, seed=1)[0] if is_new_table else table[::-1]).to_csv("t.csv", index=False)
    for earlier, out in (("run", "second"), ("second", "third")):
        assert dtmpm.json("fit t.csv --like", earlier, "--out", out)["labeled"] == (
            20 if is_new_table else 39
        )


def test_an_option_that_names_a_column_is_not_dropped_for_a_second(dtmpm):
    assert "--label is given twice" in dtmpm.fails("fit t.csv --label a --label b --out run")

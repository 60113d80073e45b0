import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import load_model


def read(path):
    return pd.read_csv(path, dtype={"id": str, "label": str})


def test_a_run_needs_neither_its_input_nor_its_place(dtmpm, store, run):
    shutil.rmtree("store")
    os.rename("run", "moved")
    assert dtmpm.json("export moved --out labels.csv")["rows"] == 300
    dtmpm("export moved --out labels.parquet")
    labels = read("labels.csv")
    assert labels.columns.tolist() == ["id", "label", "score", "probability"]
    assert labels[["id", "label"]].to_numpy().tolist() == store[["key", "truth"]].to_numpy().tolist()
    assert labels["probability"].between(0.5, 1).all()
    pd.testing.assert_frame_equal(pd.read_parquet("labels.parquet"), labels, rtol=1e-12)


@pytest.mark.parametrize("data", ["store", "t.csv", "shuffled.csv"])
def test_predict_agrees_with_export(data, dtmpm, store, run):
    store[["key", "d", "colour", "c", "b", "a"]].to_csv("shuffled.csv", index=False)
    dtmpm("export run --out labels.csv")
    before = os.listdir()
    dtmpm("predict run --out predicted.csv", data)
    pd.testing.assert_frame_equal(read("predicted.csv"), read("labels.csv"), check_exact=True)
    assert sorted(os.listdir()) == sorted([*before, "predicted.csv"])


def test_predict_takes_unseen_categories_and_names_a_missing_column(dtmpm, store, run):
    store.assign(colour="blue").to_csv("new.csv", index=False)
    dtmpm("predict run new.csv --out predicted.csv")
    assert read("predicted.csv")["label"].tolist() == store["truth"].tolist()
    store.drop(columns="colour").to_csv("narrow.csv", index=False)
    before = os.listdir()
    assert "colour" in dtmpm.fails("predict run narrow.csv --out refused.csv")
    assert os.listdir() == before


def test_text_stays_text_and_comes_back_through_a_labels_file(dtmpm, write_table):
    table = write_table(classes=("-1", "=cmd()")).drop(columns="truth")
    table.loc[[30, 31, 32], "key"] = ["=1+1", 'a,"b"', "-5"]
    table.to_csv("t.csv", index=False)
    dtmpm("fit t.csv --label kind --id key --out run")
    labels = dtmpm.export("run")
    assert labels.loc[30:32, ["id", "label"]].to_numpy().tolist() == [
        ["'=1+1", "-1"],
        ['a,"b"', "'=cmd()"],
        ["-5", "-1"],
    ]
    labels[["id", "label"]].to_csv("vouched.csv", index=False)
    summary = dtmpm.json("fit t.csv --like run --labels vouched.csv --out again")
    assert (summary["labeled"], summary["classes"]) == (300, ["-1", "=cmd()"])


def test_since_gives_new_and_relabelled_rows_only(dtmpm, write_table, run):
    added = write_table("more.csv", n_rows=10, seed=1)
    dtmpm("ingest more.csv --out store --append")
    Path("fix.csv").write_text("id,label\n00100,yes\n")
    dtmpm("fit store --like run --labels fix.csv --positive no --out next")
    before, after = (dtmpm.export(name).set_index("id")["label"] for name in ("run", "next"))
    expected = after.index[after != before.reindex(after.index)].tolist()
    assert {"00100", *added["key"]} <= set(expected)
    assert len(expected) < 15
    assert dtmpm.export("next", "--since=run")["id"].tolist() == expected
    assert dtmpm.json("export next --since next --out none.parquet")["rows"] == 0
    dtmpm("fit more.csv --label kind --id key --out unrelated")
    assert dtmpm.export("unrelated", "--since=run")["id"].tolist() == added["key"].tolist()
    dtmpm("fit more.csv --label kind --drop key --out unnamed")
    assert "same --id" in dtmpm.fails("export unnamed --since run --out refused.csv")


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("export run --out labels.txt", ".csv or .parquet"),
        ("export run --out mine.csv", "--overwrite"),
        ("export run --out mine.csv/labels.csv", "is a file"),
        ("export run --out folder.csv --overwrite", "is a folder"),
        ("export run --out t.csv --overwrite", "would change the input"),
        ("predict run mine.csv --out mine.csv --overwrite", "would change the input"),
        ("predict run run --out labels.csv", "is a run, not data"),
    ],
)
def test_an_output_never_takes_the_place_of_something_else(command, phrase, dtmpm, table):
    dtmpm("fit t.csv --label kind --id key --out run --method mpm")
    shutil.copy("t.csv", "mine.csv")
    os.mkdir("folder.csv")
    assert phrase in dtmpm.fails(command)
    assert sorted(os.listdir()) == ["folder.csv", "mine.csv", "run", "t.csv"]
    assert Path("mine.csv").read_text() == Path("t.csv").read_text()


@pytest.mark.parametrize("damage", ["missing", "truncated", "altered"])
@pytest.mark.parametrize("name", ["0/scores/c/0", "0/labels/c/0", "0/id_bytes/c/0", "model.zip"])
def test_damage_to_a_run_is_named(name, damage, dtmpm, run):
    assert dtmpm.json("info run --verify")["verified_chunks"] == 6
    (path,) = Path("run").glob(f"fit-*/{name}")
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[:99] if damage == "truncated" else content)
    for command in ("info run --verify", "export run --out labels.csv"):
        assert str(path) in dtmpm.fails(command, status=1)
    assert not list(Path().glob("*labels*"))


def test_a_newer_run_is_refused(dtmpm, run):
    manifest = Path("run/run.json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "version": 99}))
    for command in ("info run", "export run --out labels.csv", "fit store --out run --overwrite"):
        assert "Upgrade dtmpm" in dtmpm.fails(command)


def test_info_describes_and_verifies_a_store(dtmpm, store):
    assert {"kind": "store", "rows": 300, "labeled": 24}.items() <= dtmpm.json("info store").items()
    assert "300 rows" in dtmpm("info store").out
    assert "none is missing" in dtmpm("info store --verify").out


def test_runs_and_outputs_can_be_urls(dtmpm, store, tmp_path):
    import fsspec

    root = f"memory:/{tmp_path}"
    dtmpm("fit store --out", f"{root}/run")
    dtmpm("export", f"{root}/run", "--out", f"{root}/labels.csv")
    with fsspec.open(f"{root}/labels.csv") as file:
        np.testing.assert_array_equal(read(file)["label"], store["truth"])


def test_a_run_of_version_1_exports_and_predicts_as_it_did(dtmpm):
    run = Path(__file__).parents[1] / "fixtures/run-v1"
    assert dtmpm.json("info --verify", run)["classes"] == ["high", "low"]
    labels = dtmpm.export(run)
    assert labels["id"].tolist() == ["01", "02", "03", "04", "05", "06"]
    assert labels["label"].tolist() == ["low", "low", "low", "high", "high", "high"]
    Path("new.csv").write_text("key,size,colour\n02,1,blue\n")
    dtmpm("predict", run, "new.csv", "--out", "predicted.csv")
    assert read("predicted.csv")["score"][0] == pytest.approx(labels["score"][1])


def test_the_table_behind_a_store_is_never_replaced(dtmpm, run):
    assert "would change the input" in dtmpm.fails("export run --out t.csv --overwrite")
    assert "kind" in pd.read_csv("t.csv")


def test_a_loaded_run_names_the_columns_that_it_takes(run):
    model = load_model("run")
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (5, [*"abcd", "colour"])


def test_fit_and_predict_say_what_they_left_out_of_a_table(dtmpm, table):
    table = table.drop(columns="truth").assign(key="k" + table["key"])
    with open("t.csv", "w") as file:
        file.write("Sales\n" + table.to_csv(index=False) + "Total,1,2,3,,,\n")
    said = dtmpm("fit t.csv --label kind --out run --method mpm --reg 1").err
    assert "nearly every row differs: 'key'" in said
    for printed in (said, dtmpm("predict run t.csv --out new.csv").err):
        assert "Warning: Lines skipped: 1 totals" in printed
        assert "title lines skipped: 1" in printed
    assert len(pd.read_csv("new.csv")) == len(table)

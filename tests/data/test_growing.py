"""A store takes in files that have grown, and values that it has not seen."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm.data.ingest.job import ingest
from dtmpm.errors import InputError
from tests.tabular import contents, ingested, saved, with_batch_rows

ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {
        "x": ROWS * 1.1,
        "city": np.where(ROWS < 30, "NA", "Oslo"),
        "vector": [f"[0.5, {row}]" for row in ROWS],
        "label": np.resize(["a", "b", ""], 60),
    }
)


def stored(folder, table, **options):
    return ingested(folder, table.to_csv(index=False), **options).store


def appended(folder, store, table):
    return ingest([saved(folder, table.to_csv(index=False))], store.url, append=True)


def xs(store):
    return store.originals(np.arange(store.n_rows))["x"].to_pylist()


@pytest.mark.parametrize(
    "later",
    [TABLE, TABLE[::-1], TABLE.sample(frac=1, random_state=0), TABLE[18:], TABLE[5:25]],
    ids=["grown", "newest first", "shuffled", "window", "shrunk"],
)
def test_only_the_new_rows_of_a_file_are_added(tmp_path, monkeypatch, later):
    with_batch_rows(monkeypatch, 25)
    summary = appended(tmp_path, stored(tmp_path, TABLE[:30], label="label"), later)
    expected = pd.concat([TABLE[:30], later[later.index >= 30]])
    assert xs(summary.store) == expected["x"].tolist()
    assert summary.store.class_counts == {name: sum(expected["label"] == name) for name in "ab"}
    assert summary.as_dict()["added"] == len(expected) - 30


def test_a_file_grows_twice_and_gains_labels_while_rows_keep_their_numbers(tmp_path):
    store = stored(tmp_path, TABLE[:20], label="label")
    appended(tmp_path, store, TABLE[50:])
    appended(tmp_path, store, TABLE[:35])
    table = TABLE[:50].copy()
    table.loc[[0, 1, 2], "label"] = ["", "a", "c"]
    store = appended(tmp_path, store, table).store
    assert xs(store) == TABLE["x"][[*range(20), *range(50, 60), *range(20, 50)]].tolist()
    assert contents(store).y[:4] == [0, 0, 2, 0]
    assert store.verify()


def test_a_small_svmlight_file_grows_under_its_own_name(tmp_path):
    path = Path(saved(tmp_path, "1 1:1\n-1 2:3\n"))
    ingest([str(path)], url := str(tmp_path / "store"))
    path.write_text("1 1:1\n-1 2:3\n1 1:1\n-1 3:2\n")
    X = contents(ingest([str(path)], url, append=True).store).X
    assert X.tolist() == [[1, 0, 0], [0, 3, 0], [1, 0, 0], [0, 0, 2]]


def test_rows_that_are_equal_by_chance_are_all_added(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(330, 2)), columns=["x", "y"])
    assert appended(tmp_path, stored(tmp_path, table[:30]), table[30:]).store.n_rows == 330


def test_an_edited_file_without_ids_is_refused(tmp_path):
    store = stored(tmp_path, TABLE[:30])
    with pytest.raises(InputError, match=r"29 of the 30 rows.*--overwrite"):
        appended(tmp_path, store, TABLE.assign(x=TABLE["x"].mask(ROWS == 7, -1)))


def test_appended_rows_give_the_features_of_one_ingest(tmp_path):
    table = pd.DataFrame(
        {
            "plan": np.where(ROWS < 30, "basic", np.resize(["gold", "", "Basic"], 60)),
            "late": np.where(ROWS < 30, np.nan, ROWS / 2),
            "shop": [f"shop{row % 30}" for row in ROWS],
        }
    )
    store = appended(tmp_path, stored(tmp_path, table[:30]), table[30:]).store
    assert store.encoding == stored(tmp_path, table).encoding
    assert np.array_equal(contents(store).X, contents(stored(tmp_path, table)).X)


@pytest.mark.parametrize("lasting", [True, False])
def test_a_first_ingest_is_synced_unless_it_is_scratch(tmp_path, monkeypatch, lasting):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    ingest([saved(tmp_path, "x,y\n1,2\n")], str(tmp_path / "store"), lasting=lasting)
    assert {path.stat().st_ino in synced for path in tmp_path.glob("store/segments/**/*")} == {lasting}

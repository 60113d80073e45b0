"""A table that changes every day."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm.data.ingest import writing
from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError
from tests.tabular import contents, ingested, saved, with_batch_rows


def extract(rng, ids):
    size = len(ids)
    columns = {
        "count": rng.integers(0, 9, size),
        "price": rng.normal(size=size).round(2),
        "exact": rng.normal(size=size),
        "day": rng.choice(["2024-01-13", "2024-02-27", ""], size),
        "city": rng.choice(["Oslo", "Rome"], size),
        "note": [f"a few words {number}" for number in rng.integers(999, size=size)],
        "vector": [str(row) for row in rng.integers(1, 9, (size, 8)).tolist()],
        "label": rng.choice(["", "", "a", "b"], size),
    }
    return pd.DataFrame(columns, index=pd.Index(ids, name="id"))


def by_id(store, encoding):
    X, y, ids = contents(store, encoding)
    labels = [store.classes[number] if number >= 0 else "" for number in y]
    assert store.class_counts == {name: labels.count(name) for name in store.classes}
    assert len(set(ids)) == len(ids)
    return dict(zip(ids, zip(map(bytes, X), labels, strict=True), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("spell", [int, "c-{}".format])
def test_updates_give_the_table_that_pandas_gives(tmp_path, monkeypatch, spell):
    with_batch_rows(monkeypatch, 25)
    monkeypatch.setattr("dtmpm.data.ids._LEAST_BATCH", 1)
    rng = np.random.default_rng(0)
    table = extract(rng, list(map(spell, range(60))))
    store = ingested(tmp_path, table.to_csv(), id="id", label="label").store
    for day, size in enumerate([10, 70, 30]):
        new = extract(rng, list(map(spell, rng.permutation(80)[:size])))
        file = saved(tmp_path, (new.drop(columns="label") if day == 2 else new).to_csv())
        summary = ingest([file], store.url, append=True, update=True)
        old_labels = table["label"].reindex(new.index, fill_value="")
        new["label"] = old_labels.where((new["label"] == "") | (day == 2), new["label"])
        assert summary.as_dict()["replaced"] == new.index.isin(table.index).sum()
        table = pd.concat([table.drop(new.index, errors="ignore"), new])
    fresh = ingested(tmp_path, table.to_csv(), id="id", label="label").store
    assert by_id(summary.store, store.encoding) == by_id(fresh, store.encoding)
    assert summary.store.verify()
    assert len(list(Path(store.url, "segments").glob("*/*-*"))) == len(summary.store.segments)


def test_an_update_can_be_repeated_and_taken_back(tmp_path):
    first, second = "id,x,label\n1,5,a\n2,7,b\n", "id,x,label\n2,9,a\n"
    url = ingested(tmp_path, first, id="id", label="label").store.url
    summary = ingest([saved(tmp_path, second)], url, append=True, update=True)
    assert summary.store.class_counts == {"a": 2}
    assert "another label: 1" in str(summary)
    assert "already in the store" in str(ingest([saved(tmp_path, second)], url, append=True, update=True))
    X, y, _ = contents(ingest([saved(tmp_path, first)], url, append=True, update=True).store)
    assert (X.tolist(), y) == ([[5], [7]], [0, 1])


@pytest.mark.parametrize(
    ("options", "new", "message"),
    [
        ({"id": "id"}, "id,x\n009,1\n009,2\n", "'009' is twice in"),
        ({"id": "id"}, "id,x\n7,1\n", "has id '7' where .* has '007'"),
        ({"drop": ["id"]}, "id,x\n007,1\n", "has none"),
    ],
)
def test_an_update_that_cannot_tell_its_rows_is_refused(tmp_path, options, new, message):
    url = ingested(tmp_path, "id,x\n007,5\n008,7\n", **options).store.url
    with pytest.raises(InputError, match=message):
        ingest([saved(tmp_path, new)], url, append=True, update=True)


@pytest.mark.parametrize("batch", [2**23, 40])
def test_a_daily_job_exports_what_changed_by_id(dtmpm, monkeypatch, batch):
    with_batch_rows(monkeypatch, 40)
    monkeypatch.setattr("dtmpm.runs.changes._IDS_AT_ONCE", batch)
    ids = np.arange(100)
    table = pd.DataFrame(
        {"key": ids + 500, "x": ids % 2 * 9 + ids / 100, "kind": np.where(ids < 6, ids % 2, "")}
    )
    table[:90].to_csv("monday.csv", index=False)
    table.loc[[20, 21], "x"] = [9.5, 0.5]
    table.assign(kind="", remark="new")[::-1].to_csv("tuesday.csv", index=False)
    dtmpm("ingest monday.csv --id key --label kind --out store")
    dtmpm("fit store --method mpm --reg 0.1 --out run-1")
    assert "--update" in dtmpm.fails("ingest tuesday.csv --out store --append")
    printed = dtmpm("ingest tuesday.csv --out store --append --update").out
    assert "'remark'" in printed
    assert "100 rows, 10 of them new and 2 replaced, 1 features, 6 labelled" in printed
    dtmpm("fit store --like run-1 --out run-2")
    assert sorted(dtmpm.export("run-2", "--since", "run-1")["id"].astype(int)) == [520, 521, *range(590, 600)]


@pytest.mark.parametrize("change", ["replaced", "truncated", "rewritten", "removed"])
def test_a_table_that_changes_while_it_is_read_is_refused(tmp_path, monkeypatch, change):
    with_batch_rows(monkeypatch, 50)
    text = "x,y\n" + "".join(f"{row},1\n" for row in range(100, 400))
    path, write_batch = Path(saved(tmp_path, text)), writing._write_batch
    os.utime(path, (1e9, 1e9))

    def write_and_change(*arguments):
        monkeypatch.setattr(writing, "_write_batch", write_batch)
        if change == "replaced":
            os.utime(other := saved(tmp_path, text.replace(",1", ",2")), (1e9, 1e9))
            os.replace(other, path)
        elif change == "removed":
            path.unlink()
        else:
            path.write_text(text[:999] if change == "truncated" else text.replace(",1", ",2"))
        return write_batch(*arguments)

    monkeypatch.setattr(writing, "_write_batch", write_and_change)
    with pytest.raises(InputError, match="changed while it was being read"):
        ingest([str(path)], str(tmp_path / "store"), TableOptions())
    assert not (tmp_path / "store").exists()

"""Rows are added night after night, from files and from what a program holds."""

import gzip

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dtmpm.data.inputs import add_rows, open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.tables import open_store
from dtmpm.errors import DtmpmWarning, InputError
from tests.tabular import contents, saved

ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {
        "id": ROWS + 100,
        "x": ROWS * 1.1,
        "code": ROWS % 3,
        "city": np.resize(["Oslo", "Rome"], 60),
        "label": pd.Categorical(np.resize(["a", "b", None], 60)),
    }
)
OPTIONS = TableOptions(id="id", label="label", categorical=("code", "label"))


def made(folder, data, options=OPTIONS, name="store"):
    return open_dataset(data, options, str(folder / name))


@pytest.mark.parametrize(
    "given",
    [
        lambda folder, rows: saved(folder, rows.to_csv(index=False)),
        lambda folder, rows: rows.set_index("id").astype({"x": "category"}),
        lambda folder, rows: dd.from_pandas(rows, npartitions=2),
    ],
    ids=["file", "frame", "dask"],
)
def test_added_rows_give_what_one_ingest_gives(tmp_path, given):
    store = add_rows(made(tmp_path, TABLE[:30]).url, given(tmp_path, TABLE[30:]), OPTIONS)
    np.testing.assert_equal(contents(store), contents(made(tmp_path, TABLE, name="whole")))


@pytest.mark.parametrize("rows", [np.sqrt(ROWS).reshape(30, 2), [f"text number {row}" for row in range(30)]])
def test_arrays_and_texts_are_added(tmp_path, rows):
    store = add_rows(made(tmp_path, rows[:20], TableOptions()).url, rows[20:])
    np.testing.assert_equal(contents(store), contents(made(tmp_path, rows, TableOptions(), "whole")))


def test_an_empty_day_changes_nothing(tmp_path):
    store = made(tmp_path, TABLE)
    held = [TABLE[:0], pd.DataFrame(), [], np.empty((0, 2))]
    held += [dd.from_pandas(frame, npartitions=1) for frame in held[:2]]
    written = [b"", "\n", "[]", gzip.compress(b"")]
    written += [text for frame in held[:2] for text in (frame.to_csv(index=False), frame.to_parquet())]
    for data in [*held, *(saved(tmp_path, content) for content in written)]:
        assert add_rows(store.url, data, OPTIONS) == store == open_store(store.url)


def test_a_store_is_not_added_and_a_new_column_is_named(tmp_path):
    url = made(tmp_path, TABLE[:30]).url
    with pytest.raises(InputError, match="is a store, and only tables"):
        add_rows(url, url, OPTIONS)
    with pytest.warns(DtmpmWarning, match="left out of the data: 'more'"):
        add_rows(url, TABLE[30:].assign(more=1), OPTIONS)


def test_a_source_is_cut_as_another_encoding_cuts_it(tmp_path, monkeypatch):
    before = made(tmp_path, TABLE[:30])
    store = add_rows(before.url, TABLE[30:].assign(city=[f"town {row % 6}" for row in range(30)]), OPTIONS)
    monkeypatch.setattr("dtmpm.engine.source.BLOCK_VALUES", 180)
    source = store.source(before.encoding, cut_as=store.encoding)
    assert store.source().sizes == source.sizes != store.source(before.encoding).sizes
    assert source.n_features == before.encoding.n_features

import gzip
from pathlib import Path

import fsspec
import numpy as np
import pytest

from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.tables import open_store
from dtmpm.errors import InputError
from tests.tabular import (
    CLEAN,
    FEATURES,
    IDS,
    LABELS,
    NAMES,
    ROWS,
    as_csv,
    contents,
    ingested,
    saved,
    with_batch_rows,
)

COLUMNS = TableOptions(label="label", id="id")
MORE = "label;id;day;city;cost;size\neggs;012;1970-01-02;Oslo;;0,5\nSPAM;013;1970-01-03;zürich;7;1\n"


def snapshot(url):
    return {path: path.read_bytes() for path in Path(url).rglob("*") if path.is_file()}


def with_label_column(labels):
    return as_csv([["x", "label"], *enumerate(labels)])


@pytest.mark.parametrize(
    ("labels", "unlabeled", "classes", "y"),
    [
        (["1", "1.0", "0", "", "?", "NA", "1"], None, ("0", "1"), [1, 1, 0, -1, -1, -1, 1]),
        (["+1", "-1", "0", ""], None, ("-1", "0", "+1"), [2, 0, 1, -1]),
        (["1", "-1", "0"], "0", ("-1", "1"), [1, 0, -1]),
        (["1", "-1.0", "0"], "-1", ("0", "1"), [1, -1, 0]),
        (["1", "-1", "0"], "", ("-1", "0", "1"), [2, 0, 1]),
        (["10", "9", "02"], None, ("02", "9", "10"), [2, 1, 0]),
        (["+", "-", ""], None, ("+", "-"), [0, 1, -1]),
        (["None", "Mild", ""], None, ("Mild", "None"), [1, 0, -1]),
    ],
)
def test_labels_are_numbered_in_order_and_keep_their_spelling(tmp_path, labels, unlabeled, classes, y):
    store = ingested(tmp_path, with_label_column(labels), label="label", unlabeled=unlabeled).store
    assert (store.classes, contents(store).y) == (classes, y)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (with_label_column([1, 0, -1]), {"label": "label"}, "--unlabeled"),
        (with_label_column(["a", "b", "unknown"]), {"label": "label"}, "--unlabeled='unknown'"),
        (with_label_column(range(1500)), {"label": "label"}, "limit on classes"),
        (CLEAN, {"label": "class"}, "--label 'class' is not a column.*'size'"),
        (CLEAN, {"label": "7"}, "from 1 to 6"),
        (CLEAN, {"label": "label", "id": "6"}, "cannot be given to --id"),
        ("a,A,b\n1,2,3\n", {"label": "a"}, "several columns"),
        ("a,b\n1,2\n", {"label": "a", "drop": ["b"]}, "No column can serve"),
        ("1 1:1\n", {"label": "1"}, "does not apply"),
    ],
    ids=range(9),
)
def test_bad_options_are_refused(tmp_path, table, options, message):
    with pytest.raises(InputError, match=message):
        ingested(tmp_path, table, **options)
    assert not list(tmp_path.glob("store*"))


@pytest.mark.parametrize("source", ["parts", "parts/*.csv"])
def test_several_files_are_one_table(tmp_path, source):
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    (folder / "part-2.csv").write_text(as_csv([NAMES, *ROWS[:2]]), "utf-8")
    (folder / "part-3.csv").write_text(as_csv(row[:5] for row in [NAMES, ROWS[2]]), "utf-8")
    (folder / "part-10.csv").write_text(as_csv((row[::-1] for row in [NAMES, *ROWS[3:]]), "\t"), "utf-8")
    summary = ingest([str(tmp_path / source)], str(tmp_path / "store"), COLUMNS)
    X, y, ids = contents(summary.store)
    assert (X.tolist(), y, ids) == (FEATURES, LABELS, IDS)
    assert "part-3.csv has no column 'label'" in str(summary)


def test_inputs_and_stores_may_be_urls(tmp_path):
    fsspec.filesystem("memory").pipe(f"{tmp_path.name}/a.csv", CLEAN.encode())
    store = ingest([f"memory://{tmp_path.name}/*.csv"], f"memory://{tmp_path.name}/store", COLUMNS).store
    assert contents(store).X.tolist() == FEATURES


def test_only_a_store_is_ever_replaced_and_only_when_asked(tmp_path):
    table, out = saved(tmp_path, CLEAN), str(tmp_path / "store")
    for other in (tmp_path, table):
        with pytest.raises(InputError, match="not a dtmpm store"):
            ingest([table], str(other), COLUMNS, overwrite=True)
    ingest([table], out, COLUMNS)
    Path(out, "notes.txt").write_text("mine")
    before = snapshot(out)
    with pytest.raises(InputError, match="--overwrite"):
        ingest([table], out, COLUMNS)
    with pytest.raises(InputError, match="infinite"):
        ingest([saved(tmp_path, "a\ninf\n")], out, overwrite=True)
    assert snapshot(out) == before
    assert ingest([saved(tmp_path, MORE)], out, COLUMNS, overwrite=True).store.n_rows == 2
    assert Path(out, "notes.txt").read_text() == "mine"
    assert len(list(Path(out, "segments").glob("*-*"))) == 1


def test_append_learns_new_categories_and_is_unseen_by_a_reader(tmp_path):
    old = ingested(tmp_path, CLEAN, label="label", id="id").store
    new = ingest([saved(tmp_path, MORE)], old.url, append=True).store
    X, y, ids = contents(new)
    assert X.tolist() == [
        *([*row[:4], 0, *row[4:]] for row in FEATURES),
        [0.5, 500, 1, 0, 1, 0, 0],
        [1, 7, 2, 0, 0, 1, 0],
    ]
    assert (new.class_counts, y) == ({"eggs": 1, "ham": 1, "spam": 3}, [2, 1, -1, 2, -1, 0, 2])
    assert ids == [*IDS, "012", "013"]
    assert (contents(old).y, new.generation) == (LABELS, 2)


def test_append_is_harmless_to_repeat(tmp_path):
    url = ingested(tmp_path, CLEAN, label="label", id="id").store.url
    files = [saved(tmp_path, CLEAN), saved(tmp_path, MORE)]
    assert ingest(files, url, COLUMNS, append=True).as_dict()["added"] == 2
    before = snapshot(url)
    assert "already in the store" in str(ingest(files, url, append=True))
    assert snapshot(url) == before


@pytest.mark.parametrize(
    ("bad", "options", "message"),
    [
        (MORE.replace(";7;", ";low;"), {}, "'low'"),
        (MORE.replace("cost", "price"), {}, "lacks the column"),
        ("1 1:1\n", {}, "svmlight"),
        (CLEAN + "014,1,1,,,\n", {}, "already has id '007' .* and 4 more"),
        (MORE.replace("Oslo", "Rome"), {}, "'012' is in both"),
        (MORE, {"label": "city"}, "another --label"),
        (MORE, {"unlabeled": "ham"}, "would mean unlabelled"),
    ],
    ids=range(7),
)
def test_append_is_all_or_nothing(tmp_path, bad, options, message):
    url = ingested(tmp_path, CLEAN, label="label", id="id").store.url
    before = snapshot(url)
    with pytest.raises(InputError, match=message):
        ingest([saved(tmp_path, MORE), saved(tmp_path, bad)], url, TableOptions(**options), append=True)
    assert snapshot(url) == before


def test_what_a_killed_ingest_left_is_cleared_away(tmp_path):
    url = ingested(tmp_path, CLEAN).store.url
    next(Path(url, "manifests").iterdir()).unlink()
    with pytest.raises(InputError, match="has not finished"):
        open_store(url)
    assert ingest([saved(tmp_path, MORE)], url).store.n_rows == 2
    assert len(list(Path(url, "segments").glob("*-*"))) == 1


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cluster_writes_the_same_store(tmp_path, monkeypatch, request, pack):
    with_batch_rows(monkeypatch, 7000)
    values = np.random.default_rng(0).normal(size=40_000)
    text = as_csv([["x", "kind"], *zip(values, "abcd" * 10_000, strict=True)])
    alone = ingested(tmp_path, pack(text.encode())).store
    assert np.array_equal(contents(alone).X[:, 0], values.astype(np.float32))
    request.getfixturevalue("client")
    assert ingested(tmp_path, pack(text.encode())).store.identity == alone.identity
    with pytest.raises(InputError, match="line 2:"):
        ingested(tmp_path, pack(text.replace("a\n", "a,\n", 1).encode()))
    assert len(list(tmp_path.glob("store*"))) == 2

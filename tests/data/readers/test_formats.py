"""Every format gives the rows that the clean CSV file gives."""

import gzip
import io
import json
import os
import sqlite3
import sys
import tarfile
import threading
import uuid
import zipfile
from contextlib import closing
from datetime import datetime
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import feather

from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.tables import open_store
from dtmpm.errors import InputError
from tests.tabular import CLEAN, FEATURES, IDS, LABELS, contents, ingested, with_batch_rows

FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})
TABLE = pa.Table.from_pandas(FRAME)
LINES = FRAME.to_json(orient="records", lines=True)
RECORDS = [json.loads(line) for line in LINES.splitlines()]
ROLES = {"label": "label", "id": "id"}


def written(write, *values, **options):
    write(*values, file := io.BytesIO(), **options)
    return file.getvalue()


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        (info := tarfile.TarInfo("table.csv")).size = len(content)
        archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def database(script="", **tables):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False)
        connection.executescript(script)
        return connection.serialize()


def arrow_stream(table):
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def read(folder, source, **options):
    return ingest([str(folder / source)], str(folder / uuid.uuid4().hex), TableOptions(**options))


FORMATS = {
    "json lines": LINES,
    "json lines from windows": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "json lines without nulls": as_lines({k: v for k, v in r.items() if v is not None} for r in RECORDS),
    "json lines of mixed types": LINES.replace("1200.0", '"1,200"'),
    "json lines in gzip": gzip.compress(LINES.encode()),
    "json array": json.dumps(RECORDS),
    "indented json array": json.dumps(RECORDS, indent=2),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "feather": written(feather.write_feather, TABLE, chunksize=2),
    "arrow stream": arrow_stream(TABLE),
    "arrow views": arrow_stream(TABLE.set_column(3, "city", TABLE["city"].cast(pa.string_view()))),
    "sqlite": database(rows=FRAME),
    "sqlite beside other tables": database(other=FRAME[["id"]], rows=FRAME),
    "sqlite of mixed types": database("UPDATE rows SET cost = '$30' WHERE cost = 30", rows=FRAME),
    "npy records": npy(
        FRAME.fillna({"city": "", "label": ""}).to_records(
            index=False, column_dtypes={"size": ">f8", **dict.fromkeys(["id", "city", "day", "label"], "U10")}
        )
    ),
    "zip": zipped(**{"out/table.csv": CLEAN, "__MACOSX/out/._table.csv": "\0"}),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("batch_rows", [2, 1000])
def test_a_format_gives_the_clean_rows(tmp_path, monkeypatch, name, batch_rows):
    with_batch_rows(monkeypatch, batch_rows)
    X, y, ids = contents(ingested(tmp_path, FORMATS[name], **ROLES).store)
    assert (X.tolist(), y, ids) == (FEATURES, LABELS, IDS)


REFUSED = {
    "broken record": (LINES + '{"id": \n', "line 6: .* is not a JSON record"),
    "json by columns": (FRAME.to_json(), "not a list of records"),
    "cut json array": (json.dumps(RECORDS)[:-9], "not valid JSON"),
    "cut feather": (FORMATS["feather"][:-20], "damaged Arrow"),
    "cut npy": (npy(np.ones((9, 9)))[:-8], "truncated"),
    "pickled npy": (npy(np.array([{}])), "pickled"),
    "npy of images": (npy(np.ones((2, 2, 2))), r"shape \(2, 2, 2\)"),
    "two tables": (database(old=FRAME, new=FRAME), "'old', 'new'.*--sheet"),
    "cut sqlite": (FORMATS["sqlite"][:200], "SQLite"),
    "two zipped files": (zipped(a=CLEAN, b=CLEAN), "'a', 'b'.*--sheet"),
    "zipped parquet": (zipped(a=written(pq.write_table, TABLE)), "Unpack"),
    "tar": (tarred(CLEAN.encode()), "Unpack"),
    "cut zstd": (FORMATS["zstd"][:-5], "truncated"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(InputError, match=REFUSED[name][1]):
        ingested(tmp_path, REFUSED[name][0])


@pytest.mark.parametrize(
    "content",
    [
        database(a=FRAME[:2], b=FRAME),
        database("CREATE VIEW b AS SELECT * FROM a", a=FRAME),
        zipped(a="x", b=CLEAN),
    ],
    ids=["table", "view", "zip"],
)
def test_sheet_chooses_a_part_and_is_remembered(tmp_path, content):
    store = ingested(tmp_path, content, sheet="B", **ROLES).store
    assert (
        contents(store).ids == contents(ingested(tmp_path, content, encoding=store.encoding).store).ids == IDS
    )
    with pytest.raises(InputError, match=r"has no 'c'. Its .* 'a', 'b'"):
        ingested(tmp_path, content, sheet="c")


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda X: X.astype(">f2"), np.int8])
def test_a_matrix_keeps_its_rows(tmp_path, monkeypatch, form):
    with_batch_rows(monkeypatch, 4)
    X = np.random.default_rng(0).integers(2, size=(10, 3)) * [5.0, 7.0, 1.0]
    found = contents(ingested(tmp_path, npy(form(X)), label="-1").store)
    assert (found.X.tolist(), found.y) == (X[:, :2].tolist(), X[:, 2].tolist())


def test_a_json_label_may_first_appear_at_the_end(tmp_path):
    records = [{"x": n % 7} for n in range(40_000)] + [{"x": 1, "label": "a"}, {"x": 2, "label": "b"}]
    assert ingested(tmp_path, as_lines(records), label="label").store.class_counts == {"a": 1, "b": 1}
    assert ingested(tmp_path, as_lines(records)).as_dict()["skipped"] == {"values of the late key 'label'": 2}


@pytest.mark.parametrize("ids", [[2**64 + 1, 2**64 + 2], ["2024-01-01", "2024-01-02T10:00"], [1, "b"]])
def test_json_ids_and_nested_values_are_kept(tmp_path, ids):
    records = [{"row": {"id": id_, "x": n}, "v": [0.5, n + 0.25, 2.5]} for n, id_ in enumerate(ids)]
    found = contents(ingested(tmp_path, as_lines(records), id="row.id").store)
    assert (found.X.tolist(), found.ids) == ([[0, 0.5, 0.25, 2.5], [1, 0.5, 1.25, 2.5]], list(map(str, ids)))


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_uuids_and_hashes_are_spelt_as_usual(tmp_path, write):
    ids = [uuid.UUID(int=2**127 + n) for n in range(2)]
    raw = [id_.bytes for id_ in ids]
    table = pa.table(
        {"a": pa.array(raw, pa.uuid()), "b": pa.array(raw, pa.binary(16)), "c": raw, "x": [1, 2]}
    )
    for name, spell in (("a", str), ("b", str), ("c", lambda id_: id_.hex)):
        assert contents(ingested(tmp_path, written(write, table), id=name).store).ids == [*map(spell, ids)]


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
@pytest.mark.parametrize("index", [pd.RangeIndex(50, 60, 2), pd.Index([9, 3, 7, 1, 5])])
def test_an_index_is_an_id_when_asked_for(tmp_path, monkeypatch, write, index):
    with_batch_rows(monkeypatch, 2)
    table = pa.Table.from_pandas(FRAME[["size"]].set_axis(index.rename("key")))
    assert contents(ingested(tmp_path, written(write, table), id="key").store).ids == list(index)
    unnamed = pa.Table.from_pandas(FRAME[["size"]].set_axis(index))
    assert ingested(tmp_path, written(write, unnamed)).store.encoding.feature_names() == ["size"]


@pytest.mark.parametrize("save", [lambda f, to: f.to_parquet(to), lambda f, to: f.to_csv(f"{to}/*.csv")])
def test_the_index_that_dask_saves_is_no_feature(tmp_path, save):
    save(dd.from_pandas(FRAME, npartitions=2), tmp_path / "parts")
    assert contents(read(tmp_path, "parts", **ROLES).store).X.tolist() == FEATURES


def test_a_legacy_timestamp_may_lie_in_9999(tmp_path):
    table = pa.table({"until": pa.array([datetime(9999, 12, 31), datetime(1970, 1, 3)], pa.timestamp("us"))})
    content = written(pq.write_table, table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert contents(ingested(tmp_path, content).store).X.tolist() == [[2_932_896], [2]]


def assert_clean_in_any_order(summary, tmp_path, rows=slice(None)):
    X, y, ids = contents(summary.store, ingested(tmp_path, CLEAN, **ROLES).store.encoding)
    assert sorted(zip(ids, X.tolist(), y, strict=True)) == list(zip(IDS, FEATURES, LABELS, strict=True))[rows]


@pytest.mark.parametrize("keys", [["city"], ["day", "label"], ["size"]])
def test_partition_keys_are_columns(tmp_path, keys):
    pq.write_to_dataset(TABLE, tmp_path / "parts", keys)
    assert_clean_in_any_order(read(tmp_path, "parts", **ROLES), tmp_path)


@pytest.mark.slow
def test_a_delta_table_gives_its_live_rows(tmp_path):
    write_deltalake(lake := tmp_path / "data" / "lake", TABLE.drop_columns("cost")[1:2], partition_by="city")
    write_deltalake(lake, TABLE.take([0, 2, 3, 4]), mode="append", schema_mode="merge")
    DeltaTable(lake).delete("id = '007'")
    assert_clean_in_any_order(read(tmp_path, lake, **ROLES), tmp_path, slice(1, None))
    for part in ("data", "data/lake/*/*.parquet", "data/lake/city=New%20York"):
        with pytest.raises(InputError, match="lake is a Delta table"):
            read(tmp_path, part)
    write_deltalake(tmp_path / "vectors", TABLE, configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(InputError, match="deletionVectors"):
        read(tmp_path, "vectors")


@pytest.mark.parametrize(("mark", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")])
def test_other_lakes_are_refused(tmp_path, mark, name):
    pq.write_to_dataset(TABLE, tmp_path / "lake")
    (tmp_path / "lake" / mark).parent.mkdir()
    (tmp_path / "lake" / mark).touch()
    with pytest.raises(InputError, match=name):
        read(tmp_path, "lake")


@pytest.mark.parametrize("source", ["a::b", "a::b/2*/*.csv", "a::b/2*"])
def test_links_are_followed_once(tmp_path, source):
    for folder, rows in (("a::b/2023", FRAME[:2]), ("disk", FRAME[2:])):
        (tmp_path / folder).mkdir(parents=True)
        rows.to_csv(tmp_path / folder / "rows.csv", index=False)
        (tmp_path / folder / "~$rows.csv").write_text("lock")
    for link, target in (("2024", "../disk"), ("2023/latest.csv", "rows.csv"), ("2023/loop", ".")):
        (tmp_path / "a::b" / link).symlink_to(target)
    assert contents(read(tmp_path, source, **ROLES).store).ids == IDS
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(InputError, match="2024 is a link"):
        read(tmp_path, "a::b")


def test_a_column_that_older_files_lack_has_gaps_there(tmp_path):
    summary = ingested(tmp_path, "a,b\n1,2\n", "a,b,c\n3,4,5\n6,7,9\n")
    assert contents(summary.store).X.tolist() == [[1, 2, 7], [3, 4, 5], [6, 7, 9]]
    assert "has no 'c'" in str(summary)
    with pytest.raises(InputError, match="lacks the column 'b'"):
        ingested(tmp_path, "a,b,c\n3,4,5\n", "a,renamed,c\n1,2,3\n")


@pytest.mark.parametrize("content", [CLEAN.encode(), written(pq.write_table, TABLE)], ids=["csv", "parquet"])
def test_a_table_may_come_through_a_pipe(dtmpm, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    spool = dtmpm.json("ingest - --out first --id id --label label")["files"][0]["url"]
    assert not os.path.exists(spool)
    os.mkfifo("pipe")

    def feed():
        with open("pipe", "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=feed, daemon=True).start()
    dtmpm("ingest pipe --out second --id id --label label")
    assert contents(open_store("first")).X.tolist() == contents(open_store("second")).X.tolist() == FEATURES


@pytest.mark.parametrize("group_rows", [3_000, 1_300, 170])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_words_that_parquet_holds_as_codes_give_the_segments_of_plain_ones(
    tmp_path, monkeypatch, group_rows, kind
):
    with_batch_rows(monkeypatch, 500)
    rng = np.random.default_rng(0)
    words = np.array(["b", " a", "a", None, "", "late"], object)
    drawn = np.concatenate([rng.integers(5, size=2_000), rng.integers(2, 6, size=1_000)])
    columns = {
        "city": pa.array(words[drawn], kind),
        "size": pa.array(map(str, drawn), kind),
        "label": pa.array(np.array(["x", None, "y"], object)[drawn % 3], kind),
    }

    def segments(coded):
        save = partial(pq.write_table, use_dictionary=coded, row_group_size=group_rows)
        store = ingested(tmp_path, written(save, pa.table(columns)), label="label").store
        return [segment.digest for segment in store.segments]

    assert segments(coded=True) == segments(coded=False)

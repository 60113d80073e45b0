"""Rows are added night after night, from files and from what a program holds."""

import gzip
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dtmpm.data.ids import find_ids
from dtmpm.data.inputs import add_rows, open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.segments import SegmentRows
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


@pytest.mark.parametrize("options", [OPTIONS, TableOptions(label="label", drop=("id",))], ids=["ids", "none"])
def test_rows_that_come_again_stay_where_they_are(tmp_path, options):
    store = made(tmp_path, TABLE[:20], options)
    for rows in (TABLE[:33], TABLE[:35], TABLE[:40], TABLE[20:]):
        before, store = store, add_rows(store.url, rows, options)
        assert store.segments[:-1] == before.segments
        assert add_rows(store.url, rows, options) == store == add_rows(store.url, TABLE[:33], options)
    np.testing.assert_equal(contents(store), contents(made(tmp_path, TABLE, options, "whole")))
    assert len(list(Path(store.url, "segments").glob("*/*-*"))) == len(store.segments)


def test_only_changed_rows_move_and_a_new_label_is_taken_in_place(tmp_path):
    url = made(tmp_path, TABLE[:30]).url
    table = TABLE[:40].astype({"label": object})
    table.loc[[4, 9], ["x", "label"]] = [[-1.0, None], [-2.0, "b"]]
    table.loc[[0, 2], "label"] = [None, "c"]
    store = add_rows(url, table, OPTIONS)
    table.loc[[0, 4], "label"] = ["a", "b"]
    order = [*sorted(set(range(30)) - {4, 9}), 4, 9, *range(30, 40)]
    whole = made(tmp_path, table.loc[order], name="whole")
    np.testing.assert_equal(contents(store), contents(whole))
    assert store.manifest["totals"] == whole.manifest["totals"]
    assert store.class_counts == table["label"].value_counts().to_dict()
    assert len(list(Path(url, "segments").glob("*/*-*"))) == len(store.segments)


def flood(rng, size, share):
    """Copies of one row, and a `share` of others."""
    return pd.DataFrame({"x": np.where(rng.random(size) < share, rng.integers(2, 9, size), 1)})


@pytest.mark.filterwarnings("ignore:All rows of")
@pytest.mark.parametrize("way", ["days", "grown", "days, then grown"])
def test_days_of_copies_are_neither_lost_nor_doubled(tmp_path, way):
    rng, options = np.random.default_rng(0), TableOptions()
    plan = [(50, 0.1), (30, 0), (50, 0.1), (30, 0), (1, 0), (60, 0.05), (40, 0)]
    days = [flood(rng, *day) for day in plan[way == "days, then grown" :]]
    url = made(tmp_path, days[0], options).url
    for night in range(1, len(days)):
        is_grown = way == "grown" or (way != "days" and night > 2)
        rows = pd.concat(days[: night + 1]) if is_grown else days[night]
        assert (store := add_rows(url, rows)) == add_rows(url, rows)
        assert contents(store).X.tolist() == pd.concat(days[: night + 1]).to_numpy().tolist()


def test_copies_of_one_row_under_another_name_are_another_day(tmp_path):
    first, second = (saved(tmp_path, "x\n" + "1\n" * 20) for _ in range(2))
    url = made(tmp_path, first, TableOptions()).url
    assert add_rows(url, second).n_rows == 40
    with pytest.warns(DtmpmWarning, match="taken for a repeat"):
        assert add_rows(url, first).n_rows == 40


@pytest.mark.parametrize("spell", [int, "C-{}".format, None])
def test_a_night_opens_no_earlier_segment(tmp_path, monkeypatch, spell):
    def day(night):
        rows = np.arange(40) + 40 * night
        columns = {
            "x": np.where(rows % 40 == night, rows, 0) if night % 2 else rows * 1.5,
            "town": f"town {night}",
            "note": "a few words",
            "never": np.nan,
            "label": f"class {night}",
        }
        return pd.DataFrame(columns | ({"id": list(map(spell, rows))} if spell else {}))

    options = TableOptions(id=spell and "id", label="label", text=("note",), categorical=("town",))
    store = made(tmp_path, day(0), options)
    for night in (1, 2, 3):
        store = add_rows(store.url, day(night), options)
    opened, open_segment = set(), SegmentRows.__post_init__
    monkeypatch.setattr(
        SegmentRows, "__post_init__", lambda rows: opened.add(rows.segment.path) or open_segment(rows)
    )
    later = add_rows(store.url, day(4), options)
    name = str((spell or int)(170))
    assert find_ids(later.source(), [name.lower()]) == {name.lower(): [(170, name)]}
    assert opened == {later.segments[-1].path}
    whole = made(tmp_path, pd.concat(map(day, range(5))), options, "whole")
    assert later.encoding.columns[1:] == whole.encoding.columns[1:]
    assert later.class_counts == whole.class_counts
    names = [str((spell or int)(row)) for row in (0, 9, 10, 39, 40, 99, 100, 199)]
    assert all(find_ids(later.source(), [name])[name] for name in names)


def as_csv(folder, ids, values):
    return saved(folder, "id;x\n" + "".join(f"{id_};{x}\n" for id_, x in zip(ids, values, strict=True)))


def ids_in(store):
    return [id_ for part in store.source().parts for id_ in part.ids().to_pylist()]


@pytest.mark.parametrize("spelt", ["{}.0", "{},00", "{}.000000", "{:,}", "{:,}.00"])
def test_whole_ids_stay_whole_however_they_are_written(tmp_path, spelt):
    url = made(tmp_path, as_csv(tmp_path, [800, 1800], [1, 2]), TableOptions(id="id")).url
    store = add_rows(
        url, as_csv(tmp_path, map(spelt.format, [800, 1800, 2000]), [1, 5, 3]), TableOptions(decimal=".")
    )
    assert (ids_in(store), store.manifest["id_type"]) == ([800, 1800, 2000], "int64")
    assert contents(store)[0].ravel().tolist() == [1, 5, 3]


@pytest.mark.parametrize(
    ("stored", "new", "message"),
    [
        (["800", "x1"], ["800.0", "x2"], "'800.0' where .* has '800'"),
        (["800.0", "x1"], ["800", "x2"], "'800' where .* has '800.0'"),
        ([800, 801], ["802.0", ""], "without an id"),
        ([800, 801], [802, "8.00123E+11"], "rounded or reformatted"),
        ([800, 801], [802, "1.007"], "rounded or reformatted"),
        ([800, 801], [802, "9007199254740992.0"], "rounded or reformatted"),
        ([800, 801], [802, "802.0"], "'802' is twice .* different values"),
    ],
)
def test_an_id_that_may_be_another_is_refused(tmp_path, stored, new, message):
    store = made(tmp_path, as_csv(tmp_path, stored, [1, 2]), TableOptions(id="id"))
    with pytest.raises(InputError, match=message):
        add_rows(store.url, as_csv(tmp_path, new, [3, 4]), TableOptions(decimal="."))
    assert open_store(store.url) == store


def test_text_ids_may_differ_only_in_case(tmp_path):
    url = made(tmp_path, as_csv(tmp_path, ["a7", "1"], [1, 2]), TableOptions(id="id")).url
    assert ids_in(add_rows(url, as_csv(tmp_path, ["A7", "2"], [3, 4]))) == ["a7", "1", "A7", "2"]


def test_a_row_that_comes_twice_in_one_update_counts_once(tmp_path):
    changed = TABLE[20:].assign(x=TABLE["x"].mask(ROWS == 25, -1))
    once = add_rows(made(tmp_path, TABLE[:30], name="once").url, changed, OPTIONS)
    twice = add_rows(made(tmp_path, TABLE[:30]).url, pd.concat([changed[:25], changed]), OPTIONS)
    np.testing.assert_equal(contents(twice), contents(once))
    assert twice.class_counts == once.class_counts
    with pytest.raises(InputError, match="twice"):
        add_rows(twice.url, pd.concat([TABLE[:1], TABLE[:1].assign(label="b")]), OPTIONS)


def test_a_row_has_not_changed_because_another_program_wrote_it(tmp_path):
    table = TABLE.assign(paid=ROWS % 2 == 0, day=pd.Timestamp("2024-03-01") + pd.to_timedelta(ROWS, "D"))
    store = made(tmp_path, saved(tmp_path, text := table.to_csv(index=False)))
    for again in (table, saved(tmp_path, text.replace("True", "TRUE").replace("False", "FALSE"))):
        assert add_rows(store.url, again, OPTIONS) == store

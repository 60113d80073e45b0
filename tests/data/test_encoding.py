import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dtmpm.data.encoding import Encoding
from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError
from tests.tabular import CLEAN, FEATURES, IDS, NAMES, ROWS, as_csv, contents, ingested, with_batch_rows


def kinds(summary):
    return [column.kind for column in summary.store.encoding.columns]


def one_column(values):
    return as_csv([["a", "b"], *([value, row % 2] for row, value in enumerate(values))])


@pytest.fixture
def encoding(tmp_path):
    learned = ingested(tmp_path, CLEAN, label="label", id="id").store.encoding
    restored = Encoding.from_json(json.loads(json.dumps(learned.to_json())))
    assert restored == learned
    return restored


def test_features_are_named_after_their_columns(encoding):
    assert encoding.feature_names() == [
        "size",
        "cost",
        "day",
        "city=New York",
        "city=Zürich",
        "city=(missing)",
    ]


def test_a_date_order_is_kept_for_new_rows_and_for_dates_only(tmp_path):
    encoding = ingested(tmp_path, one_column(["01/02/1970"]), date_order="dmy").store.encoding
    assert [column.date_order for column in encoding.columns] == ["dmy", None]
    assert contents(ingested(tmp_path, one_column(["01/03/1970"]), encoding=encoding).store).X[0, 0] == 59


def test_adult_equals_pandas_dummies(tmp_path, data_dir):
    frame = pd.read_csv(data_dir / "adult.data.gz", header=None, skipinitialspace=True)
    expected = pd.get_dummies(frame.drop(columns=14))
    store = ingest([str(data_dir / "adult.data.gz")], str(tmp_path / "s"), TableOptions(label="15")).store
    X, y, _ = contents(store)
    assert sorted(column.tobytes() for column in X.T) == sorted(
        c.tobytes() for c in expected.to_numpy("f4").T
    )
    assert np.array_equal(y, frame[14] == ">50K")


@pytest.mark.parametrize(
    "table",
    [
        as_csv(row[::-1] for row in [NAMES, *ROWS]),
        as_csv([*row[:5], "extra"] for row in [[name.upper() for name in NAMES], *ROWS]),
        as_csv(ROWS),
        as_csv(row[:5] for row in ROWS),
    ],
    ids=["reversed", "other columns", "no header", "no header or label"],
)
def test_new_rows_are_matched_to_the_columns(tmp_path, encoding, table):
    X, y, ids = contents(ingested(tmp_path, table, encoding=encoding).store, encoding)
    assert (X.tolist(), y, ids) == (FEATURES, [-1] * 5, IDS)


def test_new_rows_get_the_old_means_and_no_new_indicator(tmp_path, encoding):
    table = "city,day,cost,size\nOslo,,,1\n"
    summary = ingested(tmp_path, table, encoding=encoding)
    assert contents(summary.store).X.tolist() == [pytest.approx([1, 500, 19760.6, 0, 0, 0])]
    assert contents(summary.store).ids == [0]
    assert (
        contents(ingested(tmp_path, table).store, encoding).X.tolist() == contents(summary.store).X.tolist()
    )


def test_a_missing_or_mistyped_column_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="lacks the column 'cost'"):
        ingested(tmp_path, CLEAN.replace("cost", "price"), encoding=encoding)
    with pytest.raises(InputError, match=r"data row 3: column 'cost' holds numbers.*'low'"):
        ingested(tmp_path, CLEAN.replace(",30,", ",low,"), encoding=encoding)
    with pytest.raises(InputError, match="needs a number column 'cost'"):
        ingested(tmp_path, CLEAN, categorical=["cost"]).store.source(encoding)


def test_categories_that_look_like_numbers_in_another_store_still_match(tmp_path):
    encoding = ingested(tmp_path, one_column(["2", "4", "more"])).store.encoding
    assert contents(ingested(tmp_path, one_column(["4.0", "2"])).store, encoding).X[:, 1:].tolist() == [
        [0, 1, 0],
        [1, 0, 0],
    ]


LATE = {
    "fractions": (["1"] * 1500 + ["199999.5"], "number"),
    "values after gaps": ([""] * 1500 + ["x", "y"] * 9, "category"),
    "words": (["1", "2"] * 600 + ["x", "y"] * 600, "category"),
    "a day over 12": (["01/02/2024"] * 1500 + ["13/02/2024"], "date"),
}


@pytest.mark.parametrize("name", LATE)
def test_a_column_that_changes_late_is_read_as_a_whole(tmp_path, monkeypatch, name):
    values, kind = LATE[name]
    whole = ingested(tmp_path, one_column(values))
    with_batch_rows(monkeypatch, 300)
    batched = ingested(tmp_path, one_column(values))
    assert len(batched.store.segments) > 3
    assert kinds(batched)[0] == kind
    assert batched.store.encoding == whole.store.encoding
    assert np.array_equal(contents(batched.store).X, contents(whole.store).X)


@pytest.mark.parametrize("values", [[*range(1500), "oops"], [*range(1500), *["oops"] * 900]])
def test_a_word_among_numbers_is_a_question_for_the_user(tmp_path, monkeypatch, values):
    for rows in (10_000, 300):
        with_batch_rows(monkeypatch, rows)
        with pytest.raises(InputError, match=r"data row 1,501: .*--missing='oops'.*--categorical"):
            ingested(tmp_path, one_column(values))
    assert contents(ingested(tmp_path, one_column(values), missing=["oops"]).store).X[-1, 0] == 749.5


@pytest.mark.parametrize("digits", [3, 12])
def test_an_offset_column_keeps_its_precision(tmp_path, digits):
    values = (1e6 + np.random.default_rng(0).normal(size=200)).round(digits)
    store = ingested(tmp_path, one_column(values)).store
    assert np.abs(contents(store).X[:, 0] - (values - 1e6)).max() < 1e-6
    assert store.originals(np.arange(200))["a"].to_pylist() == values.tolist()


def test_a_unique_column_gives_no_indicators(tmp_path):
    summary = ingested(tmp_path, one_column(f"key{row}" for row in range(9000)))
    assert (kinds(summary), summary.store.encoding.n_features) == (["unique", "number"], 1)
    assert summary.store.originals(np.array([8000]))["a"].to_pylist() == ["key8000"]


@pytest.mark.parametrize(("count", "n_indicators"), [(500, 500), (3000, 256)])
def test_every_repeated_category_has_a_feature(tmp_path, count, n_indicators):
    store = ingested(tmp_path, one_column(f"key {row % count}" for row in range(2 * count))).store
    X = sparse.csr_array(store.source().parts[0].features())[:, 1:]
    assert len(store.encoding.columns[0].categories) == n_indicators
    assert (X[:count] != X[count:]).nnz == 0
    assert X.sum(axis=1).min() == 1
    assert len(np.unique(X.indices)) > 0.98 * count


def test_repeated_sentences_are_text_and_long_answers_are_categories(tmp_path):
    sentences = [f"the parcel number {row} has not come yet" for row in range(40)]
    answers = ["neither agree nor disagree", "agree for the most part", "do not agree at all"]
    assert kinds(ingested(tmp_path, one_column(sentences * 9)))[0] == "text"
    assert kinds(ingested(tmp_path, one_column(answers * 99)))[0] == "category"


@pytest.mark.parametrize("kind", ["text", "categorical"])
@pytest.mark.parametrize(
    "pair",
    [("\u06a9\u06cc\u06f1", "\u0643\u0640\u064a\u064e\u0661"), ("\u0130zmir", "izmir")],
    ids=["persian", "turkish"],
)
def test_spellings_from_two_keyboards_are_one_unless_the_encoding_is_older(tmp_path, kind, pair):
    store = ingested(tmp_path, one_column(pair), drop=["b"], **{kind: ["a"]}).store
    older = replace(store.encoding, columns=(replace(store.encoding.columns[0], folds=False),))
    assert np.array_equal(*contents(store).X)
    assert not np.array_equal(*contents(store, older).X)


@pytest.mark.parametrize("form", ["%F %T", "%H:%M", "%I:%M:%S %p"])
def test_the_time_of_day_is_a_point_on_a_circle(tmp_path, form):
    times = pd.date_range("2024-01-01", periods=50, freq="437min")
    store = ingested(tmp_path, one_column([*times.strftime(form), ""])).store
    at = store.encoding.feature_names().index("a (time of day, sine)")
    angles = 2 * np.pi * (times.hour + times.minute / 60) / 24
    expected = [*zip(np.sin(angles), np.cos(angles), strict=True), (0, 0)]
    np.testing.assert_allclose(contents(store).X[:, at : at + 2], expected, atol=1e-5)


def test_free_text_is_hashed(tmp_path):
    texts = ["win a big prize", "Prize, big: WIN a", "notes of the meeting", ""]
    frame = pd.DataFrame({"text": texts, "n": range(4)})
    X = contents(ingested(tmp_path, frame.to_csv(index=False)).store).X[:, 1:]
    assert X @ X[0] == pytest.approx([5, 5, 0, 0])  # Four words and a stem.
    source = ingested(tmp_path, frame.to_csv(index=False), id="n").store.source()
    assert (source.is_sparse, source.n_features) == (True, 2**18)
    assert source.parts[0].features().sum(axis=1).tolist() == [5, 5, 6, 0]


def test_parquet_gives_what_csv_does(tmp_path, monkeypatch):
    with_batch_rows(monkeypatch, 2)
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str, "city": "category"}, parse_dates=["day"])
    frame = frame.astype({"cost": "Int64"}).set_axis([9, 3, 5, 1, 2])
    summary = ingested(tmp_path, frame.to_parquet(row_group_size=4), label="label", id="id")
    assert len(summary.store.segments) == 3
    assert contents(summary.store).X.tolist() == FEATURES
    with pytest.raises(InputError, match=r"'lists'.*--drop"):
        ingested(tmp_path, frame.assign(lists=[["a"]] * 5).to_parquet())

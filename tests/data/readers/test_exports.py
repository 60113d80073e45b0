"""Labels and files as other programs leave them, and files that are far larger than they look."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dtmpm import MPM
from dtmpm.data.ingest.job import ingest
from dtmpm.data.labels.classes import class_numbers, settle_classes
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.labels.overlay import with_labels
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError
from tests.tabular import contents, ingested, saved

X = np.array([[0.0], [5.0], [0.2], [5.3], [0.4], [5.1]])
LISTS = [["ham"], ["spam"], ["ham", "ham"], ["spam"], [], None]


def lines(**columns):
    return "".join(json.dumps(row) + "\n" for row in pa.table(columns).to_pylist())


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def names(dataset):
    return [dataset.classes[label] if label >= 0 else None for label in contents(dataset).y]


@pytest.mark.parametrize("write", [lines, parquet, csv])
def test_a_list_holds_one_label_or_none(tmp_path, write):
    table, expected = write(id=list("abcdef"), x=X[:, 0], label=LISTS), ["ham", "spam"] * 2 + [None] * 2
    assert names(ingested(tmp_path, table, id="id", label="label").store) == expected
    store = ingested(tmp_path, csv(id=list("abcdef"), x=X[:, 0]), id="id").store
    assert names(with_labels(store, [saved(tmp_path, table)])) == expected
    with pytest.raises(InputError, match=r"several labels.*ham.*spam"):
        ingested(tmp_path, write(x=X[:, 0], label=[*LISTS[:5], ["ham", "spam"]]), label="label")


@pytest.mark.parametrize("form", [list, pd.Series])
def test_y_may_hold_lists(form):
    assert MPM(reg=0.1).fit(X, form(LISTS)).predict(X).tolist() == ["ham", "spam"] * 3
    for both in (["ham", "spam"], "ham|spam"):
        with pytest.raises(InputError, match="several labels"):
            MPM(reg=0.1).fit(X, form([*LISTS[:5], both]))


def test_predictions_are_values_of_y():
    y = ["[a]", "[b]"] * 3
    assert MPM(reg=0.1).fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize(
    "dressed",
    ["**spam**", "__spam__", "`Spam`.", '"spam"', "Label: spam", "**Answer:** spam", '{"label": "spam"}'],
)
def test_a_dressed_label_joins_its_class(dressed):
    counts, _ = settle_classes({"file": {"ham": 2, "spam": 9, dressed: 3}})
    assert counts == {"ham": 2, "spam": 12}
    assert class_numbers([dressed], list(counts)).tolist() == [1]


@pytest.mark.parametrize(
    "classes", [["*", "**", "***"], ["[0, 9]", "[10, 19]"], ["_silence_", "go"], ["C", "C#", "R&D", "R"]]
)
def test_marks_may_be_part_of_a_class(classes):
    assert set(settle_classes({"file": dict.fromkeys(classes, 5)}).counts) == set(classes)


def test_stored_classes_stay_as_they_are():
    known = {"**spam**": 1, "[]": 1, "ham": 1, "ham#spam": 1, "spam": 1}
    assert settle_classes({"file": known}, known=known).counts == dict.fromkeys(known, 2)


@pytest.mark.parametrize("joined", [["ham#spam"], ["spam, ham"], ["ham|eggs"], ["tea;jam", "jam;tea"]])
def test_joined_labels_are_refused_unless_kept(joined):
    found = {"file": dict.fromkeys(["ham", "spam", *joined], 5)}
    with pytest.raises(InputError, match=r"several labels.*--spellings"):
        settle_classes(found)
    assert settle_classes(found, LabelRule(spellings="keep")).counts == found["file"]


def test_a_rejected_answer_is_no_label(tmp_path):
    ids, answers = list("abcd"), ["accept", "reject", "ignore", "accept"]
    table, expected = (
        lines(id=ids, x=[1, 5, 2, 7], label=list("pppq"), answer=answers),
        ["p", None, None, "q"],
    )
    assert names(ingested(tmp_path, table, id="id", label="label").store) == expected
    store = ingested(tmp_path, csv(id=ids, x=[1, 5, 2, 7]), id="id").store
    for file in (table, lines(id=ids, accept=[["p"], ["p"], [], ["q"]], answer=answers)):
        assert names(with_labels(store, [saved(tmp_path, file)])) == expected
    own = lines(x=[1, 5, 2, 7], label=["p", "q", "", ""], answer=answers)
    assert names(ingested(tmp_path, own, label="label").store) == ["p", "q", None, None]


def test_two_label_columns_complete_each_other(tmp_path):
    store = ingested(tmp_path, "id,x,kind\na,1,\nb,5,\n", id="id", label="kind").store
    assert names(with_labels(store, [saved(tmp_path, "id,kind,label\na,p,\nb,,q\n")])) == ["p", "q"]
    with pytest.raises(InputError, match="'p' in column 'kind' and 'q' in column 'label'"):
        with_labels(store, [saved(tmp_path, "id,kind,label\na,p,q\n")])


def test_an_id_means_every_copy_of_its_row(tmp_path):
    store = ingested(tmp_path, "id,x\na,1\nb,5\n", "id,x\nb,5\na,2\n", id="id").store
    assert names(with_labels(store, [saved(tmp_path, "id,label\nb,p\n")])) == [None, "p", "p", None]
    with pytest.raises(InputError, match="rows 0 and 3"):
        with_labels(store, [saved(tmp_path, "id,label\na,p\n")])


@pytest.mark.parametrize(
    "table",
    [
        "text,label\nsee you at noon,0\n,\nwin a big prize,1\ncall me back,\n,\n,\n,\n",
        'text\nsee you at noon\n""\nwin a big prize\ncall me back\n',
        "text\nsee you at noon\n\nwin a big prize\ncall me back\n\n",
    ],
)
def test_an_empty_text_keeps_its_row(tmp_path, table):
    store = ingested(tmp_path, table, text=["text"], header=True).store
    assert store.n_rows == 4
    assert store.originals(np.array([2]))["text"].to_pylist() == ["win a big prize"]


@pytest.mark.parametrize("form", ["```json\n{}```\n", "Here they are:\n\n```\n{}```\nAnything else?"])
def test_json_may_lie_in_a_fence(tmp_path, form):
    assert contents(ingested(tmp_path, form.format(lines(x=[1, 5]))).store).X.tolist() == [[1], [5]]


def test_half_a_character_is_replaced(tmp_path):
    store = ingested(tmp_path, '{"text": "so \\ud83d"}\n{"text": "\\ude00 no"}\n', text=["text"]).store
    assert store.originals(np.arange(2))["text"].to_pylist() == ["so \ufffd", "\ufffd no"]
    frame = pd.DataFrame({"x": X[:, 0], "word": pd.Series(["a\ud83d", "b", None] * 2, dtype=object)})
    assert MPM(reg=0.1).fit(frame, [0, 1] * 3).predict(frame).tolist() == [0, 1] * 3


@pytest.mark.parametrize("before", [1, 40_000])
def test_deep_json_names_the_limit(tmp_path, before):
    deep = '{"x": ' * 5000 + "1" + "}" * 5000
    with pytest.raises(InputError, match=f"line {before + 1:,}: .* limit of 200 levels"):
        ingested(tmp_path, '{"x": 1}\n' * before + deep)
    assert ingested(tmp_path, lines(x=[1, 5], face=[":[" * 300] * 2)).store.n_rows == 2


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("RIS", "TY  - JOUR\r\nTI  - A\r\nER  - \r\n"),
        ("BibTeX", "@book{a,\n title={A}}\n"),
        ("PubMed", "PMID- 1\n"),
    ],
)
def test_references_are_refused_by_name(tmp_path, kind, text):
    with pytest.raises(InputError, match=kind):
        ingested(tmp_path, text * 3)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_database_is_read_and_left_as_it_was(tmp_path, is_open):
    (folder := tmp_path / "data").mkdir()
    with closing(sqlite3.connect(folder / "rows.db")) as database:
        database.executescript(
            """PRAGMA journal_mode = WAL; CREATE TABLE rows (x); INSERT INTO rows VALUES (1), (5);
            CREATE VIEW stale AS SELECT * FROM gone; CREATE VIRTUAL TABLE search USING fts5(x);"""
        )
        if not is_open:
            database.close()
        before = sorted(folder.iterdir())
        store = ingest([str(folder)], str(tmp_path / "store"), TableOptions()).store
        assert (contents(store).X.tolist(), sorted(folder.iterdir())) == ([[1], [5]], before)


@pytest.mark.parametrize("kind", ["<f4", "<f8"])
def test_blobs_of_floats_are_vectors(tmp_path, kind):
    vectors = np.random.default_rng(0).normal(size=(5, 6))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE rows (vector)")
        database.executemany("INSERT INTO rows VALUES (?)", [[row.astype(kind).tobytes()] for row in vectors])
        np.testing.assert_allclose(contents(ingested(tmp_path, database.serialize()).store).X, vectors, 1e-6)


def workbook(stray):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 2], [5, 3]):
        book.active.append(row)
    book.active[stray] = "oops"
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_stray_cell_is_skipped_or_named(tmp_path):
    summary = ingested(tmp_path, workbook("BZ500"))
    assert contents(summary.store).X.tolist() == [[1, 2], [5, 3]]
    assert "'oops'" in str(summary)
    with pytest.raises(InputError, match="BZ1048576, over the limit"):
        ingested(tmp_path, workbook("BZ1048576"))


def test_a_workbook_is_limited_by_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "dtmpm.data.readers.workbook_parts.MAX_UNPACKED_BYTES", len(content := workbook("A4"))
    )
    with pytest.raises(InputError, match=r"unpacks to .* limit"):
        ingested(tmp_path, content)


def test_merged_cells_of_open_document_fill_their_rows(tmp_path):
    def cell(value, more=""):
        kind = f'"float" office:value="{value}"' if isinstance(value, int) else '"string"'
        return (
            f"<table:table-cell office:value-type={kind} {more}><text:p>{value}</text:p></table:table-cell>"
        )

    merged = cell(7, 'table:number-rows-spanned="2"')
    rows = [
        cell("x") + cell("y"),
        cell(1) + merged,
        cell(5) + "<table:covered-table-cell/>",
        cell(2) + cell(3),
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="s">{body}</table:table>'
        book.writestr("content.xml", f"<office:document {' '.join(spaces)}>{table}</office:document>")
    assert contents(ingested(tmp_path, file.getvalue()).store).X.tolist() == [[1, 7], [5, 7], [2, 3]]


def test_a_text_has_one_limit_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr("dtmpm.data.readers.lines.MAX_LINE_BYTES", 99)
    texts = ["a b c", "d e f", "word " * 20]
    with pytest.raises(InputError, match=r"'text' holds a text .* limit"):
        ingested(tmp_path, parquet(text=texts))
    with pytest.raises(InputError, match=r"'text' holds a text .* limit"):
        MPM().fit(texts, [0, 1, 0])

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.data.readers import lines
from dtmpm.data.readers.base import CutInsideQuotes
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.lines import TextFile, plan_runs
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
    with_batch_rows,
)

HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = as_csv([NAMES, *ROWS], ";").replace(".", ",")


def with_dates(pattern):
    return as_csv([NAMES, *([*row[:4], pd.Timestamp(row[4]).strftime(pattern), row[5]] for row in ROWS)])


def workbook():
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, parse_dates=["day"])
    with pd.ExcelWriter(file := io.BytesIO()) as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": as_csv([NAMES, *ROWS], "\t"),
    "bars": as_csv([NAMES, *ROWS], "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"$1,200.00"'),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "sep line": "sep=;\n" + EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "byte-order mark and cr": (CLEAN + "Total,12.5,2000,,,\n").replace("\n", "\r").encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip("\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "spaces": CLEAN.replace(",", ", ").replace("New York", '"New York"'),
    "quoted line break": CLEAN.replace("New York", '"New\nYork"'),
    "title": "Sales, first quarter\n\n" + CLEAN,
    "padded title": "Sales,,,,,\nMade:,2024-04-01,,,,\n,,,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n009", "\n\n,,,,,\n  \n009") + "\n\n",
    "comment": CLEAN.replace("\n009", "\n# checked\n009"),
    "totals": CLEAN + "Total,12.5,2000,,,\n",
    "totals named last": CLEAN + ",12.5,2000,,,Sum\n",
    "padded footnote": CLEAN + ",,,,,\nMade by the sales system,,,,,\n",
    "short totals": CLEAN + "TOTAL:,12.5\n\nMade by the sales system\n",
    "totals and averages": CLEAN + "Total,12.5,2000,,,\nAverage,2.5,500,,,\n",
    "totals with a long name": CLEAN + "Total for the quarter,12.5,2000,,,\n",
    "totals with no name": CLEAN + ",12.5,,,,\n",
    "repeated header": CLEAN.replace("\n009", f"\n{HEADER}\n009"),
    "trailing delimiter": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header case": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "label case": CLEAN.replace("25,spam", "25, Spam."),
    "category case": CLEAN.replace("30,Zürich", "30,ZU\u0308RICH "),
    "gaps": CLEAN.replace("25,,", "25,N/A,").replace("600,,", "600,null,").replace("02,\n", "02,?\n"),
    "day first": with_dates("%d/%m/%Y"),
    "month first": with_dates("%m/%d/%y"),
    "dotted dates": with_dates("%d.%m.%Y"),
    "month names": with_dates("%d %b %Y"),
    "times": with_dates("%Y-%m-%dT01:00:00+01:00"),
    "excel": workbook,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, name):
    content = SAVED[name]() if callable(SAVED[name]) else SAVED[name]
    store = ingested(tmp_path, content, label="label", id="id").store
    X, y, ids = contents(store)
    assert (X.tolist(), y, ids, store.classes) == (FEATURES, LABELS, IDS, ("ham", "spam"))


@pytest.mark.parametrize("top", ["", "A title\n"])
def test_columns_can_be_numbered_without_a_header(tmp_path, top):
    X, y, ids = contents(ingested(tmp_path, top + BODY, label="-1", id="1").store)
    assert (X.tolist(), y, ids) == (FEATURES, LABELS, IDS)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b\n" + "x,p\ny,q\n" * 3, 6),
        ("x,p\ny,q\n" * 3, 6),
        ("0,1,2\n" + "0.5,1.5,2.5\n" * 3, 3),
        ("0,1,2\n3,1,0\n2,2,1\n", 3),
        ("kind,2023,2024\n" + "x,5,7\n" * 3, 3),
        ("?,1,x\n2,3,x\n4,5,y\n", 3),
        (" 1.5  2 \n 3   4.5 \n", 2),
        ("a,b\n1,2\nNA,NA\n", 2),
        ("a,b\nTotal,1\npart,2\nTotal,3\n", 3),
        ("id,brand,n\n1,Shell,5\n2,Esso,3\n3,Total,4\n", 3),
        ("op,n,label\nadd,5,x\ncut,3,\nsum,4,\n", 3),
        ("op,n,label\nadd,5,x\ncut,3,\nsum,8,\n", 2),
        ("op,n\nadd,5\ncut,3\nSum,8\nMean,4\n", 2),
        ("a,b\n1,1\n2,2\n3,3\n", 3),
        ("name,n\n" + "x,1\n" * 5 + "y,5\n", 6),
        ("spam,win a big prize\n" + ",see you at noon\n" * 3, 4),
        ("text,label\n" + "see you at noon,\n" * 3, 3),
        ('kind\ttext\nx\t"so, he said\ny\tno\nx\t"well" then\ny\t"yes\n', 4),
        ('kind\ttext\nx\t"one\nmore\t""line"""\ny\tno\nx\tno\n', 3),
        ("# a b\n1.5 2\n3 4.5\n5 6\n", 3),
    ],
)
def test_every_row_of_data_is_kept(tmp_path, text, rows):
    assert ingested(tmp_path, text).store.n_rows == rows


def test_rows_shorter_than_the_header_are_named(tmp_path):
    with pytest.raises(InputError, match="line 3: '3,4' has 2 values"):
        ingested(tmp_path, "a,b,label\n1,2,x\n3,4\n5,6\n7,8\n", label="label")


def test_a_value_that_is_also_a_column_name_makes_no_header(tmp_path):
    encoding = ingested(tmp_path, "n,male\n1,male\n2,female\n").store.encoding
    assert ingested(tmp_path, "1,male\n" * 4, encoding=encoding).store.n_rows == 4


def test_one_column_of_text_is_not_split_at_its_spaces(tmp_path):
    store = ingested(tmp_path, "text\n" + "".join(f"this is note {n}\n" for n in range(20))).store
    assert [(column.name, column.kind) for column in store.encoding.columns] == [("text", "text")]


def test_unnamed_totals_of_a_long_file_are_skipped(tmp_path, monkeypatch):
    with_batch_rows(monkeypatch, 100)
    rows = np.random.default_rng(0).integers(-1, 9, (500, 3)) + np.array([1, 1, 0])
    summary = ingested(tmp_path, as_csv([["a", "b", "c"], *rows, rows.sum(axis=0)]))
    assert len(summary.store.segments) > 1
    assert np.array_equal(contents(summary.store).X, rows)
    assert summary.as_dict()["skipped"] == {"totals": 1}


def test_lists_with_commas_do_not_outvote_decimal_points(tmp_path):
    store = ingested(tmp_path, 'ticked,size\n"1,2",0.5\n"2,3",0.5\n"1,3",1.5\n').store
    assert contents(store).X[:, 0].tolist() == [0.5, 0.5, 1.5]


@pytest.mark.parametrize("charset", ["utf-8-sig", "utf-16"])
def test_a_long_file_with_a_byte_order_mark_is_cut_between_its_rows(tmp_path, monkeypatch, charset):
    with_batch_rows(monkeypatch, 20_000)
    text = "".join(f"{n},é\r\n" for n in range(60_000))
    store = ingested(tmp_path, text.encode(charset), header=False).store
    assert np.array_equal(contents(store).X[:, 0], np.arange(60_000))
    assert store.encoding.columns[1].categories == ("é",)
    with pytest.raises(InputError, match="line 60,001: '3' has 1 values"):
        ingested(tmp_path, (text + "3\r\n1,é\r\n").encode(charset), header=False)


def test_a_second_column_of_a_needed_name_is_refused(tmp_path):
    encoding = ingested(tmp_path, "a,b\n1,2\n3,4\n").store.encoding
    with pytest.raises(InputError, match="several columns named 'A'"):
        ingested(tmp_path, "a,b,A\n0,2,1\n", encoding=encoding)


def test_skipped_lines_are_counted(tmp_path):
    summary = ingested(tmp_path, "Sales\n" + CLEAN + ",,,,,\nTotal,1,2,,,\n", label="label", id="id")
    assert summary.as_dict()["skipped"] == {"blank": 1, "totals": 1}
    assert "title lines skipped: 1" in str(summary)
    assert "1 missing, imputed with the mean" in str(summary)


LONG = "a,b\n" + "1,2\n" * 300_000
REFUSED = {
    "empty": ("", "is empty"),
    "header only": ("a,b\n", "has no rows"),
    "binary": (bytes(range(256)) * 4, "is not CSV"),
    "ragged": (CLEAN.replace(",30,", ",30,1,"), "line 4: .* has 7 values"),
    "late ragged": (LONG + "3\n1,2\n", "line 300,002: '3' has 1 values"),
    "open quote": (CLEAN.replace(",New York,2024-01", ',"New York,2024-01'), "line 6: a quote is opened"),
    "stray quotes": ('a,b\n1,"so\n2,no\n3,"well\n4,no\n', "line 2: a quote is opened"),
    "two decimal marks": ("a;b\n1,5;2.25\n2,5;3.75\n", "'1,5' in one column.*--decimal"),
    "truncated gzip": (gzip.compress(CLEAN.encode())[:-12], "truncated or damaged"),
    "late charset": (LONG.encode() + b"\xe9,2\n", "line 300,002, .*--charset='windows-1252'"),
    "utf-32": (CLEAN.encode("utf-32"), "save it as UTF-8"),
    "doubtful comma": ("a;b\n1,234;2\n5,678;3\n", "--decimal"),
    "late comma": (LONG.replace(",", ";") + "1,234;2\n", "row 300,001.*--decimal"),
    "doubtful dates": ("a,b\n01/02/2024,1\n03/04/2024,2\n", "--date-order"),
    "infinity": (CLEAN.replace("0.5", "-inf"), "data row 3: column 'size' holds -inf"),
    "too large": (CLEAN.replace("0.5", "1e39"), "data row 3"),
    "dirty first row": ("about 1,2,3\n" + "4,5,6\n" * 9, "data row 1.*'about 1'"),
    "too wide": (",".join("1" * 100_001), "limit is 100,000"),
    "markup": ("<html><table></table></html>", "is XML or HTML"),
    "damaged utf-8": ("a,b\né,1\n\ufffd,2\n".encode() + b"\xff,3\n", "line 4, is not UTF-8"),
    "archive": (b"PK\x03\x04" + bytes(30), "workbook"),
    "parquet": (b"PAR1\x15\x04" + bytes(30), "damaged Parquet"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_named_and_leaves_nothing(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        ingested(tmp_path, content)
    assert not list(tmp_path.glob("store*"))


@pytest.mark.parametrize(
    ("content", "option", "first"),
    [
        ("a;b\n1,234;2\n5,678;3\n", {"decimal": ","}, 1.234),
        ("a;b\n1,234;2\n5,678;3\n", {"decimal": "."}, 1234),
        ("a,b\n01/02/1970,1\n03/04/1970,2\n", {"date_order": "dmy"}, 31),
        ("a,b\n01/02/1970,1\n03/04/1970,2\n", {"date_order": "mdy"}, 1),
        ("a,b\n-999,1\n3,2\n5,1\n", {"missing": ["-999"]}, 4),
        ("a,b\ninf,1\n3,2\n5,1\n", {"missing": ["inf"]}, 4),
        ("1,2\n3,4\n", {"header": True}, 3),
        ("a~b\n7~2\n", {"delimiter": "~"}, 7),
        ("я,b\n7,2\n".encode("cp1251"), {"charset": "cp1251", "label": "я"}, 2),
    ],
)
def test_an_option_settles_a_doubt(tmp_path, content, option, first):
    assert contents(ingested(tmp_path, content, **option).store).X[0, 0] == pytest.approx(first)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_endless_line_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 2**20)
    with_batch_rows(monkeypatch, 50_000)
    with pytest.raises(InputError, match="line 300,002: a row is longer"):
        ingested(tmp_path, pack(LONG.encode() + b"1" * 2**22))


def test_quoted_line_breaks_that_begin_late_are_not_cut(tmp_path, monkeypatch):
    with_batch_rows(monkeypatch, 300)
    rows = [[n, "plain" if n < 1500 else '"' + "7,a\n" * 9 + '"'] for n in range(2000)]
    store = ingested(tmp_path, as_csv([["n", "note"], *rows]), categorical=["note"]).store
    assert len(store.segments) > 5
    assert np.array_equal(contents(store).X[:, 0], np.arange(2000))


@given(
    st.lists(st.text('a,"\n é', max_size=6), min_size=1, max_size=30),
    st.integers(1, 40),
    st.booleans(),
)
def test_runs_hold_whole_records(tmp_path_factory, cells, size, in_order):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell, "x"] for cell in cells)
    content = text.getvalue().replace(",x\n", ',5" x\n').encode()
    path = tmp_path_factory.getbasetemp() / "runs.csv"
    path.write_bytes(content)
    try:
        runs = [
            run
            for runs in plan_runs(TextFile(InputFile(str(path), len(content))), 0, size, ",", 1, in_order)
            for run in runs()
        ]
    except CutInsideQuotes:
        assert not in_order
        return
    rows = [row for run in runs for row in csv.reader(io.StringIO(run.text.decode()))]
    assert rows == [[cell, '5" x'] for cell in cells]

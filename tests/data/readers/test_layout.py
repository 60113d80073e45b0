"""Which sheet, which rows and which columns are the table."""

import io

import openpyxl
import pytest

from dtmpm.errors import InputError
from tests.tabular import CLEAN, FEATURES, IDS, LABELS, NAMES, ROWS, contents, ingested

HEADER, BODY = CLEAN.split("\n", 1)
ROLES = {"label": "label", "id": "id"}


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        book.worksheets[0].merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def values(summary):
    return summary.store.originals(range(summary.store.n_rows)).to_pydict()


@pytest.mark.parametrize("units", [",-,-,,,", ",cm,EUR,,yyyy-mm-dd,", "[-],[cm],[$],(name),,-"])
def test_a_row_of_units_is_skipped_and_said_to_be(tmp_path, units):
    summary = ingested(tmp_path, f"{HEADER}\n{units}\n{BODY}", **ROLES)
    X, y, ids = contents(summary.store)
    assert (X.tolist(), y, ids) == (FEATURES, LABELS, IDS)
    assert "row of units" in str(summary.caveats(learning=True)[0])


@pytest.mark.parametrize("first", ["x,-,-", ",NA,NA", ",-,4"])
def test_a_first_row_of_gaps_is_data(tmp_path, first):
    assert ingested(tmp_path, f"name,a,b\n{first}\n" + "y,1,2\n" * 5).store.n_rows == 6


@pytest.mark.parametrize(
    ("text", "a"),
    [
        ('"a","b"\n"x",5,1\n"y",6,2\n"z",7,2\n', [5, 6, 7]),
        ("a,b\n1,5,1\n2,6,2\n3,7,2\n", [5, 6, 7]),
        ("a,b\n0.5,5,1\n1.5,6,2\n2.5,7,2\n", [0.5, 1.5, 2.5]),
        ("a,b\nx,5,1\nx,6,2\ny,7,2\n", ["x", "x", "y"]),
    ],
)
def test_a_header_one_name_short_stands_over_the_right_columns(tmp_path, text, a):
    assert values(ingested(tmp_path, text))["a"] == a


@pytest.mark.parametrize(
    "text",
    ["id,label\nx,p,1\ny,q,2\nz,p,2\n", "id,label\n1,p,1\n2,q,2\n3,p,2\n", "id,label\n" + "1,p,1,4\n" * 3],
)
def test_a_short_header_that_could_stand_anywhere_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"header of .* has 2 names"):
        ingested(tmp_path, text, **ROLES)


@pytest.mark.parametrize("heading", ["", "Unnamed: 0"])
def test_saved_row_numbers_are_no_feature_but_may_be_the_id(tmp_path, heading):
    text = f"{heading},a\n7,0.5\n2,1.5\n4,2.5\n"
    assert ingested(tmp_path, text).store.encoding.feature_names() == ["a"]
    assert contents(ingested(tmp_path, text, id="1").store).ids == [7, 2, 4]


def test_the_sheet_with_the_named_columns_is_read(tmp_path):
    book = workbook(Rates=[["from", "to", "rate"], *[["a", "b", 1.5]] * 40], Rows=[NAMES, *ROWS])
    summary = ingested(tmp_path, book, **ROLES)
    assert (contents(summary.store).X.tolist(), summary.caveats(learning=True)) == (FEATURES, [])
    assert "only sheet 'Rates' was read, and not 'Rows'" in str(ingested(tmp_path, book))


@pytest.mark.parametrize("roles", [ROLES, {}])
def test_a_larger_sheet_of_the_same_columns_is_not_preferred(tmp_path, roles):
    book = workbook(Now=[NAMES, *ROWS[:2]], Archive=[NAMES, *ROWS])
    with pytest.raises(InputError, match=r"'Now', and on the larger 'Archive'.*--sheet"):
        ingested(tmp_path, book, **roles)
    store = ingested(tmp_path, book, sheet="now", **roles).store
    again = ingested(tmp_path, book, encoding=store.encoding)
    assert store.n_rows == again.store.n_rows == 2
    assert "only sheet 'Now' was read" in str(again)


def test_merged_cells_hold_their_value_but_a_title_stays_a_title(tmp_path):
    rows = [
        ["", "Plots"],
        ["", "site", "size", None, "label"],
        ["", None, "width", "depth"],
        ["", "north", 1, 2, "a"],
        ["", None, 3, None, "b"],
        ["", "south", 4, 5],
    ]
    book = workbook(["B1:E1", "B2:B3", "C2:D2", "E2:E3", "B4:B5", "C5:D5", "E5:E6"], Plots=rows)
    summary = ingested(tmp_path, book, label="label")
    assert values(summary) == {"site": ["north", "north", "south"], "width": [1, 3, 4], "depth": [2, 3, 5]}
    assert contents(summary.store).y == [0, 1, 1]


def test_a_decimal_comma_is_for_a_workbook_s_text_alone(tmp_path):
    book = workbook(Rows=[["a", "b"], [1.234, "1,5"], [2.5, "2,5"]])
    assert values(ingested(tmp_path, book, decimal=",")) == {"a": [1.234, 2.5], "b": [1.5, 2.5]}

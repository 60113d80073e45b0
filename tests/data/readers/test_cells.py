import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.data.readers.cells import csv_header, csv_rows, protect, unprotect

AWKWARD_TEXT = st.text("'=+-@\t\r\n ,;\"1.eé", max_size=6)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1x", "-1\n2", "'=1"])
def test_a_formula_becomes_text(text):
    assert protect(pa.array([text])).to_pylist() == ["'" + text]


@pytest.mark.parametrize("text", ["-1", "+1", "-1.5e-3", "-0,5", "007", "<=50K", "a=b", "-", "+", "'tis", ""])
def test_numbers_and_plain_text_are_left_alone(text):
    assert protect(pa.array([text, "=x"])).to_pylist() == [text, "'=x"]


@given(st.lists(AWKWARD_TEXT, min_size=1), st.floats(allow_nan=False), st.booleans())
def test_the_standard_reader_gets_back_what_was_written(texts, number, as_dictionary):
    column = pa.array(texts).dictionary_encode() if as_dictionary else pa.array(texts, pa.large_string())
    table = pa.table({"=name": column, "a,b": [number] * len(texts)})
    written = (csv_header(table.column_names) + csv_rows(table)).decode()
    header, *rows = csv.reader(io.StringIO(written, newline=""))
    assert header == ["'=name", "a,b"]
    assert unprotect(pa.array([row[0] for row in rows])).to_pylist() == texts
    assert {float(row[1]) for row in rows} == {number}


def test_missing_values_are_empty_cells():
    assert csv_rows(pa.table({"a": [None, "x"], "b": [-1, None]})) == b",-1\nx,\n"

"""Numbers and dates, however they are spelt."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dtmpm.data.readers.dates import parse_dates, spell_dates
from dtmpm.data.readers.values import parse_numbers
from dtmpm.errors import InputError
from tests.tabular import as_csv, contents, ingested, with_batch_rows

AMOUNTS = {
    1200.5: [
        "$ 1,200.50",
        "USD 1200.5",
        "1,200.50EUR",
        "US$1,200.5",
        "CHF 1'200.50",
        "1 200.50 kr",
        "+£1200.5",
    ],
    -3: [
        "$ (3.00)",
        "($3)",
        "(3 €)",
        "(3) €",
        "-$3",
        "$-3",
        "- $ 3",
        "EUR -3",
        "3- EUR",
        "\u20133",
        "$    (3)",
    ],
    0: ["$ -", "$      -", "-   €", "$-"],
    0.12: ["12%", "12 %", "%12", "1.2E-1"],
    np.nan: ["ALL 12", "usd12x", "1$2", "12 kg", "R12", "$", "-%", "EUROPE 1", "--3", "(3", "1,20"],
}


@pytest.mark.parametrize("value", AMOUNTS)
def test_amounts(value):
    for cells in (AMOUNTS[value], *([cell] for cell in AMOUNTS[value])):
        np.testing.assert_allclose(parse_numbers(pa.array(cells), "."), value, err_msg=str(cells))
    swapped = [cell.translate(str.maketrans(".,", ",.")) for cell in AMOUNTS[value]]
    np.testing.assert_allclose(parse_numbers(pa.array(swapped), ","), value)


@pytest.mark.parametrize("form", ["EUR {}", "{} €", " $   ({})", "{} zł"])
def test_amounts_show_their_decimal_comma(tmp_path, form):
    table = as_csv([["a", "b"], *([form.format(amount), 1] for amount in ("1.200,50", "3,25"))], ";")
    assert np.abs(contents(ingested(tmp_path, table).store).X[:, 0]).tolist() == [1200.5, 3.25]


def test_mixed_currencies_are_pointed_out(tmp_path):
    assert "mixes currencies, unconverted: 'JPY', 'USD'" in str(
        ingested(tmp_path, "a,b\nUSD 5,1\nJPY 700,2\n")
    )


def test_a_padded_code_is_shown_as_it_was_written(tmp_path):
    store = ingested(tmp_path, "zip,n\n08123,0\n,7\n90210,10\n00501,5\n").store
    assert store.originals(np.arange(4)).to_pydict() == {
        "zip": ["08123", "", "90210", "00501"],
        "n": [0, 7, 10, 5],
    }


DATES = {
    "2024-03-15": [
        *("Friday, March 15, 2024", "Fri 15 Mar 2024", "15MAR2024", "15-Mar-24", "15/Mar/2024", "15Mar24"),
        *("March 15th, 2024", "15th of March, 2024", "Mar. 15, 2024", "Mar-15-2024", "2024-Mar-15"),
        *("2024年3月15日", "15. 3. 2024", "2024/3/15", "Fri 3/15/2024", "15. March 2024"),
    ],
    "2024-03-15T10:30:00": [
        *("Fri, 15 Mar 2024 11:30:00 +0100", "Fri, 15 Mar 2024 10:30:00 GMT", "Fri Mar 15 10:30:00 2024"),
        *("Fri Mar 15 10:30:00 +0000 2024", "15/Mar/2024:10:30:00 +0000", "15MAR2024:10:30:00"),
        *("20240315T103000Z", "2024-03-15 03:30 PDT", "March 15, 2024 at 10:30\u202fAM", "15.03.2024, 10:30"),
        *("Fri Mar 15 2024 11:30:00 GMT+0100 (Central European Time)", "2024-03-15 10:30:00,000"),
    ],
    "2024-04-01": [
        "2024-04",
        "04/2024",
        "Apr 2024",
        "April-2024",
        "2024-Apr",
        "2024Q2",
        "Q2 2024",
        "2024-Q2",
    ],
    "": ["May", "10:30", "3-4", "Mar-24", "Market 2024", "1234-05", "2024-13-01", "1.2.3", "30 Feb 2024"],
}


@pytest.mark.parametrize("date", DATES)
def test_dates(date):
    found = {cell: spell_dates(parse_dates(pa.array([cell]), None).days)[0] for cell in DATES[date]}
    assert found == dict.fromkeys(DATES[date], date)


def dated(form, step="11D"):
    days = pd.date_range("2021-01-01", "2024-12-31", freq=step)
    return as_csv([["day", "n"], *([day, 1] for day in days.strftime(form))]), days.strftime("%F").tolist()


def days_of(summary):
    return summary.store.originals(np.arange(summary.store.n_rows))["day"].to_pylist()


@pytest.mark.parametrize("step", ["11D", "MS", "ME"])
@pytest.mark.parametrize("form", ["%y/%m/%d", "%y.%m.%d"])
def test_short_dates_that_may_be_year_first_are_asked_about(tmp_path, form, step):
    table, days = dated(form, step)
    with pytest.raises(InputError, match=r"year-first.*--date-order"):
        ingested(tmp_path, table)
    assert days_of(ingested(tmp_path, table, date_order="ymd")) == days


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y", "%d-%m-%Y"])
def test_a_late_date_settles_the_order_of_early_ones(tmp_path, monkeypatch, form):
    with_batch_rows(monkeypatch, 3)
    days = pd.date_range("2024-02-01", periods=18)
    table = as_csv([["day", "n"], *([day, 1] for day in days.strftime(form))])
    assert days_of(ingested(tmp_path, table)) == days.strftime("%F").tolist()


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y"])
@pytest.mark.parametrize(
    "ago", [range(18, 90), range(-15, 5), range(18, 103), [*range(2, 9), *range(65, 80)]], ids=str
)
def test_years_of_two_digits_get_the_century_that_suits_their_column(tmp_path, monkeypatch, form, ago):
    with_batch_rows(monkeypatch, 40)
    days = pd.to_datetime([f"{pd.Timestamp.now().year - years}-03-14" for years in ago])
    short, full = (as_csv([["day", "n"], *([day, 1] for day in days.strftime(f))]) for f in (form, "%F"))
    expected = days.strftime("%F").tolist()
    assert days_of(ingested(tmp_path, short, date_order="dmy")) == expected
    encoding = ingested(tmp_path, full).store.encoding
    assert days_of(ingested(tmp_path, short, encoding=encoding, date_order="dmy")) == expected


def test_a_year_past_31_proves_that_it_comes_first(tmp_path):
    assert days_of(ingested(tmp_path, "day,n\n99/03/15,1\n01/02/03,2\n")) == ["1999-03-15", "2001-02-03"]


def test_dates_in_the_wrong_order_are_not_taken_for_words(tmp_path):
    american, british = dated("%m/%d/%Y")[0], dated("%d/%m/%Y")[0]
    with pytest.raises(InputError, match=r"'01/23/2021'.*--date-order"):
        ingested(tmp_path, american, date_order="dmy")
    with pytest.raises(InputError, match="both day-first and month-first"):
        ingested(tmp_path, american + british.partition("\n")[2])

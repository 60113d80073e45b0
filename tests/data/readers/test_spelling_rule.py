"""No class is dropped, merged or split without a word."""

import numpy as np
import pytest

from dtmpm import MPM
from dtmpm.data.ingest.job import ingest
from dtmpm.data.labels.classes import class_numbers, settle_classes
from dtmpm.data.labels.gaps import LabelRule
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import DtmpmWarning, InputError
from tests.tabular import as_csv, contents, ingested, saved

REGIONS = {"APAC": 8, "EU": 8, "NA": 8}
KEEP, MERGE = LabelRule(spellings="keep"), LabelRule(spellings="merge")


def settled(*sources, rule=None):
    return settle_classes({f"file {at}": found for at, found in enumerate(sources)}, rule or LabelRule())


@pytest.mark.parametrize(
    ("sources", "counts"),
    [
        ([{"a": 9, "b": 9, "NA": 500}], {"a": 9, "b": 9}),
        ([{"a": 9, "b": 9, "NA": 90}], {"a": 9, "b": 9}),
        ([{"a": 9, "b": 9, "": 90, "?": 9, "#N/A": 9, "NaN": 9}], {"a": 9, "b": 9}),
        ([{"0": 3, "1": 3}, {"0.0": 1, "1.00": 1}], {"0": 4, "1": 4}),
        ([{"spam": 3, "ham": 3}, {"Spam.": 1, "HAM": 1}], {"ham": 4, "spam": 4}),
        (
            [{"C": 1, "C#": 3, "A+": 1}, {"C++": 1, "A-": 1, "C": 1}],
            {"A+": 1, "A-": 1, "C": 2, "C#": 3, "C++": 1},
        ),
        ([{"Y": 3, "Q": 3}, {"T": 1, "Q": 1}], {"Q": 4, "T": 1, "Y": 3}),
        ([{"-1": 3, "1": 3, "": 50}, {"0": 1, "1": 1}], {"-1": 3, "0": 1, "1": 4}),
        ([{"1.1": 3, "2": 3}, {"11": 1, "2": 1}], {"1.1": 3, "2": 4, "11": 1}),
    ],
)
def test_ordinary_labels_raise_no_doubt(sources, counts):
    assert settled(*sources) == (counts, [])


@pytest.mark.parametrize(
    ("sources", "named", "rule", "classes"),
    [
        ([{**REGIONS, "": 176}], "'NA'", LabelRule(""), "APAC EU NA"),
        ([{**REGIONS, "": 176}], "'NA'", LabelRule("NA"), "APAC EU"),
        ([REGIONS], "'NA'", KEEP, "APAC EU NA"),
        ([{"effect": 2, "harm": 2, "null": 20, "": 176}], "'null'", LabelRule(""), "effect harm null"),
        ([{"0389": 5, "389": 4, "NA": 900}], "'0389' and '389'", KEEP, "0389 389"),
        ([{"1.1": 5, "1.10": 4}], "'1.1' and '1.10'", MERGE, "1.1"),
        ([{"250.0": 5, "250.00": 4}], "'250.0' and '250.00'", KEEP, "250.0 250.00"),
        ([{"1E1": 5, "10": 4}], "'1E1' and '10'", KEEP, "10 1E1"),
        ([{"389": 5}, {"0389": 4}], "'0389' where other rows have '389'", KEEP, "0389 389"),
        ([{"yes": 5, "no": 4}, {"Y": 1, "N": 1}], "'N' where other rows have 'no'", MERGE, "no yes"),
        ([{"1": 5, "0": 4}, {"WAHR": 1}], "'WAHR' where other rows have '1'", MERGE, "0 1"),
        ([{"non-spam": 5}, {"non spam": 1}], "'non spam'", MERGE, "non-spam"),
        ([{"négatif": 5}, {"negatif": 1}], "'negatif'", KEEP, "negatif négatif"),
        ([{"1.5": 5}, {"1,5": 1}], "'1,5'", MERGE, "1.5"),
        ([{"ham": 5, "spam": 4}, {"0": 1, "1": 1}], "'0' and '1'", KEEP, "0 1 ham spam"),
        ([{"a": 5, "b": 4, "TBD": 90, "": 1}], "'tbd'", LabelRule("tbd"), "a b"),
    ],
)
def test_a_doubt_is_refused_by_name_and_an_option_settles_it(sources, named, rule, classes):
    with pytest.raises(InputError, match=f"{named}.*--(unlabeled|spellings)"):
        settled(*sources)
    counts = settled(*sources, rule=rule).counts
    assert list(counts) == classes.split()
    rows = [spelling for found in sources for spelling, count in found.items() for _ in range(count)]
    numbers = class_numbers(rows, list(counts), rule)
    assert np.bincount(numbers[numbers >= 0]).tolist() == list(counts.values())


@pytest.mark.parametrize(
    ("sources", "doubt", "classes"),
    [
        ([{"AA": 5, "Aa": 4, "aa": 3, "b": 1}], "'AA', 'Aa' and 'aa' are read as one", "AA b"),
        ([{"01": 5, "02": 5}, {"1": 1, "2": 1}], "spreadsheets drop zeros", "01 02"),
        ([{"ham": 5, "spam": 5}, {"spma": 1, "ham": 1}], "'spma' .* If it means 'spam'", "ham spam spma"),
        ([{"positive": 9, "posiitve": 1}], "'posiitve' .* If it means 'positive'", "posiitve positive"),
        ([{"a": 9, "b": 9, "n/a": 1, "": 2}], "'n/a', which is read as unlabelled", "a b"),
        ([{"a": 9, "b": 9, "unsure": 1}], "'unsure', which is read as a class", "a b unsure"),
    ],
)
def test_a_lesser_doubt_is_a_warning(sources, doubt, classes):
    counts, doubts = settled(*sources)
    assert list(counts) == classes.split()
    with pytest.raises(DtmpmWarning, match=doubt):
        raise doubts[0]


def table(labels):
    return as_csv([["x", "label"], *((7 * at % 11, label) for at, label in enumerate(labels))])


@pytest.mark.parametrize("marker", ["-1", "unknown"])
def test_one_blank_does_not_make_a_marker_a_class(tmp_path, marker):
    with pytest.raises(InputError, match=f"--unlabeled='{marker}'"):
        ingested(tmp_path, table([*"aaabbb", marker, marker, ""]), label="label")


def test_a_store_keeps_its_rule_for_new_rows(tmp_path):
    url = ingested(
        tmp_path, table(["NA", "0389", "389", ""]), label="label", unlabeled="", spellings="keep"
    ).store.url
    store = ingest([saved(tmp_path, table(["389", "NA"]))], url, append=True).store
    assert (store.class_counts, contents(store).y) == ({"0389": 1, "389": 2, "NA": 2}, [2, 0, 1, -1, 1, 2])


def test_a_new_rule_holds_for_the_stored_rows_too(tmp_path):
    url = ingested(tmp_path, table(["EU", "NA", ""]), label="label").store.url
    store = ingest([saved(tmp_path, table(["NA"]))], url, TableOptions(unlabeled=""), append=True).store
    assert (store.class_counts, contents(store).y) == ({"EU": 1, "NA": 2}, [0, 1, -1, 1])


def test_what_was_a_gap_in_the_store_stays_one(tmp_path):
    url = ingested(tmp_path, table([*"aaaabbbb", *["NA"] * 90]), label="label").store.url
    assert ingest([saved(tmp_path, table(["NA"] * 4))], url, append=True).store.class_counts == {
        "a": 4,
        "b": 4,
    }


@pytest.mark.parametrize("classes", [["EU", "NA"], ["0389", "389"]])
def test_values_in_python_stay_apart_where_a_table_would_be_refused(classes):
    y = np.array([*classes * 4, None, None], object)
    X = np.arange(10.0)[:, None] % 2 + np.arange(10.0)[:, None] / 99
    with pytest.warns(DtmpmWarning, match=classes[1]):
        assert MPM(reg=0.1).fit(X, y).classes_.tolist() == classes

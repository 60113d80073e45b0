import io

import pandas as pd
import pytest

from dtmpm.data.labels.overlay import with_labels
from dtmpm.errors import DtmpmWarning, InputError
from tests.tabular import CLEAN, as_csv, contents, ingested, saved, with_batch_rows


def labeled(tmp_path, store, *files):
    dataset = with_labels(store, [saved(tmp_path, file) for file in files])
    y = contents(dataset).y
    assert dataset.source().class_counts == tuple(map(y.count, range(len(dataset.classes))))
    return [dataset.classes[label] if label >= 0 else None for label in y]


@pytest.fixture
def store(tmp_path, monkeypatch):
    with_batch_rows(monkeypatch, 2)
    return ingested(tmp_path, CLEAN, label="label", id="id").store


def test_files_add_to_and_override_the_stored_labels(tmp_path, store):
    first = "id,label,size\n009,ham,1\n007,,2\n011,eggs,3\n010,eggs,4\n"
    assert labeled(tmp_path, store, first, "ID;Label\n009; SPAM\n") == ["spam", "ham", "spam", "eggs", "eggs"]
    assert labeled(tmp_path, store, "008,spam\n") == ["spam", "spam", None, "spam", None]
    assert with_labels(store, [saved(tmp_path, first)]).identity != store.identity


@pytest.mark.parametrize("spelling", ["9", "9.0", "'009", '"=""009"""'])
def test_ids_survive_a_spreadsheet(tmp_path, store, spelling):
    assert labeled(tmp_path, store, f"id,label\n{spelling},ham\n")[2] == "ham"


def test_a_workbook_is_a_labels_file(tmp_path, store):
    pd.DataFrame({"id": [9, 11], "label": ["Ham", None]}).to_excel(file := io.BytesIO(), index=False)
    assert labeled(tmp_path, store, file.getvalue()) == ["spam", "ham", "ham", "spam", None]


def test_an_exact_id_beats_a_likeness(tmp_path):
    store = ingested(tmp_path, "id,x\n07,1\n7,2\n=A1,3\n", id="id").store
    assert labeled(tmp_path, store, "id,label\n'07,a\n7,b\n'=A1,'-c\n") == ["a", "b", "-c"]
    with pytest.raises(InputError, match="rows 0 and 1"):
        labeled(tmp_path, store, "id,label\n007,a\n")


def test_without_an_id_column_ids_are_row_numbers(tmp_path):
    store = ingested(tmp_path, as_csv([["x"], [5], [6], [9]])).store
    assert labeled(tmp_path, store, "id,label\n2,1.0\n0,0\n") == ["0", None, "1.0"]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("id,label\n12,ham\n", "id '12', which no row has"),
        ("id,label\n1.23457E+17,ham\n", "rounded"),
        ("id,label\n009,ham\n009,spam\n", "both 'ham' and 'spam'"),
        ("key,verdict,x\n009,ham,1\n", "needs a header"),
        ("id,label,score,probability\n009,ham,1,0.9\n", "model's predictions.*--with source"),
        (",id,label,score,probability\n0,009,ham,1,0.9\n", "model's predictions"),
        ("id,label,score,probability,label (original)\n009,ham,1,0.9,x\n", "model's predictions"),
        ("id,label,score,probability,status\n009,ham,1,0.9,given\n011,ham,1,0.9,lent\n", "predictions"),
    ],
)
def test_a_bad_labels_file_is_refused(tmp_path, store, file, message):
    with pytest.raises(InputError, match=message):
        labeled(tmp_path, store, file)


@pytest.mark.parametrize(
    ("columns", "of_person", "of_model"),
    [
        ("status", "given", "accepted"),
        ("status", "audited", "review"),
        ("source", "given", "predicted"),
        ("status,source", "audited,given", "accepted,predicted"),
        ("source,status", "given,open", "predicted,given"),  # This status is the data's own.
    ],
)
def test_an_export_gives_only_the_labels_of_people(tmp_path, store, columns, of_person, of_model):
    export = f"id,label,score,probability,{columns}\n009,ham,1,0.9,{of_person}\n011,ham,1,0.9,{of_model}\n"
    with pytest.warns(DtmpmWarning, match="is an export.*1, and not the other 1"):
        assert labeled(tmp_path, store, export) == ["spam", "ham", "ham", "spam", None]

"""A label lands on the row that it was meant for, or its file is refused."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

from dtmpm.data.labels.answers import read_answers
from dtmpm.data.labels.overlay import with_labels
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.labeling.sheets import write_sheet
from tests.tabular import contents, ingested, saved

N_ROWS = 60


def customers(rng):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=N_ROWS), "D")
    columns = {
        "spent": rng.normal(900, 300, N_ROWS).round(3),
        "visits": rng.integers(0, 4, N_ROWS),
        "city": rng.choice(["Zürich", "Oslo", "@Rome"], N_ROWS),
        "since": days.strftime("%Y-%m-%d"),
    }
    return pd.DataFrame(columns)


@pytest.fixture
def table():
    return customers(np.random.default_rng(0))


def store_of(folder, table, **options):
    return ingested(folder, table.to_csv(index=False), **options).store


def sheet_of(folder, store, rows):
    write_sheet(out := saved(folder, ""), store, np.array(rows), {"origin": ["random"] * len(rows)})
    return pd.read_csv(out, dtype=str, keep_default_na=False).assign(label=[f"r{row}" for row in rows])


def read(folder, store, file):
    answers = read_answers(store, [saved(folder, file.to_csv(index=False))])
    return {answer.row: answer.label for answer in answers}


def test_labels_follow_their_rows_when_a_table_without_ids_is_sorted(tmp_path, table):
    sheet = sheet_of(tmp_path, store_of(tmp_path, table), range(0, 60, 7))
    table = table.sort_values("spent")
    with pytest.warns(DtmpmWarning, match="found by their values"):
        labels = read(tmp_path, store_of(tmp_path, table), sheet)
    assert labels == {at: f"r{row}" for at, row in enumerate(table.index) if row % 7 == 0}


def test_rows_that_cannot_be_found_again_are_refused(tmp_path, table):
    for before, after in [(table, table[1:]), (table[["visits"]], table[["visits"]][::-1])]:
        sheet = sheet_of(tmp_path, store_of(tmp_path, before), range(0, 55, 7))
        with pytest.raises(InputError, match="sorted or changed"):
            read(tmp_path, store_of(tmp_path, after), sheet)


@pytest.mark.parametrize("id_", [None, "key"])
def test_a_sheet_with_one_column_sorted_is_refused(tmp_path, table, id_):
    store = store_of(tmp_path, table.assign(key=range(100, 160)), id=id_)
    sheet = sheet_of(tmp_path, store, [30, 10, 20, 40])
    with pytest.raises(InputError, match="one column of the file"):
        read(tmp_path, store, sheet.assign(id=sorted(sheet["id"])))


def test_ids_made_afresh_are_refused_and_changed_rows_keep_their_labels(tmp_path, table):
    sheet = sheet_of(tmp_path, store_of(tmp_path, table.assign(key=range(1, 61)), id="key"), [3, 4, 5])
    with pytest.raises(InputError, match="The ids have changed"):
        read(tmp_path, store_of(tmp_path, table[::-1].assign(key=range(1, 61)), id="key"), sheet)
    later = customers(np.random.default_rng(1)).assign(key=range(1, 61))
    with pytest.warns(DtmpmWarning, match="keep their labels by id"):
        assert read(tmp_path, store_of(tmp_path, later, id="key"), sheet) == {3: "r3", 4: "r4", 5: "r5"}


def test_a_corrected_cell_and_a_changed_unit_are_no_other_row(tmp_path, table):
    sheet = sheet_of(tmp_path, store_of(tmp_path, table), range(9))
    table.loc[2, "visits"] = 77
    store = store_of(tmp_path, table.assign(spent=table["spent"] * 100))
    assert read(tmp_path, store, sheet) == {row: f"r{row}" for row in range(9)}


@pytest.mark.parametrize(("name", "options"), [("id", {}), ("id", {"drop": ["id"]}), ("CustomerID", {})])
def test_the_tables_own_ids_are_not_read_as_row_numbers(tmp_path, table, name, options):
    store = store_of(tmp_path, table.assign(**{name: range(1, 61)}), **options)
    file = pd.DataFrame({"id": [3, 9], "label": ["a", "b"]})
    for given in (file, file.assign(id=[3, 60])):
        with pytest.raises(InputError, match=f"--id='{name}'"):
            read(tmp_path, store, given)
    for declared in (file.rename(columns={"id": "row"}), file.assign(score=1, probability=1, source="given")):
        assert read(tmp_path, store, declared) == {3: "a", 9: "b"}
    assert read(tmp_path, store, sheet_of(tmp_path, store, [3, 9])) == {3: "r3", 9: "r9"}


def test_the_named_columns_win_in_rows_copied_from_the_table(tmp_path, table):
    table = table.assign(id=range(60, 0, -1), label="x", key=range(1, 61), kind="")
    store = store_of(tmp_path, table, id="key", label="kind")
    assert read(tmp_path, store, table[:2].assign(kind=["a", "b"])) == {0: "a", 1: "b"}


def test_a_sheet_made_before_the_columns_were_named(tmp_path, table):
    table = table.assign(id=range(60, 0, -1), kind=["r3", *[""] * 59])
    sheet = sheet_of(tmp_path, store_of(tmp_path, table), [3, 9])
    assert read(tmp_path, store_of(tmp_path, table, id="id", label="kind"), sheet) == {3: "r3", 9: "r9"}


@pytest.mark.parametrize("prefix", [7100200300400000, 2**62, 10**20])
@pytest.mark.parametrize("rounded", ["{:.15g}", "{:.2E}", "{!r}"])
def test_rounded_ids_are_refused(tmp_path, table, prefix, rounded):
    ids = [prefix + 3 * row for row in range(60)]
    store = store_of(tmp_path, table.assign(key=list(map(str, ids))), id="key")
    file = pd.DataFrame({"id": [str(ids[1]), str(ids[11])], "label": ["a", "b"]})
    assert read(tmp_path, store, file) == {1: "a", 11: "b"}
    spelt = [rounded.format(float(id_)) for id_ in file["id"]]
    spelt = spelt if "E" in rounded else [str(int(float(id_))) for id_ in spelt]
    if spelt != list(file["id"]):
        with pytest.raises(InputError, match="rounded"):
            read(tmp_path, store, file.assign(id=spelt))


@pytest.mark.parametrize(("file", "doubt"), [("0,\n1,?\n", "holds no labels"), ("0,A\n", "adds nothing")])
def test_a_file_that_adds_nothing_is_named(tmp_path, file, doubt):
    store = ingested(tmp_path, "x,label\n5,a\n7,\n", label="label").store
    with pytest.warns(DtmpmWarning, match=rf"table\d+\.csv {doubt}"):
        with_labels(store, [saved(tmp_path, "id,label\n" + file)])


def test_options_about_labels_hold_for_a_labels_file_beside_a_store(dtmpm, tmp_path, table):
    url = store_of(tmp_path, table).url
    labels = saved(tmp_path, "id,label\n0,NA\n1,NA\n2,NA\n3,Юг\n4,Юг\n".encode("cp1251"))
    command = f"fit {url} --labels {labels} --method mpm --reg 0.1 --out run --charset cp1251"
    assert "--unlabeled=''" in dtmpm.fails(command)
    assert dtmpm.json(f"{command} --unlabeled=")["classes"] == ["NA", "Юг"]
    dtmpm("suggest run --out next.csv")


IDS = {
    "none": None,
    "counted": str,
    "padded": "{:04}".format,
    "named": "c-{}".format,
    "long": lambda row: str(7100200300400000 + row),
}


def resaved(rng, frame):
    """Write a table as one of the programs that people use would."""
    frame = frame[rng.permutation(frame.columns)]
    kind = rng.choice(["csv", "semicolons", "utf-16", "parquet", "xlsx"])
    file = io.BytesIO()
    if kind == "parquet":
        frame.to_parquet(file, index=False)
    elif kind == "xlsx":
        frame.to_excel(file, index=False)
    elif kind == "semicolons":
        frame.to_csv(file, index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    else:
        frame.to_csv(file, index=False, **({"sep": "\t", "encoding": kind} if kind == "utf-16" else {}))
    return file.getvalue()


def respelt(rng, sheet):
    """Do to a sheet what spreadsheets and people do."""
    sheet = sheet.sample(frac=1, random_state=rng).astype({"spent": float})
    if rng.random() < 0.3:
        sheet["spent"] = sheet["spent"].round(1)
    if rng.random() < 0.5:
        sheet["since"] = pd.to_datetime(sheet["since"]).dt.strftime(str(rng.choice(["%m/%d/%y", "%d-%b-%Y"])))
    if rng.random() < 0.3:
        sheet["city"] = sheet["city"].str.lstrip("'").replace("Zürich", "Z?rich")
    if rng.random() < 0.3 and (bare := sheet["id"].str.lstrip("'")).str.isdigit().all():
        sheet["id"] = [f"{float(f'{int(id_):.15g}'):.0f}" for id_ in bare]
    if rng.random() < 0.15:
        sheet["id"] = sheet["id"].to_numpy()[rng.permutation(len(sheet))]
    spell = [str, str.upper, str.title, " {} ".format, "{}.".format]
    sheet["label"] = [spell[rng.integers(5)](label) for label in sheet["label"]]
    return sheet.rename(columns=str.upper if rng.random() < 0.3 else str)


def outcome(folder, seed):
    rng = np.random.default_rng(seed)
    table, spell = customers(rng), IDS[rng.choice(list(IDS))]
    options = {} if spell is None else {"id": "key"}
    table = table if spell is None else table.assign(key=list(map(spell, range(N_ROWS))))
    rows = rng.permutation(N_ROWS)[: rng.integers(2, 15)].tolist()
    sheet = respelt(rng, sheet_of(folder, store_of(folder, table, **options), rows))
    if rng.random() < 0.6:
        table = table.sample(frac=1, random_state=rng)
        if spell is not None and rng.random() < 0.2:
            table["key"] = list(map(spell, range(N_ROWS)))
    store = ingested(folder, resaved(rng, table), **options).store
    file = saved(folder, resaved(rng, sheet))
    try:
        with warnings.catch_warnings(action="ignore", category=DtmpmWarning):
            dataset = with_labels(store, [file])
    except InputError as refusal:
        return "refused" if file in str(refusal) else str(refusal)
    labels = [
        dataset.classes[number].lower().strip(". ") if number >= 0 else "" for number in contents(dataset).y
    ]
    return "same" if labels == [f"r{row}" * (row in rows) for row in table.index] else f"wrong at seed {seed}"


@pytest.mark.slow
def test_shuffled_resaved_and_respelt_files_give_the_same_labels_or_a_named_refusal(tmp_path):
    outcomes = [outcome(tmp_path, seed) for seed in range(40)]
    assert set(outcomes) == {"same", "refused"}
    assert outcomes.count("same") > 20

import csv

import numpy as np
import pandas as pd
import pytest
import zarr

from dtmpm.cli.main import main
from tests.projects import overlapping_customers

METHOD = ("--method", "mpm", "--reg", "0.1")
AWKWARD_IDS = [
    "7",
    "007",
    "07",
    "1E5",
    "100000",
    "3-4",
    "MAR1",
    "true",
    "=1+1",
    "'7",
    "-x",
    "a,b",
    "é",
    "1.50",
]


def dtmpm(*arguments):
    return main(list(map(str, arguments)))


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_table(path, ids, n_labeled=6):
    rng = np.random.default_rng(0)
    truth = np.arange(len(ids)) % 2
    table = pd.DataFrame({"key": ids, "size": (rng.normal(size=len(ids)) + 2 * truth).round(3)})
    table["label"] = rng.choice(["=cmd()", "plain", "naïve"], len(ids))
    table["kind"] = np.where(np.arange(len(ids)) < n_labeled, np.array(["no", "yes"])[truth], "")
    table.to_csv(path, index=False)
    return (path, "--id", "key", "--label", "kind")


def as_a_spreadsheet_saves(cell):
    """Numbers keep 15 digits and lose their spelling, and what looks like a date or a formula is lost."""
    try:
        return f"{float(cell):.15g}".replace(".", ",")
    except ValueError:
        return {"3-4": "04-Mar", "MAR1": "01-Mar", "true": "TRUE", "=1+1": "2", "-x": "#NAME?"}.get(
            cell, cell
        )


def fill_in(sheet, answers):
    rows = list(csv.reader(sheet.read_text("utf-8-sig").splitlines()))
    for row, answer in zip(rows[1:], answers, strict=False):
        row[1] = answer
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([map(as_a_spreadsheet_saves, row) for row in rows])


@pytest.mark.parametrize("ids", [AWKWARD_IDS, [str(2**53 + offset) for offset in range(9)]])
def test_ids_survive_a_spreadsheet(ids, tmp_path):
    table = write_table(tmp_path / "table.csv", [*map(str, range(900, 906)), *ids])
    sheet, run = tmp_path / "sheet.csv", tmp_path / "run"
    assert dtmpm("suggest", *table, "-n", 99, "--out", sheet) == 0
    sizes = read(sheet)["size"].astype(float)
    assert len(sizes) == len(ids)
    fill_in(sheet, [f"c{size}" for size in sizes])  # A class of its own for each row exposes any mix-up.
    assert dtmpm("fit", *table, "--labels", sheet, "--out", run, *METHOD) == 0
    assert dtmpm("export", run, "--out", tmp_path / "labels.parquet") == 0
    expected = [f"c{size}" for size in pd.read_csv(table[0])["size"][6:]]
    assert pd.read_parquet(tmp_path / "labels.parquet")["label"][6:].tolist() == expected


def test_from_no_labels_round_after_round(tmp_path):
    table = write_table(tmp_path / "table.csv", [f"r{row}" for row in range(300)], n_labeled=0)
    store, run = tmp_path / "store", tmp_path / "run"
    assert dtmpm("ingest", *table, "--out", store) == 0
    labels, answered = [], set()
    for turn in range(3):
        sheet = tmp_path / f"sheet-{turn}.csv"
        assert dtmpm("suggest", run if turn else store, "-n", 10, "--out", sheet) == 0
        ids = read(sheet)["id"][:8]  # Two rows are left blank.
        answered |= set(ids)
        fill_in(sheet, [["no", "yes"][int(name[1:]) % 2] for name in ids])
        labels += ["--labels", sheet]
        assert dtmpm("fit", store, *labels, "--out", run, "--overwrite", *METHOD) == 0
    assert len(answered) == 24
    assert dtmpm("suggest", store, *labels, "-n", 1000, "--out", tmp_path / "rest.csv") == 0
    assert not answered & set(read(tmp_path / "rest.csv")["id"])


def test_the_sheet_shows_the_original_values_of_doubtful_rows(tmp_path):
    table = write_table(tmp_path / "table.csv", [f"r{row}" for row in range(500)], n_labeled=100)
    assert dtmpm("fit", *table, "--out", tmp_path / "run", *METHOD) == 0
    assert dtmpm("suggest", tmp_path / "run", "--out", tmp_path / "sheet.csv") == 0
    sheet = read(tmp_path / "sheet.csv")
    originals = read(table[0]).set_index("key").loc[sheet["id"]]
    assert list(sheet) == ["id", "label", "size", "label (original)", "dtmpm_origin"]
    assert sheet["label"].tolist() == [""] * 20
    assert sheet["label (original)"].tolist() == originals["label"].replace("=cmd()", "'=cmd()").tolist()
    assert sheet["size"].astype(float).tolist() == originals["size"].astype(float).tolist()
    assert sheet["dtmpm_origin"].tolist() == ["suggested"] * 15 + ["random"] * 5
    assert (sheet["size"][:15].astype(float) - 1).abs().mean() < 0.5
    assert (tmp_path / "sheet.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_zarr_group_is_suggested_by_row_number(tmp_path):
    group = zarr.create_group(tmp_path / "data.zarr")
    group.create_array("X", data=np.arange(80.0).reshape(40, 2), chunks=(7, 1))
    group.create_array("y", data=np.full(40, -1))
    assert dtmpm("suggest", tmp_path / "data.zarr", "-n", 5, "--out", tmp_path / "sheet.csv") == 0
    sheet = pd.read_csv(tmp_path / "sheet.csv")
    assert (sheet.iloc[:, 2] == 2 * sheet["id"]).tolist() == [True] * 5


def test_refusals_name_the_cause_and_lose_nothing(tmp_path, capsys):
    table = write_table(tmp_path / "table.csv", range(6))
    run, sheet, new = tmp_path / "run", tmp_path / "sheet.csv", tmp_path / "new.csv"
    sheet.write_text("id,label\n0,no\n")
    assert dtmpm("fit", *table, "--labels", sheet, "--out", run, *METHOD) == 0
    for arguments, cause in [
        ((run, "--out", new), "nothing to suggest"),
        ((run, "--out", sheet, "--overwrite"), "would change the input"),
        ((*table, "--out", sheet), "--overwrite"),
        ((run, "--out", new, "--labels", sheet), "is a run"),
        ((run, "--out", tmp_path / "new.xlsx"), ".csv"),
        ((*table, "--out", new, "-n", 1001), "1,000"),
    ]:
        assert dtmpm("suggest", *arguments) == 2
        assert cause in capsys.readouterr().err
    assert sheet.read_text() == "id,label\n0,no\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "sheet.csv", "table.csv"]


def test_rows_that_were_passed_over_are_not_asked_for_again(dtmpm):
    table, truth = overlapping_customers(60)
    table.to_csv("t.csv", index=False)
    dtmpm("suggest t.csv --id key -n 30 --out first.csv")
    first = pd.read_csv("first.csv")
    first.assign(label=truth[first["id"]].to_numpy()).assign(
        label=lambda rows: rows["label"].where(rows.index.isin(range(8, 25)))
    ).to_csv("first.csv", index=False)
    dtmpm("fit t.csv --id key --labels first.csv --out run")
    dtmpm("suggest run -n 60 --out second.csv")
    assert set(pd.read_csv("second.csv")["id"]) == set(table["key"]) - set(first["id"][:25])
